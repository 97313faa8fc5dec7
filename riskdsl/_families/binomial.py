"""An event that happens or not: the loss is log(1 + exp(η)) - yη, and the risk is 1 / (1 + exp(-η)).

Its dual bound is an entropy. If risks q leave residuals q - y that are orthogonal to some columns, no model on those
columns has a loss below the mean entropy of q.
"""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from riskdsl._families import links
from riskdsl._families.family import RowFamily, RowLikelihood
from riskdsl._families.likelihood import Algebra, Likelihood
from riskdsl._ir.arrays import Floats, Mask
from riskdsl._ir.outcomes import Metrics, Outcomes, Ranked
from riskdsl._series import small_exp, small_log1p


def cell_loss(positive: float, negative: float, linear: float) -> tuple[float, float, float, float]:
    """The loss, gradient and curvature of rows with one η and these weights by class, and their risk. For kernels."""
    odds = small_exp(abs(linear))  # of the rarer class
    likelier = 1 / (1 + odds)
    rarer = odds * likelier
    is_high = linear > 0
    loss = (positive + negative) * small_log1p(odds) + linear * (negative if is_high else -positive)
    gradient = negative * likelier - positive * rarer if is_high else negative * rarer - positive * likelier
    return loss, gradient, (positive + negative) * likelier * rarer, likelier if is_high else rarer


def cell_entropy(positive: float, negative: float) -> float:
    """The dual bound of rows that a model cannot tell apart: their loss at their own rate. For kernels."""
    if positive == 0 or negative == 0:
        return 0.0
    total = positive + negative
    return -positive * math.log(positive / total) - negative * math.log(negative / total)


class Logistic(RowLikelihood):
    def value(self, linear: Floats) -> Floats:
        return np.asarray(
            (np.log1p(np.exp(-np.abs(linear))) + linear * ((linear > 0) - self.outcomes.aim)) @ self.share
        )

    def written(self, linears: Sequence[Any], algebra: Algebra) -> Any:
        softplus = (algebra.log(1 + algebra.exp(linear)) for linear in linears)
        return algebra.weighted(self.share, softplus) - algebra.weighted(self.share * self.outcomes.aim, linears)


class Binomial(RowFamily):
    link = links.LOGIT
    loss_name = "log loss"
    needs = "yes or no"
    kernel_helpers = (cell_loss,)

    @staticmethod
    def row_loss(y: Any, linear: Any, parameter: float) -> tuple[Any, Any, Any]:
        loss, gradient, curvature, _ = cell_loss(y, 1 - y, linear)
        return loss, gradient, curvature

    def row_losses(self, y: Floats, linear: Floats) -> tuple[Floats, Floats, Floats]:
        """By the C library, so that verifying a card shares no arithmetic with finding it."""
        odds = np.exp(-np.abs(linear))
        likelier = 1 / (1 + odds)
        rarer = odds * likelier
        against = np.where(linear > 0, 1 - y, -y)  # the share of the rarer class, with the sign of η
        gradient = against - np.where(linear > 0, rarer, -rarer)
        return np.log1p(odds) + linear * against, gradient, likelier * rarer

    def likelihood(self, outcomes: Outcomes) -> Likelihood:
        return Logistic(self, outcomes)

    def target(self, outcomes: Outcomes, linear: Floats) -> Floats:
        return np.asarray(np.exp(-np.logaddexp(0, -linear)))

    def saturated_loss(self, outcomes: Outcomes) -> float:
        return 0.0

    def is_possible(self, y: Floats) -> Mask:
        return np.asarray((y == 0) | (y == 1))

    def measure(self, rows: Ranked) -> Metrics:
        loss, rate = self.loss(rows.outcomes, rows.linear), round(rows.outcomes.mean(rows.outcomes.y), 12)
        brier = rows.outcomes.mean((rows.predicted - rows.outcomes.y) ** 2)
        return {
            "rmse": math.sqrt(brier),
            "deviance": 2 * loss,
            "log_loss": loss,
            "brier": brier,
            "observed_expected": self.observed_over_expected(rows),
            "calibration_intercept": self.intercept(rows.outcomes, rows.linear) if 0 < rate < 1 else None,
            "cal": self.calibration_error(rows),
            "calibration_slope": self.measured_slope(rows) if 0 < rate < 1 else None,
        }
