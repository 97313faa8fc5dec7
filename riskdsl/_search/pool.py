"""The best cards so far, each on its own set of terms. Threads share it."""

import math
import threading
from collections.abc import Callable, Iterable
from typing import Any

import numpy as np

from riskdsl._ir.arrays import Floats, Ints
from riskdsl._ir.problem import Card, Problem
from riskdsl._search import ranking, sets
from riskdsl._search.prices import may_meet_limits
from riskdsl._search.ranking import OBJECTIVE, POINTS, QUANTA, RANK
from riskdsl._search.rules import best_rule
from riskdsl._search.scores import best_score
from riskdsl._search.structure import may_hold
from riskdsl._search.table import Table, tabulate
from riskdsl._search.task import Task, task_of

UNLIMITED = 2**62


def as_support(terms: Iterable[int]) -> Ints:
    return np.array(sorted(terms), dtype=np.int64)


class Pool:
    def __init__(self, problem: Problem, room: int = 1) -> None:
        self.problem, self.task, self.room = problem, task_of(problem), room
        self.forced = tuple(term for term, domain in enumerate(problem.domains) if 0 not in domain)
        self.optional = [term for term, domain in enumerate(problem.domains) if 0 in domain and len(domain) > 1]
        self.enough = False
        self.on_change: Callable[[], None] = lambda: None
        self._entries: list[tuple[tuple[Any, ...], Card]] = []
        self._bar: tuple[float, ...] = (math.inf, 0, 0, 0)
        self._lock = threading.Lock()

    @property
    def cards(self) -> tuple[Card, ...]:
        return tuple(card for _, card in self._entries)

    @property
    def best(self) -> Card | None:
        return next(iter(self.cards), None)

    @property
    def stopped(self) -> bool:
        return bool(self.task.stop[0])

    def stop(self) -> None:
        self.task.stop[0] = 1

    def demand(self, objective: float) -> None:
        """From now on, only cards below this objective are sought."""
        self._bar = min(self._bar, (math.floor(objective / self.task.goal.quantum), 0, 0, 0))

    def bar(self, terms: int = 0) -> Floats:
        """The rank to reach, in the form of a card."""
        return np.array([*self._bar, math.inf, *[0.0] * (POINTS - RANK - 1 + terms)])

    def ceiling(self, size: int) -> float:
        return ranking.ceiling_for(self.task.goal, self.bar(), float(size), float(size))

    def solve(self, support: Ints, zeros: bool = False, budget: int = UNLIMITED, task: Task | None = None,
              table: Table | None = None) -> Floats:  # fmt: skip
        """Looks for a card on these terms that reaches the bar, and keeps it."""
        task, card = task or self.task, self.bar(len(support))
        if may_hold(task.choices, support, np.full(len(support), np.nan), zeros):
            table = table or tabulate(task.rows, support)
            if self.problem.is_rule:
                best_rule(task, table, support, zeros, budget, card)
            elif may_meet_limits(task.goal, table.sums):
                best_score(task, table, support, zeros, budget, card)
            self.add(support, card)
        return card

    def offer(self, points: Iterable[int], polish: bool = False) -> Card | None:
        """Keeps the best card with these points, if there is one, and perhaps a better one near it."""
        values = np.array(list(points), dtype=np.float64)
        if any(value not in domain for value, domain in zip(values, self.problem.domains, strict=True)):
            return None
        support = np.flatnonzero(values)
        table = tabulate(self.task.rows, support)
        if polish:
            self.add(support, sets.polished(self.task, table, support, values[None, support].copy()))
        return self.add(support, sets.completed(self.task, table, support, values[support]))

    def add(self, support: Ints, found: Floats) -> Card | None:
        if found[OBJECTIVE] == math.inf or found[QUANTA] == math.inf:
            return None
        points = np.zeros(len(self.problem.terms), dtype=np.int64)
        points[support] = found[POINTS:]
        used = np.flatnonzero(points)
        key = (tuple(found[:RANK].tolist()), tuple(used.tolist()), tuple((-points[used]).tolist()))
        scale = self.problem.scale or float(1 / found[ranking.SLOPE])
        intercept, cut = float(found[ranking.INTERCEPT]) + 0.0, float(found[ranking.CUT])
        if not len(used) and self.problem.scale is None:  # without points, any scale will do
            intercept, scale = intercept / scale, 1.0
            cut = (
                cut if self.problem.free_cut else self.problem.decision_logit + self.problem.decision_margin - intercept
            )
        card = Card(tuple(points.tolist()), intercept, scale, cut, float(found[OBJECTIVE]))
        with self._lock:
            by_terms: dict[tuple[int, ...], tuple[tuple[Any, ...], Card]] = {}
            for entry in sorted([*self._entries, (key, card)], key=lambda each: each[0]):
                by_terms.setdefault(entry[0][1], entry)
            self._entries = list(by_terms.values())[: self.room]
            if len(self._entries) == self.room:
                self._bar = min(self._bar, self._entries[-1][0][0])
        self.on_change()
        if self.enough:
            self.stop()
        return card
