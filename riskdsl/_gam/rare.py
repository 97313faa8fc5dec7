"""Finds the levels, bins, codes and missing values that rest on few rows. Every learner draws them toward 0.

Such a slot has no neighbour to learn from. Its distance d from the shape's mean costs rarity * d² / (2 τ²), which is a
normal prior. The rarity falls from 1 to 0 as the rows grow, so a slot with plenty of them is fitted as in a GLM.
"""

import numpy as np
from scipy import sparse

from riskdsl._families.poisson import Poisson
from riskdsl._gam.sample import Part, Sample
from riskdsl._ir.arrays import Floats

# The information at which a slot's standard error is a tenth of a unit: 400 rows at even odds, or 100 events.
# The prior is whole up to half of this.
_PLENTY = 100.0
# τ², in log odds, logarithms or the outcome's standard deviations, where it is not learned from the data.
FIXED_VARIANCE = 0.5


def rarity(part: Part, sample: Sample, in_rows: bool = False) -> Floats:
    """For each cell of the table. A pair spreads a slot's rarity along the other feature.

    `in_rows` gives the prior of `FIXED_VARIANCE` instead, as the number of rows that it weighs as much as.
    """
    mass, found = part.mass(sample.weight), np.zeros(part.sizes)
    # A row of counts may sum up many policies, so a GLM's information is the expected count. Boosting goes by rows.
    by_counts = isinstance(sample.family, Poisson) and not in_rows
    information = part.mass(sample.derivatives(sample.flat).curvature) if by_counts else mass * sample.row_information
    for axis, (side, regular) in enumerate(zip(part.sides, part.regular, strict=True)):
        lines = np.moveaxis(mass, axis, 0).reshape(part.sizes[axis], -1)
        rows, effect = lines.sum(axis=1), _design_effects(part, axis, sample)
        in_slots = np.moveaxis(information, axis, 0).reshape(lines.shape).sum(axis=1)
        of_slots = np.clip(2 - 2 * in_slots / effect / _PLENTY, 0, 1) * (rows > 0)
        if side.feature.kind in ("trees", "spline", "number"):
            of_slots[:regular] = 0
        if in_rows:
            of_slots *= effect / (FIXED_VARIANCE * sample.row_information)
        spread = np.outer(of_slots, lines.sum(axis=0) / rows.sum())
        found += (spread.T if axis else spread).reshape(part.sizes)
    return found.ravel()


def _design_effects(part: Part, axis: int, sample: Sample) -> Floats | float:
    if (clusters := sample.clusters(sample.flat)) is None:
        return 1.0
    slot_of_cell = np.indices(part.sizes)[axis].ravel()
    return clusters.of_columns(part.design @ sparse.eye_array(part.sizes[axis], format="csr")[slot_of_cell])
