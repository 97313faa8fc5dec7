"""Rules out sets of yes/no terms by the decisions that their cards can make, whatever their points.

Many cards make the same decisions, so under tight limits on rates it is far quicker to go through those. Each cell gets
a yes or a no, the heaviest first. A branch ends

- if no answers in the other cells can meet a limit, or keep a rule's cost under the ceiling;
- if no points give its answers: a yes at `a` and a no at `b` need points @ (a - b) > 0, and another pair the opposite;
- for a risk score, if the loss reaches the ceiling even with a free risk in each cell, but none higher for a no than
  for a yes.
"""

from typing import NamedTuple

import numpy as np

from riskdsl._ir.arrays import Floats, Ints
from riskdsl._ir.problem import Problem, YesBound
from riskdsl._jit import inner_kernel, kernel
from riskdsl._search.logistic import cell_entropy
from riskdsl._search.table import Table, counting, sort_by, tabulate
from riskdsl._search.task import COST, FIRST_LIMIT, NEGATIVE, POSITIVE, Goal, Task
from riskdsl._search.tolerances import LOSS_ROUNDING, NO_ROWS, ROW_ROUNDING

# The differences between cells are counted in an array of 3 to this power.
_MOST_TERMS = 8
# A set that takes more steps than this is left to the search over points.
_MOST_STEPS = 5_000
_OPEN, _NO, _YES = range(3)


class _Cells(NamedTuple):
    sums: Floats  # by channel and cell
    codes: Ints  # the terms' values, as digits in base 3
    entropy: Floats
    by_weight: Ints
    by_rate: Ints
    answers: Ints


def suits(problem: Problem, supports: Ints) -> bool:
    matter = problem.is_rule or bool(problem.each(YesBound))
    return matter and supports.shape[1] <= _MOST_TERMS and bool((problem.slot[supports] < 0).all())


@kernel
def _cells(table: Table) -> _Cells:
    count = table.sums.shape[1]
    cells = _Cells(
        table.sums, np.zeros(count, np.int64), np.empty(count), counting(count), counting(count), counting(count)
    )
    weights, rates = np.empty(count), np.empty(count)
    for cell in range(count):
        for values in table.x:
            cells.codes[cell] = 3 * cells.codes[cell] + int(values[cell])
        positive, negative = table.sums[POSITIVE, cell], table.sums[NEGATIVE, cell]
        weights[cell], rates[cell] = positive + negative, positive / (positive + negative + NO_ROWS)
        cells.entropy[cell], cells.answers[cell] = cell_entropy(positive, negative), _OPEN
    sort_by(weights, cells.by_weight, 0, count)
    sort_by(rates, cells.by_rate, 0, count)
    return cells


@inner_kernel
def _pooling_loss(cells: _Cells) -> float:
    """What it adds to the loss that the yeses below some risk, and the noes above it, must share that risk."""
    positive = negative = apart = 0.0
    for cell in range(len(cells.answers)):
        if cells.answers[cell] == _NO:
            positive, negative = positive + cells.sums[POSITIVE, cell], negative + cells.sums[NEGATIVE, cell]
            apart += cells.entropy[cell]
    for cell in cells.by_rate:
        if cells.answers[cell] != _OPEN:
            own_positive, own_negative = cells.sums[POSITIVE, cell], cells.sums[NEGATIVE, cell]
            if positive * own_negative < own_positive * negative:
                break
            side = 1.0 if cells.answers[cell] == _YES else -1.0
            positive, negative = max(positive + side * own_positive, 0.0), max(negative + side * own_negative, 0.0)
            apart += side * cells.entropy[cell]
    return float(cell_entropy(positive, negative) - apart)


@inner_kernel
def _count_differences(cells: _Cells, cell: int, change: int, differences: Ints) -> bool:
    """Between this cell and each with the other answer. False if the opposite of one has been counted."""
    is_separable, zero, side = True, len(differences) // 2, 1 if cells.answers[cell] == _YES else -1
    for other in range(len(cells.answers)):
        if cells.answers[other] != _OPEN and cells.answers[other] != cells.answers[cell]:
            difference = side * (cells.codes[cell] - cells.codes[other])
            differences[zero + difference] += change
            is_separable &= differences[zero - difference] == 0
    return is_separable


@kernel
def _room_at_the_root(goal: Goal, cells: _Cells, ceiling: float) -> Floats:
    """By depth and channel: what is left if each open cell gets its cheaper answer. A score's cost is its loss."""
    channels, count = FIRST_LIMIT + len(goal.positives_limits), len(cells.answers)
    room = np.empty((count + 1, channels))
    for channel in range(FIRST_LIMIT, channels):
        room[count, channel] = goal.positives_limits[channel - FIRST_LIMIT] + ROW_ROUNDING
        for cell in range(count):
            room[count, channel] -= min(cells.sums[channel, cell], 0.0)
    room[count, COST] = ceiling - goal.base_cost + LOSS_ROUNDING
    for cell in range(count):
        room[count, COST] -= min(cells.sums[COST, cell], 0.0) if goal.is_rule else cells.entropy[cell]
    return room


@inner_kernel
def _has_room(cells: _Cells, cell: int, before: Floats, after: Floats) -> bool:
    side = 1.0 if cells.answers[cell] == _YES else -1.0
    least = after[COST] = before[COST] - max(side * cells.sums[COST, cell], 0.0)
    for channel in range(FIRST_LIMIT, len(after)):
        after[channel] = before[channel] - max(side * cells.sums[channel, cell], 0.0)
        least = min(least, after[channel])
    return bool(least >= 0)


@kernel
def _may_rival(goal: Goal, table: Table, ceiling: float, differences: Ints) -> bool:
    cells = _cells(table)
    room, count = _room_at_the_root(goal, cells, ceiling), len(cells.answers)
    for index in range(len(differences)):
        differences[index] = 0
    still_open = count
    for _ in range(_MOST_STEPS):
        cell = cells.by_weight[still_open - 1]
        if cells.answers[cell] == _YES:
            cells.answers[cell] = _OPEN
            still_open += 1
            if still_open > count:
                return False
            _count_differences(cells, cells.by_weight[still_open - 1], -1, differences)
            continue
        cells.answers[cell] += 1
        if not _has_room(cells, cell, room[still_open], room[still_open - 1]):
            continue
        is_separable = _count_differences(cells, cell, 1, differences)
        if is_separable and (goal.is_rule or _pooling_loss(cells) < room[count, COST]):
            still_open -= 1
            if not still_open:
                break
        else:
            _count_differences(cells, cell, -1, differences)
    return True


@kernel
def sift_by_decisions(task: Task, supports: Ints, ceiling: float) -> int:
    """Moves the sets that may stay under the ceiling to the front, and counts them."""
    size, found = supports.shape[1], 0
    differences = np.empty(3**size, dtype=np.int64)
    for support in supports:
        if not task.stop[0] and _may_rival(task.goal, tabulate(task.rows, support), ceiling, differences):
            for place in range(size):
                supports[found, place] = support[place]
            found += 1
    return found
