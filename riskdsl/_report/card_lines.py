"""A card a variable at a time, as the terminal, the page and Markdown all show it."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import compress, groupby

from riskdsl._diagnostics import counted
from riskdsl._ir.model import Feature, Model
from riskdsl._scoring.bins import EACH_UNIT, MISSING, UNSEEN, Bin, bin_examples, card_bins, lists_missing, value_bins

# Beyond this many, the levels that score nothing share a line.
_MOST_LEVELS_APART = 4
# Whole numbers that start at 0 or 1, and are cut no higher than this, are taken for a count or a grade.
_HIGHEST_CUT_OF_A_COUNT = 20
_Scored = tuple[Bin, float]


@dataclass(frozen=True)
class Line:
    """Of a variable's lines, exactly one is true of a case."""

    label: str
    points: float
    is_per_unit: bool = False
    reasons: tuple[str, ...] = ()  # from `label`
    is_unscored: bool = False

    @property
    def shown(self) -> str:
        if self.is_unscored:
            return "no score"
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
    examples, rows = bin_examples(model, feature)
    named = [(each.label, set(compress(examples, rows.values(each.when).true))) for each in feature.line_labels]

    def line(label: str, pairs: list[_Scored]) -> Line:
        bins = {each.unmarked for each, _ in pairs}
        reasons = tuple(dict.fromkeys(reason for reason, where in named if where & bins))
        return Line(label, pairs[0][1], EACH_UNIT in bins, reasons, pairs[0][0].is_unscored)

    return [line(label, pairs) for label, pairs in _gathered(model, feature)]


def _gathered(model: Model, feature: Feature) -> Iterator[tuple[str, list[_Scored]]]:
    """Each line's label, with its bins."""
    values = value_bins(model, feature)
    others = card_bins(model, feature)[len(values) :]
    labels = count_labels(model, feature) | {EACH_UNIT.label: "its value"}
    if feature.levels:
        yield from _gathered_levels(feature, values, others[-1])
    else:
        yield from ((labels.get(each.label, each.label), [(each, points)]) for each, points in values)
    others = [pair for pair in others if pair[0].unmarked != MISSING or lists_missing(feature)]
    yield from ((each.label, [(each, points)]) for each, points in others if each == each.unmarked and each != UNSEEN)
    if neutral := [pair for pair in others if pair[0].is_neutral]:
        yield f"{_names(neutral)} (neutral)", neutral
    if unscored := [pair for pair in others if pair[0].is_unscored]:
        yield _names(unscored), unscored


def _names(bins: list[_Scored]) -> str:
    return ", ".join(each.label for each, _ in bins)


def _gathered_levels(feature: Feature, bins: list[_Scored], unseen: _Scored) -> list[tuple[str, list[_Scored]]]:
    if feature.kind == "ordered":
        runs = (list(run) for _, run in groupby(bins, key=lambda pair: pair[1]))
        return [(_names(run), run) for run in runs]
    rest = [pair for pair in bins if not pair[1]]
    if feature.groups or (feature.neutral and feature.typical is None) or len(rest) <= _MOST_LEVELS_APART:
        return [(pair[0].label, [pair]) for pair in bins]
    label = UNSEEN.label if unseen == (UNSEEN, 0) else _names(rest)
    return [*((pair[0].label, [pair]) for pair in bins if pair[1]), (label, rest)]
