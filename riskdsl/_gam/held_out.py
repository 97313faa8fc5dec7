"""Fits a factor for each shape on the rows that its bags held out. Fading and blending both do."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np
from scipy import sparse
from scipy.linalg import cholesky, solve_triangular
from scipy.optimize import lsq_linear

from riskdsl._families.family import Family
from riskdsl._gam.bags import Bagged
from riskdsl._gam.clusters import Clusters
from riskdsl._gam.sample import Part, Sample
from riskdsl._gam.tolerances import TINY
from riskdsl._ir.arrays import Array, Floats, Ints, Mask
from riskdsl._ir.outcomes import Outcomes

# The loss is nearly a parabola in the factors.
_NEWTON_STEPS = 2
_ROWS_AT_ONCE = 1 << 15


class Prior(NamedTuple):
    """A normal prior on factors from 0 to `largest`. Those that are `doubted` must help by a standard error."""

    centre: float
    precision: Floats
    largest: float
    doubted: Mask | bool = False


def best_factors(family: Family, outcomes: Outcomes, values: Array, prior: Prior, base: Array | float = 0.0) -> Floats:
    """For the score base + factors @ values. The loss is divided by its dispersion and its mean design effect."""
    factors = np.full(len(values), prior.centre)
    for _ in range(_NEWTON_STEPS if values.size and np.ptp(outcomes.severity) else 0):
        score = (base + factors.astype(np.float32) @ values).astype(np.float64)
        linear = score + family.intercept(outcomes, score)
        derivatives = family.derivatives(outcomes, linear)
        gradient, hessian = _in_the_factors(values, *derivatives)
        dispersion = (
            outcomes.mean((outcomes.y - linear) ** 2) if family.is_quadratic else family.dispersion(outcomes, linear)
        )
        # An exact fit has no dispersion, and needs some for the prior to keep the system regular.
        least = max(np.finfo(np.float32).eps * hessian.diagonal().max(), TINY)
        divisor = 1.0 if dispersion is None else max(dispersion, least)
        if outcomes.cluster is not None:
            clusters = Clusters(outcomes.cluster, outcomes.weight, derivatives)
            effects = clusters.of_columns(sparse.csr_array(values.T, dtype=np.float64))
            divisor *= np.average(effects, weights=hessian.diagonal() + TINY)
        gradient, hessian = gradient / divisor, hessian / divisor
        gradient += prior.precision @ (factors - prior.centre) + prior.doubted * np.sqrt(hessian.diagonal())
        root = cholesky(hessian + prior.precision)
        target = root @ factors - solve_triangular(root, gradient, trans="T")
        factors = lsq_linear(root, target, bounds=(0, prior.largest), method="bvls").x.clip(0, prior.largest)
    return factors


def out_of_bag(parts: list[Part], groups: list[Bagged], sample: Sample) -> tuple[Ints, Array]:
    """The rows that some bag held out, and each shape's mean value on them over those bags."""
    is_held_out = np.hstack([group.held_out > 0 for group in groups])[:, : sample.plan.learner.bags]
    rows = np.flatnonzero(is_held_out.any(axis=1))
    place, bag = np.nonzero(is_held_out[rows])
    row, times_held_out = rows[place], np.bincount(place)
    values = np.empty((len(parts), len(rows)), dtype=np.float32)
    for part, own in zip(parts, values, strict=True):
        tables = np.concatenate([group.tables[part.name] for group in groups])
        # A bag's constant would tell of the rows that it lacks.
        tables -= (tables @ part.shares_of_rows(sample.weight))[:, None]
        cells = part.cells.take(row, axis=1) + bag * tables.shape[1]
        in_bags = replace(part, cells=cells, shares=part.shares[:, row] if len(part.shares) else part.shares)
        own[:] = np.bincount(place, in_bags.at_rows(tables)) / times_held_out
    return rows, values


def _in_the_factors(values: Array, gradient: Floats, curvature: Floats) -> tuple[Floats, Floats]:
    """The loss's gradient and Hessian in the factors, with the intercept at its best for each."""
    means = values @ (curvature / (curvature.sum() + TINY)).astype(np.float32)
    by_factor, hessian = np.zeros(len(values)), np.zeros((len(values), len(values)))
    for start in range(0, len(gradient), _ROWS_AT_ONCE):
        rows = slice(start, start + _ROWS_AT_ONCE)
        centred = values[:, rows].astype(np.float64) - means[:, None]
        by_factor += centred @ gradient[rows]
        hessian += (centred * curvature[rows]) @ centred.T
    return by_factor, hessian
