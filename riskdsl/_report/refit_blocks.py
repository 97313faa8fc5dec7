"""Cross-validation and the bootstrap."""

from collections.abc import Callable, Iterator, Mapping, Sequence

from riskdsl._analysis.metrics import NAMES, OVERFITTED_SLOPE
from riskdsl._diagnostics import counted, listing
from riskdsl._ir.model_kind import Kind
from riskdsl._ir.outcome_kind import Outcome
from riskdsl._report.blocks import Block, Heading, Table, Text, by_heading, sentences
from riskdsl._report.figures import metric, number, share, span, total
from riskdsl._report.performance_blocks import across_centres, added_value, by_group, hints, shown_metrics
from riskdsl._report.wording import metric_name
from riskdsl.results import CrossValidation, Metrics, StudiedFit, Validation
from riskdsl.results._evaluation import Intervals
from riskdsl.results._refits import Chosen

_MOST_CARDS, _MOST_GROUPS, _MOST_TERMS = 5, 4, 20
_BRIEF = ("c_index", "auc", "cal", "log_loss", "error", "tpr", "fpr")
# Noise only adds to CAL, and on the few rows of one fold it is most of it.
_ONLY_POOLED = "cal"
CORRECTED_ALIKE = ", both corrected on the same resamples"
_FLATTERED = "These are the training rows that chose the stated points. No figure below is corrected for that choice."


def brief(*found: Metrics | None) -> list[str]:
    """The metrics for a table with many rows."""
    return shown_metrics(*found, among=_BRIEF) or shown_metrics(*found, among=("rmse", "deviance", "gini"))


def of_a_fold(*found: Metrics | None) -> list[str]:
    return [name for name in brief(*found) if name != _ONLY_POOLED]


def cells(names: Sequence[str], found: Metrics | None, lead: str = "") -> dict[str, str]:
    return {lead + NAMES[name]: metric(name, (found or {}).get(name)) for name in names}


def card_in_a_line(terms: Sequence[Chosen]) -> str:
    return ", ".join(f"{term['name']} ({term['points']:+})" for term in terms) or "no terms"


def one_answer(name: str, fits: Mapping[str, StudiedFit]) -> Text:
    which = ", ".join(key for key, fit in fits.items() if fit.get("one_answer"))
    return Text(which and f"For {name} {which}, the card gives every training row the same answer.")


def _flattered(result: CrossValidation | Validation) -> Text:
    is_flattered = any(warning["code"] == "training-rows" for warning in result.get("warnings", ()))
    return Text(_FLATTERED if is_flattered else "", "caution")


def _means(outcome: Outcome, result: CrossValidation) -> Iterator[Block]:
    means, folds, pooled = result["metrics"], result["folds"], {"pooled": result["pooled"]}
    if len(horizons := result.get("horizons", ())) > 1:
        pooled = {f"pooled by {horizon['time']:g}": horizon["pooled"] for horizon in horizons}

    def row(name: str) -> dict[str, str]:
        count = sum((fold["metrics"] or {}).get(name) is not None for fold in folds)
        over_folds = {"mean": metric(name, means[name]), "range": span(name, result["ranges"][name])}
        return (
            {"metric": metric_name(outcome, name)}
            | (dict.fromkeys(over_folds, "") if name == _ONLY_POOLED else over_folds)
            | {heading: metric(name, found[name]) for heading, found in pooled.items()}
            | {"": f"in {count} of {len(folds)} folds" if count < len(folds) else ""}
        )

    note = "The mean counts each fold by its rows. Pooled figures judge all test rows as one table."
    yield Table("On the test folds", by_heading(map(row, shown_metrics(means, result["pooled"]))), (0, -1), note)
    if (slope := means["calibration_slope"]) is not None and slope < OVERFITTED_SLOPE:
        yield Text(
            f"A calibration slope under {OVERFITTED_SLOPE} says that the risks are too extreme for new people. "
            "Try fewer terms or features, or `scale auto(shrink = true)` in a risk score."
        )


def beside_others(outcome: Outcome, result: CrossValidation) -> Iterator[Block]:
    if "baselines" in result:
        means = {"this model": result["metrics"]} | {
            name: found["metrics"] for name, found in result["baselines"].items()
        }
        names = of_a_fold(*means.values())
        rows = ([label, *cells(names, found).values()] for label, found in means.items())
        note = "The rounded ones are the regression with whole coefficients." if "rounded" in means else ""
        caption = f"Baselines on the same {len(result['folds'])} folds, free of every constraint"
        yield Table(caption, [["model", *(metric_name(outcome, name) for name in names)], *rows], note=note)
    if "reference" in result:
        loss, card = result["reference"]["loss"], result["reference"]["card_loss"]
        cost = f"{number(card - loss, 2)}, or {share(card / loss - 1)}" if card > loss > 0 else "nothing"
        yield Text(
            f"The card's test loss is {number(card)}, and its reference's {number(loss)}: simplicity costs {cost}."
        )


def means_or_failures(outcome: Outcome, result: CrossValidation) -> Iterator[Block]:
    if failures := [
        f"Fold {fold['fold']} could not be fitted: {fold['error']}." for fold in result["folds"] if not fold["metrics"]
    ]:
        yield Text(sentences(*failures, "So no means are given."), "caution")
    else:
        yield from _means(outcome, result)
    yield from beside_others(outcome, result)
    if "against" in result:
        yield from added_value(outcome, result["against"], how=", on the same folds")


def cross_validation(outcome: Outcome, result: CrossValidation) -> Iterator[Block]:
    folds, groups = result["folds"], result.get("groups", [])
    yield from (Heading(f"{len(folds)}-fold cross-validation, on the test folds"), _flattered(result))
    yield from means_or_failures(outcome, result)
    names = of_a_fold(*(fold["metrics"] for fold in folds))
    rows = (
        {"fold": str(fold["fold"]), "status": fold["status"], "rows": total(fold["weight"])}
        | cells(names, fold["metrics"])
        | {"groups": listing(fold.get("groups", ()), _MOST_GROUPS)}
        for fold in folds
    )
    yield Table("", by_heading(rows), (1, -1))
    yield one_answer("fold", {str(fold["fold"]): fold for fold in folds})
    found = [group["metrics"] for group in groups]
    names = shown_metrics(*found, among=outcome.leading[:3]) or shown_metrics(*found, among=("tpr", "fpr"))
    yield by_group(
        outcome, "Each group, by a model that did not see it", [(group["group"], group) for group in groups], names
    )
    yield across_centres(outcome, result.get("random_effects", {}))
    # Folds that agree on a variable seldom agree on all its cuts.
    has_many_cuts = len(result["terms"]) > max(_MOST_TERMS, len(result["features"]))
    what, chosen = ("variable", result["features"]) if has_many_cuts else ("term", result["terms"])
    yield Table("", by_heading({what: found["name"], "folds": str(found["folds"])} for found in chosen))
    held = (
        {
            "statement": count["text"],
            "verdict": f"holds in {count['holds_in']} of {len(count['shown'])}",
            "values": ", ".join(count["shown"]),
        }
        for count in result["constraints"]
        if count["on_rows"]
    )
    yield Table("Constraints on the test folds", by_heading(held), (0, 1, 2))


def optimism(outcome: Outcome, result: Validation, intervals: Intervals) -> Iterator[Block]:
    found, failed = result["metrics"], result["failed"]
    yield Text(
        sentences(
            "The rows that chose the model flatter it. So the whole fit, with every choice that it makes, was "
            f"repeated on {counted(result['bootstrap'], 'resample')}.",
            failed and f"Of those, {failed} gave no model, and are left out.",
        )
    )
    yield _flattered(result)
    rows = (
        {"metric": metric_name(outcome, name)}
        | {key: metric(name, value) for key, value in found[name].items()}
        | {"95% interval": span(name, intervals.get(name))}
        for name in shown_metrics({name: figures["apparent"] for name, figures in found.items()})
    )
    note = sentences(
        "The optimism is how much better a resample's model does on its resample than on all the rows.",
        intervals and "The interval is that of the apparent figure, moved by the optimism.",
    )
    yield Table("Apparent and corrected performance", by_heading(rows), note=note, hints=hints(outcome))


def amount(outcome: Outcome, value: float) -> str:
    return f"{100 * value:.1f} percentage points" if outcome.is_event else number(value, 3)


def stability(
    outcome: Outcome, result: Validation, own: Sequence[str] = (), in_words: Callable[[str], str] = str
) -> Iterator[Block]:
    """`own` are the terms of the model itself."""
    moves, cards = result["instability"], result["cards"]
    yield Text(
        sentences(
            not Kind(result["kind"]).only_decides
            and f"In a resample's model, one person's {'risk' if outcome.is_event else 'prediction'} moves by "
            f"{amount(outcome, moves['mean'])} on average, and by {amount(outcome, moves['p95'])} for 1 person in 20.",
            "changed" in moves and f"Of the decisions, {share(moves['changed'])} change.",
            cards and f"The resamples chose {counted(len(cards), 'different card')}.",
        )
    )
    shares = {term["name"]: term["share"] for term in result["terms"]}
    if len(shares) > max(_MOST_TERMS, len(result["features"])):
        used = ({"variable": in_words(found["name"]), "chosen": share(found["share"])} for found in result["features"])
        yield Table("How often the resamples chose each variable", by_heading(used))
    listed = dict.fromkeys([*list(shares)[:_MOST_TERMS], *own])
    rows = (
        {"term": in_words(name), "on the card": "yes" if name in own else "", "chosen": share(shares.get(name, 0))}
        for name in listed
    )
    note = f"{rarer:,} rarer terms are left out." if (rarer := len(shares.keys() - listed)) else ""
    yield Table("How often the resamples chose each term", by_heading(rows), (0, 1), note)
    commonest = (
        {"share": share(card["share"]), "card": card_in_a_line(card["terms"])}
        for card in cards[:_MOST_CARDS]
        if card["count"] > 1
    )
    yield Table("The cards that were chosen most often", by_heading(commonest), (1,))


def validation(outcome: Outcome, result: Validation) -> Iterator[Block]:
    yield from optimism(outcome, result, {})
    if "against" in result:
        yield from added_value(outcome, result["against"], how=CORRECTED_ALIKE)
    yield from stability(outcome, result)
