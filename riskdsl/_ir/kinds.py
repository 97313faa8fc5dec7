"""Which statements a kind of feature can honour.

The checker applies these rules to the kinds that are stated, and binding to those it infers.
"""

from collections.abc import Mapping

from riskdsl._diagnostics import Findings
from riskdsl._ir.spec import Form, Monotone, Points, Sign, Spec

_NUMERIC = ("thresholds", "number", "trees", "spline")


def is_automatic(kind: Form) -> bool:
    return kind.name == "thresholds" and not kind.values


def refuse_misfits(spec: Spec, kinds: Mapping[str, Form], findings: Findings) -> None:
    for statement in spec.constraints:
        if isinstance(statement, Points) and 0 not in statement.values:
            _refuse_forced_thresholds(spec, statement, kinds, findings)
        if isinstance(statement, Sign | Monotone):
            _refuse_directions(spec, statement, kinds, findings)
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


def _refuse_forced_thresholds(spec: Spec, points: Points, kinds: Mapping[str, Form], findings: Findings) -> None:
    own_range = {name.value for each in spec.constraints if isinstance(each, Points) for name in each.features}
    for name in [name.value for name in points.features] or sorted(set(kinds) - own_range):
        if name in kinds and is_automatic(kinds[name]):
            message = f"points without 0 would force in every automatic threshold of `{name}`"
            hint = f"allow 0 and add `use {name}`, or list the thresholds"
            findings.error("wrong-feature-kind", message, points.span, hint)


def _refuse_directions(spec: Spec, statement: Sign | Monotone, kinds: Mapping[str, Form], findings: Findings) -> None:
    for name in statement.features:
        kind = kinds.get(name.value)
        if kind and isinstance(statement, Sign) and kind.options.get("test") in ("<", "<="):
            message = f"`sign` would read backwards on the `{kind.options['test']}` thresholds of `{name.value}`"
            findings.error("wrong-feature-kind", message, name.span, "use `monotone`")
        if kind and kind.name == "categories" and (isinstance(statement, Monotone) or spec.kind == "gam"):
            message = f"the levels of `{name.value}` have no order"
            findings.error("wrong-feature-kind", message, name.span, 'give them one: `ordered("low", "high")`')
