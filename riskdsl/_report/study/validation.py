"""How the model does on rows that did not choose it: by the bootstrap, on a test file, and beside simple baselines."""

from collections.abc import Iterator

from riskdsl._diagnostics import counted
from riskdsl._ir.in_words import in_words
from riskdsl._ir.model import Model
from riskdsl._report import model_blocks, performance_blocks, plots, refit_blocks, wording
from riskdsl._report.blocks import Block, Figure, Heading
from riskdsl.results import Evaluation, Study


def _figures(model: Model, study: Study, sample: str, result: Evaluation, rows: str) -> Iterator[Block]:
    if (curve := study["calibration_curves"].get(sample)) and curve["points"]:
        distance = refit_blocks.amount(model.outcome, curve["mean_error"])
        yield Figure(
            f"Calibration on {rows}{wording.for_its_risk(model)}. The smooth curve lies {distance} from the diagonal "
            "on average. Shading is its 95% interval, and the bars show where the predictions lie.",
            plots.calibration_curve,
            (curve, result["calibration"], model),
        )
    if len(model.outcome.risks) > 1:
        yield from performance_blocks.calibration_plot(model, result, rows)
    if sample == "training":
        yield from performance_blocks.roc(model, model.training.bins, result["metrics"], rows)


def _bootstrap(model: Model, study: Study, by: str) -> Iterator[Block]:
    found, apparent, rows = study["validation"], study["apparent"], "the training rows"
    yield Heading("Corrected for optimism")
    yield from refit_blocks.optimism(model.outcome, found, study["corrected"]["intervals"])
    yield from _figures(model, study, "training", apparent, rows)
    if found["spread"]:
        caption = "How far one person's prediction moves when the model is fitted to a resample"
        yield Figure(caption, plots.instability, (found["spread"], model))
    if len(model.outcome.risks) > 1:
        yield from performance_blocks.metrics(model, apparent, f"{rows}, not corrected")
    groups = performance_blocks.named_groups(model, by, apparent.get("groups", []))
    yield performance_blocks.bands(model, [("all", apparent), *groups], f"{rows}, not corrected")
    yield Heading("Stability")
    own, label_of = [term.name for term in model.chosen_terms], wording.stated(model).label_of
    yield from refit_blocks.stability(model.outcome, found, own, lambda name: in_words(name, label_of))


def _as_it_is(model: Model, study: Study, sample: str, result: Evaluation, by: str) -> Iterator[Block]:
    rows, groups = result["data"], performance_blocks.named_groups(model, by, result.get("groups", []))
    yield Heading(f"On {counted(result['rows'], 'row')} of {rows}")
    yield from _figures(model, study, sample, result, rows)
    yield from performance_blocks.metrics(model, result, rows)
    yield performance_blocks.calibration(model, result, rows)
    yield performance_blocks.bands(model, [("all", result), *groups], rows)


def validation(model: Model, study: Study, by: str) -> Iterator[Block]:
    if "validation" in study:
        yield from _bootstrap(model, study, by)
    else:
        yield from _as_it_is(model, study, "training", study["apparent"], by)
    if test := study.get("test"):
        yield from _as_it_is(model, study, "test", test, by)
        yield from model_blocks.constraints(
            model, [held for held in test["constraints"] if held["on_rows"]], test["data"]
        )
        yield from performance_blocks.drift(model, study.get("drift"))
    if "against" in study:
        yield Heading(f"What it adds to {study['against']['name']}")
        yield from performance_blocks.added_value(model.outcome, study["against"], how=refit_blocks.CORRECTED_ALIKE)
        if test:
            yield from performance_blocks.added_value(model.outcome, test["against"], how=", on the test rows")
    if "cv" in study:
        yield Heading(f"Cross-validated, on {len(study['cv']['folds'])} test folds")
        yield from refit_blocks.means_or_failures(model.outcome, study["cv"])
