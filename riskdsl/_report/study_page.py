"""A study on one page. Every number on it is the study's or the model's, and it holds no row of the data."""

from collections.abc import Iterator

from riskdsl._ir.expr import percent
from riskdsl._ir.model import Model
from riskdsl._report import html, model_blocks, performance_blocks, plots, study_plots, wording
from riskdsl._report.blocks import Block, Figure, Table, Text, sections
from riskdsl._report.card_lines import count_labels
from riskdsl._report.drawing import inline
from riskdsl._report.layout import number, total
from riskdsl._report.results_text import Result
from riskdsl._report.study.checklist import checklist
from riskdsl._report.study.data import data
from riskdsl._report.study.summary import rows_of, summary
from riskdsl._report.study.validation import validation

# With more features than this, each names its closest one in place of a square of correlations.
_MOST_IN_A_SQUARE = 8


def _fixed(value: float | None, digits: int) -> str:
    return "-" if value is None else f"{value:z.{digits}f}"


def _ratio(value: float | None) -> str:
    return _fixed(value, 2) if value is None or 0.1 <= value < 100 else number(value, 3)


def _lines(model: Model, study: Result) -> Table:
    name, lines = study["ratio_name"], study["lines"]
    counts = {each.name: count_labels(model, each) for each in model.features}
    rows = [["variable", "line", "points", "rows", "event rate", "by the points", name, "95% interval"]]
    for each in lines:
        rate, ends = each["event_rate"], each["interval"]
        rows.append(
            [
                model.feature(each["feature"]).label,
                counts.get(each["feature"], {}).get(each["label"], each["label"]) + ", a unit" * each["is_per_unit"],
                str(each["points"]),
                total(each["count"]),
                "-" if rate is None else percent(rate),
                _ratio(each["card_ratio"]),
                "reference" if each["is_reference"] else _ratio(each["ratio"]),
                " to ".join(map(_ratio, ends)) if ends else "-",
            ]
        )
    has_card_ratios = any(each["card_ratio"] is not None for each in lines)
    note = (
        f"Each {name} is from one regression on all the lines. "
        + "It is the same for every grade. " * bool(model.grades)
        + "“By the points” is the one that the card implies. " * has_card_ratios
        + "The intervals ignore that the same rows chose the lines and their cuts, so they are too narrow, and are no "
        "test of a line." * (model.result.status != "published")
    )
    caption = f"Each line of the card{performance_blocks.at_the_last(model)}"
    rows = rows if has_card_ratios else [[*row[:-3], *row[-2:]] for row in rows]
    return Table(caption, rows, 2, note, is_grouped=True)


def _features(features: list[Result]) -> Table:
    labels = {each["name"]: each["label"] for each in features}
    if len(features) <= _MOST_IN_A_SQUARE:
        headings = list(labels.values())
        cells = [[_fixed(each["correlations"].get(name), 2) for name in labels] for each in features]
    else:
        headings, cells = ["closest variable", "correlation"], []
        for each in features:
            others = {name: value for name, value in each["correlations"].items() if name != each["name"] and value}
            name, value = max(others.items(), key=lambda pair: abs(pair[1]), default=("", None))
            cells.append([labels.get(name, "-"), _fixed(value, 2)])
    note = "Correlations are between what the variables add to the score."
    rows = [["variable", *headings], *([each["label"], *row] for each, row in zip(features, cells, strict=True))]
    if all(each["information_value"] is None for each in features):
        return Table("How the variables correlate", rows, note=note)
    for row, cell in zip(
        rows, ["information value", *(_fixed(e["information_value"], 3) for e in features)], strict=True
    ):
        row.insert(1, cell)
    note += " The information value is over the model's own bins: by custom, under 0.1 is weak and over 0.3 is strong."
    return Table("Each variable's information value, and its correlations", rows, note=note)


def _model(model: Model, study: Result) -> Iterator[Block]:
    yield from model_blocks.shapes(model)
    if "lines" in study:
        yield _lines(model, study)
    yield from model_blocks.bins(model)
    yield _features(study["features"])
    yield from model_blocks.constraints(study["fit"]["constraints"], rows_of(model, study, "training"))
    yield from model_blocks.bounds_on_error(model)


def _groups(model: Model, study: Result) -> Iterator[Block]:
    for each in study["forests"]:
        rows = rows_of(model, study, each["basis"])
        yield from performance_blocks.groups(model, each["column"], each["groups"], each["overall"], rows)
    if found := study.get("survival"):
        risks, counts = ({each["name"]: each[key] for each in found["curves"]} for key in ("risks", "at_risk"))
        rows, times = rows_of(model, study, found["basis"]), found["at_risk_times"]
        plot = inline(plots.survival, found["times"], risks, model, plots.AtRisk(times, counts))
        yield Figure(f"{wording.estimator(model)} curves, on {rows}", plot, is_wide=True)
        lines = ([name, *(total(count) for count in each)] for name, each in reversed(counts.items()))
        yield Table(
            f"Numbers at risk, on {rows}", [["group", *(wording.duration(model, each) for each in times)], *lines]
        )


def _decision(model: Model, study: Result) -> Iterator[Block]:
    if found := study.get("decision"):
        rows = rows_of(model, study, found["basis"])
        if found["basis"] == "training" and "training_rows" in study["apparent"]:
            yield Text("These figures are not corrected for optimism. A test file would give honest ones.", "note")
        yield from performance_blocks.decision(model, found, rows)
        if found["curve"]:
            plot = inline(plots.net_benefit, *study_plots.columns(found["curve"], "threshold", "model", "treat_all"))
            yield Figure(f"Net benefit at every threshold, on {rows}{performance_blocks.at_the_last(model)}", plot)


def study_page(model: Model, study: Result) -> str:
    files = {each["file"]: each["sha256"] for each in study["samples"].values()}
    parts = {
        "The data": data(model, study),
        "The model": _model(model, study),
        "Validation": validation(model, study),
        "Groups and centres": _groups(model, study),
        "The decision": _decision(model, study),
        "For the author": checklist(study),
        "Provenance": model_blocks.provenance(model, files),
    }
    return html.render("study.html", model, summary=summary(model, study), sections=sections(parts))
