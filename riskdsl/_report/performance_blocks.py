"""What the report and the study both show of a model on some rows. `rows` names those, for the captions."""

from collections.abc import Iterator, Sequence

from riskdsl._analysis.metrics import NAMES
from riskdsl._ir.model import Model, ScoreBin
from riskdsl._report import glossary, plots, results_text, study_plots, wording
from riskdsl._report.blocks import Block, Figure, Table
from riskdsl._report.drawing import inline
from riskdsl._report.layout import metric, span, total
from riskdsl._report.results_text import Result

_RATES = ("tpr", "fpr", "ppv", "npv", "positive_rate")
_MOST_PANELS = 3
_CUTOFF_HEADINGS = {"if no": "events if no", "": "cut"}


def leading(model: Model, *found: Result) -> list[str]:
    """The few metrics that say the most: discrimination, and then calibration."""
    wanted: tuple[str, ...] = (
        "c_index" if model.risk_columns else "auc",
        "observed_expected",
        "calibration_slope",
        "brier",
    )
    if model.kind.only_decides:
        wanted = _RATES[:4]
    elif not model.is_classifier:
        wanted = ("rmse", "gini", "observed_expected", "calibration_slope")
    return [name for name in wanted if any(each.get(name) is not None for each in found)]


def with_interval(name: str, result: Result) -> str:
    ends = result["intervals"].get(name)
    return metric(name, result["metrics"].get(name)) + (f" ({span(name, ends)})" if ends else "")


def at_the_last(model: Model) -> str:
    """For a caption, where the model has several risks."""
    *_, last = wording.risk_columns(model).values()
    return f", for the {last[0].lower()}{last[1:]}" * bool(model.risk_columns)


def roc(model: Model, bins: Sequence[ScoreBin], found: Result, rows: str = "") -> Iterator[Block]:
    # Under `time`, a ROC curve drawn from groups of rows would differ from the AUC beside it.
    if bins and model.is_classifier and not model.horizons:
        caption = f"ROC curve{f' on {rows}' * bool(rows)}{at_the_last(model)}: the two rates at every cut of the score"
        yield Figure(caption, inline(plots.roc, bins, found, model))


def _note_on_metrics(model: Model, result: Result) -> str:
    sentences = []
    if model.horizons:
        sentences.append(
            "The C-index and the calibration slope are over all the follow-up. "
            f"Observed risks are {wording.estimator(model)}'s, and other figures are weighted for censoring."
        )
    if model.competing:
        sentences.append("Someone with a competing event counts as known to be without this one.")
    if model.grades:
        sentences.append("The C-index is over all the grades.")
    if "intervals" in result:
        sentences.append(
            "Intervals are bootstrap percentiles, or exact bounds on few rows, or a jackknife on few clusters."
        )
        if result["metrics"].get("cal") is not None:
            sentences.append("Noise can only raise CAL, so its interval is reflected about the estimate.")
    return " ".join(sentences)


def tables(model: Model, result: Result, rows: str, explains: bool = True) -> Iterator[Block]:
    """The metrics, and the predictions beside what was observed."""
    headings, last = ["metric", "value", "95% interval"], at_the_last(model)
    metrics = results_text.metric_rows(result["metrics"], result.get("intervals", {}), headings)
    metrics = [row[: 3 if "intervals" in result else 2] for row in metrics]
    hints = glossary.MEANINGS if explains else {}
    yield Table(f"Performance on {rows}{last}", metrics, note=_note_on_metrics(model, result), hints=hints)
    yield from each_risk(model, result, rows)
    calibration = results_text.calibration_rows(model, result["calibration"])
    yield Table(f"Predicted and observed, on {rows}{last}", calibration, 0)
    yield from bands(model, result, rows)


def bands(model: Model, result: Result, rows: str) -> Iterator[Block]:
    if "bands" in result:
        lines = results_text.band_rows(result)
        caption = f"The bands, on {rows}{at_the_last(model)}"
        yield Table(caption, lines, len(lines[0]) - 3, is_grouped="groups" in result)


def each_risk(model: Model, result: Result, rows: str) -> Iterator[Block]:
    if len(each := result.get("horizons") or result.get("grades", ())) > 1:
        known = {name for at in each for name in results_text.shown_metrics(at["metrics"])}
        names = [name for name in NAMES if name in known]
        lines = ([NAMES[name], *(with_interval(name, at) for at in each)] for name in names)
        risks = list(wording.risk_columns(model).values())
        yield Table(f"Each of the risks on {rows}, with 95% intervals", [["metric", *risks], *lines])
        groups = {name: at["calibration"] for name, at in zip(risks, each, strict=True)}
        caption = f"Calibration of each risk on {rows}. A point is a group of rows, and its area is their number."
        yield Figure(caption, inline(study_plots.each_calibration, groups, model))


def decision(model: Model, result: Result, rows: str) -> Iterator[Block]:
    last = at_the_last(model)
    if cutoffs := results_text.cutoff_rows(model, result.get("cutoffs", [])):
        headings = [_CUTOFF_HEADINGS.get(each, each) for each in cutoffs[0]]
        note = f"Each row says yes ({wording.event(model)}) to everyone at that cut or at a higher risk. "
        note += glossary.explained(*headings)
        if groups := list(result["cutoffs"][0].get("groups", ())):
            headings[-len(groups) - 2 : -2] = (f"yes, of {name}" for name in groups)
            note += " The ratio is the least of the groups' shares over the greatest."
        rows_of_cuts = [row[: None if wording.decision(model) else -1] for row in (headings, *cutoffs[1:])]
        yield Table(f"What each cut-off would do, on {rows}{last}", rows_of_cuts, 0, note)
    yield Table(
        f"Net benefit, on {rows}{last}",
        results_text.benefit_rows(result.get("net_benefit", [])),
        0,
        "Net benefit is the true positives less the false ones, for each person, with a false one weighted by the odds "
        "of the threshold. The model helps where its net benefit is above both 0 and that of yes to all.",
    )


def groups(model: Model, column: str, found: Sequence[Result], overall: Result, rows: str) -> Iterator[Block]:
    if not found:
        return
    lines = [*found, {**overall, "group": "all"}]
    names = leading(model, *(each["metrics"] for each in lines))[:_MOST_PANELS]
    where = f"by {column}, on {rows}{at_the_last(model)}, with 95% intervals"
    if names:
        yield Figure(f"Performance {where}", inline(study_plots.forest, lines, names, panels=len(names)), is_wide=True)
    yield _by_group(f"Performance {where}", column, lines, names, ["rows", "events"][: 1 + model.is_classifier])
    if wording.decision(model):
        yield _by_group(f"The decision {where}", column, lines, [name for name in _RATES if name not in names], [])


def _by_group(caption: str, column: str, lines: Sequence[Result], names: list[str], sizes: list[str]) -> Table:
    headings = [NAMES[name] for name in names]
    cells = (
        [
            each["group"],
            *(total(each["weight" if size == "rows" else size]) for size in sizes),
            *(with_interval(name, each) for name in names),
        ]
        for each in lines
    )
    return Table(caption, [[column, *sizes, *headings], *cells], note=glossary.explained(*headings))


def drift(model: Model, shifts: Result | None) -> Iterator[Block]:
    if shifts:
        headings, *lines = results_text.drift_rows(shifts, lambda name: model.feature(name).label)
        note = f"{glossary.explained(*headings)} Unseen values are in a level, code or bin that no training row had."
        headings = ["variable", *(each.replace("in training", "missing in training") for each in headings[1:])]
        yield Table(f"How far {shifts['data']} lies from the training rows", [headings, *lines], note=note)
