"""The linear rows over points and used-flags, and each term's allowed points.

A row can still hold if the least that the chosen terms add to it, and the least that any terms yet to be chosen add,
are within its limit.
"""

from typing import NamedTuple

import numpy as np

from riskdsl._ir.arrays import Array, Floats, Ints, Record, record_type
from riskdsl._jit import inner_kernel, kernel
from riskdsl._search.task import Choices

# `count` terms are yet to be chosen among the candidates from `start` to before `stop`.
RUN = record_type(whole=("start", "stop", "count"))
# Where a walk outward through a term's points has got to, as indices into `Choices.values`.
CURSOR = record_type("centre", whole=("below", "above"))


class Chosen(NamedTuple):
    """Points that are NaN are still open."""

    terms: Ints
    points: Floats
    open_may_be_zero: bool


@inner_kernel
def points_range(choices: Choices, term: int) -> tuple[float, float]:
    return choices.values[choices.starts[term]], choices.values[choices.starts[term + 1] - 1]


@inner_kernel
def _least_by_points(choices: Choices, row: int, term: int) -> float:
    low, high = points_range(choices, term)
    factor: float = choices.factors[row, term].per_point
    return factor * (low if factor > 0 else high)


@inner_kernel
def _uses_feature(choices: Choices, row: int, chosen: Chosen, before: int, term: int) -> bool:
    """Whether one of the first chosen terms is of this term's feature, and is used where that suits the row best."""
    may_skip = chosen.open_may_be_zero and choices.factors[row, term].for_feature > 0
    for place in range(before):
        points = chosen.points[place]
        is_used = not may_skip if np.isnan(points) else points != 0
        if is_used and choices.feature_of[chosen.terms[place]] == choices.feature_of[term]:
            return True
    return False


@inner_kernel
def _least_of_chosen(choices: Choices, row: int, chosen: Chosen) -> float:
    total = 0.0
    for place in range(len(chosen.terms)):
        term, points = chosen.terms[place], chosen.points[place]
        factors = choices.factors[row, term]
        if np.isnan(points):
            total += _least_by_points(choices, row, term)
            total += min(factors.for_use, 0.0) if chosen.open_may_be_zero else factors.for_use
        elif points:
            total += factors.per_point * points + factors.for_use
        if factors.for_feature and not _uses_feature(choices, row, chosen, place, term):
            total += factors.for_feature * _uses_feature(choices, row, chosen, place + 1, term)
    return total


@inner_kernel
def _least_of_runs(choices: Choices, row: int, chosen: Chosen, candidates: Ints, runs: Array) -> float:
    total = 0.0
    for index in range(len(runs)):
        run = runs[index]
        least_by_term = least_by_feature = np.inf
        feature, has_several = choices.feature_of[candidates[run.start]], False
        for term in candidates[run.start : run.stop]:
            factors = choices.factors[row, term]
            least_by_term = min(least_by_term, _least_by_points(choices, row, term) + factors.for_use)
            has_several |= choices.feature_of[term] != feature
            is_new = factors.for_feature != 0 and not _uses_feature(choices, row, chosen, len(chosen.terms), term)
            if is_new and index:
                is_new = choices.feature_of[candidates[runs[index - 1].start]] != choices.feature_of[term]
            least_by_feature = min(least_by_feature, factors.for_feature * is_new)
        total += run.count * least_by_term + least_by_feature * (
            run.count if has_several and least_by_feature < 0 else 1
        )
    return total


@kernel
def excess(choices: Choices, chosen: Chosen, candidates: Ints, runs: Array) -> float:
    """By how much, in sum, the rows must pass their limits.

    Where a feature is in several runs, they follow each other and hold no other feature.
    """
    total = 0.0
    for row in range(choices.turn_starts[0]):
        least = _least_of_chosen(choices, row, chosen) + _least_of_runs(choices, row, chosen, candidates, runs)
        total += max(least - choices.limits[row], 0.0)
    return total


@kernel
def may_hold(choices: Choices, chosen: Chosen) -> bool:
    """With no further terms."""
    for row in range(choices.turn_starts[0]):
        if _least_of_chosen(choices, row, chosen) > choices.limits[row]:
            return False
    for turn in range(len(choices.turn_starts) - 1):
        has_risen = False
        for rise in range(choices.turn_starts[turn], choices.turn_starts[turn + 1], 2):
            if has_risen and _least_of_chosen(choices, rise + 1, chosen) > 0:
                return False
            has_risen |= _least_of_chosen(choices, rise, chosen) > 0
    return True


@kernel
def excess_with_each(choices: Choices, chosen: Chosen) -> Floats:
    """`excess` with each term in turn as the one further term."""
    found, candidates, runs = np.empty(len(choices.feature_of)), np.empty(1, np.int64), np.zeros(1, RUN)
    runs[0].stop = runs[0].count = 1
    for term in range(len(found)):
        candidates[0] = term
        found[term] = excess(choices, chosen, candidates, runs)
    return found


@kernel
def open_points(count: int) -> Floats:
    points = np.empty(count)
    for place in range(count):
        points[place] = np.nan
    return points


@inner_kernel
def start_at(choices: Choices, term: int, centre: float, cursor: Record) -> None:
    cursor.centre = centre
    cursor.above = choices.starts[term]
    while cursor.above < choices.starts[term + 1] and choices.values[cursor.above] < centre:
        cursor.above += 1
    cursor.below = cursor.above - 1


@inner_kernel
def skip_beyond(choices: Choices, term: int, points: float, cursor: Record) -> None:
    """Ends the walk on the side of the centre where these points are."""
    if points >= cursor.centre:
        cursor.above = choices.starts[term + 1]
    else:
        cursor.below = -1


@inner_kernel
def next_points(choices: Choices, term: int, cursor: Record, with_zero: bool) -> float:
    """The untried points nearest to the cursor's centre, or NaN."""
    while True:
        below = choices.values[cursor.below] if cursor.below >= choices.starts[term] else -np.inf
        above = choices.values[cursor.above] if cursor.above < choices.starts[term + 1] else np.inf
        if below == -np.inf and above == np.inf:
            return np.nan
        if above - cursor.centre <= cursor.centre - below:
            points = above
            cursor.above += 1
        else:
            points = below
            cursor.below -= 1
        if points or with_zero:
            return float(points)
