"""Finds good cards early: a beam search that adds terms, then swaps from the best sets so far.

Sets are ranked by the loss of real coefficients, and by their best card where that is known.
"""

import math
from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np

from riskdsl._ir.arrays import Floats, Ints
from riskdsl._search import sets
from riskdsl._search.pool import Pool, as_support
from riskdsl._search.ranking import OBJECTIVE
from riskdsl._search.scores import LEADING
from riskdsl._search.table import Table, tabulate

_ADDITIONS = 8
_SWAPS = 5
_LARGEST_CARD = 30
# The work that one set's points may take, in cells visited.
_WORK = 3_000_000


@dataclass(eq=False)
class _Candidate:
    support: Ints
    theta: Floats
    loss: float
    excess: float
    merit: float = math.inf
    tried: bool = False
    expanded: bool = False


class Heuristic:
    def __init__(self, pool: Pool) -> None:
        self.pool, problem, task = pool, pool.problem, pool.task
        self._known: dict[tuple[int, ...], _Candidate] = {}
        self._most = min(problem.most_terms, len(pool.forced) + _LARGEST_CARD)
        self._rises = np.array([max(domain) > 0 for domain in problem.domains])
        self._falls = np.array([min(domain) < 0 for domain in problem.domains])
        about_terms = ~task.choices.factors[:, :, 0].any(axis=1)
        self._factors, self._limits = task.choices.factors[about_terms], task.choices.limits[about_terms]
        goal = task.goal
        # Where the loss alone does not rank cards, the bounds say little and a local search helps.
        self._is_rugged = bool(problem.is_rule or len(goal.yes_limits) or len(goal.score_limits))
        self._turn = 0
        free_scale = goal._replace(least_slope=1e-9, most_slope=10.0, least_intercept=-1e3, most_intercept=1e3)
        self._guide = task._replace(goal=free_scale) if problem.is_rule else task

    def grow(self, width: int) -> None:
        beam = [self._candidate(self.pool.forced, None)]
        self._try(beam[0])
        idle = 0
        while beam and len(beam[0].support) < self._most and not self.pool.stopped and idle < 4:
            before = self.pool.cards
            children = self._ranked(child for each in beam for child in self._additions(each, _ADDITIONS))
            last = not children or len(children[0].support) == self._most
            for child in children[: width if last or self._is_rugged or self.pool.room > 1 else 2]:
                self._try(child)
            by_merit = sorted((each for each in children if each.merit < math.inf), key=lambda each: each.merit)
            beam = list(dict.fromkeys([*by_merit[: width // 2], *children]))[:width]
            idle = idle + 1 if before and before == self.pool.cards else 0

    def swap(self) -> bool:
        """Tries the neighbours of one more set. False if there is none left."""
        self._turn += 1
        size = max((sum(map(bool, card.points)) for card in self.pool.cards), default=self._most)
        fresh = [each for each in self._known.values() if not each.expanded and len(each.support) >= size - 1]
        if not fresh or self.pool.stopped:
            return False
        penalty = 0.0 if self.pool.problem.is_rule else self.pool.problem.penalty
        centre = min(
            fresh,
            key=lambda each: (
                each.excess,
                each.merit if self._turn % 2 else 0,
                each.loss + penalty * len(each.support),
            ),
        )
        centre.expanded = True
        neighbours = [centre, *(self._additions(centre, _SWAPS) if len(centre.support) < self._most else [])]
        for term in sorted(set(centre.support.tolist()) - set(self.pool.forced)):
            smaller = self._candidate(centre.support[centre.support != term].tolist(), centre)
            neighbours += [smaller, *self._additions(smaller, _SWAPS + 1)]
        for each in self._ranked(neighbours):
            self._try(each)
        return True

    def strengths(self) -> Floats:
        """How much each term helps alone."""
        start = self._candidate(self.pool.forced, None)
        return np.abs(sets.promise(self._guide, start.support, start.theta))

    def _ranked(self, candidates: Iterable[_Candidate]) -> list[_Candidate]:
        """The best first, and only one of sets that fit alike, such as `male` and `female`."""
        ranked = sorted(dict.fromkeys(candidates), key=lambda each: (each.excess, each.loss))
        return list({(each.excess, round(each.loss, 11)): each for each in reversed(ranked)}.values())[::-1]

    def _totals(self, support: Ints) -> tuple[Floats, Floats]:
        """The left side of each limit on terms, and what each further term would add to it."""
        feature_of = self.pool.problem.feature_of
        first = support[np.unique(feature_of[support], return_index=True)[1]]
        totals = self._factors[:, support, 1].sum(axis=1) + self._factors[:, first, 2].sum(axis=1)
        is_new = np.bincount(feature_of[support], minlength=feature_of.max() + 1)[feature_of] == 0
        return totals, self._factors[:, :, 1] + self._factors[:, :, 2] * is_new

    def _candidate(self, terms: Iterable[int], near: _Candidate | None) -> _Candidate:
        support = as_support(terms)
        key = tuple(support.tolist())
        if key not in self._known:
            theta = np.zeros(LEADING + len(support))
            if near and len(near.support) < len(support):
                theta[0] = near.theta[0]
                theta[LEADING + np.searchsorted(support, near.support)] = near.theta[LEADING:]
            loss = sets.relaxed(self._guide, tabulate(self._guide.rows, support), support, theta, math.inf, 1e-5)[1]
            excess = np.maximum(self._totals(support)[0] - self._limits, 0).sum()
            self._known[key] = _Candidate(support, theta, loss, round(float(excess), 6))
        return self._known[key]

    def _additions(self, parent: _Candidate, count: int) -> list[_Candidate]:
        gains = sets.promise(self._guide, parent.support, parent.theta)
        gains = np.where(np.where(gains > 0, self._rises, self._falls), np.abs(gains), -np.abs(gains))
        totals, steps = self._totals(parent.support)
        excess = np.maximum((totals - self._limits)[:, None] + steps, 0).sum(axis=0).round(6)
        present, chosen = parent.support.tolist(), []
        for term in np.lexsort((-gains, excess)).tolist():
            if term not in present and (self._rises[term] or self._falls[term]) and not self.pool.stopped:
                chosen.append(self._candidate([*present, term], parent))
                if len(chosen) == count:
                    break
        return chosen

    def _try(self, candidate: _Candidate) -> None:
        pool, support = self.pool, candidate.support
        hopeless = not pool.problem.is_rule and candidate.loss * (1 - 1e-4) > pool.ceiling(len(support))
        if candidate.tried or candidate.excess or hopeless:
            return
        candidate.tried, table = True, tabulate(pool.task.rows, support)
        if self._is_rugged and len(support):
            card = sets.polished(pool.task, table, support, self._roundings(candidate))
            pool.add(support, card)
            candidate.merit = float(card[OBJECTIVE])
        candidate.merit = min(candidate.merit, self._solve(support, table))

    def _solve(self, support: Ints, table: Table) -> float:
        budget = max(20 * len(support) + 5, _WORK // (table.x.shape[1] + 100) // (10 if self._is_rugged else 1))
        return float(self.pool.solve(support, True, budget, table=table)[OBJECTIVE])

    def _roundings(self, candidate: _Candidate) -> Floats:
        """The real coefficients at several scales, each moved to the nearest points allowed."""
        real = candidate.theta[LEADING:]
        domains = [np.array(self.pool.problem.domains[term]) for term in candidate.support]
        reach = max(np.abs(domain).max() for domain in domains) / (np.abs(real).max() + 1e-12)
        scaled = np.outer([self.pool.problem.scale or reach, *(reach * np.linspace(0.2, 1.4, 13))], real)
        nearest = [
            domain[np.abs(each[:, None] - domain).argmin(axis=1)]
            for domain, each in zip(domains, scaled.T, strict=True)
        ]
        return np.ascontiguousarray(np.array(nearest, dtype=np.float64).T)
