"""While no card meets the limits on predicted positives: the points and cut that came nearest."""

import math

import numpy as np

from riskdsl._ir.arrays import Floats, Ints
from riskdsl._ir.solving import Attempt
from riskdsl._search.pool import Pool
from riskdsl._search.structure import Chosen, may_hold
from riskdsl._search.table import Table
from riskdsl._search.task import FIRST_LIMIT


class NearestAttempt:
    def __init__(self, pool: Pool) -> None:
        self._pool = pool
        self._least_excess = math.inf
        self.attempt: Attempt | None = None

    def consider(self, support: Ints, table: Table, choices_of_points: Floats) -> None:
        """Each limit is scaled to span about 1, so their excesses can be added."""
        pool, limits = self._pool, self._pool.task.goal.positives_limits
        if pool.cards or not len(limits):
            return
        for points in choices_of_points:
            if pool.stopped and self.attempt:
                return
            if not may_hold(pool.task.choices, Chosen(support, points, True)):
                continue
            scores, level = np.unique(points @ table.x, return_inverse=True)
            loads = np.array([np.bincount(level, load) for load in table.sums[FIRST_LIMIT:][: len(limits)]])
            from_each_score = np.cumsum(loads[:, ::-1], axis=1)[:, ::-1]
            excesses = np.maximum(from_each_score - limits[:, None], 0).sum(axis=0)
            if excesses.min() < self._least_excess:
                self._least_excess, best = float(excesses.min()), int(excesses.argmin())
                cut = float(scores[best] + scores[best - 1]) / 2 if best else -math.inf
                self.attempt = Attempt(dict(zip(support.tolist(), points.tolist(), strict=True)), cut)
