"""What a fitted model says of each row."""

from collections.abc import Iterator
from itertools import product

import numpy as np

from riskdsl._data.table import factorize
from riskdsl._diagnostics import mistake
from riskdsl._families import family_of
from riskdsl._families.links import IDENTITY
from riskdsl._ir.arrays import Array, Floats, Ints
from riskdsl._ir.card_scale import SCORE
from riskdsl._ir.expr import Expr
from riskdsl._ir.model import MISSING_SLOT, Axis, Feature, Model, Shape
from riskdsl._ir.values import Values
from riskdsl._scoring.evaluate import LARGEST_AMOUNT, Rows, TableRows

# A published table may say 0%, which has no log odds.
_LEAST_RISK = 1e-9


def _place(axis: Axis, regular: int, x: Floats) -> tuple[Ints, Floats | None]:
    edges = np.array(axis.edges)
    if not axis.interpolates:
        return np.searchsorted(edges, x, side="right" if axis.form == "steps" else "left"), None
    slot = np.clip(np.searchsorted(edges, x, side="right") - 1, 0, regular - 2)
    with np.errstate(over="ignore"):
        fraction = (x - edges[slot]) / (edges[slot + 1] - edges[slot])
    return slot, np.clip(fraction, 0, 1) if axis.form == "curve" else fraction


def representatives(axis: Axis) -> Floats:
    """A value for each regular slot of an axis of numbers."""
    edges = np.array(axis.edges)
    if axis.interpolates or not len(edges):
        return edges if axis.interpolates else np.zeros(1)
    if axis.form == "steps":
        return np.concatenate([np.nextafter(edges[:1], -np.inf), edges])
    return np.concatenate([edges, np.nextafter(edges[-1:], np.inf)])


def slot_weights(axis: Axis, regular: int, x: Floats) -> Floats:
    """The share that each of these numbers takes of each regular slot."""
    weights = np.zeros((len(x), regular))
    for slot, share in corners([_place(axis, regular, x)], [regular]):
        weights[np.arange(len(x)), slot] += share
    return weights


def span(shape: Shape, axis: Axis) -> tuple[float, float]:
    """The values beyond which an axis that interpolates is level. A line goes on until its effect nears overflow."""
    low, high = axis.edges[0], axis.edges[-1]
    if axis.form == "curve":
        return low, high
    lines = sum(side.form == "line" for side in shape.axes)
    reach = (high - low) * (LARGEST_AMOUNT / max(1.0, *map(abs, shape.values))) ** (1 / lines)
    return max(low - reach, -LARGEST_AMOUNT), min(high + reach, LARGEST_AMOUNT)


def locate(
    axis: Axis, feature: Feature, rows: Rows, within: tuple[float, float] | None = None
) -> tuple[Ints, Floats | None]:
    """Each row's slot and, on an axis that interpolates, how far it is toward the next."""
    raw = rows.values(feature.raw)
    regular = axis.size - feature.extra_slots
    fraction = None
    if axis.form == "levels":
        place = np.nan_to_num(raw.position(feature.levels)).astype(np.int64)
        group_of = {level: index for index, group in enumerate(feature.level_groups) for level in group}
        slot = np.array([*map(group_of.__getitem__, feature.levels), axis.size - 1], dtype=np.int64)[place]
    else:
        x = np.nan_to_num(raw.numbers)
        slot, fraction = _place(axis, regular, np.clip(x, *within) if within else x)
    for index, code in enumerate(feature.specials):
        slot[raw.numbers == code] = regular + index
    slot[raw.missing] = axis.size + MISSING_SLOT
    return slot, None if fraction is None else np.where(slot < regular, fraction, 0.0)


def corners(places: list[tuple[Ints, Floats | None]], sizes: list[int]) -> Iterator[tuple[Ints, Floats | float]]:
    """The cells of a shape's table that each row draws on, with their shares."""
    sides: list[list[tuple[Ints, Floats | float]]] = [
        [(slot, 1.0)] if fraction is None else [(slot, 1 - fraction), (np.minimum(slot + 1, size - 1), fraction)]
        for (slot, fraction), size in zip(places, sizes, strict=True)
    ]
    for corner in product(*sides):
        cell, share = corner[0]
        if len(corner) == 2:
            cell, share = cell * sizes[1] + corner[1][0], share * corner[1][1]
        yield cell, share


def shape_values(shape: Shape, model: Model, rows: Rows) -> Floats:
    """Exports interpolate in just this way, so that they round alike."""
    places = [
        locate(axis, model.feature(axis.feature), rows, span(shape, axis) if axis.interpolates else None)
        for axis in shape.axes
    ]

    def along(index: int, table: Floats) -> Floats:
        if index == len(places):
            return np.asarray(table[tuple(slot for slot, _ in places)])
        start, fraction = along(index + 1, table), places[index][1]
        return start if fraction is None else start + fraction * along(index + 1, np.diff(table, axis=index, append=0))

    return along(0, np.reshape(shape.values, [axis.size for axis in shape.axes]))


def contributions(model: Model, rows: Rows) -> Iterator[Floats]:
    """What each term of a card, or each shape of a GAM, adds to each row's score."""
    for term in model.terms:
        yield term.points * rows.amounts(term.expr)
    for shape in model.shapes:
        yield shape_values(shape, model, rows)


def scores(model: Model, rows: Rows) -> Floats:
    """NaN where a row has none."""
    total = np.where(rows.where(model.unscored), np.nan, 0.0)
    for added in contributions(model, rows):
        total += added
    if model.card_scale.is_listed and isinstance(rows, TableRows):
        for row in np.flatnonzero(np.isnan(expected(model, total)) & ~np.isnan(total))[:1].tolist():
            place = f"{rows.table.place(row)} of {rows.table.label}"
            raise mistake("unlisted-score", f"{place} scores {total[row]:g}, which `risks` does not list")
    return total


def linear_predictor(model: Model, score: Floats) -> Floats:
    if model.card_scale.risks:
        risks, place = np.unique(expected(model, score).clip(_LEAST_RISK, 1 - _LEAST_RISK), return_inverse=True)
        return np.array(list(map(family_of(model).link.of_mean, risks.tolist())))[place]
    with np.errstate(over="ignore"):  # under a small scale
        return (score + model.intercept) / model.scale


def prediction_of(model: Model) -> Expr:
    """The way from `SCORE` to the risk, or to a GAM's expected outcome. A rule has only its linear predictor."""
    link = family_of(model).link if model.family else IDENTITY
    return model.card_scale.prediction(link.prediction(model.intercept, model.scale))


def expected(model: Model, score: Floats) -> Floats:
    """For each unit of any exposure."""
    return from_scores(prediction_of(model), score)


def band_of(model: Model, score: Floats) -> Ints:
    """A row without a score is past the last."""
    cuts = [band.cut for band in model.bands if band.cut is not None]
    return np.searchsorted(cuts, score, side="right") + np.isnan(score)


def predictions_of(model: Model) -> dict[str, Expr]:
    """The columns that follow from `SCORE`. An exposure multiplies `prediction` afterwards."""
    if not model.family:
        return {}
    link = family_of(model).link
    found = dict.fromkeys(("prediction", "risk"), prediction_of(model))
    for risk in model.outcome.risks:
        found[risk.column] = model.card_scale.prediction(link.prediction(risk.intercept, model.scale))
    return {name: expr for name, expr in found.items() if name in model.outputs}


def from_scores(expr: Expr, score: Floats) -> Floats:
    return Rows(score.size, {SCORE: Values(score.reshape(-1))}).values(expr).numbers.reshape(score.shape)


def outputs(model: Model, score: Floats, exposure: Floats | float = 1.0) -> dict[str, Array]:
    columns: dict[str, Array] = {
        name: exposure * from_scores(expr, score) for name, expr in predictions_of(model).items()
    }
    columns["score"] = model.card_scale.shown(score)
    if model.cut is not None:
        decision, is_unscored = (score >= model.cut).astype(np.int64), np.isnan(score)
        columns["decision"] = np.where(is_unscored, np.nan, decision) if is_unscored.any() else decision
    if model.bands:
        columns["band"] = np.array([*(band.name for band in model.bands), None], dtype=object)[band_of(model, score)]
    return {name: columns[name] for name in model.outputs}


def notes(model: Model, rows: Rows) -> tuple[Array, list[str]]:
    """Each row's notes, as an index into the distinct texts."""
    codes: Array = np.zeros(rows.size, dtype=np.int64)
    texts = [""]
    for note in model.notes:
        applies = rows.values(note.when).true
        if applies.any():
            codes, pairs = factorize(2 * codes.astype(np.int64) + applies)
            texts = ["; ".join(filter(None, [texts[pair // 2], note.text if pair % 2 else ""])) for pair in pairs]
    return codes, texts
