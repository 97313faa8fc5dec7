"""Fits a card with an outside solver: gives it what we know, keeps its cards, and holds it to the time limit."""

import math
import threading
from collections.abc import Callable, Sequence

import numpy as np

from riskdsl._convex.root import RootRelaxation
from riskdsl._diagnostics import Findings, mistake
from riskdsl._ir.problem import Problem, ToolRow
from riskdsl._ir.solving import Answer, Effort, is_proved
from riskdsl._ir.watch import Watch, wait_briefly
from riskdsl._jit import compile_time_excused
from riskdsl._search import guess
from riskdsl._search.pool import Pool
from riskdsl._search.run import shortlist
from riskdsl._search.shortlist import Shortlist
from riskdsl._search.walk import is_open
from riskdsl._solvers.job import Job, Part
from riskdsl._solvers.process import Worker, worker_for

# The work, in nodes, for the best points on the terms that a solver chose.
_TIE_BUDGET = 200_000
_MOST_LISTING_SECONDS = 60
# More sets than this are solved sooner as one model, on all their terms.
_MOST_PARTS = 100

Admits = Callable[[Sequence[float]], bool]


class _Conversation:
    def __init__(self, worker: Worker, pool: Pool, watch: Watch, relaxed_bound: float | None, admits: Admits) -> None:
        self.worker, self.pool, self.watch, self._admits = worker, pool, watch, admits
        self.doubted = False
        self.failure: str | None = None
        self._relaxed_bound = relaxed_bound
        self._claimed_bound: float | None = None
        self._over = threading.Event()
        self._killed = False
        self._report()

    @property
    def bound(self) -> float | None:
        """The solver's model may lack cards that are worse than the best, so its bound counts only up to that."""
        bounds = [self._relaxed_bound, None if self.doubted else self._claimed_bound]
        bound = max((found for found in bounds if found is not None), default=None)
        return min(bound, self.pool.best.objective) if bound is not None and self.pool.best else bound

    def _report(self) -> None:
        self.watch.best = self.pool.best.objective if self.pool.best else None
        self.watch.bound = bound if (bound := self.bound) != math.inf else None

    def hold(self, name: str, effort: Effort, parts: list[Part]) -> None:
        pool, watch = self.pool, self.watch
        try:
            with watch.paused(f"loading {name}"):
                failure = self.worker.wait_until_loaded()
            if not failure:
                self.worker.tell(Job(pool.problem, parts, effort, pool.best, watch.limit, watch.left))
                failure = self._listen()
            self.failure = None if self._killed else failure
        finally:
            self._over.set()

    def _listen(self) -> str | None:
        """What went wrong, if anything did."""
        while True:
            match self.worker.hear():
                case ("points", points, polish):
                    may_polish = polish and not self.pool.problem.each(ToolRow)
                    self.worker.tell(
                        self.pool.offer(points, may_polish) if self._admits(points) else None, self.pool.best
                    )
                case ("bound", bound):
                    self._claimed_bound = bound
                case ("doubt",):
                    self.doubted = True
                case ("failed", reason):
                    return str(reason)
                case ("done",):
                    return None
                case _:
                    return "its process ended without an answer"
            self._report()

    def end(self) -> None:
        if not self.watch.cancelled:
            wait_briefly(self._over)
        self._killed = True
        self.worker.kill()


def _shortlisted(pool: Shortlist, effort: Effort, watch: Watch) -> tuple[list[Part], float]:
    """The parts that are left for the solver, and a bound on every card."""
    with watch.inner(min(watch.left / 2, _MOST_LISTING_SECONDS)) as listing:
        unlisted = shortlist(pool, effort, listing)
    unlisted, sets = -math.inf if unlisted is None else unlisted, pool.sets
    floor = min([unlisted, *(listed.bound for listed in sets)])
    if not (pool.best and is_proved(pool.best.objective, unlisted)):
        return [Part(tuple(range(len(pool.problem.terms))))], floor
    if len(sets) > _MOST_PARTS:
        return [Part(tuple({term for listed in sets for term in listed.terms}), (), floor)], floor
    return [Part(listed.terms, listed.terms, listed.bound) for listed in sets], floor


def _guessed(pool: Pool, watch: Watch) -> tuple[list[Part], float]:
    """Where no set of terms can be ruled out first. The heuristics know nothing of a tool's rows."""
    (relaxing := RootRelaxation(pool.problem)).start()
    if not pool.problem.each(ToolRow):
        guess(pool, watch)
    relaxing.finish(watch)
    return [Part(tuple(range(len(pool.problem.terms))))], -math.inf if relaxing.bound is None else relaxing.bound


def solve_outside(
    name: str, problem: Problem, effort: Effort, watch: Watch, findings: Findings, admits: Admits = lambda points: True
) -> Answer:
    """`admits` says whether points meet a tool's rows."""
    with worker_for(name) as worker, compile_time_excused(watch):
        pool = Shortlist(problem)
        for known in effort.known.points(problem.terms):
            pool.offer(known)
        is_listed = not (is_open(pool) or problem.each(ToolRow))
        parts, floor = _shortlisted(pool, effort, watch) if is_listed else _guessed(pool, watch)
        floor = max(floor, effort.known.floor)
        conversation = _Conversation(worker, pool, watch, floor if floor > -math.inf else None, admits)
        watch.stage = f"solving with {name}"
        if watch.left and parts:
            watch.attend([lambda: conversation.hold(name, effort, parts)], conversation.end)
    if conversation.failure and not pool.best:
        raise mistake("solver-failed", f"{name} failed: {conversation.failure}", hint="try `--solver search`")
    if conversation.failure:
        message = f"{name} failed, so this is the best card before it did: {conversation.failure}"
        findings.warn("solver-failed", message, hint="try `--solver search`")
    if pool.best and problem.is_rule and watch.left and not problem.each(ToolRow):
        with compile_time_excused(watch):
            support = np.flatnonzero(pool.best.points)
            watch.attend([lambda: pool.solve(support, True, _TIE_BUDGET)], pool.stop)
    if conversation.doubted:
        message = f"{name} claimed a bound that a verified card beats, so its bounds are not used"
        findings.warn("solver-failed", message, hint="narrow the points or rescale `number` features")
    return Answer(pool.cards, conversation.bound)
