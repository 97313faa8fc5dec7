"""FAST: ranks a pair by its best split into four quadrants.

With the summed gradient G and curvature H of each quadrant, the split's gain is Σ G² / (H + shrinkage).
"""

import numpy as np

from riskdsl._ir.arrays import Array, Floats


def _quadrants(cells: Array, sizes: tuple[int, int], values: Floats) -> tuple[Floats, ...]:
    """For every split, the sums of the values in its four quadrants."""
    sums = np.bincount(cells, values, sizes[0] * sizes[1]).reshape(sizes).cumsum(axis=0).cumsum(axis=1)
    both_below = sums[:-1, :-1]
    only_first_below, only_second_below = sums[:-1, -1:] - both_below, sums[-1:, :-1] - both_below
    return both_below, only_first_below, only_second_below, sums[-1, -1] - sums[:-1, -1:] - only_second_below


def quadrant_gain(
    first: Array, second: Array, sizes: tuple[int, int], gradient: Floats, curvature: Floats, shrinkage: float
) -> float:
    """`first` and `second` are each row's slots."""
    cells = first.astype(np.intp) * sizes[1] + second
    quadrants = zip(_quadrants(cells, sizes, gradient), _quadrants(cells, sizes, curvature), strict=True)
    return float(np.max(sum(gradients**2 / (curvatures + shrinkage) for gradients, curvatures in quadrants)))
