"""The terms that a feature offers to a card."""

from collections.abc import Iterator

from riskdsl._bind import cuts
from riskdsl._bind.features import Learned
from riskdsl._constraints.context import Evidence
from riskdsl._ir.expr import Expr, constant, spell
from riskdsl._ir.model import Term

_SIGNS = {">=": "≥", "<=": "≤", "==": "="}


def thresholds(learned: Learned, evidence: Evidence) -> list[tuple[str, float]]:
    kind = learned.kind
    test = kind.options.get("test", ">=")
    if kind.values:
        return [(test, cut) for cut in sorted(map(float, kind.values))]
    values = evidence.rows.values(learned.feature.expr).numbers
    return cuts.automatic(values, evidence.weight, kind.options.get("max", cuts.DEFAULT_MOST), test)


def offered_terms(learned: Learned, evidence: Evidence) -> Iterator[Term]:
    feature = learned.feature
    name, label, expr = feature.name, feature.label, feature.expr

    def tested(op: str, value: float | str) -> tuple[str, str, str]:
        shown = value if isinstance(value, str) else spell(value)
        return f"{name} {op} {spell(value)}", f"{label} {_SIGNS.get(op, op)} {shown}", name

    if feature.kind in ("binary", "number"):
        yield Term(name, label, name, expr)
    elif feature.kind == "thresholds":
        for op, cut in thresholds(learned, evidence):
            yield Term(*tested(op, cut), Expr(op, (expr, constant(cut))))
    elif feature.kind == "categories":
        for level in feature.levels:
            yield Term(*tested("==", level), Expr("in", (expr, constant(level))))
    else:  # `ordered`, since a GAM's shapes have no levels
        for place in range(1, len(feature.levels)):
            yield Term(
                *tested(">=", feature.levels[place]),
                Expr("in", (expr, *map(constant, feature.levels[place:]))),
            )
    for code in feature.specials:
        yield Term(*tested("==", code), Expr("==", (feature.raw, constant(code))), "special")
    if feature.had_missing:
        yield Term(f"{name} is missing", f"{label} is missing", name, Expr("missing", (feature.raw,)), "missing")
