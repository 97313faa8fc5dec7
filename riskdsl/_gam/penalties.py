"""The penalties of least squares, and how the data choose their weights.

A penalty λ β'Sβ is a normal prior of the variance τ² = dispersion / λ on one aspect of a shape: its bends, slope,
spikes or rare slots. With the penalised Hessian A, the fit spends freedom = rank S - λ trace(A⁻¹S) on that aspect.
Fellner and Schall's update toward REML is τ² = β'Sβ / freedom. A few coefficients say little of a variance, so each
is drawn toward the usual one of its aspect in this model, as if that had been seen on some more degrees of freedom:

    τ² = (β'Sβ + trust * usual) / (freedom + trust)
"""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Literal

import numpy as np

from riskdsl._gam.bases import Basis
from riskdsl._gam.rare import FIXED_VARIANCE, rarity
from riskdsl._gam.sample import Part, Sample
from riskdsl._gam.tolerances import NEGLIGIBLE_FREEDOM, NULL_EIGENVALUE, TINY
from riskdsl._ir.arrays import Floats

Aspect = Literal["bends", "slope", "spikes", "levels", "codes", "pair"]

# Each aspect's usual τ² before any data, in log odds, logarithms or the outcome's standard deviations.
_EXPECTED: dict[Aspect, float] = {"bends": 0.03, "slope": 0.1, "spikes": 0.03, "levels": 0.2, "codes": 0.2, "pair": 1.0}
# In degrees of freedom: a shape's trust in the usual variance, and the usual variance's in the expected one.
_TRUST: dict[Aspect, float] = {"bends": 1.0, "slope": 2.0, "spikes": 0.2, "levels": 2.0, "codes": 2.0, "pair": 0.0}
_TRUST_IN_EXPECTED = 1.0
# A supple curve starts loose, since a stiff one cannot see the narrow bends that would loosen it.
_LOOSE_BENDS = 2.0
# A few rows without events fit ever better as their variance grows. So it stays under `FIXED_VARIANCE` for each slot,
# unless the smallest slot has more than a dozen rows, and never passes ten times that.
_DOZEN, _MOST_LOOSENING = 12, 10
# A pair's first weight is this share of all curvature.
_FIRST_PAIR_WEIGHT = 1e-3
# As shares of all curvature: from as good as no penalty, to one that leaves nothing.
_WEIGHT_RANGE = (1e-8, 1e4)
_FASTEST_STIFFENING = 30


@dataclass(eq=False)
class Penalty:
    """`matrix` is S over `scale`, and `weight` is λ times `scale`. Without a rank, the variance stays as it is."""

    shape: int
    aspect: Aspect
    matrix: Floats
    rank: int
    variance: float
    scale: float = 1.0
    weight: float = 0.0
    most_a_slot: float = np.inf


class Penalties:
    """`blocks` are each shape's places among the coefficients."""

    def __init__(
        self, sample: Sample, parts: list[Part], bases: list[Basis], blocks: list[slice], is_supple: bool
    ) -> None:
        self._blocks, self._unit = blocks, sample.family.standardised(sample.outcomes).unit ** 2
        self._curvature = float(sample.derivatives(sample.flat).curvature.sum())
        self._fixed, self._chosen = list[Floats](), list[Penalty]()
        for shape, (part, basis) in enumerate(zip(parts, bases, strict=True)):
            shares = part.shares_of_rows(sample.weight)
            means = shares @ basis.matrix
            # The intercept can stand in for a shape's mean, so holding that at 0 costs no fit.
            fixed = basis.ridge * np.eye(len(means)) + self._curvature * np.outer(means, means)
            self._fixed.append(fixed + (part.method.penalty or 0.0) * basis.roughness)
            self._chosen += _penalties_of(shape, part, basis, shares, sample)
        for penalty in self._chosen:
            if is_supple and penalty.aspect == "bends":
                penalty.variance = _LOOSE_BENDS
        self._weigh(np.full(len(parts), sample.flat_dispersion))
        for penalty in self._chosen:
            if penalty.aspect == "pair":
                penalty.weight = _FIRST_PAIR_WEIGHT * self._curvature

    def smoothing(self, shape: int) -> float | None:
        """The chosen weight of a spline's roughness."""
        bends = (penalty for penalty in self._chosen if penalty.shape == shape and penalty.aspect in ("bends", "pair"))
        return next((bend.weight for bend in bends), None)

    def matrix(self) -> Floats:
        total = np.zeros((self._blocks[-1].stop if self._blocks else 1,) * 2)
        for block, fixed in zip(self._blocks, self._fixed, strict=True):
            total[block, block] = fixed
        for penalty in self._chosen:
            total[self._blocks[penalty.shape], self._blocks[penalty.shape]] += penalty.weight * penalty.matrix
        return total

    def update(self, inverse: Floats, best: Floats, dispersions: Floats) -> float:
        """Takes each shape's dispersion. Returns about how many degrees of freedom the largest change will move."""
        learned = [penalty for penalty in self._chosen if penalty.rank]
        freedom = np.array([self._freedom(penalty, inverse) for penalty in learned])
        own = [best[self._blocks[penalty.shape]] for penalty in learned]
        squares = np.array([penalty.scale * x @ penalty.matrix @ x for penalty, x in zip(learned, own, strict=True)])
        squares = np.maximum(squares / self._unit, TINY)
        for aspect, trust in _TRUST.items():
            alike = np.flatnonzero([penalty.aspect == aspect for penalty in learned])
            usual = _usual(squares[alike], freedom[alike], trust, _EXPECTED[aspect])
            for index in alike:
                most = learned[index].most_a_slot * max(freedom[index], 1)
                learned[index].variance = min((squares[index] + trust * usual) / (freedom[index] + trust), most)
        before = np.array([penalty.weight for penalty in learned])
        self._weigh(dispersions)
        # A degree of freedom is a logistic function of log λ, whose slope is at most a quarter.
        return float(np.max(freedom * np.abs(np.log([penalty.weight for penalty in learned] / before)) / 4, initial=0))

    def _weigh(self, dispersions: Floats) -> None:
        least, most = (self._curvature * share + TINY for share in _WEIGHT_RANGE)
        for penalty in self._chosen:
            highest = min(most, _FASTEST_STIFFENING * penalty.weight or most)
            wanted = penalty.scale * float(dispersions[penalty.shape]) / self._unit / float(penalty.variance)
            penalty.weight = min(max(wanted, least), highest)

    def _freedom(self, penalty: Penalty, inverse: Floats) -> float:
        block, rank = self._blocks[penalty.shape], float(penalty.rank)
        if penalty.aspect == "pair":  # its penalties overlap, and share the rank
            total = sum(other.weight * other.matrix for other in self._chosen if other.shape == penalty.shape)
            rank = penalty.weight * np.linalg.solve(total + self._fixed[penalty.shape], penalty.matrix).trace()
        return max(rank - penalty.weight * float(np.vdot(inverse[block, block], penalty.matrix)), NEGLIGIBLE_FREEDOM)


def _usual(squares: Floats, freedom: Floats, trust: float, expected: float) -> float:
    """The variance that the shapes have in common. One that stands far out has little say in it."""
    usual = (squares.sum() + _TRUST_IN_EXPECTED * expected) / (freedom.sum() + _TRUST_IN_EXPECTED)
    for _ in range(20 if trust else 0):
        say = trust * usual / (squares + trust * usual)
        usual = (say @ squares + _TRUST_IN_EXPECTED * expected) / (say @ freedom + _TRUST_IN_EXPECTED)
    return float(usual)


def _penalties_of(shape: int, part: Part, basis: Basis, shares: Floats, sample: Sample) -> Iterator[Penalty]:
    """`shares` are those of the rows in each cell of the table."""
    centred = basis.matrix - shares @ basis.matrix
    is_pair, rare = len(part.sides) == 2, rarity(part, sample)
    if (cells := np.flatnonzero(rare)).size:
        matrix = centred[cells].T * rare[cells] @ centred[cells]
        aspect: Aspect = "levels" if part.method.kind == "levels" else "codes"
        rank = 0 if is_pair else min(len(cells), int(np.count_nonzero(shares)) - 1)
        loosening = float(np.clip((shares[cells].min() * sample.weight.sum() / _DOZEN) ** 2, 1, _MOST_LOOSENING))
        variance = FIXED_VARIANCE if is_pair else _EXPECTED[aspect]
        yield Penalty(shape, aspect, matrix, rank, variance, most_a_slot=FIXED_VARIANCE * loosening)
    if part.learns_its_bends:
        yield from _spline_penalties(shape, basis, shares[: part.regular[0]])
    elif part.method.kind == "spline" and part.method.penalty is None:
        yield Penalty(shape, "pair", basis.roughness, len(basis.roughness), _EXPECTED["pair"])


def _spline_penalties(shape: int, basis: Basis, shares: Floats) -> Iterator[Penalty]:
    """Both are scaled so that τ² is the variance, over the rows, of that aspect of the shape."""
    if np.count_nonzero(shares) < 2:
        return
    is_spike = np.zeros(basis.matrix.shape[1])
    is_spike[basis.spikes] = 1
    if is_spike.any():
        yield Penalty(shape, "spikes", np.diag(is_spike), int(is_spike.sum()), _EXPECTED["spikes"])
    shares, values = shares / shares.sum(), basis.matrix[: len(shares)] * (1 - is_spike)
    values = values - shares @ values
    # The slope is taken against the ranks, so that one far value does not set its scale.
    ranks = np.cumsum(shares) - shares / 2 - 0.5
    ranks /= np.sqrt(shares @ ranks**2)
    slope = shares * ranks @ values
    yield Penalty(shape, "slope", np.outer(slope, slope), 1, _EXPECTED["slope"])
    stiffness, waves = np.linalg.eigh(basis.roughness)
    bends = stiffness > NULL_EIGENVALUE * stiffness[-1]
    if bends.any():
        sloping = shares * ranks @ values @ waves[:, ~bends]
        waves = waves[:, bends] - np.outer(waves[:, ~bends] @ sloping / (sloping @ sloping), slope @ waves[:, bends])
        scale = float(shares @ (values @ waves) ** 2 @ (1 / stiffness[bends]))
        yield Penalty(shape, "bends", basis.roughness, int(bends.sum()), _EXPECTED["bends"], scale)
