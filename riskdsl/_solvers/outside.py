"""Fits a card with an outside solver: gives it what we know, keeps its cards, and holds it to the time limit."""

import math
import threading

import numpy as np

from riskdsl._convex.relaxation import Relaxation
from riskdsl._convex.root import RootRelaxation
from riskdsl._diagnostics import Findings, mistake
from riskdsl._ir.problem import Answer, Effort, Problem
from riskdsl._ir.watch import Watch, wait_briefly
from riskdsl._jit import compile_time_excused
from riskdsl._search import guess
from riskdsl._search.pool import Pool
from riskdsl._solvers.job import Job
from riskdsl._solvers.process import Worker, worker_for

# The work, in nodes, for the best points on the terms that a solver chose.
_TIE_BUDGET = 200_000


class _Conversation:
    def __init__(self, worker: Worker, pool: Pool, watch: Watch, relaxed_bound: float | None) -> None:
        self.worker, self.pool, self.watch = worker, pool, watch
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
        bound = max((each for each in bounds if each is not None), default=None)
        return min(bound, self.pool.best.objective) if bound is not None and self.pool.best else bound

    def _report(self) -> None:
        self.watch.best = self.pool.best.objective if self.pool.best else None
        self.watch.bound = bound if (bound := self.bound) != math.inf else None

    def hold(self, name: str, effort: Effort, relaxation: Relaxation | None) -> None:
        pool, watch = self.pool, self.watch
        try:
            with watch.paused(f"loading {name}"):
                failure = self.worker.wait_until_loaded()
            if not failure:
                self.worker.tell(Job(pool.problem, effort, pool.best, relaxation, watch.limit, watch.left))
                failure = self._listen()
            self.failure = None if self._killed else failure
        finally:
            self._over.set()

    def _listen(self) -> str | None:
        """What went wrong, if anything did."""
        while True:
            match self.worker.hear():
                case ("points", points, polish):
                    self.worker.tell(self.pool.offer(points, polish), self.pool.best)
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


def solve_outside(name: str, problem: Problem, effort: Effort, watch: Watch, findings: Findings) -> Answer:
    if not all(problem.domains):
        return Answer((), math.inf)
    with worker_for(name) as worker, compile_time_excused(watch):
        pool, relaxing = Pool(problem), RootRelaxation(problem)
        relaxing.start()
        for known in effort.known.points(problem.terms):
            pool.offer(known)
        guess(pool, watch)
        relaxing.finish(watch)
        bound = max(effort.known.floor, -math.inf if relaxing.bound is None else relaxing.bound)
        conversation = _Conversation(worker, pool, watch, bound if bound > -math.inf else None)
        watch.stage = f"solving with {name}"
        if watch.left:
            watch.attend([lambda: conversation.hold(name, effort, relaxing.latest)], conversation.end)
    if conversation.failure and not pool.best:
        raise mistake("solver-failed", f"{name} failed: {conversation.failure}", hint="try `--solver search`")
    if conversation.failure:
        message = f"{name} failed, so this is the best card before it did: {conversation.failure}"
        findings.warn("solver-failed", message, hint="try `--solver search`")
    if pool.best and problem.is_rule and watch.left:
        with compile_time_excused(watch):
            support = np.flatnonzero(pool.best.points)
            watch.attend([lambda: pool.solve(support, True, _TIE_BUDGET)], pool.stop)
    if conversation.doubted:
        message = f"{name} claimed a bound that a verified card beats, so its bounds are not used"
        findings.warn("solver-failed", message, hint="narrow the points or rescale `number` features")
    return Answer(pool.cards, conversation.bound)
