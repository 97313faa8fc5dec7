"""Whether a model from a file is whole, and whether what it claims still belongs to it."""

import math
from itertools import pairwise

import msgspec
import numpy as np

from riskdsl._analysis.metrics import NAMES
from riskdsl._diagnostics import Findings
from riskdsl._ir import limits
from riskdsl._ir.expr import COMPARISONS
from riskdsl._ir.model import Axis, Feature, Model, Result, Shape, Term
from riskdsl._ir.types import type_of
from riskdsl._report import model_blocks, terminal
from riskdsl._scoring import predict
from riskdsl._scoring.evaluate import LARGEST_AMOUNT, Rows
from riskdsl._scoring.ranges import feature_scores, listed_scores

# A shape's density is stored to four digits.
_CENTRING_ERROR = 1e-3


class UnsoundError(Exception):
    """Names the part of a model that cannot be as it is."""


def require(is_sound: object, part: str) -> None:
    if not is_sound:
        raise UnsoundError(f"{part} cannot be right")


def require_whole(model: Model) -> None:
    """Raises if the model could not be scored, printed, reported on or exported."""
    intercepts = [model.intercept, model.card_scale.shown(0.0), *(risk.intercept for risk in model.outcome.risks)]
    require(
        0 < model.scale < limits.MAGNITUDE and np.abs(intercepts).max() < limits.MAGNITUDE, "`scale` or `intercept`"
    )
    require(
        (model.family is None) == model.kind.only_decides and (model.outcome.is_event or not model.kind.is_card),
        "`family`",
    )
    require((model.cut is not None) == model.outcome.is_event, "`cut`")
    require(not (model.shapes if model.kind.is_card else model.terms), "`kind`")
    cuts = [band.cut for band in model.bands if band.cut is not None]
    are_in_order = [band.cut for band in model.bands] == [None, *sorted(cuts)]
    require(not model.bands or (model.gives_risk and are_in_order), "`bands`")
    risks = model.card_scale.risks
    require(all(low.score < high.score for low, high in pairwise(risks)), "`risks`")
    require(all(0 <= row.risk <= 1 and model.kind.has_risk_table for row in risks), "`risks`")
    _require_expressions(model)
    used = {term.feature for term in model.terms} | {axis.feature for shape in model.shapes for axis in shape.axes}
    require(sorted(used) == sorted(feature.name for feature in model.features), "`features`")
    for feature in model.features:
        _require_feature(feature, model)
    for term in model.terms:
        _require_term(term, model.feature(term.feature))
    for shape in model.shapes:
        _require_shape(shape, model)
    _require_figures(model)
    row = Rows(1)
    predict.outputs(model, predict.scores(model, row))
    predict.notes(model, row)
    terminal.render(model_blocks.printed(model, None, ()))


def _require_expressions(model: Model) -> None:
    types = {name: model.columns[name].type for name in model.needed_columns}
    exprs = model.expressions + [feature.neutral for feature in model.features if feature.neutral]
    exprs += [label.when for feature in model.features for label in feature.line_labels]
    for part in (part for expr in exprs for part in expr.walk()):
        require(part.is_well_formed and (part.op != "column" or part.value in types), "an expression")
        findings = Findings()
        with findings.catching():
            type_of(part, types)
        require(not findings.failed, "an expression")
    require(all(types.get(name, "text") != "text" for name in model.training.ranges), "`training.ranges`")


def _require_feature(feature: Feature, model: Model) -> None:
    is_text = type_of(feature.expr.bare, {name: column.type for name, column in model.columns.items()}) == "text"
    has_levels = feature.kind in ("categories", "ordered")
    require(
        (has_levels or not (feature.levels or is_text))
        and all(isinstance(level, str) == is_text for level in feature.levels)
        and sorted(level for group in feature.level_groups for level in group) == sorted(feature.levels)
        and all(feature.level_groups)
        and list(feature.cuts) == sorted(set(feature.cuts))
        and (not feature.specials or feature.expr.op == "unless")
        and -limits.MAGNITUDE <= feature.low <= feature.high <= limits.MAGNITUDE,
        f"the feature `{feature.name}`",
    )


def _require_term(term: Term, feature: Feature) -> None:
    is_cut = term.role == "value" and feature.kind in ("thresholds", "bins") and not feature.cuts
    require(
        abs(term.points) <= (LARGEST_AMOUNT if term.role == "unseen" else limits.INTERCEPT)
        and (feature.raw in term.expr.walk() or term.role == "lift")
        and (not is_cut or (term.expr.op in COMPARISONS and term.expr.args[1].op == "number")),
        f"the term `{term.name}`",
    )


def _require_axis(axis: Axis, model: Model, part: str) -> None:
    feature = model.feature(axis.feature)
    regular = len(feature.level_groups) if axis.form == "levels" else len(axis.edges) + (not axis.interpolates)
    require(axis.size == regular + feature.extra_slots, part)
    require(list(axis.edges) == sorted(set(axis.edges)) and len(axis.edges) >= 2 * axis.interpolates, part)


def _require_shape(shape: Shape, model: Model) -> None:
    part = f"the shape `{shape.name}`"
    for axis in shape.axes:
        _require_axis(axis, model, part)
    cells = math.prod(axis.size for axis in shape.axes)
    require(len(shape.axes) in (1, 2) and {len(shape.values), len(shape.spread), len(shape.density)} == {cells}, part)
    require(min(shape.density + shape.spread) >= 0 and max(shape.density) > 0, part)
    require(np.abs(shape.values + shape.spread + shape.density).max() < limits.MAGNITUDE, part)


def _require_figures(model: Model) -> None:
    training, result = model.training, model.result
    require((training.rows > 0 and training.weight > 0) or result.status in ("published", "edited"), "`training`")
    statuses = ("optimal", "feasible", "published") if model.kind.is_card else ("fitted",)
    require(result.status in ("edited", *(["recalibrated"] if result.origin else statuses)), "`status`")
    if result.status == "edited":
        return
    require({*training.metrics, "ks"} >= set(NAMES), "`training.metrics`")  # formats 1 and 2 have no KS
    if not training.rows:
        return
    require(training.bins and all(group.weight > 0 for group in training.bins), "`training.bins`")
    require(
        not model.outcome.is_event or all(0 <= round(group.observed, 9) <= 1 for group in training.bins),
        "`training.bins`",
    )
    require(all(0 <= size <= limits.INTERCEPT for pair in result.domain_sizes for size in pair), "`result`")
    require(result.penalty >= 0 and (not model.kind.is_card or result.domain_sizes), "`result`")


def agrees_with_its_figures(model: Model) -> bool:
    """For a file without a seal: whether the model could have given the figures stored beside it."""
    if not model.kind.is_card:
        return all(map(_is_centred, model.shapes)) and _predicts_its_bins(model)
    parts = [feature_scores(model, feature) for feature in model.features]
    low, high = sum(part.min() for part in parts), sum(part.max() for part in parts)
    columns = [name for feature in model.features for name in feature.expr.columns()]
    is_plain = len(columns) == len(set(columns)) and all(
        feature.kind not in ("number", "categories") for feature in model.features
    )
    return (
        all(abs(term.points) <= max(largest for _, largest in model.result.domain_sizes) for term in model.terms)
        and all(low - 1 <= group.score <= high + 1 for group in model.training.bins)
        and (not is_plain or _are_sums_of(model.scores, parts, model))
        and _predicts_its_bins(model)
    )


def _are_sums_of(scores: tuple[float, ...], parts: list[np.ndarray], model: Model) -> bool:
    """The table may lack a score that needs a value between two whole numbers."""
    listed = listed_scores(model, parts)
    return set(scores) <= set(listed) and (scores[0], scores[-1]) == (listed[0], listed[-1])


def _is_centred(shape: Shape) -> bool:
    return bool(
        abs(np.dot(shape.values, shape.density)) <= _CENTRING_ERROR * np.abs(shape.values) @ shape.density + 1e-9
    )


def _predicts_its_bins(model: Model) -> bool:
    """A bin's mean prediction lies between the predictions at its neighbours' mean scores."""
    score, predicted = np.array([(group.score, group.predicted) for group in model.training.bins]).T
    at_scores = predict.expected(model, score)
    if model.link is None or (model.has_whole_scores and (score == np.round(score)).all()):
        return model.link is None or np.allclose(at_scores, predicted)
    slack = 1e-9 * np.abs(predicted).max()
    return bool((predicted[1:] >= at_scores[:-1] - slack).all() and (predicted[:-1] <= at_scores[1:] + slack).all())


def without_claims(model: Model) -> Model:
    """The model as it scores rows, with nothing that was measured or proved of the one that was fitted."""
    parts = [feature_scores(model, feature) for feature in model.features] if model.terms else []
    return msgspec.structs.replace(
        model,
        result=Result("edited", model.result.solver),
        training=msgspec.structs.replace(
            model.training,
            metrics=dict.fromkeys(NAMES),
            bins=(),
            profiles=(),
            score_profile=None,
            survival=None,
            tariff=(),
        ),
        scores=tuple(row.score for row in model.card_scale.risks)
        or (listed_scores(model, parts) if model.kind.is_card else ()),
    )
