"""How the training rows lie over each feature and the score."""

import numpy as np

from riskdsl._bind.cuts import distribution
from riskdsl._constraints.context import Evidence
from riskdsl._ir.arrays import Floats, Ints
from riskdsl._ir.model import Axis, Feature, Model, Profile
from riskdsl._ir.outcomes import Outcomes
from riskdsl._scoring import predict
from riskdsl._scoring.bins import card_axis
from riskdsl._scoring.evaluate import Rows

# The usual number of parts for a stability index.
_TENTHS = 10


def _tenths(values: Floats, weight: Floats) -> tuple[float, ...]:
    """Cuts with about equal weight between them. They lie between values, so that none is some row's own."""
    distinct, mass = distribution(values, weight)
    if len(distinct) < 2:
        return ()
    below = np.cumsum(mass)[:-1] / mass.sum()
    gaps = np.searchsorted(below, np.arange(1, _TENTHS) / _TENTHS - 1e-12).clip(max=len(below) - 1)
    return tuple(
        np.unique(
            np.maximum(distinct[gaps] / 2 + distinct[gaps + 1] / 2, np.nextafter(distinct[gaps], np.inf))
        ).tolist()
    )


def _axis(feature: Feature, model: Model, evidence: Evidence) -> Axis:
    """The bins that the model itself has, or else tenths."""
    if feature.kind in ("number", "trees", "spline"):
        edges = _tenths(evidence.rows.values(feature.expr).numbers, evidence.weight)
        return Axis(feature.name, "steps", len(edges) + 1 + feature.extra_slots, edges)
    own = (shape.axes[0] for shape in model.shapes if shape.name == feature.name)
    return next(own, None) or card_axis(model, feature)


def _profile(axis: Axis, slot: Ints, outcomes: Outcomes, filled: float = 0.0) -> Profile:
    weight, events = (
        np.bincount(slot, amounts, axis.size) for amounts in (outcomes.weight, outcomes.weight * outcomes.y)
    )
    return Profile(axis, tuple(weight.tolist()), tuple(events.tolist()), filled)


def filled_weight(feature: Feature, rows: Rows, weight: Floats) -> float:
    """Of the rows where the feature has a value, and a `fill` went into it."""
    blanks = [rows.values(part.args[0]).missing for part in feature.raw.walk() if part.op == "fill"]
    return float(weight[np.any(blanks, axis=0) & ~rows.values(feature.raw).missing].sum()) if blanks else 0.0


def feature_profiles(model: Model, evidence: Evidence) -> tuple[Profile, ...]:
    profiles = []
    for feature in model.features:
        axis, filled = _axis(feature, model, evidence), filled_weight(feature, evidence.rows, evidence.weight)
        profiles.append(_profile(axis, predict.locate(axis, feature, evidence.rows)[0], evidence.outcomes, filled))
    return tuple(profiles)


def score_profile(score: Floats, outcomes: Outcomes) -> Profile:
    edges = _tenths(score, outcomes.weight)
    return _profile(Axis("score", "steps", len(edges) + 1, edges), np.searchsorted(edges, score, "right"), outcomes)
