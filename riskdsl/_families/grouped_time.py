"""Time to an event that is known only to its year or visit, by Prentice and Gloeckler's grouped-time likelihood.

As for a graded outcome, each period t has a parameter: a row that begins it has the event there with the chance
1 - exp(-z), where z = h(t) exp(η). With S(t) = Σ w exp(η) over those who outlast the period, its loss is

    h(t) S(t) - Σ w log(1 - exp(-z))    over its events.

No two periods share a parameter, so each h(t) is profiled out by itself. With p = z / (exp(z) - 1), the best one has
h(t) S(t) = Σ w p. The survivors then share that much of the period's events, as in Cox's risk sets, and each row
with an event keeps w (1 - p). Rows with a competing event linger as survivors, as under Fine and Gray.
"""

import math
from collections.abc import Sequence
from functools import cached_property
from typing import Any, NamedTuple, cast

import numpy as np

from riskdsl._families.cox import Cox, PartialLikelihood
from riskdsl._families.fine_gray import LingeringSets
from riskdsl._families.likelihood import Algebra, Likelihood, weighted_products
from riskdsl._families.links import HAZARD_REACH
from riskdsl._families.risk_sets import RiskSets
from riskdsl._ir.arrays import Floats, Ints
from riskdsl._ir.outcomes import Outcomes, remembered

_TINY = np.finfo(float).tiny
# Within these, log z gives a p that is neither 0 nor, in its logarithm, beyond a float.
_LOG_HAZARDS = (-600.0, 6.0)
_MOST_STEPS = 80
# Newton's method doubles the digits, so a step this short leaves no error that a float can show.
_SETTLED_STEP = 1e-8


class _Layout(NamedTuple):
    """The periods that have events and survivors. Where all that are left have the event, there is nothing to fit."""

    # In these, a period's events come before its other endings. A last row without weight outlasts them all.
    survivors: Outcomes
    slot: Ints  # by period, among the outcomes' times
    survivors_slot: Ints
    rows: Ints  # of the events, by period
    period: Ints  # of each of those
    starts: Ints  # of each period among those
    end: float  # the time at which all that are left have the event

    def by_period(self, values: Floats) -> Floats:
        return np.add.reduceat(values, self.starts, axis=-1) if len(self.starts) else values


@remembered
def period_layout(outcomes: Outcomes) -> _Layout:
    follow_up, weight, positive = outcomes.follow_up, outcomes.weight, outcomes.positive
    place = 3 * follow_up.slot + ~positive + outcomes.censored
    competing = None if outcomes.competing is None else np.append(outcomes.competing, False)
    time = np.append(place, place.max() + 3).astype(np.float64)
    survivors = Outcomes(np.append(outcomes.y, 0), np.append(weight, 0), time, competing=competing)
    happened = np.flatnonzero(outcomes.events_by_time)
    after = np.searchsorted(survivors.follow_up.times, 3 * happened + 1)
    has_survivors = LingeringSets.of(survivors, np.zeros(len(survivors))).total[after] > _TINY
    slot, end = happened[has_survivors], follow_up.times[happened[~has_survivors]].min(initial=math.inf)
    rows = np.flatnonzero(positive & (weight > 0) & np.isin(follow_up.slot, slot))
    rows = rows[np.argsort(follow_up.slot[rows], kind="stable")]
    period = np.searchsorted(slot, follow_up.slot[rows])
    return _Layout(survivors, slot, after[has_survivors], rows, period, np.searchsorted(period, range(len(slot))), end)


def _padded(values: Floats) -> Floats:
    """For the last row of the survivors, which has no weight."""
    return np.concatenate([values, values[..., -1:]], axis=-1)


def _event_derivatives(log_hazard: Floats) -> tuple[Floats, Floats]:
    """Of -log(1 - exp(-z)) by log z: the gradient's size p, and the curvature."""
    hazard = np.exp(log_hazard.clip(*_LOG_HAZARDS))
    pull = hazard / np.expm1(hazard)
    return pull, pull * np.maximum(hazard + pull - 1, 0)


class Periods(RiskSets):
    """All rows have one shift, 0. The survivors' sets have their own."""

    @classmethod
    def of(cls, outcomes: Outcomes, linear: Floats) -> "Periods":
        return cls(outcomes, np.zeros(1), linear)

    @cached_property
    def _layout(self) -> _Layout:
        return period_layout(self.outcomes)

    @cached_property
    def _survivors(self) -> RiskSets:
        sets = RiskSets if self.outcomes.competing is None else LingeringSets
        return sets.of(self._layout.survivors, _padded(self.shifted))

    @cached_property
    def _log_total(self) -> Floats:
        """By period, log S."""
        return np.asarray((np.log(self._survivors.total) + self._survivors.shift)[..., self._layout.survivors_slot])

    @cached_property
    def _relative(self) -> Floats:
        """By event, η - log S."""
        return np.asarray(self.shifted[..., self._layout.rows] - self._log_total[..., self._layout.period])

    @cached_property
    def _log_shared(self) -> Floats:
        """By period, log(h S). Newton's method finds it, and halves its bracket wherever a step would leave that."""
        layout, weight = self._layout, self.outcomes.weight[self._layout.rows]
        if not len(weight):
            return self._log_total
        most, least = (pick.reduceat(self._relative, layout.starts, axis=-1) for pick in (np.maximum, np.minimum))
        # Σ w p is at most the events, at least half of them while no z is above 1, and nothing once all z are large.
        high = np.minimum(np.log(self.events[layout.slot]), np.log(HAZARD_REACH + np.abs(least)) - least)
        low, at = np.minimum(np.log(self.events[layout.slot] / 2), -most), high
        for _ in range(_MOST_STEPS):
            derivatives = _event_derivatives(self._relative + at[..., layout.period])
            pull, curvature = (layout.by_period(weight * derivative) for derivative in derivatives)
            excess = at - np.log(pull)
            low, high = np.where(excess < 0, at, low), np.where(excess > 0, at, high)
            aim = at - excess / (1 + curvature / pull)
            before, at = at, np.where((aim >= low) & (aim <= high), aim, (low + high) / 2)
            if np.abs(at - before).max() < _SETTLED_STEP:
                break
        return np.asarray(at)

    @cached_property
    def _log_hazards(self) -> Floats:
        """By event, log z."""
        return np.asarray(self._relative + self._log_shared[..., self._layout.period])

    @cached_property
    def _derivatives(self) -> tuple[Floats, Floats]:
        """By event, w (1 - p) and the curvature."""
        weight, (pull, curvature) = self.outcomes.weight[self._layout.rows], _event_derivatives(self._log_hazards)
        return weight * (1 - pull), weight * curvature

    def _by_row(self, by_period: Floats, by_event: Floats) -> Floats:
        """Each survivor's part of what the periods have, and what each event has of its own."""
        amounts = np.zeros(self._survivors.total.shape)
        amounts[..., self._layout.survivors_slot] = by_period
        by_row = self._survivors.shared_out(amounts)[..., :-1]
        by_row[..., self._layout.rows] += by_event
        return by_row

    def _by_period(self, x: Floats, by_event: Floats) -> Floats:
        """By column and period, the sum of x over the survivors by their h exp(η), and over the events by these."""
        layout, survivors = self._layout, self._survivors
        means = (survivors.sums(_padded(x)) / survivors.total[..., None, :])[..., layout.survivors_slot]
        own = layout.by_period(x[..., layout.rows] * by_event[..., None, :])
        return np.asarray(means * np.exp(self._log_shared)[..., None, :] + own)

    def sums(self, x: Floats) -> Floats:
        """Each row counts by its expected events."""
        outcomes = self.outcomes
        sums = np.array([outcomes.follow_up.at_each(outcomes.weight * outcomes.y * values) for values in x])
        sums[:, self._layout.slot] = self._by_period(x, self._derivatives[0])
        return sums

    def expected(self, factor: Floats | float = 1.0) -> Floats:
        outcomes, layout, factor = self.outcomes, self._layout, np.broadcast_to(factor, self.events.shape)
        own = outcomes.weight * outcomes.y * factor[outcomes.follow_up.slot]
        given_up = (outcomes.weight[layout.rows] - self._derivatives[0]) * factor[layout.slot][layout.period]
        return np.asarray(own + self._by_row(factor[layout.slot] * np.exp(self._log_shared), -given_up))

    def loss(self) -> Floats:
        outcomes, held = self.outcomes, self._log_hazards.clip(*_LOG_HAZARDS)
        by_event = np.maximum(held - self._log_hazards, 0) - np.log(-np.expm1(-np.exp(held)))
        total = np.exp(self._log_shared).sum(axis=-1) + by_event @ outcomes.weight[self._layout.rows]
        return np.asarray(total + self.shifted @ (outcomes.weight * (outcomes.y - outcomes.aim)))

    def hessian(self, x: Floats) -> Floats:
        """The sum, over the periods, of the spread of x by each row's curvature there."""
        shared, curvature = np.exp(self._log_shared), self._derivatives[1]
        totals = np.maximum(shared + self._layout.by_period(curvature), _TINY)
        means = self._by_period(x, curvature) / np.sqrt(totals)[..., None, :]
        return np.asarray(weighted_products(x, self._by_row(shared, curvature)) - means @ means.mT)

    def largest_hazard(self) -> float:
        """Of an event, z or more, since h S is under the period's events."""
        log_hazards = self._relative + np.log(self.events[self._layout.slot])[self._layout.period]
        return math.exp(min(log_hazards.max(initial=0), HAZARD_REACH))

    def log_baseline(self, times: Floats) -> Floats:
        layout, linear = self._layout, self.shifted
        logs = np.append(np.log(_TINY) - linear.max(), np.logaddexp.accumulate(self._log_shared - self._log_total))
        found = logs[np.searchsorted(self.outcomes.follow_up.times[layout.slot], times, side="right")]
        return np.where(times < layout.end, found, np.maximum(found, math.log(HAZARD_REACH) - linear.min()))


class GroupedLikelihood(PartialLikelihood):
    def steepness(self, linear: Floats) -> tuple[float, Floats]:
        """A rise u lowers an event's p by the share (z + p - 1) u, which is under z u. The curvature is concave in p
        and nowhere negative, so it falls by no larger share than p or 1 - p does.
        """
        return cast(Periods, self._sets_at(linear)).largest_hazard(), np.zeros((0, 0))

    def written(self, linears: Sequence[Any], algebra: Algebra) -> Any:
        outcomes, layout, exp = self.outcomes, period_layout(self.outcomes), algebra.exp
        logs = LingeringSets.written_logs(layout.survivors, [*linears, 0], layout.survivors_slot, algebra)
        flat = Periods.of(outcomes, np.zeros(len(outcomes)))
        baselines = list(map(algebra.variable, (flat._log_shared - flat._log_total).tolist()))
        hazards = (
            exp(linears[row] + baselines[period]) for row, period in zip(layout.rows, layout.period, strict=True)
        )
        total = sum(exp(log + baseline) for log, baseline in zip(logs, baselines, strict=True))
        total -= algebra.weighted(outcomes.weight[layout.rows], (algebra.log(1 - exp(-hazard)) for hazard in hazards))
        return (total + algebra.weighted(outcomes.weight * (outcomes.y - outcomes.aim), linears)) / self._total


class GroupedTime(Cox):
    loss_name = "grouped-time loss"
    sets = Periods

    def likelihood(self, outcomes: Outcomes) -> Likelihood:
        return GroupedLikelihood(self, outcomes)

    def saturated_loss(self, outcomes: Outcomes) -> float:
        return 0.0
