"""Time limits, progress and cancelling, for every solver and learner."""

import math
import os
import threading
import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from typing import Any

_TICK = 0.05
# Seconds past the limit in which the relaxation may converge, or a solver hand back its card.
GRACE = 0.5
COMPILING = "compiling to machine code, which happens once and takes up to a minute"
LOADING = "loading"


@dataclass(frozen=True)
class Progress:
    """How a fit stands. `best` and `bound` are objective values, and `None` until there is one.

    A command that makes many fits has finished `done` of the `total` in this stage.
    """

    stage: str
    seconds: float
    best: float | None = None
    bound: float | None = None
    done: int | None = None
    total: int | None = None

    @property
    def gap(self) -> float | None:
        """How far the best may be from the optimum, as a share of the best."""
        return None if self.best is None or self.bound is None else relative_gap(self.best, self.bound)


ProgressCallback = Callable[[Progress], object]


def says_stop(answer: Any) -> bool:
    """Whether a callback returned `False`, be it Python's or NumPy's. `None` and 0 let the fit go on."""
    return (answer.item() if getattr(answer, "shape", None) == () else answer) is False


def relative_gap(best: float, bound: float) -> float:
    return max(0.0, best - bound) / max(abs(best), abs(bound), 1e-300)


def all_cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def wait_briefly(over: threading.Event) -> None:
    with suppress(KeyboardInterrupt):  # the fit is ending anyway, and keeps its card
        over.wait(GRACE)


class Watch:
    """One fit's clock. Any thread may set `stage`, `best` and `bound`; the caller's thread reports them."""

    def __init__(self, limit: float | None = None, callback: ProgressCallback | None = None) -> None:
        self.limit = math.inf if limit is None else limit
        self.cancelled = False
        self.interrupted = False  # by Ctrl-C, which whoever made the watch must pass on
        self.stage = "starting"
        self.best: float | None = None
        self.bound: float | None = None
        self._callback = callback
        self._started = time.monotonic()
        self._pauses: list[str] = []
        self._paused_at: float | None = None
        self._lock = threading.RLock()

    @property
    def seconds(self) -> float:
        with self._lock:
            return (self._paused_at or time.monotonic()) - self._started

    @property
    def left(self) -> float:
        return 0.0 if self.cancelled else max(0.0, self.limit - self.seconds)

    def cancel(self) -> None:
        self.cancelled = True

    def pause(self, reason: str) -> None:
        """Stops the clock until every pause is resumed."""
        with self._lock:
            self._pauses.append(reason)
            self._paused_at = self._paused_at or time.monotonic()

    def resume(self, reason: str) -> None:
        with self._lock:
            if reason in self._pauses:  # another fit's compiling may have begun before this watch listened
                self._pauses.remove(reason)
            if self._paused_at and not self._pauses:
                self._started += time.monotonic() - self._paused_at
                self._paused_at = None

    @contextmanager
    def paused(self, reason: str) -> Iterator[None]:
        self.pause(reason)
        try:
            yield
        finally:
            self.resume(reason)

    @contextmanager
    def inner(self, limit: float | None) -> Iterator["Watch"]:
        """For a fit inside this one, with a clock of its own. Cancelling either cancels both."""
        inner = Watch(limit, lambda _: self.goes_on() or not self.cancelled)
        try:
            yield inner
        finally:
            self.cancelled |= inner.cancelled
            self.interrupted |= inner.interrupted

    def goes_on(self) -> bool:
        """Reports progress, and says whether there is time left."""
        stage = COMPILING if COMPILING in self._pauses else next(iter(self._pauses[:1]), self.stage)
        if self._callback and says_stop(self._callback(Progress(stage, self.seconds, self.best, self.bound))):
            self.cancelled = True
        return self.left > 0

    def attend(
        self,
        jobs: Iterable[Callable[[], object]],
        stop: Callable[[], None],
        is_in_vain: Callable[[], bool] = lambda: False,
    ) -> None:
        """Runs each job in a thread. `stop` must end them: at the limit, on Ctrl-C, if one fails, or if in vain."""
        failures: list[BaseException] = []

        def guarded(job: Callable[[], object], done: threading.Event) -> None:
            try:
                job()
            except BaseException as failure:
                failures.append(failure)
                stop()
            done.set()

        running = [(job, threading.Event()) for job in jobs]
        try:
            for pair in running:
                threading.Thread(target=guarded, args=pair, daemon=True).start()
            for _, done in running:
                while self.goes_on() and not is_in_vain() and not done.wait(_TICK):
                    pass
        except KeyboardInterrupt:
            self.cancelled = self.interrupted = True
        finally:
            stop()
        for _, done in running:
            # Compiling cannot be stopped, so Ctrl-C does not wait for it.
            while not done.wait(_TICK) and not (self.interrupted and COMPILING in self._pauses):
                self.goes_on()
        if failures:
            raise failures[0]
