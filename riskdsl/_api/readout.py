"""A fitted model as plain data."""

from collections.abc import Iterator
from itertools import product

from riskdsl._analysis.card_table import card_table
from riskdsl._analysis.evaluation import plain
from riskdsl._ir.expr import whole_if_it_is
from riskdsl._ir.model import Model
from riskdsl._scoring.bins import UNSEEN, Bin, slot_bins
from riskdsl.results import BinRow, FitResult, ShapeResult, TermResult


def terms(model: Model) -> list[TermResult]:
    return [{"name": term.name, "feature": term.feature, "points": term.points} for term in model.shown_terms]


def shapes(model: Model) -> list[ShapeResult]:
    return [
        {"name": shape.name, "features": [axis.feature for axis in shape.axes], "importance": shape.importance}
        for shape in sorted(model.shapes, key=lambda shape: -shape.importance)
    ]


def summary(model: Model, seconds: float | None) -> FitResult:
    result, line = model.result, model.card_scale.line(model.intercept, model.scale)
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
        "intercept": whole_if_it_is(line[0]) if line else None,
        "scale": whole_if_it_is(line[1]) if line else None,
        "terms": plain([*terms(model), *shapes(model)]),
        "constraints": plain(result.constraints),
        "metrics": dict(model.training.metrics),
        **model.outcome.summary,  # type: ignore[typeddict-item]
    }
    if not model.kind.is_card and model.family:
        described["link"], described["family"] = model.link, model.family.name
        described["repairs"] = [
            {
                "line": repair.line,
                "text": repair.text,
                "loss_before": repair.loss_before,
                "loss_after": repair.loss_after,
            }
            for repair in result.repairs
        ]
    else:
        described["cut"] = whole_if_it_is(model.card_scale.shown(model.cut or 0.0))
    described.update(plain(model.card_scale.stored))
    if result.tested_rows:
        described["tested_rows"] = result.tested_rows
    if result.rival_choices is not None:
        described["rival_choices"] = result.rival_choices
    if result.shrinkage:
        described["shrinkage"] = result.shrinkage
    if result.reference:
        described["reference"] = result.reference
    if result.origin:
        described["recalibrated_from"] = plain(result.origin)
    lines = ((variable.feature.name, line) for variable in card_table(model) for line in variable.lines)
    if neutral := {name: line.points for name, line in lines if line.bin.is_neutral}:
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
    for variable in card_table(model):
        for line in (line for line in variable.lines if line.bin != UNSEEN):
            yield {**_row(variable.feature.name, line.bin), "points": None if line.bin.is_unscored else line.points}
    for shape in model.shapes:
        cells = product(*(slot_bins(axis, model.feature(axis.feature)) for axis in shape.axes))
        for bins, effect, spread in zip(cells, shape.values, shape.spread, strict=True):
            if any(part == UNSEEN and axis.form != "levels" for part, axis in zip(bins, shape.axes, strict=True)):
                continue
            row = _row(shape.name, bins[0])
            row |= {"label": " × ".join(part.label for part in bins), "effect": effect, "band": 2 * spread}
            for second in bins[1:]:
                row |= {"second_low": second.low, "second_high": second.high, "second_level": second.level}
            yield row
