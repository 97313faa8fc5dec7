"""The best points of a decision rule on given terms, by branch and bound on their table.

Cells that agree on every term still without points form a block. Whatever those terms get, a block
is told yes from some partial score on, so its best cut bounds its cost.
"""

import numpy as np

from riskdsl._ir.arrays import Floats, Ints
from riskdsl._jit import inner_kernel, kernel
from riskdsl._search.complete import complete_rule
from riskdsl._search.prices import priced_bound, table_bound
from riskdsl._search.ranking import ceiling_for, keep_if_better, magnitude_of, no_card
from riskdsl._search.structure import may_hold, next_points, open_points, start_at
from riskdsl._search.table import Table, counting, sort_by
from riskdsl._search.task import COST, ERRORS, FIRST_BOUND, Goal, Task

_PRICE_STEPS = 4


@kernel
def _branching_order(table: Table) -> Ints:
    """Places in the support. The last is fixed first: the term that moves the score of the most weight."""
    keys, order = np.zeros(len(table.x)), counting(len(table.x))
    for place in range(len(keys)):
        for cell in range(table.x.shape[1]):
            keys[place] += abs(table.x[place, cell] * table.sums[ERRORS, cell])
            keys[place] += table.x[place, cell] != 0 and table.x[place, cell] != 1
    sort_by(keys, order, 0, len(keys))
    return order


@kernel
def _blocks(table: Table, order: Ints) -> tuple[Ints, Ints, Ints]:
    """For each number of open terms: the cells block by block, where the blocks start, and how many there are."""
    count, cells = table.x.shape
    members, starts = (
        np.empty((count + 1, cells), dtype=np.int64),
        np.zeros((count + 1, cells + 1), dtype=np.int64),
    )
    blocks, current = np.zeros(count + 1, dtype=np.int64), counting(cells)
    starts[0, 1], blocks[0] = cells, 1
    for level in range(1, count + 1):
        values = table.x[order[level - 1]]
        for block in range(blocks[level - 1]):
            first, last = starts[level - 1, block], starts[level - 1, block + 1]
            sort_by(values, current, first, last)
            for place in range(first + 1, last + 1):
                if place == last or values[current[place]] != values[current[place - 1]]:
                    blocks[level] += 1
                    starts[level, blocks[level]] = place
    for level in range(count + 1):
        for place in range(cells):
            members[level, place] = current[place]
    return members, starts, blocks


@inner_kernel
def _reach_bound(goal: Goal, sums: Floats, ends: Floats, order: Ints, prices: Floats) -> float:
    """The bound for a rule whose scores lie between each cell's two ends: at any cut, only some are open."""
    cells = sums.shape[1]
    sort_by(ends, order, 0, 2 * cells)
    total = goal.base_cost
    for bound in range(len(prices)):
        total -= prices[bound] * (goal.yes_limits[bound] + 1e-14)
    least = total
    for place in range(2 * cells - 1, -1, -1):
        end = order[place]
        cost = sums[COST, end // 2]
        for bound in range(len(prices)):
            cost += prices[bound] * sums[FIRST_BOUND + bound, end // 2]
        total += min(cost, 0.0) if end % 2 else max(cost, 0.0)
        if place == 0 or ends[order[place - 1]] < ends[end]:
            least = min(least, total)
    return float(least)


@kernel
def _reaches(task: Task, table: Table, support: Ints, order: Ints) -> Floats:
    """The least and the most that the open terms can add to each cell's score, by their number."""
    count, cells = table.x.shape
    reach, choices = np.zeros((count + 1, 2 * cells)), task.choices
    for level in range(count):
        term = support[order[level]]
        low, high = choices.values[choices.starts[term]], choices.values[choices.starts[term + 1] - 1]
        for cell in range(cells):
            value = table.x[order[level], cell]
            reach[level + 1, 2 * cell] = reach[level, 2 * cell] + min(low * value, high * value)
            reach[level + 1, 2 * cell + 1] = reach[level, 2 * cell + 1] + max(low * value, high * value)
    return reach


@kernel
def best_rule(task: Task, table: Table, support: Ints, zeros: bool, budget: int, best: Floats) -> None:
    """Improves `best` in place. It ends early after `budget` nodes, or when the search is stopped."""
    goal, choices, stop = task.goal, task.choices, task.stop
    count, cells = table.x.shape
    # State by the number of terms that are still open.
    prices, notes = np.zeros((count + 1, len(goal.yes_limits))), np.zeros((3, count + 1))
    bounds, sizes, magnitudes = notes[0], notes[1], notes[2]
    sizes[count] = magnitudes[count] = 0 if zeros else count
    ceiling = ceiling_for(goal, best, sizes[count], magnitudes[count])
    bounds[count] = table_bound(goal, table.sums, prices[count], ceiling)
    if bounds[count] >= ceiling:
        return
    order = _branching_order(table)
    members, starts, blocks = _blocks(table, order)
    reach, ends, by_end = _reaches(task, table, support, order), np.empty(2 * cells), counting(2 * cells)
    points, card, partial = open_points(count), no_card(count), np.zeros((count + 1, cells))
    cursors, level, arrived = np.zeros((count + 1, 2), dtype=np.int64), count, True
    while level <= count:
        budget -= 1
        if stop[0] or budget < 0:
            return
        if level == 0:
            complete_rule(goal, table, points, partial[0], members[0], card)
            keep_if_better(card, best)
            level, arrived = 1, False
            continue
        place, below = order[level - 1], level - 1
        if arrived:
            start_at(choices, support[place], 0.0, cursors[level])
        ceiling, arrived = ceiling_for(goal, best, sizes[level], magnitudes[level]), False
        value = next_points(choices, support[place], 0.0, cursors[level], zeros) if bounds[level] < ceiling else np.nan
        points[place] = value
        if value != value:
            level += 1
            continue
        sizes[below] = sizes[level] + (zeros and value != 0)
        magnitudes[below] = magnitudes[level] + magnitude_of(value) - (not zeros)
        ceiling, bound = ceiling_for(goal, best, sizes[below], magnitudes[below]), bounds[level]
        if bound >= ceiling or not may_hold(choices, support, points, zeros):
            continue
        score, edges = partial[below], starts[below][: blocks[below] + 1]
        for cell in range(cells):
            score[cell] = partial[level, cell] + value * table.x[place, cell]
        if below:
            for block in range(blocks[below]):
                sort_by(score, members[below], edges[block], edges[block + 1])
            for index in range(prices.shape[1]):
                prices[below, index] = prices[level, index]
            bound = max(
                bound,
                priced_bound(goal, table.sums, score, members[below], edges, prices[below], ceiling, _PRICE_STEPS),
            )
        # Amounts leave few cells in a block, and then the other bound is the stronger.
        if below and bound < ceiling and blocks[below] > 2**below:
            for end in range(2 * cells):
                ends[end] = score[end // 2] + reach[below, end] + (end % 2 - 0.5) * 1e-8
            bound = max(bound, _reach_bound(goal, table.sums, ends, by_end, prices[below]))
        if bound < ceiling:
            bounds[below], level, arrived = bound, below, True
