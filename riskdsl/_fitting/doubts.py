"""Warnings about a fitted model that meets its statements, and is unlikely to be what was meant."""

import math

import numpy as np

from riskdsl._analysis.grades import nonproportional
from riskdsl._bind.directions import ranks
from riskdsl._bind.training import Prepared
from riskdsl._constraints.monotone import directed
from riskdsl._diagnostics import Findings, listing
from riskdsl._families import family_of
from riskdsl._ir.arrays import Floats
from riskdsl._ir.expr import percent
from riskdsl._ir.model import Model
from riskdsl._ir.problem import SLOPE_RANGE
from riskdsl._ir.spec import Fair, Monotone, Sign
from riskdsl._ir.stated_points import has_fixed_points
from riskdsl._scoring import predict
from riskdsl._scoring.neutral import regressors

# In standard errors. Chance seldom gives the first among many features, or the second among a card's few terms.
_PLAIN_TREND = 3.0
_PLAIN_EFFECT = 2.0
# A shape that takes up less than this share of a feature's trend is as good as flat.
_FLAT_SHARE = 0.5
# The usual least number of events for each candidate, and the least calibration slope that Riley's criterion accepts.
_EVENTS_A_CANDIDATE = 10
_LEAST_SLOPE = 0.9
# A decision is of next to no use with a sensitivity or specificity under the first, or a Youden index under the second.
_HARDLY_ANYONE = 0.05
_NO_BETTER_THAN_CHANCE = 0.02
# Ties are many if they add this share to those predicted positive, or take it from the others.
_MANY_TIES = 0.5


def warn_of_doubts(model: Model, prepared: Prepared, findings: Findings) -> None:
    if _runs_backwards(model):
        message = "a higher score does not go with a higher risk in the training rows, so this card predicts nothing"
        hint = f"is `{model.outcome.name}` the event that the points are for, or its opposite?"
        findings.warn("against-the-data", message, prepared.spec.header, hint)
    else:
        _warn_of_directions(model, prepared, findings)
    if model.training.survival and (changing := model.training.survival.nonproportional):
        message = f"hazards are plainly not proportional: effects change with time for {listing(changing)}"
        hint = "risks may be off at some horizons; the report's curves show where"
        findings.warn("not-proportional", message, prepared.spec.header, hint)
    if differing := nonproportional(model, prepared.evidence):
        message = f"odds are plainly not proportional: effects differ between grades for {listing(differing)}"
        hint = "risks may be off for some grades, and `evaluate` shows which; or merge grades, or predict one condition"
        findings.warn("not-proportional", message, prepared.spec.header, hint)
    _warn_of_hollow_limits(model, prepared, findings)
    if model.kind.is_card:
        _warn_of_few_events(model, prepared, findings)
        _warn_of_reversed_terms(model, prepared, findings)


def _runs_backwards(model: Model) -> bool:
    auc = model.training.metrics[model.outcome.leading[0]]
    return bool(model.terms) and (model.scale * SLOPE_RANGE[0] > 0.5 or (auc is not None and auc < 0.5))


def _correlation(x: Floats, y: Floats, counts: Floats) -> float:
    x, y = (values - np.average(values, weights=counts) for values in (x, y))
    spread = math.sqrt((counts @ x**2) * (counts @ y**2))
    return float(counts @ (x * y)) / spread if spread else 0.0


def _t_value(x: Floats, y: Floats, counts: Floats) -> float:
    """The slope of y on x, in standard errors."""
    correlation = _correlation(x, y, counts)
    return correlation * math.sqrt(max(counts.sum() - 2, 0) / max(1 - correlation**2, np.finfo(float).eps))


def _warn_of_directions(model: Model, prepared: Prepared, findings: Findings) -> None:
    """A direction that the data plainly contradict, and that has left its feature with no effect."""
    evidence = prepared.fitted
    stated = {
        name.value: (name, direction)
        for statement in prepared.constraints
        if isinstance(statement, Sign | Monotone) and statement.direction
        for name, direction in directed(statement)
    }
    if not stated:
        return
    scored = {term.feature for term in model.terms if term.role == "value"}
    score = predict.scores(model, evidence.rows)
    residual = evidence.outcomes.y - predict.expected(model, score)
    if model.family:
        residual = (
            -family_of(model).derivatives(evidence.outcomes, predict.linear_predictor(model, score)).gradient
            / evidence.weight
        )
    for feature in (learned.feature for learned in prepared.learned):
        if feature.name not in stated or feature.name in scored or feature.kind == "categories":
            continue
        name, direction = stated[feature.name]
        rank = ranks(feature, evidence)
        if not (known := ~np.isnan(rank)).any():
            continue
        rank, counts, y = rank[known], evidence.counts[known], evidence.outcomes.excess[known]
        trend = -direction * _t_value(rank, y, counts)
        is_left = model.kind.is_card or -direction * _t_value(rank, residual[known], counts) > _FLAT_SHARE * trend
        if trend > _PLAIN_TREND and is_left:
            message = (
                f"in the training rows the outcome {'falls' if direction > 0 else 'rises'} with `{feature.name}`, "
                "against this statement, so the feature has next to no effect"
            )
            hint = "is the direction the wrong way round, or the outcome? Both speak of the event that is predicted"
            findings.warn("against-the-data", message, name.span, hint)


def _warn_of_few_events(model: Model, prepared: Prepared, findings: Findings) -> None:
    """By van Houwelingen's estimate of the slope, 1 - df / χ². A term chosen among p costs 1 + 2 log(p / terms) df."""
    spec, evidence, terms = prepared.spec, prepared.evidence, len(model.chosen_terms)
    candidates = sum(values > 0 for values, _ in model.result.domain_sizes)
    is_fitted = not all(has_fixed_points(prepared.constraints, feature.name) for feature in model.features)
    if not model.family or model.result.loss is None or spec.reference or spec.shrink or not is_fitted:
        return
    rows, events = (
        float(evidence.counts.sum()),
        model.outcome.effective_events(evidence.outcomes.weighted(evidence.counts)),
    )
    chi_square = 2 * rows * (family_of(model).loss_without_predictors(evidence.outcomes) - model.result.loss)
    freedom = terms * (1 + 2 * math.log(max(candidates / terms, 1)))
    if events < _EVENTS_A_CANDIDATE * candidates and terms < candidates and freedom > (1 - _LEAST_SLOPE) * chi_square:
        message = f"{events:,.0f} events are few for {candidates:,} candidate terms, so this card fits some noise"
        hint = "add `reference auto`, or offer fewer features; `validate` shows how much the training figures flatter"
        findings.warn("few-events", message, spec.header, hint)


def _warn_of_hollow_limits(model: Model, prepared: Prepared, findings: Findings) -> None:
    """Limits that were met by a decision that sorts hardly anyone."""
    spec, found = prepared.spec, model.training.metrics
    rate, tpr, fpr = (found[name] or 0.0 for name in ("positive_rate", "tpr", "fpr"))
    fair = next((statement for statement in spec.rate_limits if isinstance(statement, Fair)), None)
    top, what = spec.decide.top if spec.decide else None, "card" if model.kind.is_card else "GAM"
    if found["positive_rate"] in (0, 1) and (model.kind.only_decides or spec.rate_limits):
        message = f"this {what} says {'yes' if rate else 'no'} to every training row"
        hint = f"such a card has equal rates in all groups; add `require {'fpr <=' if rate else 'tpr >='} ...`"
        findings.warn("one-answer", message, spec.header, hint)
    elif spec.decide and top and not spec.rate_limits and rate - top > _MANY_TIES * min(top, 1 - top):
        message = f"so many scores tie that {percent(rate)} of the training rows are predicted positive"
        most = percent(top + _MANY_TIES * min(top, 1 - top) / 2)
        hint = f"allow more terms or points, or add `require positive_rate <= {most}`"
        findings.warn("hollow-limit", message, spec.decide.span, hint)
    elif fair and not top and (min(tpr, 1 - fpr) < _HARDLY_ANYONE or tpr - fpr < _NO_BETTER_THAN_CHANCE):
        rates = f"its sensitivity is {percent(tpr)}, and its specificity {percent(1 - fpr)}"
        message = f"this holds of a decision that is of next to no use: {rates}"
        hint = "require a least `tpr` and a greatest `fpr`"
        hint += ", or fix the share with `decide top 15%`" if model.family else ""
        findings.warn("hollow-limit", message, fair.span, hint)


def _warn_of_reversed_terms(model: Model, prepared: Prepared, findings: Findings) -> None:
    """Terms whose points oppose their effect, both alone and beside the card's other terms."""
    fair = next((statement for statement in prepared.constraints if isinstance(statement, Fair)), None)
    if fair is None or not model.terms:
        return
    y, counts = prepared.evidence.outcomes.y, prepared.evidence.counts
    features = {feature.name: feature for feature in model.features}
    x = np.array([np.ones(len(y)), *regressors(model.chosen_terms, features, prepared.evidence.rows)])
    adjusted = np.linalg.lstsq(x * counts @ x.T, x @ (counts * y), rcond=None)[0]
    for term, values, effect in zip(model.chosen_terms, x[1:], adjusted[1:], strict=True):
        is_opposed = term.points * effect < 0 and np.sign(term.points) * _t_value(values, y, counts) < -_PLAIN_EFFECT
        if is_opposed and not has_fixed_points(prepared.constraints, term.feature):
            message = (
                f"`{term.name}` gets {model.card_scale.shown_points(term.points):+} though it goes with a "
                f"{'higher' if effect > 0 else 'lower'} "
                "risk in the training rows, most likely to meet this statement"
            )
            hint = f"if that cannot be defended, hold `{term.feature}` to its direction with `sign` or `monotone`"
            findings.warn("against-the-data", message, fair.span, hint)
