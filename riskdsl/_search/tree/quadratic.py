"""The quadratic that steers the tree, and never prunes it.

Near a reference fit with the Hessian H, a node's least loss on its columns is taken to be `loss`, at `free`. With C the
inverse of H on those columns, dropping the columns B

    adds      free[B]' C[B, B]⁻¹ free[B] / 2    to the loss,
    moves     free by -C[:, B] C[B, B]⁻¹ free[B],
    and takes C[:, B] C[B, B]⁻¹ C[B, :]         from C.

None of that touches a row. Where B is most of the columns, it is quicker to start again from H on the others.
"""

from typing import NamedTuple

import numpy as np

from riskdsl._ir.arrays import Array, Floats, Ints
from riskdsl._jit import inner_vector_kernel
from riskdsl._search.logistic import HIGH, LOW, dot
from riskdsl._search.planes import Anchors
from riskdsl._search.tolerances import TREE_RIDGE

FIT = np.dtype(
    [
        ("width", np.int64),  # its number of columns
        ("users", np.int64),  # the nodes that have it
        ("loss", np.float64),
        ("raised_by", np.float64),  # what holding the coefficients in their box adds to that
        ("anchor", np.float64),  # the loss when it was last measured on the rows, here or above
    ]
)
# Sweeps of coordinate ascent on the box's multipliers. Any multipliers give a valid bound.
_BOX_SWEEPS = 3


class Reference(NamedTuple):
    """By the tree's columns, of which it may cover only some."""

    hessian: Floats
    curvature: Floats  # by row
    box: Floats
    reach: Floats  # by row: the largest |η| of a card that rivals the incumbent
    anchors: Anchors  # one, for a loss with a baseline, which has no `reach`
    spreads: Floats  # of each amount, by column


class Fits(NamedTuple):
    """A store of nodes' quadratics. The arrays are by fit, and then by place among its columns."""

    about: Array
    columns: Ints
    inverse: Floats
    free: Floats  # the minimum without the box
    boxed: Floats  # the minimum within it, nearly
    multipliers: Floats  # the gradient there


class Workspace(NamedTuple):
    matrix: Floats
    vector: Floats


@inner_vector_kernel
def _subtract(factor: float, source: Floats, target: Floats, length: int) -> None:
    for index in range(length):
        target[index] -= factor * source[index]


@inner_vector_kernel
def _half_form(work: Workspace, size: int) -> float:
    """v' M⁻¹ v / 2, by Cholesky on the lower triangle of the workspace's M, with v as one more row."""
    matrix, total = work.matrix, 0.0
    for index in range(size):
        matrix[size, index] = work.vector[index]
    for row in range(size + 1):
        line = matrix[row]
        for column in range(row):
            line[column] = (line[column] - dot(line[:column], matrix[column])) * matrix[column, column]
        total = dot(line[:row], line)
        if row < size:  # the diagonal holds its reciprocal
            line[row] = 1 / np.sqrt(max(line[row] - total, TREE_RIDGE * TREE_RIDGE * line[row]))
    return total / 2


@inner_vector_kernel
def _load_kept(reference: Reference, fits: Fits, fit: int, start: int, stop: int, work: Workspace) -> float:
    """Puts H and H free on the other columns in the workspace, and returns free' H free / 2 on all."""
    width, columns, free = fits.about[fit].width, fits.columns[fit], fits.free[fit]
    spread = work.matrix[-1]
    for column in range(len(spread)):
        spread[column] = 0.0
    for place in range(width):
        spread[columns[place]] = free[place]
    kept, total = 0, 0.0
    for place in range(width):
        line = reference.hessian[columns[place]]
        pull = dot(line[: columns[width - 1] + 1], spread) + TREE_RIDGE * line[columns[place]] * free[place]
        total += pull * free[place]
        if not start <= place < stop:
            work.vector[kept] = pull
            for other in range(kept + 1):
                value = line[columns[other if other < start else other + stop - start]]
                work.matrix[kept, other] = work.matrix[other, kept] = value
            work.matrix[kept, kept] *= 1 + TREE_RIDGE
            kept += 1
    return total / 2


@inner_vector_kernel
def cost_of_dropping(reference: Reference, fits: Fits, fit: int, start: int, stop: int, work: Workspace) -> float:
    """What the loss gains without the columns at these places."""
    count, width = stop - start, fits.about[fit].width
    if 2 * count > width:
        return _load_kept(reference, fits, fit, start, stop, work) - _half_form(work, width - count)
    for row in range(count):
        work.vector[row] = fits.free[fit, start + row]
        source, target = fits.inverse[fit, start + row][start:], work.matrix[row]
        for column in range(row + 1):
            target[column] = source[column]
    return _half_form(work, count)


@inner_vector_kernel
def _invert(matrix: Floats, size: int, inverse: Floats) -> None:
    """By Gauss-Jordan, in which a positive definite matrix needs no pivoting."""
    for row in range(size):
        for column in range(size):
            inverse[row, column] = matrix[row, column]
    for pivot in range(size):
        line = inverse[pivot]
        reciprocal = 1 / max(line[pivot], TREE_RIDGE * matrix[pivot, pivot] / 2)
        line[pivot] = 1.0
        for column in range(size):
            line[column] *= reciprocal
        for row in range(size):
            if row != pivot:
                factor = inverse[row, pivot]
                inverse[row, pivot] = 0.0
                _subtract(factor, line, inverse[row], size)


@inner_vector_kernel
def _copy_without(source: Floats, start: int, stop: int, width: int, target: Floats) -> None:
    for place in range(start):
        target[place] = source[place]
    after, into = source[stop:], target[start:]
    for place in range(width - stop):
        into[place] = after[place]


@inner_vector_kernel
def _downdate(fits: Fits, parent: int, start: int, stop: int, child: int, work: Workspace) -> float:
    """Eliminates the dropped rows of C from each other, and then from the rest. Returns the cost."""
    width, count = fits.about[parent].width, stop - start
    kept, inverse, free, cost = width - count, fits.inverse[child], fits.free[child], 0.0
    dropped, along = work.matrix, work.vector
    for row in range(count):  # each holds its kept columns first, and then the dropped ones
        source, line = fits.inverse[parent, start + row], dropped[row]
        _copy_without(source, start, stop, width, line)
        for column in range(count):
            line[kept + column] = source[start + column]
        along[row] = fits.free[parent, start + row]
        for earlier in range(row):
            factor = dropped[earlier, kept + row]
            along[row] -= factor * along[earlier]
            _subtract(factor, dropped[earlier], line, width)
        scale = 1 / np.sqrt(max(line[kept + row], TREE_RIDGE * TREE_RIDGE * source[start + row]))
        for column in range(width):
            line[column] *= scale
        along[row] *= scale
        cost += along[row] ** 2 / 2
    _copy_without(fits.free[parent], start, stop, width, free)
    for row in range(count):
        _subtract(along[row], dropped[row], free, kept)
    for place in range(kept):
        line = inverse[place]
        _copy_without(fits.inverse[parent, place if place < start else place + count], start, stop, width, line)
        for row in range(count):
            _subtract(dropped[row, place], dropped[row], line, kept)
    return cost


@inner_vector_kernel
def hold_in_box(reference: Reference, fits: Fits, fit: int) -> None:
    """Sets `boxed` = free + C multipliers. A multiplier pushes its coefficient back to the wall that it has passed."""
    width, columns, inverse = fits.about[fit].width, fits.columns[fit], fits.inverse[fit]
    free, boxed, multipliers = fits.free[fit], fits.boxed[fit], fits.multipliers[fit]
    for place in range(width):
        boxed[place] = free[place]
    for place in range(width):
        if multipliers[place]:
            _subtract(-multipliers[place], inverse[place], boxed, width)
    for _ in range(_BOX_SWEEPS):
        for place in range(width):
            released = boxed[place] - inverse[place, place] * multipliers[place]
            held = min(max(released, reference.box[LOW, columns[place]]), reference.box[HIGH, columns[place]])
            wanted = (held - released) / inverse[place, place]
            if wanted != multipliers[place]:
                _subtract(multipliers[place] - wanted, inverse[place], boxed, width)
                multipliers[place] = wanted
    raised_by = 0.0
    for place in range(width):
        if multipliers[place]:
            wall = reference.box[LOW if multipliers[place] > 0 else HIGH, columns[place]]
            raised_by += multipliers[place] * (wall - (free[place] + boxed[place]) / 2)
    if not raised_by >= 0:  # the multipliers from before no longer suit, and none at all do better
        raised_by = 0.0
        for place in range(width):
            multipliers[place] = 0.0
            boxed[place] = free[place]
    fits.about[fit].raised_by = raised_by


@inner_vector_kernel
def drop(reference: Reference, fits: Fits, parent: int, start: int, stop: int, child: int, work: Workspace) -> None:
    """Makes `child` the parent's quadratic without the columns at these places."""
    width, count = fits.about[parent].width, stop - start
    kept = width - count
    for place in range(kept):
        source = place if place < start else place + count
        fits.columns[child, place] = fits.columns[parent, source]
        fits.multipliers[child, place] = fits.multipliers[parent, source]
    if 2 * count > width:
        cost = _load_kept(reference, fits, parent, start, stop, work)
        _invert(work.matrix, kept, fits.inverse[child])
        for place in range(kept):
            fits.free[child, place] = dot(work.vector[:kept], fits.inverse[child, place])
        cost -= dot(work.vector[:kept], fits.free[child]) / 2
    else:
        cost = _downdate(fits, parent, start, stop, child, work)
    about = fits.about[child]
    about.width = kept
    about.loss = fits.about[parent].loss + cost
    about.anchor = fits.about[parent].anchor
    hold_in_box(reference, fits, child)
