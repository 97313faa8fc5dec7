"""Who is in the study: the rows left out, the variables by outcome, and whether the rows are enough."""

from collections.abc import Callable, Iterator
from typing import Literal

from riskdsl._bind.outcomes import TimeToEvent
from riskdsl._diagnostics import counted
from riskdsl._ir.expr import percent
from riskdsl._ir.model import Model
from riskdsl._ir.outcome_kind import Outcome
from riskdsl._report.blocks import Block, Heading, Table, Text, by_heading, sentences
from riskdsl._report.figures import metric, number, total
from riskdsl._report.performance_blocks import shown_metrics, with_interval
from riskdsl._report.wording import metric_name
from riskdsl.results import Sample, SampleSize, Study, Summary, Variable, Variables

_COLUMNS = {"all": "all rows", "test": "test rows"}
_CRITERIA = {
    "shrinkage": "effects need to shrink by 10% at most",
    "optimism": "R² is flattered by 0.05 at most",
    "residual_sd": "the residuals' standard deviation is precise",
    "precision": "the mean prediction is precise",
}


def _flow(model: Model, samples: dict[str, Sample]) -> Table:
    def line(name: str, figure: Callable[[Sample], float | None]) -> list[str]:
        return [name, *(total(figure(rows)) for rows in samples.values())]

    left_out: dict[str, dict[str, int]] = {}
    for name, sample in samples.items():
        for reason in sample["left_out"]:
            if reason["rows"]:
                left_out.setdefault(f"Left out, as they {reason['reason']} ({reason['text']})", {})[name] = reason[
                    "rows"
                ]
    unit = f" ({model.outcome.unit})" if isinstance(model.outcome, TimeToEvent) and model.outcome.unit else ""
    weighted = any(sample["weight"] != sample["rows"] for sample in samples.values())
    grades = samples["training"].get("grades", ())
    rows = [
        line("Rows in the file", lambda rows: rows["rows_in_file"]),
        *([why, *(total(counts.get(name, 0)) for name in samples)] for why, counts in left_out.items()),
        line("Rows analysed", lambda rows: rows["rows"]),
        line("Their total weight", lambda rows: rows["weight"] if weighted else None),
        line("Clusters", lambda rows: rows.get("clusters")),
        *(line(f"Grade {name}", lambda rows: rows["grades"][name]) for name in grades),  # noqa: B023
        line("Events", lambda rows: None if grades else rows["events"]),
        line("Competing events", lambda rows: rows.get("competing_events")),
        line("Total exposure", lambda rows: rows.get("exposure")),
        line(f"Median follow-up{unit}", lambda rows: rows.get("follow_up", {}).get("median")),
        line(f"Total follow-up{unit}", lambda rows: rows.get("follow_up", {}).get("total")),
    ]
    headings = ["step", *(f"in {rows['file']}" for rows in samples.values())]
    note = sentences(
        not left_out and "No statement left a row out.",
        model.outcome.is_censored and "The median follow-up is by reverse Kaplan-Meier.",
    )
    return Table(
        "From the file to the analysis", [headings, *(row for row in rows if set(row[1:]) != {"-"})], note=note
    )


def _variable_rows(variable: Variable, sizes: dict[str, float]) -> Iterator[list[str]]:
    summaries = [variable["summaries"].get(column) for column in sizes]

    def line(name: str, cell: Callable[[Summary, float], str]) -> list[str]:
        cells = (
            cell(summary, size) if summary else "-" for summary, size in zip(summaries, sizes.values(), strict=True)
        )
        return [f"{variable['label']} *" if variable["is_used"] else variable["label"], name, *cells]

    def count(weight: float, size: float) -> str:
        return f"{total(round(weight, 1))} ({percent(weight / size)})" if size else "0"

    def quartiles(summary: Summary, _: float) -> str:
        return "{1} ({0} to {2})".format(*map(number, summary["quartiles"] or ())) if summary.get("quartiles") else "-"

    def counts(key: Literal["counts", "codes"]) -> Iterator[list[str]]:
        for name in dict.fromkeys(name for summary in filter(None, summaries) for name in summary.get(key, ())):
            yield line(name, lambda summary, size: count(summary.get(key, {}).get(name, 0), size))  # noqa: B023

    if any("mean" in summary for summary in filter(None, summaries)):
        yield line("median (quartiles)", quartiles)
        yield line("mean (SD)", lambda summary, _: f"{number(summary.get('mean'))} ({number(summary.get('sd'), 3)})")
    yield from counts("counts")
    yield from counts("codes")
    if any(summary["missing"] for summary in filter(None, summaries)):
        yield line("missing", lambda summary, size: count(summary["missing"], size))


def _variables(model: Model, variables: Variables) -> Table:
    sizes = variables["columns"]
    headings = [f"{_COLUMNS.get(name, name)} (n\xa0=\xa0{total(size)})" for name, size in sizes.items()]
    rows = (row for variable in variables["rows"] for row in _variable_rows(variable, sizes))
    note = sentences(
        "* The model uses it. Values are as they were before any fill.",
        "A variable without a line for missing values has none.",
        model.outcome.is_censored and "An event is one at any time of the follow-up.",
    )
    caption = "The variables, by outcome" if model.outcome.is_event else "The variables"
    return Table(caption, [["variable", "figure", *headings], *rows], (0, 1), note, is_grouped=True)


def _sample_size(size: SampleSize) -> Iterator[Block]:
    yield Heading("Are the rows enough?")
    asked = (
        "no number of rows will do" if size["needed"] is None else f"Riley's criteria ask for {size['needed']:,} rows"
    )
    criterion = size["events_per_parameter"]
    yield Text(
        f"For {counted(size['parameters'], 'candidate parameter')}, {asked}. "
        f"There are {size['rows']:,.0f} independent ones"
        f"{'' if criterion is None else f', with {criterion:.1f} events for each parameter'}: "
        f"{'enough' if size['is_enough'] else 'too few'}.",
        "plain" if size["is_enough"] else "caution",
    )
    rows = ([_CRITERIA.get(name, name), total(needed)] for name, needed in size["criteria"].items())
    note = (
        f"The R² is {size['r_squared']:.3f}, as far as it holds for new rows. It comes from these rows, so this is a "
        "check after the fact and no plan."
    )
    yield Table("The rows that each of Riley's criteria asks for", [["so that", "rows"], *rows], note=note)


def imputation(outcome: Outcome, study: Study) -> Iterator[Block]:
    if not (found := study.get("imputation")):
        return
    everyone, complete = study["apparent"], found["complete_cases"]
    columns = ", ".join(f"{name} {count:,}" for name, count in found["columns"].items())
    yield Heading("Missing values")
    yield Text(
        f"{counted(found['rows'], 'row')} ({percent(found['rows'] / everyone['rows'])}) lack a value: {columns}. "
        f"Each was drawn {counted(found['copies'], 'time')} by chained equations, anew in every fold and resample. "
        "Wherever the model is judged, a missing value is neutral, as it is for a new person."
    )
    if complete:
        rows = (
            {
                "metric": metric_name(outcome, name),
                "all rows": with_interval(name, everyone),
                "complete cases": with_interval(name, complete),
                "refitted to those": metric(name, (complete["refitted"] or {}).get(name)),
            }
            for name in shown_metrics(everyone["metrics"], among=outcome.leading)
        )
        yield Table(f"Apparent figures, beside those of the {complete['rows']:,} complete cases", by_heading(rows))


def data(model: Model, study: Study) -> Iterator[Block]:
    yield _flow(model, study["samples"])
    yield _variables(model, study["variables"])
    yield from imputation(model.outcome, study)
    if "sample_size" in study:
        yield from _sample_size(study["sample_size"])
