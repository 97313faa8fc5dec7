"""Sums over the rows at risk, each by its hazard w exp(η), exact however far apart the η lie.

The sums of a time are in units of exp(shift). Ordinary rows share one shift. Where the η lie too far apart for that,
each time's shift is the largest η still at risk. The η may have leading axes, for many fits at once.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from riskdsl._ir.arrays import Floats
from riskdsl._ir.outcomes import Outcomes

_TINY = np.finfo(float).tiny
# With all η this near the largest, a risk set's total and its inverse are far from the ends of a float.
_REACH = 500.0
# With more rows than this to a time, it is quicker to add up each time's rows first.
_MANY_TIES = 4


def _running_sums(values: Floats, shift: Floats | None) -> Floats:
    """Along the last axis. Each value, and each sum, is in units of exp(its shift), and no shift falls."""
    if shift is None:
        return values.cumsum(axis=-1)
    sums, stride = values.copy(), 1
    while stride < sums.shape[-1]:
        sums[..., stride:] += sums[..., :-stride] * np.exp(shift[..., :-stride] - shift[..., stride:])
        stride *= 2
    return sums


@dataclass(frozen=True, eq=False)
class RiskSets:
    outcomes: Outcomes
    shift: Floats  # by time, or one for all times
    shifted: Floats  # each row's η, less the shift of its time

    @staticmethod
    def of(outcomes: Outcomes, linear: Floats) -> "RiskSets":
        follow_up, top = outcomes.follow_up, linear.max(axis=-1, keepdims=True)
        if (shifted := linear - top).min() >= -_REACH:
            return RiskSets(outcomes, top, shifted)
        # A row without weight must set no shift.
        linear = np.where(outcomes.weight > 0, linear, linear.min(axis=-1, keepdims=True))
        shift = np.maximum.accumulate(linear[..., follow_up.longest_first], axis=-1)[..., follow_up.last_at_risk]
        return RiskSets(outcomes, shift, linear - shift[..., follow_up.slot])

    @cached_property
    def hazards(self) -> Floats:
        """By row, in the unit of its own time."""
        return np.asarray(self.outcomes.weight * np.exp(self.shifted))

    @property
    def events(self) -> Floats:
        """By time."""
        return self.outcomes.events_by_time

    @cached_property
    def total(self) -> Floats:
        """By time, the hazard at risk."""
        return np.maximum(self._at_risk(self.hazards[..., None, :])[..., 0, :], _TINY)

    def _at_risk(self, values: Floats) -> Floats:
        """From values by column and row, to sums by column and time."""
        follow_up, rows = self.outcomes.follow_up, self.outcomes.follow_up.longest_first
        shift = self.shift[..., None, follow_up.slot[rows]] if self.shift.shape[-1] > 1 else None
        if shift is None and values.shape[-1] > _MANY_TIES * len(follow_up.times):
            starts = np.append(0, follow_up.last_at_risk[:0:-1] + 1)
            return np.add.reduceat(values[..., rows], starts, axis=-1).cumsum(axis=-1)[..., ::-1]
        return _running_sums(values[..., rows], shift).take(follow_up.last_at_risk, axis=-1)

    def sums(self, x: Floats) -> Floats:
        """By column of x and by time, its sum over the rows at risk, each by its hazard."""
        return self._at_risk(x * self.hazards[..., None, :])

    def expected(self, factor: Floats | float = 1.0) -> Floats:
        """Each row's expected events over its follow-up, with those of each time multiplied by its factor."""
        sums = _running_sums(factor * self.events / self.total, -self.shift if self.shift.shape[-1] > 1 else None)
        return np.asarray(self.hazards * sums.take(self.outcomes.follow_up.slot, axis=-1))

    def moments(self, x: Floats) -> tuple[Floats, Floats]:
        """By time, the mean and the variance of x among the rows at risk."""
        centre = np.median(x)  # unlike the mean, it is not carried off by an outlier that soon leaves
        mean, square = self.sums(np.array([x - centre, (x - centre) ** 2])) / self.total
        return mean + centre, np.maximum(square - mean**2, 0)

    def log_baseline(self, times: Floats) -> Floats:
        """The log of Breslow's cumulative hazard at η = 0. Before the first event, it gives every row a risk of 0."""
        happened = self.events > 0
        steps = np.log(self.events[happened]) - (np.log(self.total) + self.shift)[happened]
        logs = np.append(np.log(_TINY) - self.shift[0], np.logaddexp.accumulate(steps))
        return np.asarray(logs[np.searchsorted(self.outcomes.follow_up.times[happened], times, side="right")])
