"""Finds good cards early: plain ones, then a beam search that adds terms, then swaps from the best sets so far.

Sets are ranked by the loss of their relaxation, and by their best card where that is known.
"""

import math
from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np

from riskdsl._ir.arrays import Floats, Ints
from riskdsl._ir.problem import SLOPE_RANGE
from riskdsl._search import sets
from riskdsl._search.attempts import NearestAttempt
from riskdsl._search.polish import polished
from riskdsl._search.pool import Pool, as_support
from riskdsl._search.scores import FIRST_OPEN, OFFSET
from riskdsl._search.structure import RUN, Chosen, excess, excess_with_each
from riskdsl._search.table import tabulate
from riskdsl._search.tolerances import EQUAL_FIT_DECIMALS, RANKING_SLACK, TINY

_ADDITIONS = 8
_SWAPS = 5
_LARGEST_CARD = 30
# The beam ends after this many sizes that gave no better card.
_MOST_IDLE_SIZES = 4
# The work that one set's points may take, and that all plain cards may, in cells visited.
_WORK = 3_000_000
# A rule is guided by a logistic fit, whose intercept may be anything within reason.
_ANY_INTERCEPT = 1e3
# As a share of the loss: more than rounding to whole points usually costs.
_DEAR = 0.005
# The largest coefficient is rounded to these shares of the most points allowed.
_STRETCHES = np.linspace(0.2, 1.4, 13)


@dataclass(eq=False)
class _Candidate:
    support: Ints
    theta: Floats
    loss: float
    excess: float  # over the linear rows' limits
    best_objective: float = math.inf
    statistics: Floats | None = None
    is_tried: bool = False
    is_expanded: bool = False


class Beam:
    def __init__(self, pool: Pool) -> None:
        self.pool, problem, task = pool, pool.problem, pool.task
        self.nearest = NearestAttempt(pool)
        self._known: dict[tuple[int, ...], _Candidate] = {}
        self._most = min(problem.most_terms, len(pool.forced) + _LARGEST_CARD)
        self._may_rise = np.array([max(domain) > 0 for domain in problem.domains])
        self._may_fall = np.array([min(domain) < 0 for domain in problem.domains])
        goal = task.goal
        # Where the loss alone does not rank cards, the bounds say little and a local search helps.
        self.is_rugged = problem.is_rule or problem.limits_predictions
        self._turn = 0
        any_line = goal._replace(
            least_slope=SLOPE_RANGE[0],
            most_slope=SLOPE_RANGE[1],
            least_intercept=-_ANY_INTERCEPT,
            most_intercept=_ANY_INTERCEPT,
        )
        self._guide = task._replace(goal=any_line) if problem.is_rule else task

    def offer_plain_cards(self) -> None:
        """The fewest terms that the linear rows ask for, with the smallest points; or else one more term.

        It takes little time, and goes on when the search is stopped, so that no limit is too short for such a card.
        """
        pool, domains = self.pool, self.pool.problem.domains
        smallest = [sorted(filter(None, domain), key=lambda value: (abs(value), -value)) for domain in domains]
        points = np.zeros(len(domains), dtype=np.int64)
        points[list(pool.forced)] = [smallest[term][0] for term in pool.forced]
        left = list(pool.optional)
        while left and (before := self._excess(np.flatnonzero(points))):
            with_each = excess_with_each(pool.task.choices, _all_open(np.flatnonzero(points)))
            if with_each[term := min(left, key=with_each.__getitem__)] >= before:
                break
            points[term] = smallest[term][0]
            left.remove(term)
        pool.offer(points.tolist(), polish=len(pool.forced) > _LARGEST_CARD)
        further = [(term, value) for term in left for value in smallest[term][:2]]
        for term, value in further[: _WORK // (len(pool.problem.weight) + 10 * len(domains))]:
            if not pool.cards:
                pool.offer([*points[:term].tolist(), value, *points[term + 1 :].tolist()])

    def grow(self, width: int) -> None:
        beam = [self._candidate(self.pool.forced, None)]
        self._try(beam[0])
        idle = 0
        while beam and len(beam[0].support) < self._most and not self.pool.stopped and idle < _MOST_IDLE_SIZES:
            before = self.pool.cards
            children = self._ranked(child for candidate in beam for child in self._additions(candidate, _ADDITIONS))
            is_last = not children or len(children[0].support) == self._most
            for child in children[: width if is_last or self.is_rugged or self.pool.room > 1 else 2]:
                self._try(child)
            with_cards = [candidate for candidate in children if candidate.best_objective < math.inf]
            with_cards.sort(key=lambda candidate: candidate.best_objective)
            beam = list(dict.fromkeys([*with_cards[: width // 2], *children]))[:width]
            idle = idle + 1 if before and before == self.pool.cards else 0

    def swap(self) -> bool:
        """Tries the neighbours of one more set. False if there is none left."""
        self._turn += 1
        size = max((sum(map(bool, card.points)) for card in self.pool.cards), default=self._most)
        fresh = [known for known in self._known.values() if not known.is_expanded and len(known.support) >= size - 1]
        if not fresh or self.pool.stopped:
            return False
        penalty = 0.0 if self.pool.problem.is_rule else self.pool.problem.penalty
        centre = min(
            fresh,
            key=lambda known: (
                known.excess,
                known.best_objective if self._turn % 2 else 0,
                known.loss + penalty * len(known.support),
            ),
        )
        centre.is_expanded = True
        neighbours = [centre, *(self._additions(centre, _SWAPS) if len(centre.support) < self._most else [])]
        for term in sorted(set(centre.support.tolist()) - set(self.pool.forced)):
            if not self.pool.stopped:
                smaller = self._candidate(centre.support[centre.support != term].tolist(), centre)
                neighbours += [smaller, *self._additions(smaller, _SWAPS + 1)]
        for candidate in self._ranked(neighbours):
            self._try(candidate)
        return True

    @property
    def limits_are_dear(self) -> bool:
        """Whether a score's best card is well above the best free fit on any set that was tried."""
        best, penalty = self.pool.best, self.pool.problem.penalty
        free = (
            candidate.loss + penalty * len(candidate.support)
            for candidate in self._known.values()
            if not candidate.excess
        )
        return best is None or best.objective > (1 + _DEAR) * min(free, default=0.0)

    def strengths(self) -> Floats:
        """How much each term helps alone."""
        return np.abs(self._statistics(self._candidate(self.pool.forced, None)))

    def _statistics(self, fit: _Candidate) -> Floats:
        if fit.statistics is None:
            fit.statistics = sets.score_statistics(self._guide.rows, fit.support, fit.theta, self._guide.stop)
        return fit.statistics

    def _ranked(self, candidates: Iterable[_Candidate]) -> list[_Candidate]:
        """The best first, and only one of sets that fit alike, such as `male` and `female`."""
        ranked = sorted(dict.fromkeys(candidates), key=lambda candidate: (candidate.excess, candidate.loss))
        alike = {
            (candidate.excess, round(candidate.loss, EQUAL_FIT_DECIMALS)): candidate for candidate in reversed(ranked)
        }
        return list(alike.values())[::-1]

    def _excess(self, support: Ints) -> float:
        return round(excess(self.pool.task.choices, _all_open(support), support, np.zeros(0, RUN)), 6)

    def _candidate(self, terms: Iterable[int], near: _Candidate | None) -> _Candidate:
        support = as_support(terms)
        key = tuple(support.tolist())
        if key not in self._known:
            theta = np.zeros(FIRST_OPEN + len(support))
            if near and len(near.support) < len(support):
                theta[OFFSET] = near.theta[OFFSET]
                theta[FIRST_OPEN + np.searchsorted(support, near.support)] = near.theta[FIRST_OPEN:]
            table = tabulate(self._guide.rows, support)
            _, loss = sets.relaxed(self._guide, table, support, theta, math.inf, RANKING_SLACK)
            self._known[key] = _Candidate(support, theta, loss, self._excess(support))
        return self._known[key]

    def _additions(self, parent: _Candidate, count: int) -> list[_Candidate]:
        if self.pool.stopped:
            return []
        statistics = self._statistics(parent)
        is_allowed = np.where(statistics > 0, self._may_rise, self._may_fall)
        promise = np.where(is_allowed, np.abs(statistics), -np.abs(statistics))
        excesses = excess_with_each(self.pool.task.choices, _all_open(parent.support)).round(6)
        present, chosen = parent.support.tolist(), list[_Candidate]()
        for term in np.lexsort((-promise, excesses)).tolist():
            if len(chosen) == count or self.pool.stopped:
                break
            if term not in present and (self._may_rise[term] or self._may_fall[term]):
                chosen.append(self._candidate([*present, term], parent))
        return chosen

    def _try(self, candidate: _Candidate) -> None:
        pool, support = self.pool, candidate.support
        least_loss = candidate.loss * (1 - 10 * RANKING_SLACK)
        is_hopeless = not pool.problem.is_rule and least_loss > pool.ceiling(len(support))
        if candidate.is_tried or candidate.excess or is_hopeless or pool.stopped:
            return
        candidate.is_tried = True
        table = tabulate(pool.task.rows, support)
        if self.is_rugged and len(support):
            roundings = self._roundings(candidate)
            card = polished(pool.task, table, support, roundings)
            pool.add(support, card)
            candidate.best_objective = float(card.summary[0].objective)
            self.nearest.consider(support, table, roundings)
        nodes = _WORK // (table.x.shape[1] + 100) // (10 if self.is_rugged else 1)
        found = pool.solve(support, True, max(20 * len(support) + 5, nodes), table=table)
        candidate.best_objective = min(candidate.best_objective, float(found.summary[0].objective))

    def _roundings(self, candidate: _Candidate) -> Floats:
        """The real coefficients at several scales, each moved to the nearest points allowed."""
        real = candidate.theta[FIRST_OPEN:]
        domains = [np.array(self.pool.problem.domains[term]) for term in candidate.support]
        reach = max(np.abs(domain).max() for domain in domains) / max(np.abs(real).max(), math.sqrt(TINY))
        scaled = np.outer([self.pool.problem.scale or reach, *(reach * _STRETCHES)], real)
        nearest = [
            domain[np.abs(points[:, None] - domain).argmin(axis=1)]
            for domain, points in zip(domains, scaled.T, strict=True)
        ]
        return np.ascontiguousarray(np.array(nearest, dtype=np.float64).T)


def _all_open(support: Ints) -> Chosen:
    return Chosen(support, np.full(len(support), np.nan), False)
