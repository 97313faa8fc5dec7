"""Logistic regression in a box, with a lower bound that is valid at every step.

For any risks q, convex duality gives

    loss(θ) >= loss(θ0) - Σ weight KL(q, p) + r·(θ - θ0)

where p are the risks at θ0 and r is the gradient that q would give. With q one Newton step from p, r is about zero,
and KL is at most the chi-squared distance (q - p)² / (p (1 - p)).
"""

import math
from typing import NamedTuple

import numpy as np

from riskdsl._families import binomial
from riskdsl._ir.arrays import Floats, Ints
from riskdsl._jit import for_kernels, inner_kernel, inner_vector_kernel, kernel
from riskdsl._search.tolerances import (
    EQUAL_LOSS,
    LOSS_ROUNDING,
    NEWTON_RIDGE,
    NO_DISTANCE,
    ON_THE_WALL,
    RIDGE_FLOOR,
    SHORTEST_STEP,
    SUFFICIENT_DECREASE,
)

cell_loss = for_kernels(binomial.cell_loss)
cell_entropy = for_kernels(binomial.cell_entropy)

# The rows of a box, which has a column for each coefficient.
LOW, HIGH = 0, 1
_MOST_STEPS = 200
# A fit of an intercept and a slope is short, and a card needs it whole, so it is never stopped.
_LINE_COEFFICIENTS = 2


class AtCells(NamedTuple):
    """The fit at each cell. The gradient and curvature have the cell's weight in them."""

    linear: Floats
    risk: Floats
    gradient: Floats
    curvature: Floats
    scratch: Floats


class Newton(NamedTuple):
    """By coefficient."""

    gradient: Floats
    step: Floats
    direction: Floats  # by place among the free ones, as is the next
    room: Floats
    hessian: Floats
    cholesky: Floats
    free: Ints


@kernel
def at_cells(cells: int) -> AtCells:
    lines = np.empty((5, cells))
    return AtCells(lines[0], lines[1], lines[2], lines[3], lines[4])


@kernel
def newton_for(size: int) -> Newton:
    vectors, matrices = np.empty((4, size)), np.empty((2 * size, size))
    free = np.empty(size, dtype=np.int64)
    return Newton(vectors[0], vectors[1], vectors[2], vectors[3], matrices[:size], matrices[size:], free)


@inner_vector_kernel
def dot(left: Floats, right: Floats) -> float:
    """Over the length of the first."""
    total = 0.0
    for index in range(len(left)):
        total += left[index] * right[index]
    return total


@inner_vector_kernel
def _combine(x: Floats, theta: Floats, out: Floats) -> None:
    for cell in range(len(out)):
        out[cell] = 0.0
    for column in range(len(theta)):
        factor, values = theta[column], x[column]
        for cell in range(len(out)):
            out[cell] += factor * values[cell]


@inner_vector_kernel
def loss_at(x: Floats, positive: Floats, negative: Floats, theta: Floats, at: AtCells) -> float:
    _combine(x, theta, at.linear)
    total = 0.0
    for cell in range(len(positive)):
        loss, at.gradient[cell], at.curvature[cell], at.risk[cell] = cell_loss(
            positive[cell], negative[cell], at.linear[cell]
        )
        total += loss
    return total


@inner_vector_kernel
def derivatives(x: Floats, at: AtCells, newton: Newton) -> None:
    for row in range(len(newton.gradient)):
        values = x[row]
        newton.gradient[row] = dot(values, at.gradient)
        for cell in range(len(values)):
            at.scratch[cell] = values[cell] * at.curvature[cell]
        for column in range(row + 1):
            newton.hessian[row, column] = newton.hessian[column, row] = dot(at.scratch, x[column])


@inner_vector_kernel
def factorise(newton: Newton, count: int) -> None:
    """Cholesky's factor of the Hessian on the first `count` free coefficients."""
    factor = newton.cholesky
    for row in range(count):
        for column in range(row + 1):
            total = newton.hessian[newton.free[row], newton.free[column]]
            ridge = NEWTON_RIDGE * total + RIDGE_FLOOR
            for inner in range(column):
                total -= factor[row, inner] * factor[column, inner]
            factor[row, column] = (
                math.sqrt(max(total, 0.0) + ridge) if row == column else total / factor[column, column]
            )


@inner_vector_kernel
def solve(newton: Newton, count: int) -> None:
    """Divides `newton.direction` by the Hessian that was factorised."""
    factor, vector = newton.cholesky, newton.direction
    for row in range(count):
        for inner in range(row):
            vector[row] -= factor[row, inner] * vector[inner]
        vector[row] /= factor[row, row]
    for row in range(count - 1, -1, -1):
        vector[row] /= factor[row, row]
        for inner in range(row):
            vector[inner] -= factor[row, inner] * vector[row]


@inner_kernel
def newton_step(box: Floats, theta: Floats, newton: Newton, stop: Ints) -> None:
    """Follows Newton's direction to a wall of the box, then goes on along the wall."""
    step, free, direction, count = newton.step, newton.free, newton.direction, 0
    for index in range(len(theta)):
        step[index] = 0.0
        if theta[index] > box[LOW, index] if newton.gradient[index] > 0 else theta[index] < box[HIGH, index]:
            free[count] = index
            count += 1
    while count and not (stop[0] and len(theta) > _LINE_COEFFICIENTS):
        for place in range(count):
            direction[place] = -newton.gradient[free[place]] - dot(newton.hessian[free[place]], step)
        factorise(newton, count)
        solve(newton, count)
        length = 1.0
        for place in range(count):
            index = free[place]
            distance = box[HIGH if direction[place] > 0 else LOW, index] - theta[index] - step[index]
            newton.room[place] = distance / direction[place] if direction[place] else np.inf
            length = min(length, max(newton.room[place], 0.0))
        still_free = 0
        for place in range(count):
            step[free[place]] += length * direction[place]
            if newton.room[place] > length:
                free[still_free] = free[place]
                still_free += 1
        count = still_free if length < 1 else 0


@inner_vector_kernel
def _duality_gap(x: Floats, box: Floats, theta: Floats, step: Floats, at: AtCells) -> tuple[float, float]:
    """How far below the present loss the least may lie, and the chi-squared part of that."""
    moves = dual_gradient = at.scratch
    _combine(x, step, moves)
    distance = 0.0
    for cell in range(len(moves)):
        move = moves[cell]
        overshoot = move * (at.risk[cell] if move > 0 else at.risk[cell] - 1)
        move /= overshoot if overshoot > 1 else 1.0  # which keeps q within [0, 1]
        distance += at.curvature[cell] * move * move
        dual_gradient[cell] = at.gradient[cell] + at.curvature[cell] * move
    gap = distance
    for index in range(len(theta)):
        left = dot(x[index], dual_gradient)
        gap -= left * (box[HIGH if left < 0 else LOW, index] - theta[index])
    return gap, distance


@kernel
def relax(
    x: Floats, positive: Floats, negative: Floats, box: Floats, theta: Floats, ceiling: float, slack: float, stop: Ints
) -> tuple[float, float]:
    """A dual bound on the loss, and the loss at `theta`, which is improved in place.

    Uses the first len(theta) rows of `x`. Ends once the bound reaches `ceiling`, or the loss is
    below it and within `slack` of the bound.
    """
    at, newton = at_cells(len(positive)), newton_for(len(theta))
    for index in range(len(theta)):
        theta[index] = min(max(theta[index], box[LOW, index]), box[HIGH, index])
    bound, loss = 0.0, loss_at(x, positive, negative, theta, at)
    for _ in range(_MOST_STEPS):
        if bound >= ceiling or (stop[0] and len(theta) > _LINE_COEFFICIENTS):
            break
        derivatives(x, at, newton)
        newton_step(box, theta, newton, stop)
        gap, distance = _duality_gap(x, box, theta, newton.step, at)
        if loss - gap - LOSS_ROUNDING > bound:
            bound = loss - gap - LOSS_ROUNDING
        if bound >= ceiling or gap < EQUAL_LOSS or (loss < ceiling and gap <= slack * loss):
            break
        length, descent, before = 1.0, dot(newton.gradient, newton.step), loss
        trial = newton.direction  # which is free again
        while length > SHORTEST_STEP:
            for index in range(len(theta)):
                low, high = box[LOW, index], box[HIGH, index]
                moved, near = theta[index] + length * newton.step[index], ON_THE_WALL * abs(newton.step[index])
                trial[index] = low if moved <= low + near else high if moved >= high - near else moved
            loss = loss_at(x, positive, negative, trial, at)
            if loss <= before + SUFFICIENT_DECREASE * length * descent + EQUAL_LOSS * before:
                break
            length *= 0.5 if length > 0.2 else 0.2
        for index in range(len(theta)):
            theta[index] = trial[index]
        if length <= SHORTEST_STEP or distance < NO_DISTANCE:
            break
    return bound, loss
