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


def completer(task: Task, table: Table, support: Ints) -> Callable[[Floats], Draft]:
    """From points to their best card, which has an infinite objective if there is none."""
    by_score = np.arange(table.x.shape[1])

    def completed(points: Floats) -> Draft:
        card = no_card(len(support))
        if may_hold(task.choices, Chosen(support, points, True)):
            if task.goal.is_rule:
                complete_rule(task.goal, table, points, points @ table.x, by_score, card)
            else:
                complete_score(task.goal, table, support, points, points @ table.x, by_score, math.inf, card, task.stop)
        return card

    return completed


def polished(task: Task, table: Table, support: Ints, starts: Floats) -> Draft:
    """The best of the starting points, then improved."""
    completed, best, choices = completer(task, table, support), no_card(len(support)), task.choices
    for start in np.unique(starts, axis=0):
        if not task.stop[0]:
            keep_if_better(completed(start), best)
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
                    has_improved |= keep_if_better(completed(points), best)
    return best
