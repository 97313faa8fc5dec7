"""The report: the form, with what is known of the model and how it does on some rows. It holds no row of the data."""

from collections.abc import Iterable, Iterator

from riskdsl._analysis import metrics
from riskdsl._analysis.drift import drift
from riskdsl._analysis.evaluation import Trial, calibration_bins, evaluate, plain
from riskdsl._analysis.metrics import Scored
from riskdsl._analysis.survival import survival
from riskdsl._bind.outcomes import TimeToEvent
from riskdsl._data.table import Table
from riskdsl._diagnostics import Findings
from riskdsl._ir.model import Model, Survival
from riskdsl._report import glossary, html, model_blocks, performance_blocks, plots, wording
from riskdsl._report.blocks import Block, Figure, Text
from riskdsl._report.readers import for_its_reader, is_for_lenders
from riskdsl.results import Evaluation

_FLATTERED = "so these figures flatter it. A study corrects them, and so does a report on new data."


def _as_trained(model: Model) -> Evaluation:
    """What the model keeps of its training rows."""
    training = model.training
    return {
        "data": training.file,
        "rows": training.rows,
        "weight": training.weight,
        "events": None,
        "metrics": training.metrics,
        "intervals": {},
        "calibration": calibration_bins(model, Scored.of_bins(model, training.bins)) if training.bins else [],
        "constraints": plain(model.result.constraints),
        "training_rows": 0 if model.result.is_published else training.rows,
        "diagnostics": [],
    }


def _overlap(model: Model, result: Evaluation, trial: Trial | None) -> str:
    """Whether the rows that judge the model also made it. Of another file's rows, nothing is known."""
    if seen := result.get("training_rows"):
        which = (
            f"{seen:,} of these rows"
            if seen < result["rows"]
            else "a part of this data"
            if model.result.tested_rows
            else "this data"
        )
        return f"The model was fitted on {which}, {_FLATTERED}"
    if trial and trial.resolver.table.sha256() == model.training.sha256 and not model.result.is_published:
        return "These rows were held out: none of them was used to fit the model."
    return ""


def _survival(model: Model, curves: Survival | None) -> Iterator[Block]:
    if curves and isinstance(outcome := model.outcome, TimeToEvent):
        yield Figure(f"{outcome.estimator} curves", plots.survival, (curves.times, curves.risks, model, None))
        if curves.nonproportional:
            yield Text(
                f"{outcome.multiplied.capitalize()}s are plainly not proportional, in these rows or in those of "
                f"training: effects change with time for {', '.join(curves.nonproportional)}, "
                "so risks may be off at some horizons.",
                "caution",
            )


def page(model: Model, table: Table | None, where: str | None, by: str | None) -> str:
    """Without a table, the figures are those of the training rows."""
    training, result, rows = model.training, _as_trained(model), "the training rows"
    trial, bins, curves, shifts, evaluated = None, training.bins, training.survival, None, {}
    if table is not None:
        trial = Trial.of(model, table, Findings(), where)
        result, bins = evaluate(trial, by), metrics.score_bins(trial.scored())
        curves, kept = survival(model, trial.score, trial.evidence), trial.resolver.spec.rows
        rows, evaluated = f"{result['rows']:,} rows of {table.label}", {table.label: table.sha256()}
        where = where or (str(kept.expr) if kept else None)
        shifts = drift(model, table.take(trial.picked), None) if training.score_profile else None
    result, by, groups = for_its_reader(model, result), by or "", result.get("groups", [])
    has_curve = bins and model.outcome.is_event and not is_for_lenders(model)
    benefits = metrics.decision_curve(Scored.of_bins(model, bins)) if has_curve else []
    performance: list[Block] = [
        Text(f"These are the rows where {where}." if where else ""),
        Text(_overlap(model, result, trial), "note"),
        *(Text(f"Warning: {warning['message']}.", "caution") for warning in result["diagnostics"]),
        *performance_blocks.roc(model, bins, result["metrics"], rows),
        *performance_blocks.calibration_plot(model, result, rows),
        *_survival(model, curves),
        *performance_blocks.metrics(model, result, rows),
        performance_blocks.calibration(model, result, rows),
        performance_blocks.bands(model, [("all", result), *performance_blocks.named_groups(model, by, groups)], rows),
    ]
    summary = wording.training_summary(model)
    parts: dict[str, Iterable[Block]] = {
        "Shapes": model_blocks.shapes(model),
        "Is it the best card?" if model.result.is_solved else "Where it comes from": [
            Text(f"{wording.proof(model)} {summary}"),
            Text(glossary.explained(summary), "note"),
            model_blocks.bins(model),
        ],
        f"Performance on {rows}": performance if bins or curves else [],
        "The decision" if model.has_decision else "Cutoffs": [
            *performance_blocks.cutoffs(model, result.get("cutoffs", []), rows, by),
            *performance_blocks.net_benefit(model, result.get("net_benefit", []), benefits, rows),
        ],
        f"By {by}": performance_blocks.groups(model, by, groups, result, rows),
        "Drift since training": performance_blocks.drift(model, shifts),
        "Constraints": model_blocks.constraints(model, result["constraints"], rows if trial or training.rows else ""),
        "Generalisation": model_blocks.bounds_on_error(model),
        "Provenance": model_blocks.provenance(model, evaluated),
    }
    return html.form(model, "report.html", sections=html.sections(parts))
