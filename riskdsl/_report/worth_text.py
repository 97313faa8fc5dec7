"""What each feature is worth, as text."""

import math
import textwrap

from riskdsl._diagnostics import listing
from riskdsl._report.layout import aligned, number, paragraphs
from riskdsl._report.results_text import Result

_MOST_NAMED = 3
_DIGITS = 6


def _objective(value: float | None, fit: Result) -> str:
    shown = "no card" if fit["status"] == "infeasible" else "none found" if value is None else number(value, _DIGITS)
    if fit["status"] in ("optimal", "infeasible"):
        return shown
    return f"{shown} ({'no bound' if fit['bound'] is None else 'bound ' + number(fit['bound'], _DIGITS)})"


def _exchange(feature: Result) -> str:
    if feature["replaced_by"]:
        lead = "by" if feature["verdict"] == "replaceable" else "next best is"
        return f"{lead} {listing(feature['replaced_by'], _MOST_NAMED)}"
    if feature["replaces"]:
        lead = "could stand in for" if feature["verdict"] == "replaceable" else "would push out"
        return f"{lead} {listing(feature['replaces'], _MOST_NAMED)}"
    return ""


def _gain(feature: Result) -> float:
    with_it, without = (math.inf if feature[key] is None else feature[key] for key in ("with", "without"))
    return without - with_it


def _table(heading: str, features: Result) -> str:
    rows = [
        [
            name,
            *(_objective(each[key], each[f"{key}_fit"]) for key in ("with", "without")),
            each["verdict"] + ", not proved" * (not each["proved"] and each["verdict"] != "unknown"),
            _exchange(each),
        ]
        for name, each in sorted(features.items(), key=lambda pair: -_gain(pair[1]))
    ]
    return aligned([[heading, "with", "without", "", ""], *rows], "<>><<") if rows else ""


def worth(result: Result) -> str:
    tables = (
        _table(heading, {name: each for name, each in result["features"].items() if each["on_card"] == is_on})
        for heading, is_on in (("on the card", True), ("not on it", False))
    )
    margin = number(result["margin"], 2)
    reading = (
        "Each figure is the best objective on the training rows, and is proved unless it has a bound. "
        f"A feature is needed if every card without it is worse than the best by more than {margin}."
    )
    return paragraphs(
        f"{result['kind']} {result['name']}: the best objective is {_objective(result['best'], result)}",
        *tables,
        textwrap.fill(reading, 100),
    )
