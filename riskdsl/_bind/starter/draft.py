"""A table's columns as a first model would read them."""

import re
import textwrap
from collections import defaultdict
from collections.abc import Iterable
from contextlib import suppress

import numpy as np
from scipy.optimize import isotonic_regression

from riskdsl._bind.grade_order import in_order, in_possible_order
from riskdsl._bind.identifiers import IDENTIFIER, is_named_as_a_code, unfit_reason
from riskdsl._bind.leaks import gives_away, is_follow_up
from riskdsl._bind.resolve import Resolver
from riskdsl._data.table import Table
from riskdsl._diagnostics import Findings, RiskError, Span, printable
from riskdsl._ir.arrays import Floats, Mask
from riskdsl._ir.expr import Expr, Scalar, column, percent
from riskdsl._ir.spec import Form, Located, Name, Spec
from riskdsl._ir.values import Values

_MISSING_MARKS = ("?", ".", "-", "--", "#N/A", "None", "unknown", "Unknown", "missing")
_MOST_LEVELS = 60
_NAMED_AS_A_GRADE = re.compile("grade|rating|stage", re.IGNORECASE)
# Fewer are too few to deal into folds, or to resample.
_FEWEST_CLUSTERS = 10
NOWHERE = Span(1, 1, 1, 1)
# Beyond this share of blanks, a card's question would mostly go unanswered.
_MOST_MISSING = 0.5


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

    def reason_to_leave_out(self, name: str, y: Floats, is_small_card: bool) -> str | None:
        try:
            if reason := unfit_reason(name, self.resolver):
                return f"it looks like {reason.looks_like}"
        except RiskError:
            pass  # the reading below reports it, or mends it
        try:
            values = self.read(name).take(~np.isnan(y))
        except RiskError as error:
            if any('data "' in (diagnostic.hint or "") for diagnostic in error.diagnostics):
                raise  # the whole file needs an option
            return error.diagnostics[0].message
        count, rows = len(values.distinct()), "the rows that are fitted" if np.isnan(y).any() else "the rows"
        if values.levels is not None and count > _MOST_LEVELS:
            return f"it has {count:,} levels"
        if self.resolver.column(name).whole and is_named_as_a_code(name) and count > 2:
            return "it looks like a code, not an amount; to keep it, make it a feature of the kind `categories`"
        if len(np.unique(values.numbers)) < 2:
            return f"it is {'constant' if count else 'missing'} in all {rows}"
        known = y[~np.isnan(y)]
        if is_follow_up(name, values, known):
            return "it looks like the follow-up, which is not known beforehand; `init --time` takes that"
        if gives_away(values, known, np.ones(len(known))):
            return "it all but equals the outcome, which suggests a leak"
        if is_small_card and self.resolver.column(name).type == "number" and values.missing.mean() > _MOST_MISSING:
            return f"it is missing in {percent(values.missing.mean())} of {rows}"
        return None

    def grades(self, name: str, y: Floats) -> list[Scalar] | None:
        """The order of a text column's levels. Letters and amounts give one only if the event rates bear it out."""
        values = self.read(name)
        if values.levels is None or len(levels := values.distinct()) <= 2:
            return None
        if (order := in_order(levels)) or not (order := in_possible_order(levels)):
            return order
        place = np.where(values.missing | np.isnan(y), -1, values.position(tuple(order))).astype(np.int64)
        rows, events = (np.bincount(place + 1, counted, len(order) + 1)[1:] for counted in (None, np.nan_to_num(y)))
        rates, rows = events[rows > 0] / rows[rows > 0], rows[rows > 0]
        trends = (isotonic_regression(rates, weights=rows, increasing=rises).x for rises in (True, False))
        misfit = min(rows @ (rates - trend) ** 2 for trend in trends) / np.nanvar(y)
        return order if misfit <= 2 * len(rows) or _NAMED_AS_A_GRADE.search(name) else None

    def repeated_identifier(self, names: Iterable[str], is_fitted: Mask) -> str | None:
        """Of those that several fitted rows share, the one with the most values."""
        counts = {}
        for name in names:
            with suppress(RiskError):  # it cannot be read, and so cannot be a cluster
                unfit = unfit_reason(name, self.resolver)
                if (unfit and unfit.looks_like == IDENTIFIER) or is_named_as_a_code(name):
                    values = self.read(name).take(is_fitted)
                    counts[name] = 0 if values.missing.any() else len(values.distinct())
        repeated = [name for name, count in counts.items() if _FEWEST_CLUSTERS <= count < is_fitted.sum()]
        return max(repeated, key=counts.__getitem__, default=None)
