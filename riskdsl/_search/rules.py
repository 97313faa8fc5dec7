"""The best points of a decision rule on given terms, by branch and bound on their table.

Cells that agree on every open term form a block. Whatever points those terms get, a block is predicted positive from
some partial score on, so

    cost >= Σ over blocks of the cost at its best cut.
"""

import numpy as np

from riskdsl._ir.arrays import Floats, Ints, Records, record_type
from riskdsl._jit import inner_kernel, kernel
from riskdsl._search.complete import complete_rule
from riskdsl._search.prices import blocks_by_depth, bound_by_blocks, table_bound
from riskdsl._search.ranking import Draft, ceiling_for, keep_if_better, magnitude_of, no_card
from riskdsl._search.structure import CURSOR, Chosen, may_hold, next_points, open_points, points_range, start_at
from riskdsl._search.table import Table, counting, sort_by
from riskdsl._search.task import COST, ERRORS, FIRST_LIMIT, Choices, Goal
from riskdsl._search.tolerances import PRICE_ROUNDING, SCORE_ROUNDING

# `terms` and `magnitude` are the least that a card below the node has.
_NODE = record_type("bound", "terms", "magnitude")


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


@inner_kernel
def _range_bound(goal: Goal, sums: Floats, ends: Floats, order: Ints, prices: Floats) -> float:
    """For a rule whose score in cell c lies from ends[2c] to ends[2c + 1]: at any cut, only some cells are free."""
    sort_by(ends, order, 0, len(order))
    total = goal.base_cost
    for limit in range(len(prices)):
        total -= prices[limit] * (goal.positives_limits[limit] + PRICE_ROUNDING)
    least = total
    for place in range(len(order) - 1, -1, -1):
        cell, is_upper_end = divmod(order[place], 2)
        cost = sums[COST, cell]
        for limit in range(len(prices)):
            cost += prices[limit] * sums[FIRST_LIMIT + limit, cell]
        total += min(cost, 0.0) if is_upper_end else max(cost, 0.0)
        if place == 0 or ends[order[place - 1]] < ends[order[place]]:
            least = min(least, total)
    return float(least)


@kernel
def _reaches(choices: Choices, table: Table, support: Ints, order: Ints) -> Floats:
    """By the number of open terms: the least and the most that they can add to each cell's score, in turn."""
    count, cells = table.x.shape
    reach = np.zeros((count + 1, 2 * cells))
    for cell in range(cells):
        reach[0, 2 * cell] = -SCORE_ROUNDING
        reach[0, 2 * cell + 1] = SCORE_ROUNDING
    for before in range(count):
        low, high = points_range(choices, support[order[before]])
        for cell in range(cells):
            value = table.x[order[before], cell]
            reach[before + 1, 2 * cell] = reach[before, 2 * cell] + min(low * value, high * value)
            reach[before + 1, 2 * cell + 1] = reach[before, 2 * cell + 1] + max(low * value, high * value)
    return reach


@kernel
def best_rule(
    goal: Goal,
    choices: Choices,
    table: Table,
    support: Ints,
    with_zeros: bool,
    budget: int,
    incumbent: Draft,
    stop: Ints,
) -> None:
    """Improves the incumbent in place. It ends early after `budget` nodes, or when the search is stopped."""
    count, cells = table.x.shape
    # The path from the root: each of these is by the number of terms that are still open.
    nodes: Records = np.zeros(count + 1, _NODE)
    root_prices = np.zeros(len(goal.positives_limits))
    root = nodes[count]
    root.terms = root.magnitude = 0.0 if with_zeros else float(count)
    ceiling = ceiling_for(goal, incumbent, root.terms, root.magnitude)
    root.bound = table_bound(goal, table.sums, root_prices, ceiling)
    if root.bound >= ceiling or stop[0]:
        return
    cursors, scores = np.zeros(count + 1, CURSOR), np.zeros((count + 1, cells))
    order = _branching_order(table)
    blocks = blocks_by_depth(table, order, root_prices)
    reach, ends, by_end = _reaches(choices, table, support, order), np.empty(2 * cells), counting(2 * cells)
    chosen, card = Chosen(support, open_points(count), with_zeros), no_card(count)

    still_open, has_descended = count, True
    while still_open <= count and budget > 0 and not stop[0]:
        budget -= 1
        if still_open == 0:
            complete_rule(goal, table, chosen.points, scores[0], blocks.members[0], card)
            keep_if_better(card, incumbent)
            still_open, has_descended = 1, False
            continue
        below = still_open - 1
        node, child, place = nodes[still_open], nodes[below], order[below]
        if has_descended:
            start_at(choices, support[place], 0.0, cursors[still_open])
            has_descended = False
        is_open = node.bound < ceiling_for(goal, incumbent, node.terms, node.magnitude)
        points = next_points(choices, support[place], cursors[still_open], with_zeros) if is_open else np.nan
        chosen.points[place] = points
        if np.isnan(points):
            still_open += 1
            continue
        child.terms = node.terms + (with_zeros and points != 0)
        child.magnitude = node.magnitude + magnitude_of(points) - (not with_zeros)
        child.bound = node.bound
        ceiling = ceiling_for(goal, incumbent, child.terms, child.magnitude)
        if child.bound >= ceiling or not may_hold(choices, chosen):
            continue

        score = scores[below]
        for cell in range(cells):
            score[cell] = scores[still_open, cell] + points * table.x[place, cell]
        if below:
            child.bound = max(child.bound, bound_by_blocks(goal, table.sums, blocks, below, score, ceiling))
        # Amounts leave few cells in a block, and then the other bound is the stronger.
        if below and child.bound < ceiling and blocks.counts[below] > 2**below:
            for end in range(2 * cells):
                ends[end] = score[end // 2] + reach[below, end]
            child.bound = max(child.bound, _range_bound(goal, table.sums, ends, by_end, blocks.prices[below]))
        if child.bound < ceiling:
            still_open, has_descended = below, True
