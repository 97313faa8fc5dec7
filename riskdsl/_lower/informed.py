"""The model that a solver gets from us. It holds every card as good as a known one, and may lack the others."""

from itertools import islice, product
from typing import Literal

import numpy as np

from riskdsl._convex.cells import Cells
from riskdsl._convex.design import Design
from riskdsl._convex.root import RootRelaxation
from riskdsl._ir.problem import Card, Problem, YesBound
from riskdsl._lower import loss
from riskdsl._lower.card import Lowered, as_minlp, as_rule, by_planes, by_profile_planes, by_secants, has_exact_milp
from riskdsl._lower.narrowing import narrowed
from riskdsl._lower.neighbours import neighbours
from riskdsl._lower.planes import Planes
from riskdsl._lower.structure import Structure

# A risk score's loss: `milp` is secants or planes, and `lattice` is single planes that lazy cuts add to.
Form = Literal["milp", "minlp", "lattice"]

# Solvers' tolerances are absolute, so a mean loss is magnified for them.
_LOSS_UNIT = 1e4
# With more rows than this, one exact model is slower to solve than several small ones.
_FEW_SECANTS = 8_000
# More groups need fewer rounds, and make each slower.
_PLANE_GROUPS = 8
_STRETCHES = (1, 0.5, 0.8, 1.25, 2)
_SHIFTS = (0, -0.5, 0.5)
# Preparing is measured in arithmetic and not by the clock, so that every machine builds the same model.
# Each of its two parts gets about a twentieth of the time limit, and no more than about a second.
_WORK_A_SECOND = 5e8
_MOST_WORK = 1e10


def lower_informed(problem: Problem, form: Form, known: Card | None, time_limit: float) -> Lowered:
    if problem.is_rule:
        return as_rule(Structure(problem), Cells.of(problem), known, whole_numbers=True)
    (root := RootRelaxation(problem)).fit()
    work = min(_WORK_A_SECOND * time_limit, _MOST_WORK)
    steps, relaxation = int(work / _newton_work(problem)), root.latest
    ranges = narrowed(Design(problem), known, relaxation, steps) if known and relaxation else None
    structure = Structure(problem, ranges)
    structure.objective_unit = _LOSS_UNIT
    if form == "minlp":
        return as_minlp(structure)
    if not problem.has_intercept:
        return by_profile_planes(structure, known)
    cells = Cells.of(problem)
    if form == "milp" and _suits_secants(structure, cells):
        return by_secants(structure, cells)
    held = known if known and problem.allows(known.points) else None
    centres = [held.coefficients] if held else []
    centres += [relaxation.coefficients] if relaxation else []
    centres = centres or [np.ones(len(problem.terms) + 1)]
    planes = Planes(structure, cells, 1 if form == "lattice" else _PLANE_GROUPS, centres[0])
    lowered = by_planes(planes)
    planes.touch(centres[-1])
    for stretch, shift in product(_STRETCHES, _SHIFTS):
        planes.touch(np.append(stretch * centres[0][:-1], stretch * centres[0][-1] + shift))
    if held and form == "milp":  # lazy cuts come only where they are needed
        near = islice(neighbours(cells, structure.ranges, held), int(work / _neighbour_work(cells)))
        planes.touch_where_tempting(near, held.scale, held.objective)
    return lowered


def _suits_secants(structure: Structure, cells: Cells) -> bool:
    if not has_exact_milp(structure.problem):
        return False
    first, last = loss.secant_ranges(cells, structure.ranges)
    # A model with an indicator for each cell is too hard to solve round after round.
    return bool(structure.problem.each(YesBound)) or float((last - first + 1).sum()) <= _FEW_SECANTS


def _newton_work(problem: Problem) -> float:
    """A Hessian, its solution, and what any call of NumPy costs."""
    terms, count = problem.flags.shape
    return float(count * (terms + 20) ** 2 + terms**3 + 2e6)


def _neighbour_work(cells: Cells) -> float:
    """A pass over the values, a few over the cells' losses, and what any call of NumPy costs."""
    count, terms = cells.x.shape
    return float(count * (10 * terms + 3_000) + 3e6)
