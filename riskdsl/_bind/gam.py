"""Lowers a bound GAM to its plan."""

import math
from typing import Any, assert_never, cast

from riskdsl._bind.axes import axes_of
from riskdsl._bind.card import limits_on_rows
from riskdsl._bind.features import Learned
from riskdsl._bind.training import Prepared
from riskdsl._diagnostics import Findings
from riskdsl._ir.plan import (
    MOST_PAIR_CELLS,
    Learner,
    Method,
    PairSearchPlan,
    Plan,
    RepairPlan,
    ShapePlan,
    Side,
)
from riskdsl._ir.spec import Fair, FeatureKind, Form, Monotone, RateLimit, Shaped, Sign

_BAGS = 16
_KNOTS, _PAIR_KNOTS = 16, 5
_MOST_COEFFICIENTS = 6_000
# The steps of a blend supply the detail, so its splines can be coarse and quick.
_BLEND_KNOTS = 8
# Beyond these, least squares would take longer than boosting, and on so many rows it adds next to nothing.
_MOST_BLEND_COEFFICIENTS = 1_500
_MOST_BLEND_ROWS = 50_000
# A pass over this many rows costs about as much as one more tree on a histogram.
_ROWS_A_TREE = 30_000


def build_plan(prepared: Prepared, findings: Findings) -> Plan:
    spec, family = prepared.spec, prepared.family
    on_decisions = [stated for stated in spec.constraints if isinstance(stated, RateLimit | Fair)]
    stated_decision = None if spec.decide and spec.decide.is_implied else spec.decide
    for statement, use in (
        *((stated, "to decide by") for stated in (stated_decision, *on_decisions)),
        (spec.bands, "to put in bands"),
    ):
        if statement and not family.gives_risk:
            message = f"under `link {family.link}` there is no risk {use}"
            findings.error("wrong-kind", message, statement.span, "it needs `link logit`")
    if on_decisions and family.gives_risk:
        limits_on_rows(prepared, findings)  # for its warnings and errors, which `check` should give
    learned = sorted(prepared.learned, key=lambda declared: declared.feature.name)
    sides = {declared.feature.name: _side(declared, prepared, findings) for declared in learned}
    name = spec.learner.name if spec.learner else "boosting"
    trees = min(24, 1 + prepared.fitted.rows.size // _ROWS_A_TREE) if name == "boosting" else 1
    default_pair = "spline" if name == "least_squares" else "trees"
    shapes = tuple(
        ShapePlan((declared.feature.name,), _method(declared.kind, name, trees, False)) for declared in learned
    )
    pairs = []
    for pair in spec.pairs:
        features = tuple(sorted(feature.value for feature in pair.features))
        pairs.append(ShapePlan(features, _method(pair.kind or Form(default_pair, pair.span), name, trees, True)))
        if math.prod(sides[feature].pair_axis.size for feature in features) > MOST_PAIR_CELLS:
            findings.error("limit", f"a pair may have at most {MOST_PAIR_CELLS:,} cells", pair.span, "group the levels")
    search = None
    if (wanted := spec.pair_search) and wanted.count:
        method = _method(Form(default_pair, wanted.span), name, trees, True)
        search = PairSearchPlan(wanted.count, "greedy" if wanted.greedy else "fast", method)
        if wanted.count > (possible := math.comb(sum(not side.curve for side in sides.values()), 2) - len(pairs)):
            findings.warn("few-pairs", f"the features make only {possible} pairs to choose from", wanted.span)
    size = sum(_coefficients(shape.method, sides[shape.name]) for shape in shapes)
    if spec.learner and name == "least_squares" and size > _MOST_COEFFICIENTS:
        message = f"least squares takes at most {_MOST_COEFFICIENTS:,} coefficients, and this model has {size:,}"
        findings.error("limit", message, spec.learner.span, "use `learn boosting`")
    findings.raise_if_failed()
    methods = [part.method for part in (*shapes, *pairs)] + ([search.method] if search else [])
    repairs = tuple(
        RepairPlan(repair.span.line, repair.text, repair.feature.value, cast(Any, tuple(repair.action.values) or None))
        for repair in sorted(spec.repairs, key=lambda stated: stated.feature.value)
    )
    learner = _learner(name, spec.learner.options if spec.learner else {}, methods, bool(pairs or search))
    return Plan(
        family.link,
        family,
        spec.seed,
        learner,
        sides,
        shapes,
        tuple(sorted(pairs, key=lambda shape: shape.name)),
        search,
        repairs,
        _blend(prepared, shapes, sides),
    )


def _coefficients(method: Method, side: Side) -> int:
    """About how many least squares fits."""
    return min(method.knots + 2, side.axis.size) if method.knots else side.axis.size


def _blend(prepared: Prepared, shapes: tuple[ShapePlan, ...], sides: dict[str, Side]) -> Method | None:
    """For a GAM that leaves its learner and some shape unnamed, and asks for no trees."""
    spec, spline = prepared.spec, Method("spline", knots=_BLEND_KNOTS)
    kinds = [declared.kind for declared in (*spec.features, spec.all_features) if declared]
    if spec.learner or all(kinds) or any(kind and kind.name == "trees" for kind in kinds):
        return None
    size = sum(
        _coefficients(spline if shape.method.kind == "trees" else shape.method, sides[shape.name]) for shape in shapes
    )
    return spline if size <= _MOST_BLEND_COEFFICIENTS and prepared.fitted.rows.size <= _MOST_BLEND_ROWS else None


def _side(learned: Learned, prepared: Prepared, findings: Findings) -> Side:
    feature, directions, curve = learned.feature, set[int](), None
    sharing = [
        other.feature.name for other in prepared.learned
        if other is not learned and set(other.feature.expr.columns()) & set(feature.expr.columns())
    ]  # fmt: skip
    turns = [turn for stated in prepared.constraints if isinstance(stated, Monotone) for turn in stated.turns]
    for statement in (
        stated for stated in (*prepared.constraints, *turns) if isinstance(stated, Sign | Monotone | Shaped)
    ):
        for name in (name for name in statement.features if name.value == feature.name):
            if isinstance(statement, Shaped):
                curve = statement.curve
            else:
                directions.update(statement.directions_of(feature.name))
            if sharing and not isinstance(statement, Sign):
                message = f"`{sharing[0]}` reads the same column as `{feature.name}`, and could undo this"
                hint = "keep one of the two" + (
                    ", or use `sign` for this shape alone" if isinstance(statement, Monotone) else ""
                )
                findings.error("entangled", message, name.span, hint)
    axes = axes_of(learned, prepared.fitted)
    return Side(feature, *axes, may_rise=-1 not in directions, may_fall=1 not in directions, curve=curve)


def _method(kind: Form, learner: str, trees: int, is_pair: bool) -> Method:
    name, options = cast(FeatureKind, kind.name), kind.options
    match name:
        case "binary" | "categories" | "ordered" | "thresholds" | "bins":
            return Method("levels")
        case "number":
            return Method("line")
        case "spline":
            knots = options.get("knots", _PAIR_KNOTS if is_pair else _KNOTS)
            return Method("spline", knots=knots, penalty=options.get("penalty"))
        case "trees":
            leaves, rounds = (4 if is_pair else 2, trees) if learner == "boosting" else (4, 20) if is_pair else (8, 1)
            return Method(
                name, options.get("leaves", leaves), options.get("bags", _BAGS), options.get("rounds", rounds)
            )
        case _:
            assert_never(name)


def _learner(name: str, options: dict[str, Any], methods: list[Method], has_pairs: bool) -> Learner:
    bags = max(method.bags for method in methods)
    if name == "boosting":
        rate, holdout = options.get("rate", 0.3), options.get("holdout", 0.15)
        trees = max(1, *(method.rounds for method in methods))
        # Averaging the bags removes noise, so their mean is at its best later than any one bag.
        # Where pairs follow, they go on from the single shapes instead.
        overrun = 1.3 if bags != 1 and not has_pairs else 1.0
        rounds = options.get("rounds", max(300, 5000 // trees) if holdout else 200)
        return Learner("boosting", rounds, rate, holdout, max(5, round(15 / rate / trees)), overrun, bags or _BAGS)
    if name == "backfitting":
        return Learner("backfitting", options.get("rounds", 50 if bags else 10_000), bags=bags or 1)
    return Learner("least_squares", 100)
