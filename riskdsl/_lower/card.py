"""Puts a card's Pyomo model together, and writes it to a file."""

from collections import Counter
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal

import numpy as np
import pyomo.core as pyo
import pyomo.repn.plugins

from riskdsl._convex.cells import Cells
from riskdsl._convex.ranges import Ranges
from riskdsl._ir.problem import Card, Problem, YesBound
from riskdsl._lower import likelihood, loss
from riskdsl._lower.decisions import add_decisions, add_rule_objective
from riskdsl._lower.planes import Planes
from riskdsl._lower.structure import Structure

# This registers the file writers in half the time that `pyomo.environ` takes, which every worker would wait for.
pyomo.repn.plugins.load()

_PLANE_GROUPS = 48
_MOST_SECANTS = 2_000_000
# Pyomo builds about this many in half a second.
_FEW_ROWS = 18_000
# The first planes touch the cards without terms that have these log odds.
_FLAT_OFFSETS = (-4, -2, -1, 0, 1, 2, 4)


@dataclass(frozen=True, eq=False)
class Lowered:
    structure: Structure
    planes: Planes | likelihood.ProfilePlanes | None
    description: str


def has_exact_milp(problem: Problem) -> bool:
    small = len(problem.weight) * 37 * (problem.scale or 1) <= _MOST_SECANTS
    return problem.is_rule or (problem.scale is not None and problem.whole_scores and small and problem.has_intercept)


def has_small_milp(problem: Problem) -> bool:
    if problem.is_rule or not has_exact_milp(problem):
        return problem.is_rule
    first, last = loss.secant_ranges(Cells.of(problem), Ranges.of(problem))
    return float((last - first + 2).sum()) <= _FEW_ROWS


def lower(problem: Problem, form: Literal["milp", "minlp"], known: Card | None = None) -> Lowered:
    """The model for a host or a file. It holds every card, unless rules worse than `known` may go."""
    structure = Structure(problem)
    if problem.is_rule:
        return as_rule(structure, Cells.of(problem), known, whole_numbers=False)
    if form == "minlp":
        return as_minlp(structure)
    if not problem.has_intercept:
        return by_profile_planes(structure, known)
    cells = Cells.of(problem)
    if has_exact_milp(problem):
        return by_secants(structure, cells)
    return by_planes(Planes(structure, cells, _PLANE_GROUPS, np.ones(len(problem.terms) + 1)))


def as_rule(structure: Structure, cells: Cells, known: Card | None, whole_numbers: bool) -> Lowered:
    add_rule_objective(structure, cells, add_decisions(structure, cells, known), whole_numbers)
    return Lowered(structure, None, "MILP")


def as_minlp(structure: Structure) -> Lowered:
    _finish_score(structure, likelihood.as_written(structure))
    return Lowered(structure, None, "MINLP")


def by_profile_planes(structure: Structure, known: Card | None) -> Lowered:
    planes = likelihood.ProfilePlanes(structure, known.coefficients if known else np.zeros(len(structure.points) + 1))
    _finish_score(structure, planes.loss)
    return Lowered(structure, planes, "MILP with cutting planes")


def by_secants(structure: Structure, cells: Cells) -> Lowered:
    _finish_score(structure, loss.by_secants(structure, cells))
    return Lowered(structure, None, "MILP")


def by_planes(planes: Planes) -> Lowered:
    for offset in _FLAT_OFFSETS:
        planes.touch(np.append(np.zeros(len(planes.structure.points)), offset))
    _finish_score(planes.structure, planes.loss)
    return Lowered(planes.structure, planes, "MILP with cutting planes")


def _finish_score(structure: Structure, mean_loss: Any) -> None:
    if structure.problem.each(YesBound):
        add_decisions(structure, Cells.of(structure.problem), None)
    objective = mean_loss + structure.problem.penalty * pyo.quicksum(structure.used)
    structure.model.objective = pyo.Objective(expr=structure.objective_unit * objective)


def write(model: Any, path: Path) -> dict[int, str]:
    """Writes `.lp`, `.mps` or `.nl`, and returns the label of each variable in the file by its id.

    Labels are generated, since `age>=60` and `age<=60` would be spelled alike.
    """
    counts: Counter[str] = Counter()

    def label(part: Any) -> str:
        name = part.parent_component().local_name
        counts[name] += 1
        return f"{name}_{counts[name]}"

    suffix = path.suffix.lower()[1:]
    # GLPK cannot read an OBJSENSE section, and without one every reader minimises.
    options = {"nl": {}, "mps": {"labeler": label, "skip_objective_sense": True}}.get(suffix, {"labeler": label})
    _, key = model.write(str(path), format={"lp": "cpxlp"}.get(suffix, suffix), io_options=options)
    labels: dict[int, str] = model.solutions.symbol_map.pop(key).byObject
    return labels
