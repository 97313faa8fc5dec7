"""What the walk and the heuristic ask about sets of terms, as compiled loops."""

import math

import numpy as np

from riskdsl._ir.arrays import Floats, Ints
from riskdsl._jit import kernel
from riskdsl._search import logistic
from riskdsl._search.complete import complete_rule, complete_score
from riskdsl._search.logistic import dot, relax
from riskdsl._search.ranking import OBJECTIVE, POINTS, keep_if_better, no_card
from riskdsl._search.scores import LEADING, SLACK, box_for, columns_for
from riskdsl._search.structure import may_hold, open_points
from riskdsl._search.table import Table, copy_term, counting
from riskdsl._search.task import NEGATIVE, POSITIVE, Task


@kernel
def relaxed(
    task: Task, table: Table, support: Ints, theta: Floats, ceiling: float, slack: float
) -> tuple[float, float]:
    """The bound and the loss of real coefficients on these terms."""
    x = columns_for(table.x, counting(len(support)))
    return relax(
        x,
        table.sums[POSITIVE],
        table.sums[NEGATIVE],
        box_for(task, support),
        theta,
        ceiling,
        slack,
        task.stop,
    )


@kernel
def _row_columns(task: Task, support: Ints) -> tuple[Floats, Floats]:
    """The columns of a relaxation on the rows themselves, and the rows' shares by class."""
    rows = task.rows
    x, weights = np.zeros((LEADING + len(support), len(rows.weight))), np.empty((2, len(rows.weight)))
    for row in range(len(rows.weight)):
        x[0, row] = 1.0
        for side in range(2):
            weights[side, row] = rows.weight[row] * rows.channels[rows.stratum[row], side]
    for place in range(len(support)):
        copy_term(rows, support[place], x[LEADING + place])
    return x, weights


@kernel
def sift_by_rows(task: Task, prefix: Ints, terms: Ints, ceiling: float, memory: Floats, kept: Ints) -> int:
    """Writes the sets of the prefix and one more term whose real coefficients may stay under the ceiling.

    `memory` has what each term last did to the intercept, and its coefficient: they change little between sets.
    """
    size, found = len(prefix), 0
    support, points = np.zeros(size + 1, dtype=np.int64), open_points(size + 1)
    for place in range(size):
        support[place] = prefix[place]
    x, weights = _row_columns(task, support)
    start, theta = np.zeros(LEADING + size + 1), np.empty(LEADING + size + 1)
    for place in range(size):
        start[0] += memory[prefix[place], 0]
        start[LEADING + place] = memory[prefix[place], 1]
    relax(x, weights[POSITIVE], weights[NEGATIVE], box_for(task, prefix), start[:-1], math.inf, SLACK, task.stop)
    for term in terms:
        support[size] = term
        if task.stop[0] or not may_hold(task.choices, support, points, False):
            continue
        copy_term(task.rows, term, x[-1])
        for index in range(len(theta)):
            theta[index] = start[index]
        theta[0], theta[-1] = start[0] + memory[term, 0], memory[term, 1]
        bound = relax(x, weights[POSITIVE], weights[NEGATIVE], box_for(task, support), theta, ceiling, 1.0, task.stop)[
            0
        ]
        memory[term, 0], memory[term, 1] = theta[0] - start[0], theta[-1]
        if bound < ceiling:
            for place in range(size + 1):
                kept[found, place] = support[place]
            found += 1
    return found


@kernel
def promise(task: Task, support: Ints, theta: Floats) -> Floats:
    """For each term, the signed root of the loss that adding it would save, by one Newton step."""
    x, weights = _row_columns(task, support)
    size, rows = x.shape
    work, small = np.empty((logistic.WORK_ROWS, rows)), np.empty((2 * size + 2, size))
    hessian, factor, cross, solved = small[:size], small[size : 2 * size], small[-2], small[-1]
    logistic.loss_at(x, weights[POSITIVE], weights[NEGATIVE], theta, work)
    logistic.derivatives(x, work, cross, hessian)
    values, bent, everything = weights[0], weights[1], counting(size)
    gains = np.zeros(len(task.rows.slot))
    for term in range(len(gains)):
        copy_term(task.rows, term, values)
        for row in range(rows):
            bent[row] = values[row] * work[logistic.CURVATURE, row]
        for index in range(size):
            cross[index] = solved[index] = dot(bent, x[index])
        logistic.solve(hessian, everything, size, factor, solved)
        own = dot(bent, values)
        gains[term] = -dot(values, work[logistic.RESIDUAL]) / math.sqrt(
            max(own - dot(cross, solved), 1e-4 * own) + 1e-300
        )
    return gains


@kernel
def completed(task: Task, table: Table, support: Ints, points: Floats) -> Floats:
    """The best card with these points, which has an infinite objective if there is none."""
    card, score, order = no_card(len(support)), np.zeros(table.x.shape[1]), counting(table.x.shape[1])
    for place in range(len(support)):
        for cell in range(len(score)):
            score[cell] += points[place] * table.x[place, cell]
    if not may_hold(task.choices, support, points, True):
        return card
    if task.goal.is_rule:
        complete_rule(task.goal, table, points, score, order, card)
    else:
        complete_score(task.goal, table, support, points, score, order, card, task.stop)
    return card


@kernel
def polished(task: Task, table: Table, support: Ints, starts: Floats) -> Floats:
    """The best of the starting points, then improved by changing one term's points at a time."""
    best, points, choices = no_card(len(support)), np.empty(len(support)), task.choices
    for start in range(len(starts)):
        keep_if_better(completed(task, table, support, starts[start]), best)
    improved = True
    while improved and not task.stop[0]:
        improved = False
        for place in range(len(support)):
            for other in range(len(support)):
                points[other] = best[POINTS + other] if best[OBJECTIVE] < math.inf else starts[0, other]
            now = points[place]
            for index in range(choices.starts[support[place]], choices.starts[support[place] + 1]):
                points[place] = choices.values[index]
                if points[place] != now and (abs(points[place] - now) <= 10 or not points[place]) and not task.stop[0]:
                    improved |= keep_if_better(completed(task, table, support, points), best)
    return best
