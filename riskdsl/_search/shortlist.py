"""The sets of terms on which a better card may lie, for an outside solver to find the points of.

A solver's relaxation barely feels a limit on size. The search's bounds do: where the fit with real coefficients on some
terms is no better than the best card, no card on them is. So the search is run with a pool that solves no set, and
only lists those that its bounds leave.
"""

import math
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from riskdsl._ir.arrays import Ints
from riskdsl._ir.problem import Problem
from riskdsl._search import decisions
from riskdsl._search.pool import Pool
from riskdsl._search.prices import table_bound
from riskdsl._search.ranking import Draft, no_card
from riskdsl._search.structure import Chosen, may_hold
from riskdsl._search.table import tabulate
from riskdsl._search.tree.fits import Fitter

# A solver takes some hundredths of a second for a set, so a longer list would not be gone through.
_MOST_SETS = 2_000


@dataclass(frozen=True, order=True)
class ListedSet:
    bound: float  # on the objective of a card that uses exactly these terms
    terms: tuple[int, ...]


class Shortlist(Pool):
    def __init__(self, problem: Problem) -> None:
        super().__init__(problem)
        self._seen: set[tuple[int, ...]] = set()
        self._listed: list[ListedSet] = []

    @property
    def sets(self) -> list[ListedSet]:
        """The most promising first."""
        best = self.best.objective if self.best else math.inf
        return sorted(listed for listed in self._listed if listed.bound < best)

    @cached_property
    def _fitter(self) -> Fitter:
        return Fitter(self)

    def _bound(self, support: Ints) -> float:
        """A rule's is the cost if each cell of its table could be answered freely."""
        ceiling, goal = self.ceiling(len(support)), self.task.goal
        if decisions.suits(self.problem, support[None]) and not decisions.sift_by_decisions(
            self.task, support[None].copy(), ceiling
        ):
            return math.inf
        if self.problem.is_rule:
            return table_bound(
                goal, tabulate(self.task.rows, support).sums, np.zeros(len(goal.positives_limits)), ceiling
            )
        columns = np.append(-1, support)
        return self._fitter.fit(columns, columns, np.zeros(len(columns)), ceiling)[0]

    def solve(self, support: Ints, with_zeros: bool = False, *effort: Any, **given: Any) -> Draft:
        """A heuristic, which asks `with_zeros`, is still served."""
        if with_zeros:
            return super().solve(support, with_zeros, *effort, **given)
        terms, size = tuple(support.tolist()), len(support)
        if terms not in self._seen and may_hold(self.task.choices, Chosen(support, np.full(size, np.nan), False)):
            self._seen.add(terms)
            if (bound := self._bound(support)) < self.ceiling(size):
                self._listed.append(ListedSet(bound + self.problem.penalty * size, terms))
            if len(self._listed) > _MOST_SETS:
                self.stop()
        return no_card(size)
