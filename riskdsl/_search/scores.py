"""The best points of a risk score on given terms, by branch and bound on their table.

Terms get their points one by one. Those that have them merge into one column, whose coefficient is
1 / scale; the rest stay real. The least loss is quasi-convex in the next term's points, so each way
out from the real optimum ends at the first value that is too poor.
"""

import math

import numpy as np

from riskdsl._ir.arrays import Floats, Ints
from riskdsl._jit import kernel
from riskdsl._search.complete import complete_score
from riskdsl._search.logistic import dot, relax
from riskdsl._search.ranking import ceiling_for, keep_if_better, magnitude_of, no_card
from riskdsl._search.structure import may_hold, next_points, open_points, start_at
from riskdsl._search.table import Table, counting, sort_by
from riskdsl._search.task import FIRST_BOUND, NEGATIVE, POSITIVE, Goal, Task

# The columns of a relaxation that come before the terms: the intercept's, and the score so far.
LEADING = 2
SLACK = 1e-3


@kernel
def box_for(task: Task, support: Ints) -> Floats:
    """The ranges of the coefficients, in log odds."""
    goal, choices = task.goal, task.choices
    box = np.empty((2, LEADING + len(support)))
    box[0, 0], box[1, 0] = goal.least_intercept * goal.most_slope, goal.most_intercept * goal.most_slope
    box[0, 1], box[1, 1] = goal.least_slope, goal.most_slope
    for place in range(len(support)):
        low, high = (
            choices.values[choices.starts[support[place]]],
            choices.values[choices.starts[support[place] + 1] - 1],
        )
        box[0, LEADING + place] = min(low * goal.least_slope, low * goal.most_slope)
        box[1, LEADING + place] = max(high * goal.least_slope, high * goal.most_slope)
    return box


@kernel
def columns_for(values: Floats, order: Ints) -> Floats:
    x = np.zeros((LEADING + len(order), values.shape[1]))
    x[0, :] = 1.0
    for place in range(len(order)):
        for cell in range(values.shape[1]):
            x[LEADING + place, cell] = values[order[place], cell]
    return x


@kernel
def _leaning(goal: Goal, sums: Floats) -> tuple[Floats, float]:
    """Class weights with made-up rows that pull each cell to its risk limit, and the most that they add.

    A card that meets the limits pays no more for those rows than that, so bounds stay valid.
    """
    weights, added = np.empty((2, sums.shape[1])), 0.0
    for cell in range(sums.shape[1]):
        weights[POSITIVE, cell], weights[NEGATIVE, cell] = sums[POSITIVE, cell], sums[NEGATIVE, cell]
    for bound in range(len(goal.score_limits)):
        side, logit = goal.score_limits[bound, 0], goal.score_limits[bound, 1]
        wanted = POSITIVE if side > 0 else NEGATIVE
        for cell in range(sums.shape[1]):
            lack = weights[1 - wanted, cell] * math.exp(side * logit) - weights[wanted, cell]
            if lack > 0 and sums[FIRST_BOUND + len(goal.yes_limits) + bound, cell] > 0:
                weights[wanted, cell] += lack
                added += lack * math.log1p(math.exp(1e-7 - side * logit))
    return weights, added


@kernel
def _branching_order(goal: Goal, table: Table, theta: Floats) -> Ints:
    """Places in the support. The last is fixed first: the largest coefficient or, at a fixed scale, the surest."""
    count = len(table.x)
    keys, order = np.zeros(count), counting(count)
    for place in range(count):
        values = table.x[place]
        mean = dot(values, table.sums[POSITIVE]) + dot(values, table.sums[NEGATIVE])
        for cell in range(len(values)):
            keys[place] += (values[cell] - mean) ** 2 * (table.sums[POSITIVE, cell] + table.sums[NEGATIVE, cell])
        if goal.least_slope < goal.most_slope:
            keys[place] = abs(theta[LEADING + place]) * (1 + keys[place])
    sort_by(keys, order, 0, count)
    return order


@kernel
def best_score(task: Task, table: Table, support: Ints, zeros: bool, budget: int, best: Floats) -> None:
    """Improves `best` in place. It ends early after `budget` nodes, or when the search is stopped."""
    goal, choices, stop = task.goal, task.choices, task.stop
    count, cells = table.x.shape
    weights, added = _leaning(goal, table.sums)
    positive, negative = weights[POSITIVE], weights[NEGATIVE]
    # State by the number of terms that are still real.
    thetas, notes = np.zeros((count + 1, LEADING + count)), np.zeros((5, count + 1))
    bounds, losses, centres, sizes, magnitudes = notes[0], notes[1], notes[2], notes[3], notes[4]
    sizes[count] = magnitudes[count] = 0 if zeros else count
    ceiling = ceiling_for(goal, best, sizes[count], magnitudes[count]) + added
    box, root = box_for(task, support), np.zeros(LEADING + count)
    bounds[count], losses[count] = relax(
        columns_for(table.x, counting(count)), positive, negative, box, root, ceiling, SLACK, stop
    )
    if bounds[count] >= ceiling:
        return
    order, ordered = _branching_order(goal, table, root), np.empty(count, dtype=np.int64)
    thetas[count, 0], thetas[count, 1] = root[0], root[1]
    for place in range(count):
        ordered[place], thetas[count, LEADING + place] = support[order[place]], root[LEADING + order[place]]
    x, box, partial = columns_for(table.x, order), box_for(task, ordered), np.zeros((count + 1, cells))
    points, card, by_score = open_points(count), no_card(count), counting(cells)
    cursors, real, arrived = np.zeros((count + 1, 2), dtype=np.int64), count, True
    while real <= count:
        budget -= 1
        if stop[0] or budget < 0:
            return
        if real == 0:
            for cell in range(cells):
                x[1, cell] = 0.0
                for place in range(count):
                    x[1, cell] += points[place] * table.x[place, cell]
            complete_score(goal, table, support, points, x[1], by_score, card, stop)
            keep_if_better(card, best)
            real, arrived = 1, False
            continue
        place, term, column = order[real - 1], ordered[real - 1], LEADING + real - 1
        theta, child = thetas[real], thetas[real - 1][:column]
        # With `scale auto`, the first points only set the unit.
        has_unit = goal.least_slope == goal.most_slope or (sizes[real] > 0 if zeros else real < count)
        if arrived:
            centres[real] = theta[column] / theta[1] if has_unit else math.copysign(1e9, theta[column])
            start_at(choices, term, centres[real], cursors[real])
        ceiling, arrived = ceiling_for(goal, best, sizes[real], magnitudes[real]) + added, False
        value = next_points(choices, term, centres[real], cursors[real], zeros) if bounds[real] < ceiling else np.nan
        points[place] = value
        if value != value:
            real += 1
            continue
        sizes[real - 1] = sizes[real] + (zeros and value != 0)
        magnitudes[real - 1] = magnitudes[real] + magnitude_of(value) - (not zeros)
        own_ceiling = ceiling_for(goal, best, sizes[real - 1], magnitudes[real - 1]) + added
        if bounds[real] >= own_ceiling or not may_hold(choices, support, points, zeros):
            continue
        for cell in range(cells):
            x[1, cell] = partial[real - 1, cell] = partial[real, cell] + value * x[column, cell]
        for index in range(column):
            child[index] = theta[index]
        if not has_unit and value:
            child[1] = min(max(theta[column] / value, goal.least_slope), goal.most_slope)
        child[0] += (theta[column] - child[1] * value) * (
            dot(x[column], table.sums[POSITIVE]) + dot(x[column], table.sums[NEGATIVE])
        )
        bounds[real - 1], losses[real - 1] = relax(x, positive, negative, box, child, ceiling, SLACK, stop)
        if bounds[real - 1] < own_ceiling:
            real, arrived = real - 1, True
        elif has_unit and losses[real] < ceiling <= bounds[real - 1]:
            upward = value >= centres[real]
            cursors[real, int(upward)] = choices.starts[term + 1] if upward else -1
