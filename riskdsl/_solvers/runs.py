"""One run of an outside solver on a Pyomo model."""

import math
import tempfile
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import pyomo.environ as pyo

from riskdsl._ir.problem import Card, Effort
from riskdsl._lower.card import write
from riskdsl._lower.structure import Structure
from riskdsl._solvers.catalogue import entry_for, pyomo_solver


@dataclass(frozen=True)
class Run:
    """`on_points` and `on_bound` hear of progress, so that stopping the solver loses nothing."""

    structure: Structure
    seconds: float
    effort: Effort
    start: Card | None = None
    on_points: Callable[[Sequence[float]], object] = lambda points: None
    on_bound: Callable[[float], object] = lambda bound: None


@dataclass(frozen=True)
class Ending:
    """Three separate facts. A bound is in the model's units, and infinite if the model has no solution."""

    finished: bool
    solved: bool  # the model's variables hold a solution
    bound: float | None


def load_file(structure: Structure, suffix: str, read: Callable[[str], object]) -> dict[int, str]:
    with tempfile.TemporaryDirectory() as folder:
        labels = write(structure.model, Path(folder, f"card.{suffix}"))
        read(str(Path(folder, f"card.{suffix}")))
    return labels


def _store(structure: Structure, labels: dict[int, str], value_of: Callable[[str], float]) -> None:
    for variable in structure.model.component_data_objects(pyo.Var):
        variable.set_value(value_of(labels[id(variable)]) if id(variable) in labels else 0, skip_validation=True)


def run_highs(run: Run, own_process: bool = True) -> Ending:
    import highspy

    highs, structure = highspy.Highs(), run.structure
    highs.setOptionValue("output_flag", False)
    labels = load_file(structure, "lp", highs.readModel)
    column = {name: index for index, name in enumerate(highs.allVariableNames())}
    options = {
        "time_limit": run.seconds,
        "mip_rel_gap": run.effort.gap,
        "mip_abs_gap": 0.0,
        "random_seed": run.effort.seed,
    }
    # HiGHS fails if the number of threads changes within a process.
    for option, value in (options | ({"threads": run.effort.threads} if own_process else {})).items():
        highs.setOptionValue(option, value)
    if run.start:
        given = [each for each in structure.start_from(run.start) if id(each) in labels]
        highs.setSolution(len(given), [column[labels[id(each)]] for each in given], [each.value for each in given])
    places = [column[labels[id(each)]] for each in structure.points]
    highs.cbMipImprovingSolution.subscribe(
        lambda event: run.on_points([event.data_out.mip_solution[at] for at in places])
    )
    highs.cbMipInterrupt.subscribe(lambda event: run.on_bound(event.data_out.mip_dual_bound))
    highs.run()
    status, info = highs.getModelStatus(), highs.getInfo()
    if status == highspy.HighsModelStatus.kInfeasible:
        return Ending(True, False, math.inf)
    solved = info.primal_solution_status == highspy.SolutionStatus.kSolutionStatusFeasible
    if solved:
        values = highs.getSolution().col_value
        _store(structure, labels, lambda label: values[column[label]])
    finished = status == highspy.HighsModelStatus.kOptimal
    return Ending(
        finished,
        solved,
        info.mip_dual_bound if finished or status == highspy.HighsModelStatus.kTimeLimit else None,
    )


def run_scip(run: Run, prepare: Callable[[Any, Callable[[Any], Any]], None] | None = None) -> Ending:
    """`prepare` gets SCIP's model, and the way from a Pyomo variable to SCIP's. SCIP uses one thread."""
    import pyscipopt

    scip, structure = pyscipopt.Model(), run.structure
    scip.hideOutput()
    labels = load_file(structure, "lp" if prepare else "nl", scip.readProblem)
    # SCIP names a variable of an .nl file by a letter for its type and then its number.
    variables = {each.name if prepare else f"v{each.name[1:]}": each for each in scip.getVars()}
    scip.setParams({"limits/time": min(run.seconds, 1e19), "limits/gap": run.effort.gap, "numerics/feastol": 1e-7})
    scip.setParam("randomization/randomseedshift", run.effort.seed)

    def twin(variable: Any) -> Any:
        return variables[labels[id(variable)]]

    if prepare:
        prepare(scip, twin)
    elif run.start:
        partial = scip.createPartialSol()
        for each in structure.start_from(run.start):
            if id(each) in labels:
                scip.setSolVal(partial, twin(each), each.value)
        scip.addSol(partial)

    def on_solution(*_: object) -> None:
        run.on_points([scip.getSolVal(scip.getBestSol(), twin(each)) for each in structure.points])

    scip.attachEventHandlerCallback(on_solution, [pyscipopt.SCIP_EVENTTYPE.BESTSOLFOUND], name="cards")
    scip.attachEventHandlerCallback(
        lambda *_: run.on_bound(scip.getDualbound()), [pyscipopt.SCIP_EVENTTYPE.NODEFOCUSED], name="bounds"
    )
    scip.optimize()
    status, limit = scip.getStatus(), scip.getObjlimit()
    if status == "infeasible":
        return Ending(True, False, math.inf if scip.isInfinity(limit) else limit)
    if solved := scip.getNSols() > 0:
        _store(structure, labels, lambda label: scip.getSolVal(scip.getBestSol(), variables[label]))
    known = status in ("optimal", "gaplimit", "timelimit")
    return Ending(status in ("optimal", "gaplimit"), solved, scip.getDualbound() if known else None)


def run_pyomo(name: str, run: Run) -> Ending:
    solver, entry, model = pyomo_solver(name), entry_for(name), run.structure.model
    # A program hands back its card only if it ends by itself, so it gets less than all the time.
    wanted = {"time": max(1, int(min(0.9 * run.seconds - 0.3, 2e6))), "gap": run.effort.gap}
    wanted |= {"threads": run.effort.threads, "seed": run.effort.seed + 1}
    options = {entry.options[key]: value for key, value in wanted.items() if key in entry.options} | dict(entry.always)
    if name == "cbc" and run.effort.threads == 1:
        del options["threads"]
    for variable in model.component_data_objects(pyo.Var):
        variable.set_value(None)
    extras = {"warmstart": True} if run.start and getattr(solver, "warm_start_capable", bool)() else {}
    if run.start and (extras or entry.takes == "MINLP"):
        run.structure.start_from(run.start)
    if name.endswith("_persistent") and hasattr(solver, "set_instance"):
        solver.set_instance(model)
    results = solver.solve(model, options=options, load_solutions=False, **extras)
    condition = results.solver.termination_condition
    if condition == pyo.TerminationCondition.infeasible:
        return Ending(True, False, math.inf)
    finished = condition in (pyo.TerminationCondition.optimal, pyo.TerminationCondition.globallyOptimal)
    solved = len(results.solution) > 0 and results.solver.status != pyo.SolverStatus.error
    if solved:
        model.solutions.load_from(results, default_variable_value=0)
        for variable in model.component_data_objects(pyo.Var):
            variable.set_value(variable.value or 0, skip_validation=True)
    stated = results.problem.lower_bound
    bound = float(stated) if isinstance(stated, int | float) and math.isfinite(stated) else None
    if finished and solved and "gap" in entry.options:
        value = float(pyo.value(model.objective))
        return Ending(True, True, value - run.effort.gap * abs(value))
    if not finished and bound is not None:
        bound = bound - 1e-5 * abs(bound) if entry.bound_at_limit else None  # it may be read from a rounded log
    return Ending(finished, solved, bound)
