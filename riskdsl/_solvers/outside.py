"""Starts an outside solver's process, keeps its cards, and holds it to the time limit."""

import math
import os
import pickle
import signal
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import IO, cast

import numpy as np

from riskdsl._diagnostics import Findings, mistake
from riskdsl._ir.problem import Answer, Effort, Problem
from riskdsl._ir.watch import Watch
from riskdsl._jit import compile_time_excused
from riskdsl._search import guess
from riskdsl._search.pool import Pool

# The work, in nodes, for the best points on the terms that a solver chose.
_TIE_BUDGET = 200_000


@contextmanager
def _worker() -> Iterator["subprocess.Popen[bytes]"]:
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as folder:
        environment = {
            **os.environ,
            "TMPDIR": folder,
            "PYTHONPATH": os.pathsep.join(map(os.path.abspath, sys.path)),
        }
        with suppress(BrokenPipeError), subprocess.Popen(
            [sys.executable, "-m", "riskdsl._solvers.worker"],
            stdin=subprocess.PIPE, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL,
            env=environment, cwd=folder, start_new_session=True,
        ) as process:  # fmt: skip
            try:
                yield process
            finally:
                _kill(process)


def _kill(process: "subprocess.Popen[bytes]") -> None:
    with suppress(ProcessLookupError, PermissionError):
        if hasattr(os, "killpg"):
            os.killpg(process.pid, signal.SIGKILL)
        process.kill()


class _Conversation:
    def __init__(self, process: "subprocess.Popen[bytes]", pool: Pool, watch: Watch) -> None:
        self.pool, self.watch = pool, watch
        self.to_worker, self.from_worker = cast(IO[bytes], process.stdin), cast(IO[bytes], process.stdout)
        self.bound: float | None = None
        self.doubted = False
        self.failure: str | None = None

    def _say(self, *message: object) -> None:
        pickle.dump(message, self.to_worker)
        self.to_worker.flush()

    def hold(self, name: str, effort: Effort) -> None:
        pool = self.pool
        try:
            self._say(name, pool.problem, effort, pool.best, self.watch.left)
            while (message := pickle.load(self.from_worker))[0] not in ("done", "failed"):
                if message[0] == "points":
                    card = pool.offer(*message[1:])
                    self.watch.best = pool.best.objective if pool.best else None
                    self._say(card, pool.best)
                elif message[0] == "bound":
                    self.bound = message[1]
                    self.watch.bound = min(message[1], self.watch.best or math.inf) if message[1] < math.inf else None
                else:
                    self.doubted = True
            self.failure = message[1] if message[0] == "failed" else None
        except (EOFError, OSError, pickle.UnpicklingError):
            self.failure = "its process ended without an answer" if self.watch.left else None


def solve_outside(name: str, problem: Problem, effort: Effort, watch: Watch, findings: Findings) -> Answer:
    if not all(problem.domains):
        return Answer((), math.inf)
    pool = Pool(problem)
    with _worker() as process, compile_time_excused(watch):
        guess(pool, watch)
        conversation = _Conversation(process, pool, watch)
        watch.stage = f"solving with {name}"
        if watch.left:
            watch.attend([lambda: conversation.hold(name, effort)], lambda: _kill(process))
    if conversation.failure and not pool.best:
        raise mistake("solver-failed", f"{name} failed: {conversation.failure}", hint="try `--solver search`")
    if conversation.failure:
        findings.warn("solver-failed", f"{name} failed, so this is the best card before it did: {conversation.failure}")
    if pool.best and problem.is_rule and watch.left:
        with compile_time_excused(watch):
            support = np.flatnonzero(pool.best.points)
            watch.attend([lambda: pool.solve(support, True, _TIE_BUDGET)], pool.stop)
    if conversation.doubted:
        message = f"{name} claimed a bound that a verified card beats, so its bounds are not used"
        findings.warn("solver-failed", message, hint="narrow the points or rescale `number` features")
    bound = None if conversation.doubted else conversation.bound
    return Answer(pool.cards, bound if bound is None or not pool.best else min(bound, pool.best.objective))
