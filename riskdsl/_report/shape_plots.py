"""Plots of a GAM's shapes."""

from typing import Any, NamedTuple

import numpy as np

from riskdsl._ir.arrays import Floats, Ints
from riskdsl._ir.model import Axis, Feature, Model, Shape
from riskdsl._report.drawing import ACCENT, GREY, INK, LINE_HEIGHT, Caption
from riskdsl._scoring.bins import slot_bins

_MOST_LEVELS, _MOST_LEVELS_IN_A_PAIR = 30, 12
_BARS, _BAR_COLOUR = 30, "#dde2e6"
# The tallest bar fills this share of a plot.
_BAR_ROOM = 0.25
# Of the training range, at each end: room for a step that starts at the very last value.
_MARGIN = 0.015
# In characters.
_TITLE_WIDTH, _LEVEL_WIDTH, _PAIR_LEVEL_WIDTH = 38, 22, 16
# In inches: a plot with no long labels, and what one of levels needs beside its rows.
_HEIGHT, _FRAME_HEIGHT = 2.5, 0.8
# A pair's cell for a code or a missing value is this share of the axis, so that it can be seen among many bins.
_EXTRA_CELL = 0.12


def draw(axes: Any, shape: Shape, model: Model) -> Caption:
    has_levels = _has_levels(shape.axes[0], model.feature(shape.axes[0].feature))
    return (_heat_map if len(shape.axes) == 2 else _levels if has_levels else _curve)(axes, shape, model)


def _has_levels(axis: Axis, feature: Feature) -> bool:
    return axis.form == "levels" or feature.kind == "binary"


def _filled_extras(axis: Axis, feature: Feature, mass: Floats) -> list[int]:
    """The slots of codes and missing values that training rows are in."""
    return [slot for slot in range(axis.size - feature.extra_slots, axis.size) if mass[slot]]


def _commonest(axis: Axis, feature: Feature, mass: Floats, most: int, caption: Caption) -> list[int]:
    regular = axis.size - feature.extra_slots
    if regular > most:
        caption.notes.append(
            f"The {most} commonest of the {regular:,} levels of {feature.label} are drawn, and {regular - most:,} "
            "more are not. The calculator and the Markdown export have them all."
        )
    return sorted(np.argsort(-mass[:regular], kind="stable")[:most].tolist())


def _lines(text: str) -> int:
    return text.count("\n") + 1


def _titled(axes: Any, feature: Feature, caption: Caption, height: float) -> None:
    title = caption.label(feature.label, _TITLE_WIDTH)
    axes.figure.suptitle(title, fontweight="bold", fontsize=9)
    axes.figure.set_figheight(height + LINE_HEIGHT * (_lines(title) - 1))


def _behind(axes: Any, twin: Any) -> Any:
    twin.set_axis_off()
    axes.set(zorder=1, frame_on=True, facecolor="none")
    return twin


def _levels(axes: Any, shape: Shape, model: Model) -> Caption:
    axis, feature, caption = shape.axes[0], model.feature(shape.axes[0].feature), Caption()
    values, band, mass = np.array(shape.values), 2 * np.array(shape.spread), np.array(shape.density)
    slots = _commonest(axis, feature, mass, _MOST_LEVELS, caption) + _filled_extras(axis, feature, mass)
    bins = slot_bins(axis, feature)
    labels = [caption.label(bins[slot].label, _LEVEL_WIDTH) for slot in slots]
    room = np.array([_lines(label) + 0.4 for label in labels])
    places = room.cumsum() - room / 2
    _titled(axes, feature, caption, max(_HEIGHT, _FRAME_HEIGHT + LINE_HEIGHT * room.sum()))
    behind = _behind(axes, axes.twiny())
    behind.barh(places, mass[slots], height=1, color=_BAR_COLOUR)
    behind.set_xlim(0, mass.max() / _BAR_ROOM)
    axes.axvline(0, color=GREY, linewidth=0.6)
    axes.errorbar(values[slots], places, xerr=band[slots], fmt="o", color=INK, elinewidth=1)
    axes.set_yticks(places, labels, fontsize=8)
    axes.set(ylim=(room.sum(), 0), xlabel="Effect")
    return caption


def row_shares(axis: Axis, mass: Floats, grid: Floats) -> Floats:
    """The share of the rows between each two points of the grid, with a slot's rows spread evenly over its width."""
    edges = np.array(axis.edges)
    inner = (edges[1:] + edges[:-1]) / 2 if axis.interpolates else edges
    ends = np.concatenate([grid[:1], inner.clip(grid[0], grid[-1]), grid[-1:]])
    below = np.interp(grid, ends, np.append(0, mass[: len(ends) - 1].cumsum()))
    return np.diff(np.append(0, below[1:]))


def _curve(axes: Any, shape: Shape, model: Model) -> Caption:
    axis, feature, caption = shape.axes[0], model.feature(shape.axes[0].feature), Caption()
    values, band, mass = np.array(shape.values), 2 * np.array(shape.spread), np.array(shape.density)
    regular, margin = axis.size - feature.extra_slots, _MARGIN * (feature.high - feature.low) or 0.5
    low, high = feature.low - margin, feature.high + margin
    if axis.interpolates:
        places = np.union1d(np.clip(axis.edges, feature.low, feature.high), [feature.low, feature.high])
        line, width = (np.interp(places, axis.edges, heights[:regular]) for heights in (values, band))
    else:
        ends = np.array([low, *np.clip(axis.edges, low, high), high])
        inside = np.repeat(np.diff(ends) > 0, 2)  # a repair may add bins beyond the training range
        places = np.repeat(ends, 2)[1:-1][inside]
        line, width = (np.repeat(heights[:regular], 2)[inside] for heights in (values, band))
    _titled(axes, feature, caption, _HEIGHT)
    axes.axhline(0, color=GREY, linewidth=0.6)
    axes.fill_between(places, line - width, line + width, color=INK, alpha=0.18, linewidth=0)
    axes.plot(places, line, color=INK)
    axes.set(xlim=(low, high), ylabel="Effect")
    # A straight line's two points say nothing of where the rows lie.
    tenths = (profile for profile in model.training.profiles if profile.axis.feature == feature.name)
    counted = (
        next(((profile.axis, np.array(profile.weight)) for profile in tenths), None)
        if axis.form == "line"
        else (axis, mass)
    )
    if counted:
        grid, behind = np.linspace(low, high, _BARS + 1), _behind(axes, axes.twinx())
        shares = row_shares(*counted, grid)
        behind.stairs(shares, grid, fill=True, color=_BAR_COLOUR)
        behind.set_ylim(0, shares.max() / _BAR_ROOM or 1)
    bins = slot_bins(axis, feature)
    caption.notes += [f"{bins[slot].label}: {values[slot]:+.3g}" for slot in _filled_extras(axis, feature, mass)]
    return caption


class _Side(NamedTuple):
    """One axis of a pair: the slots that are drawn, their ends, and the labels at some places."""

    slots: Ints
    ends: Floats
    ticks: dict[float, str]
    first_extra: float | None


def _side(axis: Axis, feature: Feature, mass: Floats, caption: Caption) -> _Side:
    bins, extras = slot_bins(axis, feature), _filled_extras(axis, feature, mass)
    if _has_levels(axis, feature):
        slots = _commonest(axis, feature, mass, _MOST_LEVELS_IN_A_PAIR, caption)
        ticks = {place + 0.5: caption.label(bins[slot].label, _PAIR_LEVEL_WIDTH) for place, slot in enumerate(slots)}
    else:
        slots = list(range(axis.size - feature.extra_slots))
        # The last edge is left out where an extra cell's label would run into it.
        marked = np.linspace(0, len(axis.edges) - 1, 5)[: (4 if extras else 5) * bool(axis.edges)].round().astype(int)
        ticks = {edge + (0.5 if axis.interpolates else 1.0): f"{axis.edges[edge]:.4g}" for edge in marked.tolist()}
    # Half of the axis is shared equally, so that no bin vanishes, and half by the rows, so that the commonest shows.
    widths = (1 + len(slots) * mass[slots] / (mass[slots].sum() or 1)) / 2
    ends = np.cumsum([0.0, *widths, *[max(1.0, _EXTRA_CELL * len(slots))] * len(extras)])
    for place, slot in enumerate(extras, len(slots)):
        ticks[place + 0.5] = caption.label(bins[slot].label, _PAIR_LEVEL_WIDTH)
    placed = {float(np.interp(place, np.arange(len(ends)), ends)): label for place, label in ticks.items()}
    return _Side(np.array(slots + extras), ends, placed, ends[len(slots)] if extras else None)


def _heat_map(axes: Any, shape: Shape, model: Model) -> Caption:
    caption, sizes = Caption(), [axis.size for axis in shape.axes]
    features, mass = [model.feature(axis.feature) for axis in shape.axes], np.reshape(shape.density, sizes)
    x, y = (_side(shape.axes[at], features[at], mass.sum(axis=1 - at), caption) for at in range(2))
    table = np.reshape(shape.values, sizes)[np.ix_(x.slots, y.slots)]
    reach = float(np.abs(table).max()) or 1.0
    image = axes.pcolormesh(x.ends, y.ends, table.T, cmap="RdBu_r", vmin=-reach, vmax=reach, rasterized=True)
    axes.figure.colorbar(image, ax=axes).solids.set_rasterized(False)
    has_words = _has_levels(shape.axes[0], features[0]) or x.first_extra is not None
    for ruler, side, feature, divide in zip(
        (axes.xaxis, axes.yaxis), (x, y), features, (axes.axvline, axes.axhline), strict=True
    ):
        ruler.set_ticks(
            list(side.ticks), list(side.ticks.values()), fontsize=7, rotation=90 * (has_words and side is x)
        )
        ruler.set_label_text(caption.label(feature.label, _LEVEL_WIDTH + 6), fontweight="bold")
        if side.first_extra is not None:
            divide(side.first_extra, color=ACCENT, linewidth=0.8)
    tallest = max(map(_lines, y.ticks.values()), default=1)
    axes.figure.set_figheight(
        max(_HEIGHT, _FRAME_HEIGHT + LINE_HEIGHT * tallest * len(y.ticks)) + _FRAME_HEIGHT * has_words
    )
    return caption
