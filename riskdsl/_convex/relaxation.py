"""The convex relaxation of a risk score: the least loss L of real coefficients in a box.

L is convex, so it lies above its tangent plane at any point t, where the gradient is g:

    L(u) >= L(t) + sum over j of min(g[j] * (low[j] - t[j]), g[j] * (high[j] - t[j]))    for every u in the box.

That is the dual value at t. It is a bound wherever t is, and Newton's method only makes it tight.
"""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from riskdsl._convex.design import Design
from riskdsl._families.newton import descent
from riskdsl._ir.arrays import Floats

# A hundredth of the gap that counts as a proof.
_CONVERGED = 1e-8


@dataclass(frozen=True, eq=False)
class Relaxation:
    """The `coefficients` have this `loss`. Nothing in the box has a loss below `bound`."""

    coefficients: Floats
    loss: float
    bound: float


def newton_steps(design: Design, low: Floats, high: Floats, start: Floats | None = None) -> Iterator[Relaxation]:
    """Ever better fits and bounds. The caller may stop at any of them."""
    bound, rounding = design.likelihood.least, design.rounding(low, high)
    for at, loss, gradient, _ in descent(
        design.likelihood, design.x, low, high, design.start() if start is None else start
    ):
        fall = np.minimum(gradient * (low - at), gradient * (high - at)).sum()
        bound = max(bound, float(loss + fall - rounding))
        yield Relaxation(at, float(loss), bound)
        if -fall <= _CONVERGED * abs(loss) + rounding:
            return
