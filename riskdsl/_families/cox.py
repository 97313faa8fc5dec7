"""Time to an event, under proportional hazards, with Breslow's ties.

With D(t) the weight of the events at t and S(t) = Σ w exp(η) over the rows at risk, the total loss is

    Σ D(t) log S(t) - Σ w y η

and the baseline's cumulative hazard is H(t) = Σ D / S up to t. A row's gradient is w (exp(η) H(its time) - y).
A target takes the place of y in the last sum alone. It must add up to the events, as y does.
"""

import math
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from riskdsl._families import censoring, links
from riskdsl._families.concordance import concordance
from riskdsl._families.family import Derivatives, Family
from riskdsl._families.likelihood import Algebra, Likelihood, weighted_products
from riskdsl._families.risk_sets import RiskSets
from riskdsl._ir.arrays import Floats, Ints
from riskdsl._ir.outcomes import Metrics, Outcomes, Ranked

_TINY = np.finfo(float).tiny
# Events are pooled into this many stretches of time, to approximate how the rows at risk are tied together.
_STRETCHES = 16
# The loss is flat along a common shift of all rows. Leaving this much curvature there keeps the Hessian invertible.
_CURVATURE_LEFT = 1e-3
_MOST_INTERCEPT_STEPS = 50
_SETTLED_INTERCEPT = 1e-9


def kaplan_meier(outcomes: Outcomes, times: Floats) -> Floats:
    """The risk by each of these times."""
    follow_up = outcomes.follow_up
    surviving = np.cumprod(1 - follow_up.hazard(outcomes.weight * outcomes.y, outcomes.weight).clip(max=1))
    return np.asarray(1 - np.append(1.0, surviving)[np.searchsorted(follow_up.times, times, side="right")])


def log_baseline(outcomes: Outcomes, linear: Floats, times: Floats) -> Floats:
    """The log of Breslow's cumulative hazard at η = 0, by each of these times."""
    return RiskSets.of(outcomes, linear).log_baseline(times)


def _loss(outcomes: Outcomes, linear: Floats) -> Floats:
    sets, aim = RiskSets.of(outcomes, linear), outcomes.weight * outcomes.aim
    total = np.log(sets.total) @ sets.events - sets.shifted @ aim
    if outcomes.target is not None and sets.shift.shape[-1] > 1:  # otherwise the shifts cancel
        total += sets.shift @ (sets.events - outcomes.follow_up.at_each(aim))
    return np.asarray(total / outcomes.weight.sum())


class PartialLikelihood(Likelihood):
    """The baseline hazard is profiled out, so there is no nuisance column. Entries are rows, the longest first."""

    def __init__(self, outcomes: Outcomes) -> None:
        assert outcomes.time is not None
        self.rows, self.nuisance = outcomes.follow_up.longest_first, np.zeros((0, len(outcomes)))
        # A row that left between two events is at risk just as if it had left at the earlier one.
        event_times = np.unique(outcomes.time[outcomes.positive])
        events_passed = np.searchsorted(event_times, outcomes.time, "right").astype(np.float64)
        self._outcomes = replace(outcomes, time=events_passed).take(self.rows)
        self._total = outcomes.weight.sum()

    @property
    def nuisance_start(self) -> Floats:
        return np.zeros(0)

    @property
    def least(self) -> float:
        return Cox().saturated_loss(self._outcomes) if self._outcomes.target is None else -math.inf

    def columns(self, values: Floats) -> Floats:
        """Centred, since a covariance about a far point loses its digits."""
        return np.ascontiguousarray(values[:, self.rows] - np.median(values, axis=1, keepdims=True))

    def value(self, linear: Floats) -> Floats:
        return _loss(self._outcomes, linear)

    def gradient(self, linear: Floats) -> Floats:
        outcomes = self._outcomes
        return np.asarray((RiskSets.of(outcomes, linear).expected() - outcomes.weight * outcomes.aim) / self._total)

    def hessian(self, linear: Floats, x: Floats) -> Floats:
        """The sum, over the events, of the covariance of x in their risk sets."""
        sets = RiskSets.of(self._outcomes, linear)
        means = sets.sums(x) * (np.sqrt(sets.events) / sets.total)[..., None, :]
        return np.asarray((weighted_products(x, sets.expected()) - means @ means.mT) / self._total)

    def reach(self, linear: Floats, move: Floats) -> Floats:
        """A row's share of a risk set falls by as much as its move lies below the set's mean move."""
        return np.asarray(np.ptp(move, axis=-1))

    def written(self, linears: Sequence[Any], algebra: Algebra) -> Any:
        """A variable holds up the log of each risk set's hazard, from the next set's and the rows that join it."""
        outcomes, logs = self._outcomes, list[Any]()
        happened = outcomes.events_by_time > 0
        ends = outcomes.follow_up.last_at_risk[happened][::-1] + 1
        for start, end in zip([0, *ends[:-1]], ends, strict=True):
            total = algebra.variable(math.log(outcomes.weight[:end].sum()))
            joining = algebra.weighted(
                outcomes.weight[start:end], (algebra.exp(each - total) for each in linears[start:end])
            )
            algebra.require(joining + sum(algebra.exp(each - total) for each in logs[-1:]) <= 1)
            logs.append(total)
        events, aim = outcomes.events_by_time[happened][::-1], outcomes.weight * outcomes.aim
        return algebra.weighted(events / self._total, logs) - algebra.weighted(aim / self._total, linears)


class Cox(Family):
    link = links.CLOGLOG
    loss_name = "Cox loss"
    needs = "yes or no"

    def __init__(self, horizon: float = math.inf) -> None:
        self.horizon = horizon

    def loss(self, outcomes: Outcomes, linear: Floats) -> float:
        return float(_loss(outcomes, linear))

    def likelihood(self, outcomes: Outcomes) -> Likelihood:
        return PartialLikelihood(outcomes)

    def derivatives(self, outcomes: Outcomes, linear: Floats) -> Derivatives:
        expected = RiskSets.of(outcomes, linear).expected()
        return Derivatives(expected - outcomes.weight * outcomes.aim, expected)

    def coupling(self, outcomes: Outcomes, linear: Floats) -> Floats:
        sets = RiskSets.of(outcomes, linear)
        so_far = sets.events.cumsum()
        ends = np.unique(np.searchsorted(so_far, np.linspace(0, so_far[-1], _STRETCHES + 1)[1:]))
        stretch = np.searchsorted(ends, np.arange(len(so_far)))
        within = np.column_stack([sets.expected(1.0 * (stretch == each)) for each in range(len(ends))])
        return np.asarray(within * np.sqrt((1 - _CURVATURE_LEFT) / np.diff(so_far[ends], prepend=0)))

    def saturated_loss(self, outcomes: Outcomes) -> float:
        events = outcomes.events_by_time
        return float(events @ np.log(np.maximum(events, _TINY)) / outcomes.weight.sum())

    def intercept(self, outcomes: Outcomes, score: Floats) -> float:
        """Any will do, until the baseline gives the one that the risks need."""
        return -outcomes.mean(score)

    def baseline(self, outcomes: Outcomes, linear: Floats) -> float:
        return float(log_baseline(outcomes, linear, np.array([self.horizon]))[0])

    def observed(self, outcomes: Outcomes, score: Floats, groups: Ints, count: int) -> Floats:
        order = np.argsort(groups, kind="stable")
        members = np.split(order, np.bincount(groups, minlength=count).cumsum()[:-1])
        return np.array([censoring.observed_risk(outcomes.take(rows), self.horizon, score[rows]) for rows in members])

    def is_observed(self, outcomes: Outcomes) -> bool:
        return censoring.is_followed(outcomes, self.horizon)

    def at_horizon(self, outcomes: Outcomes, score: Floats) -> Outcomes:
        return censoring.at_horizon(outcomes, self.horizon, score)

    def measure(self, rows: Ranked) -> Metrics:
        found = {"c_index": concordance(rows.outcomes, rows.level), "calibration_slope": self.measured_slope(rows)}
        return found | self.measure_at_horizon(rows)

    def measure_at_horizon(self, rows: Ranked) -> Metrics:
        if not self.is_observed(outcomes := rows.outcomes):
            return {}
        known = self.at_horizon(outcomes, rows.score)
        observed, expected = float(known.weight @ known.y / outcomes.weight.sum()), outcomes.mean(rows.predicted)
        brier = float(known.weight @ (rows.predicted - known.y) ** 2 / outcomes.weight.sum())
        return {
            "brier": brier,
            "cal": self.calibration_error(rows),
            "observed_expected": observed / expected if expected else None,
            "calibration_intercept": self._calibration_intercept(rows, round(observed, 12)),
        }

    def _calibration_intercept(self, rows: Ranked, observed: float) -> float | None:
        """What the log hazard lacks for the mean risk to be the observed one."""
        outcomes, shift = rows.outcomes, 0.0
        for _ in range(_MOST_INTERCEPT_STEPS if 0 < observed < 1 else 0):
            hazard = np.exp((rows.linear + shift).clip(-links.HAZARD_REACH, links.HAZARD_REACH))
            excess, slope = outcomes.mean(-np.expm1(-hazard)) - observed, outcomes.mean(hazard * np.exp(-hazard))
            shift -= (step := float(np.clip(excess / max(slope, _TINY), -1, 1)))
            if abs(step) < _SETTLED_INTERCEPT:
                return shift
        return None
