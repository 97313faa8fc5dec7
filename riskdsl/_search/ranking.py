"""The one order of cards, which makes the result the same for any loss and any number of threads.

A card ranks by its objective in quanta, a rule's errors, its number of terms, and its total points. Equal ranks go to
the earlier terms. Python and kernels both call these functions.
"""

import math
from typing import NamedTuple

import numpy as np

from riskdsl._ir.arrays import Floats, Record, Records, record_type
from riskdsl._jit import for_kernels
from riskdsl._search.task import Goal

SUMMARY = record_type("quanta", "mistakes", "terms", "magnitude", "objective", "intercept", "slope", "cut")
Rank = tuple[float, float, float, float]
# Added to the total points for each negative term, so that `male +1` wins over `female -1`.
NEGATIVE_TERM = 2.0**-14
# In quanta. Without an incumbent, a ceiling just above the worst cost lets prices prove that no rule exists.
_PAST_ANY_ROUNDING = 1000


class Draft(NamedTuple):
    """A card on some terms, as kernels fill it. With an infinite objective it is no card, but may be a rank to beat."""

    summary: Records  # one
    points: Floats


@for_kernels
def no_card(terms: int) -> Draft:
    summary: Records = np.zeros(1, SUMMARY)
    summary[0].quanta = summary[0].objective = math.inf
    return Draft(summary, np.zeros(terms))


@for_kernels
def rank_of(card: Record) -> Rank:
    return card.quanta, card.mistakes, card.terms, card.magnitude


@for_kernels
def magnitude_of(points: float) -> float:
    return points if points >= 0 else NEGATIVE_TERM - points


@for_kernels
def set_points(goal: Goal, points: Floats, draft: Draft) -> None:
    """Gives a draft, whose objective is still its loss, its points, its penalty and its rank."""
    card = draft.summary[0]
    card.terms = card.magnitude = 0.0
    for place in range(len(points)):
        draft.points[place] = points[place]
        card.terms += points[place] != 0
        card.magnitude += magnitude_of(points[place])
    card.objective += goal.penalty * card.terms
    card.quanta = np.floor(card.objective / goal.quantum + 0.5)


@for_kernels
def keep_if_better(draft: Draft, best: Draft) -> bool:
    rank, rank_to_beat = rank_of(draft.summary[0]), rank_of(best.summary[0])
    is_better = rank < rank_to_beat
    if rank == rank_to_beat:
        place = 0
        while place < len(draft.points) and draft.points[place] == best.points[place]:
            place += 1
        has_more_points = place < len(draft.points) and draft.points[place] > best.points[place]
        is_better = has_more_points or best.summary[0].objective == math.inf
    if not is_better or draft.summary[0].objective == math.inf:
        return False
    best.summary[0] = draft.summary[0]
    for place in range(len(draft.points)):
        best.points[place] = draft.points[place]
    return True


@for_kernels
def ceiling_for(goal: Goal, incumbent: Draft, terms: float, magnitude: float) -> float:
    """The loss that a card with at least these terms and total points must stay under to rival the incumbent."""
    card = incumbent.summary[0]
    loses_ties = goal.size_breaks_ties and (terms > card.terms or (terms == card.terms and magnitude > card.magnitude))
    ceiling = (card.quanta + (-0.5 if loses_ties else 0.5)) * goal.quantum - goal.penalty * terms
    return float(min(ceiling, goal.worst_cost + _PAST_ANY_ROUNDING * goal.quantum) if goal.is_rule else ceiling)
