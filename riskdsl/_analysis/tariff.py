"""A GAM under `link log` as a tariff: a base rate, times one relativity from each shape.

Each feature has a base line, whose relativity is 1. The logarithms of the others are then the coefficients of a GLM
in treatment coding, and their standard errors are that GLM's at the fitted rates.
"""

from typing import Any

import numpy as np

from riskdsl._constraints.context import Evidence
from riskdsl._families import family_of
from riskdsl._families.family import LogLinkFamily
from riskdsl._ir.arrays import Array, Floats, Ints, Mask
from riskdsl._ir.model import Feature, Model, Shape, TariffLine
from riskdsl._scoring import predict

# The errors take the cube of this in time, which would soon exceed the fit's.
_MOST_COEFFICIENTS = 2_000
# Of the information's largest eigenvalue, and of a coefficient's share in the directions that have none.
_ROUNDING = 1e-10


def unrated(model: Model) -> list[Feature]:
    """The features that have a curve or countless steps, and so no lines."""
    return [feature for feature in model.features if feature.kind in ("number", "trees", "spline")]


def by_shape(model: Model, values: Array) -> list[Array]:
    """What has an entry for the base rate and then for each cell, as the shapes' tables."""
    tables = np.split(values[1:], np.cumsum([len(shape.values) for shape in model.shapes]))
    return [table.reshape(_sizes(shape)) for shape, table in zip(model.shapes, tables, strict=False)]


def _sizes(shape: Shape) -> list[int]:
    return [axis.size for axis in shape.axes]


def base_slots(model: Model, exposures: list[Floats]) -> dict[str, int]:
    """Each feature's bin or level with the most exposure."""
    return {
        shape.name: int(table[: -model.feature(shape.name).extra_slots].argmax())
        for shape, table in zip(model.shapes, exposures, strict=True)
        if len(shape.axes) == 1
    }


def log_relativities(model: Model, bases: dict[str, int]) -> Floats:
    """For the base rate and then each cell. A pair gives up what it has along its features' base lines."""
    tables = {shape.name: np.reshape(shape.values, _sizes(shape)) for shape in model.shapes}
    base_rate = model.intercept
    for shape in (pair for pair in model.shapes if len(pair.axes) == 2):
        for side, axis in enumerate(shape.axes):
            other = 1 - side
            along_base = tables[shape.name].take([bases[shape.axes[other].feature]], other)
            tables[shape.name] = tables[shape.name] - along_base
            tables[axis.feature] = tables[axis.feature] + along_base.ravel()
    for name, slot in bases.items():
        base_rate += tables[name][slot]
        tables[name] = tables[name] - tables[name][slot]
    return np.concatenate([[base_rate], *(table.ravel() for table in tables.values())])


def _is_base(model: Model, bases: dict[str, int]) -> Mask:
    marks = (
        np.any(
            [slots == bases[axis.feature] for axis, slots in zip(shape.axes, np.indices(_sizes(shape)), strict=True)], 0
        )
        for shape in model.shapes
    )
    return np.concatenate([[False], *(mark.ravel() for mark in marks)])


def _design(model: Model, evidence: Evidence) -> Any:
    """A column of ones, and an indicator for each cell."""
    from scipy import sparse

    cells, start = [np.zeros(evidence.rows.size, dtype=np.int64)], 1
    for shape in model.shapes:
        slots = [predict.locate(axis, model.feature(axis.feature), evidence.rows)[0] for axis in shape.axes]
        cells.append(start + np.ravel_multi_index(slots, _sizes(shape)))
        start += len(shape.values)
    places = np.column_stack(cells)
    starts = np.arange(0, places.size + 1, len(cells))
    return sparse.csr_array((np.ones(places.size), places.ravel(), starts), (len(places), start))


def _cluster_products(x: Any, gradient: Floats, cluster: Ints) -> Floats:
    from scipy import sparse

    labels = np.unique(cluster, return_inverse=True)[1]
    sums = sparse.csr_array((gradient, (labels, np.arange(len(labels))))) @ x
    count = sums.shape[0]
    return np.asarray((sums.T @ sums).toarray() * (count / (count - 1) if count > 1 else np.nan))


def _errors(family: LogLinkFamily, x: Any, linear: Floats, evidence: Evidence) -> Floats:
    """NaN for a coefficient that the rows cannot tell from others. Under `cluster`, the sandwich."""
    outcomes = family.in_rows(evidence.outcomes)
    curvature = outcomes.weight * np.exp((2 - family.power) * (linear + outcomes.offset))
    sizes, directions = np.linalg.eigh((x.T @ x.multiply(curvature[:, None])).toarray())
    is_known = sizes > _ROUNDING * sizes[-1]
    inverse = directions[:, is_known] / sizes[is_known] @ directions[:, is_known].T
    if outcomes.cluster is not None:
        products = _cluster_products(x, family.derivatives(outcomes, linear).gradient, outcomes.cluster)
        variances = np.abs((inverse @ products * inverse).sum(axis=1))
    elif (dispersion := family.dispersion(outcomes, linear)) is not None:
        rows = outcomes.weight.sum()
        freedom = rows - is_known.sum()
        variances = inverse.diagonal() * (dispersion * rows / freedom if freedom > 0 else np.nan)
    else:
        variances = inverse.diagonal()
    return np.where((directions[:, ~is_known] ** 2).sum(axis=1) < _ROUNDING, np.sqrt(variances), np.nan)


def tariff_lines(model: Model, score: Floats, evidence: Evidence) -> tuple[TariffLine, ...]:
    """None for a model that is no tariff. A recalibrated one has no errors, since other rows chose its shapes."""
    if model.link != "log" or unrated(model):
        return ()
    family, outcomes, x = family_of(model), evidence.outcomes, _design(model, evidence)
    assert isinstance(family, LogLinkFamily)
    exposed = outcomes.weight * (1.0 if outcomes.exposure is None else outcomes.exposure)
    by_row = exposed, outcomes.weight * outcomes.y, exposed * predict.expected(model, score)
    exposure, actual, expected = (x.T @ values for values in by_row)
    is_free = ~_is_base(model, base_slots(model, by_shape(model, exposure))) & (exposure > 0)
    errors = np.full(len(exposure), np.nan)
    if not model.result.origin and is_free.sum() <= _MOST_COEFFICIENTS:
        errors[is_free] = _errors(family, x[:, is_free], predict.linear_predictor(model, score), evidence)
    known = (None if np.isnan(error) else error for error in errors.tolist())
    return tuple(map(TariffLine, exposure.tolist(), actual.tolist(), expected.tolist(), known))
