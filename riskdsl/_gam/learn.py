"""Runs a plan's learner: the single shapes, the search for pairs, the pairs, then fading."""

import math
from functools import cached_property
from itertools import combinations
from typing import TYPE_CHECKING

import numpy as np

from riskdsl._gam.fast import quadrant_gain
from riskdsl._gam.least_squares import LeastSquares
from riskdsl._gam.sample import Fitted, Part, Sample, total_score
from riskdsl._gam.tolerances import TINY
from riskdsl._ir.arrays import Array, Floats
from riskdsl._ir.plan import MOST_PAIR_CELLS, PairSearchPlan, ShapePlan
from riskdsl._ir.watch import Watch
from riskdsl._scoring.predict import locate

if TYPE_CHECKING:
    from riskdsl._gam.bagging import Bagging

# In rows, added to each quadrant.
_FAST_SHRINKAGE = 10


class Training:
    def __init__(self, sample: Sample, threads: int, watch: Watch) -> None:
        self.sample, self.plan, self.threads, self.watch = sample, sample.plan, threads, watch
        self.singles = [sample.part(shape) for shape in self.plan.shapes]

    @cached_property
    def _bagging(self) -> "Bagging":
        from riskdsl._gam.bagging import Bagging  # which loads Numba, and least squares has no need of that

        return Bagging(self.sample, self.singles, self.threads, self.watch)

    def run(self) -> list[Fitted]:
        fits = self._with_pairs()
        return self._bagging.faded(fits) if self.plan.learner.name == "boosting" else fits

    def _with_pairs(self) -> list[Fitted]:
        search, pairs = self.plan.pair_search, [self.sample.part(shape) for shape in self.plan.pairs]
        if not search:
            return self._fit(pairs)
        fits, count = self._fit(pairs), len(pairs) + search.count
        while len(pairs) < count and (left := self._candidates(search, pairs)) and self.watch.left:
            self.watch.stage = "choosing pairs"
            score = total_score(fits, len(self.sample.outcomes))
            gains = self._fast_gains(left, score, fits) if search.search == "fast" else self._trial_gains(left, score)
            best = np.argsort(-np.array(gains), kind="stable")[: search.count if search.search == "fast" else 1]
            pairs = sorted([*pairs, *(self.sample.part(left[index]) for index in best)], key=lambda pair: pair.name)
            fits = self._fit(pairs)
        return fits

    def _candidates(self, search: PairSearchPlan, taken: list[Part]) -> list[ShapePlan]:
        sides, names = self.plan.sides, {pair.name for pair in taken}
        free = [name for name, side in sides.items() if not side.curve]  # a pair could undo a curve
        every = [ShapePlan(pair, search.method) for pair in combinations(free, 2)]
        small = [
            pair for pair in every if math.prod(sides[name].pair_axis.size for name in pair.features) <= MOST_PAIR_CELLS
        ]
        return [pair for pair in small if pair.name not in names]

    def _fast_gains(self, pairs: list[ShapePlan], score: Floats, fits: list[Fitted]) -> list[float]:
        gradient, curvature = self.sample.derivatives(score + self.sample.intercept(score))
        if self.plan.family.gives_risk:
            # Near a risk of 0 or 1 the curvature vanishes, and a few surprising rows would choose the pairs.
            curvature = self.sample.weight
        slots: dict[str, Array] = {}
        for fit in fits[: len(self.singles)]:
            (side,) = fit.part.sides
            slot = locate(side.pair_axis, side.feature, self.sample.rows)[0]
            # Levels have no order but that of their effects.
            slots[fit.part.name] = (
                np.argsort(np.argsort(fit.table))[slot] if side.feature.kind == "categories" else slot
            ).astype(np.uint16)
        sizes = {name: side.pair_axis.size for name, side in self.plan.sides.items()}
        shrinkage = _FAST_SHRINKAGE * curvature.sum() / self.sample.weight.sum() + TINY
        return [
            quadrant_gain(slots[a], slots[b], (sizes[a], sizes[b]), gradient, curvature, shrinkage)
            for a, b in (pair.features for pair in pairs)
        ]

    def _trial_gains(self, pairs: list[ShapePlan], score: Floats) -> list[float]:
        """Fits each pair alone on the residuals."""
        parts = (self.sample.part(pair) for pair in pairs if self.watch.left)
        if self.plan.learner.name != "least_squares":
            return self._bagging.trial_gains(parts, score)
        scores = (
            score + total_score(LeastSquares(self.sample, [part], score).run(self.watch).fits(), len(score))
            for part in parts
        )
        return [-self.sample.loss(score + self.sample.intercept(score)) for score in scores]

    def _fit(self, pairs: list[Part]) -> list[Fitted]:
        learner, parts = self.plan.learner, [*self.singles, *pairs]
        if learner.name == "boosting":
            return self._bagging.boosted(pairs)
        self.watch.stage = learner.name.replace("_", " ")
        smooth = [part for part in parts if part.method.kind != "trees"]
        nothing = np.zeros(len(self.sample.outcomes))
        if len(smooth) == len(parts):
            return LeastSquares(self.sample, parts, nothing).run(self.watch, learner.name == "backfitting").fits()
        penalties = LeastSquares(self.sample, smooth, nothing).run(self.watch).penalties
        chosen = {part.name: weight for index, part in enumerate(smooth) if (weight := penalties.smoothing(index))}
        return self._bagging.backfitted(parts, chosen)
