"""CPLEX, through its Python library. A risk score's loss enters as lazy constraints."""

import math
from typing import Any

import cplex
from cplex.callbacks import Context

from riskdsl._solvers.lattice import FEASIBILITY, Cut, Lattice
from riskdsl._solvers.runs import Driver, Ending, ModelFile, Run

_SEPARATION_DEPTH = 6


def load(name: str) -> Driver:
    return _run


class _Callback:
    def __init__(self, run: Run, model: Any, file: ModelFile) -> None:
        self.run = run
        self.lattice = Lattice(run, run.planes) if run.planes else None
        self.points = [model.variables.get_indices(file.label(points)) for points in run.structure.points]
        variables = self.lattice.variables if self.lattice else []
        self.variables = [model.variables.get_indices(file.label(variable)) for variable in variables]
        self.contexts = Context.id.candidate | Context.id.global_progress
        if self.lattice:
            self.contexts |= Context.id.relaxation

    def invoke(self, context: Any) -> None:
        if context.in_global_progress():
            # This is the least over the open nodes, and so is no bound once they are all worse than the incumbent.
            bound = context.get_double_info(Context.info.best_bound)
            if bound < min(context.get_double_info(Context.info.best_solution), cplex.infinity):
                self.run.on_bound(bound)
        elif context.in_candidate():
            if self.lattice and (cut := self.lattice.cut_at_card(context.get_candidate_point(self.variables))):
                context.reject_candidate([self._row(cut)], "G", [cut.least])
            else:
                self.run.on_points(context.get_candidate_point(self.points))
        elif self.lattice:
            if self.lattice.is_time_to_round():
                self.lattice.round(context.get_relaxation_point(self.points))
            is_shallow = context.get_long_info(Context.info.node_depth) <= _SEPARATION_DEPTH
            if is_shallow and (cut := self.lattice.cut_between_cards(context.get_relaxation_point(self.variables))):
                context.add_user_cut(
                    self._row(cut), "G", cut.least, cplex.callbacks.UserCutCallback.use_cut.force, False
                )

    def _row(self, cut: Cut) -> Any:
        return cplex.SparsePair(self.variables, cut.factors)


def _run(run: Run) -> Ending:
    with cplex.Cplex() as model:
        for silence in (model.set_log_stream, model.set_results_stream, model.set_warning_stream):
            silence(None)
        file, settings = ModelFile(run.structure, model.read), model.parameters
        settings.timelimit.set(run.seconds)
        settings.threads.set(run.effort.threads)
        settings.randomseed.set(run.seed)
        settings.mip.tolerances.mipgap.set(min(run.effort.gap, 1.0))
        settings.mip.tolerances.absmipgap.set(0)
        settings.simplex.tolerances.feasibility.set(FEASIBILITY)
        if run.planes:  # these reason from the rows at hand, which are not yet all of them
            settings.preprocessing.reduce.set(settings.preprocessing.reduce.values.primal)
            settings.preprocessing.reformulations.set(settings.preprocessing.reformulations.values.none)
        if run.start:
            start = file.start(run.start)
            model.MIP_starts.add([list(start), list(start.values())], model.MIP_starts.effort_level.solve_MIP)
        callback = _Callback(run, model, file)
        model.set_callback(callback, callback.contexts)
        model.solve()
        solution, named = model.solution, model.solution.status
        status = solution.get_status()
        # No objective of ours is unbounded.
        if status in (named.MIP_infeasible, named.MIP_infeasible_or_unbounded):
            return Ending(True, False, math.inf)
        if solved := solution.is_primal_feasible():
            file.store(solution.get_values)
        finished = status in (named.MIP_optimal, named.optimal_tolerance)
        has_bound = finished or status in (named.MIP_time_limit_feasible, named.MIP_time_limit_infeasible)
        return Ending(finished, solved, solution.MIP.get_best_objective() if has_bound else None)
