"""A fitted model as the terminal shows it."""

import textwrap
from collections.abc import Sequence
from typing import Any

import msgspec
import numpy as np

from riskdsl._constraints.tally import show
from riskdsl._diagnostics import counted
from riskdsl._families import family_of
from riskdsl._ir.expr import percent
from riskdsl._ir.model import Model, Shape
from riskdsl._report import wording
from riskdsl._report.card_lines import Line, variables
from riskdsl._report.footnotes import footnotes
from riskdsl._report.layout import aligned, number, paragraphs, wrap
from riskdsl._report.risk_table import risk_table
from riskdsl._scoring.bins import value_bins
from riskdsl._scoring.predict import representatives

_BARS = "▁▂▃▄▅▆▇█"
_PLOT_WIDTH = 24
_END_WIDTH = 24
_LABEL_WIDTH = 48


def describe(model: Model, seconds: float | None = None, alternatives: Sequence[Model] = ()) -> str:
    is_solved = model.kind.is_card and model.result.status != "published"
    timing = f" Solver: {model.result.solver}." * is_solved
    timing += f" Took {seconds:.1f} s." if seconds is not None and model.result.status != "published" else ""
    sentences = [
        wording.proof(model),
        wording.way_to_a_proof(model, seconds),
        wording.training_summary(model) + timing,
    ]
    return paragraphs(
        wording.title(model),
        _card(model) if model.kind.is_card else _shapes(model),
        aligned(wording.band_table(model)),
        "\n".join(f"  {note}" for note in footnotes(model)),
        _repairs(model),
        constraints(
            msgspec.to_builtins(model.result.constraints),
            f"Constraints, which hold{' on the training rows' * bool(model.training.rows)}:",
        ),
        _steps_add_up(model),
        "\n".join(textwrap.fill(each, 100) for each in sentences if each),
        _alternatives(model, alternatives),
    )


def _steps_add_up(model: Model) -> str:
    """Otherwise a line of 9 points would seem to break `points -5..5`."""
    for feature in (each for each in model.features if each.kind == "thresholds"):
        largest_term = max((abs(term.points) for term in model.block(feature) if term.role == "value"), default=0)
        if any(abs(points) > largest_term for _, points in value_bins(model, feature)):
            return f"  `points` bounds each term, and each cut is a term. Those of {feature.label} add up."
    return ""


def _card(model: Model) -> str:
    rows = (
        []
        if model.base_points is None
        else [["", "Base points", "", Line("", model.base_points).shown, f"  {model.base_points}"]]
    )
    for place, (feature, lines) in enumerate(variables(model), 1):
        cells = [
            [part, line.shown if not count else ""]
            for line in lines
            for count, part in enumerate(wrap(line.label, _LABEL_WIDTH) or [""])
        ]
        rows.append([f"{place}.", feature.label, *cells[0], "+ ..." if rows else "  ..."])
        rows += [["", "", *each, ""] for each in cells[1:]]
    terms = aligned([*(rows or [["", "(no terms)", "", "", "  0"]]), ["", "", "", "SCORE", "= ..."]], "><<><")
    if model.kind.only_decides:
        return f"  PREDICT YES IF {wording.decision(model)}\n\n{terms}"
    table, decision = risk_table(model), wording.decision(model)
    strips = [
        aligned(list(zip(map(str.upper, headings), *columns, strict=True)), "<>") for headings, *columns in table.strips
    ]
    sentences = [table.note, f"{wording.formula(model)}.", decision and f"The decision is yes if {decision}."]
    filled = (textwrap.fill(each, 120, initial_indent="  ", subsequent_indent="  ") for each in sentences if each)
    return "\n\n".join([terms, *strips, "\n".join(filled)])


def _small_plot(model: Model, shape: Shape) -> tuple[str, str]:
    """The shape over equal shares of the training rows, and the values at its ends."""
    if len(shape.axes) == 2:
        return "(pair)", ""
    axis, feature = shape.axes[0], model.feature(shape.axes[0].feature)
    regular = axis.size - feature.extra_slots
    values, mass = np.array(shape.values[:regular]), np.array(shape.density[:regular])
    if not mass.any():
        return "", ""
    if axis.form == "levels" and regular <= _PLOT_WIDTH:
        shown = values
    elif axis.form == "line":
        shown = np.interp(np.linspace(feature.low, feature.high, _PLOT_WIDTH), representatives(axis), values)
    else:
        shown = values[np.searchsorted(np.cumsum(mass) / mass.sum(), (np.arange(_PLOT_WIDTH) + 0.5) / _PLOT_WIDTH)]
    heights = (shown - shown.min()) / (np.ptp(shown) + 1e-12) * (len(_BARS) - 1)
    ends = (
        [
            each if isinstance(each, str) else number(each)
            for each in (feature.level_groups[0][0], feature.level_groups[-1][-1])
        ]
        if feature.levels
        else [number(feature.low), number(feature.high)]
    )
    # Cut short, two long names could read the same.
    over = " to ".join(ends) if max(map(len, ends)) <= _END_WIDTH else counted(len(feature.levels), "level")
    return "".join(_BARS[round(each)] for each in heights), over


def _shapes(model: Model) -> str:
    rows = [["term", "importance", "effect", "shape", "over"]]
    for shape in sorted(model.shapes, key=lambda each: -each.importance):
        seen = np.array(shape.values)[np.array(shape.density) > 0]
        rows.append(
            [
                model.label(shape),
                number(shape.importance, 3),
                f"{number(seen.min(), 3)} to {number(seen.max(), 3)}",
                *_small_plot(model, shape),
            ]
        )
    units = family_of(model).link.effects_are_in
    return (
        f"{aligned(rows, '<>><')}\n\n  Effects are in {units}, and add to an intercept of {number(model.intercept, 6)}."
    )


def _repairs(model: Model) -> str:
    rows = [
        [f"line {each.line}", each.text, number(each.loss_before, 6), number(each.loss_after, 6)]
        for each in model.result.repairs
    ]
    return (
        (
            f"Repairs, with the training {wording.objective_name(model)}:\n"
            f"{aligned([['', '', 'before', 'after'], *rows], '<<>')}"
        )
        if rows
        else ""
    )


def interval(verdict: dict[str, Any]) -> str:
    if not (ends := verdict.get("interval")):
        return ""
    low, high = map(percent if "%" in verdict["shown"] else number, ends)
    return f" (95% interval {low} to {high})"


def constraints(verdicts: Sequence[dict[str, Any]], heading: str) -> str:
    rows = []
    for each in verdicts:
        rows.append(
            [
                f"line {each['line']}",
                "holds" if each["holds"] else "FAILS",
                ": ".join(filter(None, [each["text"], each["shown"]])) + interval(each),
            ]
        )
        groups = [
            [
                group["name"],
                f"{group['measure']} {show(group['measure'], group['value'])}",
                f"n = {group['size']:,.10g}",
            ]
            for group in each["groups"]
        ]
        rows += [["", "", line] for line in aligned(groups).splitlines()]
    return f"{heading}\n{aligned(rows)}" if rows else ""


def _alternatives(best: Model, others: Sequence[Model]) -> str:
    least, parts = best.result.objective or 0.0, []
    for place, model in enumerate(others, 1):
        distance = (model.result.objective or 0.0) - least
        share = f", or {100 * distance / abs(least):.2g}%," if least else ""
        heading = (
            f"Alternative {place}: {wording.objective_name(model)} {number(model.result.objective, 7)}, "
            f"which is {number(distance, 2)}{share} above the best"
        )
        parts.append(f"{heading}\n\n{_card(model)}")
    return "\n\n".join(parts)
