"""The search for a less discriminatory alternative: a sweep over the limit of one `fair` statement.

A card that meets a stricter limit meets a looser one, and a bound under a looser limit holds under a stricter one.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import cast

from riskdsl._analysis.evaluation import plain
from riskdsl._bind.training import Prepared
from riskdsl._constraints import holds_on_rows
from riskdsl._constraints.context import Evidence
from riskdsl._fitting.request import Request
from riskdsl._ir.solving import Known
from riskdsl._ir.spec import Fair, Spec
from riskdsl._scoring.evaluate import TableRows
from riskdsl._studies.folds import pooled
from riskdsl._studies.jobs import Job, Refit, objective_of
from riskdsl.results import ConstraintResult, Frontier, StudiedFit

# A card counts as being as good as the best if its objective is within this share of it.
AS_GOOD = 0.01


def varied_statement(specs: Sequence[Spec]) -> int | None:
    """The place among the constraints of a `fair` statement, if the models differ in its limit and nothing else."""
    if specs[0].promises or specs[0].shrink:  # their cards are not simply the best under the stated limit
        return None
    for place in (place for place, statement in enumerate(specs[0].constraints) if isinstance(statement, Fair)):
        first, *others = (replace(without(spec, place), overrides={}, definitions={}) for spec in specs)
        limits = [cast(Fair, spec.constraints[place]) for spec in specs]
        is_alike = all(replace(statement, limit=limits[0].limit) == limits[0] for statement in limits)
        if is_alike and all(other == first for other in others) and len({statement.limit for statement in limits}) > 1:
            return place
    return None


def without(spec: Spec, place: int) -> Spec:
    return replace(spec, constraints=spec.constraints[:place] + spec.constraints[place + 1 :])


def strictness(statement: Fair, value: float) -> float:
    return value if statement.by_ratio else -value


@dataclass(frozen=True, eq=False)
class Series:
    """Fits of the same rows, from the loosest limit to the strictest."""

    jobs: list[Job]

    def run(self, request: Request) -> list[Refit]:
        refits, floors = list[Refit](), [-math.inf]
        for job in self.jobs:
            if floors[-1] == math.inf:
                refits.append(refits[-1])
                continue
            refits.append(job.run(replace(request, known=_known(refits, floors[-1]))))
            bound = math.inf if refits[-1].summary["status"] == "infeasible" else refits[-1].summary.get("bound")
            floors.append(floors[-1] if bound is None else max(floors[-1], bound))
        for place in reversed(range(len(refits) - 1)):
            own, stricter = (objective_of(refit.summary) for refit in refits[place : place + 2])
            if stricter < own and self.jobs[place].spec.kind.is_card:
                known = _known(refits[place : place + 2], floors[place + 1])
                refits[place] = self.jobs[place].run(replace(request, time_limit=0.0, known=known))
        return refits


def _known(refits: list[Refit], floor: float) -> Known:
    cards = (refit.held_out.models[0].chosen_terms for refit in refits if refit.held_out)
    return Known(tuple({term.name: int(term.points) for term in card} for card in cards if card), floor)


def fairness_on_test_rows(statement: Fair, prepared: Prepared, folds: Sequence[Refit]) -> ConstraintResult | None:
    """Of all folds' decisions together."""
    if not (held_out := pooled(folds)):
        return None
    evidence = Evidence(TableRows(prepared.table.take(held_out.rows), prepared.columns), held_out.outcomes)
    assert held_out.yes is not None
    return cast(ConstraintResult, plain(holds_on_rows(statement, evidence, held_out.yes, held_out.predicted[-1])))


def conclusion(statement: Fair, unlimited: StudiedFit, rows: list[tuple[float, StudiedFit]]) -> Frontier:
    """How fair a card can be and still be as good as the best. `rows` are by limit, from the loosest."""
    if not unlimited["metrics"]:
        return {}
    fits = [unlimited, *(row for _, row in rows)]
    best = min(map(objective_of, fits))
    ceiling = best + AS_GOOD * abs(best)
    verdicts = (fit["fairness"] for fit in fits if objective_of(fit) <= ceiling)
    values = [verdict["value"] for verdict in verdicts if verdict and verdict["value"] is not None]
    reached = max(values, key=lambda value: strictness(statement, value), default=None)
    stricter = [
        row for row in rows if reached is None or strictness(statement, row[0]) > strictness(statement, reached)
    ]
    excluded = [
        limit for limit, row in stricter if row["status"] == "infeasible" or (row.get("bound") or -math.inf) > ceiling
    ]
    return {
        "line": statement.span.line,
        "across": ", ".join(map(str, statement.across)),
        "by_ratio": statement.by_ratio,
        "best": best,
        "within": AS_GOOD,
        "unlimited": unlimited,
        "reached": reached,
        "not_reached": stricter[0][0] if stricter else None,
        "ruled_out": excluded[0] if excluded else None,
        "proved": bool(stricter) and excluded[:1] == [stricter[0][0]],
    }
