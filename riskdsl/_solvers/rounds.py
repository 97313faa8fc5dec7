"""Runs a solver until its bound proves the best card.

The parent hears of each set of points, and works out the best card with exactly those, so no card rests on a
solver's tolerances. If the bound then falls short, those points are ruled out and the solver runs again.
"""

import math
import time
from collections import deque
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import pyomo.core as pyo

from riskdsl._ir.problem import Card
from riskdsl._ir.solving import Effort, is_proved
from riskdsl._ir.watch import relative_gap
from riskdsl._lower.card import Lowered
from riskdsl._lower.informed import Form, lower_informed
from riskdsl._solvers.job import Job
from riskdsl._solvers.runs import Driver, Run

# How far from the truth a solver's tolerances may carry an objective.
_RELATIVE_SLACK = 1e-5
_ABSOLUTE_SLACK = 1e-7
# The cutoff stays this many slacks above the best card, so that no solver takes that card to break it.
_CUTOFF_SLACKS = 100
# Solvers write a bound that they lack as a huge negative number.
_NO_BOUND = -1e15
_WHOLE = 1e-3
# Of the cards that a round passes on its way, this many get planes in the next.
_LAST_CARDS = 8


def _slack(objective: float) -> float:
    return _RELATIVE_SLACK * abs(objective) + _ABSOLUTE_SLACK


def solve_parts(job: Job, form: Form, driver: Driver, tell: Callable[..., None], ask: Callable[..., Any]) -> None:
    deadline, best, of_earlier = time.monotonic() + job.seconds_left, job.known, math.inf
    for part, following in zip(job.parts, [*(part.bound for part in job.parts[1:]), math.inf], strict=True):
        if time.monotonic() >= deadline or (best and job.effort.any_card):
            return
        of_others, bound = min(of_earlier, following), part.bound
        if not best or bound < best.objective:
            problem = job.problem.within(part.allowed, part.forced)
            lowered = lower_informed(problem, form, best, job.time_limit / len(job.parts))
            rounds = Rounds(lowered, job.effort, best, bound, of_others, tell, ask)
            rounds.solve(driver, deadline)
            best, bound = rounds.best, rounds.bound
        of_earlier = min(of_earlier, bound)
        tell("bound", min(of_earlier, following))


class Rounds:
    """On one part. `of_others` is a bound on the cards of all other parts."""

    def __init__(
        self,
        lowered: Lowered,
        effort: Effort,
        best: Card | None,
        bound: float,
        of_others: float,
        tell: Callable[..., None],
        ask: Callable[..., Any],
    ) -> None:
        self.lowered, self.structure, self.effort, self.tell, self.ask = lowered, lowered.structure, effort, tell, ask
        self.best, self.bound, self.of_others, self.cutoff = best, bound, of_others, math.inf
        self.excluded: set[tuple[int, ...]] = set()
        self.passed: deque[Card] = deque(maxlen=_LAST_CARDS)

    @property
    def start(self) -> Card | None:
        """The best card, if the model holds it."""
        best = self.best
        is_held = best and best.points not in self.excluded and self.structure.problem.allows(best.points)
        return best if is_held else None

    def offer(self, values: Sequence[float], polish: bool = False) -> Card | None:
        """Returns the best card known after these points have been tried."""
        reply: tuple[Card | None, Card | None] = self.ask("points", [round(value) for value in values], polish)
        card, self.best = reply
        if card and card not in self.passed:
            self.passed.append(card)
        return self.best

    def claim(self, value: float) -> None:
        """Passes on a bound of the model as a bound of the problem."""
        bound, step = value / self.structure.objective_unit, self.structure.objective_step
        if step and math.isfinite(bound):
            bound = math.floor(bound / step + 1e-4 / self.structure.objective_unit / step + 1e-9) * step
        if (start := self.start) and bound > start.objective + _slack(start.objective):
            self.tell("doubt")
        elif bound > max(self.bound, _NO_BOUND):
            self.bound = bound
            self.tell("bound", min(bound, self.of_others))

    def is_settled(self) -> bool:
        if self.best is None or self.bound == -math.inf:
            return self.bound == math.inf
        objective = self.best.objective
        return (
            self.effort.any_card
            or is_proved(objective, self.bound)
            or relative_gap(objective, self.bound) <= self.effort.gap
        )

    def solve(self, driver: Driver, deadline: float) -> None:
        structure = self.structure
        while time.monotonic() < deadline:
            self._cut_off()
            ending = driver(
                Run(structure, deadline, self.effort, self.start, self.lowered.planes, self.offer, self.claim)
            )
            values = [variable.value for variable in structure.points] if ending.solved else []
            if values:
                self.offer(values)
            if ending.bound is not None:
                self.claim(ending.bound)
            points = tuple(round(value) for value in values)
            is_new = bool(values) and np.allclose(values, points, atol=_WHOLE) and points not in self.excluded
            if self.is_settled() or not ending.finished or ending.bound is None or not is_new:
                return
            self._tighten(points)

    def _cut_off(self) -> None:
        """A row that lets a solver prune by the best card even where it cannot start from it."""
        structure, best = self.structure, self.best
        if (
            best
            and (self.lowered.planes or not self.start)
            and not structure.problem.is_rule
            and best.objective < self.cutoff
        ):
            self.cutoff = best.objective
            highest = best.objective + _CUTOFF_SLACKS * _slack(best.objective)
            structure.require(structure.model.objective.expr <= highest * structure.objective_unit)

    def _tighten(self, points: tuple[int, ...]) -> None:
        structure = self.structure
        if planes := self.lowered.planes:
            planes.touch(np.array([pyo.value(variable) for variable in (*structure.coefficients, structure.offset)]))
            for card in self.passed:
                planes.touch(card.coefficients)
        structure.exclude(points)
        self.excluded.add(points)
