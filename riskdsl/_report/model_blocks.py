"""What the report and the study both show of the model itself."""

import math
import platform
from collections.abc import Iterator, Mapping, Sequence
from importlib.metadata import version

from riskdsl._constraints.tally import show
from riskdsl._ir.expr import percent
from riskdsl._ir.model import Model
from riskdsl._report import glossary, html, wording
from riskdsl._report.bands import band_lines
from riskdsl._report.blocks import Block, Figure, Table, Text
from riskdsl._report.card_lines import count_labels
from riskdsl._report.footnotes import footnotes
from riskdsl._report.generalisation import generalisation
from riskdsl._report.layout import number, total
from riskdsl._report.model_text import interval
from riskdsl._report.results_text import Result
from riskdsl._report.scorecard import scorecard_rows


def shapes(model: Model) -> Iterator[Block]:
    if model.kind.is_card:
        return
    decision = wording.decision(model)
    yield Text(
        f"Add each feature's effect to an intercept of {number(model.intercept, 6)}. "
        f"The sum is {wording.sum_of_effects(model)}.{f' The decision is yes if {decision}.' if decision else ''}"
    )
    for shape, plot in html.plotted_shapes(model):
        yield Figure(f"{model.label(shape)}: importance {number(shape.importance, 3)}", plot)
    if faded := [model.label(each) for each in model.shapes if not any(each.values)]:
        yield Text(f"These have no effect: {', '.join(faded)}.")
    yield Text(
        "Shading and whiskers are two standard errors each way, and grey bars show where the training rows lie. "
        "Importance is the mean absolute effect. A pair holds only what its two features' own shapes cannot; "
        "its bins are drawn equally wide.",
        "note",
    )
    yield from (Text(each, "note") for each in footnotes(model))
    yield Table("The bands", [["band", "risk"], *([each.name, each.risks] for each in band_lines(model))])
    repairs = ([each.text, number(each.loss_before, 6), number(each.loss_after, 6)] for each in model.result.repairs)
    yield Table("What each repair costs", [["statement", "training loss before", "after"], *repairs])


def bins(model: Model) -> Iterator[Block]:
    if not model.kind.is_card or not model.training.score_profile or not model.features:
        return
    labels = {each.name: each.label for each in model.features}
    counts = {each.name: count_labels(model, each) for each in model.features}
    rows = [
        [
            labels.get(row.feature, row.feature),
            counts.get(row.feature, {}).get(row.bin, row.bin),
            total(row.weight),
            "-" if math.isnan(row.event_rate) else percent(row.event_rate),
            "-" if math.isnan(row.woe) else f"{row.woe:z.2f}",
            number(row.points, 7),
        ]
        for row in scorecard_rows(model)
    ]
    table = [["variable", "bin", "rows", "event rate", "WoE", "points"], *rows]
    table = [[*row[:3], row[-1]] for row in table] if model.horizons else table
    note = glossary.explained(*table[0]) + f" The event is that {wording.event(model)}." * bool(model.grades)
    yield Table("The training rows in each bin", table, 2, note, is_grouped=True)


def constraints(verdicts: Sequence[Result], rows: str) -> Iterator[Block]:
    """`rows` names those that they were judged on, if there were any."""
    table = [["statement", "verdict", "value"]]
    for each in verdicts:
        table.append([each["text"], "holds" if each["holds"] else "fails", each["shown"] + interval(dict(each))])
        for group in each["groups"]:
            value = f"{group['measure']} {show(group['measure'], group['value'])}"
            table.append([each["text"], "", f"{group['name']} (n = {total(group['size'])}): {value}"])
    yield from (Text(f"On {rows}, this fails: {each['text']}.", "caution") for each in verdicts if not each["holds"])
    note = glossary.explained(*(each["text"] for each in verdicts if each["on_rows"]))
    yield Table(f"The constraints{f', on {rows}' * bool(rows)}", table, 3, note, is_grouped=True)


def bounds_on_error(model: Model) -> Iterator[Block]:
    if not model.kind.only_decides or model.result.status not in ("optimal", "feasible"):
        return
    rows = ([name, f"{size:.1f}", percent(bound)] for name, size, bound in generalisation(model))
    yield Table(
        "Bounds on the error in new cases",
        [["rules counted", "log of their number", "error at most"], *rows],
        note="If the training rows are an independent, equally weighted sample, then with 95% confidence the error on "
        "new cases is at most the training error plus √((ln H + ln 20) / 2N), where H counts the rules that could have "
        "been chosen (Ustun and Rudin). The bounds take the candidate terms as fixed in advance."
        + " Theorem 2 tightens the bound only for a model with a penalty."
        * (not model.result.penalty),
    )


def provenance(model: Model, evaluated: Mapping[str, str]) -> Iterator[Block]:
    """`evaluated` has the checksums of the files that judged the model, by their names."""
    training = model.training
    yield Text(model.source.strip(), "code")
    lines = [f"{name} was set to {value}." for name, value in model.overrides.items()]
    fitted = f" ({model.result.solver}) with {training.file}, SHA-256 {training.sha256}" * bool(training.rows)
    lines.append(f"Made by riskdsl {model.riskdsl_version}{fitted}.")
    lines += [f"Evaluated on {file}, SHA-256 {each}." for file, each in evaluated.items() if each != training.sha256]
    packages = ", ".join(f"{name} {version(name)}" for name in ("riskdsl", "numpy"))
    lines.append(f"This page was made with Python {platform.python_version()}, {packages}.")
    yield from (Text(each, "note") for each in lines)
