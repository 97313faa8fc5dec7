"""`predict` for the single row that a service asks about.

NumPy and Arrow cost some microseconds a call, however few the rows, and a card takes thousands of calls. So a plain row
goes through the Python export's helpers. Any other, and any that is refused, is left to the way of whole tables.
"""

from collections.abc import Callable, Collection, Mapping, Sequence
from operator import itemgetter
from typing import Any

import numpy as np

from riskdsl._analysis.reasons import NO_LOSS, named_cases, reason_columns, told_reasons
from riskdsl._export import python_runtime as runtime
from riskdsl._ir.arrays import Array
from riskdsl._ir.expr import CONSTANTS, Expr, constant
from riskdsl._ir.model import Column, Model
from riskdsl._ir.values import aliases
from riskdsl._scoring import predict
from riskdsl._scoring.evaluate import LARGEST_AMOUNT

# Beyond this, a double cannot hold every whole number.
_LARGEST_PLAIN = 2**53


def only_row(data: Any) -> Mapping[Any, Any] | None:
    if isinstance(data, list):
        return data[0] if len(data) == 1 and isinstance(data[0], Mapping) else None
    if isinstance(data, Mapping):
        columns = {
            name: cells if isinstance(cells, Collection) and not isinstance(cells, str) else [cells]
            for name, cells in data.items()
        }
        is_one = all(len(cells) == 1 for cells in columns.values())
        return {name: next(iter(cells)) for name, cells in columns.items()} if is_one else None
    if getattr(data, "shape", (0,))[0] != 1 or not hasattr(data, "columns"):
        return None
    if hasattr(data, "iloc"):
        return (
            dict(zip(data.columns.tolist(), data.to_numpy(object)[0], strict=True)) if data.columns.is_unique else None
        )
    rows: Sequence[Mapping[Any, Any]] = data.to_dicts() if hasattr(data, "to_dicts") else data.to_pylist()
    return rows[0]


def _is_plain(cell: object, column: Column) -> bool:
    """A number in words may have marks to settle, and one of single precision stands for its shortest spelling."""
    if isinstance(cell, str):
        return column.type == "text" or (column.type == "flag" and cell.isalpha())
    if isinstance(cell, int | float | np.integer) and -_LARGEST_PLAIN < cell < _LARGEST_PLAIN:
        single = np.float32(cell)
        return column.type in ("number", "flag") and (float(single) != cell or float(str(single)) == cell)
    return cell is None or (isinstance(cell, float) and np.isnan(cell))


def _as_function(expr: Expr) -> Callable[[Mapping[str, Any]], Any]:
    """Of a row's cells. `None` is missing."""
    if expr.op == "column":
        return itemgetter(str(expr.value))
    if expr.op in CONSTANTS:
        return lambda cells: expr.value
    arguments = list(map(_as_function, expr.args))
    return lambda cells: runtime._do(expr.op, *[argument(cells) for argument in arguments])


class OneRow:
    """Works out once what depends on the card alone."""

    def __init__(self, model: Model) -> None:
        self._model, self._reasons = model, told_reasons(model)
        self._aliases = {name: aliases(model.columns[name].levels) for name in model.needed_columns}
        self._terms = [(term.points, _as_function(term.expr)) for term in model.terms]
        self._notes = [(_as_function(note.when), note.text) for note in model.notes]
        self._is_unscored = _as_function(model.unscored or constant(0))
        self._applies = [_as_function(reason.when or constant(1)) for reason in self._reasons]
        self._names = [
            [(_as_function(case.when), case.label) for case in named_cases(reason.features[0])]
            for reason in self._reasons
        ]

    def _ranked(self, cells: Mapping[str, Any], added: list[float], count: int) -> list[Any]:
        losses = [
            (
                sum(added[part] for part in reason.parts) - reason.lowest,
                next((label for is_true, label in names if is_true(cells)), reason.features[0].label),
            )
            for reason, applies, names in zip(self._reasons, self._applies, self._names, strict=True)
            if applies(cells)
        ]
        return runtime._ranked(losses, NO_LOSS, count)

    def predict(self, row: Mapping[Any, Any], reasons: int) -> dict[str, Array] | None:
        model, columns = self._model, self._model.columns
        if not all(name in row and _is_plain(row[name], columns[name]) for name in self._aliases):
            return None
        try:
            cells = {
                name: runtime._read(row, name, columns[name].type, columns[name].missing, aliases=known)
                for name, known in self._aliases.items()
            }
        except ValueError:
            return None
        added = [
            points * runtime._held(term(cells) or 0, -LARGEST_AMOUNT, LARGEST_AMOUNT) for points, term in self._terms
        ]
        found = predict.outputs(model, np.cumsum([0.0, *added])[-1:])  # in order, as a table's terms are added
        if self._is_unscored(cells) or np.isnan(found.get("risk", 0)):
            return None
        ranked = self._ranked(cells, added, reasons) if reasons else []
        notes = "; ".join(text for applies, text in self._notes if applies(cells))
        for name, value in zip([*reason_columns(reasons), "notes"], [*ranked, notes], strict=True):
            found[name] = np.array([value], object if isinstance(value, str) else float)
        return found
