"""Lattice cutting planes on SCIP, as a constraint handler.

Each better card also tightens the limits on the objective and the size.
"""

import math
from collections.abc import Callable
from typing import Any

import pyscipopt
from pyscipopt import SCIP_RESULT

from riskdsl._ir.problem import Card
from riskdsl._ir.solving import RELATIVE_PROOF
from riskdsl._lower.likelihood import ProfilePlanes
from riskdsl._lower.planes import Planes
from riskdsl._solvers.drivers.scip import run_scip
from riskdsl._solvers.lattice import Cut, Lattice
from riskdsl._solvers.runs import Driver, Ending, Run

_SEPARATION_DEPTH = 6


def load(name: str) -> Driver:
    return run_lcpa


class _LossHandler(pyscipopt.Conshdlr):  # type: ignore[misc]
    def __init__(self, run: Run, planes: Planes | ProfilePlanes, twin: Callable[[Any], Any]) -> None:
        self.structure, self.lattice = run.structure, Lattice(run, planes)
        self.points, self.used = list(map(twin, run.structure.points)), list(map(twin, run.structure.used))
        self.variables = list(map(twin, self.lattice.variables))
        self.most_terms = run.structure.ranges.most_terms

    def _values(self, solution: Any = None) -> list[float]:
        return [self.model.getSolVal(solution, variable) for variable in self.variables]

    def conscheck(self, constraints: Any, solution: Any, *_: Any) -> dict[str, Any]:
        is_cut_off = self.lattice.cut_at_card(self._values(solution))
        return {"result": SCIP_RESULT.INFEASIBLE if is_cut_off else SCIP_RESULT.FEASIBLE}

    def consenfolp(self, *_: Any) -> dict[str, Any]:
        self._round()
        return {"result": self._add(self.lattice.cut_at_card(self._values())) or SCIP_RESULT.FEASIBLE}

    def consenfops(self, *_: Any) -> dict[str, Any]:
        return {"result": SCIP_RESULT.SOLVELP if self.lattice.cut_at_card(self._values()) else SCIP_RESULT.FEASIBLE}

    def conssepalp(self, *_: Any) -> dict[str, Any]:
        self._round()
        cut = self.lattice.cut_between_cards(self._values()) if self.model.getDepth() <= _SEPARATION_DEPTH else None
        return {"result": self._add(cut) or SCIP_RESULT.DIDNOTFIND}

    def conslock(self, constraint: Any, kind: Any, down: int, up: int) -> None:
        for variable in self.variables:
            self.model.addVarLocksType(self.model.getTransformedVar(variable), kind, down + up, down + up)

    def _add(self, cut: Cut | None) -> Any:
        if cut is None:
            return None
        row = self.model.createEmptyRowUnspec(lhs=cut.least, rhs=None, local=False, removable=True)
        for variable, factor in zip(self.variables, cut.factors, strict=True):
            self.model.addVarToRow(row, self.model.getTransformedVar(variable), factor)
        empty = self.model.addCut(row, forcecut=True)
        self.model.addPoolCut(row)
        self.model.releaseRow(row)
        return SCIP_RESULT.CUTOFF if empty else SCIP_RESULT.SEPARATED

    def _round(self) -> None:
        if self.lattice.is_time_to_round():
            best = self.lattice.round([self.model.getSolVal(None, points) for points in self.points])
            self.tighten(best, least_loss=self.model.getTransformedVar(self.variables[-1]).getLbGlobal())

    def tighten(self, best: Card | None, least_loss: float) -> None:
        if best is None:
            return
        scip, penalty = self.model, self.structure.problem.penalty
        limit = best.objective * (1 - RELATIVE_PROOF / 2) * self.structure.objective_unit
        if limit < scip.getObjlimit():
            scip.setObjlimit(limit)
        most = math.floor((best.objective - least_loss) / penalty + 1e-9) if penalty else self.most_terms
        if most < self.most_terms:
            self.most_terms = most
            scip.addCons(pyscipopt.quicksum(self.used) <= most)


def run_lcpa(run: Run) -> Ending:
    def prepare(scip: Any, twin: Callable[[Any], Any]) -> None:
        assert run.planes is not None
        handler = _LossHandler(run, run.planes, twin)
        scip.includeConshdlr(handler, "loss", "the true loss", enfopriority=-10, chckpriority=-10, sepafreq=1)
        scip.addPyCons(scip.createCons(handler, "loss", propagate=False))
        # Each of these reasons from the rows at hand, which are not yet all of them.
        scip.setParams({"misc/usesymmetry": 0, "misc/allowstrongdualreds": False, "misc/allowweakdualreds": False})
        scip.setParams({"presolving/maxrestarts": 0, "estimation/restarts/restartpolicy": "n"})
        scip.setPresolve(pyscipopt.SCIP_PARAMSETTING.OFF)
        scip.setHeuristics(pyscipopt.SCIP_PARAMSETTING.OFF)
        handler.tighten(run.start, least_loss=run.planes.least_loss)

    return run_scip(run, prepare)
