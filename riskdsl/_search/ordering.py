"""The order in which a tree takes the features: each adds most, by a quadratic loss, to those before it."""

import numpy as np

from riskdsl._ir.arrays import Floats, Ints
from riskdsl._search.tolerances import NO_ROWS, TREE_RIDGE

# Past so many features, the order of the rest hardly matters, and they keep that of their last gains.
_MOST_FORWARD_STEPS = 40


def ridged(hessian: Floats) -> Floats:
    return hessian + np.diag(TREE_RIDGE * np.abs(hessian.diagonal()) + NO_ROWS)


def by_forward_selection(hessian: Floats, pull: Floats, feature_of: Ints, stop: Ints) -> list[Ints]:
    """Each feature's columns. `feature_of` covers the last columns, and those before them are in every fit.

    The quadratic is β'Hβ / 2 - pull·β.
    """
    first, hessian = len(pull) - len(feature_of), ridged(hessian)
    left = [first + np.flatnonzero(feature_of == feature) for feature in np.unique(feature_of)]

    def gain(columns: Ints) -> float:
        return float(pull[columns] @ np.linalg.solve(hessian[np.ix_(columns, columns)], pull[columns]))

    chosen, last = list[Ints](), np.arange(first)
    while left and len(chosen) < _MOST_FORWARD_STEPS and not stop[0]:
        explained = np.linalg.solve(hessian[np.ix_(last, last)], hessian[last]).T
        pull, hessian = pull - explained @ pull[last], hessian - explained @ hessian[last]
        left.sort(key=gain, reverse=True)
        chosen.append(last := left.pop(0))
    return chosen + left
