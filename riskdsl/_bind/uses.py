"""What a model does with each column, which settles whether its cells are codes or amounts."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import replace

from riskdsl._data.columns import Use
from riskdsl._data.table import Table
from riskdsl._ir.expr import CONSTANTS, OF_DATES, Expr
from riskdsl._ir.spec import Fair, Form, RateLimit, RiskLimit, Spec

EQUALITIES = ("==", "!=", "in")
LEVEL_KINDS = ("categories", "ordered")
_LOGIC = ("and", "or", "not")


def expressions(spec: Spec) -> Iterator[Expr]:
    return (expr for expr, _ in _whole_expressions(spec))


def conditions_and_amounts(spec: Spec) -> list[Expr]:
    """All expressions but the features'."""
    return list(expressions(replace(spec, features=[])))


def column_uses(spec: Spec, table: Table) -> dict[str | None, set[Use]]:
    """By the column's header."""
    uses: dict[str | None, set[Use]] = defaultdict(set)
    for whole, use_of_whole in _whole_expressions(spec):
        for expr, use in [(whole, use_of_whole), *(pair for part in whole.walk() for pair in _arguments(part))]:
            if expr.op == "column" and use:
                uses[table.find(str(expr.value))].add(use)
    numeric_fills = [name for name, value in spec.fills.items() if value is None or value.op == "number"]
    for name in (*spec.specials, *numeric_fills):
        uses[table.find(name.value)].add("amount")
    if spec.all_features and spec.all_features.kind and spec.all_features.kind.name == "categories":
        for header in set(table.columns) - {table.find(feature.name.value) for feature in spec.features}:
            uses[header].add("levels")
    return uses


def _whole_expressions(spec: Spec) -> Iterator[tuple[Expr, Use | None]]:
    yield from ((located.expr, "condition") for located in (spec.rows, spec.competing) if located)
    if spec.outcome:
        yield spec.outcome.expr, _use_by(spec.grades) or "condition"
    yield from ((located.expr, "amount") for located in (spec.weight, spec.time, spec.exposure) if located)
    if spec.reference and spec.reference.expr:
        yield spec.reference.expr, "amount"
    if spec.cluster:
        yield spec.cluster.expr, "levels"
    yield from ((feature.expr, _use_by(feature.kind)) for feature in spec.features)
    for statement in spec.constraints:
        if isinstance(statement, RateLimit | RiskLimit | Fair) and statement.when:
            yield statement.when, "condition"
        if isinstance(statement, Fair):
            yield from ((across, "levels") for across in statement.across)


def _use_by(kind: Form | None) -> Use | None:
    if kind is None:
        return None
    if kind.name == "binary":
        return "condition"
    return "levels" if kind.name in LEVEL_KINDS and all(isinstance(value, str) for value in kind.values) else "amount"


def _arguments(expr: Expr) -> Iterator[tuple[Expr, Use]]:
    use: Use = "amount"
    if expr.op in _LOGIC or any(argument.op == "flag" for argument in expr.args):
        use = "condition"
    elif expr.op in EQUALITIES and any(argument.op == "text" for argument in expr.args):
        use = "levels"
    if expr.op != "missing":
        yield from ((argument, use) for argument in expr.args if argument.op not in CONSTANTS)
    if expr.op in OF_DATES:
        yield from ((argument, "date") for argument in expr.args)
