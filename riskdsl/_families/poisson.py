"""Counts: the loss is μ - yη, with the mean μ = exp(η)."""

from dataclasses import replace
from typing import Any

import numpy as np

from riskdsl._families import links
from riskdsl._families.family import LogLinkFamily
from riskdsl._ir.arrays import Floats, Mask
from riskdsl._ir.outcomes import Outcomes
from riskdsl._series import held_exp


class Poisson(LogLinkFamily):
    link = links.LOG
    loss_name = "Poisson loss"
    needs = "0 or more"
    power = 1.0

    @staticmethod
    def row_loss(y: Any, linear: Any, parameter: float) -> tuple[Any, Any, Any]:
        mean = held_exp(linear)
        return mean - y * linear, mean - y, mean

    def saturated_loss(self, outcomes: Outcomes) -> float:
        y = outcomes.y
        return outcomes.mean(y - y * np.log(np.where(y > 0, y, 1)))

    def is_possible(self, y: Floats) -> Mask:
        return y >= 0

    def dispersion(self, outcomes: Outcomes, linear: Floats) -> None:
        return None

    def in_rows(self, outcomes: Outcomes) -> Outcomes:
        """A rate with a prior weight is a count with that exposure, since no dispersion takes up the weights' unit."""
        if (weight := outcomes.weight).min() == weight.max() == 1:
            return outcomes
        exposure = weight if outcomes.exposure is None else weight * outcomes.exposure
        return replace(outcomes, y=weight * outcomes.y, weight=np.ones(len(weight)), exposure=exposure)
