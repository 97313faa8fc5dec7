"""How the model does on rows that did not choose it: by the bootstrap, on a test file, and beside simple baselines."""

from collections.abc import Iterator

from riskdsl._analysis.metrics import NAMES
from riskdsl._diagnostics import counted
from riskdsl._ir.expr import percent
from riskdsl._ir.model import Model
from riskdsl._report import glossary, model_blocks, performance_blocks, refits_text, results_text, study_plots, wording
from riskdsl._report.blocks import Block, Figure, Heading, Table, Text
from riskdsl._report.drawing import inline
from riskdsl._report.layout import metric, number, span
from riskdsl._report.performance_blocks import at_the_last
from riskdsl._report.results_text import Result

_MOST_TERMS = 20


def _amount(model: Model, value: float) -> str:
    return f"{100 * value:.1f} percentage points" if model.gives_risk else number(value, 3)


def _calibration(model: Model, study: Result, sample: str, result: Result, rows: str) -> Iterator[Block]:
    if (curve := study["calibration_curves"].get(sample)) and curve["points"]:
        yield Figure(
            f"Calibration on {rows}{at_the_last(model)}. The smooth curve lies {_amount(model, curve['mean_error'])} "
            "from the diagonal on average. Shading is its 95% interval, and the bars show where the predictions lie.",
            inline(study_plots.calibration_curve, curve, result["calibration"], model),
        )


def _optimism(model: Model, study: Result) -> Table:
    found, corrected = study["validation"]["metrics"], study["corrected"]
    names = results_text.shown_metrics({name: each["apparent"] for name, each in found.items()})
    keys = ("apparent", "optimism", "corrected")
    rows = (
        [NAMES[name], *(metric(name, found[name][key]) for key in keys), span(name, corrected["intervals"].get(name))]
        for name in names
    )
    return Table(
        f"Apparent and corrected performance{at_the_last(model)}",
        [["metric", *keys, "95% interval"], *rows],
        note="The optimism is how much better a resample's model does on its resample than on all the rows. The "
        "interval is that of the apparent figure, moved by the optimism.",
        hints=glossary.MEANINGS,
    )


def _stability(model: Model, found: Result) -> Iterator[Block]:
    moves, sentences = found["instability"], []
    if not model.kind.only_decides:
        sentences.append(
            f"In a resample's model, one person's {'risk' if model.gives_risk else 'prediction'} moves by "
            f"{_amount(model, moves['mean'])} on average, and by {_amount(model, moves['p95'])} for 1 person in 20."
        )
    if "changed" in moves:
        sentences.append(f"Of the decisions, {percent(moves['changed'])} change.")
    if found["cards"]:
        sentences.append(
            f"The resamples chose {counted(len(found['cards']), 'different card')}, "
            f"the commonest in {percent(found['cards'][0]['share'])} of them."
        )
    yield Text(" ".join(sentences))
    if model.kind.is_card:
        own, chosen = [each.name for each in model.chosen_terms], {each["name"] for each in found["terms"]}
        terms: list[Result] = [*found["terms"], *({"name": name, "share": 0} for name in own if name not in chosen)]
        listed = [each for place, each in enumerate(terms) if place < _MOST_TERMS or each["name"] in own]
        label_of = wording.stated(model).label_of
        rows = (
            [wording.in_words(each["name"], label_of), "yes" * (each["name"] in own), percent(each["share"])]
            for each in listed
        )
        note = f"{len(terms) - len(listed):,} rarer terms are left out." * (len(terms) > len(listed))
        yield Table("How often the resamples chose each term", [["term", "on the card", "chosen"], *rows], 2, note)


def _bootstrap(model: Model, study: Result) -> Iterator[Block]:
    found, apparent, rows = study["validation"], study["apparent"], "the training rows"
    yield Heading("Corrected for optimism")
    yield Text(
        f"The rows that chose the model flatter it. So the whole fit, with every choice that it makes, was repeated on "
        f"{counted(found['bootstrap'], 'bootstrap resample')}."
        + f" Of those, {found['failed']} gave no model, and are left out."
        * bool(found["failed"])
    )
    yield _optimism(model, study)
    yield from _calibration(model, study, "training", apparent, rows)
    if found["spread"]:
        caption = "How far one person's prediction moves when the model is fitted to a resample"
        yield Figure(caption, inline(study_plots.instability, found["spread"], model))
    yield from performance_blocks.roc(model, model.training.bins, apparent["metrics"], rows)
    yield from performance_blocks.each_risk(model, apparent, f"{rows}, not corrected")
    yield from performance_blocks.bands(model, apparent, f"{rows}, not corrected")
    yield Heading("Stability")
    yield from _stability(model, found)


def _as_it_is(model: Model, study: Result, sample: str, result: Result, explains: bool) -> Iterator[Block]:
    rows = result["data"]
    yield Heading(f"On {counted(result['rows'], 'row')} of {rows}")
    yield from _calibration(model, study, sample, result, rows)
    if sample == "training":
        yield from performance_blocks.roc(model, model.training.bins, result["metrics"], rows)
    yield from performance_blocks.tables(model, result, rows, explains)
    if sample == "test":
        yield from model_blocks.constraints([each for each in result["constraints"] if each["on_rows"]], rows)


def _baselines(model: Model, cv: Result) -> Iterator[Block]:
    yield Heading("Beside simple baselines" if "baselines" in cv else "Cross-validated")
    if cv["failed"]:
        yield Text(f"{counted(cv['failed'], 'fold')} could not be fitted, so no means are given.", "caution")
        return
    models = {"this model": cv, **cv.get("baselines", {})}
    names = results_text.given(results_text.BRIEF, *(each["metrics"] for each in models.values()))
    rows = ([label, *(metric(name, each["metrics"][name]) for name in names)] for label, each in models.items())
    note = "The baselines are fitted to the same folds, free of every constraint. " * ("baselines" in cv)
    note += "The rounded ones are the regression with whole coefficients. " * ("rounded" in models)
    note += refits_text.cost_of_simplicity(**cv["reference"]) if "reference" in cv else ""
    yield Table(
        f"Means over {len(cv['folds'])} test folds", [["model", *(NAMES[name] for name in names)], *rows], 1, note
    )


def validation(model: Model, study: Result) -> Iterator[Block]:
    if "validation" in study:
        yield from _bootstrap(model, study)
    else:
        yield from _as_it_is(model, study, "training", study["apparent"], explains=True)
    if "test" in study:
        yield from _as_it_is(model, study, "test", study["test"], explains=False)
        yield from performance_blocks.drift(model, study.get("drift"))
    if "cv" in study:
        yield from _baselines(model, study["cv"])
