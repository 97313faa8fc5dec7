"""The logistic loss of a risk score, in each form that some solver needs."""

from typing import Any

import numpy as np

from riskdsl._convex.cells import Cells
from riskdsl._convex.ranges import Ranges
from riskdsl._ir.arrays import Floats
from riskdsl._lower.structure import Structure, weighted

# Past these log odds the loss is a straight line to within 1e-8.
_STRAIGHT = 18.5


def _cell_linears(structure: Structure, cells: Cells) -> list[Any]:
    linears = [structure.real() for _ in cells.x]
    for linear, x in zip(linears, cells.x, strict=True):
        linear.set_value(0)
        structure.require(linear == structure.linear(x))
    return linears


def tangents(cells: Cells, linear: Floats) -> tuple[Floats, Floats]:
    """The constant and the slope of the line that touches each cell's loss at these log odds."""
    losses, slopes = cells.losses(linear)
    return losses - slopes * linear, slopes


def secants(cells: Cells, scores: Floats, scale: float) -> tuple[Floats, Floats]:
    """The same for the line through each cell's loss at a whole score and the next. No whole score is below it."""
    losses = cells.losses(scores / scale)[0]
    slopes = (cells.losses((scores + 1) / scale)[0] - losses) * scale
    return losses - slopes * scores / scale, slopes


def secant_ranges(cells: Cells, ranges: Ranges) -> tuple[Floats, Floats]:
    """The first and the last score, with the intercept, from which each cell needs a secant."""
    straight = _STRAIGHT * (cells.problem.scale or 1.0)
    first, last = (
        np.clip(scores + intercept, -straight, straight).round()
        for scores, intercept in zip(cells.score_range(ranges), ranges.intercept, strict=True)
    )
    return first + ranges.intercept_shift, last + ranges.intercept_shift


def by_secants(structure: Structure, cells: Cells) -> Any:
    """Exact where scores are whole: a convex function there is the highest of its secants."""
    first, last = secant_ranges(cells, structure.ranges)
    shares, linears = np.add(*cells.shares), _cell_linears(structure, cells)
    costs = [structure.real(0.0) for _ in cells.x]
    for step in range(round((last - first).max()) + 1):
        constants, slopes = secants(cells, first + step, structure.problem.scale or 1.0)
        for cell in np.flatnonzero(step <= (last - first).round()):
            constant, slope = float(constants[cell] / shares[cell]), float(slopes[cell] / shares[cell])
            structure.require(costs[cell] >= constant + slope * linears[cell])
    return weighted(shares, costs)
