"""Warnings about what spoils a model without being wrong."""

import numpy as np

from riskdsl._bind.cuts import distribution
from riskdsl._bind.features import Learned
from riskdsl._bind.leaks import gives_away
from riskdsl._constraints.context import Evidence
from riskdsl._diagnostics import Findings
from riskdsl._ir.expr import spell_name
from riskdsl._ir.spec import Spec

_ROWS_LOOKED_AT = 10_000
_SWAMPING_POINTS = 20


def warn_of_spoilers(spec: Spec, learned: list[Learned], evidence: Evidence, findings: Findings) -> None:
    some = np.arange(0, evidence.rows.size, 1 + evidence.rows.size // _ROWS_LOOKED_AT)
    y, weight = evidence.outcomes.severity[some], evidence.weight[some]
    for declared in learned:
        name, values = declared.feature.name, evidence.rows.values(declared.feature.expr).take(some)
        if gives_away(values, y, weight):
            hint = "if it is not known before the outcome is, leave it out"
            findings.warn("leak", f"`{name}` all but equals the outcome", declared.span, hint)
        if spec.kind.is_card and declared.kind.name == "number" and len(learned) > 1 and not values.missing.all():
            distinct, mass = distribution(values.numbers, weight)
            low, high = distinct[np.searchsorted(np.cumsum(mass) / mass.sum(), [0.05, 0.95])]
            if high - low > _SWAMPING_POINTS * max(spec.scale or 1, 1):
                unit = 10 ** int(np.log10(high - low))
                message = f"one point of `{name}` moves the score by about {high - low:,.0f}, which swamps other terms"
                hint = f"use `thresholds`, or rescale it: `feature scaled = {spell_name(name)} / {unit}: number`"
                findings.warn("swamping", message, declared.span, hint)
