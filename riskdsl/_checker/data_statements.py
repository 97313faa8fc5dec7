"""Checks the statements that every kind of model shares: data, definitions and features."""

from itertools import cycle
from typing import cast

from riskdsl._checker import forms
from riskdsl._checker.labels import check_label
from riskdsl._checker.scope import Scope, names
from riskdsl._diagnostics import mistake
from riskdsl._ir import limits
from riskdsl._ir.expr import Expr, Scalar, spell
from riskdsl._ir.spec import AllFeatures, DeclaredFeature, Form, Horizons, Impute, Located, Name, ReadOptions, Statement
from riskdsl._syntax.tree import Node


def _data(node: Node, scope: Scope) -> None:
    options = ReadOptions(**forms.read_arguments(scope, "data", node, forms.DATA).options)
    if options.thousands == (options.decimal or "."):
        raise mistake("bad-value", "`thousands` and `decimal` must differ", node.span, 'add `decimal = ","`')
    scope.spec.data, scope.spec.read_options = Name(node[0].value, node[0].span), options


def _rows(node: Node, scope: Scope) -> None:
    scope.spec.rows = Located(scope.condition(node[0]), node[0].span)


def _predict(node: Node, scope: Scope) -> None:
    scope.spec.outcome = Located(_reading_columns(node[0], scope), node[0].span)
    if not node.children[1]:
        return
    if scope.spec.kind.only_decides:
        hint = "use a `risk score`, or predict a condition, such as that the grade is the worst"
        raise mistake("wrong-kind", "a decision rule says yes or no, so it cannot predict grades", node[1].span, hint)
    forms.read_form(scope, node[1], {"ordered": forms.KINDS["ordered"]}, "kind of outcome")
    scope.spec.grades = grades = _kind(node[1], scope)
    if grades and len(grades.values) > limits.GRADES:
        hint = "merge some, or fit a `gam` to the amount"
        raise mistake("limit", f"an outcome may have at most {limits.GRADES} grades", grades.span, hint)


def _competing(node: Node, scope: Scope) -> None:
    if node[0].kind == "truth" and node[0].value == "false":
        scope.spec.nothing_competes = Statement(node.span, node.text)
        return
    _reading_columns(node[0], scope)
    scope.spec.competing = Located(scope.condition(node[0]), node[0].span)


def _time(node: Node, scope: Scope) -> None:
    scope.spec.time = Located(_reading_columns(node[0], scope), node[0].span)


def _horizon(node: Node, scope: Scope) -> None:
    times = [scope.number(part, "a horizon", 0) for part in node[0].parts]
    if times != sorted(set(times)) or not times[0]:
        raise mistake("bad-value", "horizons must be above 0, and rise", node[0].span, "such as `horizon 365, 1826`")
    if len(times) > limits.HORIZONS:
        raise mistake("limit", f"a model may have at most {limits.HORIZONS} horizons", node[0].span)
    scope.spec.horizons = Horizons(node.span, node.text, tuple(times))


def _exposure(node: Node, scope: Scope) -> None:
    scope.spec.exposure = Located(_reading_columns(node[0], scope), node[0].span)


def _cluster(node: Node, scope: Scope) -> None:
    scope.spec.cluster = Located(_reading_columns(node[0], scope), node[0].span)


def _weight(node: Node, scope: Scope) -> None:
    scope.spec.weight = Located(scope.expression(node[0]), node[0].span)


def _reading_columns(node: Node, scope: Scope) -> Expr:
    expr = scope.expression(node)
    if not expr.columns():
        hint = "a column's name goes in backticks, not in quotes" if expr.op == "text" else None
        raise mistake("type", f"`{expr}` reads no column", node.span, hint)
    return expr


def _let(node: Node, scope: Scope) -> None:
    scope.spec.definitions[Name(node[0].value, node[0].span)] = scope.expression(node[0])


def _missing(node: Node, scope: Scope) -> None:
    columns = names(node.children[1])
    for name in columns:
        if scope.is_defined(name.value):
            hint = "name the columns that it reads"
            raise mistake("type", f"`missing` applies to columns, and `{name.value}` is defined", name.span, hint)
    scope.spec.column_uses += columns
    scope.spec.missing.append((tuple(map(scope.scalar, node[0].parts)), columns))


def _fill(node: Node, scope: Scope) -> None:
    median = node[0].kind == "name" and node[0].value == "median" and not scope.is_defined("median")
    value = None if median else scope.constant(node[0])
    for name in _prepared(node[1], scope, "fill"):
        scope.spec.fills[name] = value


def _impute(node: Node, scope: Scope) -> None:
    scope.spec.impute = Impute(node.span, node.text, scope.whole(node[0], "the number of copies", 1, limits.COPIES))


def _special(node: Node, scope: Scope) -> None:
    codes = tuple(sorted({scope.number(part, "a special code") for part in node[0].parts}))
    if node[1].kind == "every":
        scope.state_once("special", "`special ... for all`", node.span)
        scope.spec.general_specials = codes
        return
    for name in _prepared(node[1], scope, "special"):
        scope.spec.specials[name] = codes


def _prepared(node: Node, scope: Scope, keyword: str) -> tuple[Name, ...]:
    for part in node.parts:
        scope.state_once((keyword, part.value), f"`{keyword}` for `{part.value}`", part.span)
        scope.expression(part)
    return names(node)


def _feature(node: Node, scope: Scope) -> None:
    kind = _kind(node.children[-1], scope)
    for part in node[0].parts:
        with scope.findings.catching():
            _declare(part, kind, scope)


def _defined_feature(node: Node, scope: Scope) -> None:
    _let(node, scope)
    _declare(node[0], _kind(node.children[-1], scope), scope)


def _declare(node: Node, kind: Form | None, scope: Scope) -> None:
    scope.state_once(("feature", node.value), f"the feature `{node.value}`", node.span)
    scope.spec.features.append(DeclaredFeature(Name(node.value, node.span), _reading_columns(node, scope), kind))


def _all_features(node: Node, scope: Scope) -> None:
    excepted = names(node.children[0])
    scope.spec.column_uses += excepted
    scope.spec.all_features = AllFeatures(node.span, excepted, _kind(node.children[1], scope))


def _kind(node: Node | None, scope: Scope) -> Form | None:
    if node is None:
        return None
    kind = forms.read_form(scope, node, forms.KINDS, "kind of feature")
    if kind.name == "groups":
        kind = _as_categories(kind)
    if kind.name in forms.SHAPE_KINDS and scope.spec.header and scope.spec.kind.is_card:
        hint = "a card takes `thresholds`, `bins` or `number`; shapes belong in a `gam`"
        raise mistake("wrong-kind", f"a {scope.spec.kind} cannot honour `{kind.name}`", node.span, hint)
    if len(kind.values) > limits.THRESHOLDS:
        raise mistake("limit", f"a feature may list at most {limits.THRESHOLDS:,} values", node.span)
    tests = kind.options.get("test", ("",))
    if len(tests) not in (1, len(kind.values)) or len({test[:1] for test in tests}) > 1:
        message = "`test` takes one comparison, or one for each listed cut, all facing the same way"
        raise mistake("bad-value", message, node.span, 'such as `thresholds(0, 5, test = (">", ">="))`')
    listed = list(zip(kind.values, cycle(tests)))
    if repeated := [value for value, test in listed if listed.count((value, test)) > 1]:
        raise mistake("stated-twice", f"{spell(repeated[0])} is listed twice", node.span)
    if kind.name == "ordered" and len(kind.values) < 2:
        hint = 'list them from lowest to highest: ordered("I", "II", "III")'
        raise mistake("bad-value", "`ordered` needs at least two levels", node.span, hint)
    for option in ("max", "least"):
        if kind.values and option in kind.options:
            message = f"`{option}` is for automatic {kind.name}"
            raise mistake("bad-value", message, node.span, f"drop `{option}` or the list")
    if kind.name == "bins" and list(kind.values) != sorted(map(float, kind.values)):
        raise mistake("bad-value", "the cuts of `bins` must rise", node.span, "list them from lowest to highest")
    return kind


def _as_categories(kind: Form) -> Form:
    """`groups` lists the levels of `categories`, and pools them."""
    groups = cast(tuple[tuple[Scalar, ...], ...], kind.values)
    if not groups:
        hint = 'put each group in brackets: groups(("owner", "parents"), ("rent", "other"))'
        raise mistake("bad-value", "`groups` needs the levels of each group", kind.span, hint)
    return Form("categories", kind.span, tuple(level for group in groups for level in group), {"groups": groups})


def _seed(node: Node, scope: Scope) -> None:
    scope.spec.seed = scope.whole(node[0], "the seed", 0, 2**31 - 1)


HANDLERS = {
    "data": _data,
    "rows": _rows,
    "predict": _predict,
    "cluster": _cluster,
    "time": _time,
    "competing": _competing,
    "horizon": _horizon,
    "exposure": _exposure,
    "weight": _weight,
    "let": _let,
    "missing": _missing,
    "fill": _fill,
    "impute": _impute,
    "special": _special,
    "label": check_label,
    "feature": _feature,
    "defined_feature": _defined_feature,
    "all_features": _all_features,
    "seed": _seed,
}
