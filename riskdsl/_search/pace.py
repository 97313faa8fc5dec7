"""When a search looks for a better incumbent, and when it gives up its proof."""

import time

from riskdsl._ir.problem import SMALL_CARD
from riskdsl._ir.solving import Effort
from riskdsl._ir.watch import Watch
from riskdsl._search import large
from riskdsl._search.crew import Proof
from riskdsl._search.pool import Pool
from riskdsl._search.walk import Walk, is_open

# No card of more chosen terms than this is ever proved.
BEYOND_A_PROOF = 30
# The share of the time that goes to swaps while the proof is within reach, and while it is not.
_SWAP_SHARE = 0.05
_HOPELESS_SWAP_SHARE = 0.3
_SECONDS_BEFORE_SWAPS = 0.2
# A proof that seems to need more than these seconds leaves this share of them to annealing, which finds more.
_ANNEALING_SECONDS, _ANNEALING_SHARE = 10.0, 0.85
_SECONDS_BEFORE_ANNEALING = 0.5
# A proof is out of reach if it seems to need this many times the time that is left.
_HOPELESS = 100
# Without a limit of the user's, a search ends once its proof seems to need this many times the default, and its
# incumbent has stood for these seconds and for half of the search.
_FAR_OUT_OF_REACH = 1_000
SECONDS_WITHOUT_GAIN = 3.0


class Pace:
    """Watches one proof."""

    def __init__(self, pool: Pool, effort: Effort, watch: Watch, proof: Proof) -> None:
        self._pool, self._effort, self._watch, self._proof = pool, effort, watch, proof
        self._started = self._improved_at = watch.seconds
        self._incumbent, self._work_when_improved = pool.best, time.process_time()
        self.swapped_for = self.annealed_for = 0.0

    @property
    def spent(self) -> float:
        return self._watch.seconds - self._started

    @property
    def _is_hopeless(self) -> bool:
        return self._proof.searched * self._watch.left * _HOPELESS < self.spent

    @property
    def _swap_share(self) -> float:
        return _HOPELESS_SWAP_SHARE if self._is_hopeless else _SWAP_SHARE

    def has_time_for_swaps(self) -> bool:
        return self.swapped_for < self._swap_share * (self.spent - _SECONDS_BEFORE_SWAPS)

    def all_should_anneal(self) -> bool:
        return self._is_hopeless and _SECONDS_BEFORE_ANNEALING < self.spent < _ANNEALING_SECONDS

    def has_time_to_anneal(self) -> bool:
        is_slow = self._proof.searched * _ANNEALING_SECONDS < self.spent or self._pool.best is None
        early = min(self.spent, _ANNEALING_SECONDS) - _SECONDS_BEFORE_ANNEALING
        later = self._swap_share * max(self.spent - _ANNEALING_SECONDS, 0)
        return is_slow and self.annealed_for < _ANNEALING_SHARE * early + later

    def is_time_to_give_up(self) -> bool:
        pool, proof, now = self._pool, self._proof, self._watch.seconds
        if pool.best is not self._incumbent:
            self._incumbent, self._improved_at, self._work_when_improved = pool.best, now, time.process_time()
        stood, worked = now - self._improved_at, time.process_time() - self._work_when_improved
        # On a busy machine, seconds pass in which the search has hardly run.
        is_stale = pool.best is not None and min(stood, worked) > SECONDS_WITHOUT_GAIN and stood > self.spent / 2
        if (patience := self._effort.patience) is not None and pool.problem.has_many_lines and pool.best:
            return now > patience
        if not is_stale or patience is None:
            return False
        # The walk's pace says little of a small card, since it drops most of its work in a few leaps.
        is_telling = not isinstance(proof, Walk) or large.has_wide_ranges(pool)
        is_telling |= pool.chosen_count > SMALL_CARD and not is_open(pool)
        searched = proof.searched + 1 / max(pool.set_count, 1)  # the set in hand may be all but done
        return is_telling and searched * self._watch.limit * _FAR_OUT_OF_REACH < self.spent
