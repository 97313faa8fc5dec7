"""The logistic loss of a risk score, in each form that some solver needs."""

from typing import Any

import numpy as np
import pyomo.environ as pyo

from riskdsl._ir.arrays import Floats
from riskdsl._ir.problem import Card
from riskdsl._lower.cells import Cells
from riskdsl._lower.structure import Structure, weighted

# Past these log odds the loss is a straight line to within 1e-8.
_STRAIGHT = 18.5


def _cell_linears(structure: Structure, cells: Cells) -> list[Any]:
    linears = [structure.real() for _ in cells.x]
    for linear, x in zip(linears, cells.x, strict=True):
        linear.set_value(0)
        structure.require(linear == structure.linear(x))
    return linears


def as_written(structure: Structure, cells: Cells) -> Any:
    """RiskSLIM's objective."""
    positive, negative = cells.shares
    linears = [structure.linear(x) for x in cells.x]
    return weighted(positive + negative, (pyo.log(1 + pyo.exp(each)) for each in linears)) - weighted(positive, linears)


def by_cones(structure: Structure, cells: Cells) -> Any:
    """t >= log(1 + exp(x)) as a sum of exponentials, whose convexity a global solver can see."""
    positive, negative = cells.shares
    costs = []
    for linear in _cell_linears(structure, cells):
        if_no, if_yes = structure.real(0), structure.real(0)
        structure.require(if_no - if_yes == linear)
        structure.require(pyo.exp(-if_no) + pyo.exp(-if_yes) <= 1)
        costs.append((if_yes, if_no))
    return weighted(positive, (each for each, _ in costs)) + weighted(negative, (each for _, each in costs))


def by_secants(structure: Structure, cells: Cells) -> Any:
    """Exact where scores are whole: a convex function there is the highest of its secants."""
    intercept, scale = structure.model.intercept, structure.problem.scale or 1.0
    positive, negative = cells.shares
    costs = []
    for cell, (linear, low, high) in enumerate(zip(_cell_linears(structure, cells), *cells.score_range, strict=True)):
        first, last = np.clip([low + intercept.lb, high + intercept.ub], -_STRAIGHT * scale, _STRAIGHT * scale).round()
        at = np.arange(first, last + 2) / scale
        share = positive[cell] / (positive[cell] + negative[cell])
        loss = np.logaddexp(0, at) - share * at
        costs.append(structure.real(0))
        for start, value, slope in zip(at.tolist(), loss.tolist(), (np.diff(loss) * scale).tolist(), strict=False):
            structure.require(costs[-1] >= value + slope * (linear - start))
    return weighted(positive + negative, costs)


class Planes:
    """A relaxation that cutting planes tighten. Each group of cells has its own planes."""

    def __init__(self, structure: Structure, cells: Cells, groups: int, known: Card | None) -> None:
        self.structure, self.cells = structure, cells
        structure.is_exact = False
        linear = cells.x @ np.array(known.points) if known else cells.x.sum(axis=1)
        self._groups = np.array_split(np.argsort(linear, kind="stable"), min(groups, len(cells.x)))
        self._shares = [float(np.add(*cells.shares)[group].sum()) for group in self._groups]
        self.means = [structure.real(0) for _ in self._groups]
        self.loss = weighted(self._shares, self.means)
        for offset in (-4, -2, -1, 0, 1, 2, 4):
            self.touch(np.zeros(cells.x.shape[1]), offset)
        for stretch in (0.5, 0.8, 1, 1.25, 2):
            for shift in (-0.5, 0, 0.5) if known else ():
                self.touch_card(known, stretch, shift)

    def planes(self, coefficients: Floats, offset: float) -> list[tuple[float, Floats, float]]:
        """Each group's tangent there: its constant, and its factors of the coefficients and of the offset."""
        linear = self.cells.x @ coefficients + offset
        loss, slope = self.cells.losses(linear)
        return [
            (float((loss - slope * linear)[group].sum() / share), slope[group] @ self.cells.x[group] / share,
             float(slope[group].sum() / share))
            for group, share in zip(self._groups, self._shares, strict=True)
        ]  # fmt: skip

    def touch(self, coefficients: Floats, offset: float) -> None:
        structure = self.structure
        for mean, (constant, factors, by_offset) in zip(self.means, self.planes(coefficients, offset), strict=True):
            structure.require(
                mean >= constant + weighted(factors, structure.coefficients) + by_offset * structure.offset
            )

    def touch_card(self, card: Card | None, stretch: float = 1, shift: float = 0) -> None:
        if card:
            self.touch(stretch * np.array(card.points) / card.scale, stretch * card.intercept / card.scale + shift)
