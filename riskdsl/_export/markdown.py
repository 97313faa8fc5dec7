"""The card, or a GAM's tables, as Markdown."""

import re
from itertools import groupby

import numpy as np

from riskdsl._ir.expr import spell_number
from riskdsl._ir.model import Axis, Feature, Model, Shape
from riskdsl._report import wording
from riskdsl._report.card_lines import Line, variables
from riskdsl._report.footnotes import footnotes
from riskdsl._report.layout import Grid, number, paragraphs
from riskdsl._report.risk_table import risk_table
from riskdsl._scoring.bins import slot_bins


def _text(text: str) -> str:
    """Marks that mean nothing where they stand, such as the `_` inside a name, stay bare."""
    escaped = re.sub(r"[\\`*\[\]|~$#]|(?<![^\W_])_|_(?![^\W_])|(?<=:)/(?=/)", r"\\\g<0>", " ".join(text.split()))
    return re.sub(r"<(?=[^\s\d])", "&lt;", escaped.replace("&", "&amp;"))


def _table(rows: Grid) -> str:
    lines = [list(map(_text, row)) for row in rows]
    lines.insert(1, ["---", *["---:"] * (len(rows[0]) - 1)])
    return "\n".join(f"| {' | '.join(line)} |" for line in lines)


def _slot_names(axis: Axis, feature: Feature) -> list[str]:
    """A step is named by its lower end alone, so that equal neighbours can be left out."""
    return [
        each.label
        if each.low is None or axis.interpolates
        else f"{'from' if axis.form == 'steps' else 'above'} {spell_number(each.low)}"
        for each in slot_bins(axis, feature)
    ]


def _shape(model: Model, shape: Shape) -> str:
    names = [_slot_names(axis, model.feature(axis.feature)) for axis in shape.axes]
    table = np.reshape(shape.values, (len(names[0]), -1))
    rows = [[name, *(f"{value:.9g}" for value in line)] for name, line in zip(names[0], table, strict=True)]
    if shape.axes[0].form.startswith("steps"):
        regular = len(shape.axes[0].edges) + 1
        rows[1:regular] = [next(run) for _, run in groupby(rows[1:regular], key=lambda row: row[1:])]
    heading = [model.feature(shape.axes[0].feature).label, *(names[1] if len(names) == 2 else ["effect"])]
    return f"## {_text(model.label(shape))}\n\nImportance: {number(shape.importance, 3)}\n\n{_table([heading, *rows])}"


def to_markdown(model: Model) -> str:
    if not model.kind.is_card:
        body = [
            f"Add one effect from each table to {model.intercept:.9g}; the sum is "
            f"{_text(wording.sum_of_effects(model))}. A step holds until the next row's. Between rows "
            "marked *at*, interpolate in a straight line; past the ends a spline stays level and a `number` goes on.",
            *(_shape(model, shape) for shape in model.shapes),
        ]
    else:
        rows = [] if model.base_points is None else [["Base points", "", Line("", model.base_points).shown]]
        rows += [[feature.label, line.label, line.shown] for feature, lines in variables(model) for line in lines]
        body = [
            _table([["Variable", "Value", "Points"], *rows]),
            "Take the one line of each variable that is true. SCORE is the sum of the points.",
        ]
        if model.link:
            table = risk_table(model)
            body += [_table(table.rows), _text(table.note), _text(wording.formula(model))]
    verdicts = [[each.text, each.shown or "holds"] for each in model.result.constraints]
    return paragraphs(
        f"# {_text(wording.title(model))}",
        *body,
        _text(f"The decision is yes if {decision}.") if (decision := wording.decision(model)) else "",
        _table(wording.band_table(model)) if model.bands else "",
        "\n".join(f"- {_text(note)}" for note in footnotes(model)),
        _table([["Constraint", "On the training rows"], *verdicts]) if verdicts else "",
        _text(f"{wording.proof(model)} {wording.training_summary(model)}"),
    ) + "\n"  # fmt: skip
