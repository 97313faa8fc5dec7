"""Which statements a kind of feature can honour.

The checker applies these rules to the kinds that are stated, and binding to those it infers.
"""

from collections.abc import Iterable, Mapping, Sequence
from itertools import cycle

from riskdsl._diagnostics import Findings, did_you_mean
from riskdsl._ir.expr import Comparison
from riskdsl._ir.spec import Form, Monotone, Name, Points, PointsAcross, Shaped, Sign, Spec

_NUMERIC = ("thresholds", "bins", "number", "trees", "spline")


def is_automatic(kind: Form) -> bool:
    """Whether the data give its cuts or levels."""
    return kind.name in ("thresholds", "bins", "categories") and not kind.values


def listed_thresholds(kind: Form) -> list[tuple[Comparison, float]]:
    """Each test with its cut, from the lowest."""
    if kind.name != "thresholds":
        return []
    return from_the_lowest(zip(cycle(kind.options.get("test", (">=",))), map(float, kind.values)))


def from_the_lowest(cuts: Iterable[tuple[Comparison, float]]) -> list[tuple[Comparison, float]]:
    return sorted(cuts, key=lambda cut: (cut[1], cut[0] in (">", "<=")))


def zero_line(kind: Form) -> int:
    """The place of the line in which no threshold is met."""
    return -1 if "<" in kind.options.get("test", (">=",))[0] else 0


def hint_for_unknown_feature(use: Name, features: Sequence[str], spec: Spec) -> str | None:
    if use.value == "time" and use in spec.labels:
        return "a unit of time needs the follow-up: add `time COLUMN`"
    return did_you_mean(use.value, features)


def refuse_misfits(spec: Spec, kinds: Mapping[str, Form], findings: Findings) -> None:
    for statement in spec.constraints:
        if isinstance(statement, Points):
            _refuse_ranges(spec, statement, kinds, findings)
        if isinstance(statement, PointsAcross):
            _refuse_miscounted(statement, kinds, findings)
        if isinstance(statement, Shaped):
            _refuse_curves(spec, statement, kinds, findings)
        if isinstance(statement, Sign | Monotone):
            _refuse_directions(spec, statement, kinds, findings)
    for feature in (feature for feature, kind in kinds.items() if kind.name == "number"):
        if spec.points_from:
            message = f"`{feature}` has points for each unit, and so no lowest line"
            findings.error("wrong-feature-kind", message, spec.points_from.span, "give it cuts, or remove this line")
    for name in spec.specials:
        if name.value in kinds and kinds[name.value].name not in _NUMERIC:
            message = f"`special` is for amounts, and `{name.value}` is `{kinds[name.value].name}`"
            findings.error("wrong-feature-kind", message, name.span, "give it the kind `thresholds`")
    for repair in spec.repairs:
        kind = kinds.get(repair.feature.value)
        if kind and repair.action.name == "flatten" and kind.name not in _NUMERIC:
            message = f"`flatten` is for amounts, and `{repair.feature.value}` is `{kind.name}`"
            findings.error("wrong-feature-kind", message, repair.span, "use `erase`")
    if spec.learner and spec.learner.name == "least_squares":
        for kind in [*kinds.values(), *(pair.kind for pair in spec.pairs)]:
            if kind and kind.name == "trees":
                hint = "use `spline`, or `learn boosting` or `learn backfitting`"
                findings.error("wrong-feature-kind", "least squares cannot fit trees", kind.span, hint)


def _refuse_ranges(spec: Spec, points: Points, kinds: Mapping[str, Form], findings: Findings) -> None:
    others = (name for name in sorted(kinds) if not spec.stated(Points, name) and not spec.stated(PointsAcross, name))
    has_gaps = len(points.values) <= points.values[-1] - points.values[0]
    for name in [name.value for name in points.features] or others:
        if name not in kinds or not is_automatic(kinds[name]):
            continue
        if kinds[name].name == "thresholds" and 0 not in points.values:
            message = f"points without 0 would force in every automatic threshold of `{name}`"
            hint = f"list the thresholds, give it the kind `number`, or allow 0 and add `use {name}`"
            findings.error("wrong-feature-kind", message, points.span, hint)
        elif kinds[name].name == "bins" and (has_gaps or 0 not in points.values):
            message = f"the automatic bins of `{name}` take a range of points that holds 0, such as `0..5`"
            findings.error("wrong-feature-kind", message, points.span, "or list the cuts: `bins(10, 20)`")


def _refuse_miscounted(statement: PointsAcross, kinds: Mapping[str, Form], findings: Findings) -> None:
    for name in statement.features:
        if (kind := kinds.get(name.value)) is None:
            continue
        has_cuts = kind.name in ("bins", "thresholds")
        count = len(kind.options.get("groups", kind.values)) + has_cuts
        if not kind.values:
            message = f"`across` needs listed cuts or levels, and `{name.value}` has neither"
            hint = 'write `bins(10, 20)`, `ordered("I", "II")` or `categories("a", "b")`'
            findings.error("wrong-feature-kind", message, name.span, hint)
        elif count != len(statement.values):
            parts = "bins" if has_cuts else "groups" if "groups" in kind.options else "levels"
            message = f"`{name.value}` has {count} {parts}, and this gives points to {len(statement.values)}"
            findings.error("bad-value", message, statement.span)
        elif kind.name == "thresholds" and statement.values[zero_line(kind)]:
            message = f"the {'last' if zero_line(kind) else 'first'} bin of `{name.value}` meets no threshold"
            findings.error("bad-value", f"{message}, so it has 0 points", statement.span, "write 0, or use `bins`")


def _refuse_curves(spec: Spec, statement: Shaped, kinds: Mapping[str, Form], findings: Findings) -> None:
    for name in statement.features:
        kind = kinds.get(name.value)
        if kind and kind.name == "categories":
            _refuse_unordered(name, findings)
        elif kind and statement.bends_throughout and kind.name not in ("spline", "number"):
            message = f"the steps of `{kind.name}` cannot be {statement.curve}"
            findings.error("wrong-feature-kind", message, name.span, f"write `feature {name.value}: spline`")
        for pair in (pair for pair in spec.pairs if name.value in [side.value for side in pair.features]):
            message = f"this pair could undo `shape {statement.curve} {name.value}`"
            findings.error("entangled", message, pair.span, "keep one of the two")
        for repair in (repair for repair in spec.repairs if repair.feature.value == name.value):
            if statement.bends_throughout and repair.action.name == "flatten":
                message = f"a flattened shape would not be {statement.curve}"
                findings.error("conflicting-settings", message, repair.span, "keep one of the two")


def _refuse_unordered(name: Name, findings: Findings) -> None:
    message = f"the levels of `{name.value}` have no order"
    findings.error("wrong-feature-kind", message, name.span, 'give them one: `ordered("low", "high")`')


def _refuse_directions(spec: Spec, statement: Sign | Monotone, kinds: Mapping[str, Form], findings: Findings) -> None:
    for name in statement.features:
        kind = kinds.get(name.value)
        if kind and isinstance(statement, Sign) and zero_line(kind):
            message = f"`sign` would read backwards on the `{kind.options['test'][0]}` thresholds of `{name.value}`"
            findings.error("wrong-feature-kind", message, name.span, "use `monotone`")
        needs_an_order = not spec.kind.is_card or (isinstance(statement, Monotone) and not statement.may_turn)
        if kind and kind.name == "categories" and needs_an_order:
            _refuse_unordered(name, findings)
