"""Fits a card whose statements must hold in the population: one half of the rows chooses it, and the other tests it."""

import math
from collections.abc import Callable
from dataclasses import replace
from typing import NoReturn

import msgspec
import numpy as np

from riskdsl._bind.training import Prepared
from riskdsl._constraints import confidence
from riskdsl._constraints.context import COMPARE, Evidence
from riskdsl._diagnostics import Diagnostic, NoModelError, diagnose
from riskdsl._fitting.compiled import Compiled
from riskdsl._fitting.request import Fitted
from riskdsl._ir.arrays import Ints
from riskdsl._ir.expr import percent
from riskdsl._ir.spec import Fair, RateLimit
from riskdsl._scoring import predict
from riskdsl._scoring.evaluate import TableRows

# A margin is comfortable when it takes no more than this share of a limit's room.
_COMFORTABLE = 0.5


def _part(prepared: Prepared, rows: Ints) -> Evidence:
    return Evidence(
        TableRows(prepared.table.take(prepared.picked[rows]), prepared.columns), prepared.evidence.outcomes.take(rows)
    )


def _rows_needed(statement: RateLimit | Fair, choosing: Evidence) -> str:
    """A margin shrinks with the square root of the rows."""
    times = (confidence.margin(statement, choosing) / (_COMFORTABLE * max(confidence.room(statement), 1e-6))) ** 2
    return (
        f"about {float(f'{2 * choosing.rows.size * max(times, 2):.2g}'):,.0f} rows would leave it a comfortable margin"
    )


def _refuse(prepared: Prepared, found: list[Diagnostic], **more: object) -> NoReturn:
    result: dict[str, object] = {"kind": prepared.spec.kind.value, "status": "unknown", "terms": [], "constraints": []}
    result |= dict.fromkeys(("loss", "objective", "bound", "gap"))
    raise NoModelError(found, prepared.spec.source, result=result | more)


def certified(prepared: Prepared, seed: int, fit_half: Callable[[Compiled], Fitted]) -> Fitted:
    """The halves are drawn without a look at the rows, which keeps them independent samples."""
    halves = np.array_split(np.random.default_rng(seed).permutation(len(prepared.picked)), 2)
    (choosing, testing), chosen_rows = (
        (_part(prepared, np.sort(half)) for half in halves),
        prepared.picked[np.sort(halves[0])],
    )
    promises = {
        stated.span: stated
        for stated in prepared.constraints
        if isinstance(stated, RateLimit | Fair) and stated.confidence
    }
    statements = [
        replace(stated, limit=confidence.tightened(promises[stated.span], choosing))
        if isinstance(stated, RateLimit | Fair) and stated.confidence
        else stated
        for stated in prepared.spec.constraints
    ]
    spec, table = replace(prepared.spec, constraints=statements), prepared.table.take(chosen_rows)
    half = Compiled.again(spec, table, prepared.columns, choosing.outcomes.cluster)
    try:
        fitted = fit_half(half)
    except NoModelError as error:
        cause = "meets" if error.status == "infeasible" else "was found in time that meets"
        message = f"on half of the rows, no card {cause} the statements with the margin that this needs"
        _refuse(
            prepared,
            [
                diagnose("error", "not-certified", message, stated.span, _rows_needed(stated, choosing))
                for stated in promises.values()
            ],
        )
    model, verdicts, failures = fitted.model, {verdict.line: verdict for verdict in fitted.model.result.constraints}, []
    yes = predict.scores(model, testing.rows) >= (math.inf if model.cut is None else model.cut)
    for span, statement in promises.items():
        verdict, is_upper = verdicts[span.line], confidence.is_upper(statement)
        limit = confidence.certifiable(statement, testing, yes, {group.name for group in verdict.groups})
        shown = f"{'at most' if is_upper else 'at least'} {percent(limit)} on {testing.rows.size:,} other rows"
        verdicts[span.line] = msgspec.structs.replace(
            verdict, certified=limit, shown=f"{verdict.shown}; certified as {shown}"
        )
        if not COMPARE["<" if is_upper else ">"](limit, statement.limit):
            message = f"the card that half of the rows chose could only be certified as {shown}"
            failures.append(diagnose("error", "not-certified", message, span, _rows_needed(statement, choosing)))
    if failures:
        _refuse(
            prepared,
            failures,
            certifiable=[{"line": span.line, "limit": verdicts[span.line].certified} for span in promises],
        )
    result = msgspec.structs.replace(model.result, constraints=tuple(verdicts.values()), tested_rows=testing.rows.size)
    return replace(fitted, model=msgspec.structs.replace(model, result=result))
