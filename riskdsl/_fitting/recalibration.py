"""New risks for the same points or shapes: on another population, or shrunk against overfitting."""

import numpy as np
from msgspec.structs import replace

from riskdsl._analysis.evaluation import Trial
from riskdsl._constraints.context import Evidence
from riskdsl._diagnostics import mistake
from riskdsl._families import Family, family_of
from riskdsl._fitting.finishing import with_baseline, with_decision, with_figures
from riskdsl._ir.arrays import Floats
from riskdsl._ir.card_scale import Plain, Scorecard, ScoreRisk, Tabled
from riskdsl._ir.model import Model, Origin, Result, Shape
from riskdsl._ir.outcomes import Outcomes
from riskdsl._ir.spec import Fair, Intercept, RateLimit, RiskLimit, Spec
from riskdsl._scoring import predict
from riskdsl._scoring.amounts import column_ranges, whole_columns

# Outside these, the old score says next to nothing here, or tells the outcomes wholly apart.
SLOPES = (1e-3, 20.0)


def calibration_slope(family: Family, outcomes: Outcomes, linear: Floats) -> float:
    """The best factor for the linear predictor, beside a free intercept, or the nearer of `SLOPES`."""
    slope = family.calibration_slope(outcomes, linear)
    return 1.0 if slope is None else float(np.clip(slope, *SLOPES))


def with_stretched_shapes(model: Model, slope: float) -> Model:
    def stretched(shape: Shape) -> Shape:
        values, spread = (tuple(slope * value for value in table) for table in (shape.values, shape.spread))
        return replace(shape, values=values, spread=spread, importance=slope * shape.importance)

    cut, shapes = model.cut and slope * model.cut, tuple(map(stretched, model.shapes))
    return replace(model, shapes=shapes, intercept=slope * model.intercept, cut=cut)


def rescaled(model: Model, slope: float, spec: Spec, evidence: Evidence) -> Model:
    """With its effects multiplied by the slope, the best intercept on these rows, and their figures."""
    family, outcomes = family_of(model), evidence.outcomes
    model = replace(model, scale=model.scale / slope) if model.kind.is_card else with_stretched_shapes(model, slope)
    score = predict.scores(model, evidence.rows)
    intercept = model.scale * family.intercept(outcomes, score / model.scale)
    if model.card_scale.risks:
        shift, intercept = family.baseline(outcomes, predict.linear_predictor(model, score)), 0.0
        listed = predict.linear_predictor(model, np.array(model.scores))
        risks = predict.from_scores(family.link.prediction(shift, 1.0), listed)
        model = replace(model, card_scale=Tabled(tuple(map(ScoreRisk, model.scores, risks.tolist()))))
    if spec.scaling:
        base_points = round(spec.scaling.even_odds - intercept)
        model, intercept = replace(model, card_scale=Scorecard(base_points)), spec.scaling.even_odds - base_points
    model = with_baseline(replace(model, intercept=intercept), score, outcomes)
    model = with_decision(model, spec, model.cut)
    loss = family.loss_factor * family.loss(outcomes, predict.linear_predictor(model, score))
    errors = (
        None
        if model.result.errors is None or model.reported_cut is None
        else float(outcomes.weight @ ((score >= model.reported_cut) != outcomes.positive))
    )
    return with_figures(replace(model, result=replace(model.result, loss=loss, errors=errors)), score, evidence)


def recalibrated(trial: Trial, intercept_only: bool) -> Model:
    model, spec, evidence, table = trial.model, trial.resolver.spec, trial.evidence, trial.resolver.table
    if not model.family or not spec.outcome:
        raise mistake("wrong-kind", "a decision rule has no risks to recalibrate")
    if model.result.status == "edited":
        raise mistake(
            "wrong-kind", "an edited model cannot be recalibrated", hint="fix its points with `points`, and fit that"
        )
    if spec.scaling and not intercept_only:
        message = "a scorecard's scale is fixed, so only its base points can move"
        raise mistake("conflicting-settings", message, hint="add `--intercept-only`")
    model.outcome.family_for(model.outcome.pinned(spec), evidence.outcomes, trial.resolver.findings)
    slope = 1.0 if intercept_only else calibration_slope(family_of(model), evidence.outcomes, trial.score / model.scale)
    if slope in SLOPES:
        cause = "does not rise with the score" if slope == SLOPES[0] else "is told wholly apart by the score"
        raise mistake(
            "outcome", f"in {table.label} the outcome {cause}, so no scale fits", hint="try `--intercept-only`"
        )
    lasting = {
        statement.span.line
        for statement in spec.constraints
        if not isinstance(statement, RateLimit | Fair | RiskLimit | Intercept)
    }
    old, before = model.result, model.training
    first = old.origin or Origin(before.file, before.sha256, before.rows, intercept_only=True)
    result = Result(
        "recalibrated",
        old.solver,
        errors=old.errors,
        domain_sizes=old.domain_sizes,
        constraints=tuple(verdict for verdict in old.constraints if verdict.line in lasting),
        origin=replace(first, intercept_only=intercept_only and first.intercept_only),
    )
    ranges = column_ranges(list(model.features), model.columns, evidence.rows)
    training = replace(
        before,
        file=table.label,
        sha256=table.sha256(),
        read_options=table.options,
        rows=evidence.rows.size,
        weight=float(evidence.weight.sum()),
        imputed={},
        ranges=ranges,
        whole_columns=whole_columns(ranges, list(model.features), evidence.rows),
    )
    card_scale = model.card_scale if intercept_only else Plain()  # a new slope is that of a line in the score
    return rescaled(replace(model, result=result, training=training, card_scale=card_scale), slope, spec, evidence)
