"""Harrell's bootstrap: the optimism is how much better a resample's model does on it than on the original rows."""

from collections import Counter
from dataclasses import replace
from typing import Any

import numpy as np

from riskdsl._analysis.evaluation import Trial
from riskdsl._analysis.metrics import measure
from riskdsl._bind.training import Prepared
from riskdsl._diagnostics import Findings, mistake
from riskdsl._fitting.compiled import Request
from riskdsl._ir.model import Model
from riskdsl._ir.spec import Name, Spec
from riskdsl._studies.jobs import Job, run_all, with_horizons

# Whole weights that add up to more than this are not written out as rows.
_MOST_COUNTED_ROWS = 2_000_000


def _resample(prepared: Prepared, random: np.random.Generator) -> Job:
    """Draws clusters, or else rows. A row with a whole weight is that many rows."""
    spec, outcomes = with_horizons(prepared.spec, prepared), prepared.evidence.outcomes
    rows, weight = np.arange(len(outcomes)), outcomes.weight
    if outcomes.cluster is not None:
        count = int(outcomes.cluster.max()) + 1
        drawn = rows.repeat(np.bincount(random.integers(count, size=count), minlength=count)[outcomes.cluster])
        copy_of = None  # the copies of a cluster keep its name
    else:
        if (weight == np.round(weight)).all() and weight.sum() <= _MOST_COUNTED_ROWS:
            spec, rows = replace(spec, weight=None), rows.repeat(weight.astype(np.int64))
            spec = _without_its_weight(spec, prepared)
        copy_of = random.integers(len(rows), size=len(rows))
        drawn = rows[copy_of]
    return Job(
        spec,
        prepared.table,
        prepared.columns,
        prepared.picked[drawn],
        prepared.picked,
        is_resample=True,
        copy_of=copy_of,
    )


def _without_its_weight(spec: Spec, prepared: Prepared) -> Spec:
    """The weight's columns must stay out of `features all`."""
    if not spec.all_features or not prepared.spec.weight:
        return spec
    names = (Name(name, spec.all_features.span) for name in prepared.spec.weight.expr.columns())
    return replace(spec, all_features=replace(spec.all_features, excepted=(*spec.all_features.excepted, *names)))


def _corrected(name: str, apparent: float | None, fitted: list[dict[str, Any]]) -> dict[str, float | None]:
    pairs = [(each["apparent"][name], each["metrics"][name]) for each in fitted]
    gaps = [own - original for own, original in pairs if own is not None and original is not None]
    if apparent is None or not gaps:
        return {"apparent": apparent, "optimism": None, "corrected": None}
    return {"apparent": apparent, "optimism": float(np.mean(gaps)), "corrected": apparent - float(np.mean(gaps))}


def validate(prepared: Prepared, model: Model, count: int, request: Request, scheduler: str | None) -> dict[str, Any]:
    random = np.random.default_rng(prepared.spec.seed if request.seed is None else request.seed)
    results = run_all([_resample(prepared, random) for _ in range(count)], request, scheduler)
    if not (fitted := [each for each in results if each["metrics"]]):
        raise mistake("no-rows", f"no resample could be fitted: {results[0]['error']}")
    trial = Trial.of(model, prepared.table.take(prepared.picked), Findings())
    own = trial.predicted
    moves = sum((np.abs(each["predicted"] - own) for each in fitted), np.zeros(len(own))) / len(fitted)
    weight, order = trial.evidence.weight, np.argsort(moves)
    terms = Counter(term["name"] for each in fitted for term in each["terms"])
    cards = Counter(
        tuple(sorted((term["name"], term["points"]) for term in each["terms"])) for each in fitted if model.kind.is_card
    )
    return {
        "kind": model.kind.value,
        "bootstrap": count,
        "failed": count - len(fitted),
        "metrics": {name: _corrected(name, value, fitted) for name, value in measure(trial.scored()).items()},
        "terms": [{"name": name, "count": times, "share": times / len(fitted)} for name, times in terms.most_common()],
        "cards": [
            {
                "terms": [{"name": name, "points": points} for name, points in card],
                "count": times,
                "share": times / len(fitted),
            }
            for card, times in cards.most_common()
        ],
        "instability": {
            "mean": float(np.average(moves, weights=weight)),
            "p95": float(moves[order][np.searchsorted(weight[order].cumsum(), 0.95 * weight.sum())]),
        },
    }
