"""Lattice cutting planes, for any solver that takes lazy constraints: the loss enters one tree as cuts.

The model's `loss` is a stand-in that only planes hold up. Where a solution has it below the true loss, a plane
is added. Relaxed solutions are now and then rounded and polished into cards.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from riskdsl._ir.problem import Card
from riskdsl._lower.likelihood import ProfilePlanes
from riskdsl._lower.planes import Planes
from riskdsl._solvers.runs import Run

# A solver must hold rows more tightly than this, or it would offer again a solution that was just cut off.
FEASIBILITY = 1e-7
_LACK_AT_A_CARD = 3 * FEASIBILITY
# Between cards, a shallower cut costs more than it gains.
_LACK_BETWEEN_CARDS = 1e-3
# Each rounding waits this many times as long as the last.
_ROUNDING_PATIENCE = 1.3


@dataclass(frozen=True)
class Cut:
    """factors · variables >= least"""

    factors: list[float]
    least: float


class Lattice:
    """Every method takes the values of `variables`, in their order."""

    def __init__(self, run: Run, planes: Planes | ProfilePlanes) -> None:
        self._run, self._planes = run, planes
        structure, scale = run.structure, run.structure.problem.scale
        inputs = (
            [*structure.points, structure.model.intercept] if scale else [*structure.coefficients, structure.offset]
        )
        (loss,) = planes.means
        self.variables = [*inputs, loss]
        self._scale = scale or 1.0
        self._offset = structure.problem.intercept_shift / self._scale  # what the whole intercept leaves out
        self._nodes = 0
        self._next_rounding = 1.0

    def cut_at_card(self, values: Sequence[float]) -> Cut | None:
        return self._cut(values, between_cards=False)

    def cut_between_cards(self, values: Sequence[float]) -> Cut | None:
        return self._cut(values, between_cards=True)

    def _cut(self, values: Sequence[float], between_cards: bool) -> Cut | None:
        coefficients = np.array(values[:-1]) / self._scale
        coefficients[-1] += self._offset
        (plane,) = (self._planes.deepest if between_cards else self._planes.tangents)(coefficients)
        lack = plane.constant + plane.factors @ coefficients - values[-1]
        if lack <= (_LACK_BETWEEN_CARDS if between_cards else _LACK_AT_A_CARD) * max(1, abs(plane.constant)):
            return None
        return Cut([*(-plane.factors / self._scale).tolist(), 1.0], plane.constant + plane.factors[-1] * self._offset)

    def is_time_to_round(self) -> bool:
        """Counts one more node."""
        self._nodes += 1
        if self._nodes < self._next_rounding:
            return False
        self._next_rounding = self._nodes * _ROUNDING_PATIENCE
        return True

    def round(self, points: Sequence[float]) -> Card | None:
        """Keeps the largest of these relaxed points, and returns the best card known after polishing them."""
        kept = np.array(points)
        kept[np.argsort(-np.abs(kept))[max(self._run.structure.ranges.most_terms, 0) :]] = 0
        return self._run.on_points(kept.tolist(), polish=True)
