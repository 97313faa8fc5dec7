"""Harrell's C-index, without going through the pairs."""

import numpy as np

from riskdsl._ir.arrays import Floats, Ints
from riskdsl._ir.outcomes import Outcomes


def _pairs(group: Ints, place: Ints, first: Floats, second: Floats) -> float:
    """The sum of first[i] * second[j] over the pairs in one group where j has the later place."""
    width = int(place.max()) + 1
    key = group * width + place
    order = np.argsort(key)
    key, so_far = key[order], np.append(0.0, second[order].cumsum())
    later = so_far[np.searchsorted(key, (key // width + 1) * width)] - so_far[np.searchsorted(key, key, side="right")]
    return float(first[order] @ later)


def _order_of_outcomes(outcomes: Outcomes) -> tuple[Ints, Floats]:
    """Each row's place, the worst first, and its weight as the worse of a pair."""
    if outcomes.grade is not None:
        return outcomes.grade.max() - outcomes.grade, outcomes.weight
    # A row that left at the time of an event has outlasted it, and one with a competing event outlasts them all.
    place = 2 * outcomes.follow_up.slot + ~outcomes.positive
    return np.where(outcomes.positive | outcomes.censored, place, place.max()), outcomes.weight * outcomes.y


def concordance(outcomes: Outcomes, level: Ints) -> float | None:
    """Of the pairs in which one row is known to have fared worse, the share where it has the higher level.

    Equal levels count half.
    """
    weight, (place, events) = outcomes.weight, _order_of_outcomes(outcomes)
    if not (comparable := _pairs(np.zeros_like(level), place, events, weight)):
        return None
    concordant = _pairs(level, place, events, weight) / 2
    for bit in range(int(level.max()).bit_length()):  # each pair of levels has one highest bit in which they differ
        is_higher = level >> bit & 1
        concordant += _pairs(level >> (bit + 1), place, events * is_higher, weight * (1 - is_higher))
    return concordant / comparable
