"""An event that happens or not."""

from collections.abc import Collection
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from riskdsl._bind.events import event_among
from riskdsl._bind.grade_order import MOST_GRADES, in_order
from riskdsl._bind.resolve import Resolver
from riskdsl._constraints.context import Evidence
from riskdsl._diagnostics import Findings, RiskError, counted, listing, mistake
from riskdsl._ir.arrays import Floats, Ints
from riskdsl._ir.expr import CONDITIONS, Expr, constant, spell
from riskdsl._ir.outcome_kind import Outcome
from riskdsl._ir.outcomes import Outcomes
from riskdsl._ir.spec import FamilyPlan, Spec
from riskdsl._ir.values import Values


@dataclass(frozen=True)
class YesNo(Outcome):
    name: str
    families = ("binomial",)

    @classmethod
    def read(cls, resolver: Resolver, values: Values, picked: Ints, rows: Outcomes) -> Outcomes:
        if (y := as_yes_or_no(values)) is None:
            raise not_yes_or_no(resolver.spec.predicted.expr, values)
        return replace(rows, y=y)

    @classmethod
    def family_for(cls, spec: Spec, outcomes: Outcomes, findings: Findings) -> FamilyPlan:
        require_variation(spec, outcomes.y)
        return FamilyPlan("binomial")

    @classmethod
    def stated(cls, resolver: Resolver, evidence: Evidence, family: FamilyPlan, offered: Collection[str]) -> Self:
        return cls(resolver.spec.outcome_name)

    @classmethod
    def restored(cls, stored: dict[str, Any], spec: Spec) -> Self:
        return cls(stored["outcome"])


def is_two_valued(y: Floats) -> bool:
    return bool(((y == 0) | (y == 1)).all())


def as_yes_or_no(values: Values) -> Floats | None:
    """From 0 and 1, or from -1 and 1."""
    y = values.numbers
    return (
        np.asarray(y == 1, np.float64) if values.levels is None and (is_two_valued(y) or (abs(y) == 1).all()) else None
    )


def not_yes_or_no(expr: Expr, values: Values) -> RiskError:
    found = [spell(values.scalar(number)) for number in np.unique(values.numbers)]
    hint = f"say what counts as yes: `predict {likely_condition(expr, values)}`"
    if len(found) > MOST_GRADES and values.levels is None:
        hint = f"predict a condition, such as `predict {likely_condition(expr, values)}`, or fit a `gam`"
    elif 2 < len(found) <= MOST_GRADES:
        hint += f"; or, if these are grades, list them from best to worst: `predict {as_grades(expr, values)}`"
    return mistake("outcome", f"`{expr}` has {counted(len(found), 'value')}: {listing(found, 6)}", hint=hint)


def as_grades(expr: Expr, values: Values) -> str:
    return f"{expr}: ordered({', '.join(map(spell, in_order(values.distinct()) or values.distinct()))})"


def likely_condition(expr: Expr, values: Values) -> Expr:
    """A way to make yes or no of an outcome: the event by its name, or else its rarest value; any grade above the
    lowest; or its upper half.
    """
    known = values.numbers[~values.missing]
    numbers, counts = np.unique(known, return_counts=True)
    if values.levels is not None or len(numbers) <= 2:
        named = 1.0 if set(numbers) == {-1, 1} else event_among(values.distinct())
        rarest = values.scalar(numbers[::-1][counts[::-1].argmin()])
        return Expr("==", (expr, constant(rarest if named is None else named)))
    if len(numbers) <= MOST_GRADES or np.median(known) == numbers[0]:
        return Expr(">", (expr, constant(numbers[0])))
    return Expr(">=", (expr, constant(float(f"{np.median(known):.3g}"))))


def require_variation(spec: Spec, y: Floats) -> None:
    if y.min() == y.max():
        outcome = spec.predicted
        value = ("false", "true")[int(y[0])] if outcome.expr.op in CONDITIONS else spell(y[0])
        hint = "there is nothing to learn from one class"
        raise mistake("outcome", f"`{outcome.expr}` is {value} in every training row", outcome.span, hint)
