"""Reads a condition that names one line of a variable, such as `income is missing` or `income < 75`."""

from typing import cast

from riskdsl._checker.scope import Scope, members
from riskdsl._diagnostics import RiskError, mistake
from riskdsl._ir.expr import MIRRORED, Comparison, Expr, Op, column, constant
from riskdsl._ir.spec import Name
from riskdsl._syntax.tree import Node


def read_line(node: Node, scope: Scope, keyword: str) -> tuple[Name, Expr]:
    """The feature, and the condition on its name. Binding says whether the feature has such a line."""
    if node.kind == "name":
        message = f"`{node.value}` is a whole feature, and this statement also names single lines"
        raise mistake("bad-value", message, node.span, f"give it a `{keyword}` statement of its own")
    name, condition = _condition(node, scope, keyword)
    scope.spec.feature_uses.append(name)
    scope.state_once((keyword, condition), f"`{keyword}` for `{condition}`", node.span)
    return name, condition


def _condition(node: Node, scope: Scope, keyword: str) -> tuple[Name, Expr]:
    if node.kind == "brackets":
        return _condition(node[0], scope, keyword)
    if node.kind == "and":
        (name, first), (other, second) = (_condition(part, scope, keyword) for part in node.parts)
        if name.value != other.value:
            raise _no_line(node, keyword)
        return name, Expr("and", (first, second))
    if node.kind == "compare":
        subject, op, values = node[0], cast(Comparison, node[1].value), [node[2]]
        if subject.kind != "name":
            subject, op, values = node[2], cast(Comparison, MIRRORED.get(op, op)), [node[0]]
        return _test(subject, op, values, scope, keyword)
    if node.kind == "in":
        is_range = node[1].kind == "range"
        values = node[1].parts if is_range else members(node[1])
        return _test(node[0], "between" if is_range else "in", values, scope, keyword)
    if node.kind == "is_missing":
        return _test(node[0], "missing", [], scope, keyword)
    raise _no_line(node, keyword)


def _test(subject: Node, op: Op, values: list[Node], scope: Scope, keyword: str) -> tuple[Name, Expr]:
    if subject.kind != "name":
        raise _no_line(subject, keyword)
    arguments = (column(subject.value), *(constant(scope.scalar(node)) for node in values))
    return Name(subject.value, subject.span), Expr(op, arguments)


def _no_line(node: Node, keyword: str) -> RiskError:
    examples = '`x < 75`, `x >= 75 and x < 110`, `x in ("a", "b")` or `x is missing`'
    hint = f"write a line as {examples}; a name of several words needs backticks"
    if node.kind == "text":
        hint = f"a name goes in backticks, not in quotes: `{node.value}`"
    return mistake("bad-value", f"`{keyword}` takes a feature, or one of its lines", node.span, hint)
