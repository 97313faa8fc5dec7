"""`points`, `intercept`, `sign` and `require points(a) ...`."""

import math
from collections.abc import Iterator

from riskdsl._constraints.context import COMPARE, SIDES, Expansion, Judgement, Offer
from riskdsl._ir.expr import spell_number
from riskdsl._ir.model import Verdict
from riskdsl._ir.problem import Domain, InterceptRange, LinearRow, common_step
from riskdsl._ir.spec import DEFAULT_POINTS, Intercept, Points, PointsRelation, Sign


def _ranges(offer: Offer) -> list[Points]:
    return [each for each in offer.statements if isinstance(each, Points)]


def expand_range(statement: Points, context: Expansion) -> Iterator[Domain]:
    offer = context.offer
    if statement.features:
        terms = offer.indices(statement.features, values_only=True)
        fallback = next((each.values for each in _ranges(offer) if not each.features), DEFAULT_POINTS)
    else:
        own = offer.indices((name for each in _ranges(offer) for name in each.features), values_only=True)
        terms, fallback = sorted(set(range(len(offer.terms))) - set(own)), DEFAULT_POINTS
    yield Domain(statement, tuple(terms), statement.values, tuple(sorted({0, *statement.values, *fallback})))


def ruling_range(offer: Offer, feature: str, role: str) -> Points | None:
    """The `points` statement that a term answers to."""
    own = (each for each in _ranges(offer) if role == "value" and feature in [name.value for name in each.features])
    return next(own, None) or next((each for each in _ranges(offer) if not each.features), None)


def range_holds(statement: Points, context: Judgement) -> Verdict:
    ruled = [term for term in context.offer.terms if ruling_range(context.offer, term.feature, term.role) is statement]
    return Verdict(
        statement.span.line,
        statement.text,
        all(context.points_of(term) in statement.values for term in ruled),
    )


def expand_intercept(statement: Intercept, context: Expansion) -> Iterator[InterceptRange]:
    yield InterceptRange(statement, statement.low, statement.high)


def intercept_holds(statement: Intercept, context: Judgement) -> Verdict:
    value = context.model.intercept
    return Verdict(
        statement.span.line,
        statement.text,
        statement.low <= value <= statement.high,
        value,
        spell_number(value),
    )


def expand_sign(statement: Sign, context: Expansion) -> Iterator[LinearRow]:
    for term in context.offer.indices(statement.features, values_only=True):
        yield LinearRow(statement, 0, points={term: -statement.direction})


def sign_holds(statement: Sign, context: Judgement) -> Verdict:
    names = {name.value for name in statement.features}
    signed = [term.points for term in context.model.terms if term.feature in names and term.role == "value"]
    return Verdict(statement.span.line, statement.text, all(statement.direction * each > 0 for each in signed))


def expand_relation(statement: PointsRelation, context: Expansion) -> Iterator[LinearRow]:
    terms = [context.offer.only_term(name) for name in statement.features]
    step = common_step(statement.factors)
    for side in SIDES[statement.op]:
        limit = side * statement.limit / step
        whole = math.ceil(limit) - 1 if statement.op in ("<", ">") else math.floor(limit)
        factors = {term: float(side * factor / step) for term, factor in zip(terms, statement.factors, strict=True)}
        yield LinearRow(statement, whole, points=factors)


def relation_holds(statement: PointsRelation, context: Judgement) -> Verdict:
    given = {term.feature: term.points for term in context.model.terms if term.role == "value"}
    found = [given.get(name.value, 0) for name in statement.features]
    total = sum(factor * each for factor, each in zip(statement.factors, found, strict=True))
    met = COMPARE[statement.op](total, statement.limit)
    return Verdict(statement.span.line, statement.text, met, float(total), " and ".join(map(str, found)))
