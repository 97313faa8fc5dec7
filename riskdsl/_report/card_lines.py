"""A card a variable at a time, as the terminal, the page and Markdown all show it."""

from dataclasses import dataclass, replace
from itertools import groupby

from riskdsl._diagnostics import counted
from riskdsl._ir.model import Feature, Model
from riskdsl._scoring.bins import EACH_UNIT, MISSING, UNSEEN, Bin, card_bins, lists_missing, value_bins

# Beyond this many, the levels that score nothing are not named one by one.
_MOST_LEVELS_NAMED = 4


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


def _lines(model: Model, feature: Feature) -> list[Line]:
    values = value_bins(model, feature)
    others = card_bins(model, feature)[len(values) :]
    lines = _level_lines(feature, values) if feature.levels else [Line(each.label, points) for each, points in values]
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
