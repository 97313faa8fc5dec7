"""SCIP, through PySCIPOpt. It uses one thread."""

import math
from collections.abc import Callable
from pathlib import Path
from typing import Any

import pyscipopt

from riskdsl._solvers.lattice import FEASIBILITY
from riskdsl._solvers.runs import Driver, Ending, ModelFile, Run


def load(name: str) -> Driver:
    return run_scip


def run_scip(run: Run, prepare: Callable[[Any, Callable[[Any], Any]], None] | None = None) -> Ending:
    """`prepare` takes the place of the start. It gets SCIP's model, and the way from a Pyomo variable to SCIP's."""
    scip = pyscipopt.Model()
    scip.hideOutput()

    def read(name: str) -> None:
        """SCIP takes no spaces in a square."""
        Path(name).write_bytes(Path(name).read_bytes().replace(b" ^ 2", b"^2"))
        scip.readProblem(name)

    file = ModelFile(run.structure, read)
    variables = {variable.name: variable for variable in scip.getVars()}
    scip.setParams({"limits/time": run.seconds, "limits/gap": run.effort.gap, "numerics/feastol": FEASIBILITY})
    scip.setParam("randomization/randomseedshift", run.seed)

    def twin(variable: Any) -> Any:
        return variables[file.label(variable)]

    if prepare:
        prepare(scip, twin)
    elif run.start:
        partial = scip.createPartialSol()
        for label, value in file.start(run.start).items():
            scip.setSolVal(partial, variables[label], value)
        scip.addSol(partial)
        # By default it passes over a start that leaves most variables open, as ours leave the cells' losses.
        scip.setParam("heuristics/completesol/maxunknownrate", 1.0)

    def on_solution(*_: object) -> None:
        run.on_points([scip.getSolVal(scip.getBestSol(), twin(points)) for points in run.structure.points])

    scip.attachEventHandlerCallback(on_solution, [pyscipopt.SCIP_EVENTTYPE.BESTSOLFOUND], name="cards")
    scip.attachEventHandlerCallback(
        lambda *_: run.on_bound(scip.getDualbound()), [pyscipopt.SCIP_EVENTTYPE.NODEFOCUSED], name="bounds"
    )
    scip.optimize()
    status, limit = scip.getStatus(), scip.getObjlimit()
    if status == "infeasible":
        return Ending(True, False, math.inf if scip.isInfinity(limit) else limit)
    if solved := scip.getNSols() > 0:
        file.store(lambda label: scip.getSolVal(scip.getBestSol(), variables[label]))
    known = status in ("optimal", "gaplimit", "timelimit")
    return Ending(status in ("optimal", "gaplimit"), solved, scip.getDualbound() if known else None)
