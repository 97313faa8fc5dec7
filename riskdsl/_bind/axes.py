"""Chooses the bins and grid points of a GAM's shapes from the training rows."""

from typing import Literal, assert_never

import numpy as np

from riskdsl._bind.binning import chosen_cuts
from riskdsl._bind.cuts import Cut, distribution, roundest
from riskdsl._bind.features import Learned
from riskdsl._bind.terms import thresholds
from riskdsl._constraints.context import Evidence
from riskdsl._ir.arrays import Floats, Ints
from riskdsl._ir.model import Axis, Feature

_BINS = 512
_CURVE_POINTS = 100
_PAIR_BINS = 96
_PAIR_POINTS = 24


def _spread_out(mass: Floats, most: int) -> Ints:
    """About `most` gaps between values, with about equal weight between them. Gap i is just below value i."""
    if len(mass) <= most:
        return np.arange(1, len(mass))
    # A common value would otherwise draw many cuts to itself.
    for _ in range(8):
        mass = np.minimum(mass, mass.sum() / most)
    below = np.round(np.cumsum(mass) / mass.sum(), 12)
    return np.unique(np.clip(np.searchsorted(below, np.arange(1, most) / most) + 1, 1, len(mass) - 1))


def _short_midpoints(low: Floats, high: Floats) -> Floats:
    """Numbers with few digits from the middle of each gap: whole ones, where the values are."""
    if (low == np.round(low)).all() and (high == np.round(high)).all():
        return np.array([roundest(*gap, near=(gap[0] + gap[1]) / 2) for gap in zip(low, high, strict=True)])
    with np.errstate(all="ignore"):
        digits = np.clip(np.ceil(-np.log10((high - low) / 5)), -300, 300).astype(np.int64)
    short = np.array(
        [round(middle, places) for middle, places in zip(((low + high) / 2).tolist(), digits.tolist(), strict=True)]
    )
    return np.where((short > low) & (short <= high), short, high)


def _points(distinct: Floats, mass: Floats, most: int) -> Floats:
    if len(distinct) < 2:
        start = float(distinct[0]) if len(distinct) else 0.0
        return np.array([start, start + max(1.0, abs(start))])
    return np.unique(distinct[[0, *_spread_out(mass, most), -1]])


def axes_of(learned: Learned, evidence: Evidence) -> tuple[Axis, Axis]:
    """The axis of the feature's own shape, and a coarser one for pairs that the first can express."""
    feature = learned.feature
    match feature.kind:
        case "categories" | "ordered":
            return (Axis(feature.name, "levels", len(feature.level_groups) + feature.extra_slots),) * 2
        case "binary":
            return (_steps(feature, np.array([0.5])),) * 2
        case "thresholds":
            return (_stated_steps(feature, thresholds(learned, evidence)),) * 2
        case "bins":
            return (_steps(feature, np.array(chosen_cuts(feature, learned.kind, evidence))),) * 2
        case "trees":
            distinct, mass = distribution(evidence.rows.values(feature.expr).numbers, evidence.weight)
            gaps = _spread_out(mass, _BINS)
            edges = _short_midpoints(distinct[gaps - 1], distinct[gaps])
            coarse = edges[_spread_out(np.add.reduceat(mass, [0, *gaps]), _PAIR_BINS) - 1] if len(gaps) else edges
            return _steps(feature, edges), _steps(feature, coarse)
        case "number" | "spline":
            distinct, mass = distribution(evidence.rows.values(feature.expr).numbers, evidence.weight)
            coarse = _points(distinct, mass, _PAIR_POINTS)
            if feature.kind == "number":
                return _joined(feature, "line", coarse[[0, -1]]), _joined(feature, "curve", coarse)
            fine = _points(distinct, mass, max(_CURVE_POINTS, 3 * learned.kind.options.get("knots", 0)))
            return _joined(feature, "curve", np.union1d(coarse, fine)), _joined(feature, "curve", coarse)
        case _:
            assert_never(feature.kind)


def _steps(feature: Feature, edges: Floats, form: Literal["steps", "steps_below"] = "steps") -> Axis:
    return Axis(feature.name, form, len(edges) + 1 + feature.extra_slots, tuple(edges.tolist()))


def _stated_steps(feature: Feature, cuts: list[Cut]) -> Axis:
    if all(test in (">", "<=") for test, _ in cuts):
        return _steps(feature, np.array([cut for _, cut in cuts]), "steps_below")
    return _steps(feature, np.unique([np.nextafter(cut, np.inf) if test in (">", "<=") else cut for test, cut in cuts]))


def _joined(feature: Feature, form: Literal["curve", "line"], points: Floats) -> Axis:
    return Axis(feature.name, form, len(points) + feature.extra_slots, tuple(points.tolist()))
