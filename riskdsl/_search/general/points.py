"""Chooses points on a set of terms. A column's are split three ways: the likeliest, those below and those above."""

import numpy as np

from riskdsl._ir.arrays import Floats, Ints, Mask
from riskdsl._ir.problem import SLOPE_RANGE, Problem
from riskdsl._search.general.nodes import Nodes
from riskdsl._search.limits import Limits
from riskdsl._search.tolerances import ROW_ROUNDING

# More than any points, so that all columns' values can be looked up in one rising list.
_COLUMN_STRIDE = 2.0**22


class Points:
    """`terms` names the first columns. A whole intercept is the next, and gets its points as they do."""

    def __init__(self, problem: Problem, terms: Ints, width: int, limits: Limits) -> None:
        self._shift, self._has_scale = problem.intercept_shift, problem.scale is not None
        self._intercept = len(terms) if problem.has_intercept and problem.scale else -1
        self._is_whole = np.arange(width) <= max(len(terms) - 1, self._intercept)
        listed = (
            column * _COLUMN_STRIDE + each
            for column, term in enumerate(terms)
            for each in problem.domains[term]
            if each
        )
        self._values = np.array([-np.inf, *sorted(listed), np.inf])
        self._rows, self._limits = np.zeros((width, len(limits.most_points))), limits.most_points + ROW_ROUNDING
        self._rows[: len(terms)] = limits.by_points[:, terms].T

    def open_columns(self, nodes: Nodes) -> Mask:
        is_settled = (nodes.least == nodes.most) & ((nodes.anchor == nodes.least) | (nodes.least == 0))
        return np.asarray(self._is_whole[nodes.columns] & ~is_settled)

    def may_hold(self, nodes: Nodes) -> Mask:
        """Whether the linear rows on points can still be met."""
        ends = np.zeros((2, len(nodes.columns), len(self._rows)))
        np.put_along_axis(ends, nodes.columns[None], np.array([nodes.least, nodes.most]), axis=2)
        least = ends[0] @ np.maximum(self._rows, 0) + ends[1] @ np.minimum(self._rows, 0)
        return np.asarray((least <= self._limits).all(axis=1))

    def _next(self, column: Ints, value: Floats, way: int) -> Floats:
        """The next allowed points above the value, or below it. Past the last, they are far out of range."""
        base = column * _COLUMN_STRIDE
        place = np.searchsorted(self._values, base + value, "right" if way > 0 else "left") - (way < 0)
        whole = way * (np.floor(way * (value - self._shift) + ROW_ROUNDING) + 1) + self._shift
        return np.asarray(np.where(column == self._intercept, whole, self._values[place] - base))

    def split(self, nodes: Nodes) -> tuple[Nodes, Ints]:
        """Gives each child's parent too. A range that is anchored goes first, and then the best determined column."""
        each, is_open = np.arange(len(nodes.columns)), self.open_columns(nodes)
        sureness = np.abs(nodes.hessian.diagonal(axis1=1, axis2=2)) * (1.0 if self._has_scale else nodes.best**2)
        is_anchored = ~np.isnan(nodes.anchor)
        place = np.where(is_open, np.where(is_anchored, np.inf, sureness), -1).argmax(axis=1)
        column, least, most, best, anchor = (
            values[each, place] for values in (nodes.columns, nodes.least, nodes.most, nodes.best, nodes.anchor)
        )
        # With `scale auto` the first points only set the unit, and the largest give the finest steps.
        has_unit = np.asarray(self._has_scale | is_anchored.any(axis=1))
        ideal = np.clip(np.where(has_unit, best / nodes.slope, np.where(best < 0, least, most)), least, most)
        below, above = self._next(column, ideal + 1 / 4, -1), self._next(column, ideal - 1 / 4, 1)
        is_above = (below < least - ROW_ROUNDING) | ((above <= most + ROW_ROUNDING) & (above - ideal < ideal - below))
        value = np.where(np.isnan(anchor), np.where(is_above, above, below), anchor)
        below, above = self._next(column, value, -1), self._next(column, value, 1)
        lows, highs, anchors = np.array([[least, above, value], [below, most, value], [below, above, value]])
        parent, way = np.nonzero((lows <= highs + ROW_ROUNDING).T)
        children, at = nodes.take(parent), (np.arange(len(parent)), place[parent])
        children.least[at], children.anchor[at] = np.minimum(lows, highs)[way, parent], anchors[way, parent]
        children.most[at] = highs[way, parent]
        if not self._has_scale:
            unit = np.clip(best[parent] / children.anchor[at], *SLOPE_RANGE)
            children.slope[:] = np.where(has_unit[parent], children.slope, unit)
        return children, parent
