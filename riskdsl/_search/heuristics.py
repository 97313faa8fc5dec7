"""The heuristics, in the order in which they run. Each says which problems it takes."""

import itertools
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cached_property

from riskdsl._search import anneal, large
from riskdsl._search.beam import Beam
from riskdsl._search.pool import Pool
from riskdsl._search.walk import SHORT_WALK, walk_seconds

# A card of more chosen terms than this gains nothing from the beam.
BEYOND_THE_BEAM = 20
_MOST_IDLE_CHAINS = 16


class Heuristics:
    """One search's. `least_loss` gives what no card's loss is below, as far as that is known."""

    def __init__(self, pool: Pool, least_loss: Callable[[], float | None] = lambda: None) -> None:
        self.pool, self._least_loss = pool, least_loss
        self.beam, self._chains = Beam(pool), itertools.count()
        self.records = {plugin.name: Record() for plugin in PLUGINS if plugin.takes(self)}

    @cached_property
    def anneals(self) -> bool:
        return not self.pool.profiles and anneal.suits(self.pool)

    @cached_property
    def anneals_first(self) -> bool:
        """The beam ranks sets by their free loss, which says little of a score under limits on rates."""
        return self.anneals and not self.pool.problem.is_rule and walk_seconds(self.pool) > SHORT_WALK

    @property
    def _is_thorough(self) -> bool:
        return walk_seconds(self.pool) > SHORT_WALK and not self.anneals_first

    @property
    def _is_beyond_the_beam(self) -> bool:
        return self.pool.chosen_count > BEYOND_THE_BEAM and len(self.pool.cards) == self.pool.room

    def find_first_cards(self) -> None:
        """The part that does not depend on the clock."""
        for plugin in (plugin for plugin in PLUGINS if plugin.name in self.records and plugin.is_first):
            self.run(plugin.name)

    def run(self, name: str) -> bool:
        """One turn. False if it does not take this problem, or has nothing more to try."""
        if not (record := self.records.get(name)) or record.is_spent:
            return False
        before, started = self.pool.best, time.monotonic()
        record.is_spent = next(plugin for plugin in PLUGINS if plugin.name == name).turn(self) is False
        record.seconds += time.monotonic() - started
        record.finds += self.pool.best is not before
        return not record.is_spent

    def _while_it_gains(self, attempt: Callable[[], object], most_idle: int) -> None:
        idle = 0
        while idle < most_idle and not self.pool.stopped:
            before = self.pool.cards
            attempt()
            idle = idle + 1 if before == self.pool.cards else 0

    def grow(self) -> None:
        if not self._is_beyond_the_beam:
            for width in (1, 12 if self._is_thorough else 3):  # the greedy pass gives a card of full size soon
                if not self.pool.stopped:
                    self.beam.grow(width)
            self._while_it_gains(self.beam.swap, 4 if self._is_thorough else 1)

    def anneal(self) -> None:
        anneal.offer_a_chain(self.pool, next(self._chains), self._least_loss() or 0.0)

    def anneal_while_it_gains(self) -> None:
        if self.beam.limits_are_dear and not self._is_beyond_the_beam:
            self._while_it_gains(lambda: anneal.offer_a_chain(self.pool, next(self._chains), 0.0), _MOST_IDLE_CHAINS)

    @cached_property
    def rivals(self) -> Iterator[bool]:
        return large.swaps(self.pool)


@dataclass
class Record:
    seconds: float = 0.0
    finds: int = 0  # the turns that gave a better card
    is_spent: bool = False


@dataclass(frozen=True)
class Plugin:
    """A first one has one turn, before any proof. The others get theirs from `Pace`, until one returns `False`."""

    name: str
    takes: Callable[[Heuristics], object]
    turn: Callable[[Heuristics], object]
    is_first: bool = True


SWAPS, RIVALS, ANNEALING = "swaps", "rival sets", "annealing"
PLUGINS = (
    Plugin("plain cards", lambda _: True, lambda on: on.beam.offer_plain_cards()),
    Plugin("rounding", lambda on: large.suits(on.pool), lambda on: large.offer_large_cards(on.pool, on.beam.is_rugged)),
    Plugin("beam", lambda on: not on.pool.profiles, Heuristics.grow),
    Plugin("first annealing", lambda on: on.anneals_first, Heuristics.anneal_while_it_gains),
    Plugin(SWAPS, lambda on: not on.pool.profiles, lambda on: on.beam.swap(), is_first=False),
    Plugin(
        RIVALS, lambda on: on.pool.profiles and large.suits(on.pool), lambda on: next(on.rivals, False), is_first=False
    ),
    Plugin(ANNEALING, lambda on: on.anneals, Heuristics.anneal, is_first=False),
)
