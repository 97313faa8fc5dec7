"""How many rows a weight stands for, wherever the amount of evidence matters and not only its shares."""

import numpy as np

from riskdsl._ir.arrays import Floats

# Dividing weights by their sum leaves errors of a few units in the last place.
_ROUNDING = 1e-12
# Fewer rows than the first are too few to estimate, and fewer than the second if they are also so small a share.
_FEWEST_ROWS, _FEW_ROWS, _SMALL_SHARE = 10, 30, 0.01
# In a tiny table everything has few rows, so what is rare must also be under this share.
_RARE_SHARE = 0.1


def as_row_counts(weight: Floats) -> Floats:
    """Whole weights are counts. The unit of any others has no meaning, so they are rescaled.

    They become counts if all are whole multiples of the smallest, and else average 1.
    """
    for unit in (1.0, weight.min()):
        counts: Floats = np.round(weight / float(unit))
        if np.allclose(weight / unit, counts, rtol=_ROUNDING, atol=0):
            return counts
    return weight / float(weight.mean())


def rare_below(counts: Floats) -> float:
    """The rows that a code, a level or a missing value needs for an estimate of its own."""
    rows = float(counts.sum())
    return min(max(_FEWEST_ROWS, min(_FEW_ROWS, _SMALL_SHARE * rows)), _RARE_SHARE * rows)
