"""What a reader sees first: the figures to quote, what is proved, and every warning."""

from collections.abc import Iterator
from typing import NamedTuple

from riskdsl._analysis.metrics import NAMES
from riskdsl._ir.model import Model
from riskdsl._ir.outcome_kind import Outcome
from riskdsl._report import glossary, wording
from riskdsl._report.blocks import Block, Heading, Table, by_heading
from riskdsl._report.evaluation_blocks import size
from riskdsl._report.figures import metric, span
from riskdsl._report.performance_blocks import added_value, leading, shown_metrics, with_interval
from riskdsl._report.refit_blocks import CORRECTED_ALIKE
from riskdsl._report.study.data import imputation
from riskdsl.results import Study
from riskdsl.results._evaluation import DiagnosticResult


class Tile(NamedTuple):
    key: str
    name: str
    meaning: str
    value: str
    interval: str
    others: list[str]  # the same figure on another basis


class Summary(NamedTuple):
    lead: str
    tiles: list[Tile]
    proved: list[str]
    warnings: list[DiagnosticResult]


def rows_of(model: Model, study: Study, basis: str) -> str:
    """Names the rows that some figures are of."""
    if basis == "test":
        return "the test rows"
    if basis == "training":
        return "these rows" if model.result.is_published else "the training rows"
    if basis == "left out":
        return "groups that were each left out of the fit"
    return "out-of-fold predictions" if basis == "folds" else f"{study['validation']['bootstrap']} resamples"


def _lead(model: Model, study: Study) -> str:
    samples = {name: size(model.outcome, sample, sample["file"]) for name, sample in study["samples"].items()}
    basis = study["headline"]["basis"]
    is_published = model.result.is_published and "training_rows" not in study["apparent"]
    sentences = [f"The model was {'judged' if is_published else 'fitted'} on {samples['training']}."]
    if "test" in samples:
        sentences.append(f"It was tested on {samples['test']}.")
    source = f"are those of {rows_of(model, study, basis)}"
    if basis == "bootstrap":
        source = f"are corrected for optimism, by repeating the whole fit on {rows_of(model, study, basis)}"
    elif basis == "training" and not is_published:
        source += ", which flatter it"
    return " ".join([*sentences, f"The figures below {source}."])


def _tile(model: Model, study: Study, name: str) -> Tile:
    headline = study["headline"]
    others = []
    if "corrected" in study and headline["basis"] != "bootstrap":
        others.append(
            f"On the training rows, corrected for optimism: {metric(name, study['corrected']['metrics'][name])}"
        )
    if headline["basis"] != "training":
        first = "On the first file" if model.result.is_published else "On the training rows, apparent"
        others.append(f"{first}: {metric(name, study['apparent']['metrics'][name])}")
    value, ends = metric(name, headline["metrics"][name]), headline["intervals"].get(name)
    return Tile(
        name,
        wording.metric_name(model.outcome, name),
        glossary.MEANINGS[NAMES[name]],
        value,
        span(name, ends) if ends else "",
        others,
    )


def summary(model: Model, study: Study) -> Summary:
    proved = [wording.proof(model)]
    if model.result.constraints and all(verdict.holds for verdict in model.result.constraints):
        proved.append("The finished model was checked anew, and meets every constraint.")
    if model.result.is_solved:
        proved.append("No proof speaks of new rows. For those, the figures above are estimates.")
    tiles = [_tile(model, study, name) for name in leading(model, study["headline"]["metrics"])]
    return Summary(_lead(model, study), tiles, proved, study["warnings"])


def in_brief(outcome: Outcome, study: Study) -> Iterator[Block]:
    """For the terminal. The page has the rest."""
    sizes = (
        f"{name.capitalize()}: {size(outcome, sample, sample['file'])}" for name, sample in study["samples"].items()
    )
    yield Heading("\n".join([f"{study['kind']} {study['name']}: {study['fit']['status']}", *sizes]))
    bases = (
        ("apparent", study["apparent"]),
        ("corrected", study.get("corrected")),
        ("on the test rows", study.get("test")),
    )
    rows = (
        {"metric": wording.metric_name(outcome, name)}
        | {basis: with_interval(name, found) for basis, found in bases if found}
        for name in shown_metrics(study["apparent"]["metrics"])
    )
    yield Table("With 95% intervals", by_heading(rows))
    yield from imputation(outcome, study)
    if "against" in study:
        yield from added_value(outcome, study["against"], how=CORRECTED_ALIKE)
