"""The loss as the highest of some planes below it: a relaxation that each further plane tightens."""

from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np

from riskdsl._convex.cells import Cells
from riskdsl._ir.arrays import Floats
from riskdsl._lower import loss
from riskdsl._lower.structure import Structure, weighted

# A solver's intercept is seldom further than this from the best real one.
_NEAR_INTERCEPTS = np.arange(-2, 4)
_MOST_TOUCHES = 100


@dataclass(frozen=True, eq=False)
class Plane:
    """A group's mean loss is at least constant + factors · coefficients."""

    constant: float
    factors: Floats


class Planes:
    """Cells with like log odds under `centre` form a group, and each group has its own planes."""

    def __init__(self, structure: Structure, cells: Cells, groups: int, centre: Floats) -> None:
        self.structure, self.cells, self.least_loss = structure, cells, 0.0
        structure.is_exact = False
        self._groups = np.array_split(np.argsort(cells.linear(centre), kind="stable"), min(groups, len(cells.x)))
        self._values = [cells.x[group] for group in self._groups]
        self._shares = [float(np.add(*cells.shares)[group].sum()) for group in self._groups]
        self._touched: dict[bytes, Floats] = {}  # each by group: its factors, then its constant
        self.means = [structure.real(0.0) for _ in self._groups]
        self.loss = weighted(self._shares, self.means)

    def tangents(self, coefficients: Floats) -> list[Plane]:
        return self._summed(*loss.tangents(self.cells, self.cells.linear(coefficients)))

    def deepest(self, coefficients: Floats) -> list[Plane]:
        """The highest planes at a point between cards. Where scores are whole, those are sums of secants."""
        problem = self.cells.problem
        if problem.scale is None or not problem.whole_scores:
            return self.tangents(coefficients)
        scores = np.floor(self.cells.linear(coefficients) * problem.scale - problem.intercept_shift)
        return self._summed(*loss.secants(self.cells, scores + problem.intercept_shift, problem.scale))

    def _summed(self, constants: Floats, slopes: Floats) -> list[Plane]:
        return [
            Plane(float(constants[group].sum() / share), np.append(slopes[group] @ x, slopes[group].sum()) / share)
            for group, x, share in zip(self._groups, self._values, self._shares, strict=True)
        ]

    def touch(self, coefficients: Floats) -> None:
        """Makes the model exact at these coefficients."""
        if (key := (coefficients.round(9) + 0.0).tobytes()) in self._touched:
            return
        tangents = self.tangents(coefficients)
        self._touched[key] = np.array([np.append(plane.factors, plane.constant) for plane in tangents])
        for mean, plane in zip(self.means, tangents, strict=True):
            self.structure.require(mean >= self.structure.on_plane(plane.constant, plane.factors))

    def touch_where_tempting(self, candidates: Iterable[Floats], scale: float, objective: float) -> None:
        """Touches each candidate that, at some intercept, the planes so far take to beat this objective."""
        planes, shift = np.array(list(self._touched.values())), self.cells.problem.intercept_shift
        for coefficients in candidates:
            trials = np.tile(np.append(coefficients, 1.0), (len(_NEAR_INTERCEPTS), 1))
            trials[:, -2] = (np.floor(coefficients[-1] * scale - shift) + shift + _NEAR_INTERCEPTS) / scale
            losses = self._shares @ (planes @ trials.T).max(axis=0)
            if losses.min() + self.cells.problem.penalty * np.count_nonzero(coefficients[:-1]) < objective:
                self.touch(trials[losses.argmin(), :-1])
                planes = np.array(list(self._touched.values()))
            if len(planes) >= _MOST_TOUCHES:
                return
