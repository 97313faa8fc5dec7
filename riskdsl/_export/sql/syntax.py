"""Pieces of SQL as trees, so that users' text is never spliced into a query."""

import re
from collections.abc import Iterable
from functools import cache
from typing import Any

import sqlglot
from sqlglot import exp

from riskdsl._diagnostics import mistake
from riskdsl._ir.expr import Scalar

Sql = Any
# With a suffix and a number, it is within PostgreSQL's 63 characters.
_LONGEST_NAME = 40
_parsed = cache(lambda template: sqlglot.parse_one(template, read="postgres"))


def sql(template: str, **slots: Sql | Scalar) -> Sql:
    """The template, in PostgreSQL's spelling, with each name replaced by the tree or constant given for it."""

    def filled(node: Sql) -> Sql:
        if not isinstance(node, exp.Column):
            return node
        value = slots[node.name]
        if not isinstance(value, exp.Expression):
            return literal(value)
        needs_brackets = isinstance(value, exp.Binary | exp.Not) and isinstance(node.parent, exp.Binary | exp.Unary)
        return exp.Paren(this=value.copy()) if needs_brackets else value.copy()

    return _parsed(template).transform(filled)


def literal(value: Scalar) -> Sql:
    if isinstance(value, str):
        return exp.Literal.string(checked(value))
    if float(value).is_integer() and abs(value) < 2**31:
        text = str(abs(int(value)))
    else:  # without an exponent, some engines read a decimal and round it twice
        text = repr(abs(float(value)))
        text += "" if "e" in text else "e0"
    number = exp.Literal(this=text, is_string=False)
    return exp.Paren(this=exp.Neg(this=number)) if value < 0 else number


def checked(text: str) -> str:
    if "\0" in text:
        raise mistake("inexpressible", f"SQL cannot hold the NUL character in {text!r}")
    return text


def quoted(name: str) -> Sql:
    return exp.to_identifier(checked(name), quoted=True)


def role_for(name: str, suffix: str) -> str:
    """What to call a value so that it needs no quotes."""
    return "_".join([*re.findall(r"[a-z][a-z0-9]*", name.lower()[:_LONGEST_NAME]), suffix])


def call(function: str, *arguments: Sql) -> Sql:
    """A function that keeps its spelling in every dialect."""
    return exp.Anonymous(this=function, expressions=[argument.copy() for argument in arguments])


def case(branches: Iterable[tuple[Sql, Sql]], otherwise: Sql = None) -> Sql:
    ifs = [exp.If(this=when, true=then) for when, then in branches]
    return exp.Case(ifs=ifs, default=otherwise) if ifs else otherwise


def among(subject: Sql, values: Iterable[Scalar]) -> Sql:
    return exp.In(this=subject.copy(), expressions=list(map(literal, values)))


def double(value: Sql) -> Sql:
    return sql("CAST(x AS DOUBLE PRECISION)", x=value)


def held(value: Sql, low: float, high: float, negligible: float = 0.0) -> Sql:
    """The value inside two bounds. One under `negligible` in size is 0, since PostgreSQL stops at an underflow."""
    flush = "WHEN ABS(x) < negligible THEN 0" if negligible else ""
    template = f"CASE WHEN x < low THEN low WHEN x > high THEN high {flush} ELSE x END"
    return sql(template, x=value, low=low, high=high, negligible=negligible)
