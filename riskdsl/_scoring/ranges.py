"""What each feature of a card can score."""

import math

import numpy as np

from riskdsl._ir.arrays import Floats
from riskdsl._ir.card_scale import Scorecard
from riskdsl._ir.model import Feature, Model
from riskdsl._scoring.bins import card_bins, value_bins

_MOST_WHOLE_VALUES = 2_000
_MOST_SCORES = 2_000


def feature_scores(model: Model, feature: Feature, ordinary_only: bool = False) -> Floats:
    """What the feature's terms can add together: for its values and, unless only those, its codes and missing value."""
    bins, count = card_bins(model, feature), len(value_bins(model, feature))
    scores = np.array([points for _, points in bins[:count]], dtype=np.float64)
    if feature.kind == "number":
        is_countable = feature.whole and feature.high - feature.low <= _MOST_WHOLE_VALUES
        values = np.arange(feature.low, feature.high + 1) if is_countable else np.array([feature.low, feature.high])
        scores = scores.sum() * values[~np.isin(values, feature.specials)]
    others = [] if ordinary_only else bins[count : count + len(feature.specials) + feature.had_missing]
    return np.unique(np.array([*scores, *(points for _, points in others)], dtype=np.float64) + 0.0)


def _sums(parts: list[Floats]) -> Floats:
    scores = np.zeros(1)
    for part in parts:
        scores = np.unique(np.add.outer(scores, np.unique(part)))
    return scores + 0.0


def _can_be_listed(model: Model, parts: list[Floats]) -> bool:
    return (
        model.has_whole_scores
        and not isinstance(model.card_scale, Scorecard)
        and sum(map(np.ptp, parts)) <= _MOST_SCORES
    )


def every_score(model: Model) -> Floats:
    """Of a card without amounts, those included that need a missing value or a level that training never had."""
    parts = [feature_scores(model, feature) for feature in model.features]
    sums = _sums(
        [np.array([points for _, points in card_bins(model, feature)], np.float64) for feature in model.features]
    )
    # Where it is a full list, `model.scores` leaves out the sums of lines that cannot be true together.
    return np.union1d(model.scores, np.setdiff1d(sums, _sums(parts))) if _can_be_listed(model, parts) else sums


def listed_scores(model: Model, parts: list[Floats]) -> tuple[float, ...]:
    """Every sum of one score from each part or, where those are too many to list, round ones across their range."""
    if _can_be_listed(model, parts):
        return tuple(_sums(parts).tolist())
    low, high = sum(part.min() for part in parts), sum(part.max() for part in parts)
    # Beyond these, the risk prints as 0% or 100%.
    ends = np.clip(np.array([-6, 6]) * model.scale - model.intercept, low, high)
    wanted = max(float(ends[1] - ends[0]), 1e-9) / 16
    step = next(size for size in np.array([1, 2, 5, 10]) * 10.0 ** math.floor(math.log10(wanted)) if size >= wanted)
    origin = model.card_scale.shown(0.0)  # it is the displayed scores that are round
    step, (first, last) = max(step, 1) if isinstance(model.card_scale, Scorecard) else step, (ends - origin)
    counts = range(math.floor(first / step), math.ceil(last / step) + 1)
    return tuple(round(float(origin + count * step), 12) for count in counts)
