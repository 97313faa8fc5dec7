"""The convex relaxation of a problem that is too large for a dense Hessian.

Each feature gets a free value for each pattern of its yes/no terms, which can do all that those terms can. Newton's
steps are found by conjugate gradients. At any linear predictors η, with the rows' gradient r and the terms' gradient g,

    L(u) >= L(η) - r·η + sum over j of min(g[j] * low[j], g[j] * high[j])    for every u in the box.
"""

from collections.abc import Iterator
from typing import Any

import numpy as np
from scipy import sparse
from scipy.sparse.linalg import LinearOperator, cg

from riskdsl._convex.design import Design
from riskdsl._convex.patterns import Patterns
from riskdsl._ir.arrays import Floats
from riskdsl._ir.problem import Problem

_MOST_STEPS = 40
_MOST_HALVINGS = 30
# Each step is solved only roughly, since the next one corrects it.
_STEP_ACCURACY = 1e-2
_MOST_CONJUGATE_STEPS = 50
_CONVERGED = 1e-6
_NUMBERS_AT_ONCE = 4_000_000
# What rounding may add to a loss.
_ROUNDING = 1e-12


def _design(problem: Problem) -> tuple[Any, Any]:
    """A sparse matrix by row and free value, and the one that turns its columns into the terms' and the offset's."""
    rows, count = len(problem.weight), len(problem.terms)
    ones, each_row, own = np.ones(rows), np.arange(rows + 1), sparse.eye_array(count + 1).tocsr()
    columns, to_terms, single = [sparse.csr_array(ones[:, None])], [own[[count]]], np.ones(count, dtype=np.bool_)
    for block in problem.blocks:
        if len(flags := np.array([term for term in block.terms if problem.slot[term] < 0])) > 1:
            patterns, single[flags] = Patterns.of(problem, flags), False
            columns.append(sparse.csr_array((ones, patterns.of_row, each_row), (rows, patterns.count)))
            to_terms.append(sparse.csr_array(patterns.flags(problem)) @ own[flags])
    terms = np.flatnonzero(single)
    for some in np.array_split(terms, 1 + len(terms) * rows // _NUMBERS_AT_ONCE):
        columns.append(sparse.csr_array(problem.values(some).T))
    return sparse.hstack(columns, "csr"), sparse.vstack([*to_terms, own[terms]], "csr")


def _newton_step(design: Any, squares: Any, gradient: Floats, curvature: Floats) -> Floats:
    diagonal = curvature @ squares + np.finfo(float).tiny
    hessian = LinearOperator((len(diagonal),) * 2, lambda vector: (curvature * (design @ vector)) @ design)
    step, _ = cg(
        hessian, -gradient, rtol=_STEP_ACCURACY, maxiter=_MOST_CONJUGATE_STEPS, M=sparse.diags_array(1 / diagonal)
    )
    return np.asarray(step)


def rising_bounds(problem: Problem, low: Floats, high: Floats) -> Iterator[float]:
    """Each is a bound on the loss. The caller may stop at any of them."""
    dense, outcomes = Design(problem), problem.outcomes
    family, least, total = dense.family, dense.likelihood.least, outcomes.weight.sum()
    design, to_terms = _design(problem)
    squares = design.multiply(design)
    linear = np.full(len(outcomes), family.intercept(outcomes, np.zeros(len(outcomes))))
    for _ in range(_MOST_STEPS):
        loss, (by_row, curvature) = family.loss(outcomes, linear), family.derivatives(outcomes, linear)
        gradient, curvature = by_row @ design / total, curvature / total
        by_term = gradient @ to_terms
        bound = family.dual_bound(outcomes, linear) + float(np.minimum(by_term * low, by_term * high).sum())
        yield max(bound - _ROUNDING, least)
        if loss - bound <= _CONVERGED * abs(loss):
            return
        move = design @ _newton_step(design, squares, gradient, curvature)
        lengths = 0.5 ** np.arange(_MOST_HALVINGS)
        length = next(
            (length for length in lengths if family.loss(outcomes, linear + length * move) <= loss + _ROUNDING), 0
        )
        if not length:
            return
        linear = linear + length * move
