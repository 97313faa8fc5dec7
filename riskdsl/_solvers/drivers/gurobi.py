"""Gurobi, through gurobipy. A risk score's loss enters as lazy constraints."""

import math
from functools import partial
from typing import Any

import gurobipy
from gurobipy import GRB

from riskdsl._solvers.lattice import FEASIBILITY, Cut, Lattice
from riskdsl._solvers.runs import Driver, Ending, ModelFile, Run

# Gurobi does not tell a node's depth, so cuts between cards are sought in the first nodes.
_SEPARATION_NODES = 200


def load(name: str) -> Driver:
    return partial(_run, gurobipy.Env(params={"OutputFlag": 0}))


class _Callback:
    def __init__(self, run: Run, model: Any, file: ModelFile) -> None:
        self.run = run
        self.lattice = Lattice(run, run.planes) if run.planes else None
        self.points = [model.getVarByName(file.label(points)) for points in run.structure.points]
        self.variables = (
            [model.getVarByName(file.label(variable)) for variable in self.lattice.variables] if self.lattice else []
        )

    def __call__(self, model: Any, where: int) -> None:
        if where == GRB.Callback.MIP:
            self.run.on_bound(model.cbGet(GRB.Callback.MIP_OBJBND))
        elif where == GRB.Callback.MIPSOL:
            if self.lattice and (cut := self.lattice.cut_at_card(model.cbGetSolution(self.variables))):
                self._add(model, cut)
            else:
                self.run.on_points(model.cbGetSolution(self.points))
        elif where == GRB.Callback.MIPNODE and self.lattice and model.cbGet(GRB.Callback.MIPNODE_STATUS) == GRB.OPTIMAL:
            if self.lattice.is_time_to_round():
                self.lattice.round(model.cbGetNodeRel(self.points))
            is_early = model.cbGet(GRB.Callback.MIPNODE_NODCNT) <= _SEPARATION_NODES
            if is_early and (cut := self.lattice.cut_between_cards(model.cbGetNodeRel(self.variables))):
                self._add(model, cut)

    def _add(self, model: Any, cut: Cut) -> None:
        model.cbLazy(gurobipy.LinExpr(cut.factors, self.variables) >= cut.least)


def _run(environment: Any, run: Run) -> Ending:
    models: list[Any] = []
    file = ModelFile(run.structure, lambda path: models.append(gurobipy.read(path, environment)))
    with models[0] as model:
        settings = {"TimeLimit": run.seconds, "MIPGap": run.effort.gap, "MIPGapAbs": 0, "Seed": run.seed}
        settings |= {"Threads": run.effort.threads, "FeasibilityTol": FEASIBILITY}
        for setting, value in (settings | {"LazyConstraints": int(run.planes is not None)}).items():
            model.setParam(setting, value)
        for label, value in file.start(run.start).items() if run.start else ():
            model.getVarByName(label).Start = value
        model.optimize(_Callback(run, model, file))
        # No objective of ours is unbounded.
        if model.Status in (GRB.INFEASIBLE, GRB.INF_OR_UNBD):
            return Ending(True, False, math.inf)
        if solved := model.SolCount > 0:
            file.store(lambda label: model.getVarByName(label).X)
        has_bound = model.Status in (GRB.OPTIMAL, GRB.TIME_LIMIT)
        return Ending(model.Status == GRB.OPTIMAL, solved, model.ObjBound if has_bound else None)
