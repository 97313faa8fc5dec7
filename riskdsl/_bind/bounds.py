"""Tells where a cell such as <0.01 or >89 says all that a model needs to know of its value."""

import math
from collections.abc import Iterable, Iterator

from riskdsl._data.columns import settled_cuts
from riskdsl._ir import limits
from riskdsl._ir.expr import COMPARISONS, CONDITIONS, MIRRORED, PREPARATIONS, Expr, column, constant
from riskdsl._ir.kinds import listed_thresholds
from riskdsl._ir.model import Term
from riskdsl._ir.spec import Form, Spec
from riskdsl._scoring.evaluate import Rows, TableRows


def _cuts(expr: Expr, name: str) -> Iterator[tuple[str, float | None]]:
    """Each test of the column against a number. `None` is a use of its value as an amount."""
    subjects = [argument for argument in expr.args if argument.op != "number"]
    if expr.op == "column":
        yield from [("", None)] * (expr.value == name)
    elif expr.op in (*COMPARISONS, "==", "!=", "in", "between") and [subject.bare for subject in subjects] == [
        column(name)
    ]:
        op = expr.op if expr.args[0] == subjects[0] else MIRRORED.get(expr.op, expr.op)
        yield from ((op, float(argument.value)) for argument in expr.args if argument.op == "number")
    elif expr.op != "missing":
        yield from (
            cut for argument in expr.args[: 1 if expr.op in PREPARATIONS else None] for cut in _cuts(argument, name)
        )


def alike_beyond(name: str, exprs: Iterable[Expr]) -> tuple[float, float] | None:
    """As `Column` has it, for a column that these expressions read."""
    low, high = limits.MAGNITUDE, -limits.MAGNITUDE
    for op, cut in (found for expr in exprs for found in _cuts(expr, name)):
        if cut is None:
            return None
        low = min(low, cut if op in (">", "<=") else math.nextafter(cut, -math.inf))
        high = max(high, cut if op in (">=", "<") else math.nextafter(cut, math.inf))
    return low, high


def _stated_tests(expr: Expr, kind: Form | None, is_card: bool) -> list[Expr]:
    """Cuts that the fit chooses keep clear of a column's bounds, and a GAM's curve takes the value just beyond."""
    if kind and kind.name in ("thresholds", "bins") and kind.values:
        cuts = listed_thresholds(kind) if kind.name == "thresholds" else [(">=", float(value)) for value in kind.values]
        return [Expr(op, (expr, constant(cut))) for op, cut in cuts]
    is_chosen = kind is None or kind.name in ("thresholds", "bins", "trees", "spline")
    return [] if is_chosen and (expr.op == "column" or not (is_card or expr.op in CONDITIONS)) else [expr]


def of_features(spec: Spec, name: str) -> list[Expr]:
    """What the stated features ask of a column."""
    features = [(feature.expr, feature.kind) for feature in spec.features]
    if spec.all_features and name not in spec.kept_from_all:
        features.append((column(name), spec.all_features.kind))
    return [test for expr, kind in features for test in _stated_tests(expr, kind, spec.kind.is_card)]


def settled_terms(terms: list[Term], subject: Expr, rows: Rows) -> list[Term]:
    """Without the cuts that lie beyond a bound of the training rows."""
    if subject.bare.op != "column" or not isinstance(rows, TableRows):
        return terms
    name = str(subject.bare.value)
    low, high = settled_cuts(rows.table, name, rows.columns[name])

    def is_settled(op: str, cut: float | None) -> bool:
        return cut is None or (low <= cut <= high and (cut < high or op in (">=", "<")))

    return [term for term in terms if all(is_settled(*cut) for cut in _cuts(term.expr, name))]
