"""Penalised least squares and IRLS, all shapes at once or by backfitting.

Each step solves (X'HX + P) β = X'(Hη - g), with the gradients g, the curvatures H and the `penalties` P.
"""

from collections.abc import Iterator
from itertools import pairwise
from typing import Any

import numpy as np
from scipy import linalg, optimize, sparse

from riskdsl._gam.bases import basis_of, with_spikes, without_unseen
from riskdsl._gam.clusters import Clusters
from riskdsl._gam.penalties import Penalties
from riskdsl._gam.sample import Fitted, Part, Sample
from riskdsl._gam.tolerances import (
    DIAGONAL_JITTER,
    LOSS_ROUNDING,
    NEGLIGIBLE_WEIGHT,
    SETTLED_FIT,
    SETTLED_FREEDOM,
    SETTLED_LOSS,
    TINY,
)
from riskdsl._ir.arrays import Array, Floats
from riskdsl._ir.watch import Watch

_ROWS_AT_ONCE = 16_384
# Up to this many numbers, X is also kept whole, which is quicker to pick rows from.
_MOST_DENSE = 5_000_000
_DRAWS = 200
_MOST_IRLS_STEPS = 100
_STEP_LENGTHS = 0.5 ** np.arange(30)
# The penalties wait for sensible curvatures, and are in the end left alone so that the fit can settle.
_STEPS_THAT_SMOOTH = range(1, 20)
# X'HX is the dearest part, and only steers the steps. It is summed anew once this share of the curvature has moved.
_STALE_CURVATURE = 0.05


def _solve(matrix: Floats, right: Floats, order: Floats) -> Floats:
    """The least of x'Mx/2 - x'r with order @ x >= 0, through the dual."""
    lower = linalg.cholesky(matrix.T, lower=True, check_finite=False)
    reduced = linalg.solve_triangular(lower, right, lower=True, check_finite=False)
    if len(order):
        walls = linalg.solve_triangular(lower, order.T, lower=True, check_finite=False)
        walls /= np.linalg.norm(walls, axis=0)
        reduced = reduced + walls @ optimize.nnls(walls, -reduced, maxiter=50 * len(order) + 100)[0]
    return np.asarray(linalg.solve_triangular(lower.T, reduced, check_finite=False))


def _regular(matrix: Floats) -> Floats:
    matrix[np.diag_indices_from(matrix)] *= 1 + DIAGONAL_JITTER
    return matrix


def _upper_root(matrix: Floats) -> Floats:
    """Cholesky's, in the symmetric matrix's own memory. Its transpose is in the order that LAPACK needs."""
    return np.asarray(linalg.cholesky(_regular(matrix).T, overwrite_a=True, check_finite=False))


class LeastSquares:
    """The first coefficient is the intercept. `offset` is a part of the score that stays as it is.

    A fit that `is_supple` also looks for spikes and narrow bends.
    """

    def __init__(self, sample: Sample, parts: list[Part], offset: Floats, is_supple: bool = True) -> None:
        self.sample, self.parts = sample, parts
        self.offset = offset + sample.intercept(offset)
        self.bases = []
        for part in parts:
            basis = basis_of(part, sample, part.learns_its_bends)
            self.bases.append(without_unseen(with_spikes(basis, part, sample) if is_supple else basis, part, sample))
        ends = np.cumsum([1, *(basis.matrix.shape[1] for basis in self.bases)]).tolist()
        self.blocks = [slice(start, end) for start, end in pairwise(ends)]
        self.coefficients = np.zeros(ends[-1])
        self.penalties = Penalties(sample, parts, self.bases, self.blocks, is_supple)
        self._order = linalg.block_diag(np.zeros((0, 1)), *(basis.order for basis in self.bases))
        # X is kept as two factors: from the rows to all tables' cells, and from those to the coefficients.
        ones = sparse.csr_array(np.ones((len(offset), 1)))
        self._cells = sparse.hstack([ones, *(part.design for part in parts)], "csr")
        self._tables = sparse.block_diag([[[1.0]], *(sparse.csr_array(basis.matrix) for basis in self.bases)], "csr")
        self._transposes = self._tables.T, self._cells.T
        self._dense = (self._cells @ self._tables).toarray() if len(offset) * ends[-1] <= _MOST_DENSE else None
        self._gram, self._summed_curvature = np.zeros((0, 0)), np.zeros(len(offset))
        self._dispersion = 1.0
        self._design_effects = [np.ones(len(basis.matrix)) for basis in self.bases]  # by cell
        self._shares = [part.shares_of_rows(sample.weight) for part in parts]

    def _linear(self, coefficients: Floats) -> Floats:
        return np.asarray(self.offset + self._cells @ (self._tables @ coefficients))

    def _summed(self, values: Floats) -> Floats:
        """X' values."""
        tables, cells = self._transposes
        return np.asarray(tables @ (cells @ values))

    def _products(self, mixing: Any) -> Floats:
        """(MX)'(MX) for a sparse matrix M."""
        total = np.zeros((len(self.coefficients),) * 2)
        for start in range(0, mixing.shape[0], _ROWS_AT_ONCE):
            x = (mixing[start : start + _ROWS_AT_ONCE] @ self._cells @ self._tables).toarray()
            total += x.T @ x
        return total

    def _weighted_products(self, weight: Floats) -> Floats:
        rows = np.flatnonzero(weight)
        if self._dense is not None:
            x = self._dense[rows]
            x *= np.sqrt(weight[rows])[:, None]
            return np.asarray(x.T @ x)
        picking = (np.sqrt(weight[rows]), rows, np.arange(len(rows) + 1))
        return self._products(sparse.csr_array(picking, (len(rows), len(weight))))

    def _normal_equations(self, linear: Floats) -> Floats:
        """Renews X'HX if need be, and returns the right side."""
        gradient, curvature = self.sample.derivatives(linear)
        if np.abs(curvature - self._summed_curvature).sum() >= _STALE_CURVATURE * curvature.sum():
            coupled = self._summed(self.sample.family.coupling(self.sample.outcomes, linear))
            self._gram, self._summed_curvature = self._weighted_products(curvature) - coupled @ coupled.T, curvature
        return self._gram @ self.coefficients - self._summed(gradient)

    def _cell_variances(self, inverse: Floats, products: Floats) -> Iterator[Floats]:
        """Of each shape's centred table, if X'g has these products as its covariance."""
        covariance = inverse @ products
        for shares, basis, block in zip(self._shares, self.bases, self.blocks, strict=True):
            centred = basis.matrix - shares @ basis.matrix
            yield np.abs((centred @ (covariance[block] @ inverse[:, block]) * centred).sum(axis=1))

    def _weigh_clusters(self, clusters: Clusters, inverse: Floats) -> None:
        """Each cell's design effect is the larger of two.

        The sandwich allows for any dependence within a cluster, but misses it where a cell rests on few clusters.
        One common correlation does not.
        """
        gradient, curvature = clusters.derivatives
        products = (
            self._products(clusters.sums(gradient)),
            self._products(clusters.sums(clusters.spreads)),
            self._weighted_products(curvature),
        )
        self._design_effects = [
            np.maximum(sandwich / (self._dispersion * alone + TINY), clusters.design_effect(together, alone))
            for sandwich, together, alone in zip(
                *(self._cell_variances(inverse, product) for product in products), strict=True
            )
        ]

    def _smooth(self, right: Floats, linear: Floats) -> float:
        """Updates the dispersion and the penalties. Returns about how many degrees of freedom that will move."""
        sample = self.sample
        half = linalg.lapack.dpotri(_upper_root(self._gram + self.penalties.matrix()), overwrite_c=True)[0]
        inverse = half + np.triu(half, 1).T
        if sample.family.is_quadratic:
            freedom = (inverse * self._gram).sum(axis=1)
            spent = freedom[0] + self._mean_design_effects() @ [freedom[block].sum() for block in self.blocks]
            unexplained = max(2 * sample.loss(linear), LOSS_ROUNDING * sample.flat_dispersion)
            self._dispersion = unexplained * sample.weight.sum() / max(sample.weight.sum() - spent, 1.0)
        else:
            self._dispersion = sample.family.dispersion(sample.outcomes, linear) or 1.0
        if clusters := sample.clusters(linear):
            self._weigh_clusters(clusters, inverse)
        return self.penalties.update(inverse, inverse @ right, self._dispersion * self._mean_design_effects())

    def _mean_design_effects(self) -> Floats:
        return np.array(list(map(np.dot, self._shares, self._design_effects)))

    def _backfit(self, matrix: Floats, right: Floats, watch: Watch) -> Floats:
        """Refits each shape on the others' residuals, which the normal equations hold."""
        x, orders = self.coefficients.copy(), [np.zeros((0, 1)), *(basis.order for basis in self.bases)]
        for _ in range(self.sample.plan.learner.rounds):
            before = x.copy()
            for block, order in zip([slice(0, 1), *self.blocks], orders, strict=True):
                own = matrix[block, block]
                x[block] = _solve(own, right[block] - matrix[block] @ x + own @ x[block], order)
            if (x - before) @ self._gram @ (x - before) <= SETTLED_FIT * (x @ self._gram @ x) or not watch.left:
                break
        return x

    def run(self, watch: Watch, by_backfitting: bool = False) -> "LeastSquares":
        sample, linear, moved = self.sample, self.offset, np.inf
        for irls_step in range(_MOST_IRLS_STEPS):
            gram, right = self._gram, self._normal_equations(linear)
            if irls_step in _STEPS_THAT_SMOOTH and (moved >= SETTLED_FREEDOM or gram is not self._gram):
                moved = self._smooth(right, linear)
            matrix = _regular(self._gram + self.penalties.matrix())
            target = self._backfit(matrix, right, watch) if by_backfitting else _solve(matrix, right, self._order)
            step = target - self.coefficients
            penalty = (matrix - self._gram) / (2 * sample.weight.sum())
            before = sample.loss(linear) + self.coefficients @ penalty @ self.coefficients
            for length in _STEP_LENGTHS:
                trial = self.coefficients + length * step
                linear = self._linear(trial)
                after = sample.loss(linear) + trial @ penalty @ trial
                if after <= before + LOSS_ROUNDING * abs(before):
                    break
            self.coefficients = trial
            watch.best = sample.family.loss_factor * sample.loss(linear)
            is_smoothed = moved < SETTLED_FREEDOM or irls_step >= _STEPS_THAT_SMOOTH.stop
            if not watch.left or (is_smoothed and before - after <= SETTLED_LOSS * abs(after)):
                break
        return self

    def without(self, held_out: Array) -> dict[str, Floats]:
        """Each shape's tables by bag: one Newton step from this fit, on the weights that each bag keeps."""
        weight, penalty = self.sample.weight, self.penalties.matrix()
        gradient, curvature = self.sample.derivatives(self._linear(self.coefficients))
        gram, solutions = self._weighted_products(curvature), []
        for share in (held_out / weight[:, None]).T:
            kept = gram - self._weighted_products(curvature * share)
            kept[0, 0] += NEGLIGIBLE_WEIGHT * gram[0, 0]  # a bag may hold out the only cluster
            right = kept @ self.coefficients - self._summed(gradient * (1 - share))
            solutions.append(_solve(_regular(kept + penalty), right, self._order))
        by_bag = np.array(solutions)
        return {
            part.name: by_bag[:, block] @ basis.matrix.T
            for part, basis, block in zip(self.parts, self.bases, self.blocks, strict=True)
        }

    def fits(self) -> list[Fitted]:
        """With draws from the coefficients' covariance as the deviations."""
        upper = _upper_root(self._gram + self.penalties.matrix())
        random = np.random.default_rng(self.sample.plan.seed).standard_normal((len(upper), _DRAWS))
        draws, fits = linalg.solve_triangular(upper, random) * np.sqrt(self._dispersion / _DRAWS), []
        for part, basis, block, effect in zip(self.parts, self.bases, self.blocks, self._design_effects, strict=True):
            deviations = basis.matrix @ draws[block]
            deviations = (deviations - part.shares_of_rows(self.sample.weight) @ deviations).T * np.sqrt(effect)
            stack = np.vstack([basis.matrix @ self.coefficients[block], deviations])
            fits.append(Fitted(part, stack.reshape(-1, *part.sizes)))
        return fits
