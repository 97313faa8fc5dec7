"""Warnings about what spoils a model without being wrong."""

import numpy as np

from riskdsl._bind.cuts import distribution
from riskdsl._bind.features import Learned
from riskdsl._bind.sample import is_two_valued
from riskdsl._constraints.context import Evidence
from riskdsl._diagnostics import Findings
from riskdsl._ir.arrays import Floats
from riskdsl._ir.expr import spell_name
from riskdsl._ir.spec import Spec
from riskdsl._ir.values import Values

_ROWS_LOOKED_AT = 10_000
_SEPARATION = 0.95
_CORRELATION = 0.995
_SWAMPING_POINTS = 20


def warn_of_spoilers(spec: Spec, learned: list[Learned], evidence: Evidence, findings: Findings) -> None:
    some = np.arange(0, evidence.rows.size, 1 + evidence.rows.size // _ROWS_LOOKED_AT)
    y, weight = evidence.outcome[some], evidence.weight[some]
    for each in learned:
        name, values = each.feature.name, evidence.rows.values(each.feature.expr).take(some)
        if gives_away(values, y, weight):
            hint = "if it is not known before the outcome is, leave it out"
            findings.warn("leak", f"`{name}` all but equals the outcome", each.span, hint)
        if spec.kind != "gam" and each.kind.name == "number" and len(learned) > 1 and not values.missing.all():
            distinct, mass = distribution(values.numbers, weight)
            low, high = distinct[np.searchsorted(np.cumsum(mass) / mass.sum(), [0.05, 0.95])]
            if high - low > _SWAMPING_POINTS * max(spec.scale or 1, 1):
                unit = 10 ** int(np.log10(high - low))
                message = f"one point of `{name}` moves the score by about {high - low:,.0f}, which swamps other terms"
                hint = f"use `thresholds`, or rescale it: `feature scaled = {spell_name(name)} / {unit}: number`"
                findings.warn("swamping", message, each.span, hint)


def gives_away(values: Values, y: Floats, weight: Floats) -> bool:
    """Whether one split of these values, or being missing, all but tells the outcome."""
    if len(y) < 20 or y.min() == y.max():
        return False
    known = ~values.missing
    if not is_two_valued(y):
        x = values.numbers[known]
        if values.levels is not None or len(x) < 20 or x.min() == x.max() or np.ptp(y[known]) == 0:
            return False
        return bool(abs(np.corrcoef(x, y[known])[0, 1]) >= _CORRELATION)
    lift = np.where(y == 1, weight / weight[y == 1].sum(), -weight / weight[y == 0].sum())
    distinct, by_value = distribution(values.numbers, lift)
    by_missing = lift[~known].sum()
    if values.levels is not None:
        return len(distinct) * 10 <= len(y) and bool((np.abs(by_value).sum() + abs(by_missing)) / 2 >= _SEPARATION)
    below = np.concatenate([[0], np.cumsum(by_value)])
    return bool(max(np.abs(below).max(), np.abs(below + by_missing).max()) >= _SEPARATION)
