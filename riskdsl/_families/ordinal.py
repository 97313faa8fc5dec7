"""A graded outcome, by proportional odds: the risk of grade k or worse is 1 / (1 + exp(-(η + a[k]))).

The negative log likelihood of a row with the grade k falls into three convex parts:

    the log loss of a yes at η + a[k], unless k is the best grade,
    the log loss of a no at η + a[k + 1], unless k is the worst,
    -log(1 - exp(-gap)), with the gap a[k] - a[k + 1], unless k is either.

The family's loss has the cut-points a at their best. A target t adds w (y - t) η to each row.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np

from riskdsl._families import links
from riskdsl._families.binomial import Binomial, Logistic
from riskdsl._families.concordance import concordance
from riskdsl._families.family import CURVATURE_LEFT, Derivatives, Family
from riskdsl._families.likelihood import Algebra, Likelihood, weighted_products
from riskdsl._families.newton import descent
from riskdsl._ir.arrays import Floats
from riskdsl._ir.outcomes import Metrics, Outcomes, Ranked, remembered

# A cut-point that no row passes, or that all do, lies this far from every score.
_OUT_OF_REACH = 40.0
# Scores of the variance v flatten the mean risk's curve by about sqrt(1 + v times this).
_FLATTENING = 0.35
_MOST_FULL_STEPS = 8
# Newton's method doubles the digits, so the step after one this short would not show in a risk.
_SETTLED_STEP = 1e-6
# A curvature is found as a difference, which has lost its digits below this share.
_LEAST_CURVATURE = 1e-6


class _Graded(Likelihood):
    """The entries are the rows' yeses and noes, then the gaps, and last the target's part, which is linear.

    Grades that no row has are left out. Below the least that it can be at the best cut-points, a gap's loss goes on as
    a parabola. So the loss is finite and convex everywhere, and has the same least values.
    """

    def __init__(self, outcomes: Outcomes) -> None:
        assert outcomes.grade is not None
        share = outcomes.weight / outcomes.weight.sum()
        shares = np.bincount(outcomes.grade, share)
        self.grades = np.flatnonzero(shares)
        self._shares, cuts = shares[self.grades], len(self.grades) - 1
        place = np.searchsorted(self.grades, outcomes.grade)
        yes, no = (np.flatnonzero((share > 0) & (place != end)) for end in (0, cuts))
        self._cut = np.append(place[yes] - 1, place[no])  # of each answer
        self.rows = self.answering = np.append(yes, no)
        self.tilt = share * (outcomes.y - outcomes.aim)
        self._has_target, self._weight = outcomes.target is not None, share[self.rows].sum()
        self._logistic = Logistic(Binomial(), Outcomes(np.repeat([1.0, 0.0], [len(yes), len(no)]), share[self.rows]))
        own = np.eye(cuts)
        picked = own[:, self._cut]
        self.nuisance = np.ascontiguousarray(np.hstack([picked, own[:, :-1] - own[:, 1:], np.zeros((cuts, 1))]))
        self._answers, self._gaps = np.s_[..., : len(self.answering)], np.s_[..., len(self.answering) : -1]
        self._gap_shares = self._shares[1:-1]
        self._least_gaps = np.log1p(self._gap_shares)

    @property
    def nuisance_start(self) -> Floats:
        better, worse = self._shares.cumsum()[:-1], self._shares[::-1].cumsum()[-2::-1]
        return np.asarray(np.log(worse / better))

    @property
    def least(self) -> float:
        return -np.inf if self._has_target else 0.0

    def by_entry(self, values: Floats) -> Floats:
        gaps = np.zeros((len(values), len(self._gap_shares)))
        return np.hstack([values[:, self.rows], gaps, (values @ self.tilt)[:, None]])

    def columns(self, values: Floats) -> Floats:
        return np.vstack([self.by_entry(values), self.nuisance])

    def _gap_terms(self, gaps: Floats) -> tuple[Floats, Floats, Floats]:
        """q = 1 / (exp(gap) - 1), the curvature q (1 + q), and by how much the gap is under its least."""
        held = np.maximum(gaps, self._least_gaps)
        odds = np.exp(-held) / -np.expm1(-held)
        return odds, odds * (1 + odds), held - gaps

    def value(self, linear: Floats) -> Floats:
        odds, curvature, lack = self._gap_terms(linear[self._gaps])
        gaps = (np.log1p(odds) + lack * (odds + lack * curvature / 2)) @ self._gap_shares
        return np.asarray(self._weight * self._logistic.value(linear[self._answers]) + gaps + linear[..., -1])

    def gradient(self, linear: Floats) -> Floats:
        (odds, curvature, lack), answers = (
            self._gap_terms(linear[self._gaps]),
            self._logistic.gradient(linear[self._answers]),
        )
        gaps = -(odds + lack * curvature) * self._gap_shares
        return np.concatenate([self._weight * answers, gaps, np.ones_like(linear[..., -1:])], axis=-1)

    def curvature(self, linear: Floats) -> Floats:
        odds = np.exp(-np.abs(linear[self._answers]))
        answers = self._weight * self._logistic.share * odds / (1 + odds) ** 2
        gaps = self._gap_terms(linear[self._gaps])[1] * self._gap_shares
        return np.concatenate([answers, gaps, np.zeros_like(linear[..., -1:])], axis=-1)

    def hessian(self, linear: Floats, x: Floats) -> Floats:
        return weighted_products(x, self.curvature(linear))

    def profiled(self, score: Floats) -> Floats:
        return self.at_best(score)[1]

    def steepness(self, linear: Floats) -> tuple[float, Floats]:
        """A cut-point moves against a mean of the rows' moves. A rise u of a gap lowers its curvature by (1 + 2q) u."""
        return 1.0, (self.nuisance[self._gaps] * (1 + 2 * self._gap_terms(linear[self._gaps])[0])).T

    def written(self, linears: Sequence[Any], algebra: Algebra) -> Any:
        count, gaps = len(self.answering), []
        for stated, least in zip(linears[count:-1], self._least_gaps.tolist(), strict=True):
            gaps.append(algebra.variable(1 + least, least))
            algebra.require(gaps[-1] == stated)
        of_gaps = algebra.weighted(self._gap_shares, (algebra.log(1 - algebra.exp(-gap)) for gap in gaps))
        return self._weight * self._logistic.written(linears[:count], algebra) - of_gaps + linears[-1]

    def at_best(self, score: Floats) -> tuple[Floats, Floats]:
        """The best cut-points beside these scores by row, and the entries' linear predictors there."""
        own = self.by_entry(score[None])[0]
        cuts = self._by_full_steps(own) if len(self.nuisance) else np.zeros(0)
        if cuts is None:
            start = np.append(1.0, self.nuisance_start - np.median(score))
            low, high = (np.append(1.0, np.full(len(start) - 1, end)) for end in (-np.inf, np.inf))
            *_, fit = descent(self, np.vstack([own, self.nuisance]), low, high, start)
            cuts = fit.at[1:]
        return cuts, own + cuts @ self.nuisance

    @np.errstate(all="ignore")
    def _by_full_steps(self, own: Floats) -> Floats | None:
        """Boosting asks at every round, and ordinary scores need no line search. `None` if they do not settle."""
        score, share, by_gap = own[self._answers], self._logistic.share, self.nuisance[self._gaps]
        centre, count = share @ score, len(self.nuisance)
        cuts = self.nuisance_start * np.sqrt(1 + _FLATTENING * share @ (score - centre) ** 2) - centre
        weight, against = self._weight * share, np.exp(-score)
        yeses = np.bincount(self._cut, weight * self._logistic.outcomes.y, count)
        for _ in range(_MOST_FULL_STEPS):
            risk = 1 / (1 + against * np.exp(-cuts)[self._cut])
            odds, curvature, lack = self._gap_terms(cuts @ by_gap)
            expected, square = (np.bincount(self._cut, amounts, count) for amounts in (weight * risk, weight * risk**2))
            gradient = expected - yeses - by_gap @ ((odds + lack * curvature) * self._gap_shares)
            hessian = np.diag(expected - square) + weighted_products(by_gap, curvature * self._gap_shares)
            if not (np.isfinite(hessian).all() and (expected - square > _LEAST_CURVATURE * expected).all()):
                break
            cuts = cuts - (step := np.linalg.lstsq(hessian, gradient)[0])
            if np.abs(step).max() < _SETTLED_STEP:
                return np.asarray(cuts)
        return None

    def by_row(self, by_entry: Floats) -> Floats:
        return np.bincount(self.answering, by_entry[self._answers], len(self.tilt)).astype(np.float64)


_graded = remembered(_Graded)


class Ordinal(Family):
    """Its risk, and all that is measured of that, is the worst grade's."""

    link = links.LOGIT
    loss_name = "ordinal log loss"
    needs = "a grade"

    def likelihood(self, outcomes: Outcomes) -> Likelihood:
        return _graded(outcomes)

    def loss(self, outcomes: Outcomes, linear: Floats) -> float:
        graded = _graded(outcomes)
        at_best = graded.at_best(linear)[1]
        return float(graded.value(at_best) if len(graded.answering) else at_best[-1])

    def derivatives(self, outcomes: Outcomes, linear: Floats) -> Derivatives:
        graded, total = _graded(outcomes), outcomes.weight.sum()
        at_best = graded.at_best(linear)[1]
        gradient = graded.by_row(graded.gradient(at_best)) + graded.tilt
        return Derivatives(total * gradient, total * graded.by_row(graded.curvature(at_best)))

    def coupling(self, outcomes: Outcomes, linear: Floats) -> Floats:
        """What the cut-points take up of a move."""
        graded = _graded(outcomes)
        curvature = graded.curvature(graded.at_best(linear)[1])
        shared = np.array([graded.by_row(curvature * column) for column in graded.nuisance]).reshape(-1, len(linear))
        values, vectors = np.linalg.eigh(weighted_products(graded.nuisance, curvature))
        inverse = np.divide((1 - CURVATURE_LEFT) * outcomes.weight.sum(), values, out=0 * values, where=values > 0)
        return np.asarray(shared.T @ vectors * np.sqrt(inverse))

    def saturated_loss(self, outcomes: Outcomes) -> float:
        return 0.0

    def baselines(self, outcomes: Outcomes, linear: Floats, places: Floats) -> Floats:
        """The cut-points. A grade that no row has gets no risk of its own."""
        graded = _graded(outcomes)
        cuts = [_OUT_OF_REACH - linear.min(), *graded.at_best(linear)[0], -_OUT_OF_REACH - linear.max()]
        return np.array(cuts)[np.searchsorted(graded.grades, places)]

    def intercept(self, outcomes: Outcomes, score: Floats) -> float:
        """The last cut-point. The loss is the same with any."""
        return float(_graded(outcomes).at_best(score)[0][-1:].sum())

    def measure(self, rows: Ranked) -> Metrics:
        return Binomial().measure(rows) | {"c_index": concordance(rows.outcomes, rows.level)}
