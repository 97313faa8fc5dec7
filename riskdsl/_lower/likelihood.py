"""Any likelihood in a Pyomo model: exactly, as a convex MINLP, or from below, by cutting planes."""

from typing import Any

import numpy as np
import pyomo.core as pyo

from riskdsl._convex.design import Design
from riskdsl._families.newton import best_line
from riskdsl._ir.arrays import Floats
from riskdsl._lower.planes import Plane
from riskdsl._lower.structure import Structure, weighted


class _Algebra:
    def __init__(self, structure: Structure) -> None:
        self._structure, self.require = structure, structure.require
        self.exp, self.log, self.weighted = pyo.exp, pyo.log, weighted

    def variable(self, start: float, least: float | None = None) -> Any:
        variable = self._structure.real(least)
        variable.set_value(start)
        return variable


def as_written(structure: Structure) -> Any:
    problem, algebra = structure.problem, _Algebra(structure)
    design = Design(problem)
    likelihood = design.likelihood
    nuisance = [structure.offset] if problem.has_intercept else map(algebra.variable, likelihood.nuisance_start)
    patterns, pattern_of = np.unique(design.x.T, axis=0, return_inverse=True)
    coefficients = [*structure.coefficients, *nuisance]
    linears = [weighted(pattern, coefficients) for pattern in patterns]
    return likelihood.written([linears[pattern] for pattern in pattern_of.ravel()], algebra)


class ProfilePlanes:
    """As `Planes`, with all rows in one group and the nuisance parameters at their best.

    Coefficients end with an offset, which has no effect.
    """

    def __init__(self, structure: Structure, centre: Floats) -> None:
        """The first planes touch the centre, and a step to either side of it in each term."""
        self.structure, self._design = structure, Design(structure.problem)
        self._values = structure.problem.values(range(len(structure.points)))
        structure.is_exact = False
        structure.require(structure.offset == 0)  # so that solvers know of it
        (plane,), (low, high) = self.tangents(centre), structure.ranges.box(structure.problem.scale)
        in_box = plane.constant + float(np.minimum(plane.factors * low, plane.factors * high).sum())
        self.least_loss = max(self._design.likelihood.least, in_box)
        self.means = [structure.real(self.least_loss)]
        (self.loss,) = self.means
        steps = np.eye(len(self._values), len(centre)) / np.maximum(np.ptp(self._values, axis=1), 1)[:, None]
        for coefficients in (centre, *(centre + steps), *(centre - steps)):
            self.touch(coefficients)

    def tangents(self, coefficients: Floats) -> list[Plane]:
        likelihood, x, own = self._design.likelihood, self._design.x, coefficients[:-1]
        fit = best_line(likelihood, own @ self._values, (1.0, 1.0))
        gradient = x[: len(own)] @ likelihood.gradient(np.append(own, fit.at[1:]) @ x)
        return [Plane(float(fit.loss - gradient @ own), np.append(gradient, 0.0))]

    deepest = tangents

    def touch(self, coefficients: Floats) -> None:
        (plane,) = self.tangents(coefficients)
        self.structure.require(self.loss >= self.structure.on_plane(plane.constant, plane.factors))
