"""A Python module with `predict(row)` and no dependencies."""

import textwrap
from importlib import resources

from riskdsl._ir.expr import CONSTANTS, Expr
from riskdsl._ir.model import Model, Shape
from riskdsl._report import wording
from riskdsl._scoring.predict import EXPONENT_LIMIT


def _code(expr: Expr) -> str:
    if expr.op == "column":
        return f"cells[{expr.value!r}]"
    if expr.op in CONSTANTS:
        return repr(expr.value)
    return f"_do({expr.op!r}, {', '.join(map(_code, expr.args))})"


def _comment(text: str) -> str:
    return f"# {repr(text)[1:-1]}"


def _shape(model: Model, shape: Shape) -> str:
    features = [model.feature(axis.feature) for axis in shape.axes]
    axes = tuple(
        (axis.form, axis.edges or feature.levels, feature.specials, axis.size)
        for axis, feature in zip(shape.axes, features, strict=True)
    )
    values = textwrap.fill(
        repr(shape.values), 110, initial_indent=" " * 8, subsequent_indent=" " * 9, break_on_hyphens=False
    )
    return f"    (  {_comment(shape.name)}\n        {axes!r},\n{values},\n    ),\n"


def to_python(model: Model) -> str:
    runtime = (
        resources.files("riskdsl._export").joinpath("python_runtime.py").read_text(encoding="utf-8").split("\n", 1)[1]
    )
    body = [
        '"""Takes a row as a dict by column name, and gives what `riskdsl predict` gives."""',
        "cells = {",
    ]
    body += [
        f"    {name!r}: _read(row, {name!r}, {model.columns[name].type!r}, {model.columns[name].missing!r}),"
        for name in model.needed_columns
    ]
    body += ["}", "score = 0.0"]
    body += [f"score += {term.points} * ({_code(term.expr)} or 0)  {_comment(term.name)}" for term in model.terms]
    for index, shape in enumerate(model.shapes):
        values = ", ".join(_code(model.feature(axis.feature).raw) for axis in shape.axes)
        body.append(f"score += _effect(_SHAPES[{index}], {values})")
    held = f"min(max(linear, {-EXPONENT_LIMIT}), {EXPONENT_LIMIT})"
    if model.link:
        body.append(f"linear = (score + {model.intercept!r}) / {model.scale!r}")
        body.append(
            "expected = "
            + {"identity": "linear", "log": f"math.exp({held})", "logit": f"1 / (1 + math.exp(-{held}))"}[model.link]
        )
    body.append("notes = []")
    for note in model.notes:
        body += [f"if {_code(note.when)}:", f"    notes.append({note.text!r})"]
    outputs = {
        "score": "score",
        "prediction": "expected",
        "risk": "expected",
        "decision": f"int(score >= {model.cut!r})",
    }
    body.append(
        "return {" + "".join(f"{name!r}: {outputs[name]}, " for name in model.outputs) + "'notes': '; '.join(notes)}"
    )
    shapes = f"_SHAPES = (\n{''.join(_shape(model, shape) for shape in model.shapes)})\n\n\n" * bool(model.shapes)
    heading = (
        f"# Exported by riskdsl {model.riskdsl_version!r}. Call predict(row).\n#\n{_comment(wording.title(model))}\n"
    )
    return f"{heading}{runtime}\n\n{shapes}def predict(row: dict) -> dict:\n" + "".join(
        f"    {line}\n" for line in body
    )
