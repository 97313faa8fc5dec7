"""Chooses terms on a quadratic loss: it adds, drops and swaps terms, and then whole features.

With K the inverse Hessian of the chosen terms and W = K @ (their rows of the Hessian), dropping term i costs
points[i]² / 2K[i, i], and adding term j gains gradient[j]² / 2s[j], where s[j] is the curvature that the chosen terms
leave of j. After dropping i, that gradient is less by W[i, j] * points[i] / K[i, i], and s is more by
W[i, j]² / K[i, i]. These rank the moves, and a fit within the limits decides.

A limit that binds is first taken to go on binding. That hides the moves that leave it, such as a cut inside the bin
that has the least points allowed, so the moves are then ranked again as if every limit might go slack.
"""

from collections import Counter
from collections.abc import Iterator
from itertools import islice

import numpy as np

from riskdsl._ir.arrays import Floats, Mask
from riskdsl._ir.problem import Problem, Turn
from riskdsl._search.large.expansion import Quadratic, Solution
from riskdsl._search.limits import Limits

# The moves that are fitted, in a row and in vain, before a selection counts as settled.
_MOST_TRIALS = 12
# What a quadratic misjudges is the cost of dropping a term, so each term gets its own rivals, from this many moves.
_RIVALS_A_TERM = 2
_MOST_RANKED = 1_000
# The unused features that are tried in the place of another.
_MOST_NEWCOMERS = 4
# Less than this gain in the loss is lost in rounding.
_LEAST_GAIN = 1e-6


class Selection:
    def __init__(self, quadratic: Quadratic, limits: Limits, problem: Problem, chosen: Mask, start: Floats) -> None:
        self._quadratic, self._limits, self._problem = quadratic, limits, problem
        self._price = problem.penalty + _LEAST_GAIN
        self._is_first = not (chosen & ~limits.forced).any()
        self._now = quadratic.least(limits, chosen, start)

    def with_turns_settled(self) -> Limits:
        """Puts each turn where it costs least, beside the terms that would be chosen without it."""
        turns = self._problem.each(Turn)
        free = self._improved(self._now, self._limits.with_any_features()) if turns else self._now
        for turn in turns:
            chosen = free.chosen.copy()
            chosen[[term for step in turn.steps for term in step]] = True
            chosen = self._limits.with_companions(chosen)
            options = (self._limits.turning_at(turn.steps, place) for place in range(len(turn.steps) + 1))
            self._limits = min(options, key=lambda turned: self._quadratic.least(turned, chosen, free.points).value)
        return self._limits

    def best(self) -> Mask:
        limits = self._limits
        now = self._meeting_demands(self._refitted(self._now, self._now.chosen))
        if self._is_first:
            now = self._within_feature_limits(self._improved(now, limits.with_any_features()))
        now = self._improved(now, limits)
        while limits.by_feature.any() and (better := next(self._feature_swaps(now), None)):
            now = better
        return now.chosen

    def rivals(self) -> Iterator[Mask]:
        """For each term, the best few sets with another in its place, even if they seem to lose."""
        now, given = self._refitted(self._now, self._now.chosen), Counter[bytes]()
        for moved in islice(self._moves(now, self._limits, None, False, least_gain=-np.inf), _MOST_RANKED):
            given[kept := (now.chosen & moved).tobytes()] += 1
            if given[kept] <= _RIVALS_A_TERM and not np.array_equal(moved, now.chosen):
                yield moved

    def _refitted(self, near: Solution, chosen: Mask) -> Solution:
        return self._quadratic.least(self._limits, self._limits.with_companions(chosen), near.points)

    def _cost(self, solution: Solution) -> float:
        return solution.value + self._price * int(solution.chosen.sum())

    def _gains(self, now: Solution, may_slacken: bool = False) -> Floats:
        """By the chosen term that is dropped, or last none, and by the term that is added, or last none."""
        limits, chosen = self._limits, now.chosen
        gradient, diagonal, rows = self._quadratic.stiffened(limits, now)
        if may_slacken:
            diagonal, rows = self._quadratic.hessian.diagonal(), self._quadratic.hessian[chosen]
        inverse = np.linalg.inv(rows[:, chosen])
        carried, own, points = inverse @ rows, inverse.diagonal(), now.points[chosen]
        left = np.maximum(diagonal - (rows * carried).sum(axis=0), np.finfo(float).eps * diagonal)
        slopes = np.vstack([gradient - carried * (points / own)[:, None], gradient])
        curvatures = np.vstack([left + carried**2 / own[:, None], left])
        moves = np.clip(-slopes / curvatures, np.minimum(limits.low, 0), np.maximum(limits.high, 0))
        gains = -moves * (slopes + curvatures * moves / 2) - self._price
        gains[:, chosen | limits.companion] = -np.inf
        gains[:, -1] = 0
        gains[:-1] += (self._price - points**2 / own / 2)[:, None]
        gains[:-1][(limits.forced | limits.companion)[chosen]] = -np.inf
        return np.asarray(gains)

    def _overuse_with_each(self, chosen: Mask, limits: Limits) -> Floats:
        """By row and added term."""
        is_new = ~limits.features_of(chosen)[limits.feature_of]
        return limits.overuse(chosen)[:, None] + limits.by_term + limits.by_feature[:, limits.feature_of] * is_new

    def _meeting_demands(self, now: Solution) -> Solution:
        """Adds the terms that statements such as `use age` ask for."""
        limits = self._limits
        while excess := limits.excess(now.chosen):
            excesses = np.maximum(self._overuse_with_each(now.chosen, limits), 0).sum(axis=0)
            excesses[now.chosen | limits.companion | (limits.low == limits.high)] = np.inf
            term = np.lexsort((-self._gains(now)[-1], excesses))[0]
            if excesses[term] >= excess:
                break
            now = self._refitted(now, now.chosen | (np.arange(len(excesses)) == term))
        return now

    def _moves(
        self, now: Solution, limits: Limits, among: Mask | None, may_slacken: bool, least_gain: float = _LEAST_GAIN
    ) -> Iterator[Mask]:
        """The sets one move away that meet the limits, the most promising first. Additions come before swaps."""
        chosen, terms = now.chosen, np.flatnonzero(now.chosen)
        gains, excess = self._gains(now, may_slacken), limits.excess(chosen)
        is_passed = self._overuse_with_each(chosen, limits) > np.maximum(limits.overuse(chosen), 0)[:, None]
        is_last = np.bincount(limits.feature_of[chosen & ~limits.companion], minlength=limits.by_feature.shape[1]) == 1
        relieves = (limits.by_term + (limits.by_feature * is_last)[:, limits.feature_of])[:, terms] > 0
        gains[np.vstack([~relieves.T, np.ones(len(relieves))]) @ is_passed > 0] = -np.inf
        if among is not None:
            gains[:, ~among] = -np.inf
        drops, adds = np.nonzero(gains > least_gain)
        for move in np.lexsort((-gains[drops, adds], drops < len(terms))):
            moved = chosen.copy()
            moved[terms[drops[move] : drops[move] + 1]] = False
            moved[adds[move]] = True  # the last is the intercept, which is there already
            if limits.excess(moved := limits.with_companions(moved)) <= excess:
                yield moved

    def _promising_moves(self, now: Solution, limits: Limits, among: Mask | None) -> Iterator[Mask]:
        """The first of both rankings, each once: where no limit binds, the rankings are the same."""
        tried: set[bytes] = set()
        for may_slacken in (False, True):
            for moved in islice(self._moves(now, limits, among, may_slacken), _MOST_TRIALS):
                if moved.tobytes() not in tried:
                    tried.add(moved.tobytes())
                    yield moved

    def _improved(self, now: Solution, limits: Limits, among: Mask | None = None) -> Solution:
        while True:
            trials = (self._refitted(now, moved) for moved in self._promising_moves(now, limits, among))
            better = next((trial for trial in trials if self._cost(trial) < self._cost(now) - _LEAST_GAIN / 2), None)
            if better is None:
                return now
            now = better

    def _within_feature_limits(self, now: Solution) -> Solution:
        """Drops the cheapest feature until the limits hold."""
        limits = self._limits
        while excess := limits.excess(now.chosen):
            optional = np.flatnonzero(limits.features_of(now.chosen) & ~limits.features_of(limits.forced))
            smaller = (now.chosen & (limits.feature_of != feature) for feature in optional)
            options = [self._refitted(now, fewer) for fewer in smaller if limits.excess(fewer) < excess]
            if not options:
                break
            now = min(options, key=self._cost)
        return now

    def _feature_swaps(self, now: Solution) -> Iterator[Solution]:
        """The better selections that have an unused feature in another's place."""
        limits, gains = self._limits, self._gains(now)[-1]
        by_promise = dict.fromkeys(limits.feature_of[np.argsort(-gains)[: (gains > 0).sum()]].tolist())
        unused = (feature for feature in by_promise if not limits.features_of(now.chosen)[feature])
        for feature in islice(unused, _MOST_NEWCOMERS):
            grown = self._improved(now, limits.with_any_features(), limits.feature_of == feature)
            swapped = self._within_feature_limits(grown)
            if limits.features_of(swapped.chosen)[feature] and not limits.excess(swapped.chosen):
                swapped = self._improved(swapped, limits)
                if self._cost(swapped) < self._cost(now) - _LEAST_GAIN:
                    yield swapped
