"""Evaluations, explanations, cross-validations and sweeps as the terminal shows them."""

from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from itertools import compress
from typing import Any

from riskdsl._analysis.metrics import NAMES
from riskdsl._diagnostics import counted, listing
from riskdsl._ir.expr import percent, spell
from riskdsl._ir.model import Model
from riskdsl._ir.model_kind import Kind
from riskdsl._report import wording
from riskdsl._report.layout import Grid, aligned, metric, number, paragraphs, risk, span
from riskdsl._report.model_text import constraints

Result = Mapping[str, Any]
BRIEF = ("c_index", "auc", "cal", "log_loss", "error", "tpr", "fpr")
_BY_GROUP = ("c_index", "auc", "cal", "tpr", "fpr", "ppv", "npv", "positive_rate")
_MOST_CARDS = 5
_MOST_GROUPS = 4
_SOME_SHIFT, _LARGE_SHIFT = 0.1, 0.25
# Sample sizes for prediction models are planned for a slope of 0.9. This is plainly less.
_OVERFITTED_SLOPE = 0.8


def given(names: tuple[str, ...], *found: Result | None) -> list[str]:
    def defined(some: Sequence[str]) -> list[str]:
        return [name for name in some if any(each and each[name] is not None for each in found)]

    return defined(names) or ["rmse", "deviance", *defined(["gini"])]


def _shown(metrics: Result) -> list[str]:
    """Beside the Brier score and the log loss, the RMSE and the deviance say nothing new."""
    left_out = ("rmse", "deviance") if metrics.get("brier") is not None else ()
    return [name for name in NAMES if metrics.get(name) is not None and name not in left_out]


def metric_rows(metrics: Result, ends: Result, headings: list[str]) -> Grid:
    names = _shown(metrics)
    return [
        headings,
        *([NAMES[name], metric(name, metrics[name]), span(name, ends.get(name))] for name in names),
    ]


def horizon_rows(result: Result) -> Grid:
    """Each metric with its interval, at each horizon."""
    horizons = result["horizons"]
    names = [name for name in NAMES if any(name in _shown(each["metrics"]) for each in horizons)]
    rows = [["", *(cell for each in horizons for cell in (f"by {each['time']:g}", "95% interval"))]]
    for name in names:
        pairs = ((metric(name, each["metrics"][name]), span(name, each["intervals"][name])) for each in horizons)
        rows.append([NAMES[name], *(cell for pair in pairs for cell in pair)])
    return rows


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
            *("-" if each[key] is None else percent(each[key]) for key in ("predicted", "observed")),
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


def drift_rows(result: Result, label_of: Callable[[str], str] = str) -> Grid:
    def judged(psi: float) -> list[str]:
        return [f"{psi:.3f}", "large" if psi >= _LARGE_SHIFT else "some" if psi >= _SOME_SHIFT else ""]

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
        f"PSI is the population stability index. By custom, {_SOME_SHIFT} is some shift and {_LARGE_SHIFT} is large.",
    )


def _tables(model: Model, result: Result) -> list[str]:
    return [
        aligned(calibration_rows(model, result["calibration"]), ">"),
        aligned(group_rows(result["groups"]), "<>") if "groups" in result else "",
        aligned(band_rows(result), "<<>" if "groups" in result else "<>") if "bands" in result else "",
        aligned(benefit_rows(result["net_benefit"]), ">"),
    ]


def _by_horizon(model: Model, result: Result) -> list[str]:
    parts = [aligned(horizon_rows(result), "<>")]
    for place, at in enumerate(result["horizons"]):
        groups = [{**each, **each["horizons"][place]} for each in result.get("groups", ())]
        parts += [f"By {at['time']:g}:", *_tables(model, at | ({"groups": groups} if groups else {}))]
    return parts


def evaluation(model: Model, result: Result) -> str:
    parts = [
        f"{wording.title(model)}\nOn {counted(result['rows'], 'row')} of {result['data']}"
        + ("" if result["events"] is None else f", with {counted(result['events'], 'event')}"),
    ]
    if len(result.get("horizons", ())) > 1:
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
            for name in _shown(other["differences"])
        ]
        parts.append(aligned([["", model.name, other["name"], "difference", "95% interval"], *rows], "<>"))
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
        [name, "", shown[name](result[name])]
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


def _overfitting(metrics: Result) -> str:
    slope = metrics.get("calibration_slope")
    if slope is None or slope >= _OVERFITTED_SLOPE:
        return ""
    return (
        f"A calibration slope under {_OVERFITTED_SLOPE} says that the risks are too extreme for new people.\n"
        "Try fewer terms or features, or `scale auto(shrink = true)` in a risk score."
    )


def _mean_rows(result: Result) -> Grid:
    pooled = {"pooled": result["pooled"]}
    if len(horizons := result.get("horizons", ())) > 1:
        pooled = {f"pooled by {each['time']:g}": each["pooled"] for each in horizons}
    means, folds = result["metrics"], result["folds"]

    def extent(name: str) -> str:
        count = sum(each["metrics"][name] is not None for each in folds)
        return f"in {count} of {len(folds)} folds" * (count < len(folds))

    rows = (
        [
            NAMES[name],
            metric(name, means[name]),
            span(name, result["ranges"][name]),
            *(metric(name, each[name]) for each in pooled.values()),
            extent(name),
        ]
        for name in NAMES
        if name in _shown(means) or name in _shown(result["pooled"])
    )
    return [["", "mean", "range", *pooled, ""], *rows]


def _cost_of_simplicity(loss: float, card_loss: float) -> str:
    cost = (
        f"costs {number(card_loss - loss, 2)}, or {percent(card_loss / loss - 1)}"
        if card_loss > loss > 0
        else "costs nothing"
    )
    return f"The card's test loss is {number(card_loss, 4)}, and its reference's {number(loss, 4)}: simplicity {cost}."


def cross_validation(result: Result) -> str:
    folds = result["folds"]
    names = given(BRIEF, *(each["metrics"] for each in folds))
    by_fold = [["fold", "status", "rows", *(NAMES[name] for name in names), "groups" * ("groups" in folds[0])]]
    by_fold += [
        [
            str(each["fold"]),
            each["status"],
            number(each["weight"], 7),
            *(metric(name, (each["metrics"] or {}).get(name)) for name in names),
            listing(each.get("groups", ()), _MOST_GROUPS),
        ]
        for each in folds
    ]
    failures = [f"Fold {each['fold']} could not be fitted: {each['error']}." for each in folds if not each["metrics"]]
    parts = [
        f"{len(folds)}-fold cross-validation, on the test folds",
        "\n".join([*failures, "So no means are given."]) if failures else aligned(_mean_rows(result), "<>"),
        "" if failures else "The mean counts each fold by its rows. Pooled figures judge all test rows as one table.",
        "" if failures else _overfitting(result["metrics"]),
        _cost_of_simplicity(**result["reference"]) if "reference" in result else "",
        aligned(by_fold, f"><>{'>' * len(names)}<"),
        one_answer("fold", "fold", folds),
        aligned([["term", "folds"], *([each["name"], str(each["folds"])] for each in result["terms"])], "<>")
        if result["terms"]
        else "",
    ]
    if held := [each for each in result["constraints"] if each["on_rows"]]:
        rows = [
            [each["text"], f"holds in {each['holds_in']} of {len(each['shown'])}", ", ".join(each["shown"])]
            for each in held
        ]
        parts.append(f"Constraints on the test folds:\n{aligned(rows)}")
    if "baselines" in result:
        models = {"this model": result, **result["baselines"]}
        names = given(BRIEF, *(each["metrics"] for each in models.values()))
        rows = [[label, *(metric(name, each["metrics"][name]) for name in names)] for label, each in models.items()]
        parts.append(
            "Baselines on the same folds, free of every constraint:\n"
            f"{aligned([['', *(NAMES[name] for name in names)], *rows], '<>')}"
        )
    return paragraphs(*parts)


def validation(result: Result) -> str:
    found, count = result["metrics"], result["bootstrap"]
    rows = [
        [NAMES[name], *(metric(name, value) for value in found[name].values())]
        for name in _shown({name: each["apparent"] for name, each in found.items()})
    ]
    cards = [
        [
            percent(each["share"]),
            ", ".join(f"{term['name']} ({term['points']:+})" for term in each["terms"]) or "no terms",
        ]
        for each in result["cards"][:_MOST_CARDS]
    ]
    moves, what = (
        result["instability"],
        "decision differs" if Kind(result["kind"]).only_decides else "prediction differs",
    )
    mean, most = (number(moves[key], 3) for key in ("mean", "p95"))
    return paragraphs(
        f"The whole fit, repeated on {counted(count, 'resample')}"
        + f"; {result['failed']} gave no model, and are left out" * bool(result["failed"]),
        aligned([["", "apparent", "optimism", "corrected"], *rows], "<>"),
        aligned([["term", "chosen"], *([each["name"], percent(each["share"])] for each in result["terms"])], "<>"),
        f"{counted(len(result['cards']), 'different card')}. The most often chosen:\n{aligned(cards, '><')}"
        if cards
        else "",
        f"In a resample, a row's {what} from the model's by {mean} on average, and by {most} for 1 row in 20.",
    )
