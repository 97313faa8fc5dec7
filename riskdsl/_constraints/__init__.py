"""One file a kind of constraint: its expansion to primitives, and `holds`, which judges the fitted card.

`holds` never looks at a primitive, so a slip in an expansion or a solver cannot vouch for itself.
"""

from collections.abc import Callable, Iterable
from typing import Any

from riskdsl._constraints import fairness, monotone, points, rates, risk, size
from riskdsl._constraints.context import Expansion, Judgement
from riskdsl._ir import spec
from riskdsl._ir.model import Verdict
from riskdsl._ir.problem import Primitive

_KINDS: dict[type, tuple[Callable[[Any, Expansion], Iterable[Primitive]], Callable[[Any, Judgement], Verdict]]] = {
    spec.Points: (points.expand_range, points.range_holds),
    spec.Intercept: (points.expand_intercept, points.intercept_holds),
    spec.Sign: (points.expand_sign, points.sign_holds),
    spec.PointsRelation: (points.expand_relation, points.relation_holds),
    spec.Size: (size.expand_size, size.size_holds),
    spec.Use: (size.expand_use, size.use_holds),
    spec.Monotone: (monotone.expand, monotone.holds),
    spec.RateLimit: (rates.expand, rates.holds),
    spec.Fair: (fairness.expand, fairness.holds),
    spec.RiskLimit: (risk.expand, risk.holds),
}


def expand(statement: spec.Constraint, context: Expansion) -> list[Primitive]:
    return list(_KINDS[type(statement)][0](statement, context))


def holds(statement: spec.Constraint, context: Judgement) -> Verdict:
    return _KINDS[type(statement)][1](statement, context)
