"""A feature's values in bins that exclude each other, and what a card or a shape gives to each."""

import math
from dataclasses import dataclass, replace
from itertools import pairwise
from typing import Literal, assert_never

import numpy as np

from riskdsl._ir import limits
from riskdsl._ir.arrays import Mask
from riskdsl._ir.expr import Expr, Scalar, spell_number, whole_if_it_is
from riskdsl._ir.lines import ends_of
from riskdsl._ir.model import Axis, Feature, Model
from riskdsl._ir.values import Values
from riskdsl._scoring.evaluate import Rows
from riskdsl._scoring.neutral import with_value

Closed = Literal["low", "high", "both", "neither"]


@dataclass(frozen=True)
class Bin:
    """An interval, whose open-ended bounds are `None`, or a level or code, or neither."""

    label: str
    low: float | None = None
    high: float | None = None
    closed: Closed | None = None
    level: Scalar | None = None
    levels: tuple[Scalar, ...] = ()
    is_neutral: bool = False
    is_unscored: bool = False

    @property
    def unmarked(self) -> "Bin":
        return replace(self, is_neutral=False, is_unscored=False)


@dataclass(frozen=True, order=True)
class _Edge:
    value: float
    goes_below: bool  # a value on the edge is in the lower bin


MISSING, UNSEEN, EACH_UNIT = Bin("missing"), Bin("any other level"), Bin("each unit")
_NO_AND_YES = [Bin("no", level=0.0), Bin("yes", level=1.0)]


def levels_bin(feature: Feature, levels: tuple[Scalar, ...]) -> Bin:
    names = (feature.label_of(level) or (level if isinstance(level, str) else spell_number(level)) for level in levels)
    return Bin(", ".join(names), level=levels[0] if len(levels) == 1 else None, levels=levels)


def _interval(low: _Edge | None, high: _Edge | None) -> Bin:
    has_low, has_high = low is not None and not low.goes_below, high is not None and high.goes_below
    closed: Closed = ("both" if has_high else "low") if has_low else "high" if has_high else "neither"
    start, end = (spell_number(edge.value) if edge else "" for edge in (low, high))
    if low and high:
        label = f"{'' if has_low else 'over '}{start} to {'' if has_high else 'under '}{end}"
        label = start if low.value == high.value else label
    elif low:
        label = f"{start} or more" if has_low else f"over {start}"
    elif high:
        label = f"{end} or less" if has_high else f"under {end}"
    else:
        label = "any value"
    return Bin(label, low.value if low else None, high.value if high else None, closed)


def _intervals(edges: list[_Edge]) -> list[Bin]:
    return [_interval(low, high) for low, high in pairwise([None, *edges, None])]


def _codes(feature: Feature) -> list[Bin]:
    return [Bin(feature.label_of(code) or f"code {spell_number(code)}", level=code) for code in feature.specials]


def slot_bins(axis: Axis, feature: Feature) -> list[Bin]:
    """One for each slot of a shape's axis. On a curve or a line, a bin is one point."""
    match axis.form:
        case "levels":
            regular = [levels_bin(feature, group) for group in feature.level_groups]
        case "curve" | "line":
            regular = [Bin(f"at {spell_number(edge)}", edge, edge, "both") for edge in axis.edges]
        case "steps" | "steps_below":
            edges = [_Edge(edge, axis.form == "steps_below") for edge in axis.edges]
            regular = _NO_AND_YES if feature.kind == "binary" else _intervals(edges)
        case _:
            assert_never(axis.form)
    return [*regular, *_codes(feature), MISSING, UNSEEN]


def _card_edges(model: Model, feature: Feature) -> list[_Edge]:
    tests = [term.expr for term in model.terms if term.feature == feature.name and term.role == "value"]
    tests += [end for label in feature.line_labels for end in ends_of(label.when)]
    listed = [_Edge(cut, False) for cut in feature.cuts]
    return listed or sorted({_Edge(float(test.args[1].value), test.op in (">", "<=")) for test in tests})


def card_axis(model: Model, feature: Feature) -> Axis:
    """Its slots are the bins of `card_bins`, in their order. A `number` has no such axis."""
    if feature.kind in ("categories", "ordered"):
        return Axis(feature.name, "levels", len(feature.level_groups) + feature.extra_slots)
    edges = [_Edge(0.5, False)] if feature.kind == "binary" else _card_edges(model, feature)
    starts = tuple(math.nextafter(edge.value, math.inf) if edge.goes_below else edge.value for edge in edges)
    return Axis(feature.name, "steps", len(starts) + 1 + feature.extra_slots, starts)


def lists_missing(feature: Feature) -> bool:
    """Whether a card has a line for a missing value: not where a test for one, or a fill inside, gives it a value."""
    return feature.had_missing or feature.unfilled != feature.raw or bool(Rows(1).values(feature.raw).missing[0])


def bin_examples(model: Model, feature: Feature) -> tuple[list[Bin], Rows]:
    """A card's bins of a feature's values, codes, missing value and unseen level, and a row inside each."""
    examples: list[Scalar]
    match feature.kind:
        case "binary":
            bins, examples = _NO_AND_YES, [0.0, 1.0]
        case "categories" | "ordered":
            bins = [levels_bin(feature, group) for group in feature.level_groups]
            examples = [group[0] for group in feature.level_groups]
        case "thresholds" | "bins":
            bins = _intervals(_card_edges(model, feature))
            examples = [_example(part, feature) for part in bins]
        case "number" | "trees" | "spline":
            bins, examples = [], []
        case _:
            assert_never(feature.kind)
    examples += feature.specials
    if any(isinstance(example, str) for example in examples):
        values = Values(np.array([*range(len(examples)), np.nan, len(examples)]), (*map(str, examples), ""))
    else:
        values = Values(np.array([*examples, np.nan, math.inf], dtype=np.float64))
    bins = [*bins, *_codes(feature), MISSING, *[UNSEEN] * bool(feature.levels)]
    return bins, Rows(len(bins), {feature.unfilled: values.take(np.arange(len(bins)))})


def as_written(points: float) -> float:
    """Without what adding up decimals leaves in the last digits."""
    return whole_if_it_is(float(f"{round(float(points), 14):.14g}") if abs(points) < limits.POINTS else points)


def card_bins(model: Model, feature: Feature) -> list[tuple[Bin, float]]:
    """Each bin with the points of all the feature's terms that it turns on. A `number` has `EACH_UNIT`."""
    terms, (bins, rows) = model.block(feature), bin_examples(model, feature)
    marks = zip(bins, are_neutral(model, feature, rows).tolist(), rows.where(feature.unscored).tolist(), strict=True)
    bins = [replace(part, is_neutral=is_neutral, is_unscored=is_unscored) for part, is_neutral, is_unscored in marks]
    points = sum((term.points * rows.amounts(term.expr) for term in terms), np.zeros(len(bins)))
    per_unit = [(EACH_UNIT, term.points) for term in terms if model.is_amount(term)]
    return per_unit + list(zip(bins, map(as_written, points.tolist()), strict=True))


def are_neutral(model: Model, feature: Feature, rows: Rows) -> Mask:
    """A code or missing value that has a term of its own is not."""
    own = [rows.where(term.expr) for term in model.block(feature) if term.role in ("special", "missing")]
    return np.asarray(rows.where(feature.neutral) & ~np.any(own, axis=0))


def value_bins(model: Model, feature: Feature) -> list[tuple[Bin, float]]:
    """Those of `card_bins` that are no code, missing value or unseen level."""
    return card_bins(model, feature)[: -len(feature.specials) - 1 - bool(feature.levels)]


def in_line(feature: Feature, test: Expr) -> Rows:
    """One row, in the line that has this test."""
    value: Scalar
    if test == feature.is_missing:
        value = math.nan
    elif feature.kind == "binary":
        value = float(test == feature.expr)
    elif ends := {end.op[0]: float(end.args[1].value) for end in ends_of(test)}:
        value = _example(Bin("", ends.get(">"), ends.get("<")), feature)
    else:
        value = test.args[1].value
    return with_value(feature, value)


def line_points(model: Model, feature: Feature, test: Expr) -> float:
    rows = in_line(feature, test)
    return as_written(sum(term.points * rows.amounts(term.expr)[0] for term in model.block(feature)))


def _example(interval: Bin, feature: Feature) -> float:
    """A value inside the interval that is no special code."""
    if interval.low is not None and interval.low == interval.high:
        return interval.low
    if interval.low is not None:
        return math.nextafter(interval.low, math.inf)
    return math.nextafter(min([interval.high or 0.0, *feature.specials]), -math.inf)
