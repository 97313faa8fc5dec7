"""Time to an event, under proportional hazards, with Breslow's ties.

With D(t) the weight of the events at t and S(t) = Σ w exp(η) over the rows at risk, the total loss is

    Σ D(t) log S(t) - Σ w y η

and the baseline's cumulative hazard is H(t) = Σ D / S up to t. A row's gradient is w (exp(η) H(its time) - y).
A target takes the place of y in the last sum alone. It must add up to the events, as y does.
"""

import math
import threading
from collections.abc import Sequence
from dataclasses import replace
from typing import Any, ClassVar

import numpy as np

from riskdsl._families import censoring, links
from riskdsl._families.concordance import concordance
from riskdsl._families.family import CURVATURE_LEFT, Derivatives, Family
from riskdsl._families.likelihood import Algebra, Likelihood
from riskdsl._families.risk_sets import RiskSets
from riskdsl._ir.arrays import Floats, Ints
from riskdsl._ir.outcomes import Metrics, Outcomes, Ranked

_TINY = np.finfo(float).tiny
# Events are pooled into this many stretches of time, to approximate how the rows at risk are tied together.
_STRETCHES = 16
_ENOUGH_FOR_A_CENTRE = 100
_MOST_INTERCEPT_STEPS = 50
_SETTLED_INTERCEPT = 1e-9


def kaplan_meier(outcomes: Outcomes, times: Floats) -> Floats:
    """The risk by each of these times. Beside competing events, it is Aalen and Johansen's cumulative incidence."""
    follow_up, weight = outcomes.follow_up, outcomes.weight
    surviving = np.cumprod(1 - follow_up.hazard(weight * ~outcomes.censored, weight).clip(max=1))
    steps = np.append(1.0, surviving[:-1]) * follow_up.hazard(weight * outcomes.y, weight)
    return np.asarray(np.append(0.0, steps.cumsum().clip(max=1))[np.searchsorted(follow_up.times, times, side="right")])


class PartialLikelihood(Likelihood):
    """The baseline hazard is profiled out, so there is no nuisance column. Entries are rows, the longest first."""

    def __init__(self, family: "Cox", outcomes: Outcomes) -> None:
        assert outcomes.time is not None
        self.rows, self.nuisance = outcomes.follow_up.longest_first, np.zeros((0, len(outcomes)))
        if outcomes.competing is None:  # a row that left between two events is at risk as if it had left at the first
            events_passed = np.searchsorted(np.unique(outcomes.time[outcomes.positive]), outcomes.time, "right")
            outcomes = replace(outcomes, time=events_passed.astype(np.float64))
        self._family, self.outcomes, self._total = family, outcomes.take(self.rows), outcomes.weight.sum()
        self._own = threading.local()

    def _sets_at(self, linear: Floats) -> RiskSets:
        """Each thread keeps its last, since the value and the derivatives are asked for in turn."""
        if not np.array_equal(linear, getattr(self._own, "linear", ())):
            self._own.linear = linear.copy()
            self._own.sets = self._family.risk_sets(self.outcomes, self._own.linear)
        sets: RiskSets = self._own.sets
        return sets

    @property
    def nuisance_start(self) -> Floats:
        return np.zeros(0)

    @property
    def least(self) -> float:
        return self._family.saturated_loss(self.outcomes) if self.outcomes.target is None else -math.inf

    def columns(self, values: Floats) -> Floats:
        """Centred, since a covariance about a far point loses its digits."""
        return np.ascontiguousarray(
            values[:, self.rows]
            - np.median(values[:, :: 1 + values.shape[1] // _ENOUGH_FOR_A_CENTRE], axis=1, keepdims=True)
        )

    def value(self, linear: Floats) -> Floats:
        return np.asarray(self._sets_at(linear).loss() / self._total)

    def gradient(self, linear: Floats) -> Floats:
        return np.asarray((self._sets_at(linear).expected() - self.outcomes.weight * self.outcomes.aim) / self._total)

    def hessian(self, linear: Floats, x: Floats) -> Floats:
        return np.asarray(self._sets_at(linear).hessian(x) / self._total)

    def profiled(self, score: Floats) -> Floats:
        return score[self.rows]

    def written(self, linears: Sequence[Any], algebra: Algebra) -> Any:
        outcomes = self.outcomes
        slots, aim = np.flatnonzero(outcomes.events_by_time), outcomes.weight * outcomes.aim / self._total
        logs = self._family.sets.written_logs(outcomes, linears, slots, algebra)
        return algebra.weighted(outcomes.events_by_time[slots] / self._total, logs) - algebra.weighted(aim, linears)


class Cox(Family):
    link = links.CLOGLOG
    loss_name = "Cox loss"
    needs = "yes or no"
    sets: ClassVar[type[RiskSets]] = RiskSets

    def __init__(self, horizon: float = math.inf) -> None:
        self.horizon = horizon

    def risk_sets(self, outcomes: Outcomes, linear: Floats) -> RiskSets:
        return self.sets.of(outcomes, linear)

    def loss(self, outcomes: Outcomes, linear: Floats) -> float:
        return float(self.risk_sets(outcomes, linear).loss() / outcomes.weight.sum())

    def likelihood(self, outcomes: Outcomes) -> Likelihood:
        return PartialLikelihood(self, outcomes)

    def derivatives(self, outcomes: Outcomes, linear: Floats) -> Derivatives:
        expected = self.risk_sets(outcomes, linear).expected()
        return Derivatives(expected - outcomes.weight * outcomes.aim, expected)

    def coupling(self, outcomes: Outcomes, linear: Floats) -> Floats:
        sets = self.risk_sets(outcomes, linear)
        so_far = sets.events.cumsum()
        ends = np.unique(np.searchsorted(so_far, np.linspace(0, so_far[-1], _STRETCHES + 1)[1:]))
        stretch = np.searchsorted(ends, np.arange(len(so_far)))
        within = np.column_stack([sets.expected(1.0 * (stretch == place)) for place in range(len(ends))])
        return np.asarray(within * np.sqrt((1 - CURVATURE_LEFT) / np.diff(so_far[ends], prepend=0)))

    def saturated_loss(self, outcomes: Outcomes) -> float:
        events = outcomes.events_by_time
        return float(events @ np.log(np.maximum(events, _TINY)) / outcomes.weight.sum())

    def intercept(self, outcomes: Outcomes, score: Floats) -> float:
        """Any will do, until the baseline gives the one that the risks need."""
        return -outcomes.mean(score)

    def baseline(self, outcomes: Outcomes, linear: Floats) -> float:
        return float(self.baselines(outcomes, linear, np.array([self.horizon]))[0])

    def baselines(self, outcomes: Outcomes, linear: Floats, places: Floats) -> Floats:
        return self.risk_sets(outcomes, linear).log_baseline(places)

    def observed(self, outcomes: Outcomes, score: Floats, groups: Ints, count: int) -> Floats:
        return censoring.observed_risks(outcomes, self.horizon, score, groups, count)

    def is_observed(self, outcomes: Outcomes) -> bool:
        return censoring.is_followed(outcomes, self.horizon)

    def at_horizon(self, outcomes: Outcomes, score: Floats) -> Outcomes:
        return censoring.at_horizon(outcomes, self.horizon, score)

    def measure(self, rows: Ranked) -> Metrics:
        found = {"c_index": concordance(rows.outcomes, rows.level), "calibration_slope": self.measured_slope(rows)}
        return found | self.measure_at_horizon(rows)

    def measure_at_horizon(self, rows: Ranked) -> Metrics:
        if not self.is_observed(outcomes := rows.outcomes):
            return {}
        known = self.at_horizon(outcomes, rows.score)
        observed, expected = float(known.weight @ known.y / outcomes.weight.sum()), outcomes.mean(rows.predicted)
        brier = float(known.weight @ (rows.predicted - known.y) ** 2 / outcomes.weight.sum())
        return {
            "brier": brier,
            "cal": self.calibration_error(rows),
            "observed_expected": observed / expected if expected else None,
            "calibration_intercept": self._calibration_intercept(rows, round(observed, 12)),
        }

    def _calibration_intercept(self, rows: Ranked, observed: float) -> float | None:
        """What the log hazard lacks for the mean risk to be the observed one."""
        outcomes, shift = rows.outcomes, 0.0
        for _ in range(_MOST_INTERCEPT_STEPS if 0 < observed < 1 else 0):
            hazard = np.exp((rows.linear + shift).clip(-links.HAZARD_REACH, links.HAZARD_REACH))
            excess, slope = outcomes.mean(-np.expm1(-hazard)) - observed, outcomes.mean(hazard * np.exp(-hazard))
            shift -= (step := float(np.clip(excess / max(slope, _TINY), -1, 1)))
            if abs(step) < _SETTLED_INTERCEPT:
                return shift
        return None
