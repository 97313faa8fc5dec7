"""Chooses thresholds at values that a person would write."""

import math
from decimal import Decimal
from typing import NamedTuple

import numpy as np

from riskdsl._data.table import factorize
from riskdsl._ir.arrays import Floats, Mask
from riskdsl._ir.expr import Comparison, spell_number

Cut = tuple[Comparison, float]

DEFAULT_MOST = 10
# A value that this share of the rows have gets a cut just above it.
_COMMON_SHARE = 0.15
# How far a cut may move to become rounder, as a share of the distance between two cuts.
_LEEWAY = 0.4
# A tail gets a cut where events are this many times as common beyond it, with a deviance that chance does not
# reach among thousands of cuts. To become rounder, the cut may give up a tenth of that deviance.
_TAIL_LIFT = 3.0
_TAIL_DEVIANCE = 25.0
_NEARLY_BEST = 0.9
_TINY = 1e-12


class _Window(NamedTuple):
    """The values that a cut may lie just below."""

    first: int
    last: int
    best: int


def distribution(values: Floats, weight: Floats) -> tuple[Floats, Floats]:
    """The distinct values that are not missing, and the weight of each."""
    codes, distinct = factorize(values + 0.0)  # which makes -0 and 0 one value
    order = np.argsort(distinct)[: np.count_nonzero(~np.isnan(distinct))]
    return distinct[order], np.bincount(codes, weight, len(distinct))[order].astype(np.float64)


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


def automatic(values: Floats, counts: Floats, outcome: Floats, most: int, test: Comparison) -> list[Cut]:
    """At most `most` tests, each of which splits the rows in its own way."""
    distinct, mass = distribution(values, counts)
    found = _spread_cuts(distinct, mass, most, test)
    if found and len(distinct) - 1 > most:
        events = distribution(values, counts * _is_unusual(outcome, counts))[1]
        windows = _tail_windows(mass, events, min(found), max(found))[: (most + 1) // 2]
        if tails := dict(_cut_in(distinct, window, test) for window in windows):
            found = _spread_cuts(distinct, mass, most - len(tails), test) | tails
    return [found[gap] for gap in sorted(found)]


def spread_evenly(distinct: Floats, mass: Floats, most: int) -> list[float]:
    """At most `most` round cuts, each closed below, with about as many rows between each two."""
    found = _spread_cuts(distinct, mass, most, ">=")
    return [
        cut if test == ">=" else _cut_in(distinct, _Window(gap, gap, gap), ">=")[1][1]
        for gap, (test, cut) in sorted(found.items())
    ]


def _spread_cuts(distinct: Floats, mass: Floats, most: int, test: Comparison) -> dict[int, Cut]:
    """Tests by their gap, with about as many rows between each two. Gap i is just below value i."""
    share = mass / mass.sum() if len(mass) else mass
    found: dict[int, Cut] = {}
    # Where every value is common, none stands out.
    is_common = (share >= _COMMON_SHARE) & (bool(share[share < _COMMON_SHARE].sum()) or len(distinct) - 1 <= most)
    for index in sorted(np.flatnonzero(is_common[:-1]), key=lambda place: -share[place])[:most]:
        gap, value = int(index) + 1, float(distinct[index])
        in_gap = _cut_in(distinct, _Window(gap, gap, gap), test)[1]
        counts_up = test in (">=", "<") and distinct[gap] == value + 1 and value.is_integer()
        is_rounder = len(spell_number(in_gap[1])) < len(spell_number(value))
        found[gap] = in_gap if counts_up or is_rounder else (">" if ">" in test else "<=", value)
    for window in _windows(share, most - len(found), len(distinct) - 1 <= most):
        found.setdefault(*_cut_in(distinct, window, test))
    return found


def _cut_in(distinct: Floats, window: _Window, test: Comparison) -> tuple[int, Cut]:
    """The roundest test in the window, with its gap."""
    low, high = float(distinct[window.first - 1]), float(distinct[window.last])
    if test in (">", "<="):  # a value on the cut goes below it
        cut = -roundest(-high, -low, -float(distinct[window.best - 1])) + 0.0
        return int(np.searchsorted(distinct, cut, "right")), (test, cut)
    cut = roundest(low, high, float(distinct[window.best]))
    return int(np.searchsorted(distinct, cut)), (test, cut)


def _is_unusual(outcome: Floats, counts: Floats) -> Mask:
    """The rarer class or, of counts, those above the usual one."""
    return np.asarray(outcome != median(outcome, counts))


def _tail_windows(mass: Floats, events: Floats, lowest: int, highest: int) -> list[_Window]:
    """Where events gather at the far end of the values beyond the outer gaps. The plainest comes first."""
    found = []
    for start, stop, outward in ((0, lowest, -1), (highest, len(mass), 1)):
        rows, cases = np.cumsum(mass[start:stop]), np.cumsum(events[start:stop])
        below, above = (cases[:-1], rows[:-1]), (cases[-1] - cases[:-1], rows[-1] - rows[:-1])
        inner, outer = (below, above)[::outward]
        deviance = 2 * (_log_likelihood(*below) + _log_likelihood(*above) - _log_likelihood(cases[-1:], rows[-1:]))
        deviance[outer[0] * inner[1] <= _TAIL_LIFT * inner[0] * outer[1]] = 0
        if (most := deviance.max(initial=0)) >= _TAIL_DEVIANCE:
            near = start + 1 + np.flatnonzero(deviance >= _NEARLY_BEST * most)
            found.append((most, _Window(int(near[0]), int(near[-1]), start + 1 + int(deviance.argmax()))))
    return [window for _, window in sorted(found, reverse=True)]


def _log_likelihood(events: Floats, rows: Floats) -> Floats:
    """Of the rows at their own rate."""
    rate = np.clip(events / np.maximum(rows, _TINY), _TINY, 1 - _TINY)
    return np.asarray(events * np.log(rate) + (rows - events) * np.log1p(-rate))


def _windows(share: Floats, count: int, every_gap: bool) -> list[_Window]:
    if every_gap:
        return [_Window(gap, gap, gap) for gap in range(1, len(share))]
    # A common value would otherwise draw several cuts to itself.
    others = share[share < _COMMON_SHARE].sum()
    spread = np.where(share >= _COMMON_SHARE, np.minimum(share, _COMMON_SHARE * others), share) if others else share
    below = np.round(np.cumsum(spread)[:-1] / spread.sum(), 12)
    targets = np.arange(1, count + 1)[:, None] + np.array([-_LEEWAY, _LEEWAY, 0])
    return [_Window(*(1 + int(np.abs(below - target / (count + 1)).argmin()) for target in row)) for row in targets]
