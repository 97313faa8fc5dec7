"""The Pyomo model as hosts and files get it, and the way back from a solved one."""

import json
import math
from dataclasses import replace
from pathlib import Path
from typing import Any

import pyomo.environ as pyo

from riskdsl._bind.card import LoweredCard
from riskdsl._bind.training import Prepared
from riskdsl._diagnostics import mistake
from riskdsl._files import replacing
from riskdsl._fitting.additions import Original
from riskdsl._fitting.card_model import card_model
from riskdsl._ir.model import Model
from riskdsl._ir.problem import ONLY_A_RELAXATION, Card, InterceptRange, Problem
from riskdsl._ir.spec import Statement
from riskdsl._lower.card import Lowered, has_small_milp, lower, write
from riskdsl.results import Lowering


def lowered_for(problem: Problem, form: str | None) -> Lowered:
    if form not in (None, "milp", "minlp"):
        raise mistake("bad-value", f"there is no form `{form}`", hint="choose `milp` or `minlp`")
    lowered = lower(problem, "milp" if form == "milp" or (form is None and has_small_milp(problem)) else "minlp")
    lowered.structure.model.name = "card" if lowered.structure.is_exact else "relaxation_of_card"
    if problem.is_scorecard:
        _display_points(lowered)
    return lowered


def handed_out(problem: Problem, form: str | None) -> Any:
    structure = lowered_for(problem, form).structure
    for feature in range(len(problem.blocks)):
        structure.feature_used(feature)
    structure.model.original = Original.of(structure.model)
    return structure.model


def _display_points(lowered: Lowered) -> None:
    """Makes `points` those that a scorecard displays. The ones that rise with the risk become `risk_points`."""
    model = lowered.structure.model
    rising = model.points
    model.del_component(rising)
    model.risk_points = rising
    model.points = pyo.Var(model.terms, domain=pyo.Integers, bounds=lambda _, t: (-rising[t].ub, -rising[t].lb))
    for term in model.terms:
        lowered.structure.require(model.points[term] + rising[term] == 0)


def summary(prepared: Prepared, lowered: Lowered, solver: str, reason: str) -> Lowering:
    structure, problem = lowered.structure, lowered.structure.problem
    variables = list(structure.model.component_data_objects(pyo.Var))
    return {
        "kind": prepared.spec.kind.value,
        "name": prepared.spec.name,
        "rows": prepared.evidence.rows.size,
        "distinct_rows": len(problem.weight),
        "terms": [{"name": term.name, "feature": term.feature} for term in problem.terms],
        "form": lowered.description,
        "relaxation": not structure.is_exact,
        "variables": len(variables),
        "integer_variables": sum(not variable.is_continuous() for variable in variables),
        "constraints": structure.rows_by_line.total(),
        "statements": [
            {"line": statement.span.line, "text": statement.text, "rows": structure.rows_by_line[statement.span.line]}
            for statement in prepared.constraints
        ],
        "objective_unit": structure.objective_unit,
        "solver": solver,
        "solver_reason": reason,
    }


def write_with_map(lowered: Lowered, path: Path) -> None:
    structure, problem = lowered.structure, lowered.structure.problem
    with replacing(path) as scratch, replacing(map_path(path)) as map_scratch:
        labels = write(structure.model, scratch)
        comment = {".lp": "\\ ", ".mps": "* "}.get(path.suffix.lower())
        if comment and not structure.is_exact:
            scratch.write_bytes(f"{comment}{ONLY_A_RELAXATION}\n".encode() + scratch.read_bytes())
        terms = [
            {
                "name": term.name,
                "feature": term.feature,
                "points": labels[id(structure.model.points[term.name])],
                "used": labels[id(used)],
            }
            for term, used in zip(problem.terms, structure.used, strict=True)
        ]
        others = {
            name: labels.get(id(structure.model.component(name))) for name in ("intercept", "slope", "offset", "cut")
        }
        described = {
            "relaxation": not structure.is_exact,
            "objective_unit": structure.objective_unit,
            **others,
            "terms": terms,
        }
        map_scratch.write_text(json.dumps(described, indent=2, ensure_ascii=False) + "\n", encoding="utf-8")


def map_path(path: Path) -> Path:
    return path.with_name(f"{path.name}.map.json")


def _whole(variable: Any) -> int:
    if variable.value is None or abs(variable.value - round(variable.value)) > 1e-3:
        message = f"the Pyomo model holds no whole-number solution: `{variable.name}` is {variable.value}"
        raise mistake("unsolved", message, hint="solve it, and load the solution, first")
    return round(float(variable.value))


def read_back(prepared: Prepared, lowered: LoweredCard, model: Any) -> Model:
    """Keeps the points and a whole intercept. A fitted scale or cut is the best for them."""
    problem = lowered.problem
    if not hasattr(model, "points") or list(model.points) != [term.name for term in problem.terms]:
        raise mistake("unsolved", "this Pyomo model does not come from this program's `to_pyomo`")
    sign = -1 if prepared.spec.scaling else 1
    points = tuple(sign * _whole(model.points[term.name]) for term in problem.terms)
    scale, whole = problem.scale or 1.0, _whole(model.intercept) if problem.scale and problem.has_intercept else 0
    intercept = whole + problem.intercept_shift
    card = Card(
        points,
        intercept,
        scale,
        scale * problem.decision_logit + problem.decision_margin - intercept,
        math.nan,
    )
    if problem.scale is None or problem.free_cut:
        from riskdsl._search.pool import Pool

        if problem.scale and prepared.spec.header:
            pinned = InterceptRange(Statement(prepared.spec.header, ""), whole, whole)
            problem = replace(problem, primitives=(pinned, *problem.primitives))
        card = Pool(problem).offer(points) or card
    return card_model(prepared, lowered, card, "pyomo", None)
