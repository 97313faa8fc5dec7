"""What a worker is asked to do."""

import math
from dataclasses import dataclass

from riskdsl._ir.problem import Card, Problem
from riskdsl._ir.solving import Effort


@dataclass(frozen=True)
class Part:
    """The cards that use no term but the `allowed`, and all the `forced`. None of them is below `bound`."""

    allowed: tuple[int, ...]
    forced: tuple[int, ...] = ()
    bound: float = -math.inf


@dataclass(frozen=True)
class Job:
    """The parts are by rising bound, and each gets a model of its own."""

    problem: Problem
    parts: list[Part]
    effort: Effort
    known: Card | None
    time_limit: float
    seconds_left: float
