"""Kaplan-Meier curves by band or score, and whether hazards are plainly not proportional."""

import numpy as np

from riskdsl._analysis.regression import refitted_effects
from riskdsl._constraints.context import Evidence
from riskdsl._families import family_of
from riskdsl._families.cox import Cox, kaplan_meier
from riskdsl._families.risk_sets import RiskSets
from riskdsl._ir.arrays import Floats, Ints, Mask
from riskdsl._ir.model import Model, Survival
from riskdsl._ir.outcomes import Outcomes, Ranked
from riskdsl._scoring import predict
from riskdsl.results._study import Basis, SurvivalCurves

_CURVE_POINTS = 61
_GROUPS = 4
# The numbers at risk divide the time into one of these numbers of stretches, the first that gives the roundest.
_STRETCHES = (5, 4, 6, 3)
# With one degree of freedom, chance passes this once in a thousand times.
_PLAIN_CHI_SQUARE = 10.83
PLAIN_CHANCE = 0.001
# On many rows a trifle is significant too, so the effect must also change by this share over the follow-up.
PLAIN_CHANGE = 0.25


def _groups(model: Model, score: Floats, outcomes: Outcomes) -> dict[str, Mask]:
    if model.bands:
        return {band.name: predict.band_of(model, score) == place for place, band in enumerate(model.bands)}
    ranked = Ranked.of(outcomes, score, score, score)
    quarter, found = ranked.quantiles(_GROUPS), {}
    for place in np.unique(quarter):
        low, high = ranked.score[quarter == place][[0, -1]]
        ends = [f"{end:.4g}" if model.kind.is_card else f"{predict.expected(model, end):.1%}" for end in (low, high)]
        found[f"{'score' if model.kind.is_card else 'risk'} {' to '.join(dict.fromkeys(ends))}"] = (score >= low) & (
            score <= high
        )
    return found


def _changes_with_time(effect: Floats, sets: RiskSets) -> bool:
    """Grambsch and Therneau's test: the effect's Schoenfeld residuals against the share of events so far."""
    outcomes = sets.outcomes
    x, weights, at_each = effect - effect.mean(), outcomes.weight * outcomes.y, outcomes.follow_up.at_each
    mean, variance = sets.moments(x)
    events = at_each(weights)
    if not (information := events * variance).any():
        return False
    when = (events.cumsum() - events / 2) / events.sum()
    when -= information @ when / information.sum()
    trend, spread = when @ (at_each(weights * x) - events * mean), information @ when**2
    is_plain = bool(trend**2 > _PLAIN_CHI_SQUARE * spread and abs(trend) > PLAIN_CHANGE * spread > 0)
    if not is_plain or outcomes.cluster is None:
        return is_plain
    slot = outcomes.follow_up.slot
    by_row = weights * when[slot] * (x - mean[slot]) - x * sets.expected(when) + sets.expected(when * mean)
    return is_plainly_not_zero(by_row, outcomes.cluster)


def is_plainly_not_zero(by_row: Floats, cluster: Ints) -> bool:
    """Student's test of the clusters' shares in a sum."""
    from scipy.special import stdtrit

    by_cluster = np.bincount(np.unique(cluster, return_inverse=True)[1], by_row)
    freedom = len(by_cluster) - 1
    return freedom > 0 and bool(
        abs(by_cluster.mean()) > stdtrit(freedom, 1 - PLAIN_CHANCE / 2) * np.sqrt(by_cluster.var() / freedom)
    )


def survival(model: Model, score: Floats, evidence: Evidence) -> Survival | None:
    if not model.family or not isinstance(family := family_of(model), Cox):
        return None
    outcomes = evidence.outcomes.weighted(evidence.counts)
    times = np.linspace(0, min(family.horizon, outcomes.follow_up.times[-1]), _CURVE_POINTS)
    parts = ((name, outcomes.take(rows)) for name, rows in _groups(model, score, outcomes).items() if rows.any())
    risks = {name: tuple(kaplan_meier(part, times[times <= part.follow_up.times[-1]]).tolist()) for name, part in parts}
    effects = refitted_effects(model, evidence)
    sets = family.risk_sets(outcomes, sum((effect for _, effect in effects), np.zeros(len(score))))
    changing = (label for label, effect in effects if _changes_with_time(effect, sets))
    # New rows may be too few to show again what the training rows showed.
    known = model.training.survival.nonproportional if model.training.survival else ()
    return Survival(tuple(times.tolist()), risks, tuple(dict.fromkeys([*known, *changing])))


def with_numbers_at_risk(model: Model, score: Floats, evidence: Evidence, basis: Basis) -> SurvivalCurves | None:
    """The curves, and at some round times the weight of each group that is still followed and free of the event."""
    if not (curves := survival(model, score, evidence)):
        return None
    outcomes, end = evidence.outcomes, curves.times[-1]
    assert outcomes.time is not None
    stretches = min(_STRETCHES, key=lambda count: len(f"{end / count:g}"))
    times = np.linspace(0, end, stretches + 1)
    groups = _groups(model, score, outcomes.weighted(evidence.counts))
    return {
        "basis": basis,
        "times": list(curves.times),
        "at_risk_times": times.tolist(),
        "curves": [
            {
                "name": name,
                "risks": list(risks),
                "at_risk": [float(outcomes.weight @ (groups[name] & (outcomes.time >= time))) for time in times],
            }
            for name, risks in curves.risks.items()
        ],
        "nonproportional": list(curves.nonproportional),
    }
