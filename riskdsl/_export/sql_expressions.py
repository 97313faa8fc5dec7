"""Expressions as SQL. Every guard is written out, since engines differ on `log(0)` and `x / 0`."""

import re
from collections.abc import Iterable, Mapping
from functools import reduce
from typing import Any

from sqlglot import exp

from riskdsl._diagnostics import mistake
from riskdsl._ir.expr import CONDITIONS, CONSTANTS, Expr, Scalar
from riskdsl._ir.model import Column
from riskdsl._ir.values import FLAG_WORDS, MISSING_WORDS

Sql = Any
_COMPARISONS: dict[str, Sql] = {
    "==": exp.EQ,
    "!=": exp.NEQ,
    "<": exp.LT,
    "<=": exp.LTE,
    ">": exp.GT,
    ">=": exp.GTE,
}
_ARITHMETIC: dict[str, Sql] = {"+": exp.Add, "-": exp.Sub, "*": exp.Mul}
_PADDINGS = {r"-?[0-9]+": ".0", r"[0-9]{4}-[0-9]{2}-[0-9]{2}": " 00:00:00"}
_MOST_PARTS = 20_000


def literal(value: Scalar) -> Sql:
    if isinstance(value, str):
        return exp.Literal.string(checked(value))
    if float(value).is_integer() and abs(value) < 2**31:
        text = str(abs(int(value)))
    else:  # without an exponent, some engines read a decimal and round it twice
        text = repr(abs(float(value))) + "e0" * ("e" not in repr(float(value)))
    number = exp.Literal(this=text, is_string=False)
    return exp.Paren(this=exp.Neg(this=number)) if value < 0 else number


def checked(text: str) -> str:
    if "\0" in text:
        raise mistake("inexpressible", f"SQL cannot hold the NUL character in {text!r}")
    return text


def case(branches: Iterable[tuple[Sql, Sql]], otherwise: Sql = None) -> Sql:
    ifs = [exp.If(this=when, true=then) for when, then in branches]
    return exp.Case(ifs=ifs, default=otherwise) if ifs else otherwise


def compare(left: Sql, op: str, right: Sql) -> Sql:
    return _COMPARISONS[op](
        this=left.copy(), expression=right.copy() if isinstance(right, exp.Expression) else literal(right)
    )


def among(subject: Sql, values: Iterable[Scalar]) -> Sql:
    return exp.In(this=subject.copy(), expressions=list(map(literal, values)))


def is_null(subject: Sql) -> Sql:
    return exp.Is(this=subject.copy(), expression=exp.Null())


def combine(left: Sql, op: str, right: Sql) -> Sql:
    joined = (
        exp.Div(this=left, expression=right, typed=True) if op == "/" else _ARITHMETIC[op](this=left, expression=right)
    )
    return exp.Paren(this=joined)


def double(value: Sql) -> Sql:
    return exp.Cast(this=value.copy(), to=exp.DataType.build("DOUBLE"))


def cleaned(cell: Sql, column: Column, levels: Iterable[str]) -> Sql:
    """A column as training read it, whether the table holds it as text or not."""
    text = exp.Trim(this=exp.Cast(this=cell.copy(), to=exp.DataType.build("TEXT")))
    words = [each for each in column.missing if isinstance(each, str)]
    codes = [float(each) for each in column.missing if re.fullmatch(r"[-+]?[0-9.]+(e[-+]?[0-9]+)?", str(each))]
    branches = [(among(exp.Lower(this=text.copy()), MISSING_WORDS), exp.Null())] + [
        (among(text, words), exp.Null())
    ] * bool(words)
    if column.type == "text":
        spellings = [spelling for code in codes for spelling in (repr(code), repr(code).removesuffix(".0"))]
        branches += [(among(text, spellings), exp.Null())] * bool(codes)
        for level in levels:
            for pattern, zeros in _PADDINGS.items():
                if re.fullmatch(pattern, level):
                    branches.append((compare(text, "==", level + zeros), literal(level)))
        return case(branches, text)
    if column.type == "flag":
        for value in (1, 0):
            branches.append(
                (
                    among(
                        exp.Lower(this=text.copy()),
                        [word for word, meaning in FLAG_WORDS.items() if meaning == value],
                    ),
                    literal(value),
                )
            )
    number = double(text if column.type == "flag" else cell)
    return case(branches + [(among(number, codes), exp.Null())] * bool(codes), number)


class Translator:
    """`known` are the expressions that an inner query has worked out."""

    def __init__(self, known: Mapping[Expr, Sql]) -> None:
        self.known = known

    def condition(self, expr: Expr) -> Sql:
        op, args = expr.op, expr.args
        if expr in self.known or op not in CONDITIONS or op == "true":
            return compare(self.value(expr), "==", 1)
        if op in ("and", "or", "not"):
            first, *second = (exp.Paren(this=self.condition(each)) for each in args)
            return (
                exp.Not(this=first)
                if op == "not"
                else (exp.And if op == "and" else exp.Or)(this=first, expression=second[0])
            )
        first = self.value(args[0])
        if op == "between":
            return exp.And(
                this=compare(first, ">=", self.value(args[1])),
                expression=compare(first, "<=", self.value(args[2])),
            )
        if op == "in":
            return among(first, (each.value for each in args[1:]))
        return is_null(first) if op == "missing" else compare(first, op, self.value(args[1]))

    def value(self, expr: Expr) -> Sql:
        if expr in self.known:
            return self.known[expr].copy()
        if expr.op in CONSTANTS:
            return literal(expr.value)
        if expr.op in CONDITIONS and expr.op != "true":
            test = self.condition(expr)
            result = case([(test, literal(1)), (exp.Not(this=exp.Paren(this=test.copy())), literal(0))])
        else:
            result = self._applied(expr, [self.value(each) for each in expr.args])
        if sum(1 for _ in result.walk()) > _MOST_PARTS:
            raise mistake(
                "inexpressible",
                f"`{str(expr)[:60]}` is nested too deeply for SQL",
                hint="prepare it as a column",
            )
        return result

    def _applied(self, expr: Expr, values: list[Sql]) -> Sql:
        op, first = expr.op, values[0]
        if op == "fill":
            return exp.Coalesce(this=first, expressions=values[1:])
        if op in ("unless", "true"):
            listed = among(first, (0, 1) if op == "true" else (each.value for each in expr.args[1:]))
            return case([(listed, first)]) if op == "true" else case([(listed, exp.Null())], first)
        x, *rest = (
            each if part in self.known and part.op == "column" else double(each)
            for part, each in zip(expr.args, values, strict=True)
        )
        if op in ("min", "max"):
            better, worse = ("<=", ">") if op == "min" else (">=", "<")
            return reduce(lambda a, b: case([(compare(a, better, b), a), (compare(a, worse, b), b)]), rest, x)
        if op == "/":
            return combine(x, "/", exp.Nullif(this=rest[0], expression=literal(0)))
        if op in _ARITHMETIC or op == "neg":
            return combine(literal(0), "-", x) if op == "neg" else combine(x, op, rest[0])
        if op == "^":
            whole = compare(rest[0], "==", exp.Floor(this=rest[0].copy()))
            defined = exp.or_(
                compare(x, ">", 0),
                exp.and_(compare(x, "<", 0), whole),
                exp.and_(compare(x, "==", 0), compare(rest[0], ">=", 0)),
            )
            return case([(defined, exp.Pow(this=x, expression=rest[0]))])
        if op == "round":
            unit = exp.Pow(this=double(literal(10)), expression=rest[0] if rest else literal(0))
            size = exp.Floor(this=combine(combine(exp.Abs(this=x.copy()), "*", unit), "+", literal(0.5)))
            return combine(combine(exp.Sign(this=x), "*", size), "/", unit.copy())
        if op == "exp":
            return case([(compare(x, "<", -745), literal(0)), (compare(x, "<=", 709.782712893384), exp.Exp(this=x))])
        if op in ("log", "sqrt"):
            return case([(compare(x, ">" if op == "log" else ">=", 0), (exp.Ln if op == "log" else exp.Sqrt)(this=x))])
        return exp.Anonymous(this=op.upper(), expressions=[x])
