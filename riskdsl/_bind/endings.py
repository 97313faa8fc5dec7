"""Outcomes that are more than yes or no: grades, competing events, and follow-up that is known only to its period."""

import numpy as np

from riskdsl._bind.resolve import Resolver
from riskdsl._diagnostics import Findings, listing, mistake
from riskdsl._ir.arrays import Ints, Mask
from riskdsl._ir.expr import Expr, spell
from riskdsl._ir.outcomes import Outcomes
from riskdsl._ir.spec import FamilyPlan, Form, Located, Spec
from riskdsl._ir.values import Values

# Where this share of those at risk have their event at one time, Breslow's method puts risks about a point too low.
_HEAVY_TIES = 0.025
# Each period gets a parameter, which needs this many events on average. A small cohort's few ties are no periods.
_EVENTS_A_PERIOD = 10


def grades(resolver: Resolver, expr: Expr, stated: Form, values: Values, picked: Ints) -> Ints:
    """Each row's place among the stated levels. `values` are those of the picked rows."""
    levels = tuple(resolver.matching(expr, each).value for each in stated.values)
    if len(set(levels)) < len(levels):
        raise mistake("stated-twice", f"two of these are one value of `{expr}`", stated.span)
    grade = values.position(levels).astype(np.int64)
    if (grade < 0).any():
        others = listing(map(spell, values.take(grade < 0).distinct()), 6)
        message = f"`{expr}` also has {others}, first in {resolver.table.place_in(picked[grade.argmin()])}"
        raise mistake("unlisted-level", message, stated.span, "add them to `ordered`, or mark them with `missing`")
    return grade


def require_grades(spec: Spec, outcomes: Outcomes, findings: Findings) -> None:
    """For rows that are to be fitted."""
    if not spec.grades or outcomes.grade is None:
        return
    levels, span = spec.grades.values, spec.grades.span
    absent = [
        level for level, rows in zip(levels, np.bincount(outcomes.grade, None, len(levels)), strict=True) if not rows
    ]
    message, hint = f"no training row has the grade {listing(map(spell, absent))}", "leave it out of `ordered`"
    if levels[-1] in absent or len(absent) == len(levels) - 1:
        raise mistake("outcome", message, span, hint)
    if absent:
        findings.warn("absent-level", f"{message}, so it gets no risk of its own", span, hint)


def competing_events(resolver: Resolver, stated: Located, is_event: Mask, picked: Ints) -> Mask:
    """Where the event is, the condition may be missing."""
    values = resolver.rows.values(resolver.condition(stated.expr, stated.span)).take(picked)
    for bad, message, hint in (
        (values.true & is_event, "has both the event and the competing one", "only the first to happen counts"),
        (values.missing & ~is_event, f"lacks `{stated.expr}`", "say what that means with `fill`, or leave it out"),
    ):
        if bad.any():
            raise mistake("outcome", f"{resolver.table.place_in(picked[bad.argmax()])} {message}", stated.span, hint)
    return values.true


def tied_share(outcomes: Outcomes) -> float:
    """The share of those at risk whose event is at the same time as another row's, on average over the events."""
    follow_up, events = outcomes.follow_up, outcomes.weight * outcomes.y
    tied = (outcomes.events_by_time[follow_up.slot] - events) / follow_up.at_risk(outcomes.weight)[follow_up.slot]
    return float(np.average(tied, weights=events))


def family_in_time(plan: FamilyPlan, outcomes: Outcomes, horizon: float) -> FamilyPlan:
    periods, events = np.count_nonzero(outcomes.events_by_time), outcomes.counts @ outcomes.y
    is_grouped = events >= _EVENTS_A_PERIOD * periods and tied_share(outcomes) >= _HEAVY_TIES
    return FamilyPlan("grouped_time" if is_grouped else plan.name, {"horizon": horizon})
