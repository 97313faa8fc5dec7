"""Holds cards to a tool's rows, which the built-in search does not know.

An installed solver says whether the tool's own variables can meet them. Where the rows read only which terms and
features are used, each choice that cannot is cut off by a linear row, and the search runs again, as in
logic-based Benders decomposition.
"""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from typing import Any

import pyomo.environ as pyo

from riskdsl._diagnostics import mistake
from riskdsl._ir.problem import Card, CardPart, LinearRow, Problem, ToolRow
from riskdsl._ir.solving import Answer, Effort
from riskdsl._ir.watch import Watch
from riskdsl._lower.tool_rows import grafted

# What solvers allow a row by default.
FEASIBILITY = 1e-6
_MOST_SECONDS = 60
_NO_SOLUTION = (pyo.TerminationCondition.infeasible, pyo.TerminationCondition.infeasibleOrUnbounded)

Parts = Mapping[tuple[CardPart, int], int]


def parts_read(problem: Problem, points: Sequence[float]) -> Parts:
    read = ((part, index) for row in problem.each(ToolRow) for _, part, index in row.stand_ins)
    return {(part, index): problem.value_of(part, index, points) for part, index in read}


def is_within(low: float | None, value: float | None, high: float | None) -> bool:
    return (
        value is not None
        and (low is None or value >= low - FEASIBILITY)
        and (high is None or value <= high + FEASIBILITY)
    )


def own_values(rows: Sequence[ToolRow], fixed: Parts) -> dict[int, float] | None:
    """Values of the tool's variables, by their ids, that meet the rows, if any do. Flags not `fixed` are free."""
    model = pyo.ConcreteModel()
    model.free, model.rows = pyo.Var(pyo.Any, domain=pyo.Binary, dense=False), pyo.ConstraintList()
    bodies, copies = grafted(rows, model, lambda *part: fixed[part] if part in fixed else model.free[part])
    for row, body in zip(rows, bodies, strict=True):
        if pyo.is_potentially_variable(body) and pyo.polynomial_degree(body) != 0:
            model.rows.add((row.low, body, row.high))
        elif not is_within(row.low, pyo.value(body, exception=False), row.high):
            return None
    if len(model.rows):
        model.objective = pyo.Objective(expr=0)
        solver = "highs" if all(row.body.polynomial_degree() == 1 for row in model.rows.values()) else "scip_direct"
        results = pyo.SolverFactory(solver).solve(model, load_solutions=False, timelimit=_MOST_SECONDS)
        if results.solver.termination_condition in _NO_SOLUTION:
            return None
        if not pyo.check_optimal_termination(results):
            raise mistake("solver-failed", f"{solver} could not say whether a card meets the added constraints")
        model.solutions.load_from(results)
    return {key: _any_value(copy) if copy.value is None else copy.value for key, copy in copies.items()}


def _any_value(variable: Any) -> float:
    return next((float(end) for end in variable.bounds if end is not None), 0.0)


def may_have(problem: Problem, points: Sequence[float]) -> bool:
    return own_values(problem.each(ToolRow), parts_read(problem, points)) is not None


def without_tool_rows(problem: Problem) -> Problem:
    return replace(problem, primitives=tuple(row for row in problem.primitives if not isinstance(row, ToolRow)))


def _cutting_off(problem: Problem, card: Card) -> LinearRow:
    """Forbids as few of the card's choices together as are enough to break the rows."""
    rows, blamed = problem.each(ToolRow), dict(parts_read(problem, card.points))
    for part in sorted(blamed, key=blamed.__getitem__):
        if own_values(rows, rest := {key: value for key, value in blamed.items() if key != part}) is None:
            blamed = rest
    used, features = (
        {index: 2.0 * value - 1 for (part, index), value in blamed.items() if part == wanted}
        for wanted in ("used", "features")
    )
    return LinearRow(None, sum(blamed.values()) - 1, used=used, features=features)


def search_with_cuts(
    problem: Problem, effort: Effort, watch: Watch, search: Callable[[Problem, Effort], Answer]
) -> Answer:
    """Most cuts are found from cards that nothing is proved of, which come quickly."""
    relaxed, held = without_tool_rows(problem), list[Card]()
    for asked in (effort,) if effort.any_card else (replace(effort, gap=1.0), effort):
        while True:
            answer = search(relaxed, asked)
            broken = [card for card in answer.cards if not may_have(problem, card.points)]
            held = [*(card for card in answer.cards if card not in broken), *held]
            if not (broken and watch.left):
                break
            relaxed = relaxed.adding(_cutting_off(problem, card) for card in broken)
        if answer.infeasible or not watch.left:
            break
    best = tuple(sorted(held, key=lambda card: card.objective)[:1])
    return answer if not broken and answer.cards[:1] == best else Answer(best, answer.bound)
