"""Cards from given points, and a local search that changes one term's points at a time."""

import math
from collections.abc import Callable

import numpy as np

from riskdsl._ir.arrays import Floats, Ints
from riskdsl._search.complete import complete_rule, complete_score
from riskdsl._search.ranking import Draft, keep_if_better, no_card
from riskdsl._search.structure import Chosen, may_hold
from riskdsl._search.table import Table
from riskdsl._search.task import Task

# In points. A wide range is searched a stretch at a time.
_LONGEST_MOVE = 10


def completer(task: Task, table: Table, support: Ints, card: Draft) -> Callable[[Floats], bool]:
    """Fills the draft with the best card that has the given points. False if there is none."""
    by_score, objective = np.arange(table.x.shape[1]), card.summary["objective"]

    def complete(points: Floats) -> bool:
        if not may_hold(task.choices, Chosen(support, points, True)):
            return False
        if task.goal.is_rule:
            complete_rule(task.goal, table, points, points @ table.x, by_score, card)
        else:
            complete_score(task.goal, table, support, points, points @ table.x, by_score, math.inf, card, task.stop)
        return bool(objective[0] < math.inf)

    return complete


def polished(task: Task, table: Table, support: Ints, starts: Floats) -> Draft:
    """The best of the starting points, then improved."""
    card, best, choices = no_card(len(support)), no_card(len(support)), task.choices
    complete, tried = completer(task, table, support, card), set[bytes]()
    # Records are slow to read outside a kernel, so most cards are turned away by one field.
    quanta, least_quanta = card.summary["quanta"], best.summary["quanta"]

    def is_kept(points: Floats) -> bool:
        if (key := points.tobytes()) in tried:
            return False
        tried.add(key)
        return complete(points) and bool(quanta[0] <= least_quanta[0]) and keep_if_better(card, best)

    for start in np.unique(starts, axis=0):
        if not task.stop[0]:
            is_kept(start)
    has_improved = True
    while has_improved:
        has_improved = False
        for place, term in enumerate(support.tolist()):
            points = (best.points if best.summary[0].objective < math.inf else starts[0]).copy()
            now = points[place]
            for value in choices.values[choices.starts[term] : choices.starts[term + 1]].tolist():
                if task.stop[0]:
                    return best
                if value != now and (abs(value - now) <= _LONGEST_MOVE or not value):
                    points[place] = value
                    has_improved |= is_kept(points)
    return best
