"""A card's lines, worked out once. The printed card, `table()`, the CSV, the form, a study and PMML all read them."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import compress, groupby

import numpy as np
from msgspec.structs import replace as with_fields

from riskdsl._analysis.reasons import ranked_reasons
from riskdsl._diagnostics import counted
from riskdsl._ir.model import Feature, Model
from riskdsl._scoring.bins import EACH_UNIT, MISSING, UNSEEN, Bin, bin_examples, card_bins, lists_missing

# Beyond this many, the levels that score nothing share a line.
_MOST_LEVELS_APART = 4
# Whole numbers that start at 0 or 1, and are cut no higher than this, are taken for a count or a grade.
_HIGHEST_CUT_OF_A_COUNT = 20


@dataclass(frozen=True)
class Line:
    """Of a variable's lines, exactly one is true of a case. What is not known of the training rows is NaN."""

    bin: Bin
    label: str
    points: float  # as shown
    reason: str = ""  # what `predict` gives, if the line loses points
    stated_reasons: tuple[str, ...] = ()  # from `label`
    weight: float = math.nan
    event_rate: float = math.nan
    woe: float = math.nan

    @property
    def is_per_unit(self) -> bool:
        return self.bin == EACH_UNIT

    @property
    def shown(self) -> str:
        points = counted(self.points, "point").replace("-1 points", "-1 point")
        return "no score" if self.bin.is_unscored else f"{points} a unit" if self.is_per_unit else points


@dataclass(frozen=True)
class Variable:
    feature: Feature
    lines: list[Line]  # its values, its codes, its missing value, and any unseen level
    filled: float  # the weight of the training rows that are in a value's line through a `fill`

    @property
    def values(self) -> list[Line]:
        return self.lines[: -len(self.feature.specials) - 1 - bool(self.feature.levels)]

    @property
    def is_count(self) -> bool:
        """Whether its lines are in whole numbers."""
        return any(line.label != line.bin.label for line in self.values if not line.is_per_unit)

    @property
    def listed(self) -> list[Line]:
        """Those that a row can be in."""
        return [line for line in self.lines if line.bin.unmarked != MISSING or lists_missing(self.feature)]

    @property
    def printed(self) -> list[Line]:
        """With lines that score alike, and belong together, as one."""
        others = [line for line in self.listed[len(self.values) :] if line.bin != UNSEEN]
        neutral, unscored = ([line for line in others if getattr(line.bin, mark)] for mark in _MARKS)
        return [
            *(self._gathered_levels() if self.feature.levels else self.values),
            *(line for line in others if line.bin == line.bin.unmarked),
            *([_as_one(neutral, " (neutral)")] if neutral else []),
            *([_as_one(unscored)] if unscored else []),
        ]

    def _gathered_levels(self) -> list[Line]:
        feature, levels, unseen = self.feature, self.values, self.lines[-1]
        if feature.kind == "ordered":
            return [_as_one(list(run)) for _, run in groupby(levels, key=lambda line: line.points)]
        rest = [line for line in levels if not line.points]
        if feature.groups or (feature.neutral and feature.typical is None) or len(rest) <= _MOST_LEVELS_APART:
            return levels
        is_like_unseen = unseen.bin == UNSEEN and not unseen.points
        last = replace(_as_one(rest), label=UNSEEN.label) if is_like_unseen else _as_one(rest)
        return [*(line for line in levels if line.points), last]


_MARKS = ("is_neutral", "is_unscored")


def _as_one(lines: list[Line], remark: str = "") -> Line:
    reasons = tuple(dict.fromkeys(reason for line in lines for reason in line.stated_reasons))
    return replace(lines[0], label=", ".join(line.label for line in lines) + remark, stated_reasons=reasons)


def _labels(feature: Feature, bins: list[Bin]) -> Iterator[str]:
    """The bins of a count read better in whole numbers: `1 to under 2` is `1`, and `2 to under 6` is `2 to 5`."""
    intervals = [interval for interval in bins if interval.closed]
    cuts = range(1, _HIGHEST_CUT_OF_A_COUNT + 1)
    is_count = (
        feature.whole and feature.low in (0, 1) and all(at.closed == "low" and at.low in cuts for at in intervals[1:])
    )
    for part in bins:
        low, high = part.low or 0, (part.high or 0) - 1
        if is_count and part.high and (low or not high):
            yield f"{low:g}" if low == high else f"{low:g} to {high:g}"
        else:
            yield "its value" if part == EACH_UNIT else part.label


def with_rows(line: Line, weight: float, events: float, model: Model) -> Line:
    """The weight of evidence is the log of a line's share of all non-events over its share of all events."""
    if not (everyone := model.training.score_profile):
        return line
    if model.outcome.is_censored:  # a share of events says little where some rows left early
        return replace(line, weight=weight)
    all_rows, all_events = sum(everyone.weight), sum(everyone.events)
    is_mixed = 0 < events < weight
    woe = math.log((weight - events) / (all_rows - all_events) * all_events / events) if is_mixed else math.nan
    return replace(line, weight=weight, event_rate=events / weight if weight else math.nan, woe=round(woe, 12) + 0.0)


def alone(model: Model, feature: Feature) -> Model:
    """A card of this variable only."""
    return with_fields(model, features=(feature,), terms=tuple(model.block(feature)))


def variable(model: Model, feature: Feature) -> Variable:
    scored, (examples, rows) = card_bins(model, feature), bin_examples(model, feature)
    (places,), names, _ = ranked_reasons(alone(model, feature), rows, 1)
    reasons = {example: names[place] for example, place in zip(examples, places, strict=True)}
    stated = [(label.label, set(compress(examples, rows.values(label.when).true))) for label in feature.line_labels]
    lines = []
    for (part, points), label in zip(scored, _labels(feature, [part for part, _ in scored]), strict=True):
        named = tuple(dict.fromkeys(reason for reason, where in stated if part.unmarked in where))
        lines.append(Line(part, label, model.card_scale.shown_points(points), reasons.get(part.unmarked, ""), named))
    if not (profile := next((kept for kept in model.training.profiles if kept.axis.feature == feature.name), None)):
        return Variable(feature, lines, 0.0)
    sums = np.array([profile.weight, profile.events])
    if feature.kind == "number":  # its profile is in tenths, and it has a line only if a unit has points
        extras, of_values = sums[:, -feature.extra_slots :], sums[:, : -feature.extra_slots].sum(axis=1)
        sums = np.column_stack([of_values, extras]) if lines[0].is_per_unit else extras
    counted_lines = [
        with_rows(line, weight, events, model) for line, (weight, events) in zip(lines, sums.T.tolist(), strict=False)
    ]
    return Variable(feature, counted_lines, profile.filled)


def card_table(model: Model) -> list[Variable]:
    """In the order in which the model names its features. A GAM has none."""
    return [variable(model, feature) for feature in model.features] if model.terms else []


def base_line(model: Model) -> Line | None:
    """A scorecard's base points."""
    if (points := model.card_scale.base_points) is None:
        return None
    line, everyone = Line(Bin("everyone"), "everyone", points), model.training.score_profile
    return with_rows(line, sum(everyone.weight), sum(everyone.events), model) if everyone else line
