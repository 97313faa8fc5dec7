"""Why a row scores as it does."""

from typing import Any

import numpy as np

from riskdsl._ir.arrays import Floats, Ints
from riskdsl._ir.model import Model, Shape
from riskdsl._scoring import predict
from riskdsl._scoring.evaluate import Rows
from riskdsl._scoring.ranges import feature_scores


def _lowest(model: Model, shape: Shape) -> float:
    table = np.reshape(shape.values, [axis.size for axis in shape.axes])
    ordinary = table[tuple(slice(axis.size - len(model.feature(axis.feature).specials) - 2) for axis in shape.axes)]
    return float(ordinary.min()) if ordinary.size else 0.0


def ranked_reasons(model: Model, rows: Rows, count: int) -> tuple[Ints, list[str]]:
    """For each place and row, an index into the labels. The last label is empty: no further reason."""
    excess: list[Floats] = [predict.shape_values(shape, model, rows) - _lowest(model, shape) for shape in model.shapes]
    labels = list(map(model.label, model.shapes))
    for feature in sorted(model.features, key=lambda each: each.name) if model.terms else ():
        scores = [term.points * rows.amounts(term.expr) for term in model.terms if term.feature == feature.name]
        excess.append(np.sum(scores, axis=0) - feature_scores(model, feature, ordinary_only=True).min())
        labels.append(feature.label)
    table = np.array([*excess, *[np.zeros(rows.size)] * count])
    order = np.argsort(-table, axis=0, kind="stable")[:count]
    return np.where(np.take_along_axis(table, order, axis=0) > 1e-12, order, len(labels)), [*labels, ""]


def explain(model: Model, row: Rows) -> dict[str, Any]:
    """One row's terms, from the most risk-raising to the most risk-lowering."""

    def value(name: str) -> float | str | None:
        values = row.values(model.feature(name).raw)
        return None if values.missing[0] else values.scalar(values.numbers[0])

    parts = [(term, [term.feature]) for term in model.terms] + [
        (shape, [axis.feature for axis in shape.axes]) for shape in model.shapes
    ]
    terms: list[dict[str, Any]] = [
        {
            "name": part.name,
            "label": model.label(part),
            "values": {name: value(name) for name in names},
            "contribution": float(added[0]) + 0.0,
        }
        for (part, names), added in zip(parts, predict.contributions(model, row), strict=True)
    ]
    codes, texts = predict.notes(model, row)
    outputs = {name: values[0].item() for name, values in predict.outputs(model, predict.scores(model, row)).items()}
    terms.sort(key=lambda each: -each["contribution"])
    return {**outputs, "notes": texts[codes[0]], "intercept": model.intercept, "terms": terms}
