"""Plots of how well a model does."""

from collections.abc import Mapping, Sequence
from functools import partial
from itertools import cycle
from typing import Any, NamedTuple

import numpy as np

from riskdsl._analysis.metrics import NAMES, SHARES
from riskdsl._bind.outcomes import TimeToEvent
from riskdsl._ir.arrays import Floats
from riskdsl._ir.model import Model, ScoreBin
from riskdsl._ir.outcome_kind import Outcome
from riskdsl._report.bands import tones
from riskdsl._report.drawing import ACCENT, GREY, HEIGHT, INK, LINE_HEIGHT, WIDE, Caption, columns, in_percent, wrapped
from riskdsl._report.figures import total
from riskdsl.results import CalibrationBin, CalibrationCurve, Metrics, Spread
from riskdsl.results._evaluation import Measured, NetBenefit
from riskdsl.results._refits import RandomEffects

# In characters.
_AXIS_WIDTH, _LEGEND_WIDTH, _NAME_WIDTH = 44, 26, 24
# In points: from the axis down to the numbers at risk, between their lines, and from their names to the axis.
_AT_RISK_DROP, _AT_RISK_LINE, _AT_RISK_GAP, _POINTS_AN_INCH = 32, 11, 6, 72
_IDEALS = {"observed_expected": 1.0, "calibration_slope": 1.0}
# A ratio or a slope beyond these says no more than that the group is small, and would squeeze the others.
_RATIO_LIMITS = (-0.5, 3.0)
# In inches: a group's row beside its lines of text, and what a forest plot needs above and below its rows.
_ROW_GAP, _FRAME_HEIGHT = 0.1, 0.7
# The tallest bar of a histogram fills this share of a plot.
_BAR_ROOM = 0.15
_Z = 1.96


class AtRisk(NamedTuple):
    times: Sequence[float]
    counts: Mapping[str, Sequence[float]]


def roc(axes: Any, bins: Sequence[ScoreBin], metrics: Metrics) -> None:
    weight, observed = np.array([(group.weight, group.observed) for group in reversed(bins)]).T
    false, true = (np.cumsum([0, *side]) / (side.sum() or 1) for side in (weight * (1 - observed), weight * observed))
    axes.plot([0, 1], [0, 1], ":", color=GREY)
    axes.plot(false, true, "o-" if len(bins) <= 30 else "-", color=INK, clip_on=False)
    if metrics["fpr"] is not None and metrics["tpr"] is not None:
        axes.plot(metrics["fpr"], metrics["tpr"], "D", color=ACCENT, markersize=6, label="the decision", clip_on=False)
        axes.legend(loc="lower right")
    axes.set(xlabel="False positive rate", ylabel="True positive rate")
    in_percent(axes.xaxis, axes.yaxis)


def survival(
    axes: Any, times: Sequence[float], risks: Mapping[str, Sequence[float]], model: Model, at_risk: AtRisk | None
) -> Caption:
    """The groups are in the order of their predicted risks. A band keeps its own colour."""
    caption, groups = Caption(), [band.name for band in model.bands] or list(risks)
    colours = dict(zip(groups, tones(len(groups)), strict=True))
    names = {name: caption.label(name, _LEGEND_WIDTH) for name in reversed(list(risks))}
    lines = [
        axes.step(times[: len(risks[name])], risks[name], where="post", color=colours.get(name, INK), ls=style)[0]
        for name, style in zip(names, cycle(("-", "--", "-.", ":")))
    ]
    axes.legend(lines, names.values(), loc="upper left")
    outcome = model.outcome
    assert isinstance(outcome, TimeToEvent)
    label = f"Time ({outcome.unit})" if outcome.unit else outcome.time
    axes.set(xlabel=caption.label(label, _AXIS_WIDTH), ylim=(0, None))
    axes.set_ylabel("Cumulative incidence" if outcome.competing else "Observed risk")
    in_percent(axes.yaxis)
    if at_risk:
        axes.set_xticks(at_risk.times, [f"{time:g}" for time in at_risk.times])
        below = partial(axes.annotate, textcoords="offset points", va="top", fontsize=8, annotation_clip=False)
        beside = partial(below, xy=(0, 0), xycoords="axes fraction", ha="right")
        drop = _AT_RISK_DROP
        beside("Number at risk", xytext=(-_AT_RISK_GAP, -drop), fontweight="bold")
        drop += _AT_RISK_LINE
        for name, shown in names.items():
            beside(shown, xytext=(-_AT_RISK_GAP, -drop), color=colours.get(name, INK))
            for time, count in zip(at_risk.times, at_risk.counts[name], strict=True):
                below(f"{count:,.0f}", (time, 0), xytext=(0, -drop), xycoords=("data", "axes fraction"), ha="center")
            drop += _AT_RISK_LINE * (shown.count("\n") + 1)
        axes.figure.set_size_inches(WIDE, HEIGHT + drop / _POINTS_AN_INCH)
    return caption


def net_benefit(axes: Any, curve: Sequence[NetBenefit]) -> None:
    thresholds, own, everyone = columns(curve, "threshold", "model", "treat_all")
    axes.plot(thresholds, own, color=INK, label="the model")
    axes.plot(thresholds, everyone, "--", color=GREY, label="yes to all")
    axes.axhline(0, color=GREY, linestyle=":", label="yes to none")
    top = np.nanmax([*own, *everyone, 1e-3])
    axes.set(xlabel="Threshold risk", ylabel="Net benefit", ylim=(-0.15 * top, 1.1 * top))
    in_percent(axes.xaxis)
    axes.legend()


def _against_the_diagonal(axes: Any, model: Model, values: Sequence[Floats], x: str = "", y: str = "") -> None:
    if not x:
        x, y = ("Predicted risk", "Observed risk") if model.gives_risk else ("Prediction", "Mean outcome")
    low, high = np.nanmin(np.concatenate(values)), np.nanmax(np.concatenate(values))
    ends = (0, min(1, 1.05 * high)) if model.gives_risk else (low, high)
    axes.plot(ends, ends, ":", color=GREY, linewidth=1)
    axes.set(xlim=ends, ylim=ends, xlabel=x, ylabel=y)
    if model.gives_risk:
        in_percent(axes.xaxis, axes.yaxis)
    if axes.get_legend_handles_labels()[0]:
        axes.legend(loc="upper left")


def calibration_curve(axes: Any, curve: CalibrationCurve, groups: Sequence[CalibrationBin], model: Model) -> None:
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
    _against_the_diagonal(axes, model, [predicted, observed, *points])


def calibration(axes: Any, risks: Mapping[str, Sequence[CalibrationBin]], model: Model, has_intervals: bool) -> Caption:
    """`risks` has the groups of rows of each horizon or grade. A rule has only scores to set them against."""
    caption, drawn = Caption(), []
    for (name, groups), colour, marker in zip(risks.items(), tones(len(risks) + 1)[1:], cycle("os^D")):
        x, observed, weight = columns(groups, "predicted" if model.family else "score", "observed", "weight")
        if has_intervals:  # Wilson's
            centre = (observed * weight + _Z**2 / 2) / (weight + _Z**2)
            reach = _Z * np.sqrt(observed * (1 - observed) * weight + _Z**2 / 4) / (weight + _Z**2)
            axes.vlines(x, centre - reach, centre + reach, color=GREY, linewidth=1)
        label = caption.label(name, _NAME_WIDTH) if len(risks) > 1 else None
        axes.plot(x, observed, marker, color=colour, label=label, clip_on=False)
        drawn += [x, observed]
    if model.family:
        _against_the_diagonal(axes, model, drawn)
    else:
        axes.set(xlabel="Score", ylabel="Observed risk")
        axes.locator_params("x", integer=True)
        in_percent(axes.yaxis)
    return caption


def instability(axes: Any, spread: Sequence[Spread], model: Model) -> None:
    predicted, low, lower, median, upper, high = columns(
        spread, "predicted", "low", "lower_quartile", "median", "upper_quartile", "high"
    )
    axes.vlines(predicted, low, high, color=INK, alpha=0.3, linewidth=2, label="95% of the resamples")
    axes.vlines(predicted, lower, upper, color=INK, linewidth=3.5, label="half of them")
    axes.plot(predicted, median, "o", color=INK, markerfacecolor="white", label="their median")
    what = "risk" if model.gives_risk else "prediction"
    _against_the_diagonal(axes, model, [predicted, low, high], f"The model's {what}", f"A resample's {what}")


def forest(
    panels: Any,
    lines: Sequence[tuple[str, Measured]],
    names: Mapping[str, str],
    outcome: Outcome,
    pooled: Mapping[str, RandomEffects],
) -> Caption:
    """The last line is of all rows. `names` has the metrics' titles. Centres that are `pooled` get two more lines."""
    caption, panels = Caption(), np.atleast_1d(panels)
    labels, groups = [caption.label(name, _NAME_WIDTH) for name, _ in lines], [group for _, group in lines]
    labels += ["random effects", "a new centre"] if pooled else []
    room = np.array([_ROW_GAP + LINE_HEIGHT * (label.count("\n") + 1) for label in labels])
    ticks = room.cumsum() - room / 2
    places = ticks[: len(groups)]
    for axes, name in zip(panels, names, strict=True):
        (values,) = columns([group["metrics"] for group in groups], name)
        low, high = np.array([group["intervals"].get(name) or [np.nan] * 2 for group in groups]).T
        axes.axvline(_IDEALS.get(name, values[-1]), color=GREY, linestyle=":", linewidth=1)
        axes.hlines(places, low, high, color=[*[INK] * (len(groups) - 1), ACCENT])
        axes.plot(values[:-1], places[:-1], "s", color=INK)
        axes.plot(values[-1], places[-1], "D", color=ACCENT, markersize=6)
        if found := pooled.get(name):
            axes.hlines(ticks[-2:], *zip(found["interval"], found["prediction_interval"], strict=True), color=ACCENT)
            axes.plot(found["estimate"], ticks[-2], "D", color=ACCENT, markersize=6)
        axes.set(
            title=wrapped(names[name][0].upper() + names[name][1:], _NAME_WIDTH - 4), ylim=(room.sum(), 0), yticks=[]
        )
        axes.spines["left"].set_visible(False)
        axes.locator_params("x", nbins=4)
        if name in SHARES:
            in_percent(axes.xaxis)
        if name in _IDEALS and (limits := tuple(np.clip(axes.get_xlim(), *_RATIO_LIMITS))) != axes.get_xlim():
            axes.set_xlim(limits)
            if ((low < limits[0]) | (high > limits[1])).any():
                caption.notes.append(f"For {NAMES[name]}, some intervals run beyond the plot. The table has them.")
    panels[0].set_yticks(ticks, labels)
    panels[0].tick_params(axis="y", length=0)
    has_events, sizes = groups[0]["events"] is not None, panels[-1].secondary_yaxis("right")
    counts = [
        f"{total(group['events'])} / {total(group['weight'])}" if has_events else total(group["weight"])
        for group in groups
    ]
    sizes.set_yticks(places, counts)
    sizes.tick_params(length=0, pad=8)
    sizes.spines["right"].set_visible(False)
    heading = "All events / rows" if outcome.is_censored else "Events / rows" if has_events else "Rows"
    panels[-1].annotate(heading, (1, 1), (8, 6), "axes fraction", "offset points", fontweight="bold")
    panels[0].figure.get_layout_engine().set(wspace=0.08)
    panels[0].figure.set_size_inches(WIDE, _FRAME_HEIGHT + room.sum())
    return caption
