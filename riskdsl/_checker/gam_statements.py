"""Checks the statements of the GAM dialect."""

from riskdsl._checker import forms
from riskdsl._checker.scope import Scope
from riskdsl._diagnostics import mistake
from riskdsl._ir.spec import Pair, PairSearch, Repair
from riskdsl._syntax.tree import Node


def _link(node: Node, scope: Scope) -> None:
    scope.spec.link = forms.read_form(scope, node[0], forms.LINKS, "link")


def _family(node: Node, scope: Scope) -> None:
    scope.spec.family = forms.read_form(scope, node[0], forms.FAMILIES, "family")


def _learn(node: Node, scope: Scope) -> None:
    scope.spec.learner = forms.read_form(scope, node[0], forms.LEARNERS, "learner")


def _pair(node: Node, scope: Scope) -> None:
    features = scope.features(node[0])
    if len(features) != 2:
        raise mistake("bad-value", "a pair has two features", node[0].span)
    scope.state_once(frozenset(name.value for name in features), "this pair", node.span)
    kind = forms.read_form(scope, node[1], forms.SHAPE_KINDS, "kind of pair") if node.children[1] else None
    if kind and kind.options.get("knots", 0) > 30:
        raise mistake("limit", "a pair may have at most 30 knots a side", kind.span)
    scope.spec.pairs.append(Pair(node.span, node.text, (features[0], features[1]), kind))


def _pairs(node: Node, scope: Scope) -> None:
    count = scope.whole(node[0], "the number of pairs", 0, 1_000)
    method = forms.read_form(scope, node[1], forms.PAIR_SEARCHES, "search").name if node.children[1] else "fast"
    scope.spec.pair_search = PairSearch(node.span, node.text, count, method == "greedy")


def _repair(node: Node, scope: Scope) -> None:
    action = forms.read_form(scope, node[1], forms.REPAIRS, "repair")
    ends = [float(value) for value in action.values]
    if action.name == "flatten" and (len(ends) != 2 or ends[0] >= ends[1]):
        hint = "for example: flatten(85, 120)"
        raise mistake("bad-value", "`flatten` takes the low and the high end of a range", action.span, hint)
    for name in scope.features(node[0]):
        for other in scope.spec.repairs:
            others = [float(value) for value in other.action.values]
            apart = ends and others and (ends[1] < others[0] or others[1] < ends[0])
            if other.feature.value == name.value and not apart:
                hint = f"line {other.span.line} repairs it too"
                raise mistake("stated-twice", f"two repairs of `{name.value}` overlap", name.span, hint)
        scope.spec.repairs.append(Repair(node.span, node.text, name, action))


HANDLERS = {"link": _link, "family": _family, "learn": _learn, "pair": _pair, "pairs": _pairs, "repair": _repair}
