"""Expressions over columns, with every `let` and defined feature written out."""

import re
from collections.abc import Callable, Iterator, Sequence, Set
from decimal import Decimal
from fractions import Fraction
from functools import cached_property
from typing import Literal, get_args

import msgspec

from riskdsl._ir.dates import spell_date

# A flag is a number that is 0 or 1, and a date is a number of days.
Type = Literal["number", "flag", "text", "date"]
Scalar = float | str

Comparison = Literal["==", "!=", "<", "<=", ">", ">="]
Function = Literal["log", "exp", "sqrt", "abs", "round", "sin", "cos", "min", "max"]
Condition = Literal[Comparison, "and", "or", "not", "in", "between", "missing", "true"]
Op = Literal["column", Type, "+", "-", "*", "/", "^", "neg", Function, Condition, "fill", "unless"]

COMPARISONS: tuple[Comparison, ...] = get_args(Comparison)
MIRRORED = {"<": ">", "<=": ">=", "==": "==", ">=": "<=", ">": "<"}
CONDITIONS: tuple[Condition, ...] = get_args(Condition)
CONSTANTS: tuple[Type, ...] = get_args(Type)
# The fewest and the most arguments of each function.
FUNCTIONS: dict[Function, tuple[int, int]] = {
    "log": (1, 1), "exp": (1, 1), "sqrt": (1, 1), "abs": (1, 1), "round": (1, 2),
    "sin": (1, 1), "cos": (1, 1), "min": (2, 20), "max": (2, 20),
}  # fmt: skip
# `fill` gives its second argument for a missing first; `unless` makes the codes after the first missing.
PREPARATIONS = ("fill", "unless")
# These take dates, as the tests for equality do.
OF_DATES = ("-", "<", "<=", ">", ">=", "between", "min", "max")

_NEEDS_BACKTICKS = frozenset({"all", "at", "exactly", "not", "true", "false"})
_PRECEDENCE = {"or": 1, "and": 2, "not": 3, "+": 5, "-": 5, "*": 6, "/": 6, "neg": 7, "^": 8}


class Expr(msgspec.Struct, frozen=True, omit_defaults=True, cache_hash=True, dict=True, forbid_unknown_fields=True):
    """An operator with its arguments, or a `column` or constant with its `value`."""

    op: Op
    args: tuple["Expr", ...] = ()
    value: Scalar = 0.0

    def walk(self) -> Iterator["Expr"]:
        yield self
        for argument in self.args:
            yield from argument.walk()

    def columns(self) -> list[str]:
        return list(self._columns)

    @cached_property
    def _columns(self) -> tuple[str, ...]:
        own = [str(self.value)] if self.op == "column" else []
        return tuple(dict.fromkeys([*own, *(name for argument in self.args for name in argument._columns)]))

    def reads_any(self, columns: Set[str]) -> bool:
        return not columns.isdisjoint(self._columns)

    def rewritten(self, change: Callable[["Expr"], "Expr"]) -> "Expr":
        """The expression with `change` applied to every part, innermost first."""
        return change(Expr(self.op, tuple(argument.rewritten(change) for argument in self.args), self.value))

    @property
    def bare(self) -> "Expr":
        """The expression without the `fill` and `special` handling around it."""
        return self.args[0].bare if self.op in PREPARATIONS else self

    @property
    def without_truth(self) -> "Expr":
        """The value that is read as yes or no, or else the expression itself."""
        return self.args[0] if self.op == "true" else self

    @property
    def is_well_formed(self) -> bool:
        """Whether the outermost operator has the arguments that it takes."""
        count, op = len(self.args), self.op
        if op == "column" or op in CONSTANTS:
            return not count and isinstance(self.value, str) == (op in ("column", "text"))
        if op in ("in", *PREPARATIONS):
            return (
                count >= 2
                and (op != "fill" or count == 2)
                and all(argument.op in CONSTANTS for argument in self.args[1:])
            )
        if op in FUNCTIONS:
            return FUNCTIONS[op][0] <= count <= FUNCTIONS[op][1]
        return count == (3 if op == "between" else 1 if op in ("neg", "not", "missing", "true") else 2)

    def __str__(self) -> str:
        return _spell(self, 0)


def column(name: str) -> Expr:
    return Expr("column", value=name)


def constant(value: Scalar) -> Expr:
    return Expr("text", value=value) if isinstance(value, str) else Expr("number", value=float(value))


def joined(op: Op, parts: Sequence[Expr]) -> Expr:
    """By halves, which keeps a long chain shallow."""
    middle = len(parts) // 2
    return Expr(op, (joined(op, parts[:middle]), joined(op, parts[middle:]))) if middle else parts[0]


def exact(number: float) -> Fraction:
    """The fraction that a person meant by this number: 0.2 is 1/5."""
    simple = Fraction(number).limit_denominator(10**6)
    return simple if float(simple) == number else Fraction(repr(float(number)))


def percentage(number: float) -> float:
    """8.9% is the number that 0.089 is, which 8.9 / 100 is not."""
    return float(Decimal(repr(number)).scaleb(-2))


def whole_if_it_is(number: float) -> float:
    return int(number) if float(number).is_integer() else float(number)


def spell_number(number: float) -> str:
    """The shortest text that reads back as exactly this number."""
    return repr(float(number) + 0.0).removesuffix(".0")


def spell(value: Scalar) -> str:
    if isinstance(value, str):
        escaped = value.replace("\\", "\\\\").replace('"', '\\"')
        return f'"{escaped}"'
    return spell_number(value)


def spell_name(name: str) -> str:
    plain = re.fullmatch(r"[^\W\d]\w*", name) and name not in _NEEDS_BACKTICKS
    return name if plain else "`" + name.replace("`", "``") + "`"


def percent(share: float) -> str:
    return f"{100 * share:.1f}%"


def _spell(expr: Expr, outer: int) -> str:
    expr = expr.bare
    op, args = expr.op, expr.args
    if op == "true":
        return _spell(args[0], outer)
    if op == "column":
        return spell_name(str(expr.value))
    if op == "flag":
        return "true" if expr.value else "false"
    if op == "date":
        return spell(spell_date(float(expr.value)))
    if op in CONSTANTS:
        negative_base = op == "number" and float(expr.value) < 0 and outer > _PRECEDENCE["^"]
        return f"({spell(expr.value)})" if negative_base else spell(expr.value)
    if op in FUNCTIONS:
        return f"{op}({', '.join(map(str, args))})"
    level = _PRECEDENCE.get(op, 4)
    inner = [_spell(argument, level + 1) for argument in args]
    if op == "not":
        text = f"not {_spell(args[0], 5)}"
    elif op == "neg":
        text = f"-{inner[0]}"
    elif op == "missing":
        text = f"{inner[0]} is missing"
    elif op == "in":
        text = f"{inner[0]} in ({', '.join(inner[1:])})"
    elif op == "between":
        text = f"{inner[0]} in {inner[1]}..{inner[2]}"
    else:
        left = inner[0] if op == "^" or op in COMPARISONS else _spell(args[0], level)
        text = f"{left} {op} {inner[1]}"
    return f"({text})" if level < outer else text
