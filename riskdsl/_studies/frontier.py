"""The search for a less discriminatory alternative: a sweep over the limit of one `fair` statement.

A card that meets a stricter limit meets a looser one, and a bound under a looser limit holds under a stricter one.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, cast

from riskdsl._analysis.evaluation import plain
from riskdsl._bind.training import Prepared
from riskdsl._constraints import holds_on_rows
from riskdsl._constraints.context import Evidence
from riskdsl._fitting.compiled import Request
from riskdsl._ir.problem import Known
from riskdsl._ir.spec import Fair, Spec
from riskdsl._scoring.evaluate import TableRows
from riskdsl._studies.jobs import Job
from riskdsl._studies.pooling import HeldOut

# A card counts as being as good as the best if its objective is within this share of it.
AS_GOOD = 0.01


def varied_statement(specs: Sequence[Spec]) -> int | None:
    """The place among the constraints of a `fair` statement, if the models differ in its limit and nothing else."""
    if specs[0].promises or specs[0].shrink:  # their cards are not simply the best under the stated limit
        return None
    for place in (place for place, each in enumerate(specs[0].constraints) if isinstance(each, Fair)):
        first, *others = (replace(without(spec, place), overrides={}, definitions={}) for spec in specs)
        limits = [cast(Fair, spec.constraints[place]) for spec in specs]
        is_alike = all(replace(each, limit=limits[0].limit) == limits[0] for each in limits)
        if is_alike and all(each == first for each in others) and len({each.limit for each in limits}) > 1:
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

    def run(self, request: Request) -> list[dict[str, Any]]:
        results, floors = list[dict[str, Any]](), [-math.inf]
        for job in self.jobs:
            if floors[-1] == math.inf:
                results.append(results[-1])
                continue
            results.append(job.run(replace(request, known=self._known(results, floors[-1]))))
            bound = math.inf if results[-1]["status"] == "infeasible" else results[-1].get("bound")
            floors.append(floors[-1] if bound is None else max(floors[-1], bound))
        for place in reversed(range(len(results) - 1)):
            own, stricter = (each.get("objective", math.inf) for each in results[place : place + 2])
            if stricter < own and self.jobs[place].spec.kind.is_card:
                known = self._known(results[place : place + 2], floors[place + 1])
                results[place] = self.jobs[place].run(replace(request, time_limit=0.0, known=known))
        return results

    def _known(self, results: list[dict[str, Any]], floor: float) -> Known:
        sign = -1 if self.jobs[0].spec.scaling else 1
        cards = ([term for term in each.get("terms", ()) if "points" in term] for each in results)
        return Known(tuple({term["name"]: sign * term["points"] for term in card} for card in cards if card), floor)


def fairness_on_test_rows(statement: Fair, prepared: Prepared, folds: list[dict[str, Any]]) -> Any:
    """Of all folds' decisions together."""
    if not all(each["metrics"] for each in folds):
        return None
    held_out = HeldOut.pooled([each["held_out"] for each in folds])
    rows = TableRows(prepared.table.take(held_out.rows), prepared.columns)
    assert held_out.yes is not None
    return plain(holds_on_rows(statement, Evidence(rows, held_out.outcomes), held_out.yes, held_out.predicted[-1]))


def conclusion(statement: Fair, unlimited: dict[str, Any], rows: list[tuple[float, dict[str, Any]]]) -> dict[str, Any]:
    """How fair a card can be and still be as good as the best. `rows` are by limit, from the loosest."""
    if not unlimited["metrics"]:
        return {}
    best = min(each["objective"] for each in (unlimited, *(row for _, row in rows)) if each["metrics"])
    ceiling = best + AS_GOOD * abs(best)
    good = [each for each in (unlimited, *(row for _, row in rows)) if each.get("objective", math.inf) <= ceiling]
    values = [each["fairness"]["value"] for each in good if each["fairness"]["value"] is not None]
    reached = max(values, key=lambda each: strictness(statement, each), default=None)
    stricter = [
        each for each in rows if reached is None or strictness(statement, each[0]) > strictness(statement, reached)
    ]
    excluded = [
        limit for limit, row in stricter if row["status"] == "infeasible" or (row.get("bound") or -math.inf) > ceiling
    ]
    return {
        "line": statement.span.line,
        "by_ratio": statement.by_ratio,
        "best": best,
        "within": AS_GOOD,
        "unlimited": unlimited,
        "reached": reached,
        "not_reached": stricter[0][0] if stricter else None,
        "ruled_out": excluded[0] if excluded else None,
        "proved": bool(stricter) and excluded[:1] == [stricter[0][0]],
    }
