"""The report: the form with the study below it. It holds no row of the data."""

import math
import platform
from importlib.metadata import version
from typing import Any

import msgspec
import numpy as np

from riskdsl._analysis import metrics
from riskdsl._analysis.drift import drift
from riskdsl._analysis.evaluation import Trial, displayed_bins, evaluate, plain
from riskdsl._analysis.survival import survival
from riskdsl._checker import check_model
from riskdsl._constraints.tally import show
from riskdsl._data.table import Table
from riskdsl._diagnostics import Findings
from riskdsl._ir.expr import percent
from riskdsl._ir.model import Model, ScoreBin, Survival
from riskdsl._ir.outcomes import Metrics
from riskdsl._report import glossary, html, plots, results_text
from riskdsl._report.drawing import Plot, inline
from riskdsl._report.generalisation import generalisation
from riskdsl._report.layout import Grid, number
from riskdsl._report.model_text import interval
from riskdsl._report.scorecard import scorecard_rows

_MOST_BINS_LISTED = 25
_FLATTERED = "so these figures flatter it. Cross-validate it, or report on new data."


def _tenths(bins: tuple[ScoreBin, ...]) -> tuple[ScoreBin, ...]:
    if len(bins) <= _MOST_BINS_LISTED:
        return bins
    table = np.array([msgspec.structs.astuple(each) for each in bins])
    weight = table[:, 1]
    tenth = np.unique(((np.cumsum(weight) - weight / 2) / weight.sum() * 10).astype(np.int64), return_inverse=True)[1]
    merged = np.array([np.bincount(tenth, weight * column) / np.bincount(tenth, weight) for column in table.T])
    merged[1] = np.bincount(tenth, weight)
    return tuple(ScoreBin(*row) for row in merged.T.tolist())


def _overlap(model: Model, trial: Trial | None, sha256: str | None) -> str:
    """Whether the rows that judge the model also made it. Of another file's rows, nothing is known."""
    result, training = model.result, model.training
    if result.status == "published":
        return ""
    if trial is None:
        return f"The model was fitted on this data, {_FLATTERED}"
    if sha256 not in (training.sha256, result.origin and result.origin.sha256):
        return ""
    if result.origin:  # the rows that recalibrated it may have had a filter of their own
        return "This table chose the model's points or recalibrated it. Figures on the rows that did so flatter it."
    stated = check_model(model.source, Findings(), model.overrides).rows
    trained = trial.evidence.where(trial.resolver.condition(stated.expr) if stated else None)
    if not trained.any():
        return "These rows were held out: none of them was used to fit the model."
    if result.tested_rows:
        return f"The model was fitted on a part of this data, {_FLATTERED}"
    return (
        f"The model was fitted on {'this data' if trained.all() else f'{trained.sum():,} of these rows'}, {_FLATTERED}"
    )


def _figures(model: Model, bins: tuple[ScoreBin, ...], found: Metrics, curves: Survival | None) -> dict[str, Plot]:
    """By their captions."""
    figures = {}
    # Under `time`, a ROC curve drawn from groups of rows would differ from the AUC beside it.
    if bins and model.is_classifier and not model.horizons:
        figures["ROC curve: the two rates at every cut of the score"] = inline(plots.roc, bins, found, model)
        figures["Calibration, with 95% Wilson intervals"] = inline(plots.calibration, _tenths(bins), model)
    elif bins:
        figures["Calibration"] = inline(plots.calibration, _tenths(bins), model)
    if bins and model.is_classifier:
        figures["Net benefit"] = inline(plots.net_benefit, bins, model)
    if curves:
        figures["Kaplan-Meier curves"] = inline(plots.kaplan_meier, curves, model)
    return figures


def _bin_rows(model: Model) -> Grid:
    if not model.kind.is_card or not model.training.score_profile or not model.features:
        return []
    labels = {each.name: each.label for each in model.features}
    rows = [
        [
            labels.get(row.feature, row.feature),
            row.bin,
            number(row.weight, 7),
            "-" if math.isnan(row.event_rate) else percent(row.event_rate),
            "-" if math.isnan(row.woe) else f"{row.woe:z.2f}",
            number(row.points, 7),
        ]
        for row in scorecard_rows(model)
    ]
    table = [["variable", "bin", "rows", "event rate", "WoE", "points"], *rows]
    return [[*row[:3], row[-1]] for row in table] if model.horizons else table


def _generalisation_rows(model: Model) -> Grid:
    if not model.kind.only_decides or model.result.status not in ("optimal", "feasible"):
        return []
    rows = ([name, f"{size:.1f}", percent(bound)] for name, size, bound in generalisation(model))
    return [["rules counted", "log of their number", "error at most"], *rows]


def _repair_rows(model: Model) -> Grid:
    rows = ([each.text, number(each.loss_before, 6), number(each.loss_after, 6)] for each in model.result.repairs)
    return [["statement", "training loss before", "after"], *rows]


def page(model: Model, table: Table | None, where: str | None, by: str | None) -> str:
    """Without a table, the figures are those of the training rows."""
    training, findings = model.training, Findings()
    result: dict[str, Any] = {
        "metrics": training.metrics,
        "intervals": {},
        "constraints": plain(model.result.constraints),
    }
    trial, bins, curves, drift_rows = None, training.bins, training.survival, None
    data: dict[str, Any] = {}
    if table is not None:
        trial = Trial.of(model, table, findings, where)
        result, bins = evaluate(trial, by), metrics.score_bins(trial.scored())
        curves, kept = survival(model, trial.score, trial.evidence), trial.resolver.spec.rows
        data = {
            "file": table.label,
            "rows": result["rows"],
            "sha256": table.sha256(),
            "where": where or (kept and kept.expr),
        }
        if training.score_profile:
            shifts = drift(model, table.take(trial.picked), None)
            drift_rows = results_text.drift_rows(shifts, lambda name: model.feature(name).label)
    rows = results_text.metric_rows(result["metrics"], result["intervals"], ["", "Value", "95% interval"])
    packages = (f"{name} {version(name)}" for name in ("riskdsl", "numpy"))
    return html.form(
        model,
        "page.html",
        data=data,
        by=by,
        overlap=_overlap(model, trial, data.get("sha256")),
        warnings=[each.message for each in findings.sorted()],
        shapes=html.plotted_shapes(model),
        faded=[model.label(each) for each in model.shapes if not any(each.values)],
        changing=curves.nonproportional if curves else (),
        verdicts=result["constraints"],
        figures=_figures(model, bins, result["metrics"], curves),
        metric_rows=[row[: 3 if trial else 2] for row in rows],
        calibration_rows=results_text.calibration_rows(model, displayed_bins(model, _tenths(bins))),
        horizon_rows=results_text.horizon_rows(result) if len(result.get("horizons", ())) > 1 else None,
        benefit_rows=results_text.benefit_rows(result.get("net_benefit", [])),
        band_rows=results_text.band_rows(result) if "bands" in result else None,
        group_rows=results_text.group_rows(result["groups"]) if "groups" in result else None,
        drift_rows=drift_rows,
        bin_rows=_bin_rows(model),
        repair_rows=_repair_rows(model),
        generalisation_rows=_generalisation_rows(model),
        versions=", ".join([f"Python {platform.python_version()}", *packages]),
        meanings=glossary.MEANINGS,
        explained=glossary.explained,
        interval=interval,
        show=show,
    )
