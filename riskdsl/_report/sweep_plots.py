"""Plots of a sweep."""

from typing import Any

import numpy as np

from riskdsl._analysis.metrics import NAMES
from riskdsl._ir.model_kind import Kind
from riskdsl._report.drawing import ACCENT, GREY, INK, in_percent, wrapped
from riskdsl._report.sweep_blocks import rate_name

# In characters.
_AXIS_WIDTH, _LEGEND_WIDTH, _TICK_WIDTH = 44, 26, 14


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
        panels[1].set(xlabel="False positive rate", ylabel="True positive rate")
        in_percent(panels[1].xaxis, panels[1].yaxis)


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
        points = [(row["fairness"]["value"], row["pooled"][name]) for row in tested]
        right.plot(*zip(*points, strict=True), "s-", color=ACCENT, label="cross-validated")
        right.set(ylabel=f"Test {NAMES[name]}")
    else:
        for groups in zip(*(row["fairness"]["groups"] for row in rows), strict=True):
            name = wrapped(rate_name(groups[0], found["across"]), _LEGEND_WIDTH)
            right.plot(reached, [group["value"] for group in groups], "o-", label=name)
        right.set(ylabel="Each group's rate")
        in_percent(right.yaxis)
    for axes in panels:
        axes.set(xlabel=f"{label} between the groups")
        in_percent(axes.xaxis)
        axes.legend()
