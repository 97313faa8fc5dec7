"""What every outcome family provides.

The loss is a convex function L(η) of all rows' linear predictors at once. `Family` asks for no more than that, so a
likelihood that ties rows together, such as Cox's, fits in. Most losses are sums over rows: see `RowFamily`.
"""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable
from functools import cached_property
from typing import Any, ClassVar, NamedTuple

import numpy as np

from riskdsl._families.likelihood import Likelihood, weighted_products
from riskdsl._families.links import Link
from riskdsl._families.newton import best_line
from riskdsl._ir.arrays import Floats, Ints, Mask
from riskdsl._ir.outcomes import Metrics, Outcomes, Ranked

# Newton's method for an intercept: its steps are held to 1, so that it cannot overshoot.
_MOST_STEPS = 100
_SETTLED_STEP = 1e-12
# With more scores than this, each has so few rows that its observed rate is mostly noise.
_FEW_SCORES = 30
# Linear predictors within this of each other are mostly near their best slope. Wider ones may flatten the loss.
_ORDINARY_SPREAD = 10.0
# A slope whose curvature has fallen to this share of its column's square is on its way to infinity.
_SPENT_CURVATURE = 1e-9
# A loss with a baseline of its own is flat along a common shift of all rows. A `coupling` leaves this share of the
# curvature there, which keeps the Hessian invertible.
CURVATURE_LEFT = 1e-3


class Derivatives(NamedTuple):
    """Of the total loss, by each row's linear predictor. The Hessian is at most diag(`curvature`)."""

    gradient: Floats
    curvature: Floats


class Standardised(NamedTuple):
    """Outcomes near 1, for single precision. Their linear predictor is (η - shift) / unit."""

    y: Floats
    shift: float = 0.0
    unit: float = 1.0


class Family(ABC):
    link: ClassVar[Link]
    loss_name: ClassVar[str]
    # The loss that is printed, over the negative log likelihood.
    loss_factor: ClassVar[float] = 1.0
    # One Newton step then fits it exactly.
    is_quadratic: ClassVar[bool] = False
    # What `is_possible` asks of an outcome.
    needs: ClassVar[str] = "a number"

    @abstractmethod
    def loss(self, outcomes: Outcomes, linear: Floats) -> float:
        """The negative log likelihood for each unit of weight, without its constant."""

    @abstractmethod
    def derivatives(self, outcomes: Outcomes, linear: Floats) -> Derivatives: ...

    @abstractmethod
    def likelihood(self, outcomes: Outcomes) -> Likelihood:
        """The same loss with its exact Hessian and its nuisance parameters."""

    @abstractmethod
    def saturated_loss(self, outcomes: Outcomes) -> float:
        """The loss if every row could have its own linear predictor."""

    def coupling(self, outcomes: Outcomes, linear: Floats) -> Floats:
        """A few columns V, by row, such that the Hessian is about diag(curvature) - VV', and no more."""
        return np.zeros((len(linear), 0))

    def observed(self, outcomes: Outcomes, score: Floats, groups: Ints, count: int) -> Floats:
        """What each group's mean prediction should be. An empty group's is 0."""
        sums, weights = (
            np.bincount(groups, amounts, count) for amounts in (outcomes.weight * outcomes.y, outcomes.weight)
        )
        return np.asarray(sums / np.maximum(weights, np.finfo(float).tiny))

    def calibration_error(self, rows: Ranked) -> float:
        """The root mean square of each group's mean risk less its observed one."""
        groups = rows.level if rows.level[-1] < _FEW_SCORES else rows.quantiles(10)
        mass = np.bincount(groups, rows.outcomes.weight)
        excess = np.bincount(groups, rows.outcomes.weight * rows.predicted) - mass * self.observed(
            rows.outcomes, rows.score, groups, len(mass)
        )
        return math.sqrt((excess[mass > 0] ** 2 / mass[mass > 0]).sum() / mass.sum())

    def calibration_slope(self, outcomes: Outcomes, linear: Floats) -> float | None:
        """The coefficient of the linear predictor in a model of its own.

        It is infinite if the predictor tells the outcomes wholly apart, and `None` if it says nothing.
        """
        present = linear[outcomes.weight > 0]
        if not np.ptp(present):
            return None
        centred = linear - np.median(present)
        typical = np.median(np.abs(centred[centred != 0]))
        start = 1.0 if np.ptp(present) < _ORDINARY_SPREAD else 0.0
        fit = best_line(self.likelihood(outcomes), centred, (-math.inf, math.inf), start)
        slope, (own, *shared), others = float(fit.at[0]), fit.hessian[0], fit.hessian[1:, 1:]
        curvature = own - shared @ np.linalg.lstsq(others, shared)[0] if shared else own
        if self.is_quadratic or curvature > _SPENT_CURVATURE * self.ridge_unit(outcomes) * typical**2:
            return slope
        return math.copysign(math.inf, slope) if slope else None

    def measured_slope(self, rows: Ranked) -> float | None:
        slope = self.calibration_slope(rows.outcomes, rows.linear)
        return slope if slope is not None and math.isfinite(slope) else None

    def observed_over_expected(self, rows: Ranked) -> float | None:
        expected = rows.outcomes.mean(rows.predicted)
        return rows.outcomes.mean(rows.outcomes.y) / expected if expected else None

    def is_observed(self, outcomes: Outcomes) -> bool:
        """Whether these rows can tell what their mean prediction should be."""
        return True

    def at_horizon(self, outcomes: Outcomes, score: Floats) -> Outcomes:
        """The yes-or-no outcomes that a score is judged by."""
        return outcomes

    def is_possible(self, y: Floats) -> Mask:
        return np.isfinite(y)

    def dual_bound(self, outcomes: Outcomes, linear: Floats) -> float:
        """L(η) - g·η, with g the gradient at η. A convex L lies above that tangent.

        So it bounds the loss of every model on columns that g is orthogonal to. For other columns X, it is the
        constant of the cutting plane L(Xβ) >= bound + (X'g)·β.
        """
        gradient = self.derivatives(outcomes, linear).gradient
        return self.loss(outcomes, linear) - float(gradient @ linear / outcomes.weight.sum())

    def dispersion(self, outcomes: Outcomes, linear: Floats) -> float | None:
        """For each unit of weight, or `None` where the mean fixes the variance."""
        return None

    def intercept(self, outcomes: Outcomes, score: Floats) -> float:
        """The best intercept beside these scores."""
        intercept = self.link.of_mean(outcomes.mean(outcomes.aim)) - outcomes.mean(score)
        for _ in range(0 if self.is_quadratic else _MOST_STEPS):
            gradient, curvature = (by_row.sum() for by_row in self.derivatives(outcomes, score + intercept))
            step = float(np.clip(gradient / (curvature + _SETTLED_STEP), -1, 1))
            intercept -= step
            if abs(step) < _SETTLED_STEP:
                break
        return intercept

    def loss_without_predictors(self, outcomes: Outcomes) -> float:
        flat = np.zeros(len(outcomes))
        return self.loss(outcomes, flat + self.intercept(outcomes, flat))

    def target(self, outcomes: Outcomes, linear: Floats) -> Floats:
        """What a model with these linear predictors expects of each row. They are the best fit to that."""
        return outcomes.y + self.derivatives(outcomes, linear).gradient / outcomes.weight

    def baseline(self, outcomes: Outcomes, linear: Floats) -> float:
        """What must be added to these linear predictors for the link to give their risks."""
        return self.intercept(outcomes, linear)

    def baselines(self, outcomes: Outcomes, linear: Floats, places: Floats) -> Floats:
        """The same by each of these times, or for each of these grades or worse. Only such a family has them."""
        raise NotImplementedError

    def in_rows(self, outcomes: Outcomes) -> Outcomes:
        """Outcomes with the same best fit, whose weights say how many rows' worth of evidence each is."""
        return outcomes.weighted(outcomes.counts)

    def standardised(self, outcomes: Outcomes) -> Standardised:
        return Standardised(outcomes.y)

    def ridge_unit(self, outcomes: Outcomes) -> float:
        """What a ridge of one row's weight is, where a row may hold far less information than that."""
        return 1.0

    def measure(self, rows: Ranked) -> Metrics:
        outcomes = rows.outcomes
        return {
            "rmse": math.sqrt(outcomes.mean((rows.predicted - outcomes.y) ** 2)),
            "deviance": max(2 * (self.loss(outcomes, rows.linear) - self.saturated_loss(outcomes)), 0.0),
        }


class RowFamily(Family):
    """A family whose loss is a sum over rows."""

    # The third argument of `row_loss`.
    parameter: float = 0.0
    # Functions of the family's own that `row_loss` calls.
    kernel_helpers: ClassVar[tuple[Callable[..., Any], ...]] = ()

    @staticmethod
    @abstractmethod
    def row_loss(y: Any, linear: Any, parameter: float) -> tuple[Any, Any, Any]:
        """One row's loss, gradient and curvature. Boosting compiles this when the family is first used."""

    def row_losses(self, y: Floats, linear: Floats) -> tuple[Floats, Floats, Floats]:
        """The same for arrays."""
        return self.row_loss(y, linear, self.parameter)

    def loss(self, outcomes: Outcomes, linear: Floats) -> float:
        return outcomes.mean(self.row_losses(outcomes.aim, linear + outcomes.offset)[0])

    def derivatives(self, outcomes: Outcomes, linear: Floats) -> Derivatives:
        _, gradient, curvature = self.row_losses(outcomes.aim, linear + outcomes.offset)
        return Derivatives(outcomes.weight * gradient, outcomes.weight * curvature)

    def likelihood(self, outcomes: Outcomes) -> Likelihood:
        return RowLikelihood(self, outcomes)


class RowLikelihood(Likelihood):
    """An entry for each row, and an intercept."""

    def __init__(self, family: RowFamily, outcomes: Outcomes) -> None:
        self.family, self.outcomes, self.share = family, outcomes, outcomes.weight / outcomes.weight.sum()
        self.rows, self.nuisance = slice(None), np.ones((1, len(outcomes)))

    @cached_property
    def nuisance_start(self) -> Floats:
        return np.array([self.family.link.of_mean(self.outcomes.mean(self.outcomes.aim))])

    @property
    def least(self) -> float:
        return self.family.saturated_loss(self.outcomes)

    def _row_losses(self, linear: Floats) -> tuple[Floats, Floats, Floats]:
        return self.family.row_losses(self.outcomes.aim, linear + self.outcomes.offset)

    def value(self, linear: Floats) -> Floats:
        return np.asarray(self._row_losses(linear)[0] @ self.share)

    def gradient(self, linear: Floats) -> Floats:
        return np.asarray(self._row_losses(linear)[1] * self.share)

    def hessian(self, linear: Floats, x: Floats) -> Floats:
        return weighted_products(x, np.broadcast_to(self._row_losses(linear)[2] * self.share, linear.shape))


def _gini(rows: Ranked) -> float | None:
    """Twice the area above the Lorenz curve of outcomes against exposure, with rows in the order of their rates."""
    outcomes = rows.outcomes
    exposed = np.bincount(rows.level, outcomes.weight * np.exp(outcomes.offset))
    amounts = np.bincount(rows.level, outcomes.weight * outcomes.y)
    whole = exposed.sum() * amounts.sum()
    return float(1 - exposed @ (2 * amounts.cumsum() - amounts) / whole) if whole else None


class LogLinkFamily(RowFamily):
    """A family for amounts, whose variance is in proportion to the mean to this power."""

    power: float

    def standardised(self, outcomes: Outcomes) -> Standardised:
        mean = outcomes.mean(outcomes.y)
        return Standardised(outcomes.y / mean, shift=math.log(mean))

    def measure(self, rows: Ranked) -> Metrics:
        return super().measure(rows) | {"gini": _gini(rows), "observed_expected": self.observed_over_expected(rows)}

    def ridge_unit(self, outcomes: Outcomes) -> float:
        return min(1.0, float(outcomes.mean(outcomes.y) ** (2 - self.power)))

    def intercept(self, outcomes: Outcomes, score: Floats) -> float:
        """exp(intercept) = Σ w y exp((1 - power) score) / Σ w exp((2 - power) score)."""

        def log_mean(factor: Floats | float, exponent: Floats) -> float:
            return math.log(outcomes.mean(factor * np.exp(exponent - exponent.max()))) + float(exponent.max())

        score = score + outcomes.offset
        return log_mean(outcomes.y, (1 - self.power) * score) - log_mean(1.0, (2 - self.power) * score)

    def dispersion(self, outcomes: Outcomes, linear: Floats) -> float | None:
        """Pearson's estimate."""
        mean = np.exp(linear + outcomes.offset)
        return outcomes.mean((outcomes.y - mean) ** 2 / mean**self.power)
