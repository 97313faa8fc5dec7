"""Cross-validations, validations and studies as the terminal shows them."""

from collections.abc import Sequence

from riskdsl._analysis.metrics import NAMES, OVERFITTED_SLOPE
from riskdsl._diagnostics import counted, listing
from riskdsl._ir.expr import percent
from riskdsl._ir.model_kind import Kind
from riskdsl._report.layout import Grid, aligned, metric, number, paragraphs, span
from riskdsl._report.results_text import BRIEF, Result, events, given, one_answer, shown_metrics, side_by_side

_MOST_CARDS = 5
_MOST_GROUPS = 4
_FLATTERED = "These are the training rows that chose the stated points. No figure below is corrected for that choice."


def _of_grades(metrics: Result) -> str:
    """Under `time` there is a C-index too, but no log loss."""
    is_graded = metrics["c_index"] is not None and metrics["log_loss"] is not None
    return "The C-index is over all grades. The other figures speak of the worst grade." * is_graded


def _chose_the_points(result: Result) -> bool:
    return any(each["code"] == "training-rows" for each in result.get("warnings", ()))


def _overfitting(metrics: Result) -> str:
    slope = metrics.get("calibration_slope")
    if slope is None or slope >= OVERFITTED_SLOPE:
        return ""
    return (
        f"A calibration slope under {OVERFITTED_SLOPE} says that the risks are too extreme for new people.\n"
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
        if name in shown_metrics(means) or name in shown_metrics(result["pooled"])
    )
    return [["", "mean", "range", *pooled, ""], *rows]


def cost_of_simplicity(loss: float, card_loss: float) -> str:
    cost = (
        f"costs {number(card_loss - loss, 2)}, or {percent(card_loss / loss - 1)}"
        if card_loss > loss > 0
        else "costs nothing"
    )
    return f"The card's test loss is {number(card_loss, 4)}, and its reference's {number(loss, 4)}: simplicity {cost}."


def _forest_rows(groups: Sequence[Result]) -> Grid:
    found = [each["metrics"] for each in groups]
    ranking = given(("c_index", "auc", "tpr"), *found)[0]
    beside = ("fpr",) if ranking == "tpr" else ("observed_expected", "calibration_slope")
    names = [name for name in (ranking, *beside) if any(each[name] is not None for each in found)]
    rows = (
        [
            each["group"],
            *(number(each[key], 7) for key in ("weight", "events")),
            *(f"{metric(name, each['metrics'][name])} ({span(name, each['intervals'][name])})" for name in names),
        ]
        for each in groups
    )
    return [["group", "rows", "events", *(NAMES[name] for name in names)], *rows]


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
        _FLATTERED if _chose_the_points(result) else "",
        "\n".join([*failures, "So no means are given."]) if failures else aligned(_mean_rows(result), "<>"),
        "" if failures else "The mean counts each fold by its rows. Pooled figures judge all test rows as one table.",
        _of_grades(result["metrics"]),
        "" if failures else _overfitting(result["metrics"]),
        cost_of_simplicity(**result["reference"]) if "reference" in result else "",
        aligned(by_fold, f"><>{'>' * len(names)}<"),
        one_answer("fold", "fold", folds),
        f"Each group, by a model that did not see it:\n{aligned(_forest_rows(result['groups']), '<>')}"
        if "groups" in result
        else "",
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
        for name in shown_metrics({name: each["apparent"] for name, each in found.items()})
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
        _FLATTERED if _chose_the_points(result) else "",
        aligned([["", "apparent", "optimism", "corrected"], *rows], "<>"),
        _of_grades({name: each["apparent"] for name, each in found.items()}),
        aligned([["term", "chosen"], *([each["name"], percent(each["share"])] for each in result["terms"])], "<>"),
        f"{counted(len(result['cards']), 'different card')}. The most often chosen:\n{aligned(cards, '><')}"
        if cards
        else "",
        f"In a resample, a row's {what} from the model's by {mean} on average, and by {most} for 1 row in 20.",
    )


def study(result: Result) -> str:
    """The page has the rest."""
    titles = {"apparent": "apparent", "corrected": "corrected", "test": "on the test rows"}
    rows = side_by_side({title: result[key] for key, title in titles.items() if key in result})
    sizes = (counted(each["rows"], f"{name} row") + events(each) for name, each in result["samples"].items())
    return paragraphs(
        "\n".join([f"{result['kind']} {result['name']}: {result['fit']['status']}", *sizes]),
        aligned(rows, "<>"),
        _of_grades(result["apparent"]["metrics"]),
    )
