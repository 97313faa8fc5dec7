"""A table's columns as a first model would read them."""

import textwrap
from collections import defaultdict

import numpy as np

from riskdsl._bind.identifiers import is_named_as_a_code, unfit_reason
from riskdsl._bind.leaks import gives_away
from riskdsl._bind.resolve import Resolver
from riskdsl._data.table import Table
from riskdsl._diagnostics import Findings, RiskError, Span, printable
from riskdsl._ir.arrays import Floats
from riskdsl._ir.expr import Expr, Scalar, column, percent
from riskdsl._ir.spec import Form, Located, Name, Spec
from riskdsl._ir.values import Values

_MISSING_MARKS = ("?", ".", "-", "--", "#N/A", "None", "unknown", "Unknown", "missing")
_MOST_LEVELS = 60
NOWHERE = Span(1, 1, 1, 1)
# Beyond this share of blanks, a filled column would be mostly its fill.
_MOST_FILLED = 0.5


def commented(text: str) -> list[str]:
    return [f"# {line}" for line in textwrap.wrap(printable(" ".join(text.split())), 98)]


class Draft:
    def __init__(self, table: Table, outcome: Expr, grades: Form | None, length: Expr | None) -> None:
        self.table = table
        stated = Located(outcome, None) if grades or outcome.op != "column" else None
        time = Located(length, None) if length and length.op != "column" else None
        self.spec = Spec("", {}, outcome=stated, grades=grades, time=time)
        self.resolver = Resolver(self.spec, table, Findings())
        self.marks: dict[tuple[Scalar, ...], list[str]] = defaultdict(list)

    def read(self, name: str) -> Values:
        """Takes marks such as `?` among numbers for missing values."""
        try:
            self.resolver.column(name)
        except RiskError:
            marks = tuple(sorted(set(_MISSING_MARKS) & set(self.table.cells(name).distinct.texts())))
            if not marks:
                raise
            self.spec.missing.append((marks, (Name(name, NOWHERE),)))
            self.resolver.columns.pop(name, None)
            self.resolver.column(name)
            self.marks[marks].append(name)
        self.resolver.refuse_lookalikes(column(name), "group them")
        return self.resolver.rows.column(name)

    def values(self, expr: Expr) -> Values:
        for name in expr.columns():
            self.read(name)
        return self.resolver.rows.values(self.resolver.resolve(expr))

    def reason_to_leave_out(self, name: str, y: Floats, would_fill: bool) -> str | None:
        try:
            if reason := unfit_reason(name, self.resolver):
                return f"it looks like {reason.looks_like}"
        except RiskError:
            pass  # the reading below reports it, or mends it
        try:
            values = self.read(name).take(~np.isnan(y))
        except RiskError as error:
            if any('data "' in (each.hint or "") for each in error.diagnostics):
                raise  # the whole file needs an option
            return error.diagnostics[0].message
        if values.levels is not None and len(values.levels) > _MOST_LEVELS:
            return f"it has {len(values.levels):,} levels"
        if values.levels is None and is_named_as_a_code(name) and len(np.unique(values.numbers[~values.missing])) > 2:
            return "it looks like a code, not an amount; to keep it, make it a feature of the kind `categories`"
        if len(np.unique(values.numbers)) < 2:
            return "it is constant"
        known = y[~np.isnan(y)]
        if gives_away(values, known, np.ones(len(known))):
            return "it all but equals the outcome, which suggests a leak"
        if would_fill and self.resolver.column(name).type == "number" and values.missing.mean() > _MOST_FILLED:
            return f"it is missing in {percent(values.missing.mean())} of rows"
        return None
