"""Who is predicted positive: SLIM's indicator for each cell, the bounds on yeses, and a rule's objective."""

import math
from dataclasses import replace
from fractions import Fraction
from functools import cache, partial
from typing import Any

import numpy as np
import pyomo.core as pyo

from riskdsl._convex.cells import Cells
from riskdsl._ir.arrays import Floats, Mask
from riskdsl._ir.model import SCORE_TOLERANCE
from riskdsl._ir.problem import SLOPE_RANGE, Card, YesBound, common_step, decimal_step
from riskdsl._lower.structure import Structure, weighted

# Solvers keep whole numbers apart up to about this size.
_LARGEST_OBJECTIVE = 2e9


def add_decisions(structure: Structure, cells: Cells, known: Card | None) -> list[Any]:
    """For each cell a 0/1 variable, or the number that it is sure to be. Only a rule has a `known` one."""
    problem, model = structure.problem, structure.model
    bounds = problem.each(YesBound)
    rows = [problem.whole_row(bound) or problem.unit_row(bound) for bound in bounds]
    loads = [cells.sum(factors) for factors, _ in rows]
    stakes = [
        *loads,
        *([cells.sum(problem.yes_cost), cells.shares[1] - cells.shares[0]] if problem.is_rule else []),
    ]
    # An indicator is tied down only on the side to which something pulls it.
    pulled_up, pulled_down = np.min(stakes, axis=0) < 0, np.max(stakes, axis=0) > 0
    grid = decimal_step(problem.amounts)
    step, (low, high) = float(grid or 0), cells.score_range(structure.ranges)
    structure.is_exact &= grid is not None
    structure.is_exact &= problem.free_cut or problem.moves_intercept  # no convex row holds an intercept at its best
    if problem.free_cut or problem.scale is None:
        model.cut = pyo.Var(domain=pyo.Integers if grid == 1 else pyo.Reals, bounds=(low.min(), high.max() + 1))
        if problem.stated_cut is not None:
            model.cut.bounds = (math.ceil(problem.stated_cut / step) * step if step else problem.stated_cut,) * 2
        if grid == 1:
            structure.starting(model.cut, lambda card: np.clip(math.ceil(card.cut), *model.cut.bounds))
        shift, least = -model.cut, 0.0
        low, high = low - model.cut.ub, high - model.cut.lb
    else:
        shift, least = model.intercept, problem.scale * problem.decision_logit + problem.decision_margin
        least -= problem.intercept_shift
        least = math.ceil(least / step) * step if step else least
        low, high = low + model.intercept.lb, high + model.intercept.ub
    sure_yes, sure_no = _decided(cells, known)
    said = cache(lambda card: cells.x @ np.array(card.points) >= card.cut)

    def indicator(cell: int) -> Any:
        if sure_yes[cell] or sure_no[cell]:
            yes: Any = int(sure_yes[cell])
        elif low[cell] >= least or high[cell] < least - step / 2:
            return int(low[cell] >= least)
        else:
            yes = structure.flag(lambda card: said(card)[cell])
        score = weighted(cells.x[cell], structure.points) + shift
        if pulled_up[cell] or sure_yes[cell]:
            structure.require(score >= least - float(least - low[cell]) * (1 - yes))
        if pulled_down[cell] or sure_no[cell]:
            structure.require(score <= least - step + float(high[cell] - least + step) * yes)
        if problem.scale is None and not problem.free_cut:
            reach = SLOPE_RANGE[1] * float(high[cell] - low[cell]) + model.offset.ub + abs(problem.decision_logit)
            structure.require(structure.linear(cells.x[cell]) >= problem.decision_logit - reach * (1 - yes))
            structure.require(structure.linear(cells.x[cell]) <= problem.decision_logit + reach * yes)
        return yes

    indicators = [indicator(cell) for cell in range(len(cells.x))]
    for bound, load, (_, limit) in zip(bounds, loads, rows, strict=True):
        structure.require(weighted(load, indicators) <= limit, bound.origin)
    if problem.top_share:
        above = [structure.flag(partial(_is_above_the_cut, cells, cell)) for cell in range(len(cells.x))]
        for is_above, x, highest in zip(above, cells.x, high, strict=True):
            structure.require(weighted(x, structure.points) + shift <= float(highest) * is_above, bounds[0].origin)
        # The rows above the cut's own score fall short of the share.
        short = replace(
            bounds[0], factors=tuple(-factor for factor in bounds[0].factors), limit=-bounds[0].limit, strict=True
        )
        factors, limit = problem.whole_row(short) or problem.unit_row(short)
        structure.require(weighted(cells.sum(factors), above) <= limit, short.origin)
    return indicators


def _is_above_the_cut(cells: Cells, cell: int, card: Card) -> bool:
    return bool(cells.x[cell] @ np.array(card.points) > card.cut + 2 * SCORE_TOLERANCE)


def _decided(cells: Cells, known: Card | None) -> tuple[Mask, Mask]:
    """Data reduction: cells whose dearer answer alone would cost more than a known rule does."""
    problem = cells.problem
    cost = cells.sum(problem.yes_cost)
    room = known.objective - problem.base_cost - np.minimum(cost, 0).sum() if known else math.inf
    room += 1e-9 * np.abs(cost).sum()
    return -cost > room, cost > room


def _objective_step(structure: Structure) -> float | None:
    """What every difference between two rules' objectives is a multiple of."""
    problem = structure.problem
    numbers = [*problem.yes_cost.tolist(), problem.penalty, problem.base_cost]
    fractions = [Fraction(number).limit_denominator(10**7) for number in numbers]
    if problem.weight_step is None or not np.allclose(list(map(float, fractions)), numbers, rtol=1e-13, atol=0):
        return None
    return float(common_step([*(fraction * problem.weight_step for fraction in fractions[:-2]), *fractions[-2:]]))


def add_rule_objective(structure: Structure, cells: Cells, yes: list[Any], whole_numbers: bool) -> None:
    """The objective in steps. Errors, size and total points, in that order, add less than one step."""
    problem = structure.problem
    cost: Floats = cells.sum(problem.yes_cost)
    loss = problem.base_cost + weighted(cost, yes) + problem.penalty * pyo.quicksum(structure.used)
    most, step = max(problem.most_terms, 0), _objective_step(structure)
    span = abs(problem.base_cost) + float(np.abs(cost).sum()) + problem.penalty * most or 1.0
    reaches = sorted((max(map(abs, domain), default=0) for domain in problem.domains), reverse=True)
    per_term = sum(reaches[:most]) + 1
    per_error = per_term * (most + 1)
    errors = cells.sum(np.where(problem.positive, -1.0, 1.0)) / float(problem.weight_step or 1)
    follows = not problem.penalty and np.allclose(cost * np.abs(errors).sum(), errors * np.abs(cost).sum(), rtol=1e-12)
    per_step = per_error * (1 if follows else round(np.abs(errors).sum()) + 1)
    if step is None or span / step * per_step > _LARGEST_OBJECTIVE:
        structure.objective_unit = 1e6 / span if whole_numbers else 1.0
        structure.model.objective = pyo.Objective(expr=structure.objective_unit * loss + 0 * structure.used[0])
        return
    ties = per_term * pyo.quicksum(structure.used)
    for points in structure.points:
        size = structure.real(0)
        structure.require(size >= points)
        structure.require(size >= -points)
        ties += size
    if not follows:
        ties += per_error * (weighted(errors, yes) - float(np.minimum(errors, 0).sum()))
    factor = per_step if whole_numbers else 1
    structure.objective_unit, structure.objective_step = factor / step, step
    structure.model.objective = pyo.Objective(expr=factor / step * loss + factor / per_step * ties)
