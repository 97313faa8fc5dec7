"""Bins and pooled levels: the cuts on offer, and the groups."""

import math

import numpy as np

from riskdsl._bind import cuts
from riskdsl._constraints.bins import SHARE_SLACK
from riskdsl._constraints.context import Evidence
from riskdsl._ir import limits
from riskdsl._ir.arrays import Floats, Ints
from riskdsl._ir.expr import Scalar
from riskdsl._ir.model import Feature
from riskdsl._ir.spec import Form

_DEFAULT_MOST_BINS = 6
_DEFAULT_LEAST_SHARE = 0.05
# Cuts are offered at about every twentieth of the rows, or more widely where each bin would have so few of the rarer
# outcome that the best cuts would be the luckiest.
_MOST_CUTS = 19
_EVENTS_A_CUT = 100
# Of this many finer cuts, those are offered too at which the outcome plainly changes.
_FINE_CUTS = 39
_PLAIN_CHI_SQUARE = 6.0
# A level's rate is ranked as if it had this many more rows at the overall rate.
_PRIOR_ROWS = 20
# Ranking more levels than this by their outcomes makes a large difference out of none.
_FEW_LEVELS = 4


def bin_limits(kind: Form) -> tuple[int, float]:
    """The most bins of an automatic `bins`, and the least share of the rows in each."""
    return kind.options.get("max", _DEFAULT_MOST_BINS), kind.options.get("least", _DEFAULT_LEAST_SHARE)


def offered_cuts(feature: Feature, kind: Form, evidence: Evidence) -> list[float]:
    """Those that were listed, or else round ones that leave enough rows on both sides."""
    if feature.cuts:
        return list(feature.cuts)
    most, least_share = bin_limits(kind)
    counts, y = evidence.counts, evidence.outcomes.severity
    distinct, mass = cuts.distribution(evidence.rows.values(feature.expr).numbers, counts)
    events = min(counts[y != side].sum() for side in (y.min(), y.max()))
    least = least_share * counts.sum() * SHARE_SLACK
    coarse, fine = (
        [
            cut
            for cut in cuts.spread_evenly(distinct, mass, count)
            if min(mass[distinct < cut].sum(), mass[distinct >= cut].sum()) >= least
        ]
        for count in (max(most - 1, min(_MOST_CUTS, int(events / _EVENTS_A_CUT))), _FINE_CUTS)
    )
    return sorted({*coarse, *_best_cuts(fine, feature, kind, evidence, _PLAIN_CHI_SQUARE * variance(evidence))})


def chosen_cuts(feature: Feature, kind: Form, evidence: Evidence) -> list[float]:
    """For a GAM, which has no solver to choose among the offered cuts."""
    return list(feature.cuts) or _best_cuts(offered_cuts(feature, kind, evidence), feature, kind, evidence)


def _best_cuts(among: list[float], feature: Feature, kind: Form, evidence: Evidence, price: float = 0.0) -> list[float]:
    """Those that best tell the outcome apart by this feature alone. Each must save `price` of the squared error."""
    if not among:
        return []
    values, (most, least_share) = evidence.rows.values(feature.expr), bin_limits(kind)
    slot = np.where(values.missing, -1, np.searchsorted(among, values.numbers, side="right"))
    starts = _best_runs(*totals(slot, len(among) + 1, evidence), most, least_share * evidence.counts.sum(), price)
    return [among[start - 1] for start in starts[1:]]


def variance(evidence: Evidence) -> float:
    outcomes = evidence.outcomes
    return outcomes.mean((outcomes.excess - outcomes.mean(outcomes.excess)) ** 2)


def pooled_levels(feature: Feature, kind: Form, evidence: Evidence) -> tuple[tuple[Scalar, ...], ...]:
    """Groups of levels with like outcomes, from the lowest. Many levels that differ by chance alone are one group."""
    if not feature.levels:
        return ()
    slot = np.nan_to_num(evidence.rows.values(feature.expr).position(feature.levels), nan=-1).astype(np.int64)
    rows, events = totals(slot, len(feature.levels), evidence)
    if len(rows) > _FEW_LEVELS and not differ_plainly(rows, events, evidence):
        return (feature.levels,)
    rates = (events + _PRIOR_ROWS * events.sum() / rows.sum()) / (rows + _PRIOR_ROWS)
    order, least = np.argsort(rates, kind="stable"), kind.options.get("least", 0.0) * evidence.counts.sum()
    starts = _best_runs(rows[order], (rates * rows)[order], kind.options.get("max", limits.BINS), least)
    return tuple(tuple(feature.levels[place] for place in sorted(run)) for run in np.split(order, starts[1:]))


def differ_plainly(rows: Floats, events: Floats, evidence: Evidence) -> bool:
    """By Akaike's criterion, which asks for twice the chi-square that chance gives."""
    rows, events = rows[rows > 0], events[rows > 0]
    return float(rows @ (events / rows - events.sum() / rows.sum()) ** 2) > 2 * (len(rows) - 1) * variance(evidence)


def totals(slot: Ints, count: int, evidence: Evidence) -> tuple[Floats, Floats]:
    """Each slot's rows and sum of outcomes. Slot -1 is none."""
    rows, events = (
        np.bincount(slot + 1, amounts, count + 1)[1:].astype(np.float64)
        for amounts in (evidence.counts, evidence.counts * evidence.outcomes.excess)
    )
    return rows, events


def _best_runs(rows: Floats, events: Floats, most: int, least_rows: float, price: float = 0.0) -> list[int]:
    """The starts of at most `most` runs of slots whose means have the least squared error, by dynamic programming."""
    count, about_mean = len(rows), events - rows * events.sum() / rows.sum()
    size, total = (
        np.subtract.outer(*[np.cumsum([0, *amounts])] * 2).T for amounts in (rows, about_mean)
    )  # by start and end
    is_allowed = (size > 0) & (size >= least_rows * SHARE_SLACK)
    gain = np.where(is_allowed, total**2 / np.where(is_allowed, size, 1), -math.inf)
    best, last_starts, chosen = gain[0], [np.zeros(count + 1, dtype=np.int64)], [0]
    most_gain = best[count]
    for _ in range(min(most, count) - 1):
        options = best[:, None] + gain - price
        best = options.max(axis=0)
        last_starts.append(options.argmax(axis=0))
        if best[count] > max(most_gain, 0) / SHARE_SLACK:
            most_gain, chosen = best[count], [count]
            for starts in reversed(last_starts):
                chosen.insert(0, int(starts[chosen[0]]))
            chosen.pop()
    return chosen
