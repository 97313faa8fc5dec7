"""Puts a card's Pyomo model together, and writes it to a file."""

from collections import Counter
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal

import pyomo.environ as pyo

from riskdsl._ir.problem import Card, Problem, YesBound
from riskdsl._lower import loss
from riskdsl._lower.cells import Cells
from riskdsl._lower.decisions import add_decisions, add_rule_objective
from riskdsl._lower.structure import Structure

# `milp` falls back on cutting planes where no exact one exists; `lattice` has one plane a cut.
Form = Literal["milp", "minlp", "cones", "lattice"]
_PLANE_GROUPS = 48
_MOST_SECANTS = 2_000_000
# Solvers' tolerances are absolute, so a mean loss is magnified for them.
_LOSS_UNIT = 1e4


@dataclass(frozen=True, eq=False)
class Lowered:
    structure: Structure
    planes: loss.Planes | None
    description: str


def has_exact_milp(problem: Problem) -> bool:
    small = len(problem.weight) * 37 * (problem.scale or 1) <= _MOST_SECANTS
    return problem.is_rule or (problem.scale is not None and problem.whole_scores and small)


def lower(problem: Problem, form: Form, known: Card | None = None, for_solving: bool = False) -> Lowered:
    """Cards worse than `known` may be cut off. `for_solving` scales the objective to suit solvers."""
    structure, cells = Structure(problem), Cells.of(problem)
    yes = add_decisions(structure, cells, known) if problem.is_rule or problem.each(YesBound) else []
    if problem.is_rule:
        add_rule_objective(structure, cells, yes, for_solving)
        return Lowered(structure, None, "MILP")
    planes = None
    if form in ("minlp", "cones"):
        total, description = (
            (loss.as_written if form == "minlp" else loss.by_cones)(structure, cells),
            "MINLP",
        )
    elif form == "milp" and has_exact_milp(problem):
        total, description = loss.by_secants(structure, cells), "MILP"
    else:
        planes = loss.Planes(structure, cells, 1 if form == "lattice" else _PLANE_GROUPS, known)
        total, description = planes.loss, "MILP with cutting planes"
    structure.objective_unit = _LOSS_UNIT if for_solving else 1.0
    total += problem.penalty * pyo.quicksum(structure.used)
    structure.model.objective = pyo.Objective(expr=structure.objective_unit * total)
    return Lowered(structure, planes, description)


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
    _, key = model.write(
        str(path),
        format={"lp": "cpxlp"}.get(suffix, suffix),
        io_options={} if suffix == "nl" else {"labeler": label},
    )
    labels: dict[int, str] = model.solutions.symbol_map.pop(key).byObject
    return labels
