"""The type of an expression, as far as the types of its columns are known."""

from collections.abc import Mapping

from riskdsl._diagnostics import Span, mistake
from riskdsl._ir.expr import COMPARISONS, CONDITIONS, CONSTANTS, PREPARATIONS, Expr, Type


def type_of(expr: Expr, columns: Mapping[str, Type] | None = None, span: Span | None = None) -> Type | None:
    """Checks the outermost operator against its arguments; inner ones are checked as they are built."""
    found = [_result(each, columns or {}) for each in expr.args]
    typed = list(zip(expr.args, found, strict=True))
    texts = [each for each, type_ in typed if type_ == "text"]
    if expr.op in ("and", "or", "not"):
        for each, type_ in typed:
            if type_ in ("number", "text"):
                raise mistake("type", f"`{each}` is not a condition", span, "compare it with something")
    elif expr.op in ("==", "!=", "in", "fill"):
        numbers = [each for each, type_ in typed if type_ in ("number", "flag")]
        # Only the data can say whether a column holds both "1" and "4a".
        if texts and numbers and found[0] is not None:
            raise mistake("type", f"`{texts[0]}` is text, but `{numbers[0]}` is not", span)
    elif texts and expr.op != "missing":
        ordering = expr.op in COMPARISONS
        hint = 'list the levels: `x in ("a", "b")`' if ordering else None
        raise mistake("type", f"`{texts[0]}` is text, where a number is needed", span, hint)
    return _result(expr, columns or {})


def _result(expr: Expr, columns: Mapping[str, Type]) -> Type | None:
    if expr.op == "column":
        return columns.get(str(expr.value))
    if expr.op in PREPARATIONS:
        return _result(expr.args[0], columns)
    return "flag" if expr.op in CONDITIONS else expr.op if expr.op in CONSTANTS else "number"
