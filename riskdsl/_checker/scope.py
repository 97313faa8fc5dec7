"""Resolves names, and turns syntax into expressions, constants and linear sums."""

import math
import operator
from collections.abc import Callable, Iterable
from fractions import Fraction
from typing import cast

from riskdsl._diagnostics import Findings, RiskError, Span, closest, counted, did_you_mean, mistake
from riskdsl._ir import limits
from riskdsl._ir.expr import CONSTANTS, FUNCTIONS, Comparison, Expr, Op, Scalar, column, constant, exact, percentage
from riskdsl._ir.spec import Name, Spec
from riskdsl._ir.types import type_of
from riskdsl._syntax.parser import parse_expression
from riskdsl._syntax.tree import Node

_OPERATORS: dict[str, Op] = {
    "add": "+", "subtract": "-", "multiply": "*", "divide": "/", "raise": "^", "negate": "neg",
    "and": "and", "or": "or", "not": "not", "is_missing": "missing",
}  # fmt: skip
_NEGATED = {"not_in": "in", "is_not_missing": "is_missing"}
_FOLDED: dict[Op, Callable[..., Fraction]] = {
    "+": operator.add, "-": operator.sub, "*": operator.mul, "/": operator.truediv, "neg": operator.neg,
}  # fmt: skip
_FOLDED_CALLS: dict[Op, Callable[..., float]] = {
    "log": math.log, "exp": math.exp, "sqrt": math.sqrt, "abs": abs, "sin": math.sin, "cos": math.cos,
    "min": min, "max": max,
    "round": lambda x, decimals=0.0: math.copysign(math.floor(abs(x) * 10**decimals + 0.5), x) / 10**decimals,
}  # fmt: skip
# A linear sum: a factor for each quantity, and the constant under `None`.
Linear = dict[str | None, Fraction]


class Scope:
    def __init__(self, spec: Spec, statements: list[Node], findings: Findings) -> None:
        self.spec = spec
        self.findings = findings
        self._stated: dict[object, Span] = {}
        self._definitions: dict[str, Node] = {}
        self._resolved: dict[str, Expr] = {}
        self._failed: set[str] = set()
        self._resolving: list[str] = []
        self._depth = 0
        for node in statements:
            if node.kind in ("let", "defined_feature"):
                with findings.catching():
                    self.state_once(("definition", node[0].value), f"`{node[0].value}`", node[0].span)
                    self._definitions[node[0].value] = node
        for name, value in spec.overrides.items():
            with findings.catching():
                self._override(name, value)

    def state_once(self, key: object, what: str, span: Span) -> None:
        first = self._stated.setdefault(key, span)
        if first != span:
            raise mistake("stated-twice", f"{what} is stated twice", span, f"line {first.line} states it too")

    def is_defined(self, name: str) -> bool:
        return name in self._definitions

    def _override(self, name: str, text: str) -> None:
        lets = [defined for defined, node in self._definitions.items() if node.kind == "let"]
        if name not in lets:
            hint = did_you_mean(name, lets) or f"add `let {name} = ...` to the model"
            raise mistake("bad-override", f"the model has no constant `{name}` to set", hint=hint)
        try:
            value = Scope(Spec("", {}), [], Findings()).expression(parse_expression(text))
        except RiskError:
            value = column(text)
        self._resolved[name] = value if value.op in CONSTANTS else constant(text)
        stated = self.expression(self._definitions[name][1])
        if stated.op not in CONSTANTS or (stated.op == "text") != (self._resolved[name].op == "text"):
            reason = "only a constant can be set" if stated.op not in CONSTANTS else f"it is now {stated}"
            del self._resolved[name]
            raise mistake("bad-override", f"`{name}` cannot be set to `{text}`: {reason}")

    def expression(self, node: Node) -> Expr:
        self._depth += 1
        try:
            if self._depth > limits.NESTING + 2:  # the defined name and the innermost value are no levels
                raise mistake("limit", f"this is nested more than {limits.NESTING} deep", node.span)
            expr = self._build(node)
        finally:
            self._depth -= 1
        _check_size(expr, node.span)
        type_of(expr, span=node.span)
        return expr

    def condition(self, node: Node) -> Expr:
        expr = self.expression(node)
        if type_of(expr) not in ("flag", None):
            raise mistake("type", f"`{expr}` is not a condition", node.span, "compare it with something")
        return expr

    def _build(self, node: Node) -> Expr:
        kind = node.kind
        if kind == "number":
            return _number(node)
        if kind == "text":
            return constant(node.value)
        if kind == "truth":
            return Expr("flag", value=float(node.value == "true"))
        if kind == "name":
            return self._name(node)
        if kind in ("brackets", "plus"):
            return self.expression(node[0])
        if kind == "call":
            return self._call(node)
        if kind == "compare":
            return Expr(cast(Comparison, node[1].value), (self.expression(node[0]), self.expression(node[2])))
        if kind in _NEGATED:
            return Expr("not", (self._build(Node(_NEGATED[kind], node.children, span=node.span)),))
        if kind == "in":
            return self._membership(node)
        if kind not in _OPERATORS:
            raise mistake("type", f"expected one value, found a {kind}", node.span)
        return _folded(Expr(_OPERATORS[kind], tuple(map(self.expression, node.parts))), node.span)

    def _name(self, node: Node) -> Expr:
        name = node.value
        if name not in self._definitions:
            self.spec.column_uses.append(Name(name, node.span))
            return column(name)
        if name in self._failed:
            raise RiskError([])  # its definition has the message
        if name in self._resolving:
            hint = "a name may not shadow a column: give the definition a new name"
            raise mistake("cycle", f"`{name}` is defined by itself", node.span, hint)
        if name not in self._resolved:
            self._resolving.append(name)
            try:
                self._resolved[name] = self.expression(self._definitions[name][1])
            except RiskError:
                self._failed.add(name)
                raise
            finally:
                self._resolving.pop()
        return self._resolved[name]

    def _call(self, node: Node) -> Expr:
        name, arguments = node[0].value, node[1].parts
        if name not in FUNCTIONS:
            hint = did_you_mean(name, FUNCTIONS)
            if not closest(name, FUNCTIONS):
                hint = f"{hint}; a column's name with brackets goes in backticks: `Weight (lb)`"
            raise mistake("unknown-name", f"there is no function `{name}`", node[0].span, hint)
        fewest, most = FUNCTIONS[name]
        if not fewest <= len(arguments) <= most:
            wanted = counted(most, "value") if fewest == most else f"{fewest} to {most} values"
            raise mistake("bad-value", f"`{name}` takes {wanted}", node.span)
        if name == "round" and len(arguments) == 2:
            self.whole(arguments[1], "the number of decimals", -15, 15)
        return _folded_call(Expr(name, tuple(map(self.expression, arguments))))

    def _membership(self, node: Node) -> Expr:
        subject, choices = self.expression(node[0]), node[1]
        if choices.kind != "range":
            return Expr("in", (subject, *(self.constant(choice) for choice in members(choices))))
        low, high = map(self.expression, choices.parts)
        if low.op == high.op == "number" and float(low.value) > float(high.value):
            raise mistake("bad-value", "this range is empty", choices.span, f"write `{high}..{low}`")
        return Expr("between", (subject, low, high))

    def constant(self, node: Node) -> Expr:
        uses = len(self.spec.column_uses)
        expr = self.expression(node)
        if expr.op not in CONSTANTS:
            del self.spec.column_uses[uses:]
            hint = None
            if node.kind == "name" and not self.is_defined(node.value):
                hint = f'write "{node.value}" for text, or define `let {node.value} = ...`'
            raise mistake("type", f"`{expr}` is not a constant", node.span, hint)
        return expr

    def scalar(self, node: Node) -> Scalar:
        return self.constant(node).value

    def number(self, node: Node, what: str, low: float = -limits.MAGNITUDE, high: float = limits.MAGNITUDE) -> float:
        expr = self.constant(node)
        if expr.op != "number":
            raise mistake("type", f"{what} must be a number", node.span)
        value = float(expr.value)
        if not low <= value <= high:
            allowed = f"at least {low:,.10g}" if high == limits.MAGNITUDE else f"from {low:,.10g} to {high:,.10g}"
            hint = f"did you mean {expr}%?" if high <= 1 < value <= 100 else None
            raise mistake("bad-value", f"{what} must be {allowed}", node.span, hint)
        return value

    def whole(self, node: Node, what: str, low: float, high: float) -> int:
        value = self.number(node, what, low, high)
        if not value.is_integer():
            raise mistake("bad-value", f"{what} must be a whole number", node.span)
        return int(value)

    def linear(self, node: Node, quantity: Callable[[Node], str | None]) -> Linear:
        """The node as a linear sum of the parts that `quantity` gives a name to."""
        if name := quantity(node):
            return {name: Fraction(1)}
        if node.kind in ("brackets", "plus"):
            return self.linear(node[0], quantity)
        if node.kind == "negate":
            return combine([(-1, self.linear(node[0], quantity))])
        if node.kind not in ("add", "subtract", "multiply", "divide"):
            return {None: exact(self.number(node, "this"))}
        left, right = (self.linear(part, quantity) for part in node.parts)
        if node.kind in ("add", "subtract"):
            return combine([(1, left), (1 if node.kind == "add" else -1, right)])
        if node.kind == "multiply" and set(left) == {None}:
            left, right = right, left
        if set(right) != {None} or (node.kind == "divide" and not right[None]):
            hint = "quantities can only be added, and multiplied or divided by numbers"
            raise mistake("not-linear", "this is not a linear sum", node.span, hint)
        total = combine([(right[None] if node.kind == "multiply" else 1 / right[None], left)])
        if any(factor and not 1e-100 < abs(factor) < limits.MAGNITUDE for factor in total.values()):
            raise mistake("limit", "this number is too large or too small", node.span)
        return total

    def features(self, node: Node | None) -> tuple[Name, ...]:
        """A list of names that must be features."""
        found = names(node)
        self.spec.feature_uses += found
        return found


def names(node: Node | None) -> tuple[Name, ...]:
    found: dict[str, Name] = {}
    for option in node.parts if node else ():
        if option.value in found:
            raise mistake("stated-twice", f"`{option.value}` is listed twice", option.span)
        found[option.value] = Name(option.value, option.span)
    return tuple(found.values())


def members(node: Node) -> list[Node]:
    return node.parts if node.kind == "list" else [node]


def combine(parts: Iterable[tuple[Fraction | int, Linear]]) -> Linear:
    total: Linear = {}
    for factor, part in parts:
        for name, value in part.items():
            total[name] = total.get(name, Fraction(0)) + factor * value
    return total


def _number(node: Node) -> Expr:
    value = float(node.value.removesuffix("%"))
    if value > limits.MAGNITUDE:
        raise mistake("limit", "this number is too large", node.span)
    return constant(percentage(value) if node.value.endswith("%") else value)


def _folded(expr: Expr, span: Span) -> Expr:
    """Works out arithmetic on constants in fractions, so that 10% + 20% is exactly 30%."""
    if expr.op not in (*_FOLDED, "^") or any(argument.op != "number" for argument in expr.args):
        return expr
    values = [exact(float(argument.value)) for argument in expr.args]
    try:
        value = float(values[0]) ** float(values[1]) if expr.op == "^" else float(_FOLDED[expr.op](*values))
    except (ZeroDivisionError, OverflowError):
        value = None
    if not isinstance(value, float) or abs(value) > limits.MAGNITUDE:
        raise mistake("bad-value", f"`{expr}` is undefined or too large", span)
    return constant(value)


def _folded_call(call: Expr) -> Expr:
    """A function of constants is a constant, unless it is undefined."""
    if any(argument.op != "number" for argument in call.args):
        return call
    try:
        value = _FOLDED_CALLS[call.op](*(float(argument.value) for argument in call.args))
    except (ValueError, OverflowError):
        return call
    return constant(value) if abs(value) <= limits.MAGNITUDE else call


def _check_size(expr: Expr, span: Span) -> None:
    """Definitions that use each other can double an expression with every line."""
    level, parts, depth = [expr], 0, 0
    while level:
        parts, depth = parts + len(level), depth + 1
        if parts > limits.EXPRESSION_PARTS or depth > limits.NESTING + 1:
            most = f"{limits.EXPRESSION_PARTS:,} parts and {limits.NESTING} levels"
            raise mistake("limit", f"with its definitions written out, an expression may have {most}", span)
        level = [argument for part in level for argument in part.args]


def word_of(node: Node) -> str | None:
    """What an expression says, if it is one bare name."""
    return node.value if node.kind == "name" else None
