"""Plots of a study's figures."""

from collections.abc import Mapping, Sequence
from itertools import cycle
from typing import Any

import numpy as np
from matplotlib.ticker import MaxNLocator, PercentFormatter

from riskdsl._analysis.metrics import NAMES, SHARES
from riskdsl._ir.arrays import Floats
from riskdsl._ir.model import Model
from riskdsl._report.bands import tones
from riskdsl._report.drawing import ACCENT, GREY, INK, LINE_HEIGHT, WIDE, Caption
from riskdsl._report.layout import total
from riskdsl._report.plots import in_percent

_Record = Mapping[str, Any]
_IDEALS = {"observed_expected": 1.0, "calibration_slope": 1.0}
# A ratio or a slope beyond these says no more than that the group is small, and would squeeze the others.
_RATIO_LIMITS = (-0.5, 3.0)
_NAME_WIDTH = 24
# In inches: a group's row beside its lines of text, and what a forest plot needs above and below its rows.
_ROW_GAP, _FRAME_HEIGHT = 0.1, 0.7
# The tallest bar of a histogram fills this share of a plot.
_BAR_ROOM = 0.15
# In square points.
_LARGEST_POINT = 60


def columns(records: Sequence[_Record], *keys: str) -> list[Floats]:
    """With NaN for what is absent."""
    return [np.array([each.get(key) for each in records], dtype=np.float64) for key in keys]


def _against_the_diagonal(axes: Any, model: Model, values: Sequence[Floats], x: str, y: str) -> None:
    low, high = np.nanmin(np.concatenate(values)), np.nanmax(np.concatenate(values))
    ends = (0, min(1, 1.05 * high)) if model.gives_risk else (low, high)
    axes.plot(ends, ends, ":", color=GREY, linewidth=1)
    axes.set(xlim=ends, ylim=ends, xlabel=x, ylabel=y)
    if model.gives_risk:
        in_percent(axes, x, y)
    axes.legend(loc="upper left")


def calibration_curve(axes: Any, curve: _Record, groups: Sequence[_Record], model: Model) -> None:
    predicted, observed, low, high, corrected = columns(
        curve["points"], "predicted", "observed", "low", "high", "corrected"
    )
    is_corrected = not np.isnan(corrected).all()
    starts, ends, weights = columns(curve["histogram"], "low", "high", "weight")
    heights = _BAR_ROOM * weights / weights.max()
    axes.bar(starts, heights, ends - starts, align="edge", color=GREY, alpha=0.35, transform=axes.get_xaxis_transform())
    axes.fill_between(predicted, low, high, color=INK, alpha=0.15, linewidth=0)
    axes.plot(predicted, observed, color=INK, label="apparent" if is_corrected else "smooth curve")
    if is_corrected:
        axes.plot(predicted, corrected, "--", color=ACCENT, label="corrected for optimism")
    points = columns(groups, "predicted", "observed")
    axes.plot(*points, "o", color=INK, markerfacecolor="white", label="groups of rows", clip_on=False)
    labels = ("Predicted risk", "Observed risk") if model.gives_risk else ("Prediction", "Mean outcome")
    _against_the_diagonal(axes, model, [predicted, observed, *points], *labels)


def each_calibration(axes: Any, risks: Mapping[str, Sequence[_Record]], model: Model) -> Caption:
    """`risks` has the groups of rows of each horizon or grade."""
    caption = Caption()
    for (name, groups), colour, marker in zip(risks.items(), tones(len(risks)), cycle("os^D")):
        predicted, observed, weight = columns(groups, "predicted", "observed", "weight")
        areas, label = _LARGEST_POINT * weight / weight.max(), caption.label(name, _NAME_WIDTH)
        axes.scatter(predicted, observed, areas, colour, marker=marker, alpha=0.7, label=label, clip_on=False)
    values = columns([each for groups in risks.values() for each in groups], "predicted", "observed")
    _against_the_diagonal(axes, model, values, "Predicted risk", "Observed risk")
    return caption


def instability(axes: Any, spread: Sequence[_Record], model: Model) -> None:
    predicted, low, lower, median, upper, high = columns(
        spread, "predicted", "low", "lower_quartile", "median", "upper_quartile", "high"
    )
    axes.vlines(predicted, low, high, color=INK, alpha=0.3, linewidth=2, label="95% of the resamples")
    axes.vlines(predicted, lower, upper, color=INK, linewidth=3.5, label="half of them")
    axes.plot(predicted, median, "o", color=INK, markerfacecolor="white", label="their median")
    what = "risk" if model.gives_risk else "prediction"
    _against_the_diagonal(axes, model, [predicted, low, high], f"The model's {what}", f"A resample's {what}")


def forest(panels: Any, groups: Sequence[_Record], names: Sequence[str]) -> Caption:
    """The last group is of all rows."""
    caption, panels = Caption(), np.atleast_1d(panels)
    labels = [caption.label(each["group"], _NAME_WIDTH) for each in groups]
    room = np.array([_ROW_GAP + LINE_HEIGHT * (label.count("\n") + 1) for label in labels])
    places = room.cumsum() - room / 2
    for axes, name in zip(panels, names, strict=True):
        (values,) = columns([each["metrics"] for each in groups], name)
        low, high = np.array([each["intervals"].get(name) or [np.nan] * 2 for each in groups]).T
        axes.axvline(_IDEALS.get(name, values[-1]), color=GREY, linestyle=":", linewidth=1)
        axes.hlines(places, low, high, color=[*[INK] * (len(groups) - 1), ACCENT])
        axes.plot(values[:-1], places[:-1], "s", color=INK)
        axes.plot(values[-1], places[-1], "D", color=ACCENT, markersize=6)
        axes.set(title=NAMES[name][0].upper() + NAMES[name][1:], ylim=(room.sum(), 0), yticks=[])
        axes.spines["left"].set_visible(False)
        axes.xaxis.set_major_locator(MaxNLocator(4))
        if name in SHARES:
            axes.xaxis.set_major_formatter(PercentFormatter(1, decimals=0))
        if name in _IDEALS and (limits := tuple(np.clip(axes.get_xlim(), *_RATIO_LIMITS))) != axes.get_xlim():
            axes.set_xlim(limits)
            if ((low < limits[0]) | (high > limits[1])).any():
                caption.notes.append(f"For {NAMES[name]}, some intervals run beyond the plot. The table has them.")
    panels[0].set_yticks(places, labels)
    panels[0].tick_params(axis="y", length=0)
    has_events, sizes = groups[0]["events"] is not None, panels[-1].secondary_yaxis("right")
    counts = [f"{total(each['events'])} / " * has_events + total(each["weight"]) for each in groups]
    sizes.set_yticks(places, counts)
    sizes.tick_params(length=0, pad=8)
    sizes.spines["right"].set_visible(False)
    heading = "Events / rows" if has_events else "Rows"
    panels[-1].annotate(heading, (1, 1), (8, 6), "axes fraction", "offset points", fontweight="bold")
    panels[0].figure.get_layout_engine().set(wspace=0.08)
    panels[0].figure.set_size_inches(WIDE, _FRAME_HEIGHT + room.sum())
    return caption
