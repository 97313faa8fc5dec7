"""What `evaluate` and `explain` show."""

from collections import defaultdict
from collections.abc import Callable, Iterator
from typing import Any

from riskdsl._analysis.metrics import NAMES
from riskdsl._diagnostics import counted
from riskdsl._ir.expr import spell
from riskdsl._ir.model import Model
from riskdsl._ir.outcome_kind import Outcome
from riskdsl._report import model_blocks, performance_blocks, wording
from riskdsl._report.blocks import Block, Heading, Table, Text, sentences
from riskdsl._report.figures import metric, number, risk, share, span, total
from riskdsl.results import Against, Evaluation, Explanation
from riskdsl.results._evaluation import Sizes


def size(outcome: Outcome, sizes: Sizes, file: str) -> str:
    rows = f"{counted(sizes['rows'], 'row')} of {file}"
    if sizes["events"] is None:
        return rows
    of_risk = "" if outcome.is_censored else wording.of_each_risk(outcome)[-1]
    competing = f" and {counted(sizes['competing_events'], 'competing event')}" if "competing_events" in sizes else ""
    return f"{rows}, with {counted(sizes['events'], 'event')}{of_risk}{competing}"


def _against(model: Model, other: Against) -> Iterator[Block]:
    name, theirs = model.name, other.get("name") or other["expression"]
    if theirs == name:  # an edited card keeps the name of the one that it is set beside
        name, theirs = "this one", "the other"
    if "differences" in other:
        yield from performance_blocks.added_value(model.outcome, other, name, theirs)
    else:
        key = other["metric"]
        lines = (
            (name, other["model"], "model"),
            (f"{theirs}, reversed" if other["reversed"] else theirs, other[key], key),
            ("difference", other["difference"], "difference"),
        )
        rows = ([label, metric(key, value), span(key, other["intervals"][of])] for label, value, of in lines)
        caption = f"Beside {theirs}, on the {counted(other['rows'], 'row')} that have it"
        yield Table(caption, [["", NAMES[key], "95% interval"], *rows])
    if swaps := other.get("swaps"):
        if "cut" in swaps:
            theirs += f" {'≤' if other['reversed'] else '≥'} {number(swaps['cut'], 6)}"
        labels = ("both", f"only {name}", f"only {theirs}", "neither")
        sets = zip(labels, (swaps["both"], swaps["only_model"], swaps["only_other"], swaps["neither"]), strict=True)
        rows = (
            [label, total(found["count"]), share(found["share"]), share(found["event_rate"])] for label, found in sets
        )
        yield Table("", [["yes from", "rows", "share", "event rate"], *rows])


def evaluation(model: Model, result: Evaluation, by: str = "") -> Iterator[Block]:
    rows, seen, unscored = "these rows", result.get("training_rows"), result.get("unscored_rows")
    which = "These are the" if seen == result["rows"] else f"{seen or 0:,} of these are"
    yield Heading(f"{wording.title(model)}\nOn {size(model.outcome, result, result['data'])}")
    yield Text(
        sentences(
            seen and f"{which} training rows, so the figures flatter the model.",
            unscored and f"Left out: {counted(unscored, 'row')} without a score.",
        )
    )
    yield from performance_blocks.metrics(model, result, rows)
    yield performance_blocks.calibration(model, result, rows)
    groups = result.get("groups", [])
    yield from performance_blocks.groups(model, by, groups, result, rows)
    yield performance_blocks.bands(model, [("all", result), *performance_blocks.named_groups(model, by, groups)], rows)
    yield from performance_blocks.net_benefit(model, result["net_benefit"], (), rows)
    yield from performance_blocks.cutoffs(model, result["cutoffs"], rows, by)
    if "against" in result:
        yield from _against(model, result["against"])
    yield from model_blocks.constraints(model, result["constraints"], rows)


def explanation(model: Model, result: Explanation) -> Iterator[Block]:
    def described(name: str, value: float | str | None) -> str:
        return f"{name} {'is missing' if value is None else '= ' + spell(value)}"

    added = defaultdict[tuple[str, str], float](float)
    for term in result["terms"]:
        # A card's terms are steps between its lines, which its reader never sees.
        label = model.feature(next(iter(term["values"]))).label if model.kind.is_card else term["label"]
        added[label, ", ".join(described(*pair) for pair in term["values"].items())] += term["contribution"]
    ranked = sorted(added.items(), key=lambda pair: -model.card_scale.shown_points(pair[1]))
    rows = [[*names, f"{points:+.4g}" if points else "0"] for names, points in ranked]
    if not model.kind.is_card:
        rows.append(["intercept", "", f"{model.intercept:+.4g}"])
    if "base_points" in result:
        rows.append(["base points", "", f"{result['base_points']:+}"])
    outputs: dict[str, Any] = dict(result)
    shown: dict[str, Callable[[Any], str]] = {
        "score": number,
        "prediction": number,
        "decision": lambda yes: "yes" if yes else "no",
        "band": str,
    }
    left_out = {"prediction": model.gives_risk, "decision": not model.has_decision}
    totals = (
        [name, "", "none" if outputs[name] is None else shown.get(name, risk)(outputs[name])]
        for name in model.outputs
        if not left_out.get(name)
    )
    yield Heading(f"{wording.title(model)}\nRow {result['row']}")
    yield Table("", [["", "", ""], *rows, ["", "", ""], *totals], (0, 1))
    yield Text(result["notes"] and f"Note: {result['notes']}")
