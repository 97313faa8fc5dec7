"""Evaluations, drift and explanations as the terminal shows them."""

from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from itertools import compress
from typing import Any

from riskdsl._analysis.drift import LARGE_SHIFT, SOME_SHIFT
from riskdsl._analysis.metrics import NAMES
from riskdsl._diagnostics import counted
from riskdsl._ir.expr import percent, spell
from riskdsl._ir.model import Model
from riskdsl._report import wording
from riskdsl._report.layout import Grid, aligned, metric, number, paragraphs, risk, span
from riskdsl._report.model_text import constraints

Result = Mapping[str, Any]
BRIEF = ("c_index", "auc", "cal", "log_loss", "error", "tpr", "fpr")
_BY_GROUP = ("c_index", "auc", "cal", "tpr", "fpr", "ppv", "npv", "positive_rate")


def given(names: tuple[str, ...], *found: Result | None) -> list[str]:
    def defined(some: Sequence[str]) -> list[str]:
        return [name for name in some if any(each and each[name] is not None for each in found)]

    return defined(names) or ["rmse", "deviance", *defined(["gini"])]


def shown_metrics(metrics: Result) -> list[str]:
    """Beside the Brier score and the log loss, the RMSE and the deviance say nothing new."""
    left_out = ("rmse", "deviance") if metrics.get("brier") is not None else ()
    return [name for name in NAMES if metrics.get(name) is not None and name not in left_out]


def metric_rows(metrics: Result, ends: Result, headings: list[str]) -> Grid:
    names = shown_metrics(metrics)
    return [
        headings,
        *([NAMES[name], metric(name, metrics[name]), span(name, ends.get(name))] for name in names),
    ]


def side_by_side(parts: Mapping[str, Result]) -> Grid:
    """Each metric with its interval, under each of these headings."""
    names = [name for name in NAMES if any(name in shown_metrics(each["metrics"]) for each in parts.values())]
    rows = [["", *(cell for heading in parts for cell in (heading, "95% interval"))]]
    for name in names:
        pairs = ((metric(name, each["metrics"][name]), span(name, each["intervals"][name])) for each in parts.values())
        rows.append([NAMES[name], *(cell for pair in pairs for cell in pair)])
    return rows


def events(sizes: Result) -> str:
    """What follows a count of rows."""
    if sizes["events"] is None or "grades" in sizes:
        return ""
    competing = f" and {counted(sizes['competing_events'], 'competing event')}" if "competing_events" in sizes else ""
    return f", with {counted(sizes['events'], 'event')}{competing}"


def calibration_rows(model: Model, bins: Sequence[Result]) -> Grid:
    if bins and "actual" in bins[0]:
        totals = (
            [
                str(place),
                *(number(each[key], 7 if key == "weight" else 5) for key in ("weight", "actual", "expected")),
                number(each["actual"] / each["expected"], 3),
            ]
            for place, each in enumerate(bins, 1)
        )
        return [["tenth", "rows", "actual", "expected", "ratio"], *totals]
    shown = number if model.cut is None else percent
    rows = [["score", "rows", "predicted", "observed"]]
    rows += [
        [
            number(each["score"]),
            number(each["weight"], 7),
            shown(each["predicted"] or 0),
            "-" if each["observed"] is None else shown(each["observed"]),
        ]
        for each in bins
    ]
    is_shown = (model.kind.is_card, True, not model.kind.only_decides, True)
    return [list(compress(row, is_shown)) for row in rows]


def group_rows(groups: list[Result]) -> Grid:
    names = given(_BY_GROUP, *(each["metrics"] for each in groups))
    rows = (
        [each["group"], number(each["weight"], 7), *(metric(name, each["metrics"][name]) for name in names)]
        for each in groups
    )
    listed = [["group", "rows", *(NAMES[name] for name in names)]]
    for row, each in zip(rows, groups, strict=True):
        listed.append(row)
        for side, label in enumerate(("95% from", "to")):
            listed.append(
                ["", label, *(metric(name, (each["intervals"][name] or [None, None])[side]) for name in names)]
            )
    return listed


def band_rows(result: Result) -> Grid:
    """Of all rows, and then of each group."""
    parts = [("all", result), *((each["group"], each) for each in result.get("groups", ()))]
    rows = [
        [
            name,
            each["band"],
            number(each["count"], 7),
            *(share(each[key]) for key in ("predicted", "observed")),
        ]
        for name, part in parts
        for each in part["bands"]
    ]
    return [row[len(parts) == 1 :] for row in [["group", "band", "rows", "predicted", "observed"], *rows]]


def benefit_rows(benefits: Sequence[Result]) -> Grid:
    rows = [
        [
            percent(each["threshold"]),
            *("-" if each[key] is None else f"{each[key]:z.4f}" for key in ("model", "treat_all")),
        ]
        for each in benefits
        if each["treat_all"] is not None
    ]
    return [["threshold", "net benefit", "of yes to all"], *rows] if rows else []


def share(value: float | None) -> str:
    return "-" if value is None else percent(value)


def cutoff_rows(model: Model, cutoffs: Sequence[Result]) -> Grid:
    """Under `--by`, each group's share of yes follows, and the least of those over the greatest."""
    if not cutoffs:
        return []
    starts = {"score": f"score {'≥' if model.base_points is None else '≤'}", "risk": "risk ≥"}
    starts = {key: heading for key, heading in starts.items() if cutoffs[0][key] is not None}
    rates = {"positive_rate": "yes to", "event_rate_positive": "events if yes", "event_rate_negative": "if no"}
    rates |= {"tpr": "TPR", "fpr": "FPR"}
    groups = list(cutoffs[0].get("groups", ()))
    rows = [
        [
            *(number(each[key], 6) if key == "score" else risk(each[key]) for key in starts),
            *(share(each[key]) for key in rates),
            *(percent(each["groups"][name]) for name in groups),
            *([metric("ratio", each["ratio"])] if groups else []),
            "the model's" * each["is_decision"],
        ]
        for each in cutoffs
    ]
    return [[*starts.values(), *rates.values(), *groups, *["ratio"] * bool(groups), ""], *rows]


def _names(model: Model, other: Result) -> tuple[str, str]:
    """An edited card keeps the name of the one that it is set beside."""
    theirs = other.get("name") or other["expression"]
    return ("this one", "the other") if theirs == model.name else (model.name, theirs)


def _swaps(model: Model, other: Result) -> str:
    swaps, (name, theirs) = other["swaps"], _names(model, other)
    if "cut" in swaps:
        theirs += f" {'≤' if other['reversed'] else '≥'} {number(swaps['cut'], 6)}"
    sets = {"both": "both", "only_model": f"only {name}", "only_other": f"only {theirs}", "neither": "neither"}
    rows = (
        [label, number(swaps[key]["count"], 7), percent(swaps[key]["share"]), share(swaps[key]["event_rate"])]
        for key, label in sets.items()
    )
    return aligned([["yes from", "rows", "share", "event rate"], *rows], "<>")


def drift_rows(result: Result, label_of: Callable[[str], str] = str) -> Grid:
    def judged(psi: float) -> list[str]:
        return [f"{psi:.3f}", "large" if psi >= LARGE_SHIFT else "some" if psi >= SOME_SHIFT else ""]

    rows = [
        [
            label_of(name),
            *judged(each["psi"]),
            *(percent(each[key]) for key in ("missing", "training_missing", "unseen")),
        ]
        for name, each in sorted(result["features"].items(), key=lambda pair: -pair[1]["psi"])
    ]
    heading = ["", "PSI", "shift", "missing", "in training", "unseen"]
    return [heading, ["the score", *judged(result["psi"]), "", "", ""], *rows]


def drift(model: Model, result: Result) -> str:
    return paragraphs(
        f"{wording.title(model)}\n{counted(result['rows'], 'row')} of {result['data']} against the training rows",
        aligned(drift_rows(result), "<><>"),
        f"PSI is the population stability index. By custom, {SOME_SHIFT} is some shift and {LARGE_SHIFT} is large.",
    )


def _tables(model: Model, result: Result) -> list[str]:
    return [
        aligned(calibration_rows(model, result["calibration"]), ">"),
        aligned(group_rows(result["groups"]), "<>") if "groups" in result else "",
        aligned(band_rows(result), "<<>" if "groups" in result else "<>") if "bands" in result else "",
        aligned(benefit_rows(result["net_benefit"]), ">"),
        aligned(cutoff_rows(model, result["cutoffs"]), ">"),
    ]


def _by_horizon(model: Model, result: Result) -> list[str]:
    times = [wording.duration(model, each["time"]) for each in result["horizons"]]
    parts = [
        aligned(side_by_side({f"by {time}": at for time, at in zip(times, result["horizons"], strict=True)}), "<>")
    ]
    for place, at in enumerate(result["horizons"]):
        groups = [{**each, **each["horizons"][place]} for each in result.get("groups", ())]
        parts += [f"By {times[place]}:", *_tables(model, at | ({"groups": groups} if groups else {}))]
    return parts


def _by_grade(model: Model, result: Result) -> list[str]:
    """The decision speaks of the worst grade, so the others get only their calibration."""
    concordance = metric("c_index", result["metrics"]["c_index"]), span("c_index", result["intervals"]["c_index"])
    parts = ["The C-index over all grades is {} (95% interval {}).".format(*concordance)]
    worst = result["grades"][-1]
    grades = {each["grade"] + " or worse" * (each is not worst): each for each in result["grades"]}
    parts.append(aligned(side_by_side(grades), "<>"))
    for heading, at in grades.items():
        parts.append(f"Grade {heading}, in {counted(at['events'], 'row')}:")
        if at is not worst:
            parts.append(aligned(calibration_rows(model, at["calibration"]), ">"))
    return [*parts, *_tables(model, result)]


def evaluation(model: Model, result: Result) -> str:
    parts = [f"{wording.title(model)}\nOn {counted(result['rows'], 'row')} of {result['data']}{events(result)}"]
    if seen := result.get("training_rows"):
        which = "These are the" if seen == result["rows"] else f"{seen:,} of these are"
        parts[0] += f"\n{which} training rows, so the figures flatter the model."
    if unscored := result.get("unscored_rows"):
        parts[0] += f"\nLeft out: {counted(unscored, 'row')} without a score."
    if "grades" in result:
        parts += _by_grade(model, result)
    elif len(result.get("horizons", ())) > 1:
        parts += _by_horizon(model, result)
    else:
        overall = metric_rows(result["metrics"], result["intervals"], ["", "value", "95% interval"])
        parts += [aligned(overall, "<>"), *_tables(model, result)]
    if (other := result.get("against")) and "differences" in other:
        rows = [
            [
                NAMES[name],
                *(metric(name, each[name]) for each in (result["metrics"], other["metrics"], other["differences"])),
                span(name, other["intervals"][name]),
            ]
            for name in shown_metrics(other["differences"])
        ]
        parts.append(aligned([["", *_names(model, other), "difference", "95% interval"], *rows], "<>"))
    elif other:
        name, labels = (
            other["metric"],
            {
                "model": model.name,
                other["metric"]: other["expression"] + ", reversed" * other["reversed"],
                "difference": "difference",
            },
        )
        rows = [[label, metric(name, other[key]), span(name, other["intervals"][key])] for key, label in labels.items()]
        parts.append(
            f"Beside {other['expression']}, on the {counted(other['rows'], 'row')} that have it:\n"
            f"{aligned([['', NAMES[name], '95% interval'], *rows], '<>')}"
        )
    if other and "swaps" in other:
        parts.append(_swaps(model, other))
    return paragraphs(*parts, constraints(result["constraints"], "Constraints on this data:"))


def _by_variable(terms: Sequence[Result]) -> list[Result]:
    """A scorecard's terms are steps between bins, which its reader never sees."""
    points = Counter[tuple[str, Any]]()
    for term in terms:
        (value,) = term["values"].items()
        points[value] += term["contribution"]
    ranked = sorted(points.items(), key=lambda pair: pair[1])
    return [{"label": name, "values": {"": value}, "contribution": total} for (name, value), total in ranked]


def explanation(model: Model, result: Result) -> str:
    rows = [
        [
            each["label"],
            ", ".join(
                f"{name} {'is missing' if value is None else '= ' + spell(value)}".lstrip()
                for name, value in each["values"].items()
            ),
            f"{each['contribution']:+.4g}" if each["contribution"] else "0",
        ]
        for each in (_by_variable(result["terms"]) if "base_points" in result else result["terms"])
    ]
    shown: dict[str, Callable[[Any], str]] = {
        "score": number,
        "prediction": number,
        "risk": risk,
        **{name: risk for name in result if name.startswith("risk_")},
        "decision": lambda yes: "yes" if yes else "no",
        "band": str,
    }
    totals = [
        [name, "", "none" if result[name] is None else shown[name](result[name])]
        for name in shown
        if name in result
        and (name != "prediction" or model.cut is None)
        and (name != "decision" or wording.decision(model))
    ]
    intercept = [["intercept", "", f"{model.intercept:+.4g}"]] * (not model.kind.is_card)
    intercept += [["base points", "", f"{result['base_points']:+}"]] if "base_points" in result else []
    return paragraphs(
        f"{wording.title(model)}\nRow {result['row']}",
        aligned([*rows, *intercept, ["", "", ""], *totals], "<<>"),
        result["notes"] and f"Note: {result['notes']}",
    )


def one_answer(name: str, key: str, fits: list[Result]) -> str:
    which = ", ".join(str(each[key]) for each in fits if each.get("one_answer"))
    return which and f"For {name} {which}, the card gives every training row the same answer."
