"""Steers a logit GAM within limits on rates and calibration, without its reading any group.

Each limit gets a price, which changes what telling a row yes is worth. The GAM is refitted with each row weighted by
that worth, as in Agarwal and others' reductions, and the prices follow the limits that are passed. A price on
calibration tilts a group's events against its other rows. Each fit then gets the intercept and the scale that suit
the true outcomes, and the cheapest that meets every limit is kept.
"""

from collections.abc import Callable
from dataclasses import dataclass
from itertools import permutations

import msgspec
import numpy as np
from scipy.special import expit

from riskdsl._bind.card import limits_on_rows
from riskdsl._bind.training import Prepared
from riskdsl._constraints.rates import top_cut
from riskdsl._diagnostics import Findings
from riskdsl._families import family_for
from riskdsl._fitting.recalibration import calibration_slope, with_stretched_shapes
from riskdsl._ir.arrays import Floats
from riskdsl._ir.decision import Decision
from riskdsl._ir.model import Model
from riskdsl._ir.outcomes import Outcomes
from riskdsl._ir.problem import GroupLimit, YesBound
from riskdsl._ir.watch import Watch
from riskdsl._scoring import predict

_MOST_FITS = 20
# A price of 1 changes no row's worth by more than a wrong decision costs. A step grows until it oversteps.
_FIRST_STEP = 0.1
_GROWTH, _SHRINKAGE = 1.4, 0.4
_SETTLED_STEP = 0.003
# A row whose worth is priced away keeps this share of its weight.
_LEAST_WORTH = 1e-3
# In log odds. Past it, a tilt has left a group only one of its classes.
_MOST_TILT = 5.0
_ROUNDING = 1e-12
# In log odds: how far a cut lies beyond all scores, to tell everyone alike.
_BEYOND = 1.0
_TINY = np.finfo(float).tiny


@dataclass(frozen=True)
class Steered:
    model: Model
    cut: float
    cost: float


class _Spread:
    """A limit on groups, as one limit for each ordered pair of them. Its arguments have a last axis by subgroup."""

    def __init__(self, limit: GroupLimit, weight: Floats, events: Floats) -> None:
        self.limit, self.members = limit, np.array(limit.members, dtype=np.float64)
        self.is_on_risks = limit.measure == "calibration"
        self._weight, self._y = weight, events / weight
        self._higher, self._lower = np.array(list(permutations(range(len(limit.members)), 2))).T
        self._factor, self._end = (limit.limit, 0.0) if limit.by_ratio else (1.0, limit.limit)

    def _measured(self, said: Floats) -> tuple[Floats, Floats]:
        """Each group's value and its divisor, from the weight predicted positive, or from the sum of the risks."""
        match self.limit.measure:
            case "ppv":
                part, whole = said * self._y, said
            case "npv":
                part, whole = (self._weight - said) * (1 - self._y), self._weight - said
            case "calibration":
                part, whole = said - self._weight * self._y, self._weight
        divisor = np.maximum(whole @ self.members.T, _ROUNDING)
        return part @ self.members.T / divisor, divisor

    def excess(self, said: Floats) -> Floats:
        values = self._measured(said)[0]
        return np.asarray(self._factor * values[..., self._higher] - values[..., self._lower] - self._end)

    def loads(self, said: Floats) -> Floats:
        """How each excess grows with what is said of a subgroup."""
        values, divisor = (part[:, None] for part in self._measured(said))
        by_row = {"ppv": self._y - values, "npv": values - (1 - self._y)}.get(self.limit.measure, 1.0)
        slopes = self.members * by_row / divisor
        loads = self._factor * slopes[self._higher] - slopes[self._lower]
        return np.asarray(loads / np.abs(loads).max(axis=1, keepdims=True, initial=_TINY))


class _Limits:
    """loads @ (each subgroup's weight that is predicted positive) <= ends, and the spreads."""

    def __init__(self, prepared: Prepared) -> None:
        self.subgroup, primitives = limits_on_rows(prepared, Findings())
        self.outcomes, self.decision = prepared.fitted.outcomes, Decision.of(prepared.spec)
        self.family, self.threshold = family_for(prepared.family), float(expit(self.decision.logit))
        self.evidence, self.top = prepared.fitted, prepared.spec.decide.top if prepared.spec.decide else None
        bounds = [primitive for primitive in primitives if isinstance(primitive, YesBound)]
        factors = np.array([bound.factors for bound in bounds], dtype=np.float64)
        factors = factors.reshape(len(bounds), self.subgroup.max() + 1)
        sizes = np.abs(factors).max(axis=1, initial=_TINY)
        self.loads = factors / sizes[:, None]
        slack = _ROUNDING * self.outcomes.weight.sum() * np.array([-1 if bound.strict else 1 for bound in bounds])
        self.ends = np.array([float(bound.limit) for bound in bounds]) / sizes + slack
        totals = self._by_subgroup(1.0), self._by_subgroup(self.outcomes.y)
        self.spreads = [_Spread(primitive, *totals) for primitive in primitives if isinstance(primitive, GroupLimit)]

    def _by_subgroup(self, values: Floats | float) -> Floats:
        return np.bincount(self.subgroup, self.outcomes.weight * values).astype(np.float64)

    def linearised(self, score: Floats, cut: float, intercept: float) -> tuple[Floats, Floats, Floats]:
        """Each limit's excess, and its loads on the decisions and on the risks."""
        yes, risks = self._by_subgroup((score >= cut).astype(np.float64)), self._by_subgroup(expit(score + intercept))
        said = [risks if spread.is_on_risks else yes for spread in self.spreads]
        excesses = [self.loads @ yes - self.ends, *map(_Spread.excess, self.spreads, said)]
        loads = np.concatenate([self.loads, *map(_Spread.loads, self.spreads, said)])
        is_on_risks = np.repeat([False, *(spread.is_on_risks for spread in self.spreads)], list(map(len, excesses)))
        return np.concatenate(excesses), loads * ~is_on_risks[:, None], loads * is_on_risks[:, None]

    def _cheapest_cut(self, score: Floats) -> tuple[float, float]:
        """And its cost, which is infinite if no cut meets the limits on decisions."""
        scores, level = np.unique(score, return_inverse=True)

        def from_each(values: Floats) -> Floats:
            return np.append(np.bincount(level, self.outcomes.weight * values)[::-1].cumsum()[::-1], 0.0)

        costs = from_each(self.threshold - self.outcomes.y)
        for load, end in zip(self.loads, self.ends, strict=True):
            costs[from_each(load[self.subgroup]) > end] = np.inf
        for spread in (spread for spread in self.spreads if not spread.is_on_risks):
            yes = np.array([from_each(1.0 * (self.subgroup == subgroup)) for subgroup in range(self.loads.shape[1])]).T
            costs[(spread.excess(yes) > 0).any(axis=1)] = np.inf
        cuts = np.concatenate([scores[:1] - _BEYOND, (scores[1:] + scores[:-1]) / 2, scores[-1:] + _BEYOND])
        # Scores that differ by rounding alone would not be told apart once an intercept is added.
        costs[1:-1][np.diff(scores) <= _ROUNDING * (1 + np.abs(scores).max())] = np.inf
        if self.top:
            place = np.searchsorted(scores, cut := top_cut(self.top, score, self.evidence))
            return cut, float(costs[place])
        return float(cuts[costs.argmin()]), float(costs.min())

    def finished(self, model: Model, score: Floats) -> Steered:
        """With the best intercept. Its cost is infinite if it breaks a limit."""
        intercept = self.family.intercept(self.outcomes, score)
        if self.decision.is_free:
            cut, cost = self._cheapest_cut(score)
        else:
            cut, cost = self.decision.cut(intercept, 1.0), self.family.loss(self.outcomes, score + intercept)
            cost = np.inf if (self.linearised(score, cut, intercept)[0] > 0).any() else cost
        risks = self._by_subgroup(expit(score + intercept))
        if any((spread.excess(risks) > 0).any() for spread in self.spreads if spread.is_on_risks):
            cost = np.inf
        return Steered(msgspec.structs.replace(model, intercept=intercept), cut, cost)

    def priced(self, price_of_yes: Floats, tilt: Floats) -> Outcomes:
        """Outcomes whose risk passes the threshold where a yes is worth more than a no. Both are by subgroup."""
        worth = self.outcomes.y - self.threshold - price_of_yes[self.subgroup]
        factor = np.maximum(np.abs(worth) / np.where(worth > 0, 1 - self.threshold, self.threshold), _LEAST_WORTH)
        factor *= np.exp(-np.sign(worth) * tilt.clip(-_MOST_TILT, _MOST_TILT)[self.subgroup])
        return Outcomes((worth > 0).astype(np.float64), self.outcomes.weight * factor, cluster=self.outcomes.cluster)


def steered(first: Model, prepared: Prepared, refit: Callable[[Outcomes], Model], watch: Watch) -> Steered | None:
    """`first` is the fit without limits, which stands if it meets them."""
    limits, model, best = _Limits(prepared), first, None
    prices, steps, last = np.zeros(1), np.full(1, _FIRST_STEP), np.zeros(1)  # each grows to one for each limit
    for count in range(_MOST_FITS):
        score, own_cut = predict.scores(model, prepared.fitted.rows), limits.decision.cut(model.intercept, 1.0)
        found = limits.finished(model, score)
        if limits.top or not limits.decision.is_free:
            own_cut = found.cut
        if limits.top and not count:  # prices then work at the risk where the cut is
            limits.threshold = float(expit(own_cut + model.intercept).clip(_LEAST_WORTH, 1 - _LEAST_WORTH))
            found = limits.finished(model, score)
        excess, on_decisions, on_risks = limits.linearised(score, own_cut, found.model.intercept)
        if not count and own_cut == found.cut and found.cost < np.inf:
            return found
        if found.cost < (best.cost if best else np.inf):
            best = found
        direction = np.sign(excess) * ((excess > 0) | (prices > 0))
        steps = steps * np.where(direction * last > 0, _GROWTH, np.where(direction * last < 0, _SHRINKAGE, 1))
        prices, last = np.maximum(prices + direction * steps, 0), direction
        outcomes = limits.priced(prices @ on_decisions, prices @ on_risks)
        if (steps[direction != 0] < _SETTLED_STEP).all() or not np.ptp(outcomes.y) or not watch.left:
            break
        model = refit(outcomes)
        slope = calibration_slope(limits.family, limits.outcomes, predict.scores(model, prepared.fitted.rows))
        model = with_stretched_shapes(model, slope)
    return best
