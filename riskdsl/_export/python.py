"""A Python module with `predict(row)` and no dependencies."""

import textwrap
from collections.abc import Iterator
from importlib import resources

from riskdsl._analysis.reasons import JOINED, NO_LOSS, named_cases, no_reasons, reason_columns, told_reasons
from riskdsl._export import caveats
from riskdsl._ir import limits
from riskdsl._ir.card_scale import SCORE
from riskdsl._ir.expr import CONSTANTS, Expr
from riskdsl._ir.model import Column, Feature, Model, Shape, Term
from riskdsl._ir.values import aliases
from riskdsl._report import wording
from riskdsl._scoring.evaluate import LARGEST_AMOUNT
from riskdsl._scoring.predict import predictions_of, span


def _code(expr: Expr, score: str | None = None) -> str:
    """`score` names the variable that holds the score, in an expression that reads it and no column."""
    if score and expr == SCORE:
        return score
    if expr.op == "column":
        return f"cells[{expr.value!r}]"
    if expr.op in CONSTANTS:
        return repr(expr.value)
    return f"_do({expr.op!r}, {', '.join(_code(argument, score) for argument in expr.args)})"


def _comment(text: str) -> str:
    return f"# {repr(text)[1:-1]}"


def _reading(name: str, read: Column) -> str:
    trained = {
        "marks": (read.decimal or ".", read.thousands or "") if read.decimal == "," or read.thousands else None,
        "dates": read.dates,
        "aliases": aliases(read.levels),
        "bounds": read.alike_beyond and (read.whole, read.alike_beyond),
    }
    options = "".join(f", {key}={value!r}" for key, value in trained.items() if value)
    return f"_read(row, {name!r}, {read.type!r}, {read.missing!r}{options})"


def _shape(model: Model, shape: Shape) -> str:
    features = [model.feature(axis.feature) for axis in shape.axes]
    axes = tuple(
        (
            axis.form,
            axis.edges or feature.level_groups,
            feature.specials,
            span(shape, axis) if axis.interpolates else (),
            axis.size,
        )
        for axis, feature in zip(shape.axes, features, strict=True)
    )
    values = textwrap.fill(
        repr(shape.values), 110, initial_indent=" " * 8, subsequent_indent=" " * 9, break_on_hyphens=False
    )
    return f"    (  {_comment(shape.name)}\n        {axes!r},\n{values},\n    ),\n"


def _points(model: Model, term: Term) -> str:
    amount = f"{_code(term.expr)} or 0"
    held = f"_held({amount}, {-LARGEST_AMOUNT}, {LARGEST_AMOUNT})" if model.is_amount(term) else f"({amount})"
    return f"{term.points} * {held}"


def _name(feature: Feature) -> str:
    cases = ", ".join(f"({_code(case.when)}, {case.label!r})" for case in named_cases(feature))
    return f"_name([{cases}], {feature.label!r})"


def _losses(model: Model) -> Iterator[str]:
    yield "losses = ["
    for reason in told_reasons(model):
        excess = " + ".join(f"parts[{place}]" for place in reason.parts) + f" - {reason.lowest!r}"
        excess += f" if {_code(reason.when)} else 0.0" if reason.when else ""
        names = map(_name, reason.features)
        yield f"    ({excess}, {JOINED!r}.join([{', '.join(names)}])),"
    yield "]"


def to_python(model: Model, reasons: int) -> str:
    runtime = (
        resources.files("riskdsl._export").joinpath("python_runtime.py").read_text(encoding="utf-8").split("\n", 1)[1]
    )
    body = [
        '"""Takes a row as a dict by column name, and gives what `riskdsl predict` gives."""',
        "cells = {",
    ]
    body += [f"    {name!r}: {_reading(name, model.columns[name])}," for name in model.needed_columns]
    body += ["}", "notes = []"]
    for note in model.notes:
        body += [f"if {_code(note.when)}:", f"    notes.append({note.text!r})"]
    if model.unscored:
        blank = dict.fromkeys(model.outputs) | no_reasons(reasons)
        body += [f"if {_code(model.unscored)}:", f"    return {{**{blank!r}, 'notes': '; '.join(notes)}}"]
    body.append("parts = [")
    body += [f"    {_points(model, term)},  {_comment(term.name)}" for term in model.terms]
    for index, shape in enumerate(model.shapes):
        values = ", ".join(_code(model.feature(axis.feature).raw) for axis in shape.axes)
        body.append(f"    _effect(*_SHAPES[{index}], {values}),")
    body += ["]", "score = 0.0", "for part in parts:", "    score += part"]
    if is_listed := model.card_scale.is_listed:
        body += [f"if not {_code(is_listed, 'score')}:", f"    raise ValueError({caveats.NO_RISK!r})"]
    if model.outcome.exposure:
        body += [f"exposure = {_code(model.outcome.exposure)}", f"if not 0 < (exposure or 0) < {limits.MAGNITUDE!r}:"]
        body.append(f"    raise ValueError({caveats.NO_EXPOSURE!r})")
    cuts = [band.cut for band in model.bands[1:]]
    outputs = {
        "score": "score" if model.card_scale.base_points is None else f"{model.card_scale.base_points} - score",
        "band": f"{[band.name for band in model.bands]!r}[bisect.bisect_right({cuts!r}, score)]",
        **{
            name: ("exposure * " if model.outcome.exposure else "") + _code(expr, "score")
            for name, expr in predictions_of(model).items()
        },
        "decision": f"int(score >= {model.cut!r})",
    }
    entries = [f"{name!r}: {outputs[name]}" for name in model.outputs]
    if reasons:
        body += _losses(model)
        entries.append(f"**dict(zip({reason_columns(reasons)!r}, _ranked(losses, {NO_LOSS!r}, {reasons})))")
    body.append("return {" + ", ".join([*entries, "'notes': '; '.join(notes)"]) + "}")
    tables = "".join(_shape(model, shape) for shape in model.shapes)
    shapes = f"_SHAPES = (\n{tables})\n\n\n" if tables else ""
    heading = (
        f"# Exported by riskdsl {model.riskdsl_version!r}. Call predict(row).\n#\n{_comment(wording.title(model))}\n"
    )
    heading += "".join(f"# {caveat}\n" for caveat in caveats.of_every_export(model))
    return f"{heading}{runtime}\n\n{shapes}def predict(row: dict) -> dict:\n" + "".join(
        f"    {line}\n" for line in body
    )
