"""A model beside an existing score or another model, on the same rows, with paired intervals."""

import math
from collections.abc import Callable, Sequence
from dataclasses import replace

import msgspec
import numpy as np

from riskdsl._analysis import metrics
from riskdsl._analysis.cutoffs import matching_cut, swap_sets
from riskdsl._analysis.evaluation import Trial, plain
from riskdsl._analysis.metrics import NAMES, Scored
from riskdsl._diagnostics import mistake
from riskdsl._families.concordance import concordance
from riskdsl._ir.arrays import Array, Floats, Mask
from riskdsl._ir.model import Model
from riskdsl._ir.outcomes import Metrics, Outcomes
from riskdsl._scoring import predict
from riskdsl._scoring.evaluate import TableRows
from riskdsl.results._evaluation import Against, Intervals

# Under a metric's own name, an interval would be held to that metric's range.
_OF = "difference of "
_CHANCE = 0.5

# Takes some rows, and gives a model's figures on them as a function of their weights.
Judge = Callable[[Array], Callable[[Floats], Metrics]]


def against_score(trial: Trial, text: str, own_intervals: Intervals) -> Against:
    """An existing score and the model, on the rows that have both."""
    values, model = trial.evidence.rows.values(trial.expression(text)), trial.model
    known, outcomes = ~values.missing, trial.evidence.outcomes
    if values.levels is not None or not known.any():
        raise mistake("type", f"`{text}` gives no numbers to compare with")
    ours = trial.score if model.outcome.is_event else predict.expected(model, trial.score) * np.exp(outcomes.offset)
    theirs, ours, weight = (by_row[known] for by_row in (values.numbers, ours, trial.evidence.counts))
    name, outcomes = model.outcome.leading[0], outcomes.take(known)

    def judge(score: Floats, part: Outcomes) -> Callable[[Floats], float | None]:
        y = part.y
        if name == "c_index":
            level = np.unique(score, return_inverse=True)[1]
            return lambda weights: concordance(part.weighted(weights), level)
        if name == "auc":
            return metrics.auc_of(score, y)
        return lambda weights: math.sqrt(weights @ (score - y) ** 2 / weights.sum()) if weights.any() else None

    as_given = judge(theirs, outcomes)(weight)
    if is_reversed := bool(model.outcome.is_event and as_given is not None and as_given < _CHANCE):
        theirs = -theirs
        message = f"`{text}` runs the other way: a higher value goes with a lower risk, so it is compared in reverse"
        trial.resolver.findings.warn("reversed-score", message, hint=f"as given, its {NAMES[name]} is {as_given:.3f}")

    def statistic(some: Array) -> Callable[[Floats], Metrics]:
        judges = judge(theirs[some], outcomes.take(some)), judge(ours[some], outcomes.take(some))

        def compare(weights: Floats) -> Metrics:
            other, own = (of_model(weights) for of_model in judges)
            return {
                name: other,
                "model": own,
                "difference": None if own is None or other is None else own - other,
            }

        return compare

    found = statistic(np.arange(len(weight)))(weight)
    intervals = metrics.resampled(statistic, outcomes.weighted(weight))
    if known.all():  # one figure has one interval, whichever resamples it came from
        intervals["model"] = own_intervals[name]
    elif ends := intervals["model"]:
        intervals["model"] = np.clip(ends, 0, 1 if model.outcome.is_event else None).tolist()
    if _is_flattered(trial, model, trial.score):
        intervals["difference"] = None
    result: Against = plain({"expression": text, "reversed": is_reversed, "rows": len(weight), "metric": name} | found)
    result["intervals"] = intervals
    if model.has_decision:
        cut = matching_cut(theirs, weight, trial.yes[known])
        result["swaps"] = {**swap_sets(model, ours, outcomes, theirs >= cut), "cut": -cut if is_reversed else cut}
    return result


def against_model(trial: Trial, other: Model, thresholds: Sequence[float]) -> Against:
    """Each difference is this model's figure less the other's. Both are judged by this model's outcome."""
    model = trial.model
    if (own := model.outcome.subject) != other.outcome.subject:
        raise mistake("wrong-kind", f"`{other.name}` predicts {other.outcome.subject}, and `{model.name}` {own}")
    if model.outcome.is_censored:  # so that both slopes treat ties and competing events alike
        other = msgspec.structs.replace(other, family=model.family)
    rows = TableRows(trial.resolver.table.take(trial.picked), other.columns)
    rows.require(other.needed_columns)
    theirs = predict.scores(other, rows)
    trial = trial.without(np.isnan(theirs), other.name)
    scores, outcomes = (trial.score, theirs[~np.isnan(theirs)]), trial.evidence.outcomes.weighted(trial.evidence.counts)

    def judge(fitted: Model, score: Floats) -> Judge:
        def on_rows(some: Array) -> Callable[[Floats], Metrics]:
            scored = Scored.of(fitted, score[some], outcomes.take(some), merges=False)
            return by_weight(scored, np.argsort(score[some], kind="stable"), thresholds)

        return on_rows

    thresholds = thresholds if other.gives_risk else ()
    judges = judge(model, scores[0]), judge(other, scores[1])
    ours, found = (of_model(np.arange(len(outcomes)))(outcomes.weight) for of_model in judges)
    if model.outcome.is_event and (ranking := found[model.outcome.leading[0]]) is not None and ranking < _CHANCE:
        message = f"`{other.name}` runs the other way: its higher risks go with fewer events here"
        hint = f"it predicts `{other.outcome.name}`, and is judged by `{model.outcome.name}`"
        trial.resolver.findings.warn("reversed-score", message, hint=hint)
    is_flattered = any(_is_flattered(trial, *pair) for pair in zip((model, other), scores, strict=True))
    result = compared(
        other.name, len(outcomes), ours, found, {} if is_flattered else paired_intervals(judges, outcomes)
    )
    if other.reported_cut is not None and model.has_decision:
        result["swaps"] = swap_sets(model, trial.score, trial.evidence.outcomes, scores[1] >= other.reported_cut)
    return result


def _is_flattered(trial: Trial, model: Model, score: Floats) -> bool:
    if seen := trial.training_rows_of(model, score):
        message = f"{seen:,} of these are training rows of `{model.name}`, which flatter it"
        hint = "so the difference has no interval; compare on other rows"
        trial.resolver.findings.warn("training-rows", message, hint=hint)
    return bool(seen)


def differences(ours: Metrics, theirs: Metrics) -> Metrics:
    return {name: None if own is None or (other := theirs[name]) is None else own - other for name, own in ours.items()}


def with_benefits(scored: Scored, thresholds: Sequence[float], yes: Mask | None = None) -> Metrics:
    """The metrics, and the net benefit under each threshold's own spelling."""
    benefits = metrics.net_benefits(scored, thresholds) if thresholds else []
    return metrics.measure(scored, yes) | {repr(benefit["threshold"]): benefit["model"] for benefit in benefits}


def by_weight(
    scored: Scored, order: Array, thresholds: Sequence[float], yes: Mask | None = None
) -> Callable[[Floats], Metrics]:
    """`order` ranks the rows whose weights are given."""
    return lambda weight: with_benefits(replace(scored, rows=scored.rows.weighted(weight[order])), thresholds, yes)


def paired_intervals(judges: tuple[Judge, Judge], outcomes: Outcomes) -> Intervals:
    """Of the differences, with both models judged on each resample of the rows."""

    def statistic(some: Array) -> Callable[[Floats], Metrics]:
        ours, theirs = (judge(some) for judge in judges)
        return lambda weight: {_OF + name: gap for name, gap in differences(ours(weight), theirs(weight)).items()}

    return {name.removeprefix(_OF): ends for name, ends in metrics.resampled(statistic, outcomes).items()}


def compared(name: str, rows: int, ours: Metrics, theirs: Metrics, intervals: Intervals) -> Against:
    """From two results of `with_benefits`."""
    gaps = differences(ours, theirs)
    return {
        "name": name,
        "rows": rows,
        "model_metrics": {key: ours[key] for key in NAMES},
        "metrics": {key: theirs[key] for key in NAMES},
        "differences": {key: gaps[key] for key in NAMES},
        "intervals": {key: intervals.get(key) for key in NAMES},
        "net_benefit": [
            {
                "threshold": float(key),
                "model": ours[key],
                "other": theirs[key],
                "difference": gaps[key],
                "interval": intervals.get(key),
            }
            for key in ours
            if key not in NAMES
        ],
    }
