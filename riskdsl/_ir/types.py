"""The type of an expression, as far as the types of its columns are known."""

import math
from collections.abc import Mapping

from riskdsl._diagnostics import Span, mistake
from riskdsl._ir.dates import days_of
from riskdsl._ir.expr import COMPARISONS, CONDITIONS, CONSTANTS, OF_DATES, PREPARATIONS, Expr, Type


def type_of(expr: Expr, columns: Mapping[str, Type] | None = None, span: Span | None = None) -> Type | None:
    """Checks the outermost operator against its arguments; inner ones are checked as they are built."""
    expr = with_dates(expr)
    found = [_result(argument, columns or {}) for argument in expr.args]
    typed = list(zip(expr.args, found, strict=True))
    texts = [expr for expr, type_ in typed if type_ == "text"]
    if "date" in found and expr.op not in ("missing", *PREPARATIONS):
        _check_dates(expr, typed, span)
    elif expr.op in ("and", "or", "not"):
        for operand, type_ in typed:
            if type_ in ("number", "text"):
                raise mistake("type", f"`{operand}` is not a condition", span, "compare it with something")
    elif expr.op in ("==", "!=", "in", "fill"):
        numbers = [expr for expr, type_ in typed if type_ in ("number", "flag")]
        # Only the data can say whether a column holds both "1" and "4a".
        if texts and numbers and found[0] is not None:
            raise mistake("type", f"`{texts[0]}` is text, but `{numbers[0]}` is not", span)
    elif texts and expr.op != "missing":
        ordering = expr.op in COMPARISONS
        hint = 'list the levels: `x in ("a", "b")`' if ordering else None
        raise mistake("type", f"`{texts[0]}` is text, where a number is needed", span, hint)
    return _result(expr, columns or {})


def with_dates(expr: Expr) -> Expr:
    """Text that spells a date is that date, where text would have no meaning."""
    if expr.op not in OF_DATES:
        return expr
    days = (days_of(str(argument.value)) if argument.op == "text" else math.nan for argument in expr.args)
    pairs = zip(expr.args, days, strict=True)
    return Expr(expr.op, tuple(operand if math.isnan(day) else Expr("date", value=day) for operand, day in pairs))


def _check_dates(expr: Expr, typed: list[tuple[Expr, Type | None]], span: Span | None) -> None:
    date = next(operand for operand, type_ in typed if type_ == "date")
    if expr.op not in (*OF_DATES, "==", "!=", "in"):
        raise mistake("type", f"`{date}` is a date, where a number is needed", span, "a date less a date is days")
    # Only the data can say whether a text is to be matched with dates.
    others = (None, "date", "text") if expr.op not in OF_DATES else (None, "date")
    if unlike := [operand for operand, type_ in typed if type_ not in others]:
        raise mistake("type", f"`{date}` is a date, but `{unlike[0]}` is not", span, 'write dates as "2020-12-31"')


def _result(expr: Expr, columns: Mapping[str, Type]) -> Type | None:
    if expr.op == "column":
        return columns.get(str(expr.value))
    if expr.op in PREPARATIONS:
        return _result(expr.args[0], columns)
    if expr.op in ("min", "max"):
        found = {_result(argument, columns) for argument in with_dates(expr).args}
        return "date" if "date" in found else None if found == {None} else "number"
    return "flag" if expr.op in CONDITIONS else expr.op if expr.op in CONSTANTS else "number"
