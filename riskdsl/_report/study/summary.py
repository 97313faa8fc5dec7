"""What a reader sees first: the figures to quote, what is proved, and every warning."""

from typing import NamedTuple

from riskdsl._analysis.metrics import NAMES
from riskdsl._diagnostics import counted
from riskdsl._ir.model import Model
from riskdsl._report import glossary, wording
from riskdsl._report.layout import metric, span, total
from riskdsl._report.performance_blocks import at_the_last, leading
from riskdsl._report.results_text import Result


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
    warnings: list[Result]


def rows_of(model: Model, study: Result, basis: str) -> str:
    """Names the rows that some figures are of."""
    if basis == "test":
        return "the test rows"
    if basis == "training":
        return "these rows" if model.result.status == "published" else "the training rows"
    if basis == "left out":
        return "groups that were each left out of the fit"
    return "out-of-fold predictions" if basis == "folds" else f"{study['validation']['bootstrap']} resamples"


def _size(sample: Result) -> str:
    events = "" if sample["events"] is None else f", with {counted(sample['events'], 'event')}"
    if "grades" in sample:
        events = f", with {total(sample['events'])} of the worst grade"
    if "competing_events" in sample:
        events += f" and {counted(sample['competing_events'], 'competing event')}"
    return f"{counted(sample['rows'], 'row')} of {sample['file']}{events}"


def _lead(model: Model, study: Result) -> str:
    samples, basis = study["samples"], study["headline"]["basis"]
    is_published = model.result.status == "published" and "training_rows" not in study["apparent"]
    sentences = [f"The model was {'judged' if is_published else 'fitted'} on {_size(samples['training'])}."]
    if "test" in samples:
        sentences.append(f"It was tested on {_size(samples['test'])}.")
    source = f"are those of {rows_of(model, study, basis)}"
    if basis == "bootstrap":
        source = f"are corrected for optimism, by repeating the whole fit on {rows_of(model, study, basis)}"
    elif basis == "training" and not is_published:
        source += ", which flatter it"
    return " ".join([*sentences, f"The figures below {source}{at_the_last(model)}."])


def _tile(model: Model, study: Result, name: str) -> Tile:
    headline = study["headline"]
    first = "on the first file" if model.result.status == "published" else "apparent, on the training rows"
    bases = {"corrected for optimism": ("corrected", "bootstrap"), first: ("apparent", "training")}
    others = [
        f"{metric(name, study[key]['metrics'].get(name))} {said}"
        for said, (key, basis) in bases.items()
        if key in study and basis != headline["basis"]
    ]
    value, ends = metric(name, headline["metrics"][name]), headline["intervals"].get(name)
    return Tile(name, NAMES[name], glossary.MEANINGS[NAMES[name]], value, span(name, ends) if ends else "", others)


def summary(model: Model, study: Result) -> Summary:
    proved = [wording.proof(model)]
    if model.result.constraints and all(each.holds for each in model.result.constraints):
        proved.append("The finished model was checked anew, and meets every constraint.")
    if model.result.status in ("optimal", "feasible"):
        proved.append("No proof speaks of new rows. For those, the figures above are estimates.")
    tiles = [_tile(model, study, name) for name in leading(model, study["headline"]["metrics"])]
    return Summary(_lead(model, study), tiles, proved, study["warnings"])
