"""Fits a card, or explains why there is none."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import msgspec
import numpy as np

from riskdsl import _constraints
from riskdsl._analysis.evaluation import plain
from riskdsl._bind.card import LoweredCard
from riskdsl._bind.training import Prepared
from riskdsl._diagnostics import Diagnostic, Findings, NoModelError, Span, diagnose
from riskdsl._fitting.card_model import card_model
from riskdsl._fitting.reference import aimed_at_reference
from riskdsl._fitting.request import Fitted, Request
from riskdsl._ir.model import Verdict
from riskdsl._ir.problem import Problem, ToolConstraint
from riskdsl._ir.solving import Attempt, Effort
from riskdsl._ir.spec import CALIBRATION, Decide, Fair, RateLimit
from riskdsl._ir.watch import LOADING, Watch, all_cores
from riskdsl._solvers import choice
from riskdsl._solvers.catalogue import require_solver
from riskdsl._solvers.conflict import Conflict, Explainer

# Where nobody set a time limit, explaining a clash may take this many times as long as proving it did.
_CLASH_PER_PROOF = 20


def solver_for(prepared: Prepared, lowered: LoweredCard, request: Request) -> tuple[str, str]:
    """The solver's name, and why it is the one."""
    stated = prepared.spec.solve
    name = request.solver or (stated.name if stated else "auto")
    span, reason = stated.span if stated and not request.solver else None, "it was asked for"
    if name == "auto":
        name, reason = choice.choose(lowered.problem, request.alternatives + 1)
    require_solver(name, lowered.problem, span, request.alternatives)
    return name, reason


def fit_card(
    prepared: Prepared, lowered: LoweredCard, request: Request, watch: Watch, findings: Findings, explains: bool = True
) -> Fitted:
    lowered, reference = aimed_at_reference(prepared, lowered, watch)
    spec, problem = prepared.spec, lowered.problem
    with watch.paused(LOADING):
        name, _ = solver_for(prepared, lowered, request)
    options = spec.solve.options if spec.solve else {}
    threads = request.threads or options.get("threads") or all_cores()
    effort = Effort(
        options.get("gap", 0.0),
        threads,
        request.seed_for(spec),
        request.alternatives + 1,
        patience=request.patience if request.time_limit is None and "time" not in options else None,
        known=request.known,
    )
    answer = choice.solve(name, problem, effort, watch, findings)
    result: dict[str, Any] = {
        "kind": spec.kind.value,
        "status": "unknown",
        "solver": name,
        "seconds": watch.seconds,
    }
    result |= {"loss": None, "objective": None, "bound": None, "gap": None, "terms": [], "constraints": []}
    if answer.infeasible:
        quiet = replace(lowered.expansion, findings=Findings())
        conflict = Conflict(problem.statements, False, [])
        if explains:
            watch.stage, watch.best, watch.bound = "looking for the statements that clash", None, None
            patience = max(effort.patience, _CLASH_PER_PROOF * watch.seconds) if effort.patience else watch.left
            with watch.inner(min(patience, watch.left)) as inner:
                conflict = Explainer(problem, lambda part: _constraints.expand(part, quiet), effort, inner).explain()
        raise NoModelError(_diagnose(conflict), spec.source, result=result | _describe(conflict))
    if not answer.cards:
        message = "no card that meets every statement was found in the time given, though there may be one"
        hint = "raise `--time-limit`, loosen a limit, or offer fewer terms"
        found = [diagnose("error", "no-card-in-time", message, hint=hint)]
        nearest = _verdicts_on(answer.nearest, prepared, problem) if answer.nearest else []
        found += [
            diagnose("note", "nearest-attempt", f"the attempt that came nearest has {verdict.shown} here", span)
            for span, verdict in nearest
        ]
        result |= {"bound": answer.bound, "nearest": plain([verdict for _, verdict in nearest])}
        raise NoModelError(found, spec.source, result=result)
    model, *others = (card_model(prepared, lowered, card, name, answer.bound) for card in answer.cards)
    if model.result.status == "feasible":
        result_so_far = msgspec.structs.replace(
            model.result, searched=answer.searched, rival_choices=answer.rival_choices
        )
        model = msgspec.structs.replace(model, result=result_so_far)
    return Fitted(model, watch.seconds, others, reference)


def _verdicts_on(attempt: Attempt, prepared: Prepared, problem: Problem) -> list[tuple[Span, Verdict]]:
    """Of the statements about rates and counts."""
    evidence = prepared.fitted
    score = sum(points * evidence.rows.amounts(problem.terms[term].expr) for term, points in attempt.points.items())
    yes = np.asarray(score >= attempt.cut)
    return [
        (statement.span, _constraints.holds_on_rows(statement, evidence, yes, yes.astype(np.float64)))
        for statement in prepared.constraints
        if isinstance(statement, RateLimit) or (isinstance(statement, Fair) and CALIBRATION not in statement.measures)
    ]


def _describe(conflict: Conflict) -> dict[str, Any]:
    nearest = {found.statement.span.line: float(found.value) for found in conflict.nearest}
    listed = [
        {"line": statement.span.line, "text": statement.text, "nearest": nearest.get(statement.span.line)}
        for statement in conflict.statements
    ]
    return {"status": "infeasible", "conflict": listed, "conflict_is_smallest": conflict.is_smallest}


def _diagnose(conflict: Conflict) -> Sequence[Diagnostic]:
    count = len(conflict.statements)
    which = "this statement" if count == 1 else f"these {count} statements together"
    extent = "no smaller set clashes" if conflict.is_smallest else "time ran out, so a smaller set may clash too"
    found = [
        diagnose("error", "infeasible", f"no card meets {which} ({extent})" if count > 1 else f"no card meets {which}")
    ]
    for statement in conflict.statements:
        hint = None
        if isinstance(statement, Decide) and statement.is_implied:
            hint = f"without a `decide`, this is judged as under `{statement.text}`, the event rate; state another"
        for nearest in (found for found in conflict.nearest if found.statement is statement):
            value = f"{float(nearest.value) * 100:.4g}%" if nearest.is_rate else f"{int(nearest.value):,}"
            hint = (
                "with the other statements as they are, "
                f"{'the nearest' if nearest.proved else 'a'} limit that works is {value}"
            )
        subject, span = (
            (f"the added `{statement.text}`", None)
            if isinstance(statement, ToolConstraint)
            else ("this", statement.span)
        )
        verdict = "is part of the clash" if count > 1 else "cannot hold"
        found.append(diagnose("note", "conflict", f"{subject} {verdict}", span, hint))
    return found
