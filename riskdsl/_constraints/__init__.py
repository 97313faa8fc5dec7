"""One file a kind of constraint: its expansion to primitives, and `holds`, which judges the fitted model.

`holds` never looks at a primitive, so a slip in an expansion or a solver cannot vouch for itself.
"""

from collections.abc import Callable, Iterable
from typing import Any, NamedTuple

from riskdsl._constraints import bins, fairness, monotone, points, rates, risk, shapes, size
from riskdsl._constraints.context import Evidence, Expansion, Judgement
from riskdsl._ir import spec
from riskdsl._ir.arrays import Floats, Mask
from riskdsl._ir.model import Verdict
from riskdsl._ir.problem import Primitive

_Judge = Callable[[Any, Judgement], Verdict]


class _Kind(NamedTuple):
    """Without `holds_of_gam`, no GAM passes verification, whatever the checker lets through."""

    expand: Callable[[Any, Expansion], Iterable[Primitive]]
    holds_of_card: _Judge
    holds_of_gam: _Judge | None = None


_KINDS: dict[type, _Kind] = {
    spec.Points: _Kind(points.expand_range, points.range_holds),
    spec.PointsAcross: _Kind(points.expand_across, points.across_holds),
    spec.LinePoints: _Kind(points.expand_lines, points.lines_hold),
    spec.BinLimits: _Kind(bins.expand, bins.holds),
    spec.Shaped: _Kind(monotone.expand_turn, monotone.turn_holds, shapes.curve_holds),
    spec.Intercept: _Kind(points.expand_intercept, points.intercept_holds),
    spec.Sign: _Kind(points.expand_sign, points.sign_holds, shapes.holds),
    spec.PointsRelation: _Kind(points.expand_relation, points.relation_holds),
    spec.Size: _Kind(size.expand_size, size.size_holds, size.size_holds),
    spec.Use: _Kind(size.expand_use, size.use_holds, size.use_holds),
    spec.Monotone: _Kind(monotone.expand, monotone.holds, shapes.holds),
    spec.RateLimit: _Kind(rates.expand, rates.holds, rates.holds),
    spec.Fair: _Kind(fairness.expand, fairness.holds, fairness.holds),
    spec.RiskLimit: _Kind(risk.expand, risk.holds),
}


def expand(statement: spec.Constraint, context: Expansion) -> list[Primitive]:
    return list(_KINDS[type(statement)].expand(statement, context))


def holds(statement: spec.Constraint, context: Judgement) -> Verdict:
    kind = _KINDS[type(statement)]
    judge = kind.holds_of_card if context.model.kind.is_card else kind.holds_of_gam
    return judge(statement, context) if judge else Verdict(statement.span.line, statement.text, holds=False)


def holds_on_rows(statement: spec.RateLimit | spec.Fair, evidence: Evidence, yes: Mask, risk: Floats) -> Verdict:
    """These need only the decisions and risks, and so can be judged on any rows."""
    if isinstance(statement, spec.Fair):
        return fairness.holds_on(statement, evidence, yes, risk)
    return rates.holds_on(statement, evidence, yes)
