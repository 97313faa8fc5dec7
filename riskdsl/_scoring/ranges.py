"""What each feature of a card can score."""

import numpy as np

from riskdsl._ir.arrays import Floats
from riskdsl._ir.model import Feature, Model
from riskdsl._ir.values import Values
from riskdsl._scoring.evaluate import Rows

_MOST_WHOLE_VALUES = 2_000


def term_patterns(model: Model, feature: Feature, ordinary_only: bool = False) -> Floats:
    """The values that the feature's terms can take together, a row for each way."""
    terms = [term for term in model.terms if term.feature == feature.name]
    levels = None
    if feature.levels and isinstance(feature.levels[0], str):
        values, levels = np.arange(len(feature.levels), dtype=np.float64), tuple(map(str, feature.levels))
    elif feature.levels or feature.kind == "binary":
        values = np.array(feature.levels or (0, 1), dtype=np.float64)
    elif feature.kind == "number":
        is_countable = feature.whole and feature.high - feature.low <= _MOST_WHOLE_VALUES
        values = np.arange(feature.low, feature.high + 1) if is_countable else np.array([feature.low, feature.high])
    else:
        cuts = np.array([0.0, *(term.expr.args[1].value for term in terms if term.role == "value")], dtype=np.float64)
        values = np.concatenate([np.nextafter(cuts, -np.inf), np.nextafter(cuts, np.inf)])
    values = values[~np.isin(values, feature.specials)]
    if not ordinary_only:
        values = np.concatenate([values, feature.specials, [np.nan] * feature.had_missing])
    rows = Rows(len(values), {feature.raw: Values(values, levels)})
    return np.unique(np.array([rows.amounts(term.expr) for term in terms]).T, axis=0)


def feature_scores(model: Model, feature: Feature, ordinary_only: bool = False) -> Floats:
    points = [term.points for term in model.terms if term.feature == feature.name]
    return term_patterns(model, feature, ordinary_only) @ np.array(points, dtype=np.float64)
