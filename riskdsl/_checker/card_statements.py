"""Checks constraints, objectives and settings."""

import re
from fractions import Fraction
from typing import cast, get_args

from riskdsl._checker import forms
from riskdsl._checker.decision import check_bands, check_decide, possible_risk
from riskdsl._checker.lines import read_line
from riskdsl._checker.scope import Scope, combine, members, names, word_of
from riskdsl._diagnostics import closest, did_you_mean, mistake
from riskdsl._ir import limits, spec
from riskdsl._ir.expr import MIRRORED, Expr, exact, whole_if_it_is
from riskdsl._ir.spec import CALIBRATION, COUNTS, PREDICTIVE_VALUES, RATES, SYNONYMS, Name
from riskdsl._ir.stated_points import may_name_a_shared_line
from riskdsl._syntax.tree import Node

_QUANTIFIERS = {"at most": "<=", "at least": ">=", "exactly": "=="}
_MEASURES = (*RATES, *COUNTS, *SYNONYMS)
_SHARES = (*RATES, *PREDICTIVE_VALUES)
_COMMON_SOLVERS = ("auto", "search", "lcpa", "highs", "scip", "cbc", "glpk", "gurobi", "cplex", "bonmin")
# Marks `points(a)` among the quantities of a linear sum.
_POINTS_OF = "points "


def _points(node: Node, scope: Scope) -> None:
    if node.children[1] and any(part.kind != "name" for part in node[1].parts):
        features, conditions = zip(*(read_line(part, scope, "points") for part in node[1].parts), strict=True)
        values = _point_values(node[0], scope)
        scope.spec.constraints.append(spec.LinePoints(node.span, node.text, values, features, conditions))
        return
    features = names(node.children[1])
    scope.spec.feature_uses += [name for name in features if not may_name_a_shared_line(name.value)]
    for name in features:
        scope.state_once(("points", name.value), f"`points` for `{name.value}`", name.span)
    if not features:
        scope.state_once("points", "the general range of `points`", node.span)
    is_one = node[0].kind not in ("range", "list")
    values = (_stated_points(node[0], scope),) if is_one and features else _point_values(node[0], scope)
    scope.spec.constraints.append(spec.Points(node.span, node.text, values, features))


def _stated_points(node: Node, scope: Scope) -> int:
    """A risk score's may be a published coefficient, which no solver then sees."""
    if not scope.spec.kind.has_risk_table:
        return scope.whole(node, "points", -limits.POINTS, limits.POINTS)
    return cast(int, whole_if_it_is(scope.number(node, "points", -limits.POINTS, limits.POINTS)))


def _point_values(node: Node, scope: Scope) -> tuple[int, ...]:
    if node.kind == "range":
        low, high = _range(node, scope, "points", limits.POINTS)
        return tuple(range(low, high + 1))
    return tuple(sorted({scope.whole(member, "points", -limits.POINTS, limits.POINTS) for member in members(node)}))


def _points_across(node: Node, scope: Scope) -> None:
    features = scope.features(node[1])
    for name in features:
        scope.state_once(("points", name.value), f"`points` for `{name.value}`", name.span)
    values = tuple(_stated_points(part, scope) for part in node[0].parts)
    scope.spec.constraints.append(spec.PointsAcross(node.span, node.text, values, features))


def _points_from(node: Node, scope: Scope) -> None:
    scope.state_once("points from", "`points from`", node.span)
    scope.spec.points_from = spec.PointsFrom(node.span, node.text, scope.whole(node[0], "points", 0, limits.POINTS))


def _intercept(node: Node, scope: Scope) -> None:
    low: float
    high: float
    if node[0].kind != "range" and scope.spec.kind.has_risk_table:
        low = high = scope.number(node[0], "the intercept", -limits.INTERCEPT, limits.INTERCEPT)
    else:
        low, high = _range(node[0], scope, "the intercept", limits.INTERCEPT)
    scope.spec.constraints.append(spec.Intercept(node.span, node.text, low, high))


def _range(node: Node, scope: Scope, what: str, most: int) -> tuple[int, int]:
    ends = [scope.whole(end, what, -most, most) for end in (node.parts if node.kind == "range" else [node])]
    if ends[0] > ends[-1]:
        raise mistake("bad-value", "this range is empty", node.span, f"write `{ends[1]}..{ends[0]}`")
    return ends[0], ends[-1]


def _use_count(node: Node, scope: Scope) -> None:
    op, count = _QUANTIFIERS[node[0].value], scope.whole(node[1], "the count", 0, limits.TERMS)
    features = scope.features(node.children[3])
    by_term = node[2].value.startswith("term")
    if by_term and scope.spec.header and not scope.spec.kind.is_card:
        raise mistake(
            "wrong-kind", "a gam has no terms to count", node.span, f"write `use {node[0].value} {count} features`"
        )
    key = ("use", op, by_term, frozenset(name.value for name in features))
    scope.state_once(key, f"`use {node[0].value}`", node.span)
    scope.spec.constraints.append(
        spec.Size(node.span, node.text, op, Fraction(count), "term" if by_term else "feature", features)
    )


def _use(node: Node, scope: Scope) -> None:
    features, triggers = (scope.features(child) for child in node.children)
    scope.spec.constraints.append(spec.Use(node.span, node.text, features, triggers))


def _sign(node: Node, scope: Scope) -> None:
    direction = _direction(node[0], {"positive": 1, "negative": -1})
    scope.spec.constraints.append(spec.Sign(node.span, node.text, direction, scope.features(node[1])))


def _directed(node: Node, scope: Scope, direction: int, may_turn: bool = False) -> None:
    if is_general := node[1].kind == "every":
        scope.state_once("monotone", "a direction or shape for `all`", node.span)
    features = () if is_general else scope.features(node[1])
    scope.spec.constraints.append(spec.Monotone(node.span, node.text, direction, features, may_turn))


def _monotone(node: Node, scope: Scope) -> None:
    _directed(node, scope, _direction(node[0], {"increasing": 1, "decreasing": -1, "auto": 0}))


def _shape(node: Node, scope: Scope) -> None:
    curve, curves = node[0].value, get_args(spec.Curve)
    if curve == "auto":
        _directed(node, scope, 0, may_turn=True)
        return
    if curve not in curves:
        hint = did_you_mean(curve, (*curves, "auto")) or "for one direction, use `monotone`"
        raise mistake("unknown-name", f"there is no shape `{curve}`", node[0].span, hint)
    if node[1].kind == "every":
        raise mistake("bad-value", f"`shape {curve}` takes features by name", node[1].span, "or write `shape auto all`")
    statement = spec.Shaped(node.span, node.text, cast(spec.Curve, curve), scope.features(node[1]))
    if statement.bends_throughout and scope.spec.header and scope.spec.kind.is_card:
        hint = "it belongs in a `gam`; a card takes `shape valley` and `shape peak`"
        raise mistake("wrong-kind", f"a {scope.spec.kind} cannot honour `shape {curve}`", node.span, hint)
    for name in statement.features:
        scope.state_once(("shape", name.value), f"the shape of `{name.value}`", name.span)
    scope.spec.constraints.append(statement)


def _direction(node: Node, words: dict[str, int]) -> int:
    if node.value not in words:
        expected = " or ".join(f"`{word}`" for word in words)
        raise mistake("unknown-name", f"expected {expected}", node.span, did_you_mean(node.value, words))
    return words[node.value]


def _reference(node: Node, scope: Scope) -> None:
    expr = None if word_of(node[0]) == "auto" else scope.expression(node[0])
    if expr and not expr.columns():
        raise mistake("type", f"`{expr}` reads no column", node[0].span, "name a column of risks, or write `auto`")
    scope.spec.reference = spec.StatedReference(node.span, node.text, expr)


def _penalty(node: Node, scope: Scope) -> None:
    scope.spec.penalty = scope.number(node[0], "the penalty", 0, 1e9)


def _scale(node: Node, scope: Scope) -> None:
    if node.children[1]:
        scope.spec.scaling = spec.Scaling(
            scope.number(node[0], "the score", -limits.INTERCEPT, limits.INTERCEPT),
            scope.number(node[1], "the odds", 1e-6, 1e6),
            scope.number(node[2], "the points that double the odds", 1, limits.DOUBLING),
        )
        scope.spec.scale = scope.spec.scaling.factor
    elif node[0].kind == "call" and node[0][0].value == "auto":
        scope.spec.scale = None
        if forms.read_arguments(scope, "auto", node[0], forms.AUTO_SCALE).options.get("shrink"):
            scope.spec.shrink = spec.Statement(node.span, node.text)
    else:
        scope.spec.scale = None if word_of(node[0]) == "auto" else scope.number(node[0], "the scale", 0.001, 1e6)


def _risks(node: Node, scope: Scope) -> None:
    by_score: dict[int, float] = {}
    for entry in node.parts:
        low, high = _range(entry[0], scope, "a score", limits.POINTS)
        if twice := [score for score in range(low, high + 1) if score in by_score]:
            raise mistake("stated-twice", f"the score {twice[0]} already has a risk", entry.span)
        by_score |= dict.fromkeys(range(low, high + 1), scope.number(entry[1], "a risk", 0, 1))
    scope.spec.risks = spec.Risks(node.span, node.text, dict(sorted(by_score.items())))


def _baseline(node: Node, scope: Scope) -> None:
    risks = [scope.number(part, "a risk", 0, 1) for part in node[0].parts]
    if risks != sorted(risks) or not 0 < risks[0] <= risks[-1] < 1:
        hint = "these are risks: for a baseline survival of 0.975, write `baseline 1 - 0.975`"
        raise mistake("bad-value", "the risks must lie between 0% and 100%, and rise with time", node[0].span, hint)
    scope.spec.baseline = spec.Baseline(node.span, node.text, tuple(risks))


def _solve(node: Node, scope: Scope) -> None:
    name = node[0][0]
    # Only Pyomo knows every solver's name, so a name is refused here only as a near miss.
    guess = closest(name.value, _COMMON_SOLVERS)
    if (
        guess
        and guess not in name.value
        and abs(len(guess) - len(name.value)) <= 1
        and name.value[0].lower() == guess[0]
    ):
        raise mistake("unknown-name", f"there is no solver `{name.value}`", name.span, f"did you mean `{guess}`?")
    scope.spec.solve = forms.read_arguments(scope, name.value, node[0], forms.SOLVER)


def _chosen(node: Node, scope: Scope) -> None:
    if not re.fullmatch("[0-9a-f]{8,64}", node[0].value):
        raise mistake("bad-value", "this is not the start of a table's SHA-256", node[0].span, "`--to risk` writes it")
    scope.spec.chosen_on.append(Name(node[0].value, node.span))


def _measure(node: Node, allowed: tuple[str, ...]) -> str:
    if node.value not in allowed:
        if node.value in (*PREDICTIVE_VALUES, CALIBRATION):
            places = "`fair`" if node.value == CALIBRATION else "`require` and `fair`"
            raise mistake("unknown-name", f"`{node.value}` can be used in {places} only", node.span)
        hint = did_you_mean(node.value, allowed)
        raise mistake("unknown-name", f"there is no rate or count `{node.value}`", node.span, hint)
    return SYNONYMS.get(node.value, node.value)


def _quantity(node: Node, scope: Scope, allowed: tuple[str, ...]) -> str | None:
    is_constant = scope.is_defined(node.value) and node.value not in allowed
    return _measure(node, allowed) if node.kind == "name" and not is_constant else None


def _goal(node: Node, scope: Scope) -> None:
    total = scope.linear(node[1], lambda part: _quantity(part, scope, _MEASURES))
    factors = {name: factor for name, factor in total.items() if name and factor}
    if not factors:
        raise mistake("bad-value", "the objective holds no rate or count", node[1].span, "try `minimize error`")
    offset = total.get(None, Fraction(0))
    scope.spec.goal = spec.Goal(node.span, node.text, factors, offset, node[0].value == "maximize")


def _require(node: Node, scope: Scope) -> None:
    test = node[0]
    if test.kind != "compare" or test[1].value not in MIRRORED:
        hint = "write one comparison a line, such as `require fpr <= 20%`"
        raise mistake("bad-value", "`require` takes one of `<`, `<=`, `==`, `>=`, `>`", test.span, hint)
    mentioned: dict[str, Name] = {}

    def quantity(part: Node) -> str | None:
        if part.kind != "call" or part[0].value != "points":
            return _quantity(part, scope, (*_MEASURES, *PREDICTIVE_VALUES, "risk"))
        if [word.kind for word in part[1].parts] != ["name"]:
            raise mistake("bad-value", "`points` takes one feature's name", part.span)
        (name,) = scope.features(part[1])
        mentioned[_POINTS_OF + name.value] = name
        return _POINTS_OF + name.value

    total = combine([(1, scope.linear(test[0], quantity)), (-1, scope.linear(test[2], quantity))])
    factors = {name: factor for name, factor in total.items() if name and factor}
    op, limit = test[1].value, -total.get(None, Fraction(0))
    if not factors:
        raise mistake("bad-value", "this holds no rate, count, risk or points", test.span)
    if len(factors) == 1:
        ((name, factor),) = factors.items()
        factors, op, limit = {name: Fraction(1)}, op if factor > 0 else MIRRORED[op], limit / factor
    if node.children[-1] and (len(factors) > 1 or op == "==" or next(iter(factors)) not in _SHARES):
        raise mistake("bad-value", "confidence goes with one rate, held above or below a number", node[2].span)
    if scope.spec.header and not scope.spec.kind.is_card and (mentioned or "risk" in factors):
        raise mistake("wrong-kind", "a gam can honour `require` on rates and counts only", node.span)
    if not mentioned:
        scope.spec.constraints.append(_rate_or_risk(node, scope, factors, op, limit))
    elif not set(factors) <= set(mentioned) or node.children[1]:
        raise mistake("not-linear", "points can be compared with points and numbers only, without `when`", node.span)
    else:
        features = tuple(mentioned[name] for name in factors)
        scope.spec.constraints.append(
            spec.PointsRelation(node.span, node.text, features, tuple(factors.values()), op, limit)
        )


def _rate_or_risk(node: Node, scope: Scope, factors: dict[str, Fraction], op: str, limit: Fraction) -> spec.Constraint:
    test, first = node[0], next(iter(factors))
    if len(factors) > 1 and (alone := sorted({*PREDICTIVE_VALUES, "risk"} & set(factors))):
        raise mistake("not-linear", f"`{alone[0]}` can be compared with a number only", test.span)
    if len(factors) == 1 and first not in COUNTS and not 0 <= limit <= 1:
        hint = f"did you mean {float(limit):g}%?" if 1 < limit <= 100 else None
        raise mistake("bad-value", f"`{first}` lies between 0% and 100%", test.span, hint)
    if first != "risk":
        return spec.RateLimit(node.span, node.text, factors, op, limit, _when(node, scope), _confidence(node, scope))
    if not scope.spec.kind.has_risk_table:
        raise mistake("wrong-kind", "a decision rule has no risk", test.span, "it belongs in a `risk score`")
    if op == "==":
        raise mistake("bad-value", "a risk can be held above or below a value", test.span, "use `>=` or `<=`")
    return spec.RiskLimit(node.span, node.text, op, possible_risk(limit, test), _when(node, scope))


def _when(node: Node, scope: Scope) -> Expr | None:
    condition = node.children[-2]
    return scope.condition(condition) if condition else None


def _confidence(node: Node, scope: Scope) -> float | None:
    stated = node.children[-1]
    return scope.number(stated[0], "the confidence", 0.5, 0.999999) if stated else None


def _fair(node: Node, scope: Scope) -> None:
    allowed = (*_MEASURES, *PREDICTIVE_VALUES, CALIBRATION)
    measures = tuple(dict.fromkeys(_measure(part, allowed) for part in node[0].parts))
    by_ratio = node[2].value == "ratio"
    is_share = by_ratio or any(measure not in COUNTS for measure in measures)
    if CALIBRATION in measures and scope.spec.kind.only_decides:
        raise mistake("wrong-kind", "a decision rule has no risk", node.span, "it belongs in a `risk score` or a `gam`")
    if CALIBRATION in measures and by_ratio:
        raise mistake("bad-value", "calibration is a difference, so it has no ratio", node[2].span, "use `within`")
    limit = exact(scope.number(node[3], f"the value of `{node[2].value}`", 0, 1 if is_share else limits.MAGNITUDE))
    if (confidence := _confidence(node, scope)) and not set(measures) <= set(_SHARES):
        raise mistake("bad-value", "confidence goes with rates, not with counts or calibration", node.span)
    across, when = tuple(dict.fromkeys(map(scope.expression, node[1].parts))), _when(node, scope)
    scope.spec.constraints.append(spec.Fair(node.span, node.text, measures, across, by_ratio, limit, when, confidence))


HANDLERS = {
    "points": _points,
    "points_across": _points_across,
    "points_from": _points_from,
    "shape": _shape,
    "bands": check_bands,
    "intercept": _intercept,
    "use_count": _use_count,
    "use": _use,
    "sign": _sign,
    "monotone": _monotone,
    "penalty": _penalty,
    "reference": _reference,
    "scale": _scale,
    "risks": _risks,
    "baseline": _baseline,
    "solve": _solve,
    "chosen": _chosen,
    "goal": _goal,
    "decide": check_decide,
    "require": _require,
    "fair": _fair,
}
