"""Rules out the points, intercepts and sizes that no card as good as a known one can have.

To rule out the top of a range, the coefficient is held there and all others are fitted as real numbers.
If the dual value is above the known card's objective, every card with such a value is worse.
"""

import math
from collections.abc import Sequence
from dataclasses import replace

from riskdsl._convex.design import Design
from riskdsl._convex.ranges import Ranges
from riskdsl._convex.relaxation import Relaxation, newton_steps
from riskdsl._ir.arrays import Floats
from riskdsl._ir.problem import Card

# A card that ties with the known one must stay in the model, however either was rounded.
_TIE = 1e-8


def narrowed(design: Design, known: Card, relaxation: Relaxation, steps: int) -> Ranges:
    """Ranges that hold every card as good as `known`, found in about this many Newton steps."""
    narrowing = _Narrowing(design, known, relaxation, steps)
    before = None
    while narrowing.ranges != before:  # each narrower range raises the other bounds
        before = narrowing.ranges
        narrowing.go_round()
    return narrowing.ranges


class _Narrowing:
    def __init__(self, design: Design, known: Card, relaxation: Relaxation, steps: int) -> None:
        self.design, self.steps_left = design, steps
        self.problem = problem = design.problem
        self.start: Floats = relaxation.coefficients
        self.ceiling = known.objective + _TIE * (1 + abs(known.objective))
        self.ranges = Ranges.of(problem)
        if problem.penalty:
            affordable = math.floor((self.ceiling - relaxation.bound) / problem.penalty)
            self.ranges = replace(self.ranges, most_terms=min(self.ranges.most_terms, affordable))

    def go_round(self) -> None:
        *fitted, intercept = self.start * (self.problem.scale or 1)
        for term, points in enumerate(fitted[: len(self.problem.terms)]):
            self._narrow(term, sorted(self.ranges.domains[term]), points)
        low, high = self.ranges.intercept
        if self.problem.scale and low < high:
            self._narrow(None, range(int(low), int(high) + 1), intercept)
        if self.ranges.fewest_terms >= self.ranges.most_terms:
            domains = tuple((0,) if 0 in domain else domain for domain in self.ranges.domains)
            self.ranges = replace(self.ranges, domains=domains)

    def _with(self, term: int | None, values: Sequence[int]) -> Ranges:
        """The ranges with these rising values for a term or, if there is none, for the intercept."""
        if term is None:
            return replace(self.ranges, intercept=(values[0], values[-1]))
        domains = self.ranges.domains
        return replace(self.ranges, domains=(*domains[:term], tuple(values), *domains[term + 1 :]))

    def _narrow(self, term: int | None, values: Sequence[int], fitted: float) -> None:
        """Bisects for the longest run at each end that can be ruled out. The value nearest to the fitted one stays."""
        kept = min(values, key=lambda value: abs(value - fitted))
        for _ in ("the low end", "the high end"):
            dropped, most = 0, values.index(kept)
            while dropped < most and self.steps_left > 0:
                # Where the outermost value stays, as it mostly does, one fit settles the matter.
                count = (dropped + most + 1) // 2 if dropped else 1
                run = values[:count]
                if self._is_ruled_out(self._with(term, run if run[0] <= run[-1] else run[::-1])):
                    dropped = count
                else:
                    most = count - 1
            values = values[dropped:][::-1]
        self.ranges = self._with(term, values)

    def _is_ruled_out(self, ranges: Ranges) -> bool:
        ceiling = self.ceiling - self.problem.penalty * ranges.fewest_terms
        for fit in newton_steps(self.design, *self.design.box(ranges), self.start):
            self.steps_left -= 1
            if fit.bound > ceiling:
                return True
            if fit.loss <= ceiling or self.steps_left <= 0:
                break
        return False
