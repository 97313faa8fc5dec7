"""What a card's terms are on a neutral row, which counts as having the feature's typical value."""

from collections.abc import Iterable, Iterator, Mapping

import numpy as np

from riskdsl._ir.arrays import Floats
from riskdsl._ir.expr import Scalar
from riskdsl._ir.model import Feature, Term
from riskdsl._ir.values import Values
from riskdsl._scoring.evaluate import Rows


def with_value(feature: Feature, value: Scalar) -> Rows:
    """One row, in which the feature has this value."""
    return Rows(
        1, {feature.raw: Values(np.zeros(1), (value,)) if isinstance(value, str) else Values(np.array([value]))}
    )


def typical_amount(term: Term, feature: Feature) -> float:
    """It is 0 for a feature that has no typical value, or no neutral line."""
    if feature.typical is None or feature.neutral is None:
        return 0.0
    return float(with_value(feature, feature.typical).amounts(term.expr)[0])


def regressors(terms: Iterable[Term], features: Mapping[str, Feature], rows: Rows) -> Iterator[Floats]:
    """What a point of each term adds to each row's score, its share of the neutral points included."""
    for term in terms:
        feature, amounts = features[term.feature], rows.amounts(term.expr)
        typical = typical_amount(term, feature)
        yield np.where(rows.where(feature.neutral), typical, amounts) if typical else amounts
