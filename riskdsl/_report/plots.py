"""Plots of how well a model does."""

from collections.abc import Mapping, Sequence
from functools import partial
from itertools import cycle
from typing import Any, NamedTuple

import numpy as np
from matplotlib.ticker import MaxNLocator, PercentFormatter

from riskdsl._analysis.metrics import NAMES
from riskdsl._ir.arrays import Floats
from riskdsl._ir.model import Model, ScoreBin
from riskdsl._ir.model_kind import Kind
from riskdsl._report import wording
from riskdsl._report.bands import tones
from riskdsl._report.drawing import ACCENT, GREY, HEIGHT, INK, WIDE, Caption, wrapped

# In characters.
_AXIS_WIDTH, _LEGEND_WIDTH, _TICK_WIDTH = 44, 26, 14
# In points: from the axis down to the numbers at risk, between their lines, and from their names to the axis.
_AT_RISK_DROP, _AT_RISK_LINE, _AT_RISK_GAP, _POINTS_AN_INCH = 32, 11, 6, 72


class AtRisk(NamedTuple):
    times: Sequence[float]
    counts: Mapping[str, Sequence[float]]


def _columns(bins: Sequence[ScoreBin]) -> Floats:
    return np.array([(each.score, each.weight, each.predicted, each.observed) for each in bins]).T


def in_percent(axes: Any, x: str, y: str) -> None:
    axes.set(xlabel=x, ylabel=y)
    for axis in (axes.xaxis, axes.yaxis):
        axis.set_major_formatter(lambda share, _: f"{100 * share:z.4g}%")


def roc(axes: Any, bins: Sequence[ScoreBin], metrics: dict[str, Any], model: Model) -> None:
    _, weight, _, observed = _columns(bins)[:, ::-1]
    false, true = (np.cumsum([0, *each]) / (each.sum() or 1) for each in (weight * (1 - observed), weight * observed))
    axes.plot([0, 1], [0, 1], ":", color=GREY)
    axes.plot(false, true, "o-" if len(bins) <= 30 else "-", color=INK, clip_on=False)
    if metrics["fpr"] is not None and metrics["tpr"] is not None and wording.decision(model):
        axes.plot(
            metrics["fpr"],
            metrics["tpr"],
            "D",
            color=ACCENT,
            markersize=6,
            label="the decision",
            clip_on=False,
        )
        axes.legend(loc="lower right")
    in_percent(axes, "False positive rate", "True positive rate")


def survival(
    axes: Any, times: Sequence[float], risks: Mapping[str, Sequence[float]], model: Model, at_risk: AtRisk | None = None
) -> Caption:
    """The groups are in the order of their predicted risks. A band keeps its own colour."""
    caption, groups = Caption(), [each.name for each in model.bands] or list(risks)
    colours = dict(zip(groups, tones(len(groups)), strict=True))
    names = {name: caption.label(name, _LEGEND_WIDTH) for name in reversed(list(risks))}
    lines = [
        axes.step(times[: len(risks[name])], risks[name], where="post", color=colours.get(name, INK), ls=style)[0]
        for name, style in zip(names, cycle(("-", "--", "-.", ":")))
    ]
    axes.legend(lines, names.values(), loc="upper left")
    label = f"Time ({model.time_unit})" if model.time_unit else str(model.time)
    axes.set(xlabel=caption.label(label, _AXIS_WIDTH), ylim=(0, None))
    axes.set_ylabel("Cumulative incidence" if model.competing else "Observed risk")
    axes.yaxis.set_major_formatter(PercentFormatter(1, decimals=0))
    if at_risk:
        axes.set_xticks(at_risk.times, [f"{each:g}" for each in at_risk.times])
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


def calibration(axes: Any, bins: Sequence[ScoreBin], model: Model) -> None:
    score, weight, predicted, observed = _columns(bins)
    x = predicted if model.link else score
    if model.is_classifier and not model.horizons:
        centre = (observed * weight + 1.92) / (weight + 3.84)
        reach = 1.96 * np.sqrt(observed * (1 - observed) * weight + 0.96) / (weight + 3.84)
        axes.vlines(x, centre - reach, centre + reach, color=GREY, linewidth=1)
    if model.link:
        ends = [0 if model.is_classifier else np.nanmin([x, observed]), np.nanmax([x, observed])]
        axes.plot(ends, ends, ":", color=GREY)
    axes.plot(x, observed, "o", color=INK)
    if model.gives_risk:
        in_percent(axes, "Predicted risk", "Observed risk")
    elif model.link:
        axes.set(xlabel="Mean prediction", ylabel="Mean outcome")
    else:
        axes.axvline(
            (model.cut or 0) - 0.5 * (model.cut or 0.0).is_integer(),
            color=ACCENT,
            linestyle="--",
            linewidth=1,
        )
        axes.set(xlabel="Score", ylabel="Observed risk")
        axes.xaxis.set_major_locator(MaxNLocator(integer=True))
        axes.yaxis.set_major_formatter(PercentFormatter(1, decimals=0))


def net_benefits(bins: Sequence[ScoreBin], model: Model, thresholds: Floats) -> tuple[Floats, Floats]:
    """Of acting on the model, and of treating everyone: true positives less false ones at the threshold's odds."""
    score, weight, predicted, observed = _columns(bins)
    gains = weight / weight.sum() * (observed - (1 - observed) * (thresholds / (1 - thresholds))[:, None])
    treated = predicted >= thresholds[:, None] if model.link else score >= (model.cut or 0)
    return (gains * treated).sum(axis=1), gains.sum(axis=1)


def net_benefit(axes: Any, thresholds: Floats, own: Floats, everyone: Floats) -> None:
    axes.plot(thresholds, own, color=INK, label="the model")
    axes.plot(thresholds, everyone, "--", color=GREY, label="yes to all")
    axes.axhline(0, color=GREY, linestyle=":", label="yes to none")
    top = np.nanmax([*own, *everyone, 1e-3])
    axes.set(xlabel="Threshold risk", ylabel="Net benefit", ylim=(-0.15 * top, 1.1 * top))
    axes.xaxis.set_major_formatter(PercentFormatter(1, decimals=0))
    axes.legend()


def sweep(panels: Any, result: dict[str, Any]) -> None:
    rows, is_rule = result["rows"], Kind(result["kind"]).only_decides
    has_auc = any(row["metrics"] and row["metrics"]["auc"] is not None for row in rows)
    labels = [
        wrapped(str(row["value"]), _TICK_WIDTH) + ("" if row["metrics"] else f"\n{row['status']}") for row in rows
    ]
    series = [
        ("training", rows, "o-", INK),
        *([("cross-validated", [row["cv"] for row in rows], "s--", ACCENT)] if "cv" in rows[0] else []),
    ]

    def figures(found: list[dict[str, Any]], name: str) -> list[float]:
        return [np.nan if not row["metrics"] or row["metrics"][name] is None else row["metrics"][name] for row in found]

    for axes, name in zip(panels, ["error"] if is_rule else ["auc", "log_loss"] if has_auc else ["rmse"], strict=False):
        for label, found, style, colour in series:
            axes.plot(figures(found, name), style, color=colour, label=label)
        axes.set_xticks(range(len(rows)), labels)
        axes.set(xlabel=wrapped(result["parameter"], _AXIS_WIDTH), ylabel=NAMES[name], xlim=(-0.5, len(rows) - 0.5))
    panels[0].legend()
    panels[1].set_visible(has_auc)
    if is_rule:
        for _, found, style, colour in series:
            panels[1].plot(figures(found, "fpr"), figures(found, "tpr"), style[0], color=colour)
        for label, x, y in zip(labels, figures(rows, "fpr"), figures(rows, "tpr"), strict=True):
            panels[1].annotate(label, (x, y), xytext=(5, -9), textcoords="offset points", fontsize=8)
        panels[1].plot([0, 1], [0, 1], ":", color=GREY)
        in_percent(panels[1], "False positive rate", "True positive rate")


def frontier(panels: Any, result: dict[str, Any]) -> None:
    """What each step in fairness costs: on the training rows beside its bound, and on test rows or else by group."""
    found, (left, right) = result["frontier"], panels
    rows = sorted(
        (row for row in (found["unlimited"], *result["rows"]) if row["metrics"]), key=lambda row: row["objective"]
    )
    reached, label = [row["fairness"]["value"] for row in rows], "Ratio" if found["by_ratio"] else "Gap"
    left.plot(reached, [row["objective"] for row in rows], "o-", color=INK, label="best found")
    if bounds := sorted((row["limit"], row["bound"]) for row in result["rows"] if row.get("bound") is not None):
        steps = "steps-post" if found["by_ratio"] else "steps-pre"
        left.plot(*zip(*bounds, strict=True), "x--", drawstyle=steps, color=ACCENT, label="proved bound")
    left.axhline(
        found["best"] * (1 + found["within"]), linestyle=":", color=GREY, label=f"best + {found['within']:.0%}"
    )
    left.set(ylabel="Training objective")
    if tested := [row["cv"] for row in rows if row.get("cv", {}).get("fairness")]:
        name = "error" if tested[0]["pooled"]["log_loss"] is None else "log_loss"
        points = [(each["fairness"]["value"], each["pooled"][name]) for each in tested]
        right.plot(*zip(*points, strict=True), "s-", color=ACCENT, label="cross-validated")
        right.set(ylabel=f"Test {NAMES[name]}")
    else:
        for groups in zip(*(row["fairness"]["groups"] for row in rows), strict=True):
            name = wrapped(f"{groups[0]['measure']}: {groups[0]['name']}", _LEGEND_WIDTH)
            right.plot(reached, [each["value"] for each in groups], "o-", label=name)
        right.set(ylabel="Each group's rate")
        right.yaxis.set_major_formatter(PercentFormatter(1))
    for axes in panels:
        axes.set(xlabel=f"{label} between the groups")
        axes.xaxis.set_major_formatter(PercentFormatter(1))
        axes.legend()
