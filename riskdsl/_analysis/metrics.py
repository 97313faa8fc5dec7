"""Weighted metrics, and their intervals. An undefined metric is `None`."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial

import msgspec
import numpy as np

from riskdsl._analysis import exact
from riskdsl._blas import one_blas_thread
from riskdsl._families import Family, family_for, family_of
from riskdsl._ir.arrays import Array, Floats, Ints, Mask
from riskdsl._ir.model import Model, ScoreBin
from riskdsl._ir.outcomes import Metrics, Outcomes, Ranked
from riskdsl._ir.spec import FamilyPlan
from riskdsl._scoring.predict import expected, from_scores, linear_predictor
from riskdsl.results._evaluation import Intervals, NetBenefit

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
    "ks": "KS",
    "error": "error",
    "tpr": "TPR",
    "fpr": "FPR",
    "ppv": "PPV",
    "npv": "NPV",
    "positive_rate": "positive rate",
}
SHARES = ("cal", "error", "tpr", "fpr", "ppv", "npv", "positive_rate")
OF_RANKS = ("auc", "gini", "ks")
# Sample sizes for prediction models are planned for a slope of 0.9. This is plainly less.
OVERFITTED_SLOPE = 0.8
_RESAMPLES = 400
_RESAMPLED_ROWS = 20_000
_RESAMPLED_CENSORED_ROWS = 4_000
_FEWEST_CLUSTERS = 200
# Resamples of so few clusters vary too little, so each is left out in turn instead.
_FEW_CLUSTERS = 100
_WITHIN_ONE = (*SHARES, "auc", "c_index", "ks", "brier")
_NEVER_NEGATIVE = (*_WITHIN_ONE, "log_loss", "observed_expected", "rmse", "deviance")
_MOST_BINS = 100
_CURVE_THRESHOLDS = 50


@dataclass(frozen=True, eq=False)
class Scored:
    """A model's scores on some rows. A rule has no family, and only a model with a decision has a cut."""

    rows: Ranked
    family: Family | None
    cut: float | None
    whole: bool
    is_classifier: bool

    @staticmethod
    def of(model: Model, score: Floats, outcomes: Outcomes, merges: bool = True) -> "Scored":
        whole = model.kind.is_card and bool((score == np.round(score)).all())
        if whole and merges and not outcomes.details and outcomes.cluster is None:
            # Rows with one score and one outcome count alike, and long files have few such pairs.
            keys = np.unique(2 * score + outcomes.y)
            weight = np.bincount(np.searchsorted(keys, 2 * score + outcomes.y), outcomes.weight).astype(np.float64)
            score, outcomes = np.floor(keys / 2), Outcomes(keys % 2, weight)
        rows = Ranked.of(
            outcomes, score, linear_predictor(model, score), expected(model, score) * np.exp(outcomes.offset)
        )
        return Scored(
            rows, family_of(model) if model.family else None, model.reported_cut, whole, model.outcome.is_event
        )

    @staticmethod
    def of_bins(model: Model, bins: Sequence[ScoreBin]) -> "Scored":
        """Each bin as one row, whose outcome is what was observed in it. A model keeps no more of its rows."""
        score, weight, predicted, seen = np.array([msgspec.structs.astuple(kept) for kept in bins]).T
        rows = Ranked.of(Outcomes(seen, weight), score, score, predicted)
        whole, family = model.kind.is_card and not (score % 1).any(), family_for(FamilyPlan("gaussian"))
        return Scored(rows, family if model.family else None, model.reported_cut, whole, model.outcome.is_event)

    @staticmethod
    def of_linear(family: Family, linear: Floats, outcomes: Outcomes, cut: float | None) -> "Scored":
        """For a model that is not ours."""
        rows = Ranked.of(outcomes, linear, linear, from_scores(family.link.prediction(0.0, 1.0), linear))
        return Scored(rows, family, cut, whole=False, is_classifier=not outcomes.is_amount)

    @staticmethod
    def in_rows(model: Model, score: Floats, outcomes: Outcomes) -> "Scored":
        """With weights that can be resampled."""
        counts = outcomes.counts
        return Scored.of(model, score, outcomes.weighted(counts), merges=bool((counts == np.round(counts)).all()))


def observed(family: Family, outcomes: Outcomes, score: Floats, groups: Ints, count: int) -> Floats:
    """Each group's mean outcome, or NaN where its follow-up ends too soon to tell."""
    found = family.observed(outcomes, score, groups, count)
    if outcomes.time is None:
        return found
    found = found.round(12)
    is_followed = np.array([family.is_observed(outcomes.take(groups == group)) for group in range(count)])
    return np.where(family.is_observed(outcomes) & (is_followed | (found == 1)), found, np.nan)


def judging_family(model: Model) -> Family:
    """A rule has no family of its own, and its outcome is yes or no."""
    return family_for(model.family or FamilyPlan("binomial"))


def event_rates(model: Model, outcomes: Outcomes, score: Floats, groups: Ints, count: int) -> list[float | None]:
    """What `observed` gives, for any model, with `None` also for an empty group."""
    rates = observed(judging_family(model), outcomes, score, groups, count)
    is_known = (np.bincount(groups, outcomes.weight, count) > 0) & ~np.isnan(rates)
    return [rate if known else None for rate, known in zip(rates.tolist(), is_known, strict=True)]


def _ratio(part: float, whole: float) -> float | None:
    return float(part / whole) if whole > 0 and not math.isnan(part) else None


def _auc(level: Ints, y: Floats, weight: Floats) -> float | None:
    positive, negative = np.bincount(level, weight * y), np.bincount(level, weight * (1 - y))
    return _ratio(float(positive @ (np.cumsum(negative) - negative / 2)), positive.sum() * negative.sum())


def _separation(level: Ints, y: Floats, weight: Floats) -> Metrics:
    """KS is the greatest distance between the scores' distributions with the event and without it."""
    if (auc := _auc(level, y, weight)) is None:
        return dict.fromkeys(OF_RANKS)
    positive, negative = (np.bincount(level, weight * side).cumsum() for side in (y, 1 - y))
    distance = np.abs(positive / positive[-1] - negative / negative[-1])
    return {"auc": auc, "gini": 2 * auc - 1, "ks": float(distance.max())}


def auc_of(score: Floats, y: Floats) -> Callable[[Floats], float | None]:
    """The AUC as a function of the rows' weights."""
    level = np.unique(score, return_inverse=True)[1]
    return lambda weight: _auc(level, y, weight)


def decision_rates(scored: Scored, yes: Mask) -> Metrics:
    outcomes = scored.rows.outcomes
    tn, fn, fp, tp = np.bincount(2 * yes + outcomes.positive, outcomes.weight, 4)
    predicted_no, predicted_yes = tn + fn, fp + tp
    if scored.family and outcomes.time is not None:  # so that PPV is the risk that a band of the same rows shows
        fn, tp = observed(scored.family, outcomes, scored.rows.score, yes.astype(np.int64), 2) * [
            predicted_no,
            predicted_yes,
        ]
        tn, fp = predicted_no - fn, predicted_yes - tp
    return {
        "tpr": _ratio(tp, tp + fn),
        "fpr": _ratio(fp, fp + tn),
        "ppv": _ratio(tp, tp + fp),
        "npv": _ratio(tn, tn + fn),
        "error": _ratio(fp + fn, tn + fn + fp + tp),
        "positive_rate": _ratio(predicted_yes, predicted_no + predicted_yes),
    }


def _at_horizon(scored: Scored) -> Outcomes:
    rows = scored.rows
    return scored.family.at_horizon(rows.outcomes, rows.score) if scored.family else rows.outcomes


def measure(scored: Scored, yes: Mask | None = None) -> Metrics:
    """`yes` is for ranked rows whose decisions follow from no one cut."""
    found: Metrics = dict.fromkeys(NAMES)
    rows, outcomes = scored.rows, scored.rows.outcomes
    if not outcomes.weight.any():
        return found
    if scored.family:
        found |= scored.family.measure(rows)
    if (yes := yes if scored.cut is None else rows.score >= scored.cut) is not None:
        found |= decision_rates(scored, yes)
    if scored.is_classifier:
        known = _at_horizon(scored)
        found |= _separation(rows.level, known.y, known.weight)
    return found


def score_bins(scored: Scored, count: int | None = None, strict: bool = False) -> tuple[ScoreBin, ...]:
    """A bin for each whole score, or else `count` bins. By default as many as hold ten rows each.

    Under `strict`, a bin whose follow-up ends too soon has NaN observed. Otherwise it has the risk as far as it is
    followed, and there are no bins if no row at all is followed far enough.
    """
    rows, weight, family = scored.rows, scored.rows.outcomes.weight, scored.family
    if family and not strict and not family.is_observed(rows.outcomes):
        return ()
    by_score = scored.whole and rows.level[-1] < _MOST_BINS
    bins = rows.level if by_score else rows.quantiles(count or min(_MOST_BINS, max(2, len(weight) // 10)))
    mass = np.bincount(bins, weight)
    columns = (rows.score, rows.predicted if family else np.zeros(len(weight)), rows.outcomes.y)
    score, predicted, seen = (np.bincount(bins, weight * column)[mass > 0] / mass[mass > 0] for column in columns)
    if family:
        of_groups = partial(observed, family) if strict else family.observed
        seen = of_groups(rows.outcomes, rows.score, bins, len(mass))[mass > 0]
    score = np.round(score) if by_score else score
    return tuple(ScoreBin(*row) for row in np.array([score, mass[mass > 0], predicted, seen]).T.tolist())


def net_benefits(scored: Scored, thresholds: Sequence[float]) -> list[NetBenefit]:
    """True positives less false ones, at the odds of the threshold, for each row. Under `time`, by Kaplan-Meier."""
    rows, family = scored.rows, scored.family or family_for(FamilyPlan("binomial"))
    risk = rows.predicted if scored.family else 1.0 * (rows.score >= (scored.cut or 0))

    def treated_from(least: float) -> tuple[float, float]:
        treated = (risk >= least).astype(np.int64)
        return rows.outcomes.mean(treated.astype(np.float64)), observed(family, rows.outcomes, rows.score, treated, 2)[
            1
        ]

    def benefit(threshold: float, share: float, rate: float) -> float | None:
        return None if math.isnan(rate) else float(share * (rate - (1 - rate) * threshold / (1 - threshold)))

    everyone = treated_from(0)
    return [
        {"threshold": at, "model": benefit(at, *treated_from(at)), "treat_all": benefit(at, *everyone)}
        for at in thresholds
    ]


def decision_curve(scored: Scored) -> list[NetBenefit]:
    """As far as the highest risk, beyond which nobody is treated."""
    highest = float(np.clip(scored.rows.predicted.max() if scored.family else 1, 0.01, 0.99))
    return net_benefits(scored, np.linspace(0, highest, _CURVE_THRESHOLDS + 1)[1:].tolist())


def resampled(statistic: Callable[[Array], Callable[[Floats], Metrics]], outcomes: Outcomes) -> Intervals:
    """95% intervals. `statistic` takes some rows, and gives the metrics as a function of their weights."""
    with one_blas_thread():  # threads only wait for each other on sums this short
        if outcomes.cluster is not None and len(np.unique(outcomes.cluster)) <= _FEW_CLUSTERS:
            return _jackknife(statistic(np.arange(len(outcomes))), outcomes.weight, outcomes.cluster)
        return _bootstrap(statistic, outcomes)


def _jackknife(judge: Callable[[Floats], Metrics], weight: Floats, cluster: Ints) -> Intervals:
    """Student's intervals, from the estimates without each cluster. The others take on its weight, to keep counts."""
    from scipy.special import stdtrit

    estimate, clusters = judge(weight), np.unique(cluster)
    intervals: Intervals = dict.fromkeys(estimate)
    if not (freedom := len(clusters) - 1):
        return intervals
    kept = (weight * (cluster != left_out) for left_out in clusters)
    draws = [judge(part * (weight.sum() / part.sum())) for part in kept]
    for name, value in estimate.items():
        values = np.array([draw[name] for draw in draws], dtype=np.float64)
        if value is None or np.isnan(values).any():
            continue
        power = 2 if name == "cal" else 1
        reach = stdtrit(freedom, 1 - exact.TAIL) * math.sqrt(freedom * (values**power).var())
        if name == "cal":  # noise only ever adds to a sum of squares
            noise = freedom * max((values**2).mean() - value**2, 0)
            intervals[name] = held(name, value, np.sqrt(np.maximum(value**2 + np.array([-noise - reach, reach]), 0)))
        else:
            intervals[name] = held(name, value, value + np.array([-reach, reach]))
    return intervals


def _bootstrap(statistic: Callable[[Array], Callable[[Floats], Metrics]], outcomes: Outcomes) -> Intervals:
    """Percentiles. A long table is resampled in part, and they are narrowed by the square root of that share."""
    random, weight, everything = np.random.default_rng(0), outcomes.weight, np.arange(len(outcomes))
    estimate = statistic(everything)(weight)
    unit = everything if outcomes.cluster is None else np.unique(outcomes.cluster, return_inverse=True)[1]
    units, most_rows = (
        int(unit.max()) + 1,
        _RESAMPLED_ROWS if outcomes.time is None and outcomes.grade is None else _RESAMPLED_CENSORED_ROWS,
    )
    drawn = random.choice(units, min(units, max(most_rows * units // len(unit), _FEWEST_CLUSTERS)), replace=False)
    some = np.flatnonzero(np.isin(unit, drawn))
    on_some, weight, unit = statistic(some), weight[some], np.searchsorted(np.sort(drawn), unit[some])
    centre, narrowing = on_some(weight), math.sqrt(len(drawn) / units)
    counts = weight if exact.are_counted(outcomes) else np.ones(len(drawn))
    draws = [on_some(random.poisson(counts)[unit] * weight / counts[unit]) for _ in range(_RESAMPLES)]
    intervals: Intervals = dict.fromkeys(estimate)
    for name, value in estimate.items():
        values, middle = [found for draw in draws if (found := draw[name]) is not None], centre[name]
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
    return held(name, value, ends)


def within_range(name: str, value: float) -> float:
    return float(np.clip(value, 0 if name in _NEVER_NEGATIVE else -np.inf, 1 if name in _WITHIN_ONE else np.inf))


def held(name: str, value: float, ends: Floats) -> list[float]:
    """Within the metric's range, and around its estimate."""
    return [min(within_range(name, ends[0]), value), max(within_range(name, ends[1]), value)]


def intervals(scored: Scored, yes: Mask | None = None) -> Intervals:
    """Of what `measure` gives. The weights must be in rows."""
    yes = yes if scored.cut is None else scored.rows.score >= scored.cut

    def statistic(some: Array) -> Callable[[Floats], Metrics]:
        part, said = scored.rows.take(some), None if yes is None else yes[some]
        return lambda weight: measure(replace(scored, rows=part.weighted(weight)), said)

    found = resampled(statistic, scored.rows.outcomes)
    return found | _where_scarce(scored, yes, found) if scored.is_classifier else found


def _where_scarce(scored: Scored, yes: Mask | None, found: Intervals) -> Intervals:
    """The intervals that resamples get wrong: of rates on few rows, and of a ranking without a fault."""
    values, outcomes, known = measure(scored, yes), scored.rows.outcomes, _at_horizon(scored)
    mended: Intervals = {}
    for name, (_, whole) in () if yes is None else exact.parts_of_rates(yes, known.positive).items():
        if (value := values.get(name)) is not None:
            rate = exact.rate(value, outcomes, (outcomes if name == "positive_rate" else known).weight * whole)
            if rate.is_scarce:
                mended[name] = exact.instead_of(found[name], rate.low, rate.high, outcomes)
    if (auc := values["auc"]) is not None and round(auc, 12) in (0, 1):
        # So many pairs of an event and a non-event share no row, and all of them are in one order.
        pairs = min(exact.independent_rows(outcomes, known.weight * side) for side in (known.y, 1 - known.y))
        least = exact.TAIL ** (1 / pairs)
        mended["auc"] = [least, 1.0] if round(auc) else [0.0, 1 - least]
        mended["ks"] = None
    if ends := mended.get("auc", found["auc"]):
        mended["gini"] = [2 * end - 1 for end in ends]
    if (concordance := values["c_index"]) is not None and round(concordance, 12) in (0, 1):
        mended["c_index"] = None
    return mended
