"""Sums over the rows at risk, each by its hazard w exp(η), exact however far apart the η lie.

The sums of a time are in units of exp(shift), with the shift near the largest η still at risk. Times share a shift
until that largest η has fallen far, so ordinary rows need only one.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from riskdsl._ir.arrays import Floats
from riskdsl._ir.outcomes import Outcomes

_TINY = np.finfo(float).tiny
# A risk set's largest η lies within this of its shift, so its total and the inverse are far from the ends of a float.
_REACH = 200.0


@dataclass(frozen=True, eq=False)
class RiskSets:
    outcomes: Outcomes
    shift: Floats  # by time, never rising
    spans: list[slice]  # of the times that share a shift
    shifted: Floats  # each row's η, less the shift of its time

    @staticmethod
    def of(outcomes: Outcomes, linear: Floats) -> "RiskSets":
        slot, count, top = outcomes.follow_up.slot, len(outcomes.follow_up.times), linear.max()
        if top - linear.min() <= _REACH:
            return RiskSets(outcomes, np.full(count, top), [slice(0, count)], linear - top)
        linear = np.where(outcomes.weight > 0, linear, linear.min())  # a row without weight must set no shift
        largest = np.full(count, -np.inf)
        np.maximum.at(largest, slot, linear)
        largest = np.maximum.accumulate(largest[::-1])[::-1]
        _, starts, span = np.unique((largest[0] - largest) // _REACH, return_index=True, return_inverse=True)
        shift = largest[starts][span]
        return RiskSets(outcomes, shift, list(map(slice, starts, [*starts[1:], count])), linear - shift[slot])

    @cached_property
    def hazards(self) -> Floats:
        """By row, in the unit of its own time."""
        return np.asarray(self.outcomes.weight * np.exp(self.shifted))

    @cached_property
    def events(self) -> Floats:
        """By time."""
        return self.outcomes.follow_up.at_each(self.outcomes.weight * self.outcomes.y)

    @cached_property
    def total(self) -> Floats:
        """By time, the hazard at risk."""
        return np.maximum(self._at_risk(self.hazards), _TINY)

    def _at_risk(self, values: Floats) -> Floats:
        sums = self.outcomes.follow_up.at_each(values)
        for span in reversed(self.spans):
            sums[span] = sums[span][::-1].cumsum()[::-1]
            if first := span.start:
                sums[first - 1] += sums[first] * np.exp(self.shift[first] - self.shift[first - 1])
        return sums

    def expected(self, factor: Floats | float = 1.0) -> Floats:
        """Each row's expected events over its follow-up, with those of each time multiplied by its factor."""
        sums = factor * self.events / self.total
        for span in self.spans:
            if first := span.start:
                sums[first] += sums[first - 1] * np.exp(self.shift[first] - self.shift[first - 1])
            sums[span] = sums[span].cumsum()
        return np.asarray(self.hazards * sums[self.outcomes.follow_up.slot])

    def moments(self, x: Floats) -> tuple[Floats, Floats]:
        """By time, the mean and the variance of x among the rows at risk."""
        centre = np.median(x)  # unlike the mean, it is not carried off by an outlier that soon leaves
        mean, square = (self._at_risk(self.hazards * (x - centre) ** power) / self.total for power in (1, 2))
        return mean + centre, np.maximum(square - mean**2, 0)

    def log_baseline(self, times: Floats) -> Floats:
        """The log of Breslow's cumulative hazard at η = 0. Before the first event, it gives every row a risk of 0."""
        happened = self.events > 0
        steps = np.log(self.events[happened] / self.total[happened]) - self.shift[happened]
        logs = np.append(np.log(_TINY) - self.shift[0], np.logaddexp.accumulate(steps))
        return np.asarray(logs[np.searchsorted(self.outcomes.follow_up.times[happened], times, side="right")])
