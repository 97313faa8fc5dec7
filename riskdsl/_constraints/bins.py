"""What `bins` asks of a card: how many bins, how many rows in each, and neutral points for rare values."""

import math
from collections.abc import Iterator

import numpy as np

from riskdsl._constraints.context import Evidence, Expansion, Judgement, Offer
from riskdsl._constraints.points import bins_within, own_line_within, range_of
from riskdsl._ir.expr import Expr, whole_if_it_is
from riskdsl._ir.model import Feature, Model, Verdict
from riskdsl._ir.problem import LinearRow, SizeLimit
from riskdsl._ir.spec import BinLimits
from riskdsl._scoring.neutral import typical_amount

# A share that is met exactly must not be missed by rounding.
SHARE_SLACK = 1 - 1e-9
# Neutral points are the mean, rounded either way at a half.
_HALF_A_POINT = 0.5
# What a solver's own tolerance may add to that.
_SOLVER_ROUNDING = 1e-5


def expand(statement: BinLimits, context: Expansion) -> Iterator[LinearRow]:
    offer = context.offer
    for name in statement.features:
        steps, block = offer.indices([name], values_only=True), offer.indices([name])
        if len(steps) >= statement.most:
            yield LinearRow(statement, statement.most - 1, used=dict.fromkeys(steps, 1.0))
            most_terms, blocks = statement.most - 1 + len(block) - len(steps), {offer.feature_index(name.value)}
            yield SizeLimit(
                statement, most_terms, used=dict.fromkeys(block, 1.0), unit="term", blocks=frozenset(blocks)
            )
        above, covered = np.array([offer.share(offer.terms[term].expr) for term in steps]), 0
        for first in range(len(steps)):  # of cuts that are too near each other, at most one is used
            end = int((above[first] - above < statement.least_share * SHARE_SLACK).sum())
            if end > max(first + 1, covered):
                yield LinearRow(statement, 1, used=dict.fromkeys(steps[first:end], 1.0))
                covered = end


def holds(statement: BinLimits, context: Judgement) -> Verdict:
    evidence, met = context.evidence, True
    for name in statement.features:
        feature = context.offer.features[name.value]
        steps = [term for term in context.model.block(feature) if term.role == "value"]
        values = evidence.rows.values(feature.expr)
        slot = np.searchsorted([float(term.expr.args[1].value) for term in steps], values.numbers, side="right")
        shares = np.bincount(slot, evidence.weight * ~values.missing, len(steps) + 1) / evidence.weight.sum()
        met &= len(steps) < statement.most and (not steps or shares.min() >= statement.least_share * SHARE_SLACK**2)
    return Verdict(statement.span.line, statement.text, bool(met))


def built_in_rows(offer: Offer) -> Iterator[LinearRow]:
    """The rows that hold without any statement."""
    for index, term in enumerate(offer.terms):
        if term.role == "base":
            if not offer.of_feature(term.feature, "special", "missing"):  # alone, it would tell nobody apart
                steps = offer.of_feature(term.feature, "value")
                yield LinearRow(None, 0, used={index: 1.0, **dict.fromkeys(steps, -1.0)})
            if range_of(term, offer) is None:
                yield from bins_within(term.feature, offer.default_points, None, offer)
        if term.role in ("special", "missing") and range_of(term, offer) is None:
            yield from own_line_within(index, offer.default_points, None, offer)
        if term.role == "rare":
            with_a_value = offer.share(_has_a_value(offer.features[term.feature]))
            mean = {
                index: offer.share(offer.terms[index].expr) / with_a_value
                for index in offer.of_feature(term.feature, "base", "value")
                if offer.share(offer.terms[index].expr)
            }
            for side in (1, -1):
                yield LinearRow(None, _HALF_A_POINT, points={index: side, **{t: -side * x for t, x in mean.items()}})


def _has_a_value(feature: Feature) -> Expr:
    """One that is not neutral, as a rare level is."""
    assert feature.neutral
    return Expr("not", (Expr("or", (Expr("missing", (feature.expr,)), feature.neutral)),))


def _exact_points(feature: Feature, model: Model, evidence: Evidence) -> float:
    """Those of the typical value, or else the mean over the training rows that have a value."""
    terms = [term for term in model.block(feature) if term.role in ("base", "value")]
    if feature.typical is not None:
        return sum(term.points * typical_amount(term, feature) for term in terms)
    weight = evidence.weight * evidence.where(_has_a_value(feature))
    return sum(term.points * float(weight @ evidence.rows.amounts(term.expr)) for term in terms) / (weight.sum() or 1)


def neutral_points(feature: Feature, model: Model, evidence: Evidence) -> float:
    points = _exact_points(feature, model, evidence)
    return math.floor(points + _HALF_A_POINT) if feature.typical is None else whole_if_it_is(points)


def is_neutral(feature: Feature, model: Model, evidence: Evidence) -> bool:
    given = sum(term.points for term in model.block(feature) if term.role in ("rare", "unseen"))
    return abs(given - _exact_points(feature, model, evidence)) <= _HALF_A_POINT + _SOLVER_ROUNDING
