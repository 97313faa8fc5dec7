"""Fits any compiled model, loading only the machinery that its kind needs."""

from riskdsl._diagnostics import Findings
from riskdsl._fitting.compiled import Compiled, Fitted, Request
from riskdsl._ir.plan import Plan


def fit(compiled: Compiled, request: Request, findings: Findings, explains: bool = True) -> Fitted:
    """`explains` looks for the clash in an impossible model."""
    if isinstance(compiled.lowered, Plan):
        from riskdsl._fitting.gam import fit_gam

        return fit_gam(compiled.bound, compiled.lowered, request, findings)
    from riskdsl._fitting.card import fit_card

    return fit_card(compiled.bound, compiled.lowered, request, findings, explains)
