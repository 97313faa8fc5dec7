"""Nodes of the general tree, many at a time, and their bounds.

A node's coefficients are β = slope * anchor + θ. Each θ is in the range that the term's remaining points allow, and a
term that is not yet anchored at some points has the anchor 0. A node carries an expansion of the loss, its own or an
ancestor's. That quadratic's least point in the node gives the move for the plane of `_families/likelihood.py`, and the
plane's least value in the node is the bound. So a bound needs no new expansion unless the move is long.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from riskdsl._families.likelihood import Likelihood, plane_drop
from riskdsl._families.newton import box_steps, times
from riskdsl._ir.arrays import Array, Floats, Ints

# In a column's mean square. Where the classes are told apart, this stops a coefficient on its way to infinity.
_DAMPING = 1e-5
_NO_REACH = 1e-12


class Nodes(NamedTuple):
    """Each array is by node. Those by column speak of `columns`, some of which the node may have given up."""

    slots: Ints  # for each term that a card has, the run that gives it
    columns: Ints
    least: Floats  # by column: the points that are left
    most: Floats
    anchor: Floats  # NaN where there is none
    best: Floats  # by column: the last estimate of the best coefficients
    slope: Floats
    bound: Floats  # on the loss
    share: Floats  # of the whole tree
    rounds: Ints  # of Newton's method on this very node; with none, the expansion is an ancestor's
    # The expansion, its owner's step to its least point, and the reach of that step.
    at: Floats
    loss: Floats
    gradient: Floats
    hessian: Floats
    settling: Floats
    settling_reach: Floats

    @property
    def count_of_nodes(self) -> int:
        return len(self.bound)

    def take(self, which: Array | slice) -> "Nodes":
        return Nodes._make(each[which] for each in self)

    @staticmethod
    def joined(parts: Sequence["Nodes"]) -> "Nodes":
        return parts[0] if len(parts) == 1 else Nodes._make(map(np.concatenate, zip(*parts, strict=True)))


class Verdicts(NamedTuple):
    """`nodes` have their new bounds and estimates."""

    nodes: Nodes
    start: Floats  # coefficients that are in the node, near its expansion
    estimate: Floats  # of the least loss, by the quadratic
    pessimistic: Floats  # the same, were the curvature to grow on the way
    reach: Floats


def coefficient_ranges(least: Floats, most: Floats, slopes: tuple[float, float]) -> tuple[Floats, Floats]:
    return np.minimum(least * slopes[0], least * slopes[1]), np.maximum(most * slopes[0], most * slopes[1])


def _dot(left: Floats, right: Floats) -> Floats:
    return np.asarray(np.einsum("ij,ij->i", left, right))


class Bounder:
    def __init__(self, likelihood: Likelihood, x: Floats, slopes: tuple[float, float], rounding: float) -> None:
        """The last column of x is all zeros, and pads the nodes to a common width."""
        self._likelihood, self._x, self._slopes, self._rounding = likelihood, x, slopes, rounding
        self._damping, self._largest = _DAMPING * x.var(axis=1), np.abs(x).max(axis=1)

    def judged(self, nodes: Nodes) -> Verdicts:
        anchor, is_own = np.nan_to_num(nodes.anchor), nodes.rounds > 0
        low, high = coefficient_ranges(nodes.least - anchor, nodes.most - anchor, self._slopes)
        start, best, slope = self._least_point(nodes, anchor, low, high)

        whole, settling = best - nodes.at, nodes.settling
        reach = self._reach(nodes, whole - settling)
        # An inherited move is shortened to where its plane is highest. A node's own step is taken whole.
        length = np.where(is_own, 1.0, (1 - nodes.settling_reach) * -np.expm1(-reach) / reach)
        move, moved = settling + length[:, None] * (whole - settling), nodes.settling_reach + length * reach
        turn = times(nodes.hessian, move)
        tilt = nodes.gradient + turn
        along = _dot(tilt, anchor)
        bound = nodes.loss - plane_drop(moved) * _dot(move, turn) - _dot(tilt, nodes.at)
        bound += np.minimum(tilt * low, tilt * high).sum(axis=1) + np.minimum(*(along * each for each in self._slopes))
        bound -= self._rounding * (1 + _dot(self._largest[nodes.columns], np.abs(move)))
        is_valid = (moved <= 1) & (length >= 0)

        before, estimate = (
            nodes.loss + _dot(each, nodes.gradient + times(nodes.hessian, each) / 2) for each in (settling, whole)
        )
        judged = nodes._replace(
            best=best,
            slope=slope,
            bound=np.fmax(nodes.bound, np.where(is_valid, bound, -np.inf)),
            settling=np.where(is_own[:, None], whole, settling),
            settling_reach=np.where(is_own, reach, nodes.settling_reach),
        )
        return Verdicts(
            judged, start, estimate, estimate + (estimate - before) * reach / 3, nodes.settling_reach + reach
        )

    def _least_point(self, nodes: Nodes, anchor: Floats, low: Floats, high: Floats) -> tuple[Floats, Floats, Floats]:
        """A start in each node, the coefficients at which its quadratic is least, and their slope."""
        size = anchor.shape[1]
        theta = np.clip(nodes.best - nodes.slope[:, None] * anchor, low, high)
        start = theta + nodes.slope[:, None] * anchor
        hessian = np.empty((len(anchor), size + 1, size + 1))  # the slope is the last
        inner = hessian[:, :size, :size]
        inner[:] = nodes.hessian
        inner[:, np.arange(size), np.arange(size)] += self._damping[nodes.columns]
        hessian[:, size, :size] = hessian[:, :size, size] = shared = times(inner, anchor)
        hessian[:, size, size] = _dot(shared, anchor)
        gradient = nodes.gradient + times(inner, start - nodes.at)
        steps = box_steps(
            hessian,
            np.column_stack([gradient, _dot(gradient, anchor)]),
            np.column_stack([low - theta, self._slopes[0] - nodes.slope]),
            np.column_stack([high - theta, self._slopes[1] - nodes.slope]),
        )
        slope = np.clip(nodes.slope + steps[:, size], *self._slopes)
        return start, np.clip(theta + steps[:, :size], low, high) + slope[:, None] * anchor, slope

    def _reach(self, nodes: Nodes, move: Floats) -> Floats:
        used, place = np.unique(nodes.columns, return_inverse=True)
        spread = np.zeros((2, len(move), len(used)))
        np.put_along_axis(spread, place.reshape(1, *move.shape), np.array([nodes.at, move]), axis=2)
        linear, moved = (spread.reshape(-1, len(used)) @ self._x[used]).reshape(2, len(move), -1)
        return np.maximum(self._likelihood.reach(linear, moved), _NO_REACH)
