"""A shape as a basis with a penalty: what least squares fits, and what boosting uses for splines and lines."""

from dataclasses import dataclass, field, replace

import numpy as np
from scipy.interpolate import BSpline
from scipy.linalg import block_diag
from scipy.special import ndtri

from riskdsl._gam.sample import Part, Sample
from riskdsl._gam.tolerances import TINY
from riskdsl._ir.arrays import Floats
from riskdsl._ir.model import Axis
from riskdsl._ir.plan import Side

# Ridges, in rows, that keep separable data finite under logit and log links.
_RIDGES = {"line": 1e-4, "spline": 0.02, "levels": 0.1, "trees": 0.1}
# A squared loss has a finite optimum anyway, and only needs it to be unique.
_SQUARED_LOSS_RIDGE = 1e-7
# Bending leaves a pair's flat and sloping parts free, and the single shapes hold those too.
_PAIR_RIDGE = 1e-3
# Rows crowd where one value has the first share of them. A value with the second has enough for a spike.
_CROWD, _COMMON = 0.15, 0.01


@dataclass(frozen=True, eq=False)
class Basis:
    """table = `matrix` @ coefficients. The shape keeps its directions if `order` @ coefficients >= 0."""

    matrix: Floats
    roughness: Floats
    ridge: float
    order: Floats
    sizes: tuple[int, ...]
    regular: tuple[int, ...]
    spikes: slice = field(default_factory=lambda: slice(0, 0))  # the coefficients of single common values


def _splines(axis: Axis, regular: int, knots: int, by_rank: bool) -> tuple[Floats, Floats]:
    """B-splines at the axis's points, and the rows whose squares measure bending.

    `by_rank` measures it against the points' normal scores. That is the feature itself if it is normal, and its
    logarithm if it is lognormal, so the shape that costs nothing does not run off along a long tail.
    """
    if axis.form == "levels" or regular < 3:
        return np.eye(regular), np.zeros((0, regular))
    edges = np.array(axis.edges)
    points = (
        edges
        if axis.interpolates
        else np.convolve([2 * edges[0] - edges[1], *edges, 2 * edges[-1] - edges[-2]], [0.5, 0.5], "valid")
    )
    centres = ndtri((np.arange(regular) + 0.5) / regular) if by_rank else points
    if regular <= knots + 2:
        matrix = np.eye(regular)
    else:
        padded = np.pad(np.linspace(0, regular - 1, knots).round().astype(np.int64), 3, "edge")
        matrix = BSpline.design_matrix(points, points[padded], 3).toarray()
        centres = np.convolve(centres[padded[1:-1]], [1 / 3] * 3, "valid")
    # Changes of slope, in units of the spacing there: straight lines are free, and long tails may bend.
    gaps = np.maximum(np.diff(centres), TINY)
    slopes = np.diff(np.eye(len(centres)), axis=0) / gaps[:, None]
    return matrix, np.diff(slopes, axis=0) * (2 / (1 / gaps[1:] + 1 / gaps[:-1]))[:, None]


def _product(matrices: list[Floats]) -> Floats:
    return np.asarray(np.kron(*matrices)) if len(matrices) == 2 else matrices[0]


def _order(side: Side, regular: int, size: int) -> Floats:
    steps = np.diff(np.eye(regular, size), axis=0)
    return np.concatenate([steps[: 0 if side.may_fall else None], -steps[: 0 if side.may_rise else None]])


def basis_of(part: Part, sample: Sample, by_rank: bool = False) -> Basis:
    matrices, bends, counts = [], [], []
    for axis, regular in zip(part.axes, part.regular, strict=True):
        matrix, bend = (
            _splines(axis, regular, part.method.knots, by_rank)
            if part.method.knots
            else (np.eye(regular), np.zeros((0, regular)))
        )
        matrices.append(block_diag(matrix, np.eye(axis.size - regular)))
        bends.append(block_diag(bend.T @ bend, np.zeros((axis.size - regular,) * 2)))
        counts.append(matrix.shape[1])
    sizes = tuple(matrix.shape[1] for matrix in matrices)

    def along(axis: int, matrix: Floats) -> Floats:
        return _product([matrix if other == axis else np.eye(size) for other, size in enumerate(sizes)])

    roughness = np.sum([along(axis, bend) for axis, bend in enumerate(bends)], axis=0)
    if len(sizes) == 2:
        roughness += _PAIR_RIDGE * np.eye(len(roughness))
    order = np.concatenate(
        [along(axis, _order(side, counts[axis], sizes[axis])) for axis, side in enumerate(part.sides)]
    )
    ridge = _SQUARED_LOSS_RIDGE if sample.family.is_quadratic else _RIDGES[part.method.kind]
    ridge *= sample.family.ridge_unit(sample.outcomes)
    return Basis(_product(matrices), roughness, ridge, order, sizes, tuple(counts))


def with_spikes(basis: Basis, part: Part, sample: Sample) -> Basis:
    """Where rows crowd on a few values, as on a count's 0, 1 and 2, each of them may also stand off the curve."""
    side, points, count = part.sides[0], part.regular[0], basis.regular[0]
    shares = part.shares_of_rows(sample.weight)[:points] if part.learns_its_bends else np.zeros(1)
    if side.curve or points <= 2 or shares.max() < _CROWD:
        return basis
    # Under a direction, only the lowest value can stand off by itself.
    common = np.flatnonzero(shares[: None if side.may_rise and side.may_fall else 1] >= _COMMON)
    before, spikes = [count] * len(common), slice(count, count + len(common))
    matrix = np.insert(basis.matrix, before, np.eye(len(basis.matrix))[:, common], axis=1)
    roughness = np.insert(np.insert(basis.roughness, before, 0, axis=0), before, 0, axis=1)
    lowest = np.eye(matrix.shape[1])[spikes][:1]
    signs = [sign * lowest for sign, may in ((-1, side.may_fall), (1, side.may_rise)) if not may]
    order = np.vstack([np.insert(basis.order, before, 0, axis=1), *signs])
    return Basis(matrix, roughness, basis.ridge, order, (matrix.shape[1],), (spikes.stop,), spikes)


def without_unseen(basis: Basis, part: Part, sample: Sample) -> Basis:
    """Drops the coefficients of a single shape's codes and missing values that no row has."""
    if len(part.sides) == 2:
        return basis
    kept = np.concatenate([np.ones(basis.regular[0], dtype=np.bool_), part.mass(sample.weight)[part.regular[0] :] > 0])
    return replace(
        basis,
        matrix=basis.matrix[:, kept],
        roughness=basis.roughness[np.ix_(kept, kept)],
        order=basis.order[:, kept],
        sizes=(int(kept.sum()),),
    )
