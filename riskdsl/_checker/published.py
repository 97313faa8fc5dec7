"""A published card states its risks by `risks`, by `baseline` or by real coefficients, and leaves nothing to fit."""

from riskdsl._checker.scope import Scope
from riskdsl._diagnostics import counted
from riskdsl._ir.spec import RiskLimit, Spec
from riskdsl._ir.stated_points import has_fixed_points, scoring_lines
from riskdsl._syntax.tree import Node


def _what_says_so(spec: Spec) -> str:
    return "`risks`" if spec.risks else "`baseline`" if spec.baseline else "points that are not whole"


def check(scope: Scope, statements: list[Node], is_whole: bool) -> None:
    """`is_whole` says that no line is broken, which could be the one that seems to be absent."""
    _refuse_fitting(scope, statements)
    if is_whole:
        _require_every_number(scope)


def _refuse_fitting(scope: Scope, statements: list[Node]) -> None:
    spec, findings, sign = scope.spec, scope.findings, _what_says_so(scope.spec)
    needless = {"penalty", "solve", "reference", "impute"} | (
        {"scale", "intercept", "baseline"} if spec.risks else set()
    )
    needless |= {"scale"} if spec.scale is None or spec.scaling else set()
    spans = [node.span for node in statements if node.kind in needless]
    spans += [part.span for part in spec.constraints if isinstance(part, RiskLimit) or part in spec.promises]
    spans += [part.span for part in (spec.grades, spec.decide and spec.decide.is_free and spec.decide) if part]
    for span in dict.fromkeys(spans):
        hint = "remove this line; `recalibrate` fits a published card's risks to new rows"
        findings.error("conflicting-settings", f"beside {sign} nothing is fitted", span, hint)
    for line in scoring_lines(spec):
        hint = f"make it a feature, as in `feature NAME = {line.conditions[0]}`, and fix the points of that"
        findings.error("conflicting-settings", f"beside {sign} a code or missing value has no points", line.span, hint)
    for stated in spec.with_fractions if spec.risks else ():
        findings.error("bad-value", "`risks` lists whole scores, so points must be whole numbers", stated.span)


def _require_every_number(scope: Scope) -> None:
    spec, findings = scope.spec, scope.findings
    message = f"beside {_what_says_so(spec)}, the points of every feature must be fixed"
    if spec.all_features:
        findings.error("conflicting-settings", message, spec.all_features.span, "name each feature, and its points")
    for name in (feature.name for feature in spec.features):
        if not has_fixed_points(spec.constraints, name.value):
            hint = "write `points 1 for ...` or `points 0, 2 across ...`"
            findings.error("incomplete", f"{message}, and those of `{name.value}` are not", name.span, hint)
    if not (of_risks := spec.risks or spec.baseline):
        if spec.fixed_intercept is None:
            wanted = "`baseline`" if spec.time else "`intercept`"
            message = f"fitted points are whole numbers, and a published equation needs its {wanted}"
            findings.error("incomplete", message, spec.with_fractions[0].span)
    elif spec.time:
        count = len(spec.baseline.risks) if spec.baseline else 1
        if not spec.horizons or len(spec.horizons.times) != count:
            message, hint = f"this is for {counted(count, 'horizon')}", "`horizon` must list as many times"
            findings.error("incomplete", message, of_risks.span, hint)
