"""Boosts or backfits the shapes in all bags, and averages them."""

import math
from collections.abc import Iterable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import msgspec
import numpy as np

from riskdsl._gam.bags import Bagged, Bags
from riskdsl._gam.blending import blended
from riskdsl._gam.fading import faded
from riskdsl._gam.sample import Fitted, Part, Sample
from riskdsl._ir.arrays import Floats
from riskdsl._ir.plan import Learner
from riskdsl._ir.watch import Watch
from riskdsl._lanes import SINGLE_LANES

# Below this many rows, threads spend their time waiting for each other.
_ROWS_FOR_THREADS = 8_000
# Enough boosting to rank a pair by.
_TRIAL_LEARNER = Learner("boosting", rounds=40, rate=0.3, holdout=0.15, patience=10, bags=SINGLE_LANES)


class Bagging:
    def __init__(self, sample: Sample, singles: list[Part], threads: int, watch: Watch) -> None:
        self.sample, self.plan, self.singles, self.watch = sample, sample.plan, singles, watch
        self.threads = threads if len(sample.outcomes) >= _ROWS_FOR_THREADS else 1
        self._boosted: list[Bagged] = []  # the single shapes, from which pairs start
        self._latest: list[Bagged] = []

    def boosted(self, pairs: list[Part]) -> list[Fitted]:
        if not self._boosted:
            self.watch.stage = "boosting the shapes"
            self._boosted = self._in_bags(self.singles, {})
            if self.plan.blend and self.watch.left:
                self.watch.stage = "blending with splines"
                self._boosted = blended(self._boosted, self.singles, self.plan.blend, self.sample, self.watch)
        if not pairs:
            return self._averaged(self.singles, self._boosted)
        self.watch.stage = "boosting the pairs"
        # A pair is held monotone by itself, so its features' own shapes must be free to give way.
        held = {side.feature.name for part in pairs for side in part.sides if not side.is_free}
        moving = [*(part for part in self.singles if part.name in held), *pairs]
        return self._averaged([*self.singles, *pairs], self._in_bags(moving, {}))

    def backfitted(self, parts: list[Part], smoothing: dict[str, float]) -> list[Fitted]:
        return self._averaged(parts, self._in_bags(parts, smoothing))

    def faded(self, fits: list[Fitted]) -> list[Fitted]:
        """`fits` are the latest that were boosted."""
        # Factors that are fitted on only a part of the rows add more noise than they remove.
        holds_out_every_row = self.plan.learner.bags * self.plan.learner.holdout >= 1
        if not holds_out_every_row or not self.watch.left:
            return fits
        found = {fit.part.name for fit in fits[len(self.singles) :]} - {pair.name for pair in self.plan.pairs}
        return faded(fits, self._latest, self.sample, found)

    def trial_gains(self, pairs: Iterable[Part], score: Floats) -> list[float]:
        sample = replace(self.sample, plan=msgspec.structs.replace(self.plan, learner=_TRIAL_LEARNER))
        bags = Bags(sample, 0, self.watch, score)
        return [-bags.run([part], [], {}).loss for part in pairs]

    def _in_bags(self, moving: list[Part], smoothing: dict[str, float]) -> list[Bagged]:
        def run(group: int) -> Bagged:
            before = self._boosted[group].tables if self._boosted else {}
            start = [(part, before[part.name]) for part in self.singles if before]
            bagged = Bags(self.sample, group, self.watch).run(moving, start, smoothing)
            return replace(bagged, tables=before | bagged.tables)

        with ThreadPoolExecutor(self.threads) as executor:
            return list(executor.map(run, range(math.ceil(self.plan.learner.bags / SINGLE_LANES))))

    def _averaged(self, parts: list[Part], groups: list[Bagged]) -> list[Fitted]:
        learner, fits = self.plan.learner, []
        self._latest = groups
        # Bags that share most of their rows differ less than fresh samples would: the jackknife's factor.
        widening = math.sqrt((1 - learner.holdout) / learner.holdout) if learner.holdout else 1.0
        for part in parts:
            tables = np.concatenate([group.tables[part.name] for group in groups])[: learner.bags]
            deviations = (tables - tables.mean(axis=0)) * widening / math.sqrt(max(len(tables) - 1, 1))
            stack = np.concatenate([tables[: part.method.bags or None].mean(axis=0, keepdims=True), deviations])
            fits.append(Fitted(part, stack.reshape(-1, *part.sizes)))
        return fits
