"""Chooses terms. The optional columns are halved again and again into runs, and each of a node's slots names a run.

A node holds the cards that take one term from each slot's run, and no term twice. Slots of one run are neighbours.
"""

import numpy as np

from riskdsl._families.newton import times
from riskdsl._ir.arrays import Floats, Ints, Mask
from riskdsl._search.general.nodes import Nodes
from riskdsl._search.limits import Limits
from riskdsl._search.tolerances import TREE_RIDGE

# The run of a slot that a smaller card leaves empty.
EMPTY = 0
ALL = 1
# The strongest features come first, so a run of several is split nearer to its start.
_FIRST_SHARE = 0.1
# As a share of the curvature. It keeps the inverse Hessian sound where terms are collinear.
_STEERING_RIDGE = 1e-6


def _halved(feature_of: Ints) -> tuple[list[tuple[int, int]], list[tuple[int, int]]]:
    """By run: its columns, and the two runs that it splits into. It is split between features while it has several."""
    ends = np.flatnonzero(np.diff(feature_of)) + 1
    spans, parts = [(0, 0), (0, len(feature_of))], [(EMPTY, EMPTY)]
    while len(parts) < len(spans):
        start, stop = spans[len(parts)]
        between, wanted = ends[(ends > start) & (ends < stop)], start + _FIRST_SHARE * (stop - start)
        middle = between[np.abs(between - wanted).argmin()] if len(between) else (start + stop) // 2
        parts.append((len(spans), len(spans) + 1) if stop - start > 1 else (EMPTY, EMPTY))
        spans += [(start, middle), (middle, stop)] if stop - start > 1 else []
    return spans, parts


class Runs:
    """The optional columns are those from `first` on, by feature. `terms` names them."""

    def __init__(self, first: int, terms: Ints, limits: Limits) -> None:
        feature_of = limits.feature_of[terms]
        spans, parts = _halved(feature_of)
        (self.start, self.stop), (self.first_part, self.second_part) = first + np.array(spans).T, np.array(parts).T
        self.length = self.stop - self.start

        # By run and limit on size: the least that one of its terms adds, and that one of its features does.
        forced = limits.forced.copy()
        forced[-1] = False
        self._room = -limits.overuse(forced)
        by_feature = (limits.by_feature * ~limits.features_of(forced))[:, feature_of]
        self._by_term, self._by_feature = (
            np.array([factors[:, start:stop].min(axis=1) if stop > start else 0 * self._room for start, stop in spans])
            for factors in (limits.by_term[:, terms], by_feature)
        )
        # A run of several features gets a negative number of its own.
        is_single = [start < stop and feature_of[start] == feature_of[stop - 1] for start, stop in spans]
        self._feature = np.array(
            [feature_of[spans[run][0]] if each else -1 - run for run, each in enumerate(is_single)]
        )

    def slot_of(self, slots: Ints, columns: Ints) -> Ints:
        """By node and column, the first slot whose run has it, or -1."""
        found = np.full(columns.shape, -1)
        for slot in reversed(range(slots.shape[1])):
            found[(columns >= self.start[slots[:, slot, None]]) & (columns < self.stop[slots[:, slot, None]])] = slot
        return found

    def can_split(self, slots: Ints) -> Mask:
        """By node and slot: whether its run has more terms than it must give."""
        return np.asarray((slots[:, :, None] == slots[:, None, :]).sum(axis=2) < self.length[slots])

    def may_hold(self, slots: Ints) -> Mask:
        """Whether the limits on terms and features can still be met."""
        feature, by_feature = self._feature[slots], self._by_feature[slots]
        repeats = np.diff(feature, axis=1, prepend=feature[:, :1] - 1)[..., None] == 0
        by_feature = np.where(repeats, np.minimum(by_feature, 0) * (feature[..., None] < 0), by_feature)
        return np.asarray(((self._by_term[slots] + by_feature).sum(axis=1) <= self._room).all(axis=1))

    def split(self, slots: Ints, slot: Ints) -> tuple[Ints, Ints]:
        """Shares out each node's slots of one run between that run's parts, in every way. Gives the parents too."""
        run = slots[np.arange(len(slots)), slot]
        inside = slots == run[:, None]
        count, taken = inside.sum(axis=1, keepdims=True), np.arange(slots.shape[1] + 1)
        first, second = self.first_part[run, None], self.second_part[run, None]
        parent, taken = np.nonzero(
            (taken <= np.minimum(count, self.length[first])) & (count - taken <= self.length[second])
        )
        parts = np.where(inside.cumsum(axis=1)[parent] <= taken[:, None], first[parent], second[parent])
        children = np.where(inside[parent], parts, slots[parent])
        is_kept = self.may_hold(children)
        return children[is_kept], parent[is_kept]

    def costliest(self, nodes: Nodes) -> Ints:
        """For each node, a slot of the run whose two parts cost most to lose, by its quadratic.

        With C the inverse Hessian, losing the columns B costs β_B' (C_BB)⁻¹ β_B / 2.
        """
        slot, size = self.slot_of(nodes.slots, nodes.columns), nodes.columns.shape[1]
        middle = np.take_along_axis(self.start[self.second_part[nodes.slots]], slot, axis=1)
        part, is_used = 2 * slot + (nodes.columns >= middle), nodes.best != 0
        hessian = nodes.hessian * (is_used[:, :, None] & is_used[:, None, :])
        diagonal = hessian.reshape(len(hessian), -1)[:, :: size + 1]
        diagonal += np.where(is_used, _STEERING_RIDGE * np.abs(diagonal) + TREE_RIDGE, 1.0)
        blocks = np.linalg.inv(hessian) * (part[:, :, None] == part[:, None, :])
        cost: Floats = nodes.best * np.linalg.solve(blocks, nodes.best[..., None])[..., 0]
        is_in_slot = slot[:, None, :] == np.arange(nodes.slots.shape[1])[:, None]
        by_slot = times(1.0 * is_in_slot, np.abs(cost) + TREE_RIDGE)
        return np.asarray(np.where(self.can_split(nodes.slots), by_slot, -1).argmax(axis=1))
