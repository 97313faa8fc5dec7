"""What a solver is asked for beside its problem, and what it answers."""

import math
from collections.abc import Iterable
from dataclasses import dataclass, field

from riskdsl._ir.model import Term
from riskdsl._ir.problem import Card

RELATIVE_PROOF = 1e-6


@dataclass(frozen=True)
class Attempt:
    """Points by term, and a cut, that fall short of some limit."""

    points: dict[int, float]
    cut: float


@dataclass(frozen=True)
class Known:
    """From fits of like problems: points that are worth a try, by term's name, and an objective that no card beats."""

    starts: tuple[dict[str, int], ...] = ()
    floor: float = -math.inf

    def points(self, terms: Iterable[Term]) -> list[list[int]]:
        names = [term.name for term in terms]
        return [[start.get(name, 0) for name in names] for start in self.starts if set(start) <= set(names)]


@dataclass(frozen=True)
class Effort:
    """What a solver is asked for, beside its time. `cards` counts the best and its alternatives."""

    gap: float = 0.0
    threads: int = 1
    seed: int = 0
    cards: int = 1
    any_card: bool = False
    # Where nobody set the time limit, it need not be used up: the search for a card of many lines ends after these.
    patience: float | None = None
    known: Known = field(default_factory=Known)


@dataclass(frozen=True)
class Answer:
    """The cards found, the best first. No card beats `bound`, which is infinite if none exists."""

    cards: tuple[Card, ...]
    bound: float | None
    searched: float | None = None  # the share of a proof's work that is done
    nearest: Attempt | None = None
    rival_choices: int | None = None  # of variables, that may yet hold a better card

    @property
    def infeasible(self) -> bool:
        return not self.cards and self.bound == math.inf


def is_proved(objective: float, bound: float) -> bool:
    return objective - bound <= RELATIVE_PROOF * abs(objective) + 1e-10
