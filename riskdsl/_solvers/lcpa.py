"""The lattice cutting-plane algorithm: the loss enters one branch-and-bound tree as lazy cuts.

Where a solution's stand-in loss is below the true one, a tangent plane is added. Relaxed solutions
are rounded and polished into cards, and each better card tightens the limits on the objective and the size.
"""

import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import pyscipopt
from pyscipopt import SCIP_RESULT

from riskdsl._ir.problem import RELATIVE_PROOF, Card
from riskdsl._lower.loss import Planes
from riskdsl._solvers.runs import Ending, Run, run_scip

# Each rounding waits this many times as long as the last.
_ROUNDING_PATIENCE = 1.3
_SEPARATION_DEPTH = 6


class _LossHandler(pyscipopt.Conshdlr):  # type: ignore[misc]
    def __init__(
        self, planes: Planes, twin: Callable[[Any], Any], polish: Callable[[Sequence[float]], Card | None]
    ) -> None:
        self.planes, self.polish = planes, polish
        structure = self.structure = planes.structure
        scale, model = structure.problem.scale, structure.model
        self.points, self.used = list(map(twin, structure.points)), list(map(twin, structure.used))
        self.inputs = list(
            map(
                twin,
                [*structure.points, model.intercept] if scale else [*structure.coefficients, model.offset],
            )
        )
        self.slope = None if scale else twin(model.slope)
        self.scale, self.loss = scale or 1.0, twin(planes.means[0])
        self.calls, self.next_rounding, self.most_terms = 0, 1.0, structure.problem.most_terms

    def _cut(self, solution: Any, tolerance: float) -> tuple[float, list[float]] | None:
        """A plane that the solution is below."""
        values = np.array([self.model.getSolVal(solution, each) for each in self.inputs]) / self.scale
        ((constant, factors, by_offset),) = self.planes.planes(values[:-1], values[-1])
        slopes = np.append(factors, by_offset)
        lack = constant + slopes @ values - self.model.getSolVal(solution, self.loss)
        return (constant, (slopes / self.scale).tolist()) if lack > tolerance * max(1, abs(constant)) else None

    def conscheck(self, constraints: Any, solution: Any, *_: Any) -> dict[str, Any]:
        return {"result": SCIP_RESULT.INFEASIBLE if self._cut(solution, 3e-7) else SCIP_RESULT.FEASIBLE}

    def consenfolp(self, *_: Any) -> dict[str, Any]:
        self._round()
        return {"result": self._add(self._cut(None, 3e-7)) or SCIP_RESULT.FEASIBLE}

    def consenfops(self, *_: Any) -> dict[str, Any]:
        return {"result": SCIP_RESULT.SOLVELP if self._cut(None, 3e-7) else SCIP_RESULT.FEASIBLE}

    def conssepalp(self, *_: Any) -> dict[str, Any]:
        self._round()
        cut = self._cut(None, 1e-3) if self.model.getDepth() <= _SEPARATION_DEPTH else None
        return {"result": self._add(cut) or SCIP_RESULT.DIDNOTFIND}

    def conslock(self, constraint: Any, kind: Any, down: int, up: int) -> None:
        for variable in [*self.inputs, self.loss]:
            self.model.addVarLocksType(self.model.getTransformedVar(variable), kind, down + up, down + up)

    def _add(self, cut: tuple[float, list[float]] | None) -> Any:
        if cut is None:
            return None
        row = self.model.createEmptyRowUnspec(lhs=cut[0], rhs=None, local=False, removable=True)
        for variable, factor in zip([self.loss, *self.inputs], [-1.0, *cut[1]], strict=True):
            self.model.addVarToRow(row, self.model.getTransformedVar(variable), -factor)
        empty = self.model.addCut(row, forcecut=True)
        self.model.addPoolCut(row)
        self.model.releaseRow(row)
        return SCIP_RESULT.CUTOFF if empty else SCIP_RESULT.SEPARATED

    def _round(self) -> None:
        self.calls += 1
        if self.calls < self.next_rounding:
            return
        self.next_rounding = self.calls * _ROUNDING_PATIENCE
        real = np.array([self.model.getSolVal(None, each) for each in self.points])
        real[np.argsort(-np.abs(real))[max(self.most_terms, 0) :]] = 0
        self.tighten(self.polish(real.tolist()))

    def tighten(self, best: Card | None) -> None:
        if best is None:
            return
        scip, penalty = self.model, self.structure.problem.penalty
        limit = best.objective * (1 - RELATIVE_PROOF / 2) * self.structure.objective_unit
        if limit < scip.getObjlimit():
            scip.setObjlimit(limit)
        least_loss = scip.getTransformedVar(self.loss).getLbGlobal() if self.calls else 0.0
        most = math.floor((best.objective - least_loss) / penalty + 1e-9) if penalty else self.most_terms
        if most < self.most_terms:
            self.most_terms = most
            scip.addCons(pyscipopt.quicksum(self.used) <= most)


def run_lcpa(run: Run, planes: Planes, polish: Callable[[Sequence[float]], Card | None]) -> Ending:
    """`polish` takes points, and gives the best card known after it has tried to improve them."""

    def prepare(scip: Any, twin: Callable[[Any], Any]) -> None:
        handler = _LossHandler(planes, twin, polish)
        scip.includeConshdlr(handler, "loss", "the logistic loss", enfopriority=-10, chckpriority=-10, sepafreq=1)
        scip.addPyCons(scip.createCons(handler, "loss", propagate=False))
        # Each of these reasons from the rows at hand, which are not yet all of them.
        scip.setParams({"misc/usesymmetry": 0, "misc/allowstrongdualreds": False, "misc/allowweakdualreds": False})
        scip.setParams({"presolving/maxrestarts": 0, "estimation/restarts/restartpolicy": "n"})
        scip.setPresolve(pyscipopt.SCIP_PARAMSETTING.OFF)
        scip.setHeuristics(pyscipopt.SCIP_PARAMSETTING.OFF)
        handler.tighten(run.start)

    return run_scip(run, prepare)
