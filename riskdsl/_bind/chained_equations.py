"""Multiple imputation by chained equations, with predictive mean matching, as R's `mice` does it by default.

Each column with gaps is in turn regressed on all the others. Coefficients are drawn from their posterior, and a gap
takes the value of one of the five rows whose prediction is nearest to its own. So every draw is a value that occurs.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np
from scipy.linalg import cho_factor, cho_solve, solve_triangular
from scipy.spatial import KDTree

from riskdsl._ir.arrays import Floats, Ints, Mask

_ROUNDS, _DONORS = 5, 5
# More rows than this make a regression slower, and no better beside the noise of a draw.
_MOST_ROWS = 5_000
# On standardised columns, this is one row's worth. It keeps collinear and rare columns from running wild.
_RIDGE = 1.0
# Predictions that agree to these decimals are ties.
_DECIMALS = 9


@dataclass(frozen=True, eq=False)
class Variable:
    """A column as numbers: one for an amount, or one for each level. A row that is neither has a code, and stays."""

    x: Floats  # by row and number
    is_known: Mask
    is_gap: Mask


def _one_by_weight(weight: Floats, starts: Ints, ends: Ints, random: np.random.Generator) -> Ints:
    """A place in each of these runs."""
    below = np.append(0.0, weight.cumsum())
    drawn = below[starts] + random.random(len(starts)) * (below[ends] - below[starts])
    return np.asarray(np.clip(np.searchsorted(below, drawn, "right") - 1, starts, ends - 1))


def _matched(donors: Floats, counts: Floats, gaps: Floats, random: np.random.Generator) -> Ints:
    """For each gap's prediction, the place of a donor. Donors that tie all get a chance, however many they are."""
    order = np.lexsort(donors.round(_DECIMALS).T)
    points = donors[order].round(_DECIMALS)
    starts = np.flatnonzero(np.append(True, np.diff(points, axis=0).any(axis=1)))
    mass, count = np.add.reduceat(counts[order], starts), min(_DONORS, len(starts))
    nearest = KDTree(points[starts]).query(gaps, count)[1].reshape(len(gaps), count)
    among_five = np.minimum(mass[nearest].cumsum(axis=1), _DONORS)
    tie = nearest[np.arange(len(gaps)), (among_five < random.random((len(gaps), 1)) * among_five[:, -1:]).sum(axis=1)]
    return order[_one_by_weight(counts[order], starts[tie], np.append(starts[1:], len(order))[tie], random)]


def _donors(x: Floats, own: Mask, variable: Variable, counts: Floats, random: np.random.Generator) -> Ints:
    """For each gap, the row whose value it takes. `own` marks the variable's columns in `x`."""
    known = np.flatnonzero(variable.is_known)
    known = random.choice(known, _MOST_ROWS, replace=False) if len(known) > _MOST_ROWS else known
    others, targets, weight = x[known][:, ~own], x[known][:, own], counts[known, None]
    factor = cho_factor(others.T @ (weight * others) + _RIDGE * np.eye(others.shape[1]))
    best = cho_solve(factor, others.T @ (weight * targets))
    fitted, freedom = others @ best, max(weight.sum() - others.shape[1], 1)
    spread = np.sqrt((weight * (targets - fitted) ** 2).sum(axis=0) / random.chisquare(freedom))
    drawn = best + spread * solve_triangular(factor[0], random.standard_normal(best.shape))
    return known[_matched(fitted, counts[known], x[variable.is_gap][:, ~own] @ drawn, random)]


def draws(variables: Sequence[Variable], counts: Floats, copies: int, seed: int) -> Iterator[dict[int, Ints]]:
    """For each copy, by the place of each variable with gaps, the rows whose values those take."""
    random = np.random.default_rng(seed)
    spreads = [variable.x[variable.is_known].std(axis=0) for variable in variables]
    parts = [
        np.where(variable.is_known[:, None], variable.x - variable.x[variable.is_known].mean(axis=0), 0)
        / np.where(spread, spread, 1)
        for variable, spread in zip(variables, spreads, strict=True)
    ]
    x = np.column_stack([*parts, np.ones(len(counts))])
    owner = np.append(np.repeat(np.arange(len(parts)), [part.shape[1] for part in parts]), -1)
    with_gaps = {place: variable for place, variable in enumerate(variables) if variable.is_gap.any()}
    for _ in range(copies):
        donors = {}
        # The first round draws at random. With one variable to impute, further rounds would change nothing.
        for round_ in range(1 + (_ROUNDS if len(with_gaps) > 1 else 1)):
            for place, variable in with_gaps.items():
                own = owner == place
                donors[place] = (
                    _donors(x, own, variable, counts, random)
                    if round_
                    else random.choice(np.flatnonzero(variable.is_known), variable.is_gap.sum())
                )
                x[np.ix_(variable.is_gap, own)] = x[np.ix_(donors[place], own)]
        yield donors
