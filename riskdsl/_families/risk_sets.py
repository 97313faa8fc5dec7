"""Sums over the rows at risk, each by its hazard w exp(η), exact however far apart the η lie.

The sums of a time are in units of exp(shift). Ordinary rows share one shift. Where the η lie too far apart for that,
each time's shift is the largest η still at risk. The η may have leading axes, for many fits at once.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Self

import numpy as np

from riskdsl._families.likelihood import Algebra, weighted_products
from riskdsl._ir.arrays import Floats, Ints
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


def running_logs(weight: Floats, linears: Sequence[Any], ends: Ints, algebra: Algebra) -> list[Any]:
    """For each of the rising ends, a variable that holds up the log of the hazard of the rows before it.

    Each builds on the last one and the rows that join it. Where there is no weight yet, there is `None`.
    """
    logs: list[Any] = [None]
    for start, end in zip([0, *ends[:-1]], ends, strict=True):
        if not weight[start:end].any():
            logs.append(logs[-1])
            continue
        total = algebra.variable(math.log(weight[:end].sum()))
        joining = algebra.weighted(weight[start:end], (algebra.exp(linear - total) for linear in linears[start:end]))
        algebra.require(joining + (0 if logs[-1] is None else algebra.exp(logs[-1] - total)) <= 1)
        logs.append(total)
    return logs[1:]


@dataclass(frozen=True, eq=False)
class RiskSets:
    """Cox's, with Breslow's ties."""

    outcomes: Outcomes
    shift: Floats  # by time, or one for all times
    shifted: Floats  # each row's η, less the shift of its time

    @classmethod
    def of(cls, outcomes: Outcomes, linear: Floats) -> Self:
        follow_up, top = outcomes.follow_up, linear.max(axis=-1, keepdims=True)
        if (shifted := linear - top).min() >= -_REACH:
            return cls(outcomes, top, shifted)
        # A row without weight must set no shift.
        linear = np.where(outcomes.weight > 0, linear, linear.min(axis=-1, keepdims=True))
        shift = np.maximum.accumulate(linear[..., follow_up.longest_first], axis=-1)[..., follow_up.last_at_risk]
        return cls(outcomes, shift, linear - shift[..., follow_up.slot])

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
        return np.maximum(self.sums(np.ones((1, len(self.outcomes))))[..., 0, :], _TINY)

    def sums(self, x: Floats) -> Floats:
        """By column of x and by time, its sum over the rows at risk, each by its hazard."""
        follow_up, rows = self.outcomes.follow_up, self.outcomes.follow_up.longest_first
        values = x * self.hazards[..., None, :]
        shift = self.shift[..., None, follow_up.slot[rows]] if self.shift.shape[-1] > 1 else None
        if shift is None and values.shape[-1] > _MANY_TIES * len(follow_up.times):
            starts = np.append(0, follow_up.last_at_risk[:0:-1] + 1)
            return np.add.reduceat(values[..., rows], starts, axis=-1).cumsum(axis=-1)[..., ::-1]
        return _running_sums(values[..., rows], shift).take(follow_up.last_at_risk, axis=-1)

    def shared_out(self, events: Floats) -> Floats:
        """By row: its part of these events, which are by time."""
        sums = _running_sums(events / self.total, -self.shift if self.shift.shape[-1] > 1 else None)
        return np.asarray(self.hazards * sums.take(self.outcomes.follow_up.slot, axis=-1))

    def expected(self, factor: Floats | float = 1.0) -> Floats:
        """Each row's expected events over its follow-up, with those of each time multiplied by its factor."""
        return self.shared_out(factor * self.events)

    def loss(self) -> Floats:
        """Over all rows."""
        outcomes, aim = self.outcomes, self.outcomes.weight * self.outcomes.aim
        total = np.log(self.total) @ self.events - self.shifted @ aim
        if outcomes.target is not None and self.shift.shape[-1] > 1:  # otherwise the shifts cancel
            total += self.shift @ (self.events - outcomes.follow_up.at_each(aim))
        return np.asarray(total)

    def hessian(self, x: Floats) -> Floats:
        """The sum, over the events, of the covariance of x in their risk sets."""
        means = self.sums(x) * (np.sqrt(self.events) / self.total)[..., None, :]
        return np.asarray(weighted_products(x, self.expected()) - means @ means.mT)

    @classmethod
    def written_logs(cls, outcomes: Outcomes, linears: Sequence[Any], slots: Ints, algebra: Algebra) -> list[Any]:
        """For a solver, the log of the hazard at risk at each of these rising times."""
        order = np.arange(len(outcomes))[outcomes.follow_up.longest_first]
        ends = outcomes.follow_up.last_at_risk[slots[::-1]] + 1
        return running_logs(outcomes.weight[order], [linears[row] for row in order], ends, algebra)[::-1]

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
