"""Lagrangian bounds on a rule's cost. With a price λ >= 0 on each limit on predicted positives,

cost >= base cost - λ·limits + Σ over blocks of cells of the least of Σ (cost + λ·load) above any cut.
"""

import math
from typing import NamedTuple

import numpy as np

from riskdsl._ir.arrays import Floats, Ints
from riskdsl._jit import kernel
from riskdsl._search.table import Table, counting, sort_by
from riskdsl._search.task import COST, FIRST_LIMIT, Goal
from riskdsl._search.tolerances import NO_ROWS, PRICE_ROUNDING, ROW_ROUNDING

_STEPS_ON_A_TABLE = 30
_STEPS_AT_A_NODE = 4
# Polyak's step aims this many quanta past the ceiling, so that it gets there.
_OVERSHOOT = 1e8


class CellBlocks(NamedTuple):
    """Block b is the cells `members[starts[b]:starts[b + 1]]`, sorted by `score`."""

    members: Ints
    starts: Ints
    score: Floats


class Blocks(NamedTuple):
    """Cells that agree on every open term form a block. Each array is by the number of terms that are still open."""

    members: Ints  # the cells, block by block
    starts: Ints
    counts: Ints
    prices: Floats


@kernel
def blocks_by_depth(table: Table, order: Ints, root_prices: Floats) -> Blocks:
    """Terms get their points from the last in this order to the first."""
    count, cells = table.x.shape
    most_blocks = max(cells, 1)  # the table of a card without terms may have no cell, and is one block
    starts, blocks = np.zeros((count + 1, most_blocks + 1), dtype=np.int64), np.zeros(count + 1, dtype=np.int64)
    starts[0, 1] = cells
    blocks[0] = 1
    arranged = counting(cells)
    for still_open in range(1, count + 1):
        values = table.x[order[still_open - 1]]
        for block in range(blocks[still_open - 1]):
            first, last = starts[still_open - 1, block], starts[still_open - 1, block + 1]
            sort_by(values, arranged, first, last)
            for place in range(first + 1, last + 1):
                if place == last or values[arranged[place]] != values[arranged[place - 1]]:
                    blocks[still_open] += 1
                    starts[still_open, blocks[still_open]] = place
    members = np.empty((count + 1, cells), dtype=np.int64)
    for still_open in range(count + 1):
        for place in range(cells):
            members[still_open, place] = arranged[place]
    prices = np.zeros((count + 1, len(root_prices)))
    for limit in range(len(root_prices)):
        prices[count, limit] = root_prices[limit]
    return Blocks(members, starts, blocks, prices)


@kernel
def priced_bound(goal: Goal, sums: Floats, blocks: CellBlocks, prices: Floats, ceiling: float, steps: int) -> float:
    """For any rule that, within each block, predicts positive from some score on. The prices improve in place."""
    limits, best = len(prices), -math.inf
    members, score = blocks.members, blocks.score
    excess, trial = np.empty(limits), np.empty(limits)
    for limit in range(limits):
        trial[limit] = prices[limit]
    for _ in range(steps if limits else 1):
        bound = goal.base_cost
        for limit in range(limits):
            excess[limit] = -goal.positives_limits[limit]
            bound += trial[limit] * excess[limit]
        for block in range(len(blocks.starts) - 1):
            first, last = blocks.starts[block], blocks.starts[block + 1]
            running = least = 0.0
            cut = last
            for place in range(last - 1, first - 1, -1):
                cell = members[place]
                running += sums[COST, cell]
                for limit in range(limits):
                    running += trial[limit] * sums[FIRST_LIMIT + limit, cell]
                if running < least and (place == first or score[members[place - 1]] < score[cell]):
                    least, cut = running, place
            bound += least
            for limit in range(limits):
                for place in range(cut, last):
                    excess[limit] += sums[FIRST_LIMIT + limit, members[place]]
        squared_subgradient = rounding = 0.0
        for limit in range(limits):
            squared_subgradient += excess[limit] ** 2 * (excess[limit] > 0 or trial[limit] > 0)
            rounding += PRICE_ROUNDING * trial[limit]
        if bound - rounding > best:
            best = bound - rounding
            for limit in range(limits):
                prices[limit] = trial[limit]
        if best >= ceiling or squared_subgradient < NO_ROWS:
            break
        step = (ceiling - bound + _OVERSHOOT * goal.quantum) / squared_subgradient
        for limit in range(limits):
            trial[limit] = max(0.0, trial[limit] + step * excess[limit])
    return best


@kernel
def bound_by_blocks(goal: Goal, sums: Floats, blocks: Blocks, depth: int, score: Floats, ceiling: float) -> float:
    """Whatever points the open terms get, each block is predicted positive from some score so far on."""
    cells = CellBlocks(blocks.members[depth], blocks.starts[depth][: blocks.counts[depth] + 1], score)
    for block in range(blocks.counts[depth]):
        sort_by(score, cells.members, cells.starts[block], cells.starts[block + 1])
    for limit in range(blocks.prices.shape[1]):
        blocks.prices[depth, limit] = blocks.prices[depth + 1, limit]
    return priced_bound(goal, sums, cells, blocks.prices[depth], ceiling, _STEPS_AT_A_NODE)


@kernel
def table_bound(goal: Goal, sums: Floats, prices: Floats, ceiling: float) -> float:
    """The bound for a rule that may answer each cell as it likes."""
    cells = counting(sums.shape[1] + 1)
    return priced_bound(goal, sums, CellBlocks(cells, cells, sums[COST]), prices, ceiling, _STEPS_ON_A_TABLE)


def may_meet_limits(goal: Goal, sums: Floats) -> bool:
    """For a risk score, whose decisions cost nothing: a positive bound proves that no cut meets the limits."""
    limits = len(goal.positives_limits)
    return not limits or table_bound(goal, sums, np.zeros(limits), ROW_ROUNDING) < ROW_ROUNDING
