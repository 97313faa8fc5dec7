"""Why a row scores as it does."""

from dataclasses import dataclass, replace
from itertools import product
from typing import cast

import numpy as np

from riskdsl._ir.arrays import Floats, Ints
from riskdsl._ir.expr import Expr, Scalar, joined, spell
from riskdsl._ir.model import Feature, LineLabel, Model, Shape, sharing
from riskdsl._scoring import predict
from riskdsl._scoring.amounts import exposures
from riskdsl._scoring.bins import value_bins
from riskdsl._scoring.evaluate import Rows, TableRows
from riskdsl._scoring.ranges import feature_scores
from riskdsl.results import ExplainedTerm, Explanation

# What rounding may leave of a difference between equal effects.
NO_LOSS = 1e-12
# As many as a notice of adverse action usually gives.
USUAL_REASONS = 4
# Between the names of a pair's features.
JOINED = " × "


def _lowest(model: Model, shape: Shape) -> float:
    table = np.reshape(shape.values, [axis.size for axis in shape.axes])
    ordinary = table[tuple(slice(axis.size - model.feature(axis.feature).extra_slots) for axis in shape.axes)]
    return float(ordinary.min()) if ordinary.size else 0.0


@dataclass(frozen=True)
class Reason:
    """A card's feature or a GAM's shape: the parts of the score that are its own, and the least that they add."""

    features: list[Feature]
    parts: list[int]  # among the model's terms or shapes
    lowest: float
    when: Expr | None = None  # it is a reason only in these rows


def possible_reasons(model: Model) -> list[Reason]:
    """In the order that breaks ties."""
    found = [
        Reason([model.feature(axis.feature) for axis in shape.axes], [place], _lowest(model, shape))
        for place, shape in enumerate(model.shapes)
    ]
    for feature in sorted(model.features, key=lambda feature: feature.name) if model.terms else ():
        places = [place for place, term in enumerate(model.terms) if term.feature == feature.name]
        is_code = model.terms[places[0]].role == "shared"  # nobody loses by not having one
        lowest = value_bins(model, feature)[0][1] if is_code else float(feature_scores(model, feature, True).min())
        found.append(Reason([feature], places, lowest))
    return found


def told_reasons(model: Model) -> list[Reason]:
    """The same, but in a row that has a shared code in all its columns, all that they lose is one reason."""
    reasons, merged = possible_reasons(model), []
    for shared, members in sharing(model.features).items():
        line = [feature for feature in model.features if feature.name == shared.line]
        inside = [all(feature in [*members, *line] for feature in reason.features) for reason in reasons]
        if sum(inside) < 2:
            continue
        whole = line[0] if line else shared.as_feature(members, members, model.features)
        parts = [reason for reason, is_inside in zip(reasons, inside, strict=True) if is_inside]
        places = [place for reason in parts for place in reason.parts]
        merged.append(Reason([whole], places, sum(reason.lowest for reason in parts), whole.expr))
        reasons = [
            replace(reason, when=joined("and", [*filter(None, [reason.when]), Expr("not", (whole.expr,))]))
            if is_inside
            else reason
            for reason, is_inside in zip(reasons, inside, strict=True)
        ]
    return reasons + merged


def named_cases(feature: Feature) -> list[LineLabel]:
    """A row's reason is the first of these that is true of it, and else the feature's label."""
    codes = (
        LineLabel(
            feature.has_code(code),
            f"{feature.label}: {label}" if (label := feature.label_of(code)) else f"{feature.label} = {spell(code)}",
        )
        for code in feature.specials
    )
    return [*feature.line_labels, *codes, LineLabel(feature.is_missing, f"{feature.label} is missing")]


def _names(feature: Feature, rows: Rows) -> tuple[Ints, list[str]]:
    """Each row's index into the names."""
    cases = named_cases(feature)
    place = np.select([rows.values(case.when).true for case in cases], list(range(len(cases))), len(cases))
    return place, [*(case.label for case in cases), feature.label]


def reason_columns(count: int) -> list[str]:
    return [f"{name}_{place + 1}" for name in ("reason", "points_lost") for place in range(count)]


def no_reasons(count: int) -> dict[str, Scalar]:
    return {name: "" if name.startswith("reason") else 0.0 for name in reason_columns(count)}


def ranked_reasons(model: Model, rows: Rows, count: int) -> tuple[Ints, list[str], Floats]:
    """For each place and row, an index into the labels, and the points lost. The first label is empty: no reason."""
    labels, added = [""], list(predict.contributions(model, rows))
    excesses, label_of = [np.zeros(rows.size)] * count, [np.zeros(rows.size, dtype=np.int64)] * count
    is_scored = ~rows.where(model.unscored)
    for reason in told_reasons(model):
        excess = np.sum([added[part] for part in reason.parts], axis=0) - reason.lowest
        applies = is_scored & (rows.where(reason.when) if reason.when else True)
        excesses.append(np.where(applies & (excess > NO_LOSS), excess, 0))
        places, names = zip(*(_names(feature, rows) for feature in reason.features), strict=True)
        label_of.append(len(labels) + np.ravel_multi_index(places, list(map(len, names))))
        labels += map(JOINED.join, product(*names))
    order = np.argsort(-np.array(excesses), axis=0, kind="stable")[:count]
    return np.take_along_axis(np.array(label_of), order, 0), labels, np.take_along_axis(np.array(excesses), order, 0)


def explain(model: Model, row: TableRows, number: int) -> Explanation:
    """One row's terms, from the most risk-raising to the most risk-lowering."""

    def value(name: str) -> float | str | None:
        values = row.values(model.feature(name).raw)
        return None if values.missing[0] else values.scalar(values.numbers[0])

    parts = [(term, [term.feature]) for term in model.terms] + [
        (shape, [axis.feature for axis in shape.axes]) for shape in model.shapes
    ]
    terms: list[ExplainedTerm] = [
        {
            "name": part.name,
            "label": model.label(part),
            "values": {name: value(name) for name in names},
            "contribution": model.card_scale.shown_points(float(added[0])) + 0.0,
        }
        for (part, names), added in zip(parts, predict.contributions(model, row), strict=True)
        if added[0] or getattr(part, "role", None) != "unseen"
    ]
    for lift in model.lifts:  # its variable's terms add up to a line of the card only together
        own = [term for term in terms if lift.feature in term["values"]]
        label, points = model.feature(lift.feature).label, sum(term["contribution"] for term in own)
        whole = own[-1] | {"name": lift.feature, "label": label, "contribution": points}
        terms = [*(term for term in terms if term not in own), whole]
    codes, texts = predict.notes(model, row)
    outputs = {
        name: None if row.where(model.unscored)[0] else values.tolist()[0]
        for name, values in predict.outputs(model, predict.scores(model, row), exposures(model, row)).items()
    }
    terms.sort(key=lambda term: -model.card_scale.shown_points(term["contribution"]))
    intercept, _ = model.card_scale.line(model.intercept, model.scale) or (None, None)
    base = {} if model.card_scale.base_points is None else {"base_points": model.card_scale.base_points}
    found = {"row": number, **outputs, "notes": texts[codes[0]], "intercept": intercept, **base, "terms": terms}
    return cast(Explanation, found)  # the outputs' names depend on the model
