"""Boosting's passes over the rows, for eight bags at once.

Between two renewals, a row's loss is taken as a parabola in its score s. Its residual, which is minus its
gradient, is then

    residual(s) = residual_at_zero - curvature * s

so a shape's step costs one pass without any exponential.
"""

from collections.abc import Callable
from functools import cache
from typing import Any, NamedTuple

import numpy as np

from riskdsl._families.family import RowFamily
from riskdsl._gam.tolerances import SINGLE_PRECISION_EXPONENT
from riskdsl._ir.arrays import Array
from riskdsl._jit import for_kernels, kernel, vector_kernel
from riskdsl._lanes import load, same, store


class Parabolas(NamedTuple):
    """Each by row and bag, with the row's training weight multiplied in."""

    score: Array
    residual_at_zero: Array
    curvature: Array


@kernel
def move_and_gather(rows: Parabolas, moved_cells: Array, change: Array, cells: Array, residuals: Array) -> None:
    """Adds one shape's change to the scores and sums the next shape's residuals by cell, in one pass."""
    for cell in range(len(residuals)):
        store(residuals, cell, same(0))
    for row in range(len(cells)):
        score = load(rows.score, row) + load(change, moved_cells[row])
        store(rows.score, row, score)
        so_far = load(residuals, cells[row])
        store(residuals, cells[row], so_far + load(rows.residual_at_zero, row) - load(rows.curvature, row) * score)


@kernel
def move(cells: Array, shares: Array, change: Array, score: Array) -> None:
    """Adds a shape's change to the scores. `shares` is empty where each row has one cell."""
    for corner in range(len(cells)):
        for row in range(cells.shape[1]):
            share = same(shares[corner, row] if len(shares) else np.float32(1))
            store(score, row, load(score, row) + share * load(change, cells[corner, row]))


@kernel
def gather(cells: Array, shares: Array, values: Array, sums: Array) -> None:
    for cell in range(len(sums)):
        store(sums, cell, same(0))
    for corner in range(len(cells)):
        for row in range(cells.shape[1]):
            share = same(shares[corner, row] if len(shares) else np.float32(1))
            store(sums, cells[corner, row], load(sums, cells[corner, row]) + share * load(values, row))


@kernel
def gather_residuals(rows: Parabolas, cells: Array, shares: Array, residuals: Array) -> None:
    for cell in range(len(residuals)):
        store(residuals, cell, same(0))
    for corner in range(len(cells)):
        for row in range(cells.shape[1]):
            share = same(shares[corner, row] if len(shares) else np.float32(1))
            residual = load(rows.residual_at_zero, row) - load(rows.curvature, row) * load(rows.score, row)
            store(residuals, cells[corner, row], load(residuals, cells[corner, row]) + share * residual)


@kernel
def draw_in(table: Array, shares: Array, prior: Array, residuals: Array) -> None:
    """Adds the pull toward the table's mean. `shares` are those of the rows in each cell."""
    mean = same(0)
    for cell in range(len(table)):
        mean = mean + same(shares[cell]) * load(table, cell)
    for cell in range(len(table)):
        store(residuals, cell, load(residuals, cell) + same(prior[cell]) * (mean - load(table, cell)))


@cache
def renewal_for(family: type[RowFamily]) -> Callable[[Parabolas, Array, Array, Array, float], float]:
    """The kernel that renews the parabolas and returns the held-out loss. It takes flat arrays."""
    for helper in family.kernel_helpers:
        for_kernels(helper)
    row_loss: Any = for_kernels(family.row_loss)
    is_quadratic = family.is_quadratic

    @vector_kernel
    def renew(rows: Parabolas, y: Array, trained: Array, held_out: Array, parameter: float) -> float:
        total = 0.0
        for index in range(len(y)):
            score: float = np.float64(rows.score[index])
            if not is_quadratic:
                score = SINGLE_PRECISION_EXPONENT if score > SINGLE_PRECISION_EXPONENT else score
                score = -SINGLE_PRECISION_EXPONENT if score < -SINGLE_PRECISION_EXPONENT else score
            loss, gradient, curvature = row_loss(np.float64(y[index]), score, parameter)
            total += held_out[index] * loss
            if not is_quadratic:
                rows.curvature[index] = trained[index] * curvature
                rows.residual_at_zero[index] = trained[index] * (curvature * rows.score[index] - gradient)
        return total

    return renew
