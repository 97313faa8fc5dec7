"""The columns that a model reads as amounts, and whether new rows lie where the training rows did."""

from collections import Counter
from collections.abc import Iterable, Mapping

import numpy as np

from riskdsl._diagnostics import Findings, mistake
from riskdsl._ir import limits
from riskdsl._ir.arrays import Floats, Mask
from riskdsl._ir.expr import Expr, column
from riskdsl._ir.model import Column, Feature, Model
from riskdsl._scoring.evaluate import Rows, TableRows

# A few values beyond the range are to be expected. So many, and such a share, are not.
_MANY_VALUES = 5
_LARGE_SHARE = 0.2
_MOST_VALUES = 0.5


def _amounts(name: str, features: Iterable[Feature], rows: Rows) -> Floats:
    """Without missing values and special codes."""
    coded = (part for feature in features for part in feature.expr.walk() if part.op == "unless")
    codes = [float(code.value) for part in coded if part.bare == column(name) for code in part.args[1:]]
    values = rows.values(column(name)).numbers
    return values[~np.isnan(values) & ~np.isin(values, codes)]


def column_ranges(features: list[Feature], columns: Mapping[str, Column], rows: Rows) -> dict[str, tuple[float, float]]:
    names = {name for feature in features if not feature.levels for name in feature.expr.columns()}
    amounts = ((name, _amounts(name, features, rows)) for name in sorted(names) if columns[name].type == "number")
    return {name: (float(values.min()), float(values.max())) for name, values in amounts if len(values)}


def whole_columns(names: Iterable[str], features: list[Feature], rows: Rows) -> tuple[str, ...]:
    return tuple(name for name in names if not (_amounts(name, features, rows) % 1).any())


def lengths(rows: TableRows, expr: Expr, keyword: str, among: Mask | bool = True) -> Floats:
    """Each row's `time`, which may be 0, or its `exposure`, which may not."""
    values, test = rows.values(expr).numbers, ">=" if keyword == "time" else ">"
    is_sound = (values >= 0 if keyword == "time" else values > 0) & (values < limits.MAGNITUDE)
    if (is_bad := ~is_sound & among).any():
        row = int(is_bad.argmax())
        found = "missing" if np.isnan(values[row]) else f"{values[row]:g}"
        message = f"the {keyword} `{expr}` is {found} in {rows.table.place(row)} of {rows.table.label}"
        raise mistake("bad-cell", message, hint=f"correct the file, or keep only the rows where `{expr} {test} 0`")
    return values


def exposures(model: Model, rows: TableRows) -> Floats | float:
    return lengths(rows, model.outcome.exposure, "exposure") if model.outcome.exposure else 1.0


class RangeCheck:
    """Counts the values beyond each column's training range, over the pieces of a table."""

    def __init__(self, model: Model) -> None:
        self._model = model
        self._measured, self._beyond = Counter[str](), Counter[str]()

    def add(self, rows: Rows) -> None:
        for name, (low, high) in self._model.training.ranges.items():
            values = _amounts(name, self._model.features, rows)
            self._measured[name] += len(values)
            self._beyond[name] += int(((values < low) | (values > high)).sum())

    def warn(self, findings: Findings) -> None:
        for name, (low, high) in self._model.training.ranges.items():
            share = self._beyond[name] / max(self._measured[name], 1)
            if share > _MOST_VALUES or (share >= _LARGE_SHARE and self._beyond[name] >= _MANY_VALUES):
                message = f"{share:.0%} of the values of `{name}` lie beyond its training range, {low:g} to {high:g}"
                hint = "is it in another unit here, or are these other kinds of people?"
                findings.warn("beyond-range", message, hint=hint)
