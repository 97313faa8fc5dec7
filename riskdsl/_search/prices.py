"""Lagrangian bounds on a rule's cost: each bound on yeses gets a price, and each block of cells its best cut."""

import math

import numpy as np

from riskdsl._ir.arrays import Floats, Ints
from riskdsl._jit import kernel
from riskdsl._search.table import counting
from riskdsl._search.task import COST, FIRST_BOUND, Goal


@kernel
def priced_bound(
    goal: Goal,
    sums: Floats,
    score: Floats,
    order: Ints,
    starts: Ints,
    prices: Floats,
    ceiling: float,
    steps: int,
) -> float:
    """A bound on the cost of any rule that, within each block, says yes from some score on.

    Block b is `order[starts[b]:starts[b + 1]]`, sorted by score. The prices improve by Polyak's steps.
    """
    bounds, best = len(prices), -math.inf
    excess, trial = np.empty(bounds), np.empty(bounds)
    for bound in range(bounds):
        trial[bound] = prices[bound]
    for _ in range(steps if bounds else 1):
        total = goal.base_cost
        for bound in range(bounds):
            excess[bound] = -goal.yes_limits[bound]
            total += trial[bound] * excess[bound]
        for block in range(len(starts) - 1):
            first, last = starts[block], starts[block + 1]
            running, least, cut = 0.0, 0.0, last
            for place in range(last - 1, first - 1, -1):
                cell = order[place]
                running += sums[COST, cell]
                for bound in range(bounds):
                    running += trial[bound] * sums[FIRST_BOUND + bound, cell]
                if running < least and (place == first or score[order[place - 1]] < score[cell]):
                    least, cut = running, place
            total += least
            for bound in range(bounds):
                for place in range(cut, last):
                    excess[bound] += sums[FIRST_BOUND + bound, order[place]]
        length, size = 0.0, 0.0
        for bound in range(bounds):
            length += excess[bound] ** 2 * (excess[bound] > 0 or trial[bound] > 0)
            size += trial[bound]
        if total - 1e-14 * size > best:
            best = total - 1e-14 * size
            for bound in range(bounds):
                prices[bound] = trial[bound]
        if best >= ceiling or length < 1e-30:
            break
        step = (ceiling - total + 1e8 * goal.quantum) / length
        for bound in range(bounds):
            trial[bound] = max(0.0, trial[bound] + step * excess[bound])
    return best


@kernel
def table_bound(goal: Goal, sums: Floats, prices: Floats, ceiling: float) -> float:
    """The bound for a rule that may answer each cell as it likes."""
    cells = counting(sums.shape[1] + 1)
    return priced_bound(goal, sums, sums[COST], cells, cells, prices, ceiling, 30)


def may_meet_limits(goal: Goal, sums: Floats) -> bool:
    """For a risk score, whose yeses cost nothing: a positive bound proves that no cut meets the limits."""
    return not len(goal.yes_limits) or table_bound(goal, sums, np.zeros(len(goal.yes_limits)), 1e-9) < 1e-9
