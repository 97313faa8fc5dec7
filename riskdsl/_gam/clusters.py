"""Design effects: how many rows of one cluster it takes to tell as much as one independent row.

The rows' gradients g are taken to have the variances s² and, within a cluster, one correlation r. A sum Σ z g then has
the variance (1 - r) Σ z² s² + r Σ over clusters of (Σ z s)², where independent rows would give Σ z² s².
"""

import math
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from scipy import sparse, special

from riskdsl._families.family import Derivatives
from riskdsl._gam.tolerances import TINY
from riskdsl._ir.arrays import Floats, Ints

# A band is two standard errors, which leaves this share of a normal distribution below its upper end.
_BELOW_A_BAND = float(special.ndtr(2))


@dataclass(frozen=True, eq=False)
class Clusters:
    """`weight` counts each row's copies, which `derivatives` are summed over."""

    labels: Ints
    weight: Floats
    derivatives: Derivatives

    def sums(self, values: Floats) -> Any:
        """The matrix that multiplies each row by its value, and adds up each cluster."""
        cluster = np.unique(self.labels, return_inverse=True)[1]
        return sparse.csr_array((values, (cluster, np.arange(len(values)))))

    @cached_property
    def spreads(self) -> Floats:
        """Each row's s, summed over its copies, but for the dispersion."""
        return np.sqrt(self.derivatives.curvature * self.weight)

    @cached_property
    def correlation(self) -> float:
        gradient, curvature = self.derivatives
        alone = (gradient**2 / self.weight).sum()
        products = (np.bincount(self.labels, gradient) ** 2).sum() - alone
        of_copies = ((np.bincount(self.labels, self.spreads) ** 2).sum() / (curvature.sum() + TINY) - 1) * alone
        return float(np.clip(products / max(of_copies, TINY), 0, 1))

    def design_effect(self, together: Floats, alone: Floats) -> Floats:
        """From Σ over clusters of (Σ z s)², and Σ z² s². No credit is taken for a design that beats independence."""
        return np.asarray(np.maximum(1 + self.correlation * (together / (alone + TINY) - 1), 1))

    def of_columns(self, columns: Any) -> Floats:
        """The design effect of each column of a sparse matrix, about its mean."""
        curvature, sums = self.derivatives.curvature, self.sums(self.spreads)
        total, by_cluster, sizes = curvature.sum() + TINY, sums @ columns, sums.sum(axis=1)
        means = curvature @ columns / total
        together = (by_cluster**2).sum(axis=0) - 2 * means * (sizes @ by_cluster) + means**2 * (sizes @ sizes)
        alone = curvature @ columns**2 - means**2 * total
        most = (np.bincount(self.labels, self.weight)).max()  # where a column is constant, both sums are rounding
        return np.asarray(np.minimum(self.design_effect(together, np.abs(alone)), most))


def band_widening(labels: Ints | None) -> float:
    """A variance from few clusters is too small on average, and uncertain: Student's t allows for that."""
    if labels is None or (count := len(np.unique(labels))) < 2:
        return 1.0
    return math.sqrt(count / (count - 1)) * float(special.stdtrit(count - 1, _BELOW_A_BAND)) / 2
