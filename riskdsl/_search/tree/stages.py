"""Proves a rising series of bounds, the last of which is the incumbent's objective.

A stage has a target, and prunes every node whose dual bound reaches it. Its work grows about as a power of the target's
height above the root's bound, so all earlier stages together cost a small share of the last.
"""

import math
import threading
import time
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from riskdsl._ir.watch import Watch
from riskdsl._search.pool import Pool
from riskdsl._search.structure import RUN
from riskdsl._search.tree.columns import Columns
from riskdsl._search.tree.diver import Diver, Subtree
from riskdsl._search.tree.nodes import Witness

# The first target, as a share of the way from the root's bound to the incumbent.
_FIRST_SHARE = 0.25
# The power by which work grows with that share, until two stages have measured it, and the range that is believed.
_USUAL_POWER = 4.0
_POWER_RANGE = (3.0, 12.0)
# A stage this short is mostly overhead, and measures nothing.
_MEASURABLE_SECONDS = 0.05
# Each stage aims at this many times the last one's work. The proof is tried once it seems within the second figure.
_GROWTH = 7.0
_LEAP = 40.0
# The power itself grows with the height, so a proof may take this many times as long as it seems to.
_LEAP_MARGIN = 3.0
# So a stage that could run out the clock, and then prove nothing, is planned with a power this much higher.
_CAUTION = 2.0
# The last stage that the time allows aims at this share of what is left, and is not begun for less than this growth.
_SHARE_OF_TIME_LEFT = 0.6
_LEAST_GROWTH = 1.2
# While the proof seems to need more than its patience, no stage is given more than this share of that.
_SHARE_OF_PATIENCE = 0.15
# Under a penalty, low targets leave only small cards, whose work says nothing of the larger ones. So a stage rises by
# at most this share of the way.
_STRIDE = 0.1
_WAIT = 0.05

# Tests set this to a card's points and its loss. Every bound on a node that holds it is then checked.
known_optimum: tuple[Sequence[int], float] | None = None


@dataclass(frozen=True)
class _Stage:
    height: float  # of its target above the root's bound
    seconds: float


class Tree:
    """`patience` is the most seconds that a proof may seem to need, beyond which another way is better."""

    def __init__(self, pool: Pool, watch: Watch, columns: Columns, patience: float = math.inf) -> None:
        self._pool, self._watch, self._patience, self._columns = pool, watch, patience, columns
        self._root_bound = self.bound = root_bound = columns.least_loss + pool.problem.penalty * len(pool.forced)
        self.has_given_up = False
        self._finished: list[_Stage] = []
        self._waiting: list[Subtree] = []
        self._busy = self._idle = 0
        self._changed = threading.Condition()
        self._own = threading.local()
        self._started = watch.seconds
        self._begin_stage(root_bound + _FIRST_SHARE * self._room if pool.cards and self._room > 0 else math.inf)

    @property
    def _room(self) -> float:
        """From the root's bound to the incumbent."""
        size = len(self._pool.forced)
        return self._pool.ceiling(size) + self._pool.problem.penalty * size - self._root_bound

    @property
    def searched(self) -> float:
        spent = self._watch.seconds - self._started
        needed = self._seconds_for(self._room) if self._finished else math.inf
        return spent / max(needed, 2 * spent) if spent else 0.0

    def _begin_stage(self, target: float) -> None:
        self._target, self._stage_started = target, self._watch.seconds
        first, end = self._columns.layout.first_optional, len(self._columns.layout.term_of)
        for size in self._pool.sizes:
            count = size - len(self._pool.forced)
            runs = np.array([(first, end, count)] if count else [], dtype=RUN)
            if count <= end - first and self._root_bound + self._pool.problem.penalty * count <= target:
                self._waiting.append(Subtree(runs, size, self._columns.root))
        if not self._waiting:
            self.bound = math.inf

    @property
    def _power(self) -> float:
        measured = [stage for stage in self._finished if stage.seconds >= _MEASURABLE_SECONDS][-2:]
        if len(measured) < 2:
            return _USUAL_POWER
        earlier, later = measured
        return float(np.clip(math.log(later.seconds / earlier.seconds, later.height / earlier.height), *_POWER_RANGE))

    def _seconds_for(self, height: float) -> float:
        last = self._finished[-1]
        return float(last.seconds * max(height / last.height, 1.0) ** self._power)

    def _end_stage(self) -> None:
        self.bound = self._target
        if self._target >= self._root_bound + self._room:
            self.bound = math.inf
            return
        seconds = max(self._watch.seconds - self._stage_started, time.get_clock_info("monotonic").resolution)
        self._finished.append(last := _Stage(self._target - self._root_bound, seconds))
        needed, left = self._seconds_for(self._room), self._watch.left
        growth = min(max(_GROWTH, _MEASURABLE_SECONDS / seconds), _SHARE_OF_TIME_LEFT * left / seconds)
        if needed > self._patience and growth * seconds > _SHARE_OF_PATIENCE * self._patience:
            self.has_given_up = True
        elif self._pool.problem.penalty and (height := last.height + _STRIDE * self._room) < self._room:
            self._begin_stage(self._root_bound + min(height, last.height * max(growth, 2) ** (1 / self._power)))
        elif needed <= min(_LEAP * max(seconds, _MEASURABLE_SECONDS), left / _LEAP_MARGIN) or growth < _LEAST_GROWTH:
            self._begin_stage(math.inf)
        else:
            power = self._power + _CAUTION * (growth * seconds * _LEAP_MARGIN > left)
            self._begin_stage(self._root_bound + last.height * growth ** (1 / power))

    def _diver(self) -> Diver:
        if not hasattr(self._own, "diver"):
            uses, loss = np.zeros(len(self._columns.layout.term_of), dtype=np.int64), math.inf
            if known_optimum:
                first = self._columns.layout.first_optional
                uses[first:] = np.array(known_optimum[0])[self._columns.layout.term_of[first:]] != 0
                is_inside = uses.sum() + len(self._pool.forced) == np.count_nonzero(known_optimum[0])
                loss = known_optimum[1] if is_inside else math.inf
            self._own.diver = Diver(self._pool, self._columns, Witness(uses, loss))
        diver: Diver = self._own.diver
        return diver

    @property
    def holds_this_thread(self) -> bool:
        """Whether it is amid a subtree, which no other thread would finish."""
        return hasattr(self._own, "diver") and self._own.diver.subtree is not None

    def step(self) -> bool:
        """Does a moment's work. False when the tree is proved, given up or stopped."""
        diver = self._diver()
        if diver.subtree is None:
            with self._changed:
                if not self._waiting and self._busy:
                    self._idle += 1
                    self._changed.wait(_WAIT)
                    self._idle -= 1
                if not self._waiting:
                    return bool(self._busy) and not self._pool.stopped
                subtree = self._waiting.pop()
                self._busy += 1
            diver.begin(subtree, self._target)
        found = diver.advance(self._target, spares_one=self._idle > 0 and not self._waiting)
        with self._changed:
            if self._pool.stopped:  # some leaf may be unsolved, so the stage proves nothing
                return False
            self._waiting += found
            self._busy -= diver.subtree is None
            if not self._busy and not self._waiting:
                self._end_stage()
            self._changed.notify_all()
        return True
