"""A card as the table that credit modellers exchange: a row for each bin, with its training rows."""

import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from riskdsl._ir.model import Feature, Model
from riskdsl._scoring.bins import EACH_UNIT, MISSING, UNSEEN, card_bins, lists_missing


class Row(NamedTuple):
    """A figure that is not known is NaN."""

    feature: str
    bin: str
    weight: float
    event_rate: float
    woe: float
    points: float


def _figures(count: float, events: float, model: Model) -> tuple[float, float, float]:
    """The weight of evidence is the log of a bin's share of all non-events over its share of all events."""
    everyone = model.training.score_profile
    if everyone is None:
        return math.nan, math.nan, math.nan
    if model.horizons:  # a share of events says little where some rows left early
        return count, math.nan, math.nan
    all_rows, all_events = sum(everyone.weight), sum(everyone.events)
    is_mixed = 0 < events < count
    woe = math.log((count - events) / (all_rows - all_events) * all_events / events) if is_mixed else math.nan
    return count, events / count if count else math.nan, round(woe, 12) + 0.0


def _rows(feature: Feature, model: Model) -> Iterator[Row]:
    bins = card_bins(model, feature)
    sums = np.zeros((2, len(bins)))
    for profile in (each for each in model.training.profiles if each.axis.feature == feature.name):
        sums = np.array([profile.weight, profile.events])
        if bins[0][0] == EACH_UNIT:
            sums = np.column_stack([sums[:, : -feature.extra_slots].sum(axis=1), sums[:, -feature.extra_slots :]])
    for (each, points), (count, events) in zip(bins, sums.T.tolist(), strict=False):
        if each != UNSEEN and (each.unmarked != MISSING or lists_missing(feature)):
            label, shown = each.label + " (neutral)" * each.is_neutral, model.points_sign * points
            yield Row(feature.name, label, *_figures(count, events, model), math.nan if each.is_unscored else shown)


def scorecard_rows(model: Model) -> list[Row]:
    rows = [row for feature in model.features for row in _rows(feature, model)]
    if model.base_points is not None:
        everyone = model.training.score_profile
        totals = (sum(everyone.weight), sum(everyone.events)) if everyone else (0.0, 0.0)
        rows.insert(0, Row("(base points)", "everyone", *_figures(*totals, model), model.base_points))
    return rows
