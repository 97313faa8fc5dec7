"""Limits on rates, made smooth and added to the loss as an augmented Lagrangian.

A yes becomes sigmoid((log odds - cut) / width). A limit that is passed by `excess` then has the price
max(0, multiplier + stiffness * excess), and adds (price² - multiplier²) / (2 * stiffness) to the loss.
A free cut is put where that is least. A stated risk is read off the best intercept, so no limit is met by moving that.
"""

from dataclasses import dataclass, replace

import numpy as np
import scipy  # which loads each of its parts at first use, so that other searches do not wait for them

from riskdsl._ir.arrays import Floats, Ints, Mask
from riskdsl._ir.problem import Problem, YesBound
from riskdsl._search.large.expansion import Loss, with_ridge

# A limit's left side spans about 1, so at first an excess of 1% adds 0.0005 to the loss.
_FIRST_STIFFNESS = 10.0
_MOST_STIFFNESS = 3e3
_STIFFENING = 2.0
# Less than this excess is left to the repair.
_SMALL_EXCESS = 5e-4
# In log odds. A card without points has no spread to take a width from.
_LEAST_SPREAD = 0.05
# A free cut is first sought on a grid of half widths, which reaches this many widths past the rows.
_TAIL = 8
_MOST_GRID_CUTS = 4_000
_CUT_PRECISION = 1e-3
# The penalty is not convex. In no direction may it take away more than leaves this share of the loss's curvature.
_LEAST_CURVATURE = 0.25


@dataclass(frozen=True, eq=False)
class Rates:
    """factors @ (each subgroup's weight that is predicted positive) <= most

    With a `share`, the cut is the highest that says yes to that share of all weight.
    """

    factors: Floats
    most: Floats
    share: float | None

    @staticmethod
    def of(problem: Problem) -> "Rates":
        factors, most = zip(*map(problem.unit_row, problem.each(YesBound)), strict=True)
        return Rates(np.array(factors), np.array(most), problem.top_share)


@dataclass(frozen=True, eq=False)
class Penalty:
    """The width is in log odds."""

    factors: Floats
    most: Floats
    multipliers: Floats
    stiffness: float = _FIRST_STIFFNESS
    width: float = 1.0

    @staticmethod
    def of(problem: Problem) -> "Penalty":
        rates = Rates.of(problem)
        factors, most = rates.factors, rates.most
        if rates.share is not None:  # one limit asks for at least the share, so this one pins the cut
            factors = np.vstack([factors, np.full(factors.shape[1], 1 / problem.weight.sum())])
            most = np.append(most, rates.share)
        return Penalty(factors, most, np.zeros(len(most)))

    def prices(self, yeses: Floats) -> Floats:
        """`yeses` has the subgroups last."""
        return np.maximum(self.multipliers + self.stiffness * (yeses @ self.factors.T - self.most), 0)

    def value(self, yeses: Floats) -> Floats:
        return np.asarray((self.prices(yeses) ** 2 - self.multipliers**2).sum(axis=-1) / (2 * self.stiffness))


class PenalisedLoss(Loss):
    # The multipliers will move again, so a fit need not be close.
    _no_gain = 3e-6

    def __init__(self, problem: Problem, stop: Ints, scale: float, penalty: Penalty) -> None:
        super().__init__(problem, stop, scale)
        self.penalty = penalty

    def _with(self, penalty: Penalty) -> "PenalisedLoss":
        return PenalisedLoss(self.problem, self._stop, self.scale, penalty)

    def with_scale(self, scale: float) -> "PenalisedLoss":
        return PenalisedLoss(self.problem, self._stop, scale, self.penalty)

    def sharpened(self, points: Floats, share: float) -> "PenalisedLoss":
        """With a width of this share of the spread of the log odds, so that shrinking the points meets no limit."""
        linear = self.linear(points)
        spread = self._outcomes.mean((linear - self._outcomes.mean(linear)) ** 2) ** 0.5
        return self._with(replace(self.penalty, width=share * max(spread, _LEAST_SPREAD)))

    def repriced(self, points: Floats) -> "PenalisedLoss":
        """One step of the method of multipliers."""
        penalty, linear = self.penalty, self.linear(points)
        prices = penalty.prices(self._yeses(linear, self.cut(linear)))
        is_far = np.abs(prices - penalty.multipliers).max() > _SMALL_EXCESS * penalty.stiffness
        stiffness = min(penalty.stiffness * (_STIFFENING if is_far else 1), _MOST_STIFFNESS)
        return self._with(replace(penalty, multipliers=prices, stiffness=stiffness))

    def _yeses(self, linear: Floats, cut: float) -> Floats:
        problem = self.problem
        yes = problem.weight * scipy.special.expit((linear - cut) / self.penalty.width)
        return np.bincount(problem.subgroup, yes, len(problem.positive)).astype(np.float64)

    def cut(self, linear: Floats) -> float:
        """In log odds."""
        problem, penalty = self.problem, self.penalty
        if not problem.free_cut:
            shift = 0.0 if problem.moves_intercept else self._family.intercept(self._outcomes, linear)
            return problem.decision_logit + problem.decision_margin / self.scale - shift
        lowest, subgroups = linear.min() - _TAIL * penalty.width, len(problem.positive)
        span = linear.max() + _TAIL * penalty.width - lowest
        step = max(penalty.width / 2, span / _MOST_GRID_CUTS)
        places = np.rint((linear - lowest) / step).astype(np.int64) * subgroups + problem.subgroup
        weight = np.bincount(places, problem.weight, (int(span / step) + 2) * subgroups).reshape(-1, subgroups)
        rises = np.diff(scipy.special.expit(np.arange(-2 * _TAIL - 1, 2 * _TAIL + 1) * step / penalty.width))
        yeses = scipy.ndimage.convolve1d(weight[::-1], rises / rises.sum(), axis=0, mode="constant").cumsum(axis=0)[
            ::-1
        ]
        near = lowest + step * penalty.value(yeses).argmin()
        found = scipy.optimize.minimize_scalar(
            lambda cut: penalty.value(self._yeses(linear, cut)),
            bounds=(near - 2 * step, near + 2 * step),
            options={"xatol": _CUT_PRECISION * step},
        )
        return float(found.x)

    def value(self, points: Floats) -> float:
        linear = self.linear(points)
        added = self.penalty.value(self._yeses(linear, self.cut(linear)))
        return self._family.loss(self._outcomes, linear) + float(added)

    def _penalty_derivatives(self, points: Floats, chosen: Mask) -> tuple[Floats, Floats]:
        problem, penalty, linear = self.problem, self.penalty, self.linear(points * chosen)
        cut, width = self.cut(linear), penalty.width * self.scale
        yes, prices = scipy.special.expit((linear - cut) / penalty.width), penalty.prices(self._yeses(linear, cut))
        slopes = problem.weight * yes * (1 - yes) / width
        curvatures = (prices @ penalty.factors)[problem.subgroup] * slopes * (1 - 2 * yes) / width
        by_subgroup, hessian = np.zeros((chosen.sum(), len(problem.positive))), np.zeros((chosen.sum(),) * 2)
        for rows, x in self._pieces(chosen):
            hessian += (x * curvatures[rows]) @ x.T
            for total, values in zip(by_subgroup, x * slopes[rows], strict=True):
                total += np.bincount(problem.subgroup[rows], values, len(total))
        active = by_subgroup @ penalty.factors[prices > 0].T
        gradient, hessian = active @ prices[prices > 0], hessian + penalty.stiffness * active @ active.T
        if problem.free_cut:  # it follows the points, and acts as the intercept does
            if hessian[-1, -1] > 0:
                carried = hessian[-1] / hessian[-1, -1]
                gradient, hessian = gradient - carried * gradient[-1], hessian - np.outer(carried, hessian[-1])
            gradient[-1] = hessian[-1] = hessian[:, -1] = 0
        return gradient, hessian

    def _derivatives(self, points: Floats, chosen: Mask) -> tuple[Floats, Floats]:
        gradient, hessian = super()._derivatives(points, chosen)
        added_gradient, added_hessian = self._penalty_derivatives(points, chosen)
        if not (self.problem.free_cut or self.problem.moves_intercept):  # the best intercept follows the points
            follows = np.eye(len(gradient))
            follows[:, -1] -= hessian[-1] / hessian[-1, -1]
            added_gradient, added_hessian = follows @ added_gradient, follows @ added_hessian @ follows.T
        hessian = with_ridge(hessian)
        ratios, directions = scipy.linalg.eigh(added_hessian, hessian, check_finite=False)
        roots = hessian @ directions * np.sqrt(np.maximum(1 + ratios, _LEAST_CURVATURE))
        return gradient + added_gradient, roots @ roots.T
