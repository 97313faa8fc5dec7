"""Picks a solver and runs it."""

import math
import time
from dataclasses import replace
from functools import partial

from riskdsl._diagnostics import Findings
from riskdsl._ir.problem import GroupLimit, Problem, ScoreBound, ToolRow, Turn
from riskdsl._ir.solving import Answer, Effort, Known
from riskdsl._ir.watch import GRACE, LOADING, Watch
from riskdsl._solvers.catalogue import solver_named

# Past this many ways to give points to one set of terms, a rule is proved sooner as a MILP, if that is small.
_MOST_POINT_CHOICES = 1e10
_SMALL_MILP_ROWS = 600
_MOST_RESCUE_SECONDS = 5


def choose(problem: Problem, cards: int = 1) -> tuple[str, str]:
    """The solver that `auto` stands for, and why. `docs/benchmarks.md` has the measurements."""
    if any(row.reads_points for row in problem.each(ToolRow)):
        return "highs" if problem.tool_degree <= 1 else "scip", "the search cannot hold what the tool has added"
    sizes = sorted((len(domain) for domain in problem.domains), reverse=True)[: max(problem.most_terms, 0)]
    many_choices = sum(math.log(max(size, 1)) for size in sizes) > math.log(_MOST_POINT_CHOICES)
    is_small_milp = len(problem.weight) <= _SMALL_MILP_ROWS and not problem.each(GroupLimit)
    if problem.is_rule and many_choices and is_small_milp and cards == 1:
        return "highs", "a long rule on few distinct rows is proved sooner as a MILP"
    if not problem.has_intercept:
        return "search", "a bound on the real fit rules out whole families of sets of terms at once"
    if len(problem.amounts):
        return "search", "a convex bound rules out each set of terms sooner than a MIP solver's tree does"
    return (
        "search",
        "yes/no terms collapse the rows to small tables, whose bounds rule out most sets of terms",
    )


def solve(name: str, problem: Problem, effort: Effort, watch: Watch, findings: Findings) -> Answer:
    with watch.paused(LOADING):
        from riskdsl._search import search
        from riskdsl._solvers.outside import solve_outside

    def searched(problem: Problem, effort: Effort, watch: Watch = watch) -> Answer:
        return search(problem, effort, watch, partial(_meeting_structure, problem, effort, watch))

    low, high = problem.intercept_range()
    if low > high or not all(problem.domains):
        return Answer((), math.inf)
    is_outside = solver_named(name).route is not None
    if not problem.each(ToolRow):
        return solve_outside(name, problem, effort, watch, findings) if is_outside else searched(problem, effort)
    from riskdsl._solvers.tool_rows import may_have, search_with_cuts, without_tool_rows

    if not is_outside:
        return search_with_cuts(problem, effort, watch, searched)
    with watch.inner(watch.left / 4) as first:  # the best card without the tool's rows is a bound, and may meet them
        relaxed = searched(without_tool_rows(problem), effort, first)
    if relaxed.infeasible or (relaxed.cards and may_have(problem, relaxed.cards[0].points)):
        return relaxed
    effort = replace(effort, known=Known(floor=-math.inf if relaxed.bound is None else relaxed.bound))
    return solve_outside(name, problem, effort, watch, findings, partial(may_have, problem))


def _meeting_structure(problem: Problem, effort: Effort, watch: Watch) -> list[int] | bool:
    """Points that meet all the statements that need no rows; else whether there may be some."""
    if len(problem.joint_rows) <= 1 and not problem.each(ScoreBound) and not problem.each(Turn):
        return True
    with watch.paused(LOADING):
        import pyomo.core as pyo

        from riskdsl._lower.structure import Structure
        from riskdsl._solvers.drivers.highs import run_highs
        from riskdsl._solvers.runs import Run

    structure = Structure(problem)
    structure.model.objective = pyo.Objective(expr=pyo.quicksum(structure.used))
    deadline = time.monotonic() + max(min(watch.left / 2, _MOST_RESCUE_SECONDS), GRACE)
    ending = run_highs(Run(structure, deadline, replace(effort, gap=0.5)), own_process=False)
    return [round(points.value) for points in structure.points] if ending.solved else ending.bound != math.inf
