"""Turns a solver's card into a verified model, with its status and its table of scores."""

from dataclasses import replace

import msgspec
import numpy as np

from riskdsl._bind.card import LoweredCard
from riskdsl._bind.shared_codes import narrowed_lines
from riskdsl._bind.terms import neutral_term
from riskdsl._bind.training import Prepared
from riskdsl._constraints.bins import neutral_points
from riskdsl._constraints.context import Offer
from riskdsl._diagnostics import RiskError
from riskdsl._fitting.verify import Claim, verified
from riskdsl._ir import limits
from riskdsl._ir.card_scale import Plain, Scorecard
from riskdsl._ir.model import Model, Result, Term
from riskdsl._ir.problem import Card
from riskdsl._ir.solving import is_proved
from riskdsl._ir.watch import relative_gap
from riskdsl._scoring.cases import possible_cases
from riskdsl._scoring.lifts import total_lift, unlifted
from riskdsl._scoring.ranges import feature_scores, listed_scores


def card_model(prepared: Prepared, lowered: LoweredCard, card: Card, solver: str, least: float | None) -> Model:
    """`least` is a proved bound on the objective. Raises if the card breaks a statement."""
    problem, offer = lowered.problem, lowered.expansion.offer
    used = [
        msgspec.structs.replace(term, points=points)
        for term, points in zip(problem.terms, card.points, strict=True)
        if points
    ]
    prepared, used = _reading_fewest_columns(prepared, used)
    domain_sizes = tuple((sum(map(bool, domain)), max(map(abs, domain))) for domain in problem.domains)
    claimed = prepared.model(
        {term.feature for term in used},
        Result("feasible", solver, domain_sizes=domain_sizes, has_fitted_scale=problem.scale is None),
        terms=tuple(sorted(used, key=lambda term: -term.points)),
        intercept=prepared.spec.fixed_intercept or card.intercept,
        scale=card.scale,
        card_scale=Scorecard(round(scaling.even_odds - card.intercept))
        if (scaling := prepared.spec.scaling)
        else Plain(),
    )
    claimed = with_neutral_points(claimed, prepared, offer)
    model = verified(Claim(claimed, card.objective, card.cut, lowered.target), prepared, offer)
    result, objective = model.result, model.result.objective
    if least is not None and objective is not None:
        if is_proved(objective, least):
            result = msgspec.structs.replace(result, status="optimal", bound=objective, gap=0.0)
        else:
            result = msgspec.structs.replace(result, bound=least, gap=relative_gap(objective, least))
    return msgspec.structs.replace(model, result=result, scores=reachable_scores(model, offer))


def _reading_fewest_columns(prepared: Prepared, used: list[Term]) -> tuple[Prepared, list[Term]]:
    """The line of a shared code was offered on all its columns, which the card's user should not have to give."""
    features = [declared.feature for declared in prepared.learned]
    lines = narrowed_lines(features, {term.feature for term in used}, prepared.fitted)
    learned = [
        replace(declared, feature=lines.get(declared.feature.name, declared.feature)) for declared in prepared.learned
    ]
    return replace(prepared, learned=learned), [
        msgspec.structs.replace(term, label=line.label, expr=line.expr) if (line := lines.get(term.feature)) else term
        for term in used
    ]


def with_neutral_points(model: Model, prepared: Prepared, offer: Offer) -> Model:
    """Those that follow from the other terms, which no solver need know of."""
    following = (
        feature for feature in model.features if feature.neutral and not offer.of_feature(feature.name, "rare")
    )
    terms = (neutral_term(feature, "unseen", neutral_points(feature, model, prepared.fitted)) for feature in following)
    return msgspec.structs.replace(model, terms=(*model.terms, *(term for term in terms if term.points)))


def reachable_scores(model: Model, offer: Offer) -> tuple[float, ...]:
    """Every score that a case can have or, where those are too many to list, round ones across their range."""
    counted = [feature for feature in model.features if feature.kind == "number"]
    tests = [term for term in unlifted(model).terms if model.feature(term.feature).kind != "number"]
    try:
        parts = [
            np.sum(
                [term.points * block.rows.amounts(term.expr) for term in tests if block.reads(term.expr)],
                axis=0,
            )
            for block in possible_cases(tests, offer.features, offer.observed())
        ]
        parts.append(np.array([total_lift(model)]))
    except RiskError:  # the features are entangled, so each is taken alone
        parts, counted = [], list(model.features)
    parts += [feature_scores(model, feature) for feature in counted]
    if not model.training.rows and any(map(model.is_amount, model.terms)):  # nothing says how far a number goes
        parts.append(np.array([-limits.MAGNITUDE, limits.MAGNITUDE]))
    return listed_scores(model, parts)
