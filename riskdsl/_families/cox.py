"""Time to an event, under proportional hazards, with Breslow's ties.

With D(t) the weight of the events at t and S(t) = Σ w exp(η) over the rows at risk, the total loss is

    Σ D(t) log S(t) - Σ w y η

and the baseline's cumulative hazard is H(t) = Σ D / S up to t. A row's gradient is w (exp(η) H(its time) - y).
"""

import math

import numpy as np

from riskdsl._families import censoring, links
from riskdsl._families.concordance import concordance
from riskdsl._families.family import Derivatives, Family
from riskdsl._families.risk_sets import RiskSets
from riskdsl._ir.arrays import Floats, Ints
from riskdsl._ir.outcomes import Metrics, Outcomes, Ranked

_TINY = np.finfo(float).tiny
# Events are pooled into this many stretches of time, to approximate how the rows at risk are tied together.
_STRETCHES = 16
# The loss is flat along a common shift of all rows. Leaving this much curvature there keeps the Hessian invertible.
_CURVATURE_LEFT = 1e-3
_MOST_SLOPE_STEPS = 50
_SETTLED_SLOPE = 1e-9


def kaplan_meier(outcomes: Outcomes, times: Floats) -> Floats:
    """The risk by each of these times."""
    follow_up = outcomes.follow_up
    surviving = np.cumprod(1 - follow_up.hazard(outcomes.weight * outcomes.y, outcomes.weight).clip(max=1))
    return np.asarray(1 - np.append(1.0, surviving)[np.searchsorted(follow_up.times, times, side="right")])


def log_baseline(outcomes: Outcomes, linear: Floats, times: Floats) -> Floats:
    """The log of Breslow's cumulative hazard at η = 0, by each of these times."""
    return RiskSets.of(outcomes, linear).log_baseline(times)


class Cox(Family):
    link = links.CLOGLOG
    loss_name = "Cox loss"
    needs = "yes or no"

    def __init__(self, horizon: float = math.inf) -> None:
        self.horizon = horizon

    def loss(self, outcomes: Outcomes, linear: Floats) -> float:
        sets = RiskSets.of(outcomes, linear)
        total = sets.events @ np.log(sets.total) - (outcomes.weight * outcomes.y) @ sets.shifted
        return float(total / outcomes.weight.sum())

    def derivatives(self, outcomes: Outcomes, linear: Floats) -> Derivatives:
        expected = RiskSets.of(outcomes, linear).expected()
        return Derivatives(expected - outcomes.weight * outcomes.y, expected)

    def coupling(self, outcomes: Outcomes, linear: Floats) -> Floats:
        sets = RiskSets.of(outcomes, linear)
        so_far = sets.events.cumsum()
        ends = np.unique(np.searchsorted(so_far, np.linspace(0, so_far[-1], _STRETCHES + 1)[1:]))
        stretch = np.searchsorted(ends, np.arange(len(so_far)))
        within = np.column_stack([sets.expected(1.0 * (stretch == each)) for each in range(len(ends))])
        return np.asarray(within * np.sqrt((1 - _CURVATURE_LEFT) / np.diff(so_far[ends], prepend=0)))

    def saturated_loss(self, outcomes: Outcomes) -> float:
        events = outcomes.follow_up.at_each(outcomes.weight * outcomes.y)
        return float(events @ np.log(np.maximum(events, _TINY)) / outcomes.weight.sum())

    def intercept(self, outcomes: Outcomes, score: Floats) -> float:
        """Any will do, until the baseline gives the one that the risks need."""
        return -outcomes.mean(score)

    def observed(self, outcomes: Outcomes, score: Floats, groups: Ints, count: int) -> Floats:
        order = np.argsort(groups, kind="stable")
        members = np.split(order, np.bincount(groups, minlength=count).cumsum()[:-1])
        return np.array([censoring.observed_risk(outcomes.take(rows), self.horizon, score[rows]) for rows in members])

    def is_observed(self, outcomes: Outcomes) -> bool:
        return censoring.is_followed(outcomes, self.horizon)

    def at_horizon(self, outcomes: Outcomes, score: Floats) -> Outcomes:
        return censoring.at_horizon(outcomes, self.horizon, score)

    def measure(self, rows: Ranked) -> Metrics:
        found = {"c_index": concordance(rows.outcomes, rows.level), "calibration_slope": self._calibration_slope(rows)}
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
        for _ in range(_MOST_SLOPE_STEPS if 0 < observed < 1 else 0):
            hazard = np.exp((rows.linear + shift).clip(-links.HAZARD_REACH, links.HAZARD_REACH))
            excess, slope = outcomes.mean(-np.expm1(-hazard)) - observed, outcomes.mean(hazard * np.exp(-hazard))
            shift -= (step := float(np.clip(excess / max(slope, _TINY), -1, 1)))
            if abs(step) < _SETTLED_SLOPE:
                return shift
        return None

    def _calibration_slope(self, rows: Ranked) -> float | None:
        """The coefficient of the linear predictor in a Cox model of its own."""
        outcomes, x, slope = rows.outcomes, rows.linear - np.median(rows.linear), 1.0
        events = outcomes.follow_up.at_each(outcomes.weight * outcomes.y)
        for _ in range(_MOST_SLOPE_STEPS if rows.level[-1] else 0):
            mean, variance = RiskSets.of(outcomes, slope * x).moments(x)
            if not (information := events @ variance):
                break
            step = float(np.clip((outcomes.weight * outcomes.y @ x - events @ mean) / information, -1, 1))
            slope += step
            if abs(step) < _SETTLED_SLOPE:
                return slope
        return None
