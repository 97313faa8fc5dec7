"""An example of each operator, which every evaluator must work out. A new operator fails until it has one."""

import math
from typing import get_args

from riskdsl._ir.expr import Expr, Op, column, constant

ROW = {"x": 2.5, "z": 2.0, "one": 1.0, "zero": 0.0, "gap": None, "level": "a"}
_X, _Z, _ONE, _ZERO, _GAP, _LEVEL = map(column, ROW)

_ARGUMENTS_AND_VALUE = {
    "+": (_X, _Z, 4.5), "-": (_X, _Z, 0.5), "*": (_X, _Z, 5), "/": (_X, _Z, 1.25), "^": (_X, _Z, 6.25),
    "neg": (_X, -2.5), "abs": (Expr("neg", (_X,)), 2.5), "round": (_X, 3), "min": (_X, _Z, 2), "max": (_Z, _X, 2.5),
    **{name: (_X, getattr(math, name)(2.5)) for name in ("log", "exp", "sqrt", "sin", "cos")},
    "==": (_Z, _Z, 1), "!=": (_Z, _Z, 0), "<": (_Z, _Z, 0), "<=": (_Z, _X, 1), ">": (_X, _Z, 1), ">=": (_Z, _X, 0),
    "and": (_GAP, _ZERO, 0), "or": (_GAP, _ONE, 1), "not": (_ZERO, 1), "true": (_ONE, 1), "missing": (_GAP, 1),
    "in": (_Z, constant(1), constant(2), 1), "between": (_Z, _ONE, _X, 1),
    "fill": (_GAP, constant(7), 7), "unless": (_X, constant(2), 2.5),
}  # fmt: skip
_EXAMPLES = {
    **{op: (Expr(op, tuple(arguments)), value) for op, (*arguments, value) in _ARGUMENTS_AND_VALUE.items()},
    "column": (_X, 2.5),
    "number": (Expr("+", (_X, constant(1))), 3.5),
    "flag": (Expr("==", (_ZERO, Expr("flag", value=0.0))), 1),
    "date": (Expr("-", (Expr("date", value=3.0), Expr("date", value=1.0))), 2),
    "text": (Expr("==", (_LEVEL, constant("a"))), 1),
}


def examples():
    """By operator, an expression and its value in `ROW`."""
    return {op: _EXAMPLES[op] for op in get_args(Op)}
