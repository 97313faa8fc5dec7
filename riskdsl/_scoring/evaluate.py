"""Evaluates expressions, with SQL's three-valued logic. NaN is missing."""

from collections.abc import Callable, Mapping
from functools import reduce
from typing import Any

import numpy as np

from riskdsl._data.columns import read_column
from riskdsl._data.table import Cells, Table
from riskdsl._diagnostics import Findings
from riskdsl._ir.arrays import Array, Floats, Mask
from riskdsl._ir.expr import Expr, Op, column
from riskdsl._ir.model import Column
from riskdsl._ir.values import Values

# A term's amount is held inside this, so that the most terms with the most points still add up to a finite score.
LARGEST_AMOUNT = 1e300


def _round(x: Floats, decimals: Any = 0.0) -> Any:
    """Halves go away from zero, as they do on paper."""
    return np.sign(x) * np.floor(np.abs(x) * 10.0**decimals + 0.5) / 10.0**decimals


_NUMERIC: dict[Op, Callable[..., Any]] = {
    "+": np.add, "-": np.subtract, "*": np.multiply, "/": np.divide, "^": np.power, "neg": np.negative,
    "log": np.log, "exp": np.exp, "sqrt": np.sqrt, "abs": np.abs, "sin": np.sin, "cos": np.cos,
    "round": _round,
    "min": lambda *all_: reduce(np.minimum, all_),
    "max": lambda *all_: reduce(np.maximum, all_),
    "==": np.equal, "!=": np.not_equal, "<": np.less, "<=": np.less_equal, ">": np.greater, ">=": np.greater_equal,
    "not": lambda x: 1 - x,
}  # fmt: skip


class Rows:
    """Rows on which expressions are evaluated. Some expressions may have `given` values."""

    def __init__(self, size: int, given: Mapping[Expr, Values] | None = None) -> None:
        self.size = size
        self._given = dict(given or {})

    def column(self, name: str) -> Values:
        return Values(np.full(self.size, np.nan))

    def values(self, expr: Expr) -> Values:
        if expr in self._given:
            return self._given[expr]
        op = expr.op
        if op == "column":
            return self.column(str(expr.value))
        if op == "text":
            return Values(np.broadcast_to(0.0, self.size), (str(expr.value),))
        if op in ("number", "flag", "date"):
            return Values(np.broadcast_to(float(expr.value), self.size))
        first = self.values(expr.args[0])
        if op in ("in", "unless"):
            place = first.position(tuple(argument.value for argument in expr.args[1:]))
            if op == "in":
                return Values(np.sign(place + 1))
            return Values(np.where(place >= 0, np.nan, first.numbers))
        if op == "missing":
            return Values(first.missing.astype(np.float64))
        return _apply(op, [first, *map(self.values, expr.args[1:])])

    def occurring(self, expr: Expr) -> Values:
        """Every value that some row has, at least once and in any order."""
        return self.values(expr)

    def where(self, condition: Expr | None) -> Mask:
        """The rows of which it is true. Without a condition there are none."""
        return self.values(condition).true if condition else np.zeros(self.size, dtype=np.bool_)

    def amounts(self, expr: Expr) -> Floats:
        """The value where there is one, and 0 where it is missing: what a term scores."""
        values = self.values(expr)
        return np.where(values.missing, 0.0, np.clip(values.numbers, -LARGEST_AMOUNT, LARGEST_AMOUNT))


def _apply(op: Op, arguments: list[Values]) -> Values:
    levels = None
    if any(values.levels is not None for values in arguments):
        levels = tuple(dict.fromkeys(level for values in arguments for level in values.levels or ()))
        arguments = [Values(values.position(levels)) for values in arguments]
    x = [values.numbers for values in arguments]
    if op == "fill":
        return Values(np.where(np.isnan(x[0]), x[1], x[0]), levels)
    if op == "between":
        return _apply("and", [_apply(">=", arguments[:2]), _apply("<=", arguments[::2])])
    if op == "true":
        return Values(np.where((x[0] == 0) | (x[0] == 1), x[0], np.nan))
    if op in ("and", "or"):
        decisive = float(op == "or")
        return Values(np.where((x[0] == decisive) | (x[1] == decisive), decisive, (x[0] + x[1]) / 2))
    with np.errstate(all="ignore"):
        result = np.asarray(_NUMERIC[op](*x), dtype=np.float64)
    undefined = reduce(np.logical_or, map(np.isnan, x), np.isinf(result))
    return Values(np.where(undefined, np.nan, result) if undefined.any() else result)


class TableRows(Rows):
    """The rows of a table, read by the types that training found."""

    def __init__(self, table: Table, columns: Mapping[str, Column]) -> None:
        super().__init__(table.size)
        self.table = table
        self.columns = columns
        self._read: dict[str, tuple[Cells, Values]] = {}

    def column(self, name: str) -> Values:
        cells, distinct = self.distinct(name)
        return distinct.take(cells.codes)

    def values(self, expr: Expr) -> Values:
        found = self._by_distinct_cell(expr)
        return found[1].take(found[0].codes) if found else super().values(expr)

    def occurring(self, expr: Expr) -> Values:
        found = self._by_distinct_cell(expr)
        return found[1].take(np.flatnonzero(np.bincount(found[0].codes))) if found else super().values(expr)

    def _by_distinct_cell(self, expr: Expr) -> tuple[Cells, Values] | None:
        """What reads one column is worked out once for each distinct cell, if those are the fewer."""
        names = set(expr.columns())
        if len(names) != 1:
            return None
        (name,) = names
        cells, distinct = self.distinct(name)
        count = len(distinct.numbers)
        return (cells, Rows(count, {column(name): distinct}).values(expr)) if count < self.size else None

    def distinct(self, name: str) -> tuple[Cells, Values]:
        if name not in self._read:
            self._read[name] = read_column(self.table, name, self.columns[name])
        return self._read[name]

    def require(self, names: list[str]) -> None:
        """Reads these columns, and reports all that are absent or unreadable."""
        findings = Findings()
        for name in names:
            with findings.catching():
                self.distinct(name)
        findings.raise_if_failed()

    def take(self, rows: Array) -> "TableRows":
        taken = TableRows(self.table.take(rows), self.columns)
        taken._read = {name: (taken.table.cells(name), values) for name, (_, values) in self._read.items()}
        return taken
