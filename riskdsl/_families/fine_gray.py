"""Time to an event that a competing one can forestall, under Fine and Gray's proportional subdistribution hazards.

The loss is Cox's on wider risk sets. A row whose competing event was at T lingers in them, since it will never have
ours. At a later time t it has the weight G(t-) / G(T-), where G is Kaplan-Meier's chance of not having been censored.
Then 1 - exp(-exp(η) H(t)) is the cumulative incidence.
"""

from collections.abc import Sequence
from functools import cached_property
from typing import Any, NamedTuple, Self

import numpy as np

from riskdsl._families.cox import Cox
from riskdsl._families.likelihood import Algebra
from riskdsl._families.risk_sets import RiskSets, running_logs
from riskdsl._ir.arrays import Floats, Ints
from riskdsl._ir.outcomes import Outcomes, remembered


class _Lingering(NamedTuple):
    """The rows with a competing event, the earliest first."""

    rows: Ints
    slot: Ints
    weight: Floats  # over G(T-)
    staying: Floats  # by time, G(t-)
    before: Ints  # by time, how many linger


@remembered
def lingering_in(outcomes: Outcomes) -> _Lingering:
    """An event at the time of a censoring could have been censored, as in R's `cmprsk`."""
    follow_up, weight = outcomes.follow_up, outcomes.weight
    staying = np.cumprod(1 - np.append(0.0, follow_up.hazard(weight * outcomes.censored, weight)[:-1]).clip(max=1))
    rows = np.flatnonzero(~outcomes.positive & ~outcomes.censored & (weight > 0))
    rows = rows[np.argsort(follow_up.slot[rows], kind="stable")]
    slot = follow_up.slot[rows]
    return _Lingering(rows, slot, weight[rows] / staying[slot], staying, np.searchsorted(slot, np.arange(len(staying))))


def _sums_before(values: Floats) -> Floats:
    """Along the last axis: of none of the values, of the first, and so on to all."""
    return np.insert(values.cumsum(axis=-1), 0, 0.0, axis=-1)


class LingeringSets(RiskSets):
    @classmethod
    def of(cls, outcomes: Outcomes, linear: Floats) -> Self:
        sets, rows = super().of(outcomes, linear), lingering_in(outcomes).rows
        if sets.shift.shape[-1] == 1 or not len(rows):
            return sets
        shift = np.maximum(sets.shift, linear[..., rows].max(axis=-1, keepdims=True))
        return cls(outcomes, shift, sets.shifted + (sets.shift - shift)[..., outcomes.follow_up.slot])

    @cached_property
    def _factors(self) -> tuple[Floats, Floats]:
        """By lingering row and by time. Their product is the row's hazard then. The last shift suits them all."""
        lingering, excess = lingering_in(self.outcomes), self.shift - self.shift[..., -1:]
        shifted = self.shifted[..., lingering.rows] + (excess[..., lingering.slot] if excess.shape[-1] > 1 else 0.0)
        return lingering.weight * np.exp(shifted), lingering.staying * np.exp(-excess)

    def sums(self, x: Floats) -> Floats:
        lingering, (by_row, by_time) = lingering_in(self.outcomes), self._factors
        so_far = _sums_before(x[..., lingering.rows] * by_row[..., None, :])
        return np.asarray(super().sums(x) + so_far.take(lingering.before, axis=-1) * by_time[..., None, :])

    def shared_out(self, events: Floats) -> Floats:
        lingering, (by_row, by_time), shares = lingering_in(self.outcomes), self._factors, super().shared_out(events)
        later = _sums_before((events / self.total * by_time)[..., :0:-1])[..., ::-1]
        shares[..., lingering.rows] += by_row * later[..., lingering.slot]
        return shares

    @classmethod
    def written_logs(cls, outcomes: Outcomes, linears: Sequence[Any], slots: Ints, algebra: Algebra) -> list[Any]:
        lingering, logs = lingering_in(outcomes), super().written_logs(outcomes, linears, slots, algebra)
        own = [linears[row] for row in lingering.rows]
        for place, past in enumerate(running_logs(lingering.weight, own, lingering.before[slots], algebra)):
            if past is not None:
                parts = np.array([logs[place] is not None, lingering.staying[slots[place]]])
                followed = past if logs[place] is None else logs[place]
                (logs[place],) = running_logs(parts, [followed, past], np.array([2]), algebra)
        return logs


class FineGray(Cox):
    loss_name = "Fine-Gray loss"
    sets = LingeringSets
