"""The losses on risk sets with their derivatives, in two passes over the rows, the longest followed first.

`_families` has the same sums in NumPy. They verify every card, and serve where the η lie too far apart.
"""

import math
from typing import NamedTuple

import numpy as np

from riskdsl._families.cox import PartialLikelihood
from riskdsl._families.fine_gray import lingering_in
from riskdsl._families.grouped_time import GroupedLikelihood, period_layout
from riskdsl._families.likelihood import Likelihood
from riskdsl._ir.arrays import Floats, Ints
from riskdsl._jit import inner_vector_kernel, vector_kernel
from riskdsl._search.logistic import dot

# Within this of each other, exp(η) and its sums lose no digit that matters.
_WIDEST_SPREAD = 200.0
# So many times' or cells' columns stay in the first cache.
_AT_ONCE = 128
# Newton's method for a period's hazard doubles the digits, unless the hazards of its events lie very far apart.
_MOST_STEPS, _SETTLED_STEP = 30, 1e-8


class RiskRows(NamedTuple):
    """Events are shares of all weight. Another loss has no rows here."""

    weight: Floats  # by row, as are the next two
    aim: Floats  # the share of its event, or of what a reference expects
    lingering: Floats  # its weight after a competing event, over G(T-)
    ends: Ints  # by time, as are the next two: just past the last row at risk
    events: Floats
    staying: Floats  # G(t-)
    in_periods: bool = False  # a time's events are then the rows of the time before it, and its own rows survive


class _ByCell(NamedTuple):
    ratio: Floats  # exp(η), in units of the largest
    observed: Floats
    bend: Floats  # the curvature of a period's own events


_NONE = np.zeros(0)
NO_RISK_ROWS = RiskRows(_NONE, _NONE, _NONE, np.zeros(0, np.int64), _NONE, _NONE)


def risk_rows(likelihood: Likelihood) -> tuple[RiskRows, Ints]:
    """With the row of the problem that each is."""
    if not isinstance(likelihood, PartialLikelihood):
        return NO_RISK_ROWS, NO_RISK_ROWS.ends
    outcomes, total = likelihood.outcomes, likelihood.outcomes.weight.sum()
    rows, aim, events = np.arange(len(outcomes))[likelihood.rows], outcomes.aim, outcomes.events_by_time
    if in_periods := isinstance(likelihood, GroupedLikelihood):
        layout, by_period = period_layout(outcomes), events
        order = np.arange(len(layout.survivors))[layout.survivors.follow_up.longest_first]
        rows, aim = rows.take(order, mode="clip"), (aim - outcomes.y).take(order, mode="clip")
        outcomes = layout.survivors.take(order)
        events = np.bincount(layout.survivors_slot, by_period[layout.slot], len(outcomes.follow_up.times)).astype(float)
    found, weight, ends = lingering_in(outcomes), 1.0 * outcomes.weight, outcomes.follow_up.last_at_risk + 1
    lingering = np.bincount(found.rows, found.weight, len(weight)).astype(np.float64)
    return RiskRows(weight, weight * aim / total, lingering, ends, events / total, found.staying, in_periods), rows


@inner_vector_kernel
def _add(factor: float, source: Floats, target: Floats) -> None:
    for index in range(len(target)):
        target[index] += factor * source[index]


@inner_vector_kernel
def _add_products(sign: float, block: Floats, count: int, hessian: Floats) -> None:
    for row in range(len(hessian)):
        for column in range(row + 1):
            hessian[row, column] += sign * dot(block[row][:count], block[column])
            hessian[column, row] = hessian[row, column]


@inner_vector_kernel
def _period_hazard(weight: Floats, cell_of: Ints, ratio: Floats, survivors: float) -> float:
    """The h with h S = Σ w p over these events, or NaN. The difference is concave in h, so no step overshoots."""
    hazard = 0.0
    for _ in range(_MOST_STEPS):
        lack, slope = -hazard * survivors, survivors
        for row in range(len(weight)):
            own = hazard * ratio[cell_of[row]]
            pull = own / math.expm1(own) if own else 1.0
            lack += weight[row] * pull
            slope += weight[row] * ratio[cell_of[row]] * (pull * max(own + pull - 1, 0.0) / own if own else 0.5)
        hazard += lack / slope
        if abs(lack / slope) < _SETTLED_STEP * hazard:
            return hazard
    return math.nan


@inner_vector_kernel
def _period(
    rows: RiskRows, time: int, cell_of: Ints, x: Floats, cells: _ByCell, survivors: float, sums: Floats
) -> tuple[float, float, float, float]:
    """A period's loss, hazard, curvature and steepness. `sums` of x by the survivors' hazard becomes by curvature."""
    first, last = rows.ends[time], rows.ends[time - 1]
    weight, cell_of, events = rows.weight[first:last], cell_of[first:last], 0.0
    for row in range(len(weight)):
        events += weight[row]
    hazard, unit = _period_hazard(weight, cell_of, cells.ratio, survivors), rows.events[time] / events
    loss = curvature = unit * hazard * survivors
    largest = 0.0
    for column in range(len(sums)):
        sums[column] *= unit * hazard
    for row in range(len(weight)):
        cell, share = cell_of[row], unit * weight[row]
        own = hazard * cells.ratio[cell]
        pull = own / math.expm1(own)
        bend = share * pull * max(own + pull - 1, 0.0)
        # The second part undoes what `observed` will take from the loss.
        loss += share * (pull * math.log(cells.ratio[cell]) - math.log(-math.expm1(-own)))
        cells.observed[cell] += share * pull
        cells.bend[cell] += bend
        _add(bend, x[cell], sums)
        curvature, largest = curvature + bend, max(largest, cells.ratio[cell] * (share > 0))
    return loss, unit * hazard, curvature, largest * events / survivors


@vector_kernel
def risk_pass(
    rows: RiskRows, cell_of: Ints, x: Floats, at: Floats, gradient: Floats, hessian: Floats
) -> tuple[float, float]:
    """Fills the derivatives, and gives the loss, or NaN, and the steepness. x is by cell and column."""
    cells, width = x.shape
    linear, ratio, expected, observed = np.empty(cells), np.empty(cells), np.zeros(cells), np.zeros(cells)
    by_cell = _ByCell(ratio, observed, np.zeros(cells))
    low, top = math.inf, -math.inf
    for cell in range(cells):
        linear[cell] = dot(at, x[cell])
        low, top = min(low, linear[cell]), max(top, linear[cell])
    if top - low > _WIDEST_SPREAD:
        return math.nan, 1.0
    for cell in range(cells):
        ratio[cell] = math.exp(linear[cell] - top)
    for row in range(width):
        gradient[row] = 0.0
        for column in range(width):
            hessian[row, column] = 0.0
    at_risk, lingering, block = np.zeros(width), np.zeros(width), np.empty((width, _AT_ONCE))
    total = total_lingering = loss = later = 0.0
    sums, steepness = np.empty(width), 1.0
    for row in range(len(cell_of)):
        if rows.lingering[row]:
            total_lingering += rows.lingering[row] * ratio[cell_of[row]]
            _add(rows.lingering[row] * ratio[cell_of[row]], x[cell_of[row]], lingering)
    # Back through time: each risk set's hazard, and the mean of x in it.
    times, count, start = len(rows.ends), 0, 0
    hazards = np.zeros(times)
    for time in range(times - 1, -1, -1):
        for row in range(start, rows.ends[time]):
            cell = cell_of[row]
            total += rows.weight[row] * ratio[cell]
            _add(rows.weight[row] * ratio[cell], x[cell], at_risk)
            if rows.lingering[row]:
                total_lingering -= rows.lingering[row] * ratio[cell]
                _add(-rows.lingering[row] * ratio[cell], x[cell], lingering)
            expected[cell] += rows.lingering[row] * later
        start = rows.ends[time]
        if rows.events[time]:
            whole = total + rows.staying[time] * total_lingering
            for column in range(width):
                sums[column] = at_risk[column] + rows.staying[time] * lingering[column]
            if rows.in_periods:
                own, hazards[time], curvature, steepest = _period(rows, time, cell_of, x, by_cell, whole, sums)
                loss, root, steepness = loss + own, 1 / math.sqrt(curvature), max(steepness, steepest)
            else:
                hazards[time], root = rows.events[time] / whole, math.sqrt(rows.events[time]) / whole
                loss += rows.events[time] * math.log(whole)
            later += hazards[time] * rows.staying[time]
            for column in range(width):
                block[column, count] = root * sums[column]
            count += 1
        if count == _AT_ONCE or not time:
            _add_products(-1.0, block, count, hessian)
            count = 0
    # Forward: each cell's expected and observed events.
    cumulative = 0.0
    for time in range(times):
        cumulative += hazards[time]
        for row in range(rows.ends[time + 1] if time + 1 < times else 0, rows.ends[time]):
            expected[cell_of[row]] += rows.weight[row] * cumulative
            observed[cell_of[row]] += rows.aim[row]
    for cell in range(cells):
        loss -= observed[cell] * (linear[cell] - top)
        _add(expected[cell] * ratio[cell] - observed[cell], x[cell], gradient)
        root = math.sqrt(expected[cell] * ratio[cell] + by_cell.bend[cell])
        for column in range(width):
            block[column, count] = root * x[cell, column]
        count += 1
        if count == _AT_ONCE or cell == cells - 1:
            _add_products(1.0, block, count, hessian)
            count = 0
    return loss, steepness
