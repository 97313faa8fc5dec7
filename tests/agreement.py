"""Holds a solver to the enumerated optimum."""

import pytest
from brute import every_card

import riskdsl
from riskdsl._diagnostics import Findings
from riskdsl._fitting.fit import fit
from riskdsl._fitting.request import Request
from riskdsl._ir.watch import Watch


def agrees(case, solver, **request):
    cards, program = every_card(case), riskdsl.compile(case.source, data=case.frame)
    if not cards:
        with pytest.raises(riskdsl.NoModelError) as caught:
            fit(program._compiled, Request(solver), Watch(60), Findings(), explains=False)
        assert caught.value.status == "infeasible"
        return cards, None
    found = program.fit(solver, **request)
    result = found.to_dict()
    assert not [each for each in found.diagnostics if each.code == "solver-failed"]
    assert result["objective"] == pytest.approx(cards[0][0], rel=2e-6, abs=1e-7 if case.scale is None else 1e-9)
    assert result["status"] == "optimal"
    return cards, found
