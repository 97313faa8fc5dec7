"""Harrell's bootstrap: the optimism is how much better a resample's model does on it than on the original rows."""

import math
from collections import Counter
from dataclasses import replace
from typing import Any

import numpy as np

from riskdsl._analysis.evaluation import Trial
from riskdsl._analysis.metrics import measure, within_range
from riskdsl._bind.training import Prepared
from riskdsl._diagnostics import Findings, mistake
from riskdsl._fitting.request import Request
from riskdsl._ir.arrays import Floats
from riskdsl._ir.model import Model
from riskdsl._ir.outcomes import Ranked
from riskdsl._ir.spec import Form, Name, Spec
from riskdsl._studies.jobs import Job, Refit, objective_of, run_all
from riskdsl.results import Spread, Validation

# Whole weights that add up to more than this are not written out as rows.
_MOST_COUNTED_ROWS = 2_000_000
# The best of this many sets of terms is proved in a fraction of a second: by the walk, and for other losses.
_FEW_SETS, _FEW_SETS_BY_THE_TREE = 2_000_000, 100_000
# A share of the objective that is far less than resamples differ by, which is several hundredths.
_AS_GOOD = 5e-3
_SPREAD_PARTS = 20
_PERCENTILES = (2.5, 25, 50, 75, 97.5)


def _resample(prepared: Prepared, random: np.random.Generator) -> Job:
    """Draws clusters, or else rows. A row with a whole weight is that many rows, unless it is an amount's."""
    spec, outcomes = prepared.outcome.pinned(prepared.spec), prepared.evidence.outcomes
    rows, weight = np.arange(len(outcomes)), outcomes.weight
    if outcomes.cluster is not None:
        count = int(outcomes.cluster.max()) + 1
        drawn = rows.repeat(np.bincount(random.integers(count, size=count), minlength=count)[outcomes.cluster])
        copy_of = None  # the copies of a cluster keep its name
    else:
        if not outcomes.is_amount and (weight == np.round(weight)).all() and weight.sum() <= _MOST_COUNTED_ROWS:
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


def corrected(name: str, apparent: float | None, fitted: list[Refit]) -> dict[str, float | None]:
    pairs = [(refit.apparent[name], refit.tested[name]) for refit in fitted]
    gaps = [own - original for own, original in pairs if own is not None and original is not None]
    if apparent is None or not gaps:
        return {"apparent": apparent, "optimism": None, "corrected": None}
    optimism = float(np.mean(gaps))
    return {"apparent": apparent, "optimism": optimism, "corrected": within_range(name, apparent - optimism)}


def without_proofs(prepared: Prepared, model: Model, request: Request, findings: Findings) -> Prepared:
    """The model with a search that ends at its first card, where proofs are slow and that card is as good here.

    A stated solver or time limit asks for the whole search.
    """
    spec, result = prepared.spec, model.result
    if not result.is_solved or spec.solve or request.solver or request.time_limit is not None or not spec.header:
        return prepared
    few = _FEW_SETS if model.family is None or model.family.name == "binomial" else _FEW_SETS_BY_THE_TREE
    if math.comb(len(result.domain_sizes), len(model.chosen_terms)) <= few and result.status == "optimal":
        return prepared
    quick = replace(spec, solve=Form("search", spec.header, options={"gap": 1.0}))
    first = Job(quick, prepared.table, prepared.columns, prepared.picked).run(replace(request, progress=None))
    assert result.objective is not None
    if objective_of(first.summary) > result.objective + _AS_GOOD * abs(result.objective):
        return prepared
    message = "each refit has the search's first card, without a proof; on the training rows that card is as good"
    findings.note("unproved-resamples", message, hint="`--time-limit` asks for the whole search in each")
    return replace(prepared, spec=quick)


def refits(prepared: Prepared, count: int, request: Request, scheduler: str | None, **asked: Any) -> list[Refit]:
    """Two models of the same rows get the same resamples from one seed. `asked` are further fields of each `Job`."""
    random = np.random.default_rng(request.seed_for(prepared.spec))
    results = run_all([replace(_resample(prepared, random), **asked) for _ in range(count)], request, scheduler)
    if not any(refit.tested for refit in results):
        raise mistake("no-rows", f"no resample could be fitted: {results[0].summary['error']}")
    return results


def _spread(trial: Trial, predicted: Floats, changed: Floats) -> list[Spread]:
    """Each row's percentiles over the resamples, averaged over rows that the model predicts alike."""
    if not trial.model.family:
        return []
    own, outcomes = trial.predicted, trial.evidence.outcomes
    ranked, group = Ranked.of(outcomes, own, own, own), np.empty(len(own), dtype=np.int64)
    parts = ranked.level if ranked.level[-1] < _SPREAD_PARTS else ranked.quantiles(_SPREAD_PARTS)
    group[np.argsort(own, kind="stable")], found = parts, []
    for rows in (np.flatnonzero(group == part) for part in np.unique(parts)):
        part = outcomes.take(rows)
        low, lower, median, upper, high = map(part.mean, np.percentile(predicted[:, rows], _PERCENTILES, axis=0))
        found.append(
            Spread(
                predicted=part.mean(own[rows]),
                weight=float(part.weight.sum()),
                low=low,
                lower_quartile=lower,
                median=median,
                upper_quartile=upper,
                high=high,
                changed=part.mean(changed[rows]) if trial.model.has_decision else None,
            )
        )
    return found


def validation(trial: Trial, results: list[Refit]) -> Validation:
    """`trial` is the model on its training rows."""
    count, fitted = len(results), [refit for refit in results if refit.tested]
    model, predicted = trial.model, np.array([refit.predicted for refit in fitted])
    changed = np.mean([refit.yes != trial.yes for refit in fitted], axis=0)
    moves = sum((np.abs(of_refit - trial.predicted) for of_refit in predicted), np.zeros(len(changed))) / len(fitted)
    weight, order = trial.evidence.weight, np.argsort(moves)
    terms = Counter(term["name"] for refit in fitted for term in refit.summary["terms"])
    used = Counter(name for refit in fitted for name in refit.summary["features"])
    cards = Counter(
        tuple(sorted((term["name"], term["points"]) for term in refit.summary["terms"]))
        for refit in fitted
        if model.kind.is_card
    )
    return {
        "kind": model.kind.value,
        "bootstrap": count,
        "failed": count - len(fitted),
        "metrics": {name: corrected(name, value, fitted) for name, value in measure(trial.scored()).items()},
        "terms": [{"name": name, "count": times, "share": times / len(fitted)} for name, times in terms.most_common()],
        "features": [
            {"name": name, "count": times, "share": times / len(fitted)} for name, times in used.most_common()
        ],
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
        }
        | ({"changed": float(np.average(changed, weights=weight))} if model.has_decision else {}),
        "spread": _spread(trial, predicted, changed),
    }
