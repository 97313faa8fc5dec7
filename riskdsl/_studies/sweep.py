"""One fit for each size of card, or for each value of a constant."""

from collections.abc import Sequence
from typing import Any

from riskdsl._bind.folds import Folds
from riskdsl._bind.training import Prepared
from riskdsl._checker import check_model
from riskdsl._diagnostics import LINE_BREAK, Findings, mistake
from riskdsl._fitting.compiled import Request
from riskdsl._ir.spec import Size, Spec
from riskdsl._studies.folds import fold_jobs, summarise
from riskdsl._studies.jobs import Job, run_all


def _checked(source: str, overrides: dict[str, str]) -> Spec:
    findings = Findings()
    spec = check_model(source, findings, overrides)
    findings.raise_if_failed()
    return spec


def with_size(spec: Spec, terms: int) -> Spec:
    """The model with its limit on the whole card's terms replaced. Other statements keep their lines."""
    if not spec.kind.is_card:
        raise mistake("wrong-kind", "a gam has no number of terms to sweep", spec.header, "vary a `let` constant")
    lines = LINE_BREAK.split(spec.source)
    for each in spec.constraints:
        if isinstance(each, Size) and each.unit == "term" and each.op != ">=" and not each.features:
            lines[each.span.line - 1 : each.span.end_line] = [""] * (each.span.end_line - each.span.line + 1)
    return _checked("\n".join([*lines, f"use at most {terms} terms"]), spec.overrides)


def with_value(spec: Spec, name: str, value: str) -> Spec:
    return _checked(spec.source, spec.overrides | {name: value})


def sweep(
    prepared: Prepared,
    specs: Sequence[tuple[object, Spec]],
    folds: Folds | None,
    request: Request,
    scheduler: str | None,
) -> list[dict[str, Any]]:
    everything = prepared.table.every_row
    plans = [
        [
            Job(spec, prepared.table, {}, everything),
            *([] if folds is None else fold_jobs(spec, prepared, folds)),
        ]
        for _, spec in specs
    ]
    results = iter(run_all([job for jobs in plans for job in jobs], request, scheduler))
    rows = []
    for (value, _), jobs in zip(specs, plans, strict=True):
        whole, *tested = (next(results) for _ in jobs)
        rows.append({"value": value, **whole, **({"cv": summarise(tested, folds)} if folds else {})})
    return rows
