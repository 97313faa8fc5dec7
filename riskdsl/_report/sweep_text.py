"""A sweep as text."""

import textwrap
from collections.abc import Sequence
from typing import Any

from riskdsl._analysis.metrics import NAMES
from riskdsl._constraints.tally import show
from riskdsl._ir.expr import percent
from riskdsl._ir.model_kind import Kind
from riskdsl._report.layout import aligned, metric, number, paragraphs
from riskdsl._report.results_text import BRIEF, Result, given, one_answer


def sweep(result: Result) -> str:
    found = result["rows"]
    names = given(BRIEF, *(each["metrics"] for each in found))
    tested = list(dict.fromkeys([*names[:3], *{"error"} & set(names)])) if "cv" in found[0] else []
    rows = [
        [
            result["parameter"],
            "status",
            "size",
            "objective",
            *(NAMES[name] for name in names),
            *(f"cv {NAMES[name]}" for name in tested),
        ]
    ]
    for each in found:
        figures = [metric(name, (each["metrics"] or {}).get(name)) for name in names]
        figures += [metric(name, each["cv"]["metrics"][name]) for name in tested]
        rows.append(
            [
                str(each["value"]),
                each["status"],
                str(len(each["terms"])) if each["metrics"] else "-",
                number(each.get("objective"), 6),
                *figures,
            ]
        )
    cards = [
        [
            str(each["value"]),
            each.get("error")
            or ", ".join(f"{term['name']} ({term['points']:+})" for term in each["terms"])
            or "no terms",
        ]
        for each in found
        if Kind(result["kind"]).is_card or not each["metrics"]
    ]
    return paragraphs(
        "Figures are on the training rows" + ", and under `cv` on test folds" * bool(tested),
        aligned(rows, "><>"),
        aligned(cards, "><"),
        one_answer(result["parameter"], "value", found),
        *(_frontier(result) if result.get("frontier") else ()),
    )


def _frontier(result: Result) -> list[str]:
    rows = [{"value": "no limit", **result["frontier"]["unlimited"]}, *result["rows"]]
    trained = [
        (row["value"], row.get("fairness"), row.get("loss"), row.get("objective"), row.get("bound")) for row in rows
    ]
    parts = ["On the training rows:\n" + _by_group(result, ["loss", "objective", "bound"], trained)]
    if "cv" in rows[0]:
        name = "error" if rows[0]["cv"]["pooled"]["log_loss"] is None else "log_loss"
        tested = [(row["value"], row["cv"]["fairness"], row["cv"]["pooled"][name]) for row in rows]
        parts.append("On the test rows of all folds:\n" + _by_group(result, [NAMES[name]], tested))
    return [*parts, textwrap.fill(result["frontier"]["sentence"], 100)]


def _by_group(result: Result, headings: list[str], rows: Sequence[tuple[Any, ...]]) -> str:
    """Each row has its value, its verdict on the statement, and figures under these headings."""
    groups = list(
        dict.fromkeys(
            (each["measure"], each["name"]) for _, verdict, *_ in rows if verdict for each in verdict["groups"]
        )
    )
    grid = [[result["parameter"], *(f"{measure}: {name}" for measure, name in groups), "reached", *headings]]
    for value, verdict, *figures in rows:
        rates = {
            (each["measure"], each["name"]): show(each["measure"], each["value"])
            for each in (verdict or {}).get("groups", ())
        }
        reached = verdict["shown"] if verdict else "-"
        grid.append(
            [str(value), *(rates.get(each, "-") for each in groups), reached, *(number(each, 6) for each in figures)]
        )
    return aligned(grid, ">")


def frontier_sentence(found: Result, is_card: bool) -> str:
    def level(value: float, or_fairer: bool = False) -> str:
        name, fairer = ("ratio", "more") if found["by_ratio"] else ("gap", "less")
        return f"a {name} of {percent(value) if value <= 1 else number(value)}" + f" or {fairer}" * or_fairer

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
