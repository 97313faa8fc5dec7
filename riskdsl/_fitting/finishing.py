"""What follows from a model's scores on some rows: its baseline, its cuts and its training figures."""

import math

import numpy as np
from msgspec.structs import replace

from riskdsl._analysis.metrics import Scored, measure, score_bins
from riskdsl._analysis.profiles import feature_profiles, score_profile
from riskdsl._analysis.survival import survival
from riskdsl._analysis.tariff import tariff_lines
from riskdsl._constraints.context import Evidence
from riskdsl._diagnostics import mistake
from riskdsl._families import family_of
from riskdsl._ir.arrays import Floats
from riskdsl._ir.decision import Decision
from riskdsl._ir.expr import percent
from riskdsl._ir.model import SCORE_TOLERANCE, Band, Model
from riskdsl._ir.outcomes import Outcomes
from riskdsl._ir.spec import Decide, Spec
from riskdsl._scoring.predict import linear_predictor


def with_baseline(model: Model, score: Floats, outcomes: Outcomes) -> Model:
    """With an intercept for each of its risks, where it has several."""
    if not (places := [risk.place for risk in model.outcome.risks]):
        return model
    intercepts = (model.scale * family_of(model).baselines(outcomes, score / model.scale, np.array(places))).tolist()
    return replace(model, outcome=model.outcome.with_intercepts(intercepts), intercept=intercepts[-1])


def with_decision(model: Model, spec: Spec, chosen_cut: float | None) -> Model:
    """With its cut and its bands. `chosen_cut` counts only under `decide auto` and `decide top`."""
    if not model.outcome.is_event:
        return model
    cut = chosen_cut if spec.decide and spec.decide.is_free else _cut(model, spec, spec.decide)
    if cut is None:
        raise mistake("not-verified", f"{model.result.solver} chose no cut for `decide auto`", spec.header)
    bands = []
    if spec.bands:
        bands.append(Band(spec.bands.names[0]))
        for name, start in zip(spec.bands.names[1:], spec.bands.starts, strict=True):
            risk = float(start.risk) if start.risk else None
            bands.append(Band(name, risk, _on_a_score(_cut(model, spec, start), model)))
    is_asked = spec.kind.only_decides or spec.decide is not None
    return replace(model, cut=_on_a_score(cut, model), has_decision=is_asked, bands=tuple(bands))


def _cut(model: Model, spec: Spec, stated: Decide | None) -> float:
    if stated and stated.score is not None:
        return model.card_scale.shown(stated.score) + (SCORE_TOLERANCE if stated.strict else -SCORE_TOLERANCE)
    decision = Decision.of(spec, stated)
    if not model.card_scale.risks:
        return decision.cut(model.intercept, model.scale)
    scores = np.array([row.score for row in model.card_scale.risks])
    is_yes = linear_predictor(model, scores) >= decision.cut(0.0, 1.0)
    if (is_yes[:-1] > is_yes[1:]).any():
        risk = percent(float(stated.risk or 0) if stated else 0.5)
        message = f"the table's risks pass {risk} and fall back below it, so no one score marks that risk"
        hint = "state another risk in `decide` or `bands`; if a higher score is safer, negate the points and the scores"
        raise mistake(
            "conflicting-settings", message, next(source.span for source in (stated, spec.risks) if source), hint
        )
    return float(scores[is_yes].min(initial=scores[-1] + 1))


def _on_a_score(cut: float, model: Model) -> float:
    return float(math.ceil(cut)) if model.is_always_whole else cut


def with_figures(model: Model, score: Floats, evidence: Evidence) -> Model:
    scored = Scored.of(model, score, evidence.outcomes)
    training = replace(
        model.training,
        metrics=measure(scored),
        bins=score_bins(scored),
        profiles=feature_profiles(model, evidence),
        survival=survival(model, score, evidence),
        score_profile=score_profile(score, evidence.outcomes),
        tariff=tariff_lines(model, score, evidence),
    )
    return replace(model, training=training)
