"""Runs an outside solver in a process of its own, which can be killed at a limit or on Ctrl-C.

It tells its parent of each set of points. The parent works out the best card with exactly those
points, so no card rests on a solver's tolerances. Until the bound proves the best card, those points
are then ruled out and the solver runs again.
"""

import math
import os
import pickle
import queue
import signal
import threading
import time
from collections.abc import Sequence
from typing import Any

import numpy as np
import pyomo.environ as pyo

from riskdsl._ir.problem import Card, Effort, Problem, is_proved
from riskdsl._ir.watch import relative_gap
from riskdsl._lower.card import Form, lower
from riskdsl._solvers.catalogue import entry_for
from riskdsl._solvers.runs import Ending, Run, run_highs, run_pyomo, run_scip


class _Parent:
    def __init__(self) -> None:
        # Solvers print to standard output, so messages take a copy of it.
        self._out = os.fdopen(os.dup(1), "wb")
        os.dup2(2, 1)
        self._replies: queue.Queue[Any] = queue.Queue()
        threading.Thread(target=self._listen, args=(os.fdopen(os.dup(0), "rb"),), daemon=True).start()

    def _listen(self, stream: Any) -> None:
        try:
            while True:
                self._replies.put(pickle.load(stream))
        finally:
            if hasattr(os, "killpg"):
                os.killpg(0, signal.SIGKILL)
            os._exit(1)

    def tell(self, *message: object) -> None:
        pickle.dump(message, self._out)
        self._out.flush()

    def hear(self) -> Any:
        return self._replies.get()


class _Session:
    def __init__(
        self, parent: _Parent, name: str, problem: Problem, effort: Effort, best: Card | None, seconds: float
    ) -> None:
        self.parent, self.name, self.effort, self.best = parent, name, effort, best
        self.deadline = time.monotonic() + seconds
        forms: dict[str, Form] = {"lcpa": "lattice", "scip": "cones"}
        form = forms.get(name, "minlp" if entry_for(name).takes == "MINLP" else "milp")
        self.lowered = lower(problem, form, best, for_solving=True)
        self.structure = self.lowered.structure
        self.excluded: set[tuple[int, ...]] = set()
        self.bound = -math.inf

    def offer(self, values: Sequence[float], polish: bool = False) -> Card | None:
        self.parent.tell("points", [round(each) for each in values], polish)
        reply: tuple[Card | None, Card | None] = self.parent.hear()
        card, self.best = reply
        return card if not polish else self.best

    def claim(self, value: float) -> None:
        """Passes on a bound of the model as a bound of the problem."""
        bound, step = value / self.structure.objective_unit, self.structure.objective_step
        if step and math.isfinite(bound):
            bound = math.floor(bound / step + 1e-4 / self.structure.objective_unit / step + 1e-9) * step
        if (
            self.best
            and self.best.points not in self.excluded
            and bound > self.best.objective + 1e-5 * abs(self.best.objective) + 1e-7
        ):
            self.parent.tell("doubt")
        elif bound > max(self.bound, -1e15):
            self.bound = bound
            self.parent.tell("bound", bound)

    def run_once(self) -> Ending:
        start = self.best if self.best and (self.name == "lcpa" or not self.excluded) else None
        run = Run(self.structure, self.deadline - time.monotonic(), self.effort, start, self.offer, self.claim)
        if self.name == "lcpa" and self.lowered.planes:
            from riskdsl._solvers.lcpa import run_lcpa

            return run_lcpa(run, self.lowered.planes, lambda points: self.offer(points, polish=True))
        if self.name == "highs":
            return run_highs(run)
        return run_scip(run) if self.name == "scip" else run_pyomo(self.name, run)

    def is_settled(self) -> bool:
        if self.best is None or self.bound == -math.inf:
            return self.bound == math.inf
        objective = self.best.objective
        return (
            self.effort.any_card
            or is_proved(objective, self.bound)
            or relative_gap(objective, self.bound) <= self.effort.gap
        )

    def solve(self) -> None:
        structure, planes = self.structure, self.lowered.planes
        while time.monotonic() < self.deadline:
            ending = self.run_once()
            values = [each.value for each in structure.points] if ending.solved else []
            card = self.offer(values) if values else None
            if ending.bound is not None:
                self.claim(ending.bound)
            points = tuple(round(each) for each in values)
            is_new = bool(values) and np.allclose(values, points, atol=1e-3) and points not in self.excluded
            if self.is_settled() or not ending.finished or ending.bound is None or not is_new:
                return
            if planes:
                planes.touch(
                    np.array([pyo.value(each) for each in structure.coefficients]),
                    pyo.value(structure.offset),
                )
                planes.touch_card(card)
            structure.exclude(points)
            self.excluded.add(points)


def main() -> None:
    parent = _Parent()
    try:
        _Session(parent, *parent.hear()).solve()
        parent.tell("done")
    except Exception as error:
        parent.tell("failed", f"{type(error).__name__}: {error}")


if __name__ == "__main__":
    main()
