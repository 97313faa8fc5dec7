"""From real points to whole ones: rounds them, and then moves one or two terms a step while that helps."""

from collections.abc import Iterator

import numpy as np

from riskdsl._ir.arrays import Floats, Mask
from riskdsl._search.large.expansion import NO_GAIN, Loss, Quadratic, Solution, StoppedError
from riskdsl._search.limits import Limits
from riskdsl._search.tolerances import ROW_ROUNDING

# Where points are coarse, the loss is expanded anew about the rounded ones.
_MOST_EXPANSIONS = 3
# An expansion holds only nearby, and a descent that has made this many moves for each term has left it behind.
_MOST_MOVES_A_TERM = 4
# The moves that are held against the limits at once.
_MOVES_AT_ONCE = 2_000
# A real intercept moves in steps of this share of a point.
_FINE_STEP = 0.125


class Lattice:
    """The values that each chosen term may have. The intercept is the last."""

    def __init__(self, loss: Loss, limits: Limits, chosen: Mask) -> None:
        self._domains = [np.array(loss.problem.domains[term], dtype=np.float64) for term in np.flatnonzero(chosen[:-1])]
        self._low, self._high = limits.low[chosen], limits.high[chosen]
        self._shift, self._step = loss.problem.intercept_shift, 1.0 if loss.problem.scale else _FINE_STEP

    def _around(self, place: int, value: float) -> Floats:
        if place < len(self._domains):
            values = self._domains[place]
        else:
            value = min(max(value, self._low[place]), self._high[place])
            values = self._shift + self._step * (round((value - self._shift) / self._step) + np.arange(-1.0, 2.0))
        return values[(values >= self._low[place]) & (values <= self._high[place])] if len(values) > 1 else values

    def nearest(self, place: int, value: float) -> float:
        values = self._around(place, value)
        return float(
            min(values[np.searchsorted(values, value).clip(1, None) - 1 :][:2], key=lambda x: abs(x - value), default=0)
        )

    def holds(self, points: Floats) -> Mask:
        """For each row of whole points, without an intercept."""
        inside = ((points >= self._low[:-1]) & (points <= self._high[:-1])).all(axis=1)
        for place, values in enumerate(self._domains):
            if values[-1] - values[0] >= len(values):
                inside &= np.isin(points[:, place], values)
        return np.asarray(inside)

    def steps(self, place: int, value: float) -> tuple[float, float]:
        """Down and up to the next values, or 0 at an end."""
        moves = self._around(place, value) - value
        down, up = moves[moves < -ROW_ROUNDING], moves[moves > ROW_ROUNDING]
        return float(down[-1]) if len(down) else 0.0, float(up[0]) if len(up) else 0.0


def _one_by_one(quadratic: Quadratic, limits: Limits, real: Solution, lattice: Lattice) -> Floats:
    """Rounds the best determined term, lets the others make up for it, and goes on."""
    inverse = np.linalg.inv(quadratic.stiffened(limits, real)[2][:, real.chosen])
    points, left = real.points[real.chosen], list(range(int(real.chosen.sum())))
    while left:
        left.remove(place := min(left, key=inverse.diagonal().__getitem__))
        whole, carried = lattice.nearest(place, points[place]), inverse[place] / inverse[place, place]
        points[left] += carried[left] * (whole - points[place])
        points[place] = whole
        inverse = inverse - np.outer(carried, inverse[place])
    return points


def _best_move(quadratic: Quadratic, limits: Limits, at: Solution, steps: Floats, penalty: float) -> Floats | None:
    """A move of one or two terms by their `steps` that passes the limits by less, or else the best within them."""
    terms = np.append(np.repeat(np.flatnonzero(at.chosen), 2), -1)
    moves, points = np.append(steps, 0.0), at.points
    opened = ((points[terms] + moves != 0) * 1.0 - (points[terms] != 0)) * (terms < len(points) - 1)
    crossed = quadratic.hessian[np.ix_(terms, terms)] * np.outer(moves, moves)
    alone = (quadratic.hessian[terms] @ points + quadratic.at_zero[terms]) * moves + crossed.diagonal() / 2
    alone += penalty * opened
    costs = alone[:, None] + alone + crossed
    pushes = np.vstack([limits.by_points[:, terms] * moves, limits.by_term[:, terms] * opened])
    used = limits.by_term @ (points != 0) + limits.by_feature @ limits.features_of(at.chosen) - limits.most_used
    over = np.concatenate([limits.by_points @ points - limits.most_points, used]) - ROW_ROUNDING
    in_reach = over + 2 * pushes.max(axis=1) > 0
    pushes, over = pushes[in_reach], over[in_reach, None]
    excess = np.maximum(over, 0).sum()
    is_open = np.triu(terms[:, None] != terms) & (moves != 0)[:, None]
    eases = (pushes[over[:, 0] > 0] < 0).any(axis=0)
    first, second = np.nonzero(is_open & (eases[:, None] | eases if excess else costs < -NO_GAIN))
    order = np.argsort(costs[first, second], kind="stable")
    for start in range(0, len(order), _MOVES_AT_ONCE):
        some = order[start : start + _MOVES_AT_ONCE]
        after = np.maximum(over + pushes[:, first[some]] + pushes[:, second[some]], 0).sum(axis=0)
        if after.min() <= max(excess - ROW_ROUNDING, 0):
            pair = [first[some[after.argmin()]], second[some[after.argmin()]]]
            return np.bincount(terms[pair] % len(points), moves[pair], len(points)).astype(np.float64)
    return None


def _descended(quadratic: Quadratic, limits: Limits, start: Solution, lattice: Lattice, penalty: float) -> Floats:
    terms, points = np.flatnonzero(start.chosen), start.points.copy()
    steps = np.array([lattice.steps(place, points[term]) for place, term in enumerate(terms)])
    for _ in range(_MOST_MOVES_A_TERM * len(terms)):
        move = _best_move(quadratic, limits, Solution(start.chosen, points, 0.0), steps.ravel(), penalty)
        if move is None:
            break
        if quadratic.stop[0]:
            raise StoppedError
        points += move
        for place in np.flatnonzero(move[terms]).tolist():
            steps[place] = lattice.steps(place, points[terms[place]])
    return points


def whole_points(loss: Loss, limits: Limits, chosen: Mask, real: Floats) -> Iterator[Floats]:
    """Several tries: from rounding each term by itself, and from rounding them one by one."""
    lattice, at_real = Lattice(loss, limits, chosen), loss.expanded(real, chosen)
    plain = [lattice.nearest(place, value) for place, value in enumerate(real[chosen].tolist())]
    for rounded in (plain, _one_by_one(at_real, limits, Solution(chosen, real, 0.0), lattice)):
        points, quadratic = np.zeros(len(real)), at_real
        points[chosen] = rounded
        for count in range(_MOST_EXPANSIONS):
            before, points = (
                points,
                _descended(quadratic, limits, Solution(chosen, points, 0.0), lattice, loss.problem.penalty),
            )
            if count and np.array_equal(before, points):
                break
            yield points
            quadratic = loss.expanded(points, chosen)
