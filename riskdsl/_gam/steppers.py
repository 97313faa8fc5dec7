"""How one shape moves toward the residuals, in eight bags at once.

Trees are grown by `trees.step`. A spline or a line with the basis B, the summed residuals r and the curvatures H takes
the penalised Newton step

    coefficients += rate * (B'HB + penalty)⁻¹ B'r
"""

import math
from abc import ABC, abstractmethod
from collections.abc import Sequence

import numpy as np

from riskdsl._gam import passes, trees
from riskdsl._gam.bases import basis_of
from riskdsl._gam.rare import rarity
from riskdsl._gam.sample import Part, Sample
from riskdsl._gam.tolerances import NEGLIGIBLE_WEIGHT, SINGLE_PRECISION_JITTER
from riskdsl._gam.trees import AxisLayout, Draws, Histograms, PairScratch, TreeScratch, TreeSettings
from riskdsl._ir.arrays import Array
from riskdsl._ir.plan import Learner
from riskdsl._lanes import aligned_zeros

# In rows: the least leaf, and what is added to the weight of a leaf and of a level.
_LEAST_LEAF = 2.0
_LEAF_SHRINKAGE = 20.0
_LEVEL_SHRINKAGE = 100.0
# Backfitting fits a shape whole, so it shrinks only enough to keep an empty cell at zero.
_REFIT_SHRINKAGE = 0.5
# A spline's coefficient is shrunk too if it rests on fewer rows than this.
_FEW_ROWS = 10
# In the linear predictor. Where the curvature vanishes, Newton's step has no other limit.
_LONGEST_STEP = 4.0
_NO_LIMIT = 1e30
# A bag's step is damped once it holds this many times the mean bag's weight of a basis function.
_SAFE_EXCESS = 1.5
_NO_AXIS = AxisLayout(slots=1, cuttable=0, ordered=0, direction=trees.FREE)


def _axes(part: Part, sizes: Sequence[int], regular: Sequence[int]) -> tuple[AxisLayout, AxisLayout]:
    layouts = []
    for side, axis, slots, ordered in zip(part.sides, part.axes, sizes, regular, strict=True):
        is_cut = part.method.kind == "trees" and (axis.form != "levels" or side.feature.kind == "ordered")
        held = trees.RISING if side.may_rise else trees.FALLING if side.may_fall else trees.FLAT
        layouts.append(AxisLayout(slots, ordered if is_cut else 0, ordered, trees.FREE if side.is_free else held))
    return layouts[0], layouts[1] if len(layouts) == 2 else _NO_AXIS


class Stepper(ABC):
    """`row_curvature` is that of a typical row, and turns a number of rows into a weight."""

    def __init__(self, part: Part, sample: Sample, learner: Learner, row_curvature: float, start: Array | None) -> None:
        self.part, self.sample = part, sample
        self.learner, self.row_curvature = learner, row_curvature
        self.refits = learner.name == "backfitting"
        self.table = aligned_zeros(math.prod(part.sizes))
        if start is not None:
            self.table[:] = start
        self.histograms = Histograms(*aligned_zeros(len(Histograms._fields), len(self.table)))
        self._prior = (rarity(part, sample, in_rows=True) * row_curvature).astype(np.float32)
        self._shares = part.shares_of_rows(sample.weight).astype(np.float32)
        self._has_rare_slots = bool(self._prior.any())

    def weigh(self, curvature: Array) -> None:
        """Takes in the rows' curvatures, which change more slowly than their residuals."""
        passes.gather(self.part.cells, self.part.shares, curvature, self.histograms.curvature)
        if self._has_rare_slots:
            self.histograms.curvature[:] += self._prior[:, None]

    def step(self, draws: Draws, turn: int) -> None:
        """Moves the table by the residuals in `histograms`, and leaves the change there."""
        if self._has_rare_slots:
            passes.draw_in(self.table, self._shares, self._prior, self.histograms.residual)
        self._move(draws, turn)

    @abstractmethod
    def _move(self, draws: Draws, turn: int) -> None: ...


class TreeStepper(Stepper):
    def __init__(self, part: Part, sample: Sample, learner: Learner, row_curvature: float, start: Array | None) -> None:
        super().__init__(part, sample, learner, row_curvature, start)
        refit_rate = 1.0 if part.method.rounds <= 1 else 0.5
        self._settings = TreeSettings(
            leaves=part.method.leaves,
            trees_a_step=part.method.rounds or 1,
            rate=refit_rate if self.refits else float(learner.rate),
            refits=self.refits,
            least_leaf_weight=_LEAST_LEAF * row_curvature,
            leaf_shrinkage=(_REFIT_SHRINKAGE if self.refits else _LEAF_SHRINKAGE) * row_curvature,
            level_shrinkage=(_REFIT_SHRINKAGE if self.refits else _LEVEL_SHRINKAGE) * row_curvature,
            longest_step=_NO_LIMIT if sample.family.is_quadratic else _LONGEST_STEP,
        )
        self._axes = _axes(part, part.sizes, part.regular)
        self._scratch = TreeScratch(*aligned_zeros(len(TreeScratch._fields), max(part.sizes)))
        self._pair = PairScratch(*aligned_zeros(len(PairScratch._fields), max(part.sizes)))

    def _move(self, draws: Draws, turn: int) -> None:
        trees.step(self.table, self.histograms, self._axes, self._settings, draws, turn, self._scratch, self._pair)


class SmoothStepper(Stepper):
    def __init__(self, part: Part, sample: Sample, learner: Learner, row_curvature: float, start: Array | None) -> None:
        super().__init__(part, sample, learner, row_curvature, start)
        self.smoothing = part.method.penalty
        self._basis = basis_of(part, sample, self.refits and part.learns_its_bends)
        self._axes = _axes(part, self._basis.sizes, self._basis.regular)
        self._coefficients = np.linalg.lstsq(self._basis.matrix, self.table, rcond=None)[0]

    def weigh(self, curvature: Array) -> None:
        super().weigh(curvature)
        basis, design = self._basis, self.part.design
        gram = basis.matrix.T @ (design.T @ design.multiply(curvature.mean(axis=1)[:, None]) @ basis.matrix)
        # Under boosting a stiff spline is a weak learner, and stopping early sets the smoothness.
        stiffness = gram.trace() / len(gram) if self.smoothing is None else self.smoothing
        ridge = np.full(len(gram), basis.ridge + SINGLE_PRECISION_JITTER * gram.diagonal().max())
        if self.part.method.kind != "line":
            ridge[gram.diagonal() < _FEW_ROWS * self.row_curvature] += _REFIT_SHRINKAGE * self.row_curvature
        self._penalty = stiffness * basis.roughness + np.diag(ridge)
        self._inverse = np.linalg.inv(gram + self._penalty + basis.matrix.T * self._prior @ basis.matrix)
        # The inverse is the mean bag's, so a bag that holds more of a basis function would overshoot.
        self._mass = (basis.matrix.T @ self.histograms.curvature).astype(np.float32)
        excess = (self._mass / (self._mass.mean(axis=1, keepdims=True) + NEGLIGIBLE_WEIGHT)).max(axis=0)
        self._damping = 1 / np.maximum(1, excess / _SAFE_EXCESS)

    def _move(self, draws: Draws, turn: int) -> None:
        descent = self._basis.matrix.T @ self.histograms.residual
        if self.refits:
            descent = descent - self._penalty @ self._coefficients
        step = self._inverse @ descent * self._damping
        if not self.sample.family.is_quadratic and self.part.method.kind != "line":
            step /= np.maximum(1, np.abs(step).max(axis=0) / _LONGEST_STEP)
        moved = (self._coefficients + self.learner.rate * step).astype(np.float32)
        trees.project(moved, self._mass, self._axes)
        self._coefficients = moved.astype(np.float64)
        self.histograms.change[:] = self._basis.matrix @ self._coefficients - self.table
        self.table += self.histograms.change
