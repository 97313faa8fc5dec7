"""The loss as a function of real points, its quadratic expansion, and the least of each within the limits.

A limit enters as a quadratic penalty, stiffness * (by how much it is passed)² / 2. Rounding takes up what that leaves.
"""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from riskdsl._families import family_for
from riskdsl._ir.arrays import Floats, Ints, Mask
from riskdsl._ir.problem import Problem
from riskdsl._search.limits import Limits
from riskdsl._search.planes import Anchors, expand
from riskdsl._search.profiles import Profiles

# Numbers held at once.
PIECE = 4_000_000
# As a share of the curvature. It keeps collinear terms solvable.
_RIDGE = 1e-7
# As a multiple of the curvature.
_STIFFNESS = 1e3
_MOST_STEPS = 40
_LENGTHS = 0.5 ** np.arange(20)
_MOST_NEWTON_STEPS = 8
# A gain in the loss that is not worth another step.
NO_GAIN = 1e-8


class StoppedError(Exception):
    pass


def with_ridge(hessian: Floats) -> Floats:
    """In place."""
    hessian[np.diag_indices_from(hessian)] += _RIDGE * (hessian.diagonal() + hessian[-1, -1])
    return hessian


@dataclass(frozen=True, eq=False)
class Solution:
    """Real points on the `chosen` terms."""

    chosen: Mask
    points: Floats
    value: float


@dataclass(frozen=True, eq=False)
class Quadratic:
    """points @ hessian @ points / 2 + at_zero @ points"""

    hessian: Floats
    at_zero: Floats
    stop: Ints

    def penalties(self, limits: Limits, chosen: Mask) -> tuple[Floats, Floats]:
        """The limits that touch these terms, as rows over all terms and their ends, times the root of the stiffness."""
        touched = limits.by_points[:, chosen].any(axis=1)
        own = np.zeros((chosen.sum(), len(chosen)))
        own[np.arange(len(own)), np.flatnonzero(chosen)] = 1
        rows = np.vstack([limits.by_points[touched], own, -own])
        ends = np.concatenate([limits.most_points[touched], limits.high[chosen], -limits.low[chosen]])
        roots = np.sqrt(_STIFFNESS * ((rows != 0) * self.hessian.diagonal()).max(axis=1))
        return rows * roots[:, None], ends * roots

    def least(self, limits: Limits, chosen: Mask, start: Floats) -> Solution:
        """By Newton's method on the active limits."""
        if self.stop[0]:
            raise StoppedError
        hessian, at_zero = self.hessian[np.ix_(chosen, chosen)], self.at_zero[chosen]
        rows, ends = self.penalties(limits, chosen)
        rows, at = rows[:, chosen], start[chosen]

        def value(points: Floats) -> float:
            return float(
                points @ (hessian @ points / 2 + at_zero) + (np.maximum(rows @ points - ends, 0) ** 2).sum() / 2
            )

        now = value(at)
        for _ in range(_MOST_STEPS):
            active = rows @ at > ends
            aim = np.linalg.solve(
                hessian + rows[active].T @ rows[active], ends[active] @ rows[active] - at_zero
            ).astype(float)
            trials = (at + length * (aim - at) for length in _LENGTHS)
            at, now = next(((trial, reached) for trial in trials if (reached := value(trial)) < now), (at, now))
            if np.array_equal(active, rows @ at > ends):
                at, now = (aim, value(aim)) if value(aim) < now else (at, now)
                if np.array_equal(active, rows @ at > ends):
                    break
        points = np.zeros(len(chosen))
        points[chosen] = at
        return Solution(chosen, points, now)

    def stiffened(self, limits: Limits, solution: Solution) -> tuple[Floats, Floats, Floats]:
        """With the penalties of the active limits: the gradient, the Hessian's diagonal, and its chosen rows."""
        chosen, points = solution.chosen, solution.points
        rows, ends = self.penalties(limits, chosen)
        excess = rows @ points - ends
        active = rows[excess > 0]
        gradient = self.hessian @ points + self.at_zero + excess[excess > 0] @ active
        return (
            gradient,
            self.hessian.diagonal() + (active**2).sum(axis=0),
            self.hessian[chosen] + active[:, chosen].T @ active,
        )


class Loss:
    """The linear predictor is (score + intercept) / scale."""

    _no_gain = NO_GAIN

    def __init__(self, problem: Problem, stop: Ints, scale: float) -> None:
        assert problem.family
        self.problem, self.scale, self._stop = problem, scale, stop
        self._family, self._outcomes = family_for(problem.family), problem.outcomes

    def without_terms(self) -> Floats:
        intercept = self._family.intercept(self._outcomes, np.zeros(len(self._outcomes)))
        return np.append(np.zeros(len(self.problem.terms)), self.scale * intercept * self.problem.has_intercept)

    def columns(self, terms: Ints, rows: slice | Ints) -> Floats:
        """These terms' values on these rows, a term a row, and a last row of ones."""
        problem, slots = self.problem, self.problem.slot[terms]
        x = np.ones((len(terms) + 1, len(problem.weight[rows])))
        x[:-1] = problem.flags[:, rows][terms]
        x[:-1][slots >= 0] = problem.amounts[:, rows][slots[slots >= 0]]
        return x

    def _pieces(self, chosen: Mask) -> Iterator[tuple[slice, Floats]]:
        """Stretches of rows, with the chosen terms' columns."""
        terms = np.flatnonzero(chosen[:-1])
        length = max(PIECE // (len(terms) + 1), 1)
        for start in range(0, len(self._outcomes), length):
            if self._stop[0]:
                raise StoppedError
            rows = slice(start, start + length)
            yield rows, self.columns(terms, rows)

    def linear(self, points: Floats) -> Floats:
        used = np.append(points[:-1] != 0, True)
        return np.concatenate([points[used] @ x / self.scale for _, x in self._pieces(used)])

    def value(self, points: Floats) -> float:
        return self._family.loss(self._outcomes, self.linear(points))

    def _derivatives(self, points: Floats, chosen: Mask) -> tuple[Floats, Floats]:
        linear, total = self.linear(points * chosen), self._outcomes.weight.sum()
        slopes, curvatures = self._family.derivatives(self._outcomes, linear)
        gradient, hessian = np.zeros(chosen.sum()), np.zeros((chosen.sum(),) * 2)
        for rows, x in self._pieces(chosen):
            gradient += x @ slopes[rows]
            x *= np.sqrt(curvatures[rows])
            hessian += x @ x.T
        return gradient / (total * self.scale), hessian / (total * self.scale**2)

    def promising(self, points: Floats, count: int) -> Mask:
        """The terms with the steepest gradients here, for their spread."""
        slopes, promise = self._family.derivatives(self._outcomes, self.linear(points)).gradient, np.zeros(len(points))
        for terms in np.array_split(np.arange(len(points) - 1), 1 + len(points) * len(slopes) // PIECE):
            x = self.columns(terms, slice(None))[:-1]
            promise[terms] = np.abs(x @ slopes) / (x.std(axis=1) + NO_GAIN)
        return np.asarray(promise >= np.sort(promise)[-count])

    def expanded(self, points: Floats, chosen: Mask | None = None) -> Quadratic:
        """About these points, over all terms or only the chosen ones."""
        chosen = np.ones(len(points), dtype=np.bool_) if chosen is None else chosen
        gradient, hessian = np.zeros(len(points)), np.zeros((len(points),) * 2)
        gradient[chosen], hessian[np.ix_(chosen, chosen)] = self._derivatives(points, chosen)
        at_zero = gradient - hessian @ points
        return Quadratic(with_ridge(hessian), at_zero, self._stop)

    def fitted(self, start: Floats, chosen: Mask, limits: Limits) -> tuple[Floats, float]:
        """The best real points on these terms, and their loss."""
        return self.improved(self.expanded(start, chosen).least(limits, chosen, start).points, chosen, limits)

    def improved(self, points: Floats, chosen: Mask, limits: Limits) -> tuple[Floats, float]:
        """The same, from points that are within the limits already."""
        now = self.value(points)
        for _ in range(_MOST_NEWTON_STEPS):
            quadratic, before = self.expanded(points, chosen), now
            aim = quadratic.least(limits, chosen, points).points
            if (points - aim) @ (quadratic.hessian @ (points + aim) / 2 + quadratic.at_zero) < self._no_gain:
                break
            trials = (points + length * (aim - points) for length in _LENGTHS[:_MOST_NEWTON_STEPS])
            points, now = next(
                ((trial, reached) for trial in trials if (reached := self.value(trial)) < now), (points, now)
            )
            if before - now < self._no_gain:
                break
        return points, now


class ProfiledLoss(Loss):
    """One with a baseline of its own. The intercept does nothing, and gets the mean curvature."""

    def __init__(self, profiles: Profiles, problem: Problem, stop: Ints, scale: float) -> None:
        super().__init__(problem, stop, scale)
        self._profiles = profiles

    def _anchor(self, points: Floats, chosen: Mask) -> Anchors:
        if self._stop[0]:
            raise StoppedError
        with self._profiles.on(terms := np.flatnonzero(chosen[:-1])) as profile:
            profile.anchors.at[0] = points[terms] / self.scale
            expand(profile, 0)
        return profile.anchors

    def value(self, points: Floats) -> float:
        return float(self._anchor(points, points != 0).about[0]["loss"])

    def _derivatives(self, points: Floats, chosen: Mask) -> tuple[Floats, Floats]:
        anchor = self._anchor(points, chosen)
        hessian = np.pad(anchor.hessian[0], (0, 1))
        hessian[-1, -1] = np.abs(hessian.diagonal()).mean() + NO_GAIN
        return np.append(anchor.gradient[0], 0.0) / self.scale, hessian / self.scale**2
