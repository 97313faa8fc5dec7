"""A card a variable at a time, as the terminal, the page and Markdown all show it."""

from dataclasses import dataclass, replace
from itertools import groupby

from riskdsl._diagnostics import counted
from riskdsl._ir.model import Feature, Model
from riskdsl._scoring.bins import EACH_UNIT, MISSING, UNSEEN, Bin, card_bins, lists_missing, value_bins

# Beyond this many, the levels that score nothing are not named one by one.
_MOST_LEVELS_NAMED = 4
# Whole numbers that start at 0 or 1, and are cut no higher than this, are taken for a count or a grade.
_HIGHEST_CUT_OF_A_COUNT = 20


@dataclass(frozen=True)
class Line:
    """Of a variable's lines, exactly one is true of a case."""

    label: str
    points: int
    is_per_unit: bool = False

    @property
    def shown(self) -> str:
        return counted(self.points, "point").replace("-1 points", "-1 point") + " a unit" * self.is_per_unit


def variables(model: Model) -> list[tuple[Feature, list[Line]]]:
    """In the order in which the model names its features, with the points as displayed."""
    return [
        (feature, [replace(line, points=model.points_sign * line.points) for line in _lines(model, feature)])
        for feature in model.features
    ]


def count_labels(model: Model, feature: Feature) -> dict[str, str]:
    """The bins of a count that read better in whole numbers: `1 to under 2` is `1`, and `2 to under 6` is `2 to 5`."""
    if not (model.kind.is_card and feature.kind in ("thresholds", "bins") and feature.whole and feature.low in (0, 1)):
        return {}
    bins = [each for each, _ in value_bins(model, feature)]
    if not all(each.closed == "low" and each.low in range(1, _HIGHEST_CUT_OF_A_COUNT + 1) for each in bins[1:]):
        return {}
    ends = ((each.label, each.low or 0, each.high - 1) for each in bins if each.high)
    return {
        label: f"{low:g}" if low == high else f"{low:g} to {high:g}" for label, low, high in ends if low or not high
    }


def _lines(model: Model, feature: Feature) -> list[Line]:
    values = value_bins(model, feature)
    others = card_bins(model, feature)[len(values) :]
    counts = count_labels(model, feature)
    lines = [Line(counts.get(each.label, each.label), points) for each, points in values]
    lines = _level_lines(feature, values) if feature.levels else lines
    if values and values[0][0] == EACH_UNIT:
        lines = [Line("its value", values[0][1], is_per_unit=True)]
    lines += [
        Line(each.label, points)
        for each, points in others
        if not each.is_neutral and each != UNSEEN and (each != MISSING or lists_missing(feature))
    ]
    if neutral := [pair for pair in others if pair[0].is_neutral]:
        lines.append(Line(f"{', '.join(each.label for each, _ in neutral)} (neutral)", neutral[0][1]))
    return lines


def _level_lines(feature: Feature, bins: list[tuple[Bin, int]]) -> list[Line]:
    if feature.kind == "ordered":
        runs = groupby(bins, key=lambda pair: pair[1])
        return [Line(", ".join(each.label for each, _ in run), points) for points, run in runs]
    scoring = [Line(each.label, points) for each, points in bins if points]
    if feature.groups or feature.neutral or len(bins) - len(scoring) <= _MOST_LEVELS_NAMED:
        return [Line(each.label, points) for each, points in bins]
    return [*scoring, Line(UNSEEN.label, 0)]
