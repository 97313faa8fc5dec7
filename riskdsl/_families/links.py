"""Links: how the linear predictor η becomes a prediction."""

import math
from collections.abc import Callable
from dataclasses import dataclass

from riskdsl._ir.card_scale import SCORE
from riskdsl._ir.expr import Expr, constant
from riskdsl._series import EXPONENT_LIMIT


@dataclass(frozen=True)
class Link:
    """`inverse` takes η and gives the prediction."""

    of_mean: Callable[[float], float]
    inverse: Callable[[Expr], Expr]
    reach: float | None  # η is held this near to 0
    sum_is: str  # what a GAM's effects add up to
    effects_are_in: str

    def prediction(self, intercept: float, scale: float) -> Expr:
        """From `SCORE`. It is an expression, so that `predict` and every export work it out alike."""
        total = Expr("+", (SCORE, constant(intercept)))
        if self.reach is not None:  # before the division, which could overflow
            limit = self.reach * scale
            total = Expr("max", (Expr("min", (total, constant(limit))), constant(-limit)))
        return self.inverse(total if scale == 1 else Expr("/", (total, constant(scale))))


def _logistic(linear: Expr) -> Expr:
    odds_against = Expr("exp", (Expr("neg", (linear,)),))
    return Expr("/", (constant(1), Expr("+", (constant(1), odds_against))))


def _by_cumulative_hazard(linear: Expr) -> Expr:
    return Expr("-", (constant(1), Expr("exp", (Expr("neg", (Expr("exp", (linear,)),)),))))


# Beyond this log of the cumulative hazard, the risk is 0 or 1 to the last digit.
HAZARD_REACH = 40.0
CLOGLOG = Link(
    lambda risk: math.log(-math.log1p(-risk)),
    _by_cumulative_hazard,
    HAZARD_REACH,
    "the logarithm of the cumulative hazard H at the last horizon, and the risk is 1 - exp(-H)",
    "log hazard ratios",
)
IDENTITY = Link(lambda mean: mean, lambda linear: linear, None, "the prediction", "the outcome's units")
LOGIT = Link(lambda risk: math.log(risk / (1 - risk)), _logistic, EXPONENT_LIMIT, "the log odds", "log odds")
LOG = Link(
    math.log,
    lambda linear: Expr("exp", (linear,)),
    EXPONENT_LIMIT,
    "the logarithm of the prediction",
    "the outcome's logarithm",
)
