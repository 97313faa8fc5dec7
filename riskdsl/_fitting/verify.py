"""The one way from what a solver or learner claims to a fitted model.

The model is scored anew from the table, given its decision, and held to every statement and to its claimed objective.
"""

import math
from dataclasses import dataclass, replace
from fractions import Fraction

import msgspec

from riskdsl import _constraints
from riskdsl._bind.training import Prepared
from riskdsl._constraints.bins import is_neutral
from riskdsl._constraints.context import Judgement, Offer
from riskdsl._constraints.points import points_lie_in
from riskdsl._constraints.rates import has_few_ties, top_cut
from riskdsl._constraints.tally import Tally, show
from riskdsl._diagnostics import Findings, mistake
from riskdsl._families import family_of
from riskdsl._fitting.finishing import with_baseline, with_decision, with_figures
from riskdsl._ir.arrays import Floats
from riskdsl._ir.model import Model, Verdict
from riskdsl._ir.outcomes import Outcomes
from riskdsl._ir.spec import COUNTS, RiskLimit, Spec
from riskdsl._scoring import predict
from riskdsl._scoring.lifts import lifted, total_lift, unlifted

# A solver sums merged rows in its own order, with its own exp and log.
_OBJECTIVE_ROUNDING = 1e-7


@dataclass(frozen=True)
class Claim:
    """A model without a cut or results. `cut` is the fit's own choice, which counts only under `decide auto`."""

    model: Model
    objective: float  # NaN claims nothing
    cut: float | None = None
    target: Floats | None = None  # what the objective measures against, if not the outcomes


def judged(model: Model, score: Floats, prepared: Prepared, offer: Offer) -> tuple[Judgement, tuple[Verdict, ...]]:
    yes = score >= (math.inf if model.cut is None else model.cut)
    judgement = Judgement(offer, unlifted(model), prepared.fitted, yes, predict.expected(model, score))
    return judgement, tuple(_constraints.holds(statement, judgement) for statement in prepared.constraints)


def verified(claim: Claim, prepared: Prepared, offer: Offer) -> Model:
    """Raises if the model breaks a statement."""
    spec, evidence, model, cut = prepared.spec, prepared.fitted, claim.model, claim.cut
    if spec.points_from:
        model = lifted(unlifted(model), spec.points_from.lowest)
        cut = None if cut is None else cut + total_lift(model) - total_lift(claim.model)
    score = predict.scores(model, evidence.rows)
    if not math.isfinite(score.sum()):
        hint = "lower the `rate`, or rescale the outcome"
        raise mistake("not-verified", "the fit did not stay finite", spec.header, hint)
    cut = top_cut(spec.decide.top, score, evidence) if spec.decide and spec.decide.top else cut
    model = with_decision(model if spec.is_published else with_baseline(model, score, evidence.outcomes), spec, cut)
    judgement, verdicts = judged(model, score, prepared, offer)
    tally = Tally.of(evidence, judgement.yes, evidence.where(None))
    aimed = evidence.outcomes if claim.target is None else replace(evidence.outcomes, target=claim.target)
    if model.family:
        family, linear, goal = family_of(model), predict.linear_predictor(model, score), None
        objective = loss = family.loss_factor * family.loss(evidence.outcomes, linear)
        if claim.target is not None:
            objective = family.loss(aimed, linear)
    else:
        loss, goal = _rule_loss(prepared, tally)
        objective = loss
    objective += spec.penalty * len(model.chosen_terms)

    findings, whose = Findings(), f"the model from {model.result.solver}"
    for statement, verdict in zip(prepared.constraints, verdicts, strict=True):
        if not verdict.holds:
            findings.error("not-verified", f"{whose} breaks this statement", statement.span)
    if not has_few_ties(spec, tally, evidence):
        findings.error("not-verified", f"{whose} has too many ties for its top share", spec.header)
    if _has_moved_risks(model, spec, aimed, score):
        findings.error("not-verified", f"{whose} does not have the intercept that fits its points best", spec.header)
    if not points_lie_in(offer.default_points, None, judgement):
        findings.error(
            "not-verified", f"{whose} has points outside {offer.default_points[0]}..{offer.default_points[-1]}"
        )
    for feature in model.features:
        if feature.neutral and not is_neutral(feature, model, evidence):
            findings.error("not-verified", f"{whose} is not neutral for the rare values of `{feature.name}`")
    if abs(objective - claim.objective) > _OBJECTIVE_ROUNDING * (1 + abs(objective)):
        findings.error("not-verified", f"{whose} claims an objective of {claim.objective}; the data give {objective}")
    findings.raise_if_failed()

    result = msgspec.structs.replace(
        model.result,
        loss=loss,
        objective=objective,
        errors=float(tally.fp + tally.fn)
        if model.kind.is_card and model.has_decision and not model.outcome.risks
        else None,
        goal=goal,
        penalty=spec.penalty,
        constraints=verdicts,
        reference=str(spec.reference.expr or "auto") if spec.reference else None,
    )
    if prepared.copies:  # the figures are those of `predict`, to which a missing value is neutral
        score = predict.scores(model, prepared.evidence.rows)
    return with_figures(msgspec.structs.replace(model, result=result), score, prepared.evidence)


def _has_moved_risks(model: Model, spec: Spec, outcomes: Outcomes, score: Floats) -> bool:
    """Whether a card under limits on rates has an intercept that a point more or less would better."""
    has_own_say = (
        spec.moves_intercept
        or spec.is_published
        or any(isinstance(statement, RiskLimit) for statement in spec.constraints)
    )
    if not (model.kind.is_card and spec.rate_limits) or has_own_say:
        return False
    lower, own, higher = (
        family_of(model).loss(outcomes, predict.linear_predictor(model, score + step)) for step in (-1, 0, 1)
    )
    return min(lower, higher) < own - _OBJECTIVE_ROUNDING


def _rule_loss(prepared: Prepared, tally: Tally) -> tuple[float, Verdict | None]:
    goal = prepared.spec.goal
    if goal is None:
        return float(tally.measure("error") or 0), None

    def value(of: Tally) -> Fraction:
        return goal.offset + sum(factor * (of.measure(name) or 0) for name, factor in goal.factors.items())

    positive, negative, none = tally.tp + tally.fn, tally.fp + tally.tn, Fraction(0)
    ideal = max(
        value(Tally(tp, fp, negative - fp, positive - tp)) for tp in (none, positive) for fp in (none, negative)
    )
    unit = next((name for name in goal.factors if name in COUNTS), "error")
    reached = Verdict(goal.span.line, goal.text, True, float(value(tally)), show(unit, value(tally)))
    return float(ideal - value(tally) if goal.maximize else value(tally)), reached
