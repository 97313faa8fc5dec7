"""HiGHS, through highspy."""

import math

import highspy

from riskdsl._solvers.runs import Driver, Ending, ModelFile, Run

# They solve smaller MILPs, which seldom beat a start and would be paid for again in every round of planes.
_SLOW_HEURISTICS = ("rins", "rens", "root_reduced_cost", "feasibility_jump")


def load(name: str) -> Driver:
    return run_highs


def run_highs(run: Run, own_process: bool = True) -> Ending:
    highs = highspy.Highs()
    highs.setOptionValue("output_flag", False)
    file = ModelFile(run.structure, highs.readModel)
    column = {name: index for index, name in enumerate(highs.allVariableNames())}
    options = {"time_limit": run.seconds, "mip_rel_gap": run.effort.gap, "mip_abs_gap": 0.0, "random_seed": run.seed}
    # HiGHS fails if the number of threads changes within a process.
    for option, value in (options | ({"threads": run.effort.threads} if own_process else {})).items():
        highs.setOptionValue(option, value)
    if run.start:
        start = file.start(run.start)
        highs.setSolution(len(start), [column[label] for label in start], list(start.values()))
        for heuristic in _SLOW_HEURISTICS if run.planes else ():
            highs.setOptionValue(f"mip_heuristic_run_{heuristic}", False)
    places = [column[file.label(points)] for points in run.structure.points]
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
        file.store(lambda label: values[column[label]])
    finished = status == highspy.HighsModelStatus.kOptimal
    has_bound = finished or status == highspy.HighsModelStatus.kTimeLimit
    return Ending(finished, solved, info.mip_dual_bound if has_bound else None)
