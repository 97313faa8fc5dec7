"""The training rows as a plan sees them: merged where they are alike, in an order of their own.

So neither the order of the rows nor writing a weight as repeated rows changes a fit.
"""

import math
from collections.abc import Collection
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from scipy import sparse

from riskdsl._families import family_for
from riskdsl._families.family import Derivatives, Family
from riskdsl._gam.clusters import Clusters
from riskdsl._gam.tolerances import TINY
from riskdsl._ir.arrays import Array, Floats, Mask
from riskdsl._ir.model import Axis
from riskdsl._ir.outcomes import Outcomes
from riskdsl._ir.plan import Method, Plan, ShapePlan, Side
from riskdsl._ir.values import Values
from riskdsl._scoring.evaluate import Rows
from riskdsl._scoring.predict import corners, locate

# The golden ratio in 64 bits, which spreads the rows' slots over their hash.
_MIXER = np.uint64(0x9E3779B97F4A7C15)
# A merged row of this many rows, and this share of all, is too much to hold out whole.
_HEAVY_ROWS = 5
_HEAVY_SHARE = 0.005


@dataclass(frozen=True, eq=False)
class Part:
    """A shape on the rows. A row draws on `cells[:, row]` with `shares[:, row]`, or on one cell wholly."""

    name: str
    method: Method
    sides: tuple[Side, ...]
    axes: tuple[Axis, ...]
    cells: Array
    shares: Array

    @property
    def shape(self) -> ShapePlan:
        return ShapePlan(tuple(side.feature.name for side in self.sides), self.method)

    @property
    def sizes(self) -> tuple[int, ...]:
        return tuple(axis.size for axis in self.axes)

    @property
    def regular(self) -> list[int]:
        return [axis.size - side.feature.extra_slots for side, axis in zip(self.sides, self.axes, strict=True)]

    @property
    def learns_its_bends(self) -> bool:
        """A spline of one feature, whose penalty the data choose."""
        return self.method.kind == "spline" and self.method.penalty is None and len(self.sides) == 1

    @cached_property
    def design(self) -> Any:
        count, rows = self.cells.shape
        shares = self.shares.T.ravel() if len(self.shares) else np.ones(rows)
        return sparse.csr_array(
            (shares, self.cells.T.ravel(), np.arange(rows + 1) * count), (rows, math.prod(self.sizes))
        )

    def at_rows(self, table: Floats) -> Floats:
        values = table.reshape(-1)[self.cells]
        return np.asarray((values * self.shares).sum(axis=0) if len(self.shares) else values[0])

    def mass(self, weight: Floats) -> Floats:
        weights = (self.shares * weight).ravel() if len(self.shares) else weight
        return np.bincount(self.cells.ravel(), weights, math.prod(self.sizes)).reshape(self.sizes).astype(np.float64)

    def shares_of_rows(self, weight: Floats) -> Floats:
        return np.asarray(self.mass(weight).ravel() / weight.sum())


@dataclass(frozen=True, eq=False)
class Sample:
    plan: Plan
    rows: Rows
    outcomes: Outcomes  # with weights in rows
    has_twin: Mask  # another row differs from this one in its outcome alone
    given: Outcomes  # as they were before that

    @staticmethod
    def of(plan: Plan, rows: Rows, stated: Outcomes, unbinned: Collection[str] = ()) -> "Sample":
        """Rows stay apart wherever an `unbinned` feature differs."""
        key, outcomes = np.zeros(rows.size, dtype=np.uint64), family_for(plan.family).in_rows(stated)
        for name, side in plan.sides.items():
            slot, fraction = locate(side.axis, side.feature, rows)
            finer = np.nan_to_num(rows.values(side.feature.raw).numbers) if name in unbinned else fraction
            for part in (slot, *(() if finer is None else (finer + 0.0,))):
                key = (key ^ (key >> np.uint64(31)) ^ part.view(np.uint64)) * _MIXER + _MIXER
        if outcomes.cluster is not None:
            key = (key ^ (key >> np.uint64(31)) ^ outcomes.cluster.view(np.uint64)) * _MIXER + _MIXER
        endings = [*outcomes.details, outcomes.y]
        order = np.lexsort((*endings, key))
        starts_cell = np.append(True, key[order][1:] != key[order][:-1])
        differs = np.any([np.diff(ending[order]) != 0 for ending in endings], axis=0)
        starts = np.flatnonzero(starts_cell | np.append(True, differs))
        example, cell = order[starts], np.cumsum(starts_cell)[starts]
        counts = np.add.reduceat(outcomes.weight[order], starts)
        if outcomes.time is not None:  # sums over the rows at risk then go through memory in order
            by_time = np.argsort(outcomes.time[example], kind="stable")
            example, cell, counts = example[by_time], cell[by_time], counts[by_time]
        given: dict[Any, Values] = {
            side.feature.raw: rows.values(side.feature.raw).take(example) for side in plan.sides.values()
        }
        merged = outcomes.take(example).weighted(counts)
        return Sample(plan, Rows(len(example), given), merged, np.bincount(cell)[cell] > 1, stated)

    @cached_property
    def fills_a_level(self) -> Mask:
        """Rows that are most of a level, bin or code, whose value no neighbour helps to estimate."""
        found = np.zeros(len(self.outcomes), dtype=np.bool_)
        for shape in self.plan.shapes if self.weight.max() > 1 else ():
            part = self.part(shape)
            slot = part.cells[0]
            stands_alone = (slot >= part.regular[0]) | (shape.method.kind == "levels")
            found |= stands_alone & (2 * self.weight > np.bincount(slot, self.weight)[slot])
        return found

    @cached_property
    def has_separate_copies(self) -> Mask:
        """A merged row is held out whole, since its copies would vouch for each other.

        But where repeats are plainly separate cases, or are all that there is to learn from, each is drawn by itself.
        """
        is_heavy = (self.weight >= _HEAVY_ROWS) & (self.weight > _HEAVY_SHARE * self.weight.sum())
        are_copies = np.round(self.weight) > 1 if not self.given.is_amount or not np.ptp(self.given.weight) else False
        return np.asarray(are_copies & (is_heavy | self.has_twin | self.fills_a_level))

    def part(self, shape: ShapePlan, axes: tuple[Axis, ...] | None = None) -> Part:
        sides = tuple(self.plan.sides[name] for name in shape.features)
        axes = axes or tuple(side.axis if len(sides) == 1 else side.pair_axis for side in sides)
        places = [locate(axis, side.feature, self.rows) for side, axis in zip(sides, axes, strict=True)]
        cells, shares = zip(*corners(places, [axis.size for axis in axes]), strict=True)
        spread = np.array(shares) if len(cells) > 1 else np.zeros((0, 0))
        return Part(shape.name, shape.method, sides, axes, np.array(cells, dtype=np.uint16), spread)

    @cached_property
    def family(self) -> Family:
        return family_for(self.plan.family)

    @property
    def weight(self) -> Floats:
        return self.outcomes.weight

    @cached_property
    def flat(self) -> Floats:
        """The linear predictor of a model without shapes."""
        return np.full(len(self.outcomes), self.intercept(np.zeros(len(self.outcomes))))

    @cached_property
    def flat_dispersion(self) -> float:
        if self.family.is_quadratic:
            return 2 * self.loss(self.flat) + TINY
        return self.family.dispersion(self.outcomes, self.flat) or 1.0

    @cached_property
    def row_information(self) -> float:
        """The precision that a typical row gives an effect: a quarter at even odds, and at most 1, as for an amount."""
        if self.family.is_quadratic:
            return 1.0
        curvature = self.derivatives(self.flat).curvature.sum() / self.weight.sum()
        return float(np.clip(curvature / self.flat_dispersion, TINY, 1))

    def clusters(self, linear: Floats) -> Clusters | None:
        labels = self.outcomes.cluster
        return None if labels is None else Clusters(labels, self.weight, self.derivatives(linear))

    def derivatives(self, linear: Floats) -> Derivatives:
        return self.family.derivatives(self.outcomes, linear)

    def loss(self, linear: Floats) -> float:
        return self.family.loss(self.outcomes, linear)

    def reported_loss(self, linear: Floats) -> float:
        """On the outcomes as they were given. Counting them in rows changed only the deviance's unit."""
        family, given = self.family, self.given
        unit = 1.0 if family.in_rows(given).exposure is given.exposure else len(given) / given.weight.sum()
        excess = self.loss(linear) - family.saturated_loss(self.outcomes)
        return family.loss_factor * (unit * excess + family.saturated_loss(given))

    def intercept(self, score: Floats) -> float:
        return self.family.intercept(self.outcomes, score)


@dataclass(frozen=True, eq=False)
class Fitted:
    """A shape's table first, then deviations from it whose squares sum to its variance."""

    part: Part
    stack: Floats

    @property
    def table(self) -> Floats:
        return np.asarray(self.stack[0])


def total_score(fits: list[Fitted], size: int) -> Floats:
    return sum((fit.part.at_rows(fit.table) for fit in fits), np.zeros(size))
