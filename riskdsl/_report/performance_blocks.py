"""A model on some rows. `rows` names those, for the captions."""

from collections.abc import Iterator, Mapping, Sequence

from riskdsl._analysis.drift import LARGE_SHIFT, SOME_SHIFT
from riskdsl._analysis.metrics import NAMES
from riskdsl._ir.model import Model, ScoreBin
from riskdsl._ir.outcome_kind import Outcome
from riskdsl._report import glossary, plots, wording
from riskdsl._report.blocks import Block, Figure, Table, by_heading, sentences
from riskdsl._report.figures import fixed, metric, number, risk, share, span, total
from riskdsl.results import Against, CalibrationBin, Cutoff, Drift, GroupMetrics, Headline, Metrics
from riskdsl.results._evaluation import Measured, NetBenefit, OfOneRisk
from riskdsl.results._refits import RandomEffects
from riskdsl.results._study import CompleteCases

_RATES = ("tpr", "fpr", "ppv", "npv", "positive_rate")
_MOST_PANELS = 3


def shown_metrics(*found: Metrics | None, among: Sequence[str] = tuple(NAMES)) -> list[str]:
    """Those that any has. Beside the Brier score and the log loss, the RMSE and the deviance say nothing new."""
    known = {name for metrics in found for name, value in (metrics or {}).items() if value is not None}
    return [name for name in among if name in known - ({"rmse", "deviance"} if "brier" in known else set())]


def leading(model: Model, *found: Metrics) -> list[str]:
    """The few metrics that say the most: discrimination, and then calibration."""
    return shown_metrics(*found, among=model.outcome.leading if model.family else _RATES[:4])


def with_interval(name: str, result: OfOneRisk | Headline | CompleteCases) -> str:
    value, ends = metric(name, result["metrics"].get(name)), result["intervals"].get(name)
    return f"{value} ({span(name, ends)})" if ends else value


def hints(outcome: Outcome) -> dict[str, str]:
    return {
        label: glossary.MEANINGS[NAMES[name]]
        for name in NAMES
        for label in (NAMES[name], wording.metric_name(outcome, name))
    }


def _each_risk(model: Model, result: Measured) -> list[tuple[str, OfOneRisk]]:
    """With what follows a heading. The training rows' figures are only of the last."""
    found: Sequence[OfOneRisk] = result.get("horizons") or result.get("grades") or [result]
    return list(zip(wording.of_each_risk(model.outcome)[-len(found) :], found, strict=True))


def metrics(model: Model, result: Measured, rows: str) -> Iterator[Block]:
    outcome, views = model.outcome, _each_risk(model, result)
    note = sentences(
        outcome.method,
        result["intervals"]
        and "Intervals are bootstrap percentiles, or exact bounds on few rows, or a jackknife on few clusters.",
        result["intervals"].get("cal") and "Noise can only raise CAL, so its interval is reflected about the estimate.",
    )

    def table(caption: str, names: list[str], note: str = "") -> Table:
        cells = (
            [NAMES[name], metric(name, result["metrics"][name]), span(name, result["intervals"].get(name))]
            for name in names
        )
        return Table(caption, [["metric", "value", "95% interval"], *cells], note=note, hints=hints(outcome))

    yield table(f"Over {outcome.overall}, on {rows}", shown_metrics(result["metrics"], among=outcome.overall_metrics))
    names = [
        name for name in shown_metrics(*(view["metrics"] for _, view in views)) if name not in outcome.overall_metrics
    ]
    if len(views) == 1:
        yield table(f"Performance on {rows}{wording.for_its_risk(model)}", names, note)
        return
    cells = ([NAMES[name], *(with_interval(name, view) for _, view in views)] for name in names)
    grid = [["metric", *wording.risk_columns(model).values()], *cells]
    yield Table(f"Each of the risks on {rows}, with 95% intervals", grid, note=note, hints=hints(outcome))


def roc(model: Model, bins: Sequence[ScoreBin], found: Metrics, rows: str) -> Iterator[Block]:
    # Under censoring, a ROC curve drawn from groups of rows would differ from the AUC beside it.
    if bins and model.outcome.is_event and not model.outcome.is_censored:
        caption = f"ROC curve on {rows}{wording.for_its_risk(model)}: the two rates at every cut of the score"
        yield Figure(caption, plots.roc, (bins, found))


def calibration_plot(model: Model, result: Measured, rows: str) -> Iterator[Block]:
    views = [view["calibration"] for _, view in _each_risk(model, result)]
    groups = dict(zip(list(wording.risk_columns(model).values())[-len(views) :], views, strict=True))
    has_intervals = len(views) == 1 and model.outcome.is_event and not model.outcome.is_censored
    caption = f"Calibration on {rows}{wording.for_its_risk(model) if len(views) == 1 else ''}"
    if any(group["observed"] is not None for view in views for group in view):
        yield Figure(
            f"{caption}, with 95% Wilson intervals" if has_intervals else caption,
            plots.calibration,
            (groups, model, has_intervals),
        )


def calibration(model: Model, result: Measured, rows: str) -> Table:
    def cells(group: CalibrationBin, of_risk: str) -> dict[str, str]:
        if "actual" in group:
            totals = {"actual": number(group["actual"], 5), "expected": number(group["expected"], 5)}
            return totals | {"ratio": number(group["actual"] / group["expected"], 3)}
        shown = share if model.outcome.is_event else number
        return {f"predicted{of_risk}": shown(group["predicted"]), f"observed{of_risk}": shown(group["observed"])}

    table = [
        {"score": number(group["score"] if model.kind.is_card else None), "rows": total(group["weight"])}
        for group in result["calibration"]
    ]
    for of_risk, view in _each_risk(model, result):
        for row, group in zip(table, view["calibration"], strict=False):
            row |= cells(group, of_risk)
    return Table(f"Predicted and observed, on {rows}", by_heading(table), ())


def bands(model: Model, parts: Sequence[tuple[str, Measured]], rows: str) -> Table:
    """`parts` are of all rows, and then of any groups."""
    table: dict[tuple[int, int], dict[str, str]] = {}
    for part, (group, result) in enumerate(parts):
        for of_risk, view in _each_risk(model, result):
            for place, band in enumerate(view.get("bands", ())):
                named = {"group": group if parts[1:] else "", "band": band["band"], "rows": total(band["count"])}
                rates = {f"predicted{of_risk}": share(band["predicted"]), f"observed{of_risk}": share(band["observed"])}
                table.setdefault((part, place), named).update(rates)
    return Table(f"The bands, on {rows}", by_heading(table.values()), (0, 1), is_grouped=True)


def cutoffs(model: Model, found: Sequence[Cutoff], rows: str, by: str = "") -> Iterator[Block]:
    names, event = [band.name for band in model.bands], wording.event(model)
    riskier = f"“{names[-1]}”" if names else f"yes ({event})"
    safer = f"“{names[0]}”" if len(names) == 2 else f"not {riskier}" if names else f"no (not {event})"
    _, toward_risk = model.card_scale.as_shown("≤≥")

    def start(cutoff: Cutoff) -> dict[str, str]:
        return {f"score {toward_risk}": number(cutoff["score"], 6), "risk ≥": risk(cutoff["risk"])}

    def mark(cutoff: Cutoff) -> str:
        edge = f"edge of “{cutoff['band']}”" if "band" in cutoff else ""
        return ", ".join(filter(None, ["the model's" if cutoff["is_decision"] else "", edge]))

    overall = (
        start(cutoff)
        | {f"share {riskier}": share(cutoff["positive_rate"]), f"share {safer}": share(1 - cutoff["positive_rate"])}
        | {
            f"events if {riskier}": share(cutoff["event_rate_positive"]),
            f"events if {safer}": share(cutoff["event_rate_negative"]),
        }
        | {"TPR": share(cutoff["tpr"]), "FPR": share(cutoff["fpr"]), "cutoff": mark(cutoff)}
        for cutoff in found
    )
    where, note = (
        f"on {rows}{wording.for_its_risk(model)}",
        f"In each row, {riskier} is for that cutoff and all higher risks.",
    )
    yield Table(f"What each cutoff would do, {where}", by_heading(overall), (-1,), note)
    groups = list(found[0].get("groups", ())) if found else []
    lines = (
        [
            next(cell for cell in start(cutoff).values() if cell != "-"),
            fixed(cutoff["ratio"], 3),
            fixed(cutoff["negative_ratio"], 3),
            *(share(cutoff["groups"][name]) for name in groups),
        ]
        for cutoff in found
    )
    if groups:
        first = next(heading for heading, cell in start(found[0]).items() if cell != "-")
        headings = [
            first,
            f"ratio of {riskier}",
            f"ratio of {safer}",
            *(wording.group_name(model, by, name) for name in groups),
        ]
        note = "A ratio is the least of the groups' shares on that side over the greatest."
        yield Table(f"Each group's share {riskier} at each cutoff, {where}", [headings, *lines], (), note)


def net_benefit(model: Model, found: Sequence[NetBenefit], curve: Sequence[NetBenefit], rows: str) -> Iterator[Block]:
    where = f"on {rows}{wording.for_its_risk(model)}"
    lines = (
        {
            "threshold": share(at["threshold"]),
            "net benefit": fixed(at["model"], 4),
            "of yes to all": fixed(at["treat_all"], 4),
        }
        for at in found
        if at["treat_all"] is not None
    )
    note = (
        "Net benefit is the true positives less the false ones, for each person, with a false one weighted by the odds "
        "of the threshold. The model helps where its net benefit is above both 0 and that of yes to all."
    )
    yield Table(f"Net benefit, {where}", by_heading(lines), (), note)
    if curve:
        yield Figure(f"Net benefit at every threshold, {where}", plots.net_benefit, (curve,))


def named_groups(model: Model, column: str, found: Sequence[GroupMetrics]) -> list[tuple[str, GroupMetrics]]:
    return [(wording.group_name(model, column, group["group"]), group) for group in found]


def by_group(outcome: Outcome, caption: str, lines: Sequence[tuple[str, Measured]], names: Sequence[str]) -> Table:
    events = "events in all follow-up" if outcome.is_censored else f"events{wording.of_each_risk(outcome)[-1]}"
    cells = (
        {"group": group, "rows": total(found["weight"]), events: total(found["events"])}
        | {wording.metric_name(outcome, name): with_interval(name, found) for name in names}
        for group, found in lines
    )
    return Table(f"{caption}, with 95% intervals", by_heading(cells if names else ()))


def added_value(
    outcome: Outcome, other: Against, name: str = "this model", theirs: str = "", how: str = ""
) -> Iterator[Block]:
    theirs, figures = theirs or other["name"], (other["model_metrics"], other["metrics"], other["differences"])
    rows = [
        [
            wording.metric_name(outcome, key),
            *(metric(key, part[key]) for part in figures),
            span(key, other["intervals"][key]),
        ]
        for key in shown_metrics(other["differences"])
    ]
    for benefit in other["net_benefit"]:
        values = (fixed(value, 4) for value in (benefit["model"], benefit["other"], benefit["difference"]))
        ends = " to ".join(fixed(end, 4) for end in benefit["interval"] or ()) or "-"
        rows.append([f"net benefit at {100 * benefit['threshold']:g}%", *values, ends])
    yield Table(f"Beside {theirs}{how}", [["metric", name, theirs, "difference", "95% interval"], *rows])


def across_centres(outcome: Outcome, pooled: Mapping[str, RandomEffects]) -> Table:
    rows = (
        {
            "metric": wording.metric_name(outcome, name),
            "centres": str(found["centres"]),
            "mean": metric(name, found["estimate"]),
            "95% interval": span(name, found["interval"]),
            "95% prediction interval": span(name, found["prediction_interval"]),
        }
        for name, found in pooled.items()
    )
    note = "The prediction interval is where the figure of a new centre would lie."
    return Table("The centres, pooled by random effects", by_heading(rows), note=note)


def groups(
    model: Model,
    column: str,
    found: Sequence[GroupMetrics],
    overall: Measured,
    rows: str,
    pooled: Mapping[str, RandomEffects] | None = None,
) -> Iterator[Block]:
    if not found:
        return
    lines: list[tuple[str, Measured]] = [*named_groups(model, column, found), ("all", overall)]
    names, where = leading(model, *(group["metrics"] for _, group in lines))[:_MOST_PANELS], f"by {column}, on {rows}"
    if names:
        arguments = (
            lines,
            {name: wording.metric_name(model.outcome, name) for name in names},
            model.outcome,
            pooled or {},
        )
        yield Figure(f"Performance {where}, with 95% intervals", plots.forest, arguments, len(names), is_wide=True)
    yield by_group(model.outcome, f"Performance {where}", lines, names)
    yield across_centres(model.outcome, pooled or {})
    rates = [name for name in _RATES if name not in names and model.has_decision]
    yield by_group(model.outcome, f"The decision {where}", lines, rates)


def drift(model: Model, shifts: Drift | None) -> Iterator[Block]:
    def judged(name: str, psi: float) -> dict[str, str]:
        shift = "large" if psi >= LARGE_SHIFT else "some" if psi >= SOME_SHIFT else ""
        return {"variable": name, "PSI": f"{psi:.3f}", "shift": shift}

    if not shifts:
        return
    lines = (
        judged(model.feature(name).label, found["psi"])
        | {
            "missing": share(found["missing"]),
            "missing in training": share(found["training_missing"]),
            "unseen": share(found["unseen"]),
        }
        for name, found in sorted(shifts["features"].items(), key=lambda pair: -pair[1]["psi"])
    )
    note = f"{glossary.explained('PSI')} Unseen values are in a level, code or bin that no training row had."
    caption = f"How far {shifts['rows']:,} rows of {shifts['data']} lie from the training rows"
    yield Table(caption, by_heading([judged("the score", shifts["psi"]), *lines]), (0, 2), note)
    moves = [
        {
            "variable": model.feature(name).label,
            "line": line["label"],
            "points": f"{line['points']:g}",
            "in training": share(line["training_share"]),
            "now": share(line["share"]),
            "mean score moves by": f"{line['moved']:+.2f}",
        }
        for name, found in shifts["features"].items()
        for line in found.get("lines", ())
    ]
    yield Table("Each line's share of the rows", by_heading(moves), (0, 1), is_grouped=True)
