"""A problem's limits on its points and terms, as dense arrays. The last variable is the intercept."""

from dataclasses import dataclass, replace

import numpy as np

from riskdsl._ir.arrays import Floats, Ints, Mask
from riskdsl._ir.problem import Problem


def _dense(rows: list[dict[int, float]], width: int) -> Floats:
    matrix = np.zeros((len(rows), width))
    for line, row in zip(matrix, rows, strict=True):
        line[list(row)] = list(row.values())
    return matrix


@dataclass(frozen=True, eq=False)
class Limits:
    """low <= points <= high; by_points @ points <= most_points; and a like limit on the used terms and features.

    A `companion` is in the fit whenever a term of its feature is: a base, or the term for rare values.
    """

    low: Floats
    high: Floats
    by_points: Floats
    most_points: Floats
    by_term: Floats
    by_feature: Floats
    most_used: Floats
    feature_of: Ints
    forced: Mask
    companion: Mask

    @staticmethod
    def of(problem: Problem) -> "Limits":
        width, features = len(problem.terms) + 1, len(problem.blocks)
        on_points = [row for row in problem.joint_rows if row.points]
        on_use = [row for row in problem.joint_rows if not row.points]
        intercept = np.array(problem.intercept_range()) + problem.intercept_shift
        low, high = np.array([*((min(domain), max(domain)) for domain in problem.domains), intercept]).T
        if problem.scale is None and problem.has_intercept:
            low[-1], high[-1] = -np.inf, np.inf
        return Limits(
            low,
            high,
            _dense([row.points for row in on_points], width),
            np.array([row.limit for row in on_points], dtype=np.float64),
            _dense([row.used for row in on_use], width),
            _dense([row.features for row in on_use], features + 1),
            np.array([row.limit for row in on_use], dtype=np.float64),
            np.append(problem.feature_of, features),
            np.array([*(0 not in domain for domain in problem.domains), True]),
            np.array([*(term.role in ("base", "rare") for term in problem.terms), False]),
        )

    def features_of(self, chosen: Mask) -> Mask:
        return np.bincount(self.feature_of[chosen], minlength=self.by_feature.shape[1]) > 0

    def with_companions(self, chosen: Mask) -> Mask:
        own = chosen & ~self.companion
        return np.asarray(own | (self.companion & self.features_of(own)[self.feature_of] & (self.low < self.high)))

    def overuse(self, chosen: Mask) -> Floats:
        """By how much each row on terms and features is passed. It is negative where there is room."""
        return self.by_term @ chosen + self.by_feature @ self.features_of(chosen) - self.most_used

    def excess(self, chosen: Mask) -> float:
        return float(np.maximum(self.overuse(chosen), 0).sum())

    def with_any_features(self) -> "Limits":
        """Without the limits on how many features there are."""
        counts_features = (self.by_feature > 0).any(axis=1) & ~self.by_term.any(axis=1)
        return replace(self, most_used=np.where(counts_features, np.inf, self.most_used))

    def turning_at(self, steps: tuple[dict[int, float], ...], turn: int) -> "Limits":
        """With the steps before `turn` falling, and the others rising."""
        rows = _dense(list(steps), len(self.low)) * np.where(np.arange(len(steps)) < turn, 1, -1)[:, None]
        is_bound = np.count_nonzero(rows, axis=1) == 1
        bounds = rows[is_bound].sum(axis=0)
        return replace(
            self,
            low=np.where(bounds < 0, np.clip(0, self.low, self.high), self.low),
            high=np.where(bounds > 0, np.clip(0, self.low, self.high), self.high),
            by_points=np.vstack([self.by_points, rows[~is_bound]]),
            most_points=np.append(self.most_points, np.zeros((~is_bound).sum())),
        )
