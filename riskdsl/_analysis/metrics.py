"""Weighted metrics, and their bootstrap intervals. An undefined metric is `None`."""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from riskdsl._blas import one_blas_thread
from riskdsl._families import Family, family_of
from riskdsl._ir.arrays import Array, Floats, Ints, Mask
from riskdsl._ir.model import Model, ScoreBin
from riskdsl._ir.outcomes import Metrics, Outcomes, Ranked
from riskdsl._ir.weights import as_row_counts
from riskdsl._scoring.predict import expected, linear_predictor

NAMES = {
    "c_index": "C-index",
    "auc": "AUC",
    "cal": "CAL",
    "log_loss": "log loss",
    "brier": "Brier",
    "calibration_slope": "calibration slope",
    "calibration_intercept": "calibration intercept",
    "observed_expected": "observed / expected",
    "rmse": "RMSE",
    "deviance": "deviance",
    "gini": "Gini",
    "error": "error",
    "tpr": "TPR",
    "fpr": "FPR",
    "ppv": "PPV",
    "npv": "NPV",
    "positive_rate": "positive rate",
}
SHARES = ("cal", "error", "tpr", "fpr", "ppv", "npv", "positive_rate")
_RESAMPLES = 400
_RESAMPLED_ROWS = 20_000
_RESAMPLED_CENSORED_ROWS = 4_000
_FEWEST_CLUSTERS = 200
_MOST_BINS = 100


@dataclass(frozen=True, eq=False)
class Scored:
    """A model's scores on some rows. A rule has no family, and only a model that says yes or no has a cut."""

    rows: Ranked
    family: Family | None
    cut: float | None
    whole: bool

    @staticmethod
    def of(model: Model, score: Floats, outcomes: Outcomes, merges: bool = True) -> "Scored":
        whole = model.kind != "gam" and bool((score == np.round(score)).all())
        if whole and merges and outcomes.time is None and outcomes.cluster is None:
            # Rows with one score and one outcome count alike, and long files have few such pairs.
            keys = np.unique(2 * score + outcomes.y)
            weight = np.bincount(np.searchsorted(keys, 2 * score + outcomes.y), outcomes.weight).astype(np.float64)
            score, outcomes = np.floor(keys / 2), Outcomes(keys % 2, weight)
        rows = Ranked.of(
            outcomes, score, linear_predictor(model, score), expected(model, score) * np.exp(outcomes.offset)
        )
        return Scored(rows, family_of(model) if model.family else None, model.cut, whole)


def _ratio(part: float, whole: float) -> float | None:
    return float(part / whole) if whole > 0 else None


def _auc(level: Ints, y: Floats, weight: Floats) -> float | None:
    positive, negative = np.bincount(level, weight * y), np.bincount(level, weight * (1 - y))
    return _ratio(float(positive @ (np.cumsum(negative) - negative / 2)), positive.sum() * negative.sum())


def auc_of(score: Floats, y: Floats) -> Callable[[Floats], float | None]:
    """The AUC as a function of the rows' weights."""
    level = np.unique(score, return_inverse=True)[1]
    return lambda weight: _auc(level, y, weight)


def _decision_rates(yes: Mask, outcomes: Outcomes) -> Metrics:
    tn, fn, fp, tp = np.bincount(2 * yes + outcomes.positive, outcomes.weight, 4)
    return {
        "tpr": _ratio(tp, tp + fn),
        "fpr": _ratio(fp, fp + tn),
        "ppv": _ratio(tp, tp + fp),
        "npv": _ratio(tn, tn + fn),
        "error": _ratio(fp + fn, tn + fn + fp + tp),
        "positive_rate": _ratio(tp + fp, tn + fn + fp + tp),
    }


def measure(scored: Scored) -> Metrics:
    found: Metrics = dict.fromkeys(NAMES)
    rows, outcomes = scored.rows, scored.rows.outcomes
    if not outcomes.weight.any():
        return found
    if scored.family:
        found |= scored.family.measure(rows)
    if scored.cut is not None:
        known, yes = (
            scored.family.at_horizon(outcomes, rows.score) if scored.family else outcomes,
            rows.score >= scored.cut,
        )
        found["auc"] = _auc(rows.level, known.y, known.weight)
        found |= _decision_rates(yes, known) | {"positive_rate": _decision_rates(yes, outcomes)["positive_rate"]}
    return found


def score_bins(scored: Scored, count: int | None = None) -> tuple[ScoreBin, ...]:
    """A bin for each whole score, or else `count` bins. By default as many as hold ten rows each."""
    rows, weight = scored.rows, scored.rows.outcomes.weight
    by_score = scored.whole and rows.level[-1] < _MOST_BINS
    bins = rows.level if by_score else rows.quantiles(count or min(_MOST_BINS, max(2, len(weight) // 10)))
    mass = np.bincount(bins, weight)
    columns = (rows.score, rows.predicted if scored.family else np.zeros(len(weight)), rows.outcomes.y)
    score, predicted, observed = (np.bincount(bins, weight * each)[mass > 0] / mass[mass > 0] for each in columns)
    if scored.family:
        observed = scored.family.observed(rows.outcomes, rows.score, bins, len(mass))[mass > 0]
    score = np.round(score) if by_score else score
    return tuple(ScoreBin(*row) for row in np.array([score, mass[mass > 0], predicted, observed]).T.tolist())


def bootstrap(
    statistic: Callable[[Array], Callable[[Floats], Metrics]], outcomes: Outcomes
) -> dict[str, list[float] | None]:
    """95% percentile intervals. `statistic` takes some rows, and gives the metrics as a function of their weights.

    A long table is resampled in part, and the intervals are narrowed by the square root of that share.
    """
    random, weight, everything = np.random.default_rng(0), outcomes.weight, np.arange(len(outcomes))
    estimate = statistic(everything)(weight)
    unit = everything if outcomes.cluster is None else np.unique(outcomes.cluster, return_inverse=True)[1]
    units, most_rows = int(unit.max()) + 1, _RESAMPLED_ROWS if outcomes.time is None else _RESAMPLED_CENSORED_ROWS
    drawn = random.choice(units, min(units, max(most_rows * units // len(unit), _FEWEST_CLUSTERS)), replace=False)
    some = np.flatnonzero(np.isin(unit, drawn))
    on_some, weight, unit = statistic(some), weight[some], np.searchsorted(np.sort(drawn), unit[some])
    centre, narrowing = on_some(weight), math.sqrt(len(drawn) / units)
    # Whole weights are counts of rows. Others are sampling weights, and each row is one draw, as each cluster is.
    counts = weight if outcomes.cluster is None and (weight == np.round(weight)).all() else np.ones(len(drawn))
    with one_blas_thread():  # threads only wait for each other on sums this short
        draws = [on_some(random.poisson(counts)[unit] * weight / counts[unit]) for _ in range(_RESAMPLES)]
    intervals: dict[str, list[float] | None] = dict.fromkeys(estimate)
    for name, value in estimate.items():
        values, middle = [each for draw in draws if (each := draw[name]) is not None], centre[name]
        if value is not None and middle is not None and len(values) >= 0.9 * _RESAMPLES:
            intervals[name] = _interval(name, value, np.percentile(values, [2.5, 97.5]), middle, narrowing)
    return intervals


def _interval(name: str, value: float, percentiles: Floats, middle: float, narrowing: float) -> list[float]:
    """`middle` is the value on the rows that were resampled."""
    if name == "cal":
        # Noise only ever adds to a sum of squares, so resamples lie above the estimate as that does above the truth.
        ends = np.sqrt(np.maximum(value**2 - (percentiles[::-1] ** 2 - middle**2) * narrowing, 0))
    else:
        ends = value + (percentiles - middle) * narrowing
    if name in (*SHARES, "auc", "c_index"):
        ends = ends.clip(0, 1)
    return [min(float(ends[0]), value), max(float(ends[1]), value)]


def intervals(model: Model, score: Floats, outcomes: Outcomes) -> dict[str, list[float] | None]:
    counts = as_row_counts(outcomes.weight)
    scored = Scored.of(model, score, outcomes.weighted(counts), merges=bool((counts == np.round(counts)).all()))

    def statistic(some: Array) -> Callable[[Floats], Metrics]:
        part = scored.rows.take(some)
        return lambda weight: measure(replace(scored, rows=part.weighted(weight)))

    return bootstrap(statistic, scored.rows.outcomes)
