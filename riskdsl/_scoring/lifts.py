"""`points from`: each variable's lines move together, and the intercept takes that back, so no risk changes."""

from msgspec.structs import replace

from riskdsl._ir.expr import Expr
from riskdsl._ir.model import Model, Term
from riskdsl._scoring.bins import card_bins

_EVERYONE = Expr("flag", value=1.0)


def total_lift(model: Model) -> float:
    return sum(term.points for term in model.lifts)


def _moved(model: Model, terms: list[Term], by: float) -> Model:
    outcome = model.outcome.with_intercepts([risk.intercept - by for risk in model.outcome.risks])
    return replace(model, terms=tuple(terms), intercept=model.intercept - by, outcome=outcome)


def lifted(model: Model, lowest: int) -> Model:
    lifts = [
        Term(f"{feature.name} is anything", feature.label, feature.name, _EVERYONE, "lift", lift)
        for feature in model.features
        if (lift := lowest - min(points for _, points in card_bins(model, feature)))
    ]
    return _moved(model, [*model.terms, *lifts], sum(term.points for term in lifts))


def unlifted(model: Model) -> Model:
    """The card that the other statements speak of. Its cuts and figures are left as they are."""
    return _moved(model, [term for term in model.terms if term.role != "lift"], -total_lift(model))
