"""The distinct rows of a problem, whatever their outcome, and the logistic loss on them."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from riskdsl._convex.ranges import Ranges
from riskdsl._families.binomial import Binomial
from riskdsl._ir.arrays import Floats, Ints
from riskdsl._ir.problem import Problem

_FAMILY = Binomial()


@dataclass(frozen=True, eq=False)
class Cells:
    """Coefficients are those of the terms and then the offset, all in log odds."""

    problem: Problem
    x: Floats  # by cell and term
    of_row: Ints

    @staticmethod
    def of(problem: Problem) -> "Cells":
        values = problem.values(range(len(problem.terms))).T
        x, of_row = np.unique(values, axis=0, return_inverse=True)
        return Cells(problem, x, of_row.reshape(-1))

    def sum(self, by_subgroup: Floats) -> Floats:
        """Each cell's weight, with each row's multiplied by its subgroup's factor."""
        weighted = by_subgroup[self.problem.subgroup] * self.problem.weight
        return np.bincount(self.of_row, weighted, len(self.x)).astype(np.float64)

    @cached_property
    def shares(self) -> tuple[Floats, Floats]:
        """Each cell's positive and negative share of all weight."""
        share, aim = self.problem.weight / self.problem.weight.sum(), self.problem.outcomes.aim
        positive, negative = (np.bincount(self.of_row, share * side).astype(np.float64) for side in (aim, 1 - aim))
        return positive, negative

    def score_range(self, ranges: Ranges) -> tuple[Floats, Floats]:
        """The least and the most that each cell can score, given the points' ranges and the card's size."""
        domains, most = ranges.domains, max(ranges.most_terms, 0)
        ends = [self.x * [pick(domain, default=0) for domain in domains] for pick in (min, max)]
        forced = np.array([0 not in domain for domain in domains])
        free = max(most - int(forced.sum()), 0)
        low, high = np.minimum(*ends), np.maximum(*ends)
        return (
            low[:, forced].sum(axis=1) + np.sort(low[:, ~forced], axis=1)[:, :free].sum(axis=1),
            high[:, forced].sum(axis=1) - np.sort(-high[:, ~forced], axis=1)[:, :free].sum(axis=1),
        )

    def linear(self, coefficients: Floats) -> Floats:
        return self.x @ coefficients[:-1] + float(coefficients[-1])

    def losses(self, linear: Floats) -> tuple[Floats, Floats]:
        """Each cell's share of the mean loss at these log odds, and its derivative."""
        share, rate = self._share_and_rate
        loss, gradient, _ = _FAMILY.row_losses(rate, linear)
        return share * loss, share * gradient

    def curvatures(self, linear: Floats) -> Floats:
        """The second derivative of `losses`."""
        share, rate = self._share_and_rate
        return share * _FAMILY.row_losses(rate, linear)[2]

    @cached_property
    def _share_and_rate(self) -> tuple[Floats, Floats]:
        positive, negative = self.shares
        return positive + negative, positive / (positive + negative)
