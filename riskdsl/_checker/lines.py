"""Reads a condition that names one line of a variable, such as `income is missing`."""

from riskdsl._checker.scope import Scope
from riskdsl._diagnostics import mistake
from riskdsl._ir.expr import Expr, column, constant
from riskdsl._ir.spec import Name
from riskdsl._syntax.tree import Node


def read_line(node: Node, scope: Scope, keyword: str) -> tuple[Name, Expr]:
    """The feature, and the condition on its name. Binding says whether the feature has such a line."""
    if node.kind == "brackets":
        return read_line(node[0], scope, keyword)
    if node.kind == "name":
        message = f"`{node.value}` is a whole feature, and this statement also names single lines"
        raise mistake("bad-value", message, node.span, f"give it a `{keyword}` statement of its own")
    is_equality = node.kind == "compare" and node[1].value == "=="
    if not (is_equality or node.kind == "is_missing") or node[0].kind != "name":
        message = f"`{keyword}` takes features, or the line of a missing value or a special code"
        hint = "write `x is missing` or `x == -7`; `across` fixes bins, and a name of several words needs backticks"
        raise mistake("bad-value", message, node.span, hint)
    name = Name(node[0].value, node[0].span)
    if is_equality:
        condition = Expr("==", (column(name.value), constant(scope.scalar(node[2]))))
    else:
        condition = Expr("missing", (column(name.value),))
    scope.spec.feature_uses.append(name)
    scope.state_once((keyword, condition), f"`{keyword}` for `{condition}`", node.span)
    return name, condition
