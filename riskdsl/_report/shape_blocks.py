"""A GAM's shapes in three forms: sketches for a terminal, plots for a page, and whole tables to score a case by."""

from collections.abc import Iterator
from itertools import groupby

import numpy as np

from riskdsl._diagnostics import counted
from riskdsl._families import family_of
from riskdsl._ir.expr import spell_number
from riskdsl._ir.model import Axis, Feature, Model, Shape
from riskdsl._report import shape_plots, wording
from riskdsl._report.blocks import Block, Figure, Heading, Table, Text
from riskdsl._report.figures import number
from riskdsl._scoring.bins import slot_bins
from riskdsl._scoring.predict import representatives

_BARS = "▁▂▃▄▅▆▇█"
_PLOT_WIDTH = 24
_END_WIDTH = 24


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
            level if isinstance(level, str) else number(level)
            for level in (feature.level_groups[0][0], feature.level_groups[-1][-1])
        ]
        if feature.levels
        else [number(feature.low), number(feature.high)]
    )
    # Cut short, two long names could read the same.
    over = " to ".join(ends) if max(map(len, ends)) <= _END_WIDTH else counted(len(feature.levels), "level")
    return "".join(_BARS[round(height)] for height in heights), over


def sketches(model: Model) -> Iterator[Block]:
    rows = [["term", "importance", "effect", "shape", "over"]]
    for shape in sorted(model.shapes, key=lambda shape: -shape.importance):
        seen = np.array(shape.values)[np.array(shape.density) > 0]
        extent = f"{number(seen.min(), 3)} to {number(seen.max(), 3)}"
        rows.append([model.label(shape), number(shape.importance, 3), extent, *_small_plot(model, shape)])
    yield Table("", rows, (0, -2, -1))
    units = family_of(model).link.effects_are_in
    yield Text(f"Effects are in {units}, and add to an intercept of {number(model.intercept, 6)}.", "note")


def plots(model: Model) -> Iterator[Block]:
    intercept = number(model.intercept, 6)
    yield Text(f"Add each feature's effect to an intercept of {intercept}. The sum is {wording.sum_of_effects(model)}.")
    for shape in (shape for shape in model.shapes if any(shape.values)):
        yield Figure(
            f"{model.label(shape)}: importance {number(shape.importance, 3)}", shape_plots.draw, (shape, model)
        )
    if faded := [model.label(shape) for shape in model.shapes if not any(shape.values)]:
        yield Text(f"These have no effect: {', '.join(faded)}.")
    yield Text(
        "Shading and whiskers are two standard errors each way, and grey bars show where the training rows lie. "
        "Importance is the mean absolute effect. A pair holds only what its two features' own shapes cannot; "
        "its bins are drawn wider as they hold more rows.",
        "note",
    )


def _slot_names(axis: Axis, feature: Feature) -> list[str]:
    """A step is named by its lower end alone, so that equal neighbours can be left out."""
    return [
        slot.label
        if slot.low is None or axis.interpolates
        else f"{'from' if axis.form == 'steps' else 'above'} {spell_number(slot.low)}"
        for slot in slot_bins(axis, feature)
    ]


def tables(model: Model) -> Iterator[Block]:
    yield Text(
        f"Add one effect from each table to {model.intercept:.9g}; the sum is {wording.sum_of_effects(model)}. "
        "A step holds until the next row's. Between rows marked “at”, interpolate in a straight line; past the ends a "
        "spline stays level and a number goes on."
    )
    for shape in model.shapes:
        names = [_slot_names(axis, model.feature(axis.feature)) for axis in shape.axes]
        table = np.reshape(shape.values, (len(names[0]), -1))
        rows = [[name, *(f"{value:.9g}" for value in line)] for name, line in zip(names[0], table, strict=True)]
        if shape.axes[0].form.startswith("steps"):
            regular = len(shape.axes[0].edges) + 1
            rows[1:regular] = [next(run) for _, run in groupby(rows[1:regular], key=lambda row: row[1:])]
        heading = [model.feature(shape.axes[0].feature).label, *(names[1] if len(names) == 2 else ["effect"])]
        yield from (Heading(model.label(shape)), Text(f"Importance: {number(shape.importance, 3)}"))
        yield Table("", [heading, *rows])
