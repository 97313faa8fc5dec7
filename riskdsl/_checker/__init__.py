"""From a syntax tree to a `Spec`: names, types and options. Needs no data."""

from collections.abc import Callable, Mapping

from riskdsl._checker import card_statements, data_statements, gam_statements, whole_model
from riskdsl._checker.scope import Scope
from riskdsl._diagnostics import Findings, located_in, mistake
from riskdsl._ir.expr import Expr
from riskdsl._ir.model_kind import Kind
from riskdsl._ir.spec import Spec
from riskdsl._syntax.parser import parse_expression, parse_model
from riskdsl._syntax.tree import Node

_HANDLERS: dict[str, Callable[[Node, Scope], None]] = {
    **data_statements.HANDLERS,
    **card_statements.HANDLERS,
    **gam_statements.HANDLERS,
}
_IS_HONOURED_BY: dict[str, Callable[[Kind], bool]] = {
    **dict.fromkeys(("points", "points_across", "points_from"), lambda kind: kind.is_card),
    **dict.fromkeys(("intercept", "penalty", "solve", "chosen"), lambda kind: kind.is_card),
    **dict.fromkeys((*gam_statements.HANDLERS, "exposure"), lambda kind: not kind.is_card),
    **dict.fromkeys(("scale", "risks", "baseline", "reference"), lambda kind: kind.has_risk_table),
    **dict.fromkeys(("decide", "bands", "time", "competing", "horizon"), lambda kind: not kind.only_decides),
    "goal": lambda kind: kind.only_decides,
}
_STATED_ONCE = frozenset(
    {"data", "rows", "predict", "weight", "all_features", "intercept", "penalty", "scale", "risks", "goal"}
    | {"cluster", "time", "horizon", "exposure", "decide", "bands", "solve", "seed", "link", "family", "learn", "pairs"}
    | {"competing", "reference", "baseline", "impute"}
)


def check_model(
    text: str, findings: Findings, overrides: Mapping[str, str] | None = None, needs_outcome: bool = True
) -> Spec:
    """The spec, as far as it is sound; `findings` gets every mistake."""
    statements = parse_model(text, findings).parts
    scope = Scope(Spec(text, dict(overrides or {})), statements, findings)
    kind_is_known = _read_header(statements, scope)
    # What a label names depends on the other statements, and which way a score runs on the scale.
    for node in sorted(statements, key=lambda node: node.kind in ("label", "bands", "decide")):
        if node.kind in ("header", "broken"):
            continue
        with findings.catching(node.span):
            if kind_is_known:
                _refuse_if_foreign(node, scope.spec.kind)
            if node.kind in _STATED_ONCE:
                scope.state_once(node.kind, f"`{node.text.split()[0]}`", node.span)
            _HANDLERS[node.kind](node, scope)
    whole_model.check(scope, statements, needs_outcome, kind_is_known)
    return scope.spec


def check_expression(text: str, spec: Spec) -> Expr:
    """An expression from outside the model's text, which may use the model's definitions."""
    statements = parse_model(spec.source, Findings()).parts
    with located_in(text, "<expression>"):
        return Scope(Spec(text, spec.overrides), statements, Findings()).expression(parse_expression(text))


def _read_header(statements: list[Node], scope: Scope) -> bool:
    headers = [node for node in statements if node.kind == "header"]
    hint = "start with one of " + ", ".join(f"`{kind} NAME`" for kind in Kind)
    if not headers:
        if not statements or statements[0].kind != "broken":
            message = "the model has no header" if statements else "the model is empty"
            scope.findings.error("header", message, statements[0].span if statements else None, hint)
        return False
    first = headers[0]
    if statements[0] is not first and statements[0].kind != "broken":
        scope.findings.error("header", "the header must come first", first.span, "move it to the top")
    for extra in headers[1:]:
        scope.findings.error("header", "a file holds one model", extra.span, "move this one to its own file")
    scope.spec.kind, scope.spec.name, scope.spec.header = Kind(first[0].value), first[1].value, first.span
    return True


def _refuse_if_foreign(node: Node, kind: Kind) -> None:
    allowed = list(filter(_IS_HONOURED_BY.get(node.kind, lambda _: True), Kind))
    if kind not in allowed:
        raise mistake(
            "wrong-kind",
            f"a {kind} cannot honour `{node.text.split()[0]}`",
            node.span,
            "it belongs in " + " or ".join(f"a `{kind}`" for kind in allowed),
        )
