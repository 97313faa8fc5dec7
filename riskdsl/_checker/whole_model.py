"""Checks that need several statements at once."""

from dataclasses import replace
from itertools import filterfalse
from typing import NamedTuple

from riskdsl._checker import published
from riskdsl._checker.decision import implied_decision
from riskdsl._checker.scope import Scope
from riskdsl._ir.kinds import hint_for_unknown_feature, refuse_misfits
from riskdsl._ir.spec import (
    CALIBRATION,
    Constraint,
    Fair,
    Intercept,
    LinePoints,
    Points,
    PointsAcross,
    PointsRelation,
    RateLimit,
    RiskLimit,
    Size,
)
from riskdsl._ir.stated_points import needs_no_data
from riskdsl._syntax.tree import Node


class _Reasons(NamedTuple):
    counts: str
    intercept: str
    odds: str
    link: str


_UNDER_TIME = _Reasons(
    "it counts events, and whether a row that left early had one is not known",
    "the baseline hazard takes its place; for a formula that is centred at M, write `baseline 1 - S0^exp(-M)`",
    "points multiply the hazard, not the odds",
    "`time` asks for proportional hazards",
)
_UNDER_GRADES = _Reasons(
    "it judges one yes-or-no decision, and the points serve every grade; predict that one condition instead",
    "each grade has its own intercept, which is fitted",
    "a score stands for other odds at each grade",
    "`ordered` asks for proportional odds",
)


def check(scope: Scope, statements: list[Node], needs_outcome: bool, kind_is_known: bool) -> None:
    spec, findings = scope.spec, scope.findings
    kinds = {node.kind for node in statements}
    # A broken line may be the very statement that seems to be absent.
    whole = "broken" not in kinds and kind_is_known
    if (
        whole
        and needs_outcome
        and "predict" not in kinds
        and (spec.data or not (kinds & {"risks", "baseline"} or needs_no_data(spec)))
    ):
        findings.error("incomplete", "the model has no outcome", spec.header, "add `predict COLUMN`")
    if whole and not kinds & {"feature", "defined_feature", "all_features"}:
        hint = "add `feature a, b` or `features all`"
        findings.error("incomplete", "the model has no features", spec.header, hint)
    if "all_features" not in kinds:
        _check_feature_uses(scope, statements)
    for statement in (stated for stated in spec.constraints if isinstance(stated, Intercept)):
        if spec.scale is None:
            hint = "remove this line, or fix the scale"
            findings.error("conflicting-settings", "`scale auto` fits the intercept too", statement.span, hint)
        elif spec.scaling:
            message = "a scorecard has base points in place of an intercept"
            findings.error("conflicting-settings", message, statement.span, "remove this line")
    if spec.scaling:
        spec.constraints = list(map(_rising_with_risk, spec.constraints))
    judges_no_rates = spec.rate_limits and (spec.time or spec.grades)  # those limits are refused below
    if whole and "decide" not in kinds and not spec.kind.only_decides and not judges_no_rates:
        with findings.catching():
            spec.decide = implied_decision(spec)
    _refuse_void_promises(scope)
    _refuse_moved_scores(scope)
    if spec.is_published:
        published.check(scope, statements, whole)
    if whole and "time" not in kinds:
        for what, stated in (
            ("a horizon", spec.horizons),
            ("a baseline", spec.baseline),
            ("a competing event", spec.competing or spec.nothing_competes),
        ):
            if stated:
                findings.error("incomplete", f"{what} needs the follow-up", stated.span, "add `time COLUMN`")
    if spec.time or spec.grades:
        _refuse_beside_a_baseline(scope, statements)
    elif spec.exposure and (family := spec.stated_family) and family.link != "log":
        message = f"under `link {family.link}` the outcome is in proportion to no exposure"
        findings.error("wrong-kind", message, spec.exposure.span, "it needs `link log`")
    elif spec.link and spec.family and (family := spec.stated_family) and family.link != spec.link.name:
        message = f"`family {family.name}` takes `link {family.link}`"
        findings.error("conflicting-settings", message, spec.link.span, "remove this line")
    if kind_is_known:
        refuse_misfits(spec, {feature.name.value: feature.kind for feature in spec.features if feature.kind}, findings)
    if whole and spec.kind.is_card and not findings.failed and not _size_is_limited(scope):
        hint = "add `use at most 5 terms` or a `penalty`"
        findings.warn("no-size-limit", "nothing limits the size of this card", spec.header, hint)


def _refuse_void_promises(scope: Scope) -> None:
    spec = scope.spec
    for statement in spec.promises if spec.weight or spec.cluster else ():
        keyword = "weight" if spec.weight else "cluster"
        message = f"confidence needs independent rows that count alike, and `{keyword}` says otherwise"
        scope.findings.error("conflicting-settings", message, statement.span)
    is_cut_free = spec.decide is not None and spec.decide.risk is None  # a stated score stays too
    for other in spec.constraints if spec.shrink else ():
        is_on_risks = isinstance(other, RiskLimit) or (isinstance(other, Fair) and CALIBRATION in other.measures)
        if is_on_risks or (isinstance(other, RateLimit | Fair) and not is_cut_free):
            hint = None if is_on_risks else "with `decide auto`, it leaves the decisions alone"
            scope.findings.error("conflicting-settings", "shrinking the risks could undo this", other.span, hint)


def _refuse_moved_scores(scope: Scope) -> None:
    """Some statements hold the score itself before it is known how far `points from` will move it."""
    spec = scope.spec
    holders = (
        (spec.scaling, "a scorecard's scale"),
        (spec.is_published, "a published card"),
        (spec.decide and spec.decide.score is not None and spec.rate_limits, "a limit on rates at a stated score"),
    )
    for holder in (holder for is_stated, holder in holders if is_stated):
        if spec.points_from:
            message = f"this would move every score, and {holder} holds them where they are"
            scope.findings.error("conflicting-settings", message, spec.points_from.span, "remove this line")


def _refuse_beside_a_baseline(scope: Scope, statements: list[Node]) -> None:
    """A model with `time` or with grades fits its baseline risks itself, by the likelihood alone."""
    spec = scope.spec
    subject, why = ("`time`", _UNDER_TIME) if spec.time else ("grades", _UNDER_GRADES)
    reasons = {statement.span: why.counts for statement in spec.constraints if isinstance(statement, RateLimit | Fair)}
    for node in statements:
        if node.kind == "decide" and spec.decide and spec.decide.is_free and not spec.decide.top:
            reasons[node.span] = why.counts
        elif node.kind == "intercept":
            reasons[node.span] = why.intercept
        elif node.kind == "scale" and spec.scaling:
            reasons[node.span] = why.odds
        elif node.kind in ("link", "family", "exposure"):
            reasons[node.span] = why.link
    if spec.time and spec.grades:
        reasons[spec.grades.span] = "follow-up ends in the event or not, and has no grades"
    for span, reason in reasons.items():
        scope.findings.error("wrong-kind", f"a model with {subject} cannot honour this: {reason}", span)


def _rising_with_risk(statement: Constraint) -> Constraint:
    """A scorecard's stated points are those that it displays, where higher is safer."""
    match statement:
        case Points(values=values) | LinePoints(values=values):
            return replace(statement, values=tuple(-value for value in reversed(values)))
        case PointsAcross(values=values):
            return replace(statement, values=tuple(-value for value in values))
        case PointsRelation(factors=factors):
            return replace(statement, factors=tuple(-factor for factor in factors))
        case _:
            return statement


def _check_feature_uses(scope: Scope, statements: list[Node]) -> None:
    declared = [name.value for node in statements if node.kind == "feature" for name in node[0].parts]
    declared += [node[0].value for node in statements if node.kind == "defined_feature"]
    unreadable = " ".join(node.text for node in statements if node.kind == "broken")
    for name in filterfalse(scope.spec.needs_no_feature, scope.spec.feature_uses):
        if name.value not in declared and name.value not in unreadable and " all" not in unreadable:
            hint = hint_for_unknown_feature(name, declared, scope.spec)
            scope.findings.error("unknown-feature", f"`{name.value}` is not a feature", name.span, hint)


def _size_is_limited(scope: Scope) -> bool:
    spec = scope.spec
    pinned = {
        name.value
        for statement in spec.constraints
        if isinstance(statement, PointsAcross) or (isinstance(statement, Points) and 0 not in statement.values)
        for name in statement.features
    }
    return (
        spec.penalty > 0
        or spec.scaling is not None
        or spec.is_published
        or needs_no_data(spec)
        or any(
            isinstance(statement, Size) and statement.op != ">=" and not statement.features
            for statement in spec.constraints
        )
        or (not spec.all_features and all(feature.name.value in pinned for feature in spec.features))
    )
