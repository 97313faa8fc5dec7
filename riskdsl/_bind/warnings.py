"""Warnings about what spoils a model without being wrong."""

import numpy as np

from riskdsl._bind.cuts import distribution
from riskdsl._bind.endings import tied_share
from riskdsl._bind.events import is_named_for_censoring
from riskdsl._bind.features import Learned
from riskdsl._bind.leaks import gives_away
from riskdsl._constraints.context import Evidence
from riskdsl._diagnostics import Findings
from riskdsl._ir.expr import percent, spell_name
from riskdsl._ir.spec import FamilyPlan, Spec

_ROWS_LOOKED_AT = 10_000
_SWAMPING_POINTS = 20
# Where this share of those at risk have their event at one time, Breslow's method shrinks effects by some 5%.
_HEAVY_TIES = 0.1


def warn_of_spoilers(
    spec: Spec, family: FamilyPlan, learned: list[Learned], evidence: Evidence, findings: Findings
) -> None:
    if spec.time:
        _warn_of_ties(spec, family, evidence, findings)
        _warn_of_censoring_as_event(spec, findings)
    some = np.arange(0, evidence.rows.size, 1 + evidence.rows.size // _ROWS_LOOKED_AT)
    y, weight = evidence.outcomes.severity[some], evidence.weight[some]
    for each in learned:
        name, values = each.feature.name, evidence.rows.values(each.feature.expr).take(some)
        if gives_away(values, y, weight):
            hint = "if it is not known before the outcome is, leave it out"
            findings.warn("leak", f"`{name}` all but equals the outcome", each.span, hint)
        if spec.kind.is_card and each.kind.name == "number" and len(learned) > 1 and not values.missing.all():
            distinct, mass = distribution(values.numbers, weight)
            low, high = distinct[np.searchsorted(np.cumsum(mass) / mass.sum(), [0.05, 0.95])]
            if high - low > _SWAMPING_POINTS * max(spec.scale or 1, 1):
                unit = 10 ** int(np.log10(high - low))
                message = f"one point of `{name}` moves the score by about {high - low:,.0f}, which swamps other terms"
                hint = f"use `thresholds`, or rescale it: `feature scaled = {spell_name(name)} / {unit}: number`"
                findings.warn("swamping", message, each.span, hint)


def _warn_of_ties(spec: Spec, family: FamilyPlan, evidence: Evidence, findings: Findings) -> None:
    assert spec.time
    share = tied_share(evidence.outcomes)
    ties = f"event times are heavily tied: on average {percent(share)} of those at risk have their event at one time"
    if family.name == "grouped_time":
        findings.note("grouped-time", f"{ties}, so each time is fitted as the end of a period", spec.time.span)
    elif share >= _HEAVY_TIES:
        message = f"{ties}, and there are too few events to fit each period, so effects and risks come out too small"
        findings.warn("heavy-ties", message, spec.time.span, "give the time in a finer unit, such as days")


def _warn_of_censoring_as_event(spec: Spec, findings: Findings) -> None:
    assert spec.outcome
    if (expr := spec.outcome.expr).op == "column" and is_named_for_censoring(str(expr.value)):
        message = f"by its name, `{expr.value}` may mark the rows without the event; every risk would then be reversed"
        hint = f"if so, write `predict {expr} != 1`; if 1 is the event, write `predict {expr} == 1`"
        findings.warn("censoring-as-event", message, spec.outcome.span, hint)
