"""Logistic regression in a box, with a lower bound that is valid at every step.

For any risks q, convex duality gives loss(θ) >= loss(θ0) - Σ n KL(q, p) + r·(θ - θ0), where p are the
risks at θ0 and r is the gradient that q would give. With q one Newton step from p, r is about zero, and
KL is at most the chi-squared distance.
"""

import math

import numpy as np

from riskdsl._ir.arrays import Floats, Ints
from riskdsl._jit import inner_kernel, inner_vector_kernel, kernel
from riskdsl._series import small_exp, small_log1p

# Rows of the work array.
_LINEAR, _RISK, RESIDUAL, CURVATURE, _SCRATCH, WORK_ROWS = range(6)
_ROUNDING = 1e-12


@inner_vector_kernel
def dot(left: Floats, right: Floats) -> float:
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
def loss_at(x: Floats, positive: Floats, negative: Floats, theta: Floats, work: Floats) -> float:
    """Also fills `work`."""
    linear, risk, residual, curvature = work[_LINEAR], work[_RISK], work[RESIDUAL], work[CURVATURE]
    _combine(x, theta, linear)
    total = 0.0
    for cell in range(len(positive)):
        risk[cell] = small_exp(abs(linear[cell]))
    for cell in range(len(positive)):
        yes, no = positive[cell], negative[cell]
        total += (yes + no) * small_log1p(risk[cell]) + linear[cell] * (no if linear[cell] > 0 else -yes)
    for cell in range(len(positive)):
        likelier = 1 / (1 + risk[cell])
        rarer, yes, no = risk[cell] * likelier, positive[cell], negative[cell]
        high = linear[cell] > 0
        risk[cell] = likelier if high else rarer
        residual[cell] = no * likelier - yes * rarer if high else no * rarer - yes * likelier
        curvature[cell] = (yes + no) * likelier * rarer
    return total


@inner_vector_kernel
def derivatives(x: Floats, work: Floats, gradient: Floats, hessian: Floats) -> None:
    scaled, curvature = work[_SCRATCH], work[CURVATURE]
    for row in range(len(gradient)):
        values = x[row]
        gradient[row] = dot(values, work[RESIDUAL])
        for cell in range(len(scaled)):
            scaled[cell] = values[cell] * curvature[cell]
        for column in range(row + 1):
            hessian[row, column] = hessian[column, row] = dot(scaled, x[column])


@inner_vector_kernel
def solve(matrix: Floats, chosen: Ints, count: int, factor: Floats, vector: Floats) -> None:
    """Solves in place by Cholesky on the first `count` chosen rows. A slight ridge admits repeated columns."""
    for row in range(count):
        for column in range(row + 1):
            total = matrix[chosen[row], chosen[column]]
            ridge = 1e-11 * total + 1e-40
            for inner in range(column):
                total -= factor[row, inner] * factor[column, inner]
            factor[row, column] = (
                math.sqrt(max(total, 0.0) + ridge) if row == column else total / factor[column, column]
            )
        for inner in range(row):
            vector[row] -= factor[row, inner] * vector[inner]
        vector[row] /= factor[row, row]
    for row in range(count - 1, -1, -1):
        vector[row] /= factor[row, row]
        for inner in range(row):
            vector[inner] -= factor[row, inner] * vector[row]


@inner_kernel
def _newton_step(
    hessian: Floats, gradient: Floats, box: Floats, theta: Floats, step: Floats, free: Ints, room: Floats
) -> None:
    """Follows Newton's direction to a wall of the box, then goes on along the wall."""
    size, count = len(theta), 0
    direction = room[size]
    for index in range(size):
        step[index] = 0.0
        if theta[index] > box[0, index] if gradient[index] > 0 else theta[index] < box[1, index]:
            free[count] = index
            count += 1
    while count:
        for place in range(count):
            direction[place] = -gradient[free[place]] - dot(hessian[free[place]], step)
        solve(hessian, free, count, room, direction)
        reach, kept = 1.0, 0
        for place in range(count):
            index = free[place]
            distance = box[int(direction[place] > 0), index] - theta[index] - step[index]
            room[0, place] = distance / direction[place] if direction[place] else 2.0
            reach = min(reach, max(room[0, place], 0.0))
        for place in range(count):
            step[free[place]] += reach * direction[place]
            if room[0, place] > reach:
                free[kept] = free[place]
                kept += 1
        count = kept if reach < 1 else 0


@inner_vector_kernel
def _dual_drop(x: Floats, box: Floats, theta: Floats, step: Floats, work: Floats) -> tuple[float, float]:
    """How far below the present loss the least may lie, and the chi-squared part of that."""
    change, risk, residual, curvature = work[_SCRATCH], work[_RISK], work[RESIDUAL], work[CURVATURE]
    _combine(x, step, change)
    distance = 0.0
    for cell in range(len(change)):
        move = change[cell]
        overshoot = move * (risk[cell] if move > 0 else risk[cell] - 1)
        move /= overshoot if overshoot > 1 else 1.0
        distance += curvature[cell] * move * move
        change[cell] = residual[cell] + curvature[cell] * move
    drop = distance
    for index in range(len(theta)):
        slope = dot(x[index], change)
        drop -= slope * (box[int(slope < 0), index] - theta[index])
    return drop, distance


@kernel
def relax(
    x: Floats,
    positive: Floats,
    negative: Floats,
    box: Floats,
    theta: Floats,
    ceiling: float,
    slack: float,
    stop: Ints,
) -> tuple[float, float]:
    """A lower bound on the loss, and the loss at `theta`, which is improved in place.

    Uses the first len(theta) rows of `x`. Ends once the bound reaches `ceiling`, or the loss is
    below it and within `slack` of the bound.
    """
    size = len(theta)
    work, small = np.empty((WORK_ROWS, len(positive))), np.empty((2 * size + 4, size))
    hessian, room = small[3 : 3 + size], small[3 + size :]
    gradient, step, trial, free = small[0], small[1], small[2], np.empty(size, dtype=np.int64)
    for index in range(size):
        theta[index] = min(max(theta[index], box[0, index]), box[1, index])
    bound, value = 0.0, loss_at(x, positive, negative, theta, work)
    for _ in range(200):
        if bound >= ceiling or (stop[0] and size > 2):
            break
        derivatives(x, work, gradient, hessian)
        _newton_step(hessian, gradient, box, theta, step, free, room)
        drop, distance = _dual_drop(x, box, theta, step, work)
        if value - drop - _ROUNDING > bound:
            bound = value - drop - _ROUNDING
        if bound >= ceiling or drop < 1e-14 or (value < ceiling and drop <= slack * value):
            break
        length, descent, before = 1.0, dot(gradient, step), value
        while length > 1e-12:
            for index in range(size):
                low, high = box[0, index], box[1, index]
                moved, near = theta[index] + length * step[index], 1e-13 * abs(step[index])
                trial[index] = low if moved <= low + near else high if moved >= high - near else moved
            value = loss_at(x, positive, negative, trial, work)
            if value <= before + 1e-4 * length * descent + 1e-14 * before:
                break
            length *= 0.5 if length > 0.2 else 0.2
        for index in range(size):
            theta[index] = trial[index]
        if length <= 1e-12 or distance < 1e-22:
            break
    return bound, value
