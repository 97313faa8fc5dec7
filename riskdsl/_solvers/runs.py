"""One run of an outside solver on a Pyomo model: what every driver is given, and what it gives back."""

import tempfile
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import pyomo.core as pyo

from riskdsl._ir.problem import Card
from riskdsl._ir.solving import Effort
from riskdsl._lower.card import write
from riskdsl._lower.likelihood import ProfilePlanes
from riskdsl._lower.planes import Planes
from riskdsl._lower.structure import Structure

# Every solver takes seeds and times up to these.
_MOST_SEED = 2_000_000_000
_MOST_SECONDS = 2e6


def _unheard(points: Sequence[float], polish: bool = False) -> Card | None:
    return None


@dataclass(frozen=True)
class Run:
    """`on_points` and `on_bound` hear of progress, so that stopping the solver loses nothing.

    `on_points` may be asked to polish the points, and returns the best card known.
    """

    structure: Structure
    deadline: float
    effort: Effort
    start: Card | None = None
    planes: Planes | ProfilePlanes | None = None
    on_points: Callable[..., Card | None] = _unheard
    on_bound: Callable[[float], object] = lambda bound: None

    @property
    def seconds(self) -> float:
        """The time left now."""
        return min(max(self.deadline - time.monotonic(), 0.0), _MOST_SECONDS)

    @property
    def seed(self) -> int:
        """Never 0, which tells some solvers to use the time of day."""
        return self.effort.seed % _MOST_SEED + 1


@dataclass(frozen=True)
class Ending:
    """Three separate facts. A bound is in the model's units, and infinite if the model has no solution."""

    finished: bool
    solved: bool  # the model's variables hold a solution
    bound: float | None


Driver = Callable[[Run], Ending]


class ModelFile:
    """Hands the model to a solver's library as an `.lp` file, and knows each variable's label there."""

    def __init__(self, structure: Structure, read: Callable[[str], object]) -> None:
        self.structure = structure
        with tempfile.TemporaryDirectory() as folder:
            self._labels = write(structure.model, Path(folder, "card.lp"))
            read(str(Path(folder, "card.lp")))

    def label(self, variable: Any) -> str:
        return self._labels[id(variable)]

    def start(self, card: Card) -> dict[str, float]:
        """The whole-number variables' values for this card. The solver works out the others."""
        return {
            self.label(variable): variable.value
            for variable in self.structure.start_from(card)
            if id(variable) in self._labels
        }

    def store(self, value_of: Callable[[str], float]) -> None:
        """Puts a solution into the Pyomo model."""
        for variable in self.structure.model.component_data_objects(pyo.Var):
            value = value_of(self.label(variable)) if id(variable) in self._labels else 0
            variable.set_value(value, skip_validation=True)
