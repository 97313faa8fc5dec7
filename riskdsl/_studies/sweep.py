"""One fit for each size of card, or for each value of a constant."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import islice
from typing import cast

from riskdsl._bind.folds import Folds
from riskdsl._bind.training import Prepared
from riskdsl._checker import check_model
from riskdsl._diagnostics import LINE_BREAK, Findings, mistake
from riskdsl._fitting.request import Request
from riskdsl._ir.spec import Fair, Size, Spec
from riskdsl._studies import frontier
from riskdsl._studies.folds import fold_jobs, summarise
from riskdsl._studies.jobs import Job, Refit, run_all
from riskdsl.results import StudiedFit, Sweep


def _checked(source: str, overrides: dict[str, str]) -> Spec:
    findings = Findings()
    spec = check_model(source, findings, overrides)
    findings.raise_if_failed()
    return spec


def with_size(spec: Spec, size: int, unit: str) -> Spec:
    """The model with its limit on all terms, or all features, replaced. Other statements keep their lines."""
    if unit == "term" and not spec.kind.is_card:
        raise mistake("wrong-kind", "a gam has no number of terms to sweep", spec.header, "sweep its features")
    lines = LINE_BREAK.split(spec.source)
    for statement in spec.constraints:
        if isinstance(statement, Size) and statement.unit == unit and statement.op != ">=" and not statement.features:
            lines[statement.span.line - 1 : statement.span.end_line] = [""] * (
                statement.span.end_line - statement.span.line + 1
            )
    return _checked("\n".join([*lines, f"use at most {size} {unit}s"]), spec.overrides)


def with_value(spec: Spec, name: str, value: str) -> Spec:
    return _checked(spec.source, spec.overrides | {name: value})


def sweep(
    prepared: Prepared,
    name: str,
    specs: Sequence[tuple[float | str, Spec]],
    folds: Folds | None,
    request: Request,
    scheduler: str | None,
) -> Sweep:
    result: Sweep = {"kind": prepared.spec.kind.value, "parameter": name, "rows": []}

    def jobs(spec: Spec) -> list[Job]:
        whole = Job(spec, prepared.table, {}, prepared.table.every_row)
        return [whole, *([] if folds is None else fold_jobs(spec, prepared, folds))]

    def row(whole: Refit, *tested: Refit) -> StudiedFit:
        return {**whole.summary, "cv": summarise(tested, folds)} if folds else whole.summary.copy()

    if (place := frontier.varied_statement([spec for _, spec in specs])) is None:
        plans = [jobs(spec) for _, spec in specs]
        results = iter(run_all([job for plan in plans for job in plan], request, scheduler))
        return {**result, "rows": [{"value": value, **row(*islice(results, len(plans[0])))} for value, _ in specs]}

    stated = [cast(Fair, spec.constraints[place]) for _, spec in specs]
    order = sorted(range(len(specs)), key=lambda place: frontier.strictness(stated[place], float(stated[place].limit)))
    loosest = stated[order[0]]
    plans = [jobs(spec) for spec in (frontier.without(specs[0][1], place), *(specs[place][1] for place in order))]
    series = run_all([frontier.Series(list(series)) for series in zip(*plans, strict=True)], request, scheduler)
    resolved = next(
        stated for stated in prepared.constraints if stated.span == loosest.span and isinstance(stated, Fair)
    )
    rows = []
    for statement, (whole, *tested) in zip(
        [loosest, *(stated[place] for place in order)], zip(*series, strict=True), strict=True
    ):
        rows.append(row(whole, *tested))
        if whole.summary["metrics"]:
            rows[-1]["fairness"] = next(
                verdict for verdict in rows[-1]["constraints"] if verdict["line"] == statement.span.line
            )
        if folds:
            judged = replace(resolved, limit=statement.limit)
            rows[-1]["cv"]["fairness"] = frontier.fairness_on_test_rows(judged, prepared, tested)
    limited = [(float(stated[place].limit), found) for place, found in zip(order, rows[1:], strict=True)]
    for place, (limit, found) in sorted(zip(order, limited, strict=True), key=lambda pair: pair[0]):
        result["rows"].append({"value": specs[place][0], "limit": limit, **found})
    return {**result, "frontier": frontier.conclusion(loosest, rows[0], limited)}
