"""Finds the lines that `points` and `label` statements name, and refuses a condition that is none."""

from collections.abc import Iterator

from riskdsl._bind.resolve import Resolver
from riskdsl._constraints.context import Evidence
from riskdsl._diagnostics import did_you_mean, listing, mistake
from riskdsl._ir.expr import Expr, column, constant, spell
from riskdsl._ir.kinds import is_automatic, listed_thresholds, zero_line
from riskdsl._ir.lines import line_test, other_lines, spell_line, stated_value_lines, value_lines
from riskdsl._ir.model import Feature, Layout, LineLabel, ValueLabel
from riskdsl._ir.spec import Form, LinePoints, Name, PointsAcross, Spec
from riskdsl._ir.stated_points import has_fixed_points, ruling_range

_MOST_LINES_LISTED = 12


def _found(stated: list[tuple[Name, Expr]], feature: Feature, kind: Form) -> list[Expr]:
    """The test of each condition's line."""
    tests = [line_test(condition, feature) for _, condition in stated]
    lines = [*value_lines(feature, listed_thresholds(kind)), *other_lines(feature)] if stated else []
    for place, ((name, condition), test) in enumerate(zip(stated, tests, strict=True)):
        if test in tests[:place]:
            raise mistake("stated-twice", f"the line `{spell_line(test, feature)}` is stated twice", name.span)
        if test == feature.is_missing and test not in lines:
            message = f"`{name.value}` is filled, so a missing value is in the line of its fill"
            raise mistake("conflicting-settings", message, name.span, "remove this line, or the `fill`")
        if test not in lines:
            spelled = listing((f"`{spell_line(line, feature)}`" for line in lines), _MOST_LINES_LISTED)
            message = f"`{condition}` is not a line of `{name.value}`" + (f", which has {spelled}" if lines else "")
            raise mistake("bad-value", message, name.span, _way_to_a_line(condition, feature, kind))
    return tests


def _way_to_a_line(condition: Expr, feature: Feature, kind: Form) -> str | None:
    if feature.levels or feature.kind == "binary":
        return None
    if condition.op == "==":
        return f"list a code in `special`, or give a value a feature of its own: `feature NAME = {condition}`"
    if is_automatic(kind):
        return f"its cuts are yet to be chosen; list them, as in `{kind.name}(10, 20)`, which `export --to risk` does"
    return None if kind.values else "an amount has lines if its cuts are listed, as in `bins(10, 20)`"


def check_stated_lines(feature: Feature, kind: Form, spec: Spec) -> None:
    stated = [
        (name, condition)
        for stated in spec.constraints
        if isinstance(stated, LinePoints)
        for name, condition in zip(stated.features, stated.conditions, strict=True)
        if name.value == feature.name
    ]
    _found(stated, feature, kind)
    for test, statement in stated_value_lines(spec.constraints, feature).items():
        if has_fixed_points(spec.constraints, feature.name):
            message = f"the points of `{feature.name}` are already fixed"
            raise mistake("conflicting-settings", message, statement.span, "change them there, or remove that line")
        starts_from_zero = kind.name in ("binary", "thresholds") and 0 not in statement.values
        if starts_from_zero and test == value_lines(feature, listed_thresholds(kind))[zero_line(kind)]:
            message = f"no term is on where `{spell_line(test, feature)}`, so that line always has 0 points"
            raise mistake("bad-value", message, statement.span, "give the points to the other lines")


def commonest_line(feature: Feature, evidence: Evidence) -> Expr:
    return max(value_lines(feature), key=lambda test: evidence.weight[evidence.where(test)].sum())


def layout_of(feature: Feature, kind: Form, spec: Spec, evidence: Evidence) -> Layout:
    if spec.stated(PointsAcross, feature.name):
        return "each"
    is_unbounded = spec.scaling and not ruling_range(spec.constraints, feature.name)
    if kind.name != "ordered" and not (kind.name in ("bins", "categories") and is_unbounded):
        return "on a base" if kind.name == "bins" and not kind.values else "each"
    if stated := stated_value_lines(spec.constraints, feature):
        start = commonest_line(feature, evidence) if kind.name == "categories" else value_lines(feature)[0]
        if start in stated and 0 not in stated[start].values:  # steps start from 0
            return "each"
    return "steps"


def value_labels(feature: Feature, resolver: Resolver) -> Iterator[ValueLabel]:
    for (name, stated), label in resolver.spec.value_labels.items():
        if name.value == feature.name and feature.kind != "binary":
            value = resolver.matching(feature.expr, stated).value
            if value not in (*feature.specials, *feature.levels):
                message = f"{spell(stated)} is neither a special code nor a level of `{feature.name}`"
                hint = did_you_mean(str(value), map(str, feature.levels)) or "list it in `special`"
                raise mistake("bad-value", message, name.span, hint)
            yield ValueLabel(value, label)


def line_labels(feature: Feature, kind: Form, spec: Spec) -> Iterator[LineLabel]:
    """Yes and no are not levels that a label could rename, so there `==` names a line."""
    answers = spec.value_labels.items() if kind.name == "binary" else ()
    labels = {(name, Expr("==", (column(name.value), constant(value)))): text for (name, value), text in answers}
    own = {key: text for key, text in (labels | spec.line_labels).items() if key[0].value == feature.name}
    yield from map(LineLabel, _found(list(own), feature, kind), own.values())
    for label in feature.value_labels:  # a level's name is its line's, unless it is pooled
        if (label.value,) in feature.level_groups and label.label.strip():
            yield LineLabel(Expr("in", (feature.expr, constant(label.value))), label.label)
