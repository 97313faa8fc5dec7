"""Checks `label`, which names a feature, a column, a level, a code, a line, the outcome or the model."""

from riskdsl._checker.lines import read_line
from riskdsl._checker.scope import Scope
from riskdsl._diagnostics import mistake
from riskdsl._ir.expr import column, spell
from riskdsl._ir.spec import Name, Spec
from riskdsl._syntax.tree import Node


def check_label(node: Node, scope: Scope) -> None:
    spec, subject, text = scope.spec, node[0], node[1].value
    if _is_the_outcome(subject, scope):
        scope.state_once("outcome label", "the label of the outcome", subject.span)
        spec.outcome_label = Name(text, node.span)
    elif subject.kind == "name":
        name = Name(subject.value, subject.span)
        _refuse_part_of_the_outcome(name, text, spec)
        spec.feature_uses.append(name)
        scope.state_once(("label", name.value), f"the label of `{name.value}`", name.span)
        spec.labels[name] = text
    else:
        name, condition = read_line(subject, scope, "label")
        if condition.op == "==":
            spec.value_labels[name, condition.args[1].value] = text
        elif not text.strip():
            raise mistake("bad-value", "a line's label cannot be empty, since that means no reason", node[1].span)
        else:
            spec.line_labels[name, condition] = text


def _is_the_outcome(node: Node, scope: Scope) -> bool:
    """Whether the name or condition is just what `predict` states."""
    first, outcome = node, scope.spec.outcome
    while first.parts:
        first = first[0]
    if outcome is None or not (scope.is_defined(first.value) or first.value in outcome.expr.columns()):
        return False
    return scope.expression(node) == outcome.expr


def _refuse_part_of_the_outcome(name: Name, label: str, spec: Spec) -> None:
    """`label status "death"` under `predict status == 2` was most likely meant for the whole test."""
    if not spec.outcome or spec.outcome.expr.columns() != [name.value] or spec.is_read_by_a_feature(name.value):
        return
    outcome = spec.outcome.expr
    if outcome.op == "==" and outcome.args[0] == column(name.value):
        way = f"`label {outcome} {spell(label)}`"
    else:
        way = f"`let event = {outcome}`, `predict event` and `label event {spell(label)}`"
    message = f"`{name.value}` is neither a feature nor the outcome"
    raise mistake("unknown-feature", message, name.span, f"to name the outcome, write {way}")
