"""What the walk and the heuristic ask about sets of terms, as compiled loops."""

import math

import numpy as np

from riskdsl._ir.arrays import Array, Floats, Ints, record_type
from riskdsl._jit import kernel
from riskdsl._search import logistic
from riskdsl._search.logistic import dot, relax
from riskdsl._search.scores import FIRST_OPEN, OFFSET, box_for, columns_for
from riskdsl._search.structure import Chosen, may_hold, open_points
from riskdsl._search.table import Table, copy_term, counting
from riskdsl._search.task import NEGATIVE, POSITIVE, Rows, Task
from riskdsl._search.tolerances import ANY_SLACK, LEAST_NEW_CURVATURE, STEERING_SLACK, TINY

UNLIMITED = 2**62
# What a term last did to the offset, and its own coefficient. They change little from set to set.
WARM_START = record_type("offset", "coefficient")


def relaxed(
    task: Task, table: Table, support: Ints, theta: Floats, ceiling: float, slack: float
) -> tuple[float, float]:
    """The dual bound and the loss of real coefficients on these terms."""
    x, box = columns_for(table.x, counting(len(support))), box_for(task.goal, task.choices, support)
    return relax(x, table.sums[POSITIVE], table.sums[NEGATIVE], box, theta, ceiling, slack, task.stop)


@kernel
def _row_columns(rows: Rows, support: Ints) -> Floats:
    """The columns of a relaxation on the rows themselves."""
    x = np.zeros((FIRST_OPEN + len(support), len(rows.weight)))
    for row in range(len(rows.weight)):
        x[OFFSET, row] = 1.0
    for place in range(len(support)):
        copy_term(rows, support[place], x[FIRST_OPEN + place])
    return x


@kernel
def sift_by_rows(task: Task, prefix: Ints, terms: Ints, ceiling: float, warm_starts: Array, kept: Ints) -> int:
    """Writes the sets of the prefix and one more term whose relaxation may stay under the ceiling, and counts them."""
    size, found = len(prefix), 0
    support = np.zeros(size + 1, dtype=np.int64)
    start, theta = np.zeros(FIRST_OPEN + size + 1), np.empty(FIRST_OPEN + size + 1)
    for place in range(size):
        support[place] = prefix[place]
        start[OFFSET] += warm_starts[prefix[place]].offset
        start[FIRST_OPEN + place] = warm_starts[prefix[place]].coefficient
    chosen = Chosen(support, open_points(size + 1), False)
    x, positive, negative = _row_columns(task.rows, support), task.rows.positive, task.rows.negative
    relax(
        x, positive, negative, box_for(task.goal, task.choices, prefix), start[:-1], math.inf, STEERING_SLACK, task.stop
    )
    for term in terms:
        support[size] = term
        if task.stop[0] or not may_hold(task.choices, chosen):
            continue
        copy_term(task.rows, term, x[-1])
        for index in range(len(theta)):
            theta[index] = start[index]
        theta[OFFSET] += warm_starts[term].offset
        theta[-1] = warm_starts[term].coefficient
        box = box_for(task.goal, task.choices, support)
        bound, _ = relax(x, positive, negative, box, theta, ceiling, ANY_SLACK, task.stop)
        warm_starts[term].offset = theta[OFFSET] - start[OFFSET]
        warm_starts[term].coefficient = theta[-1]
        if bound < ceiling:
            for place in range(size + 1):
                kept[found, place] = support[place]
            found += 1
    return found


@kernel
def score_statistics(rows: Rows, support: Ints, theta: Floats, stop: Ints) -> Floats:
    """For each term, Rao's score statistic beside the fit `theta`: the signed root of twice the loss it would save."""
    x = _row_columns(rows, support)
    size, count = x.shape
    at, newton = logistic.at_cells(count), logistic.newton_for(size)
    logistic.loss_at(x, rows.positive, rows.negative, theta, at)
    logistic.derivatives(x, at, newton)
    for index in range(size):
        newton.free[index] = index
    logistic.factorise(newton, size)
    values, overlap, statistics = np.empty(count), np.empty(size), np.zeros(len(rows.slot))
    for term in range(len(statistics)):
        if stop[0]:
            break
        copy_term(rows, term, values)
        for row in range(count):
            at.scratch[row] = values[row] * at.curvature[row]
        for index in range(size):
            overlap[index] = newton.direction[index] = dot(at.scratch, x[index])
        logistic.solve(newton, size)
        own = dot(at.scratch, values)
        new = max(own - dot(overlap, newton.direction), LEAST_NEW_CURVATURE * own)
        statistics[term] = -dot(values, at.gradient) / math.sqrt(new + TINY)
    return statistics
