"""What the rows say of each line of a card, and of each feature of any model."""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from statistics import NormalDist

import numpy as np

from riskdsl._analysis import exact, metrics
from riskdsl._analysis.card_table import variable
from riskdsl._analysis.evaluation import Trial
from riskdsl._analysis.regression import Regression
from riskdsl._ir.arrays import Array, Floats, Mask
from riskdsl._ir.card_scale import Scorecard
from riskdsl._ir.model import Feature
from riskdsl._ir.outcomes import Metrics, Outcomes
from riskdsl._scoring import predict
from riskdsl._scoring.bins import card_axis
from riskdsl._scoring.neutral import regressors
from riskdsl.results import FeatureStrength, Line

# A log ratio with a larger standard error is on its way to infinity. One from a single event has about 1.
_ENDLESS_ERROR = 20.0
# A bin that lacks events or non-events gets this many rows of each, or its weight of evidence would be infinite.
_ADDED_ROWS = 0.5


@dataclass(frozen=True, eq=False)
class _Line:
    feature: str
    label: str
    points: float
    rows: Mask
    amounts: Floats | None = None  # of a line with points a unit
    reference_points: float = 0
    is_reference: bool = False

    @property
    def column(self) -> Floats:
        return (self.rows & (not self.is_reference)).astype(np.float64) if self.amounts is None else self.amounts


def _lines_of(feature: Feature, trial: Trial) -> Iterator[_Line]:
    model, rows = trial.model, trial.evidence.rows
    if feature.kind == "number" or (
        feature.kind != "bins" and not (model.lifts or isinstance(model.card_scale, Scorecard))
    ):
        terms = [term for term in model.block(feature) if term in model.chosen_terms]
        for term, values in zip(terms, regressors(terms, {feature.name: feature}, rows), strict=True):
            if model.is_amount(term):
                yield _Line(feature.name, term.label, term.points, ~rows.values(term.expr).missing, values)
            else:
                yield _Line(feature.name, term.label, term.points, values == 1)
        return
    lines, slot = variable(model, feature).lines, predict.locate(card_axis(model, feature), feature, rows)[0]
    commonest = int(np.bincount(slot, trial.evidence.weight).argmax())
    points = [model.card_scale.shown_points(line.points) for line in lines]
    for place in np.unique(slot).tolist():
        label = lines[place].bin.label
        yield _Line(feature.name, label, points[place], slot == place, None, points[commonest], place == commonest)


def _intervals(fit: Regression) -> list[list[float] | None]:
    """Wald's where the rows are independent, and from resamples under clusters or sampling weights."""
    if exact.are_counted(fit.outcomes):
        reach = NormalDist().inv_cdf(1 - exact.TAIL) * fit.standard_errors
        return list(np.array([fit.coefficients - reach, fit.coefficients + reach]).T.tolist())

    def statistic(some: Array) -> Callable[[Floats], Metrics]:
        x, outcomes = fit.x[:, some], fit.outcomes.take(some)
        names = list(map(str, range(len(x))))
        return lambda weight: (
            dict(zip(names, fit.refitted(x, outcomes.weighted(weight)).tolist(), strict=True))
            if weight @ outcomes.y and weight @ (1 - outcomes.y) + (outcomes.time is not None)
            else dict.fromkeys(names)
        )

    return list(metrics.resampled(statistic, fit.outcomes).values())


def _ratio(log_ratio: float) -> float | None:
    return math.exp(log_ratio) if log_ratio < math.log(np.finfo(float).max) else None


def lines(trial: Trial) -> list[Line]:
    model, outcomes = trial.model, trial.evidence.outcomes
    if not (found := [line for feature in model.features for line in _lines_of(feature, trial)]):
        return []
    x = np.array([line.column for line in found])
    fit, table = Regression.of(metrics.judging_family(model), outcomes.weighted(trial.evidence.counts), x), list[Line]()
    for line, effect, error, ends in zip(found, fit.coefficients, fit.standard_errors, _intervals(fit), strict=True):
        is_estimated = 0 < error * (1.0 if line.amounts is None else line.amounts.std()) < _ENDLESS_ERROR
        has_scale = model.family and not model.card_scale.risks
        table.append(
            {
                "feature": line.feature,
                "label": line.label,
                "points": model.card_scale.shown_points(line.points),
                "is_per_unit": line.amounts is not None,
                "is_reference": line.is_reference,
                "count": float(outcomes.weight @ line.rows),
                "event_rate": metrics.event_rates(model, outcomes, trial.score, line.rows.astype(np.int64), 2)[1],
                "card_ratio": _ratio((line.points - line.reference_points) / model.scale) if has_scale else None,
                "ratio": 1.0 if line.is_reference else _ratio(effect) if is_estimated else None,
                "interval": [math.exp(end) for end in ends] if is_estimated and ends and _ratio(ends[1]) else None,
            }
        )
    return table


def _information_value(slot: Array, known: Outcomes) -> float | None:
    counts = np.array([np.bincount(slot, known.weight * side) for side in (known.y, 1 - known.y)])
    if not (totals := counts.sum(axis=1, keepdims=True)).all():
        return None
    counts = counts[:, counts.any(axis=0)]
    events, others = (counts + _ADDED_ROWS * ~counts.all(axis=0)) / totals
    return float((events - others) @ np.log(events / others))


def strengths(trial: Trial) -> list[FeatureStrength]:
    """Of the training rows. A pair's shape belongs to neither of its features."""
    model, rows, outcomes = trial.model, trial.evidence.rows, trial.evidence.outcomes.weighted(trial.evidence.counts)
    added = {feature.name: np.zeros(rows.size) for feature in model.features}
    owners = [*(term.feature for term in model.terms), *(shape.name for shape in model.shapes)]
    for owner, contribution in zip(owners, predict.contributions(model, rows), strict=True):
        if owner in added:
            added[owner] += contribution
    varying = {name: points - outcomes.mean(points) for name, points in added.items() if np.ptp(points)}
    standard = {name: points / math.sqrt(outcomes.mean(points**2)) for name, points in varying.items()}

    def correlation(first: str, second: str) -> float | None:
        return outcomes.mean(standard[first] * standard[second]) if {first, second} <= standard.keys() else None

    family, values = metrics.judging_family(model), dict[str, float | None]()
    if model.outcome.is_event and family.is_observed(outcomes):
        known = family.at_horizon(outcomes, trial.score)
        for axis in (profile.axis for profile in model.training.profiles):
            values[axis.feature] = _information_value(predict.locate(axis, model.feature(axis.feature), rows)[0], known)
    return [
        {
            "name": feature.name,
            "label": feature.label,
            "information_value": values.get(feature.name),
            "correlations": {other: correlation(feature.name, other) for other in added if other != feature.name},
        }
        for feature in model.features
    ]
