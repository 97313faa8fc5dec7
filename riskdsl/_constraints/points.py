"""`points`, `intercept`, `sign` and `require points(a) ...`."""

import math
from collections import defaultdict
from collections.abc import Iterator, Sequence
from itertools import pairwise

from riskdsl._constraints.context import COMPARE, SIDES, Expansion, Judgement, Offer
from riskdsl._diagnostics import mistake
from riskdsl._ir.expr import Expr, spell_number
from riskdsl._ir.lines import cut_of, line_test, stated_lines, value_lines
from riskdsl._ir.model import Feature, Model, Term, Verdict
from riskdsl._ir.problem import Domain, InterceptRange, LinearRow, common_step
from riskdsl._ir.spec import Intercept, LinePoints, Points, PointsAcross, PointsRelation, Sign, Statement
from riskdsl._ir.stated_points import has_fixed_points, ruling_range
from riskdsl._scoring.bins import line_points, value_bins
from riskdsl._scoring.neutral import typical_amount


def _adds_up(feature: Feature, offer: Offer) -> bool:
    """Whether a line's points are a sum of steps, and not those of one term."""
    is_stepped = feature.kind in ("bins", "ordered") and offer.layouts[feature.name] != "each"
    return is_stepped or feature.kind == "thresholds"


def range_of(term: Term, offer: Offer) -> Points | PointsAcross | LinePoints | None:
    """The statement that a term answers to. Among bins, codes and missing values are bins too."""
    feature = offer.features[term.feature]
    is_a_line = term.role in ("special", "missing") or (term.role == "value" and not _adds_up(feature, offer))
    if is_a_line and (line := stated_lines(offer.statements, feature).get(term.expr)):
        return line
    is_own = term.role in ("value", "rare", "shared")
    for statement in offer.statements if is_own else ():
        if isinstance(statement, PointsAcross) and term.feature in [name.value for name in statement.features]:
            return statement
    has_a_range = feature.kind == "bins" and not has_fixed_points(offer.statements, feature.name)
    return ruling_range(offer.statements, term.feature, is_own or has_a_range)


def _is_asked_for(term: Term, offer: Offer) -> bool:
    """A range without 0 forces in no missing or special term, and a shared code's only if it names that."""
    ruling = ruling_range(offer.statements, term.feature) if term.role == "shared" else None
    return term.role == "value" or bool(ruling and ruling.features)


def domain_for(term: Term, points: tuple[int, ...], offer: Offer) -> tuple[int, ...]:
    """A term's own points, where its bin or level may have these."""
    if term.role == "value" and offer.layouts[term.feature] == "on a base":
        return tuple(range(points[0] - points[-1], points[-1] - points[0] + 1))
    if term.role == "rare":  # a mean may be any number between the lowest line and the highest
        feature = offer.features[term.feature]
        is_unbounded = feature.kind != "bins" and _adds_up(feature, offer) and range_of(term, offer) is not None
        steps = len(offer.of_feature(term.feature, "value")) if is_unbounded else 1
        return tuple(range(steps * min(0, points[0]), steps * max(0, points[-1]) + 1))
    return points if _is_asked_for(term, offer) or 0 in points else tuple(sorted({0, *points}))


def bin_sums(feature: str, offer: Offer) -> list[dict[int, float]]:
    """The terms that add up to each bin's points, for bins that are made of steps."""
    terms = offer.of_feature(feature, "base", "value")
    return [dict.fromkeys(terms[: count + 1], 1.0) for count in range(len(terms))]


def bins_within(feature: str, points: tuple[int, ...], origin: Statement | None, offer: Offer) -> Iterator[LinearRow]:
    for total in bin_sums(feature, offer)[1:]:
        yield LinearRow(origin, points[-1], points=total)
        yield LinearRow(origin, -points[0], points=dict.fromkeys(total, -1.0))


def _under_own_line(term: Term, offer: Offer) -> list[int]:
    """The terms of the neutral line that a code's or missing value's term steps from, where one range bounds both."""
    feature = offer.features[term.feature]
    has_bounded_lines = offer.layouts[feature.name] != "steps" and feature.kind not in (
        "thresholds",
        "ordered",
        "number",
    )
    if term.role not in ("special", "missing") or not has_bounded_lines:
        return []
    under = [
        index
        for index in offer.of_feature(feature.name, "base", "value")
        if typical_amount(offer.terms[index], feature)
    ]
    return under if all(range_of(offer.terms[index], offer) is range_of(term, offer) for index in under) else []


def own_line_within(term: int, points: tuple[int, ...], origin: Statement | None, offer: Offer) -> Iterator[LinearRow]:
    if under := _under_own_line(offer.terms[term], offer):
        yield LinearRow(origin, max(0, points[-1]), points=dict.fromkeys([*under, term], 1.0))
        yield LinearRow(origin, -min(0, points[0]), points=dict.fromkeys([*under, term], -1.0))


def expand_range(statement: Points, context: Expansion) -> Iterator[Domain | LinearRow]:
    offer = context.offer
    general = stated.values if (stated := ruling_range(offer.statements, "", is_own=False)) else offer.default_points
    otherwise = tuple(sorted({0, *statement.values, *(general if statement.features else offer.default_points)}))
    by_domain: dict[tuple[tuple[int, ...], tuple[int, ...]], list[int]] = defaultdict(list)
    for index, term in enumerate(offer.terms):
        if range_of(term, offer) is statement:
            by_domain[domain_for(term, statement.values, offer), domain_for(term, otherwise, offer)].append(index)
            if term.role == "base":
                yield from bins_within(term.feature, statement.values, statement, offer)
            yield from own_line_within(index, statement.values, statement, offer)
    for (values, others), terms in by_domain.items() or [((statement.values, otherwise), [])]:
        yield Domain(statement, tuple(terms), values, others)


def value_points(feature: str, model: Model) -> list[float]:
    """The points of each bin or level of a fitted card's feature. One that is not used has none."""
    if feature not in [feature.name for feature in model.features]:
        return []
    return [points for _, points in value_bins(model, model.feature(feature))]


def points_lie_in(points: tuple[int, ...], statement: Points | None, context: Judgement) -> bool:
    """Of all that answers to this statement, or to none."""

    def lies_in(term: Term) -> bool:
        given = context.points_of(term)
        if term.role in ("base", "value") and context.offer.layouts[term.feature] == "on a base":
            return term.role == "value" or set(value_points(term.feature, context.model)) <= set(points)
        if term.role == "rare":
            return given in domain_for(term, points, context.offer)
        if under := _under_own_line(term, context.offer):
            line = given + sum(context.points_of(context.offer.terms[index]) for index in under)
            return given in (0, *points) and min(0, points[0]) <= line <= max(0, points[-1])
        return given in points or (given == 0 and not _is_asked_for(term, context.offer))

    return all(lies_in(term) for term in context.offer.terms if range_of(term, context.offer) is statement)


def range_holds(statement: Points, context: Judgement) -> Verdict:
    return Verdict(statement.span.line, statement.text, points_lie_in(statement.values, statement, context))


def term_points(statement: PointsAcross, feature: Feature, terms: Sequence[Term]) -> Sequence[int]:
    """Those of the feature's value terms, which give its lines the stated ones."""
    if feature.kind != "thresholds":
        return statement.values
    steps = zip(terms, pairwise(statement.values), strict=True)
    return [upper - lower if ">" in term.expr.op else lower - upper for term, (lower, upper) in steps]


def _value_lines(feature: Feature, offer: Offer) -> list[Expr]:
    tests = [offer.terms[term].expr for term in offer.of_feature(feature.name, "value") if feature.kind == "thresholds"]
    return value_lines(feature, list(map(cut_of, tests)))


def expand_across(statement: PointsAcross, context: Expansion) -> Iterator[Domain]:
    offer = context.offer
    for name in statement.features:
        terms = offer.indices([name], values_only=True)
        given = term_points(statement, offer.features[name.value], [offer.terms[term] for term in terms])
        otherwise = tuple(sorted({*given, *offer.default_points}))
        for term, points in zip(terms, given, strict=True):
            yield Domain(statement, (term,), (points,), otherwise)
        for term in offer.of_feature(name.value, "rare"):
            means = domain_for(offer.terms[term], tuple(sorted(statement.values)), offer)
            yield Domain(statement, (term,), means, tuple(sorted({*means, *otherwise})))


def across_holds(statement: PointsAcross, context: Judgement) -> Verdict:
    features = (context.offer.features[name.value] for name in statement.features)
    given = (
        tuple(line_points(context.model, feature, test) for test in _value_lines(feature, context.offer))
        for feature in features
    )
    return Verdict(statement.span.line, statement.text, all(points == statement.values for points in given))


def _named_lines(statement: LinePoints, offer: Offer) -> Iterator[tuple[Feature, Expr]]:
    for name, condition in zip(statement.features, statement.conditions, strict=True):
        yield offer.features[name.value], line_test(condition, offer.features[name.value])


def expand_lines(statement: LinePoints, context: Expansion) -> Iterator[Domain | LinearRow]:
    offer, values = context.offer, statement.values
    terms = tuple(index for index, term in enumerate(offer.terms) if range_of(term, offer) is statement)
    yield Domain(statement, terms, values, tuple(sorted({*values, *offer.default_points})))
    for feature, test in _named_lines(statement, offer):
        if not _adds_up(feature, offer) or test not in (lines := _value_lines(feature, offer)):
            continue
        if len(values) <= values[-1] - values[0]:
            message = f"this line of `{feature.name}` is a sum of steps, so it takes one value or a range"
            raise mistake("wrong-feature-kind", message, statement.span)
        steps = enumerate(offer.of_feature(feature.name, "value"))
        if on := [term for place, term in steps if (place < lines.index(test)) != ("<" in offer.terms[term].expr.op)]:
            yield LinearRow(statement, values[-1], points=dict.fromkeys(on, 1.0))
            yield LinearRow(statement, -values[0], points=dict.fromkeys(on, -1.0))


def lines_hold(statement: LinePoints, context: Judgement) -> Verdict:
    given = (line_points(context.model, *line) for line in _named_lines(statement, context.offer))
    return Verdict(statement.span.line, statement.text, all(points in statement.values for points in given))


def expand_intercept(statement: Intercept, context: Expansion) -> Iterator[InterceptRange]:
    yield InterceptRange(statement, math.floor(statement.low), math.floor(statement.high))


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
    offer = context.offer
    for name in statement.features:
        is_stepped = offer.features[name.value].kind == "bins" and offer.layouts[name.value] != "each"
        alone = [{term: 1.0} for term in offer.indices([name], values_only=True)]
        for total in bin_sums(name.value, offer) if is_stepped else alone:
            yield LinearRow(statement, 0, points=dict.fromkeys(total, -statement.direction))


def sign_holds(statement: Sign, context: Judgement) -> Verdict:
    names = {name.value for name in statement.features}
    binned = {name for name in names if context.offer.features[name].kind == "bins"}
    signed = [term.points for term in context.model.terms if term.feature in names - binned and term.role == "value"]
    signed += [points for name in binned for points in value_points(name, context.model)]
    return Verdict(statement.span.line, statement.text, all(statement.direction * points >= 0 for points in signed))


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
    total = sum(factor * points for factor, points in zip(statement.factors, found, strict=True))
    met = COMPARE[statement.op](total, statement.limit)
    return Verdict(
        statement.span.line,
        statement.text,
        met,
        float(total),
        " and ".join(str(context.model.card_scale.shown_points(points)) for points in found),
    )
