"""Fits of one model under several limits: a sweep, and what each feature is worth."""

import math
from collections.abc import Iterator, Sequence

from riskdsl._analysis.metrics import NAMES
from riskdsl._constraints.tally import show
from riskdsl._diagnostics import listing
from riskdsl._ir.expr import percent
from riskdsl._ir.model_kind import Kind
from riskdsl._ir.outcomes import Metrics
from riskdsl._report.blocks import Block, Heading, Table, Text, by_heading
from riskdsl._report.figures import number
from riskdsl._report.refit_blocks import brief, card_in_a_line, cells, of_a_fold, one_answer
from riskdsl.results import ConstraintResult, FeatureWorth, Frontier, StudiedFit, Sweep, Worth
from riskdsl.results._fit import GroupValue
from riskdsl.results._refits import Side

_MOST_NAMED = 3
_DIGITS = 6
# Every fit of such a sweep has the same reference.
_SIZES = ("terms", "features")


def _by_value(
    result: Sweep, caption: str, rows: Sequence[tuple[StudiedFit, dict[str, str]]], words: Sequence[int] = ()
) -> Table:
    headings, *grid = by_heading({"value": str(fit.get("value", "no limit"))} | row for fit, row in rows)
    return Table(caption, [[result["parameter"], *headings[1:]], *grid], words) if rows else Table("", [])


def sweep(result: Sweep) -> Iterator[Block]:
    fits = result["rows"]
    names = brief(*(fit["metrics"] for fit in fits))
    tested = list(dict.fromkeys([*of_a_fold(*(fit["metrics"] for fit in fits))[:2], *{"error"} & set(names)]))

    def figures(fit: StudiedFit) -> dict[str, str]:
        size = str(len(fit["terms"])) if fit["metrics"] else "-"
        row = {"status": fit["status"], "size": size, "objective": number(fit.get("objective"), _DIGITS)}
        return row | cells(names, fit["metrics"]) | (cells(tested, fit["cv"]["metrics"], "cv ") if "cv" in fit else {})

    def of_reference(fit: StudiedFit) -> dict[str, str]:
        row = {"value": "reference", **dict.fromkeys(figures(fit), "")}
        for lead, found in (("", fit["reference"]), ("cv ", fit["cv"].get("reference", {}) if "cv" in fit else {})):
            metrics: Metrics = {**found, "log_loss": found.get("loss")}
            known = cells([name for name in names if metrics.get(name) is not None], metrics, lead)
            row |= {heading: cell for heading, cell in known.items() if heading in row}
        return row

    caption = "Figures are on the training rows" + (", and under `cv` on test folds" if "cv" in fits[0] else "")
    ceiling = [(fit, of_reference(fit)) for fit in fits if "reference" in fit and result["parameter"] in _SIZES]
    yield _by_value(result, caption, [*((fit, figures(fit)) for fit in fits), *ceiling[-1:]], (1,))
    if result["parameter"] == "features":
        listed = [(fit, {"variables": fit.get("error") or ", ".join(fit["features"]) or "none"}) for fit in fits]
    else:
        cards = (fit for fit in fits if Kind(result["kind"]).is_card or not fit["metrics"])
        listed = [(fit, {"card": fit.get("error") or card_in_a_line(fit["terms"])}) for fit in cards]
    yield _by_value(result, "", listed, (1,))
    yield one_answer(result["parameter"], {str(fit["value"]): fit for fit in fits})
    if frontier := result.get("frontier"):
        yield from _frontier(result, [frontier["unlimited"], *fits])
        yield Text(frontier["sentence"])


def rate_name(group: GroupValue, across: str) -> str:
    """A yes or a no says nothing without what it is of."""
    name = {"true": across, "false": f"not {across}"}.get(group["name"], group["name"])
    return f"{group['measure']}: {name}"


def _frontier(result: Sweep, fits: list[StudiedFit]) -> Iterator[Block]:
    def fairness(verdict: ConstraintResult | None) -> dict[str, str]:
        groups = verdict["groups"] if verdict else []
        rates = {
            rate_name(group, result["frontier"]["across"]): show(group["measure"], group["value"]) for group in groups
        }
        return rates | {"reached": verdict["shown"] if verdict else "-"}

    def trained(fit: StudiedFit) -> dict[str, str]:
        figures = {"loss": fit.get("loss"), "objective": fit.get("objective"), "bound": fit.get("bound")}
        return fairness(fit.get("fairness")) | {name: number(value, _DIGITS) for name, value in figures.items()}

    yield _by_value(result, "On the training rows", [(fit, trained(fit)) for fit in fits])
    if "cv" in fits[0]:
        name = "error" if fits[0]["cv"]["pooled"]["log_loss"] is None else "log_loss"
        rows = [
            (fit, fairness(fit["cv"]["fairness"]) | {NAMES[name]: number(fit["cv"]["pooled"][name], _DIGITS)})
            for fit in fits
        ]
        yield _by_value(result, "On the test rows of all folds", rows)


def frontier_sentence(found: Frontier, is_card: bool) -> str:
    def level(value: float, or_fairer: bool = False) -> str:
        name, fairer = ("ratio", "more") if found["by_ratio"] else ("gap", "less")
        return f"a {name} of {percent(value) if value <= 1 else number(value)}" + (f" or {fairer}" if or_fairer else "")

    model = "card" if is_card else "GAM"
    good = f"{model} within {100 * found['within']:g}% of the best objective"
    sentences = (
        [] if found["reached"] is None else [f"The fairest {good} that was found has {level(found['reached'])}."]
    )
    if found["not_reached"] is None:
        return " ".join([*sentences, "No stricter limit was tried, so a fairer one may exist."])
    if not found["proved"]:
        sentences.append(f"None was found with {level(found['not_reached'], True)}, but that is not proved.")
    if found["ruled_out"] is not None:
        sentences.append(f"It is proved that no {good} reaches {level(found['ruled_out'], True)} on the training rows.")
    return " ".join(sentences)


def _objective(value: float | None, fit: Side | Worth) -> str:
    shown = "no card" if fit["status"] == "infeasible" else "none found" if value is None else number(value, _DIGITS)
    if fit["status"] in ("optimal", "infeasible"):
        return shown
    return f"{shown} ({'no bound' if fit['bound'] is None else 'bound ' + number(fit['bound'], _DIGITS)})"


def _exchange(feature: FeatureWorth) -> str:
    if feature["replaced_by"]:
        lead = "by" if feature["verdict"] == "replaceable" else "next best is"
        return f"{lead} {listing(feature['replaced_by'], _MOST_NAMED)}"
    if feature["replaces"]:
        lead = "could stand in for" if feature["verdict"] == "replaceable" else "would push out"
        return f"{lead} {listing(feature['replaces'], _MOST_NAMED)}"
    return ""


def _gain(feature: FeatureWorth) -> float:
    with_it, without = (math.inf if value is None else value for value in (feature["with"], feature["without"]))
    return without - with_it


def worth(result: Worth) -> Iterator[Block]:
    yield Heading(f"{result['kind']} {result['name']}: the best objective is {_objective(result['best'], result)}")
    ranked = sorted(result["features"].items(), key=lambda pair: -_gain(pair[1]))
    for heading, is_on in (("on the card", True), ("not on it", False)):
        rows = (
            [
                name,
                _objective(feature["with"], feature["with_fit"]),
                _objective(feature["without"], feature["without_fit"]),
                feature["verdict"] + ("" if feature["proved"] or feature["verdict"] == "unknown" else ", not proved"),
                _exchange(feature),
            ]
            for name, feature in ranked
            if feature["on_card"] == is_on
        )
        yield Table("", [[heading, "with", "without", "", ""], *rows], (0, -2, -1))
    yield Text(
        "Each figure is the best objective on the training rows, and is proved unless it has a bound. "
        f"A feature is needed if every card without it is worse than the best by more than "
        f"{number(result['margin'], 2)}."
    )
