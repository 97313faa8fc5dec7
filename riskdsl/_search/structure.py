"""The limits on which terms and points a card may have."""

import numpy as np

from riskdsl._ir.arrays import Floats, Ints
from riskdsl._jit import inner_kernel, kernel
from riskdsl._search.task import Choices


@kernel
def may_hold(choices: Choices, support: Ints, points: Floats, zeros: bool) -> bool:
    """Whether each linear row can still hold. NaN points are open, and may become 0 only with `zeros`."""
    factors = choices.factors
    for row in range(len(choices.limits)):
        total = 0.0
        for place in range(len(support)):
            term, value = support[place], points[place]
            by_point, by_use, by_feature = factors[row, term, 0], factors[row, term, 1], factors[row, term, 2]
            if value != value:
                end = choices.starts[term] if by_point > 0 else choices.starts[term + 1] - 1
                total += by_point * choices.values[end] + (min(by_use, 0.0) if zeros else by_use)
            elif value:
                total += by_point * value + by_use
            counts = by_feature != 0 and _counts(value, by_feature, zeros)
            for other in range(place if counts else 0):
                if choices.feature_of[support[other]] == choices.feature_of[term]:
                    counts &= not _counts(points[other], by_feature, zeros)
            total += by_feature * counts
        if total > choices.limits[row]:
            return False
    return True


@inner_kernel
def _counts(value: float, by_feature: float, zeros: bool) -> bool:
    return value != 0 if value == value else not zeros or by_feature < 0


@kernel
def open_points(count: int) -> Floats:
    points = np.empty(count)
    points[:] = np.nan
    return points


@inner_kernel
def start_at(choices: Choices, term: int, centre: float, cursors: Ints) -> None:
    """Sets two cursors that walk the term's points outward from `centre`."""
    above = choices.starts[term]
    while above < choices.starts[term + 1] and choices.values[above] < centre:
        above += 1
    cursors[0], cursors[1] = above - 1, above


@inner_kernel
def next_points(choices: Choices, term: int, centre: float, cursors: Ints, zeros: bool) -> float:
    """The untried points nearest to `centre`, or NaN."""
    while True:
        has_below, has_above = cursors[0] >= choices.starts[term], cursors[1] < choices.starts[term + 1]
        if not has_below and not has_above:
            return np.nan
        upward = has_above and (
            not has_below or choices.values[cursors[1]] - centre <= centre - choices.values[cursors[0]]
        )
        value = float(choices.values[cursors[int(upward)]])
        cursors[int(upward)] += 1 if upward else -1
        if value or zeros:
            return value
