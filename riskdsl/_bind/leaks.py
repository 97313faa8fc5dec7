"""Finds features that give the outcome away."""

import re

import numpy as np

from riskdsl._bind.cuts import distribution
from riskdsl._bind.identifiers import words_of
from riskdsl._bind.outcomes.yes_no import is_two_valued
from riskdsl._ir.arrays import Floats
from riskdsl._ir.values import Values

_FEWEST_ROWS = 20
_ROWS_FOR_EACH_LEVEL = 10
_CORRELATION = 0.995
# A split's separation is its sensitivity + specificity - 1.
_SEPARATION = 0.95
# A good test errs both ways. What follows from the outcome errs one way only, so less is suspect there.
_ONE_SIDED_SEPARATION = 0.9
# The share of a class that slips of entry may put on the wrong side.
_STRAYS = 0.001
# Rows that should have had this many events have none by chance, or by a strong effect, next to never.
_EVENTS_LACKING = 10
_UNIT = "(time|days|weeks|months|years)"
_NAMES_A_FOLLOW_UP = re.compile(
    f"time|follow ?up|(fu|follow ?up|surv|survival|os|pfs|rfs) ?{_UNIT}|{_UNIT} to (death|event)"
)


def is_follow_up(name: str, values: Values, y: Floats) -> bool:
    """Whether it is named as one, and ends sooner where the event came. A loan's term, say, does not."""
    if values.levels is not None or not _NAMES_A_FOLLOW_UP.fullmatch(words_of(name)) or not is_two_valued(y):
        return False
    with_event, without = (values.numbers[~values.missing & side] for side in (y == 1, y != 1))
    return bool(len(with_event) and len(without) and np.median(with_event) < np.median(without))


def gives_away(values: Values, y: Floats, weight: Floats) -> bool:
    """Whether one split of these values, or being missing, all but tells the outcome."""
    if len(y) < _FEWEST_ROWS or y.min() == y.max():
        return False
    if not is_two_valued(y):
        return _is_in_line_with(values, y)
    yes, no = (_shares(values, np.where(y == outcome, weight, 0.0)) for outcome in (1, 0))
    rarer = min((y == 1).sum(), (y == 0).sum())
    if _is_needed_for_the_event(values, yes, no, y):
        return True
    enough = _FEWEST_ROWS
    if values.levels is None:
        yes, no = _at_each_cut(yes), _at_each_cut(no)
    else:
        needed = (len(yes) - 1) * _ROWS_FOR_EACH_LEVEL
        if len(y) < needed:
            return False
        enough = max(enough, needed)
        sides = np.array([yes > no, yes > _STRAYS, no > _STRAYS])
        yes, no = sides @ yes, sides @ no
    separation = np.abs(yes - no)
    is_one_sided = np.minimum.reduce([yes, no, 1 - yes, 1 - no]) <= _STRAYS
    least = np.where(is_one_sided & (rarer >= enough), _ONE_SIDED_SEPARATION, _SEPARATION)
    return bool((separation >= least).any())


def _is_needed_for_the_event(values: Values, yes: Floats, no: Floats, y: Floats) -> bool:
    """Whether every event has one level, or has a value at all, where the other rows should have had plenty."""
    sides = [(yes[:-1].sum(), no[:-1].sum())]
    if values.levels is not None or len(yes) <= 3:
        sides += zip(yes[:-1], no[:-1], strict=True)
    others = ((1 - of_others) * (y == 0).sum() for of_events, of_others in sides if of_events >= 1 - _STRAYS)
    return any(count * y.mean() >= _EVENTS_LACKING for count in others)


def _is_in_line_with(values: Values, y: Floats) -> bool:
    x, y = values.numbers[~values.missing], y[~values.missing]
    if values.levels is not None or len(x) < _FEWEST_ROWS or np.ptp(x) == 0 or np.ptp(y) == 0:
        return False
    return bool(abs(np.corrcoef(x, y)[0, 1]) >= _CORRELATION)


def _shares(values: Values, weight: Floats) -> Floats:
    """The share of the weight at each value, in rising order, and last where the value is missing."""
    mass = np.append(distribution(values.numbers, weight)[1], weight[values.missing].sum())
    return np.asarray(mass / weight.sum())


def _at_each_cut(shares: Floats) -> Floats:
    """The share below each cut, with missing values on either side."""
    below = np.concatenate([[0], np.cumsum(shares[:-1])])
    return np.concatenate([below, below + shares[-1]])
