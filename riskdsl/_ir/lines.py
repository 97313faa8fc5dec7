"""The lines of a variable. Each has one test, by which statements that name it in other words are matched to it."""

from collections.abc import Sequence
from itertools import pairwise
from typing import cast

from riskdsl._ir.expr import Comparison, Expr, Scalar, column, constant, joined, spell_name, spell_number
from riskdsl._ir.model import Feature
from riskdsl._ir.spec import Constraint, LinePoints
from riskdsl._ir.values import FLAG_WORDS


def value_lines(feature: Feature, thresholds: Sequence[tuple[Comparison, float]] = ()) -> list[Expr]:
    """The tests of its bins, levels or groups, in order. Cuts that are yet to be chosen make none."""
    subject = feature.expr
    if feature.kind == "binary":
        return [Expr("not", (subject,)), subject]
    if feature.levels:
        return [Expr("in", (subject, *map(constant, group))) for group in feature.level_groups]
    cuts = [(test in (">", "<="), constant(cut)) for test, cut in thresholds or [(">=", cut) for cut in feature.cuts]]
    below = [Expr("<=" if goes_below else "<", (subject, cut)) for goes_below, cut in cuts]
    above = [Expr(">" if goes_below else ">=", (subject, cut)) for goes_below, cut in cuts]
    between = [Expr("and", (above[low], below[high])) for low, high in pairwise(range(len(cuts)))]
    return [*below[:1], *between, *above[-1:]]


def cut_of(threshold: Expr) -> tuple[Comparison, float]:
    return cast(Comparison, threshold.op), float(threshold.args[1].value)


def other_lines(feature: Feature) -> list[Expr]:
    """The tests of its codes and its missing value. One that is filled has no line of its own."""
    return [*map(feature.has_code, feature.specials), *[feature.is_missing] * (feature.unfilled == feature.raw)]


def ends_of(test: Expr) -> list[Expr]:
    """The comparisons that bound an interval."""
    return [side for side in (test.args if test.op == "and" else [test]) if side.op in ("<", "<=", ">", ">=")]


def _as_level(value: Scalar, feature: Feature) -> Scalar:
    """As the feature's type spells it: "yes" is 1 to a flag, and 2 is "2" to text."""
    if any(isinstance(level, str) for level in feature.levels):
        return value if isinstance(value, str) else spell_number(value)
    words = {spell_number(float(level)): level for level in feature.levels} | FLAG_WORDS
    return words.get(value.lower(), value) if isinstance(value, str) else value


def line_test(condition: Expr, feature: Feature) -> Expr:
    """A condition on the feature's name, as the test of that line has it, if there is such a line."""
    if condition.op == "missing":
        return feature.is_missing
    if condition.op == "and":
        ends = (line_test(argument, feature) for argument in condition.args)
        return joined("and", sorted(ends, key=lambda end: end.op in ("<", "<=")))
    if condition.op not in ("==", "in"):
        return Expr(condition.op, (feature.expr, *condition.args[1:]))
    values = [_as_level(argument.value, feature) for argument in condition.args[1:]]
    if len(values) == 1 and values[0] in feature.specials:
        return feature.has_code(float(values[0]))
    if feature.kind == "binary" and values in ([0.0], [1.0]):
        return value_lines(feature)[int(values[0])]
    group = next((group for group in feature.level_groups if set(group) == set(values)), values)
    return Expr("in", (feature.expr, *map(constant, group)))


def spell_line(test: Expr, feature: Feature) -> str:
    """The condition by which a statement names the line."""
    name = spell_name(feature.name)
    if test == feature.is_missing:
        return f"{name} is missing"
    if feature.kind == "binary":
        return f"{name} == {'true' if test == feature.expr else 'false'}"
    if test.op == "and":
        return " and ".join(spell_line(argument, feature) for argument in test.args)
    op = "==" if test.op == "in" and len(test.args) == 2 else test.op
    return str(Expr(op, (column(feature.name), *test.args[1:])))


def stated_lines(statements: Sequence[Constraint], feature: Feature) -> dict[Expr, LinePoints]:
    """The feature's lines that have a `points` statement of their own, by their tests."""
    return {
        line_test(condition, feature): statement
        for statement in statements
        if isinstance(statement, LinePoints)
        for name, condition in zip(statement.features, statement.conditions, strict=True)
        if name.value == feature.name
    }


def stated_value_lines(statements: Sequence[Constraint], feature: Feature) -> dict[Expr, LinePoints]:
    """Those of them that are no code or missing value."""
    others = other_lines(feature)
    return {test: line for test, line in stated_lines(statements, feature).items() if test not in others}
