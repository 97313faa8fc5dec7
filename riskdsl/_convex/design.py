"""A risk score's loss as a function of real coefficients: the terms', and then the nuisance parameters."""

from functools import cached_property

import numpy as np

from riskdsl._convex.ranges import Ranges
from riskdsl._families import family_for
from riskdsl._families.newton import ROUNDING
from riskdsl._ir.arrays import Floats
from riskdsl._ir.problem import Problem

# A free nuisance parameter lies within this of what the scores span, or a risk would be 0 to the last digit.
_FAR_BEYOND = 80.0


class Design:
    def __init__(self, problem: Problem) -> None:
        assert problem.family, "a decision rule has no likelihood"
        self.problem, self.family = problem, family_for(problem.family)
        self.likelihood = self.family.likelihood(problem.outcomes)

    @cached_property
    def x(self) -> Floats:
        """By coefficient and entry."""
        return self.likelihood.columns(self.problem.values(range(len(self.problem.terms))))

    @cached_property
    def largest_values(self) -> Floats:
        """The largest size of what each coefficient multiplies."""
        return np.asarray(np.maximum(self.x.max(axis=1), -self.x.min(axis=1)))

    def box(self, ranges: Ranges | None = None) -> tuple[Floats, Floats]:
        """The least and the greatest coefficients."""
        low, high = (ranges or Ranges.of(self.problem)).box(self.problem.scale)
        if self.problem.has_intercept:
            return low, high
        span = 2 * self.largest_values[: len(low) - 1] @ np.maximum(-low, high)[:-1] + _FAR_BEYOND
        free = np.full(len(self.likelihood.nuisance), span)
        return np.append(low[:-1], -free), np.append(high[:-1], free)

    def start(self) -> Floats:
        return np.append(np.zeros(len(self.problem.terms)), self.likelihood.nuisance_start)

    def rounding(self, low: Floats, high: Floats) -> float:
        """What rounding may add to a plane, anywhere in this box."""
        return float(ROUNDING * (1 + self.largest_values @ np.maximum(-low, high)))
