"""The built-in exact search. `docs/mathematics.md` gives its bounds."""

import math
import threading
from collections.abc import Callable

from riskdsl._ir.problem import Answer, Effort, Problem
from riskdsl._ir.watch import Watch
from riskdsl._jit import compile_time_excused
from riskdsl._search.heuristic import Heuristic
from riskdsl._search.pool import Pool
from riskdsl._search.walk import Walk, seconds_per_set

# The share of the time that goes to swaps while the walk is still far from its end.
_SWAP_SHARE = 0.6
# Asked when the heuristic finds no card. Gives points to try, or whether a card may exist at all.
Rescue = Callable[[], list[int] | bool]


def expected_seconds(problem: Problem) -> float:
    """Roughly how long one thread takes to go through every set of terms."""
    count = sum(0 in domain and len(domain) > 1 for domain in problem.domains)
    free = min(count, problem.most_terms - sum(0 not in domain for domain in problem.domains))
    sets = min(sum(math.comb(count, size) for size in range(free + 1)), 10**100)
    return sets * seconds_per_set(len(problem.weight), by_bits=not len(problem.amounts))


def first_cards(pool: Pool, heuristic: Heuristic) -> None:
    """The part of the heuristic that does not depend on the clock."""
    is_long = expected_seconds(pool.problem) > 1
    heuristic.grow(width=12 if is_long else 3)
    idle = 0
    while idle < (4 if is_long else 1):
        before = pool.cards
        idle = idle + 1 if heuristic.swap() is False or before == pool.cards else 0


def guess(pool: Pool, watch: Watch) -> None:
    """Fills the pool by the heuristic alone."""
    watch.stage = "looking for a first card"
    with compile_time_excused(watch):
        watch.attend([lambda: first_cards(pool, Heuristic(pool))], pool.stop)
    pool.task.stop[0] = 0
    watch.best = pool.best.objective if pool.best else None


def search(problem: Problem, effort: Effort, watch: Watch, rescue: Rescue = lambda: True) -> Answer:
    if not all(problem.domains):
        return Answer((), math.inf)
    run = _Run(Pool(problem, effort.cards), effort, watch, rescue)
    with compile_time_excused(watch):
        watch.attend([run.lead, *[run.follow] * (effort.threads - 1)], run.pool.stop)
    return Answer(run.pool.cards, run.bound, run.walk.searched if run.walk else 0.0)


class _Run:
    def __init__(self, pool: Pool, effort: Effort, watch: Watch, rescue: Rescue) -> None:
        self.pool, self.effort, self.watch, self._rescue = pool, effort, watch, rescue
        self._is_impossible = False
        self.walk: Walk | None = None
        self._demanded = math.inf
        self._begun = threading.Event()
        pool.enough = effort.any_card
        pool.on_change = self._report

    @property
    def bound(self) -> float | None:
        if self.walk is None:
            return math.inf if self._is_impossible else None
        return min(self.walk.bound, self._demanded, *(card.objective for card in self.pool.cards[:1]))

    def _report(self) -> None:
        self.watch.best = next((card.objective for card in self.pool.cards), None)
        self.watch.bound = bound if (bound := self.bound) != math.inf else None

    def lead(self) -> None:
        pool, watch = self.pool, self.watch
        try:
            watch.stage = "looking for a first card"
            heuristic = Heuristic(pool)
            first_cards(pool, heuristic)
            points = bool(pool.cards) or pool.stopped or self._rescue()
            if not isinstance(points, bool):
                pool.offer(points, polish=True)
            self._is_impossible = points is False
            if self._is_impossible or (pool.enough and pool.cards):
                return
            if self.effort.gap and len(pool.cards) == pool.room:
                # A bar that is fixed now gives the same card however the threads run.
                last = pool.cards[-1].objective
                self._demanded = last - self.effort.gap * abs(last)
                pool.demand(self._demanded)
            watch.stage = "searching"
            self.walk = walk = Walk(pool, heuristic.strengths())
        finally:
            self._begun.set()
        swapping, started, spent = not self.effort.gap, watch.seconds, 0.0
        while True:
            self._report()
            now = watch.seconds
            is_hopeless = now - started > 0.2 and walk.searched * watch.left < 0.01 * (now - started)
            if (
                swapping
                and walk.bound < math.inf
                and spent < (_SWAP_SHARE if is_hopeless else 0.05) * (now - started - 0.2)
            ):
                swapping = heuristic.swap()
                spent += watch.seconds - now
            elif not walk.step():
                return

    def follow(self) -> None:
        self._begun.wait()
        while self.walk and self.walk.step():
            pass
