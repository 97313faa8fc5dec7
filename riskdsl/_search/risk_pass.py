"""The Cox and Fine-Gray losses with their derivatives, in two passes over the rows, the longest followed first.

`_families/risk_sets.py` has the same sums in NumPy. They verify every card, and serve where the η lie too far apart.
"""

import math
from typing import NamedTuple

import numpy as np

from riskdsl._families.cox import PartialLikelihood
from riskdsl._families.fine_gray import lingering_in
from riskdsl._families.likelihood import Likelihood
from riskdsl._ir.arrays import Floats, Ints
from riskdsl._jit import inner_vector_kernel, vector_kernel
from riskdsl._search.logistic import dot

# Within this of each other, exp(η) and its sums lose no digit that matters.
_WIDEST_SPREAD = 200.0
# So many times' or cells' columns stay in the first cache.
_AT_ONCE = 128


class RiskRows(NamedTuple):
    """Events are shares of all weight. Another loss has no rows here."""

    weight: Floats  # by row, as are the next two
    aim: Floats  # the share of its event, or of what a reference expects
    lingering: Floats  # its weight after a competing event, over G(T-)
    ends: Ints  # by time, as are the next two: just past the last row at risk
    events: Floats
    staying: Floats  # G(t-)


NO_RISK_ROWS = RiskRows(*np.zeros((3, 0)), np.zeros(0, np.int64), *np.zeros((2, 0)))  # type: ignore[call-arg]


def risk_rows(likelihood: Likelihood) -> RiskRows:
    if type(likelihood) is not PartialLikelihood:
        return NO_RISK_ROWS
    outcomes, total = likelihood.outcomes, likelihood.outcomes.weight.sum()
    share, found = outcomes.weight / total, lingering_in(outcomes)
    lingering = np.bincount(found.rows, found.weight, len(share)).astype(np.float64)
    ends = outcomes.follow_up.last_at_risk + 1
    return RiskRows(
        1.0 * outcomes.weight, share * outcomes.aim, lingering, ends, outcomes.events_by_time / total, found.staying
    )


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


@vector_kernel
def risk_pass(rows: RiskRows, cell_of: Ints, x: Floats, at: Floats, gradient: Floats, hessian: Floats) -> float:
    """Fills the derivatives, and gives the loss, or NaN. x is by cell and column."""
    cells, width = x.shape
    linear, ratio, expected = np.empty(cells), np.empty(cells), np.zeros(cells)
    low, top = math.inf, -math.inf
    for cell in range(cells):
        linear[cell] = dot(at, x[cell])
        low, top = min(low, linear[cell]), max(top, linear[cell])
    if top - low > _WIDEST_SPREAD:
        return math.nan
    for cell in range(cells):
        ratio[cell] = math.exp(linear[cell] - top)
    for row in range(width):
        gradient[row] = 0.0
        for column in range(width):
            hessian[row, column] = 0.0
    at_risk, lingering, block = np.zeros(width), np.zeros(width), np.empty((width, _AT_ONCE))
    total = total_lingering = loss = later = 0.0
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
            hazards[time], root = rows.events[time] / whole, math.sqrt(rows.events[time]) / whole
            loss += rows.events[time] * math.log(whole)
            later += hazards[time] * rows.staying[time]
            for column in range(width):
                block[column, count] = root * (at_risk[column] + rows.staying[time] * lingering[column])
            count += 1
        if count == _AT_ONCE or not time:
            _add_products(-1.0, block, count, hessian)
            count = 0
    # Forward: each cell's expected and observed events.
    cumulative, observed = 0.0, np.zeros(cells)
    for time in range(times):
        cumulative += hazards[time]
        for row in range(rows.ends[time + 1] if time + 1 < times else 0, rows.ends[time]):
            expected[cell_of[row]] += rows.weight[row] * cumulative
            observed[cell_of[row]] += rows.aim[row]
    for cell in range(cells):
        loss -= observed[cell] * (linear[cell] - top)
        _add(expected[cell] * ratio[cell] - observed[cell], x[cell], gradient)
        root = math.sqrt(expected[cell] * ratio[cell])
        for column in range(width):
            block[column, count] = root * x[cell, column]
        count += 1
        if count == _AT_ONCE or cell == cells - 1:
            _add_products(1.0, block, count, hessian)
            count = 0
    return loss
