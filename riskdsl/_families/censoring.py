"""Who had the event by a horizon, when some rows left before it.

Rows whose fate is known stand in for those that left, by the inverse of the chance G of not having left before. A row
that leaves at the time of an event has outlasted it, so an event at T has the weight 1 / G(T-), and a row that is
followed to the horizon, or just to it, has 1 / G(horizon-). The weighted share of events is then Kaplan-Meier's.
A row with a competing event is a known non-case, with the weight of an event, and the share is Aalen and Johansen's.
"""

import numpy as np

from riskdsl._ir.arrays import Floats, Ints
from riskdsl._ir.outcomes import Outcomes
from riskdsl._ir.weights import as_row_counts

_TINY = np.finfo(float).tiny
_MOST_STRATA = 10
# Leaving is taken to depend on the score where chance would give such differences less often than this.
_PLAIN_DEPENDENCE = 0.01


def is_followed(outcomes: Outcomes, horizon: float) -> bool:
    """Whether the risk by the horizon can be told: some row got that far, or none left."""
    assert outcomes.time is not None
    return bool(outcomes.weight @ (outcomes.time >= horizon) or not outcomes.weight @ outcomes.censored)


def _leaving(outcomes: Outcomes, horizon: float, stratum: Ints) -> tuple[Floats, Floats]:
    """By stratum and time: the weight that left before the horizon, and the weight that could have."""
    follow_up = outcomes.follow_up
    before = int(np.searchsorted(follow_up.times, horizon))  # all later times are as one
    shape, slot = (int(stratum.max()) + 1, before + 1), np.minimum(follow_up.slot, before)
    ended, left = (
        np.bincount(stratum * shape[1] + slot, outcomes.weight * side, shape[0] * shape[1]).reshape(shape)
        for side in (1.0, outcomes.censored)
    )
    later = ended[:, ::-1].cumsum(axis=1)[:, ::-1] - ended
    return np.where(np.arange(before + 1) < before, left, 0.0), np.maximum(later + left, _TINY)


def _strata(outcomes: Outcomes, horizon: float, score: Floats) -> Ints:
    """Tenths of the score if they plainly differ in leaving, by the log-rank test. Otherwise all rows are one."""
    assert outcomes.time is not None
    weight, level = outcomes.weight, np.unique(score, return_inverse=True)[1]
    mass = np.bincount(level, weight)
    tenth = ((mass.cumsum() - mass / 2) / mass.sum() * _MOST_STRATA).astype(np.int64)[level]
    # A tenth in which nobody got to the horizon has nobody to stand in for its leavers, and joins the one below.
    reached, lost = (np.bincount(tenth, weight * side) > 0 for side in (outcomes.time >= horizon, outcomes.censored))
    stands_alone = reached | (~lost & (np.bincount(tenth, weight) > 0))
    stratum: Ints = np.maximum(stands_alone.cumsum() - 1, 0)[tenth]
    if not stratum.any():
        return stratum
    from scipy.special import chdtri  # here, since `predict` needs no SciPy

    left, could_leave = _leaving(outcomes, horizon, stratum)
    expected = could_leave @ (left.sum(axis=0) / could_leave.sum(axis=0))
    rows_per_weight = as_row_counts(weight[weight > 0]).sum() / weight.sum()
    chi_square = rows_per_weight * ((left.sum(axis=1) - expected) ** 2 / np.maximum(expected, _TINY)).sum()
    return stratum if chi_square > chdtri(stratum.max(), _PLAIN_DEPENDENCE) else np.zeros_like(stratum)


def at_horizon(outcomes: Outcomes, horizon: float, score: Floats) -> Outcomes:
    """Whether each row had the event by the horizon. One that left before it has no weight."""
    return _within(outcomes, horizon, _strata(outcomes, horizon, score))


def _within(outcomes: Outcomes, horizon: float, stratum: Ints) -> Outcomes:
    assert outcomes.time is not None
    follow_up = outcomes.follow_up
    left, could_leave = _leaving(outcomes, horizon, stratum)
    staying = np.cumprod(1 - (left / could_leave).clip(max=1), axis=1)
    chance = np.where(follow_up.slot > 0, staying[stratum, np.minimum(follow_up.slot, staying.shape[1]) - 1], 1.0)
    is_known = (~outcomes.censored | (outcomes.time >= horizon)) & (chance > 0)
    is_case = outcomes.positive & (outcomes.time <= horizon)
    return Outcomes(is_case.astype(np.float64), is_known * outcomes.weight / np.where(is_known, chance, 1))


def observed_risks(outcomes: Outcomes, horizon: float, score: Floats, groups: Ints, count: int) -> Floats:
    """Each group's share of cases, or 0. Where its leaving depends on the score, that is the mean of its strata's."""
    stratum, example = groups.copy(), np.zeros(count)
    example[groups] = score
    for group in np.unique(groups[score != example[groups]]):
        rows = np.flatnonzero(groups == group)
        if outcomes.weight[rows].any() and (own := _strata(outcomes.take(rows), horizon, score[rows])).any():
            stratum[rows] = max(stratum.max() + 1, count) + own
    known = _within(outcomes, horizon, stratum)
    cases, weights = np.bincount(groups, known.weight * known.y, count), np.bincount(groups, outcomes.weight, count)
    return np.minimum(cases / np.maximum(weights, _TINY), 1.0)
