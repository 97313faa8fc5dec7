"""The two passes of `duals.py` for the Cox and Fine-Gray losses, on rows with the longest followed first.

At each time, the rows at risk have the shares p here, and p0 at the reference. A step that moves the rows by u moves
those to q = p - p0 (u - ū), with ū the mean of u under p0. That changes the gradient by the reference's own Hessian.
With a = exp(η0 - η), and S and S0 the hazards at risk, p0 / p is a S / S0. So the chi-squared distance of q from p is

    S / S0² Σ w exp(η0) a (u - ū)²,

which is made of running sums. KL(q, p) is at most `plane_drop` of the reach times that.
"""

import math
from typing import Any

from riskdsl._ir.arrays import Array, Floats
from riskdsl._jit import inner_vector_kernel
from riskdsl._lanes import DOUBLE_LANES, if_above, load, store
from riskdsl._lanes import same_double as same
from riskdsl._search.planes import plane_drop
from riskdsl._search.tolerances import TINY
from riskdsl._search.tree.batch import Batch
from riskdsl._search.tree.design import Design, empty_patterns, fill_lookup, gather, multiply
from riskdsl._search.tree.quadratic import Reference
from riskdsl._series import small_exp

# Past this, the series for exp no longer falls.
_WIDEST_SPREAD = 60.0


@inner_vector_kernel
def _greater(left: Any, right: Any) -> Any:
    return if_above(left, right, left, right)


@inner_vector_kernel
def _exponentials(values: Floats) -> None:
    for index in range(len(values)):
        values[index] = small_exp(values[index])


@inner_vector_kernel
def measure_risk_sets(design: Design, groups: Array, batch: Batch) -> None:
    """The first pass: L, g, each row's exp(η) and each time's S."""
    rows, ratio, residual, totals = design.risk_rows, batch.risk, batch.by_row, batch.by_time
    for column in range(len(batch.gradient)):
        store(batch.gradient, column, same(0))
    fill_lookup(design, groups, batch.coefficients, batch.lookup)
    multiply(design, groups, batch.coefficients, batch.lookup, 0, ratio)
    zero = loss = widest = at_risk = lingering = later = cumulative = same(0)
    top = load(ratio, 0)
    for row in range(len(ratio)):
        top = _greater(top, load(ratio, row))
    for row in range(len(ratio)):
        below = top - load(ratio, row)
        loss, widest = loss + same(rows.aim[row]) * below, _greater(widest, below)
        store(ratio, row, below)
    _exponentials(ratio.reshape(-1))
    for row in range(len(ratio)):
        lingering = lingering + same(rows.lingering[row]) * load(ratio, row)
    start = 0
    for time in range(len(rows.ends) - 1, -1, -1):
        for row in range(start, rows.ends[time]):
            at_risk = at_risk + same(rows.weight[row]) * load(ratio, row)
            lingering = lingering - same(rows.lingering[row]) * load(ratio, row)
            store(residual, row, same(rows.lingering[row]) * later)
        start, total = rows.ends[time], at_risk + same(rows.staying[time]) * lingering
        store(totals, time, total)
        later = later + same(rows.events[time] * rows.staying[time]) / total
    store(batch.loss, 0, if_above(widest, same(_WIDEST_SPREAD), same(math.nan) + zero, loss))
    for time in range(len(rows.ends)):
        cumulative = cumulative + same(rows.events[time]) / load(totals, time)
        for lane in range(DOUBLE_LANES if rows.events[time] else 0):
            batch.loss[0, lane] += rows.events[time] * math.log(totals[time, lane])
        for row in range(rows.ends[time + 1] if time + 1 < len(rows.ends) else 0, rows.ends[time]):
            expected = (load(residual, row) + same(rows.weight[row]) * cumulative) * load(ratio, row)
            store(residual, row, expected - same(rows.aim[row]))
    gather(design, groups, residual, 0, batch.by_pattern, batch.gradient)
    empty_patterns(design, groups, batch.by_pattern, batch.gradient)


@inner_vector_kernel
def _plus(sums: Any, weight: float, ratio: Any, move: Any) -> Any:
    """The sums of 1, u, u², a, a u and a u², with one more row of this weight."""
    first, inverse = same(weight), same(weight) * ratio
    return (sums[0] + first, sums[1] + first * move, sums[2] + first * move * move,
            sums[3] + inverse, sums[4] + inverse * move, sums[5] + inverse * move * move)  # fmt: skip


@inner_vector_kernel
def diverge_risk_sets(design: Design, groups: Array, reference: Reference, batch: Batch) -> None:
    """The second pass. The reference's `curvature` holds each row's exp(η0)."""
    rows, ratio, moves, hazard = design.risk_rows, batch.risk, batch.by_row, reference.curvature
    fill_lookup(design, groups, batch.step, batch.lookup)
    multiply(design, groups, batch.step, batch.lookup, 0, moves)
    zero = distance = bend = reach = largest = same(0)
    at_risk = lingering = (zero, zero, zero, zero, zero, zero)
    highest, centre = same(-math.inf), load(moves, len(moves) // 2)
    for row in range(len(ratio)):
        store(ratio, row, same(hazard[row]) / load(ratio, row))
        store(moves, row, load(moves, row) - centre)
        highest, largest = _greater(highest, load(ratio, row) * load(moves, row)), _greater(largest, load(ratio, row))
        if rows.lingering[row]:
            lingering = _plus(lingering, rows.lingering[row] * hazard[row], load(ratio, row), load(moves, row))
    start = 0
    for time in range(len(rows.ends) - 1, -1, -1):
        for row in range(start, rows.ends[time]):
            at_risk = _plus(at_risk, rows.weight[row] * hazard[row], load(ratio, row), load(moves, row))
            if rows.lingering[row]:
                lingering = _plus(lingering, -rows.lingering[row] * hazard[row], load(ratio, row), load(moves, row))
        start = rows.ends[time]
        if rows.events[time]:
            staying, events = same(rows.staying[time]), same(rows.events[time])
            inverse = same(1) / (at_risk[0] + staying * lingering[0])
            mean, growth = (at_risk[1] + staying * lingering[1]) * inverse, load(batch.by_time, time) * inverse
            bend = bend + events * ((at_risk[2] + staying * lingering[2]) * inverse - mean * mean)
            linear = at_risk[4] + staying * lingering[4]
            spread = (
                at_risk[5]
                + staying * lingering[5]
                + mean * (mean * (at_risk[3] + staying * lingering[3]) - linear - linear)
            )
            distance = distance + events * growth * inverse * spread
            reach = _greater(reach, growth * (highest + largest * _greater(zero - mean, zero)))
    store(batch.assumed_bend, 0, bend)
    store(batch.true_bend, 0, bend * bend / (distance + same(TINY)))  # roughly, and only to steer by
    store(batch.divergence, 0, reach)
    store(batch.loss_if_no, 0, distance)
    for lane in range(DOUBLE_LANES):
        own = batch.divergence[0, lane]
        batch.divergence[0, lane] = plane_drop(own) * abs(batch.loss_if_no[0, lane]) if own <= 1 else math.inf
