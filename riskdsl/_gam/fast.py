"""FAST: ranks pairs by the best split of their residuals into four quadrants."""

import numpy as np

from riskdsl._ir.arrays import Array, Floats
from riskdsl._jit import kernel


@kernel
def quadrant_gain(
    first: Array, second: Array, sizes: tuple[int, int], gradient: Floats, curvature: Floats, shrinkage: float
) -> float:
    """The most that four constants, one a quadrant, lower the loss, from cumulative histograms."""
    sums = np.zeros((sizes[0] + 1, sizes[1] + 1, 2))
    for row in range(len(first)):
        sums[first[row] + 1, second[row] + 1, 0] += gradient[row]
        sums[first[row] + 1, second[row] + 1, 1] += curvature[row]
    for a in range(1, sizes[0] + 1):
        for b in range(1, sizes[1] + 1):
            for part in range(2):
                sums[a, b, part] += sums[a - 1, b, part] + sums[a, b - 1, part] - sums[a - 1, b - 1, part]
    best = 0.0
    for a in range(1, sizes[0]):
        for b in range(1, sizes[1]):
            g, h = sums[a, b, 0], sums[a, b, 1]
            row_g, row_h, column_g, column_h = (
                sums[a, -1, 0] - g,
                sums[a, -1, 1] - h,
                sums[-1, b, 0] - g,
                sums[-1, b, 1] - h,
            )
            rest_g, rest_h = sums[-1, -1, 0] - g - row_g - column_g, sums[-1, -1, 1] - h - row_h - column_h
            gain = g * g / (h + shrinkage) + row_g * row_g / (row_h + shrinkage)
            best = max(
                best,
                gain + column_g * column_g / (column_h + shrinkage) + rest_g * rest_g / (rest_h + shrinkage),
            )
    return best
