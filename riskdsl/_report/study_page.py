"""A study on one page. Every number on it is the study's or the model's, and it holds no row of the data."""

from collections.abc import Iterator

from riskdsl._analysis.card_table import card_table
from riskdsl._bind.outcomes import TimeToEvent
from riskdsl._ir.model import Model
from riskdsl._report import html, model_blocks, performance_blocks, plots, wording
from riskdsl._report.blocks import Block, Figure, Table, Text, by_heading, sentences
from riskdsl._report.figures import fixed, number, share, total
from riskdsl._report.readers import for_its_reader
from riskdsl._report.study.checklist import checklist
from riskdsl._report.study.data import data
from riskdsl._report.study.summary import rows_of, summary
from riskdsl._report.study.validation import validation
from riskdsl.results import FeatureStrength, Study

# With more features than this, each names its closest one in place of a square of correlations.
_MOST_IN_A_SQUARE = 8


def _ratio(value: float | None) -> str:
    return fixed(value, 2) if value is None or 0.1 <= value < 100 else number(value, 3)


def _lines(model: Model, study: Study) -> Table:
    name, lines = study["ratio_name"], study["lines"]
    labels = {(part.feature.name, line.bin.label): line.label for part in card_table(model) for line in part.lines}
    rows = (
        {
            "variable": model.feature(line["feature"]).label,
            "line": f"{line['label']}, a unit"
            if line["is_per_unit"]
            else labels.get((line["feature"], line["label"]), line["label"]),
            "points": str(line["points"]),
            "rows": total(line["count"]),
            f"event rate{wording.of_each_risk(model.outcome)[-1]}": share(line["event_rate"]),
            "by the points": _ratio(line["card_ratio"]),
            name: "reference" if line["is_reference"] else _ratio(line["ratio"]),
            "95% interval": " to ".join(map(_ratio, line["interval"] or ())) or "-",
        }
        for line in lines
    )
    note = sentences(
        f"Each {name} is from one regression on all the lines.",
        model.outcome.overall and f"It holds over {model.outcome.overall}.",
        any(line["card_ratio"] for line in lines) and "“By the points” is the one that the card implies.",
        not model.result.is_published
        and "The intervals ignore that the same rows chose the lines and their cuts, so they are too narrow, and are "
        "no test of a line.",
    )
    return Table("Each line of the card", by_heading(rows), (0, 1), note, is_grouped=True)


def _features(features: list[FeatureStrength]) -> Table:
    labels = {feature["name"]: feature["label"] for feature in features}
    if len(features) <= _MOST_IN_A_SQUARE:
        headings = list(labels.values())
        cells = [[fixed(feature["correlations"].get(name), 2) for name in labels] for feature in features]
    else:
        headings, cells = ["closest variable", "correlation"], []
        for strength in features:
            others = {
                name: value for name, value in strength["correlations"].items() if name != strength["name"] and value
            }
            name, value = max(others.items(), key=lambda pair: abs(pair[1]), default=("", None))
            cells.append([labels.get(name, "-"), fixed(value, 2)])
    has_values = any(feature["information_value"] is not None for feature in features)
    note = sentences(
        "Correlations are between what the variables add to the score.",
        has_values
        and "The information value is over the model's own bins: by custom, under 0.1 is weak and over 0.3 is strong.",
    )
    rows = ([one["label"], fixed(one["information_value"], 3), *row] for one, row in zip(features, cells, strict=True))
    caption = "Each variable's information value, and its correlations" if has_values else "How the variables correlate"
    return Table(caption, [["variable", "information value", *headings], *rows], note=note)


def _model(model: Model, study: Study) -> Iterator[Block]:
    yield from model_blocks.shapes(model)
    if "lines" in study:
        yield _lines(model, study)
    yield model_blocks.bins(model)
    yield _features(study["features"])
    yield from model_blocks.constraints(model, study["fit"]["constraints"], rows_of(model, study, "training"))
    yield from model_blocks.bounds_on_error(model)


def _groups(model: Model, study: Study) -> Iterator[Block]:
    for forest in study["forests"]:
        rows = rows_of(model, study, forest["basis"])
        yield from performance_blocks.groups(
            model, forest["column"], forest["groups"], forest["overall"], rows, forest.get("random_effects")
        )
    if (found := study.get("survival")) and isinstance(outcome := model.outcome, TimeToEvent):
        risks = {curve["name"]: curve["risks"] for curve in found["curves"]}
        at_risk = plots.AtRisk(found["at_risk_times"], {curve["name"]: curve["at_risk"] for curve in found["curves"]})
        rows, arguments = rows_of(model, study, found["basis"]), (found["times"], risks, model, at_risk)
        yield Figure(f"{outcome.estimator} curves, on {rows}", plots.survival, arguments, is_wide=True)
        lines = ([name, *map(total, counts)] for name, counts in reversed(list(at_risk.counts.items())))
        yield Table(f"Numbers at risk, on {rows}", [["group", *map(outcome.duration, at_risk.times)], *lines])


def _decision(model: Model, study: Study, by: str) -> Iterator[Block]:
    if found := study.get("decision"):
        rows = rows_of(model, study, found["basis"])
        if found["basis"] == "training" and "training_rows" in study["apparent"]:
            yield Text("These figures are not corrected for optimism. A test file would give honest ones.", "note")
        yield from performance_blocks.cutoffs(model, found["cutoffs"], rows, by)
        yield from performance_blocks.net_benefit(model, found["net_benefit"], found["curve"], rows)


def study_page(model: Model, study: Study, by: str) -> str:
    study = for_its_reader(model, study)
    files = {sample["file"]: sample["sha256"] for sample in study["samples"].values()}
    parts = {
        "The data": data(model, study),
        "The model": _model(model, study),
        "Validation": validation(model, study, by),
        "Groups and centres": _groups(model, study),
        "The decision": _decision(model, study, by),
        "For the author": checklist(model, study),
        "Provenance": model_blocks.provenance(model, files),
    }
    return html.render("study.html", model, summary=summary(model, study), sections=html.sections(parts))
