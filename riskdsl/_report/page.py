"""The report: the form, with what is known of the model and how it does on some rows. It holds no row of the data."""

from collections.abc import Iterator
from typing import Any

import msgspec
import numpy as np

from riskdsl._analysis import metrics
from riskdsl._analysis.drift import drift
from riskdsl._analysis.evaluation import Trial, displayed_bins, evaluate, plain
from riskdsl._analysis.survival import survival
from riskdsl._data.table import Table
from riskdsl._diagnostics import Findings
from riskdsl._ir.model import Model, ScoreBin, Survival
from riskdsl._report import glossary, html, model_blocks, performance_blocks, plots, wording
from riskdsl._report.blocks import Block, Figure, Text, sections
from riskdsl._report.drawing import inline
from riskdsl._report.results_text import Result

_MOST_BINS_LISTED = 25
_THRESHOLDS = np.linspace(0.01, 0.9, 179)
_FLATTERED = "so these figures flatter it. A study corrects them, and so does a report on new data."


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
    stated = wording.stated(model).rows
    trained = trial.evidence.where(trial.resolver.condition(stated.expr) if stated else None)
    if not trained.any():
        return "These rows were held out: none of them was used to fit the model."
    if result.tested_rows:
        return f"The model was fitted on a part of this data, {_FLATTERED}"
    return (
        f"The model was fitted on {'this data' if trained.all() else f'{trained.sum():,} of these rows'}, {_FLATTERED}"
    )


def _figures(model: Model, bins: tuple[ScoreBin, ...], found: Result, curves: Survival | None) -> Iterator[Block]:
    yield from performance_blocks.roc(model, bins, found)
    if bins:
        has_intervals = model.is_classifier and not model.horizons
        caption = f"Calibration{performance_blocks.at_the_last(model)}{', with 95% Wilson intervals' * has_intervals}"
        yield Figure(caption, inline(plots.calibration, _tenths(bins), model))
    if bins and model.is_classifier:
        yield Figure(
            f"Net benefit{performance_blocks.at_the_last(model)}",
            inline(plots.net_benefit, _THRESHOLDS, *plots.net_benefits(bins, model, _THRESHOLDS)),
        )
    if curves:
        yield Figure(f"{wording.estimator(model)} curves", inline(plots.survival, curves.times, curves.risks, model))
    if curves and curves.nonproportional:
        yield Text(
            f"{wording.hazard(model).capitalize()}s are plainly not proportional, in these rows or in those of "
            f"training: effects change with time for {', '.join(curves.nonproportional)}, "
            "so risks may be off at some horizons.",
            "caution",
        )


def page(model: Model, table: Table | None, where: str | None, by: str | None) -> str:
    """Without a table, the figures are those of the training rows."""
    training, findings = model.training, Findings()
    result: dict[str, Any] = {"metrics": training.metrics, "constraints": plain(model.result.constraints)}
    trial, bins, curves, shifts, rows, evaluated = None, training.bins, training.survival, None, "the training rows", {}
    if table is not None:
        trial = Trial.of(model, table, findings, where)
        result, bins = evaluate(trial, by), metrics.score_bins(trial.scored())
        curves, kept = survival(model, trial.score, trial.evidence), trial.resolver.spec.rows
        rows, evaluated = f"{result['rows']:,} rows of {table.label}", {table.label: table.sha256()}
        where = where or (str(kept.expr) if kept else None)
        shifts = drift(model, table.take(trial.picked), None) if training.score_profile else None
    result["calibration"] = displayed_bins(model, _tenths(bins))
    performance = [
        Text(f"These are the rows where {where}." if where else ""),
        Text(_overlap(model, trial, next(iter(evaluated.values()), None)), "note"),
        *(Text(f"Warning: {each.message}.", "caution") for each in findings.sorted()),
        *_figures(model, bins, result["metrics"], curves),
        *performance_blocks.tables(model, result, rows),
    ]
    summary = wording.training_summary(model)
    parts = {
        "Shapes": model_blocks.shapes(model),
        "Is it the best card?" if model.result.status in ("optimal", "feasible") else "Where it comes from": [
            Text(f"{wording.proof(model)} {summary}"),
            Text(glossary.explained(summary), "note"),
            *model_blocks.bins(model),
        ],
        f"Performance on {rows}": performance * bool(bins or curves),
        "The decision": performance_blocks.decision(model, result, rows),
        f"By {by}": performance_blocks.groups(model, str(by), result.get("groups", []), result, rows),
        "Drift since training": performance_blocks.drift(model, shifts),
        "Constraints": model_blocks.constraints(result["constraints"], rows if trial or training.rows else ""),
        "Generalisation": model_blocks.bounds_on_error(model),
        "Provenance": model_blocks.provenance(model, evaluated),
    }
    return html.form(model, "report.html", sections=sections(parts))
