"""`predict` for the single row that a service asks about.

NumPy and Arrow cost some microseconds a call, however few the rows, and a card takes thousands of calls. So a plain row
goes through the code of the Python export. Any other, and any that it refuses, is left to the way of whole tables.
"""

from collections.abc import Callable, Collection, Mapping, Sequence
from typing import Any

import numpy as np

from riskdsl._analysis.reasons import reason_columns
from riskdsl._ir.arrays import Array
from riskdsl._ir.model import Column, Model
from riskdsl._scoring import predict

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


class OneRow:
    def __init__(self, model: Model, reasons: int) -> None:
        from riskdsl._export.python import to_python

        exported: dict[str, Any] = {}
        exec(to_python(model, reasons), exported)
        self._predict: Callable[[Mapping[Any, Any]], dict[str, Any]] = exported["predict"]
        self._model, self._needed, self._others = model, model.needed_columns, [*reason_columns(reasons), "notes"]

    def __call__(self, row: Mapping[Any, Any]) -> dict[str, Array] | None:
        model = self._model
        if not all(name in row and _is_plain(row[name], model.columns[name]) for name in self._needed):
            return None
        try:
            found = self._predict(row)
        except ValueError:
            return None
        score = np.array([found["score"]], dtype=np.float64)  # the risk is NumPy's, to the last digit
        others = {
            name: np.array([found[name]], object if isinstance(found[name], str) else float) for name in self._others
        }
        return predict.outputs(model, model.card_scale.shown(score)) | others
