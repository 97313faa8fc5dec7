"""A fitted model as plain data."""

from collections.abc import Iterator
from itertools import product

from riskdsl._analysis.evaluation import plain
from riskdsl._ir.expr import whole_if_it_is
from riskdsl._ir.model import Model
from riskdsl._scoring.bins import UNSEEN, Bin, card_bins, slot_bins
from riskdsl.results import BinRow, FitResult, ShapeResult, TermResult


def terms(model: Model) -> list[TermResult]:
    return [
        {"name": term.name, "feature": term.feature, "points": model.points_sign * term.points}
        for term in model.chosen_terms
    ]


def shapes(model: Model) -> list[ShapeResult]:
    return [
        {"name": shape.name, "features": [axis.feature for axis in shape.axes], "importance": shape.importance}
        for shape in sorted(model.shapes, key=lambda shape: -shape.importance)
    ]


def summary(model: Model, seconds: float | None) -> FitResult:
    result = model.result
    described: FitResult = {
        "kind": model.kind.value,
        "name": model.name,
        "status": result.status,
        "solver": result.solver,
        "seconds": seconds,
        "loss": result.loss,
        "objective": result.objective,
        "bound": result.bound,
        "gap": result.gap,
        "errors": result.errors,
        "intercept": whole_if_it_is(model.displayed_intercept),
        "scale": whole_if_it_is(model.points_sign * model.scale),
        "terms": plain([*terms(model), *shapes(model)]),
        "constraints": plain(result.constraints),
        "metrics": dict(model.training.metrics),
    }
    if not model.kind.is_card and model.family:
        described["link"], described["family"] = model.link, model.family.name
        described["repairs"] = [
            {"line": each.line, "text": each.text, "loss_before": each.loss_before, "loss_after": each.loss_after}
            for each in result.repairs
        ]
    else:
        described["cut"] = whole_if_it_is(model.displayed(model.cut or 0.0))
    if model.risks:
        described["intercept"] = described["scale"] = None
        described["risks"] = [{"score": whole_if_it_is(each.score), "risk": each.risk} for each in model.risks]
    if result.tested_rows:
        described["tested_rows"] = result.tested_rows
    if result.shrinkage:
        described["shrinkage"] = result.shrinkage
    if result.reference:
        described["reference"] = result.reference
    if result.origin:
        described["recalibrated_from"] = plain(result.origin)
    if model.horizons:
        described["horizons"] = [
            {"time": whole_if_it_is(each.time), "column": each.column, "intercept": each.intercept}
            for each in model.horizons
        ]
    if model.competing:
        described["competing"] = model.competing
    if model.grades:
        described["grades"] = [
            {"grade": each.name, "column": each.column, "intercept": each.intercept} for each in model.grades
        ]
    if model.base_points is not None:
        described["base_points"] = model.base_points
    lines = ((each.name, *pair) for each in model.features if each.neutral for pair in card_bins(model, each))
    if neutral := {name: model.points_sign * points for name, each, points in lines if each.is_neutral}:
        described["neutral"] = neutral
    return described


def _row(feature: str, first: Bin) -> BinRow:
    row: BinRow = {
        "feature": feature,
        "label": first.label,
        "low": first.low,
        "high": first.high,
        "closed": first.closed,
        "level": first.level,
        "points": None,
        "effect": None,
        "band": None,
    }
    if len(first.levels) > 1:
        row["levels"] = list(first.levels)
    return row


def table(model: Model) -> Iterator[BinRow]:
    for feature in model.features if model.terms else ():
        for each, points in card_bins(model, feature):
            if each != UNSEEN:
                row = _row(feature.name, each)
                row["points"] = None if each.is_unscored else model.points_sign * points
                yield row
    for shape in model.shapes:
        cells = product(*(slot_bins(axis, model.feature(axis.feature)) for axis in shape.axes))
        for bins, effect, spread in zip(cells, shape.values, shape.spread, strict=True):
            if any(each == UNSEEN and axis.form != "levels" for each, axis in zip(bins, shape.axes, strict=True)):
                continue
            row = _row(shape.name, bins[0])
            row |= {"label": " × ".join(each.label for each in bins), "effect": effect, "band": 2 * spread}
            for second in bins[1:]:
                row |= {"second_low": second.low, "second_high": second.high, "second_level": second.level}
            yield row
