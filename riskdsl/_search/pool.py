"""The best cards so far, each on its own set of terms. Threads share it."""

import math
import threading
from collections.abc import Callable, Iterable
from functools import cached_property
from typing import NamedTuple

import numpy as np

from riskdsl._ir.arrays import Floats, Ints
from riskdsl._ir.problem import Card, Problem
from riskdsl._search import decisions
from riskdsl._search.complete import complete_by_planes
from riskdsl._search.limits import Limits
from riskdsl._search.polish import completer, polished
from riskdsl._search.prices import may_meet_limits
from riskdsl._search.profiles import NO_PROFILE, Profiles
from riskdsl._search.ranking import Draft, Rank, ceiling_for, no_card, rank_of
from riskdsl._search.rules import best_rule
from riskdsl._search.scores import best_score
from riskdsl._search.sets import UNLIMITED
from riskdsl._search.structure import Chosen, may_hold
from riskdsl._search.table import Table, tabulate
from riskdsl._search.task import POSITIVE, Task, task_of

# With fewer sets than this, sifting them by their decisions saves little.
_MANY_SETS = 2_000
_NO_START = np.zeros(0)


def as_support(terms: Iterable[int]) -> Ints:
    return np.array(sorted(terms), dtype=np.int64)


class _Place(NamedTuple):
    """In the one order of cards."""

    rank: Rank
    terms: tuple[int, ...]
    negated_points: tuple[int, ...]


class Pool:
    """Once it holds `room` cards, the last of them is the incumbent, which any further card must beat."""

    def __init__(self, problem: Problem, room: int = 1) -> None:
        self.problem, self.task, self.room = problem, task_of(problem), room
        self.forced = tuple(term for term, domain in enumerate(problem.domains) if 0 not in domain)
        self.optional = [term for term, domain in enumerate(problem.domains) if 0 in domain and len(domain) > 1]
        # Rules and the logistic loss are worked out on tables. Any other loss has a baseline, and is profiled.
        self.profiles = None if problem.has_intercept else Profiles(problem, self.task)
        self.stops_at_first_card = False
        self.on_change: Callable[[], None] = lambda: None
        self._entries: list[tuple[_Place, Card]] = []
        self._rank_to_beat: Rank = (math.inf, 0, 0, 0)
        self._ceilings: dict[tuple[Rank, int], float] = {}
        self._lock = threading.Lock()

    @cached_property
    def limits(self) -> Limits:
        return Limits.of(self.problem)

    @property
    def cards(self) -> tuple[Card, ...]:
        return tuple(card for _, card in self._entries)

    @property
    def best(self) -> Card | None:
        return next(iter(self.cards), None)

    @property
    def sizes(self) -> range:
        """The numbers of terms that a card may have."""
        return range(len(self.forced), min(self.problem.most_terms, len(self.forced) + len(self.optional)) + 1)

    @cached_property
    def set_count(self) -> int:
        return sum(math.comb(len(self.optional), size - len(self.forced)) for size in self.sizes)

    @property
    def chosen_count(self) -> int:
        """The best card's terms, beside those that are forced."""
        return sum(map(bool, self.best.points)) - len(self.forced) if self.best else 0

    @property
    def stopped(self) -> bool:
        return bool(self.task.stop[0])

    def stop(self) -> None:
        self.task.stop[0] = 1

    def demand(self, objective: float) -> None:
        """From now on, only cards below this objective are sought."""
        self._rank_to_beat = min(self._rank_to_beat, (math.floor(objective / self.task.goal.quantum), 0, 0, 0))

    def _incumbent(self, terms: int = 0) -> Draft:
        """The rank to beat."""
        draft = no_card(terms)
        card = draft.summary[0]
        card.quanta, card.mistakes, card.terms, card.magnitude = self._rank_to_beat
        return draft

    def ceiling(self, size: int) -> float:
        """The loss that a card of this size must stay under."""
        if (key := (self._rank_to_beat, size)) not in self._ceilings:
            self._ceilings[key] = ceiling_for(self.task.goal, self._incumbent(), float(size), float(size))
        return self._ceilings[key]

    def solve(
        self,
        support: Ints,
        with_zeros: bool = False,
        budget: int = UNLIMITED,
        task: Task | None = None,
        table: Table | None = None,
        start: Floats = _NO_START,
    ) -> Draft:
        """Looks for a card on these terms that rivals the incumbent, and keeps it."""
        rows, choices, goal, stop = task or self.task
        card = self._incumbent(len(support))
        if not may_hold(choices, Chosen(support, np.full(len(support), np.nan), with_zeros)):
            return card
        if self.profiles:
            with self.profiles.on(support, len(support) + 1) as profile:
                sums = np.zeros((rows.channels.shape[1], len(support)))
                sums[POSITIVE] = (spread := profile.x.var(axis=0)) / (1 + spread.sum())  # it orders the branching
                best_score(
                    goal,
                    choices,
                    Table(np.eye(len(support)), sums),
                    profile,
                    support,
                    start,
                    with_zeros,
                    budget,
                    card,
                    stop,
                )
        elif self.problem.is_rule:
            best_rule(goal, choices, table or tabulate(rows, support), support, with_zeros, budget, card, stop)
        elif may_meet_limits(goal, (table := table or tabulate(rows, support)).sums):
            best_score(goal, choices, table, NO_PROFILE, support, start, with_zeros, budget, card, stop)
        self.add(support, card)
        return card

    def solve_each(self, supports: Ints) -> None:
        """These sets of one size, which it may overwrite."""
        if self.set_count >= _MANY_SETS and decisions.suits(self.problem, supports):
            supports = supports[: decisions.sift_by_decisions(self.task, supports, self.ceiling(supports.shape[1]))]
        for support in supports:
            if not self.stopped:
                self.solve(support)

    def offer(self, points: Iterable[int], polish: bool = False) -> Card | None:
        """Keeps the best card with these points, if there is one. `polish` also seeks a better one near it."""
        values = np.array(list(points), dtype=np.float64)
        if not self.problem.allows(values.tolist()):
            return None
        support = np.flatnonzero(values)
        draft, (rows, choices, goal, stop) = no_card(len(support)), self.task
        if self.profiles:
            if may_hold(choices, Chosen(support, values[support], True)):
                with self.profiles.on(support) as profile:
                    complete_by_planes(goal, profile, values[support], 0.0, math.inf, draft, stop)
            return self.add(support, draft)
        table = tabulate(rows, support)
        completer(self.task, table, support, draft)(values[support])
        card = self.add(support, draft)
        if polish:
            self.add(support, polished(self.task, table, support, values[None, support]))
        return card

    def add(self, support: Ints, found: Draft) -> Card | None:
        if found.summary[0].objective == math.inf:
            return None
        card = self._as_card(support, found)
        used = tuple(term for term, points in enumerate(card.points) if points)
        place = _Place(rank_of(found.summary[0]), used, tuple(-card.points[term] for term in used))
        with self._lock:
            by_terms: dict[tuple[int, ...], tuple[_Place, Card]] = {}
            for entry in sorted([*self._entries, (place, card)], key=lambda pair: pair[0]):
                by_terms.setdefault(entry[0].terms, entry)
            self._entries = list(by_terms.values())[: self.room]
            if len(self._entries) == self.room:
                self._rank_to_beat = min(self._rank_to_beat, self._entries[-1][0].rank)
        self.on_change()
        if self.stops_at_first_card:
            self.stop()
        return card

    def _as_card(self, support: Ints, found: Draft) -> Card:
        problem, points = self.problem, np.zeros(len(self.problem.terms), dtype=np.int64)
        points[support] = found.points
        card = found.summary[0]
        scale, intercept, cut = problem.scale or float(1 / card.slope), float(card.intercept) + 0.0, float(card.cut)
        if not points.any() and problem.scale is None:  # without points, any scale will do
            intercept, scale = intercept / scale, 1.0
            cut = cut if problem.free_cut else problem.decision_logit + problem.decision_margin - intercept
        return Card(tuple(points.tolist()), intercept, scale, cut, float(card.objective))
