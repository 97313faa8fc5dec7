"""A fitted model in blocks: whole, and in the parts that the pages show."""

import platform
from collections.abc import Iterable, Iterator, Mapping, Sequence
from importlib.metadata import version

from riskdsl._analysis.card_table import base_line, card_table
from riskdsl._analysis.evaluation import plain
from riskdsl._constraints.tally import show
from riskdsl._ir.card_scale import Scorecard
from riskdsl._ir.expr import percent
from riskdsl._ir.model import Model
from riskdsl._ir.spec import Fair
from riskdsl._report import bands, shape_blocks, wording
from riskdsl._report.blocks import Block, Card, Heading, Notes, Table, Text, by_heading, sentences
from riskdsl._report.figures import fixed, number, share, total
from riskdsl._report.footnotes import footnotes
from riskdsl._report.generalisation import generalisation
from riskdsl._report.risk_table import risk_table
from riskdsl._scoring.bins import MISSING, UNSEEN
from riskdsl.results import ConstraintResult


def _card(model: Model) -> Iterator[Block]:
    card = Card(base_line(model), card_table(model))
    if model.kind.only_decides:
        yield from (Text(f"PREDICT YES IF {bands.decision(model)}", "note"), card)
        return
    table = risk_table(model)
    yield from (card, Table("", table.rows, (), is_sideways=True))
    yield Text(sentences(table.note, f"{wording.formula(model)}."), "note")


def _steps_add_up(model: Model) -> str:
    """Otherwise a line of 9 points would seem to break `points -5..5`."""
    for variable in (found for found in card_table(model) if found.feature.kind == "thresholds"):
        largest = max((abs(term.points) for term in model.block(variable.feature) if term.role == "value"), default=0)
        if any(abs(line.points) > largest for line in variable.values):
            return f"`points` bounds each term, and each cut is a term. Those of {variable.feature.label} add up."
    return ""


def beside_the_effects(model: Model) -> Iterator[Block]:
    """All else that a reader needs to score a case."""
    if (decision := bands.decision(model)) and not model.kind.only_decides:
        yield Text(f"The decision is yes if {decision}.", "note")
    yield Table("", by_heading(bands.band_tests(model)), (0, 1, 2))
    yield Notes(footnotes(model))
    repairs = (
        {"statement": repair.text, "before": number(repair.loss_before, 6), "after": number(repair.loss_after, 6)}
        for repair in model.result.repairs
    )
    yield Table(f"Repairs, with the training {wording.objective_name(model)}", by_heading(repairs))


def document(model: Model, shapes: Iterable[Block] = (), advice: str = "", timing: str = "") -> Iterator[Block]:
    """A card, or a GAM with its `shapes` in a form that suits the medium."""
    yield Heading(wording.title(model), is_title=True)
    yield from _card(model) if model.kind.is_card else shapes
    yield from beside_the_effects(model)
    yield from constraints(model, plain(model.result.constraints), "the training rows" if model.training.rows else "")
    yield Text(_steps_add_up(model), "note")
    yield from map(Text, (wording.proof(model), advice, sentences(wording.training_summary(model), timing)))


def printed(model: Model, seconds: float | None, alternatives: Sequence[Model]) -> Iterator[Block]:
    result, least = model.result, model.result.objective or 0.0
    took = seconds is not None and not result.is_published and f"Took {seconds:.1f} s."
    timing = sentences(model.kind.is_card and not result.is_published and f"Solver: {result.solver}.", took)
    yield from document(model, shape_blocks.sketches(model), wording.way_to_a_proof(model, seconds), timing)
    for place, other in enumerate(alternatives, 1):
        distance = (other.result.objective or 0.0) - least
        in_percent = f", or {100 * distance / abs(least):.2g}%," if least else ""
        reached = f"{wording.objective_name(other)} {number(other.result.objective, 7)}"
        yield Heading(f"Alternative {place}: {reached}, which is {number(distance, 2)}{in_percent} above the best")
        yield from _card(other)


def shapes(model: Model) -> Iterator[Block]:
    if not model.kind.is_card:
        yield from (*shape_blocks.plots(model), *beside_the_effects(model))


def bins(model: Model) -> Table:
    """The weight of evidence is a lender's measure."""
    rows = []
    for variable in card_table(model) if model.training.score_profile else ():
        for line in (line for line in variable.listed if line.bin != UNSEEN):
            is_filled = line.bin == MISSING and variable.filled
            remark = " (neutral)" if line.bin.is_neutral else " (filled, so also in a line above)" if is_filled else ""
            rows.append(
                {
                    "variable": variable.feature.label,
                    "bin": line.label + remark,
                    "rows": total(line.weight + variable.filled if is_filled else line.weight),
                    f"event rate{wording.of_each_risk(model.outcome)[-1]}": share(line.event_rate),
                    "WoE": fixed(line.woe if isinstance(model.card_scale, Scorecard) else None, 2),
                    "points": number(None if line.bin.is_unscored else line.points, 7),
                }
            )
    return Table("The training rows in each bin", by_heading(rows), (0, 1), is_grouped=True)


def constraints(model: Model, verdicts: Sequence[ConstraintResult], rows: str) -> Iterator[Block]:
    """`rows` names those that they were judged on, if there were any."""
    fair = (statement for statement in wording.stated(model).constraints if isinstance(statement, Fair))
    across = {statement.span.line: str(statement.across[0]) for statement in fair if len(statement.across) == 1}
    table = [["statement", "verdict", "value"]]
    for verdict in verdicts:
        ends = " to ".join(map(percent if "%" in verdict["shown"] else number, verdict.get("interval") or ()))
        value = f"{verdict['shown']} (95% interval {ends})" if ends else verdict["shown"]
        table.append([verdict["text"], "holds" if verdict["holds"] else "FAILS", value])
        for group in verdict["groups"]:
            name = wording.group_name(model, across.get(verdict["line"], "group"), group["name"])
            rate = f"{group['measure']} {show(group['measure'], group['value'])}"
            table.append([verdict["text"], "", f"{name} (n = {total(group['size'])}): {rate}"])
    where = f", on {rows}" if rows else ""
    yield from (
        Text(f"On {rows}, this fails: {failed['text']}.", "caution") for failed in verdicts if not failed["holds"]
    )
    yield Table(f"The constraints{where}", table, (0, 1, 2), is_grouped=True)


def bounds_on_error(model: Model) -> Iterator[Block]:
    if not model.kind.only_decides or not model.result.is_solved:
        return
    rows = ([name, f"{size:.1f}", percent(bound)] for name, size, bound in generalisation(model))
    note = sentences(
        "If the training rows are an independent, equally weighted sample, then with 95% confidence the error on "
        "new cases is at most the training error plus √((ln H + ln 20) / 2N), where H counts the rules that could have "
        "been chosen (Ustun and Rudin). The bounds take the candidate terms as fixed in advance.",
        not model.result.penalty and "Theorem 2 tightens the bound only for a model with a penalty.",
    )
    headings = ["rules counted", "log of their number", "error at most"]
    yield Table("Bounds on the error in new cases", [headings, *rows], note=note)


def provenance(model: Model, evaluated: Mapping[str, str]) -> Iterator[Block]:
    """`evaluated` has the checksums of the files that judged the model, by their names."""
    training = model.training
    yield Text(model.source.strip(), "code")
    lines = [f"{name} was set to {value}." for name, value in model.overrides.items()]
    fitted = f" ({model.result.solver}) with {training.file}, SHA-256 {training.sha256}" if training.rows else ""
    lines.append(f"Made by riskdsl {model.riskdsl_version}{fitted}.")
    lines += [f"Evaluated on {file}, SHA-256 {sha}." for file, sha in evaluated.items() if sha != training.sha256]
    packages = ", ".join(f"{name} {version(name)}" for name in ("riskdsl", "numpy"))
    lines.append(f"This page was made with Python {platform.python_version()}, {packages}.")
    yield from (Text(line, "note") for line in lines)
