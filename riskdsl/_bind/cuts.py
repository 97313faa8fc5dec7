"""Chooses thresholds at values that a person would write."""

import math
from decimal import Decimal

import numpy as np

from riskdsl._ir.arrays import Floats

DEFAULT_MOST = 10
# A value that this share of the rows have gets a cut just above it.
_COMMON_SHARE = 0.15
# How far a cut may move to become rounder, as a share of the distance between two cuts.
_LEEWAY = 0.4


def distribution(values: Floats, weight: Floats) -> tuple[Floats, Floats]:
    """The distinct values that are not missing, and the weight of each."""
    known = ~np.isnan(values)
    distinct = np.unique(values[known])
    mass = np.bincount(np.searchsorted(distinct, values[known]), weight[known], len(distinct))
    return distinct, mass.astype(np.float64)


def median(values: Floats, weight: Floats) -> float:
    distinct, mass = distribution(values, weight)
    below = np.cumsum(mass) / mass.sum()
    lower, upper = np.searchsorted(below, [0.5 - 1e-12, 0.5 + 1e-12])
    return float((Decimal(str(distinct[lower])) + Decimal(str(distinct[upper]))) / 2)


def roundest(low: float, high: float, near: float) -> float:
    """The number with the fewest digits in low < x <= high, and of those the nearest to `near`."""
    if low < 0 <= high:
        return 0.0
    top = math.floor(math.log10(max(abs(low), abs(high))))
    for exponent in range(top, top - 16, -1):
        for unit in (Decimal(1).scaleb(exponent), Decimal(5).scaleb(exponent - 1)):
            below = math.floor(Decimal(near) / unit)
            inside = [x for x in (float(unit * below), float(unit * (below + 1))) if low < x <= high]
            if inside:
                return min(inside, key=lambda x: abs(x - near))
    return high


def automatic(values: Floats, weight: Floats, most: int, test: str) -> list[tuple[str, float]]:
    """At most `most` tests, each of which splits the rows in its own way."""
    distinct, mass = distribution(values, weight)
    share = mass / mass.sum() if len(mass) else mass
    # With `>` and `<=`, a value on the cut goes below it.
    closed_below = test in (">", "<=")
    found: dict[int, tuple[str, float]] = {}
    for index in sorted(np.flatnonzero(share[:-1] >= _COMMON_SHARE), key=lambda each: -share[each])[:most]:
        value, above = float(distinct[index]), float(distinct[index + 1])
        counts_up = not closed_below and above == value + 1 and value.is_integer()
        found[int(index) + 1] = (test, above) if counts_up else (">" if ">" in test else "<=", value)
    for first, last, middle in _windows(share, most - len(found), len(distinct) - 1 <= most):
        low, high = float(distinct[first - 1]), float(distinct[last])
        if closed_below:
            cut = -roundest(-high, -low, -float(distinct[middle - 1])) + 0.0
        else:
            cut = roundest(low, high, float(distinct[middle]))
        found.setdefault(int(np.searchsorted(distinct, cut, "right" if closed_below else "left")), (test, cut))
    return [found[place] for place in sorted(found)]


def _windows(share: Floats, count: int, every_gap: bool) -> list[tuple[int, int, int]]:
    """For each cut, the first, last and best of the values that it may lie just below."""
    if every_gap:
        return [(gap, gap, gap) for gap in range(1, len(share))]
    # A common value would otherwise draw several cuts to itself.
    spread = np.where(
        share >= _COMMON_SHARE, np.minimum(share, _COMMON_SHARE * share[share < _COMMON_SHARE].sum()), share
    )
    below = np.round(np.cumsum(spread)[:-1] / spread.sum(), 12)
    targets = np.arange(1, count + 1)[:, None] + np.array([-_LEEWAY, _LEEWAY, 0])
    return [
        (first, last, middle)
        for first, last, middle in (
            [1 + int(np.abs(below - each / (count + 1)).argmin()) for each in row] for row in targets
        )
    ]
