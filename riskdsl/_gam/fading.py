"""Fades the shapes that do not help on held-out rows: a non-negative garrote on out-of-bag values.

Boosting stops all shapes at one round, which is too late for those that only fit noise. Let z_j be shape j's value on
each row, from the bags that held that row out. Each shape is multiplied by the factor f_j >= 0 that minimises

    L(intercept + Σ f_j z_j) / dispersion  +  Σ trust_j (f_j - 1)² / 2  +  Σ f_j sqrt(H_jj)

where L is the total loss and H its Hessian in f. The last sum is over the pairs that a search found. That search saw
the held-out rows too, so such a pair must help by more than one standard error. Under `cluster`, the
dispersion is multiplied by the shapes' mean design effect.
"""

from collections.abc import Collection
from dataclasses import replace

import numpy as np
from scipy import sparse
from scipy.linalg import cholesky, solve_triangular
from scipy.optimize import lsq_linear

from riskdsl._gam.bags import Bagged
from riskdsl._gam.clusters import Clusters
from riskdsl._gam.sample import Fitted, Part, Sample
from riskdsl._gam.tolerances import TINY
from riskdsl._ir.arrays import Array, Floats, Ints

# As precisions of a prior at 1. A feature that the user named is believed more readily than a pair.
_TRUST_IN_A_FEATURE = 4.0
_TRUST_IN_A_PAIR = 1.0
# Stopping early leaves the strongest shapes a little short, so a factor may pass 1.
_LARGEST_FACTOR = 1.5
# The loss is nearly a parabola in the factors.
_NEWTON_STEPS = 2
_ROWS_AT_ONCE = 1 << 15


def faded(fits: list[Fitted], groups: list[Bagged], sample: Sample, found: Collection[str]) -> list[Fitted]:
    """`found` names the pairs that a search chose."""
    rows, values = _out_of_bag([fit.part for fit in fits], groups, sample)
    outcomes, family = sample.outcomes.take(rows), sample.family
    if not len(rows) or not np.ptp(outcomes.y):
        return fits
    trust = np.array([_TRUST_IN_A_FEATURE if len(fit.part.sides) == 1 else _TRUST_IN_A_PAIR for fit in fits])
    was_found = np.array([fit.part.name in found for fit in fits])
    factors = np.ones(len(fits))
    for _ in range(_NEWTON_STEPS):
        score = (factors.astype(np.float32) @ values).astype(np.float64)
        linear = score + family.intercept(outcomes, score)
        gradient, hessian = _in_the_factors(values, *family.derivatives(outcomes, linear))
        dispersion = family.dispersion(outcomes, linear)
        if dispersion is not None:
            # An exact fit has no dispersion, and needs some for the prior to keep the system regular.
            dispersion = max(dispersion, np.finfo(np.float32).eps * hessian.diagonal().max(), TINY)
            gradient, hessian = gradient / dispersion, hessian / dispersion
        if outcomes.cluster is not None:
            clusters = Clusters(outcomes.cluster, outcomes.weight, family.derivatives(outcomes, linear))
            effects = clusters.of_columns(sparse.csr_array(values.T, dtype=np.float64))
            effect = np.average(effects, weights=hessian.diagonal() + TINY)
            gradient, hessian = gradient / effect, hessian / effect
        gradient += trust * (factors - 1) + was_found * np.sqrt(hessian.diagonal())
        root = cholesky(hessian + np.diag(trust))
        target = root @ factors - solve_triangular(root, gradient, trans="T")
        factors = lsq_linear(root, target, bounds=(0, _LARGEST_FACTOR), method="bvls").x.clip(0)
    return [Fitted(fit.part, fit.stack * factor) for fit, factor in zip(fits, factors, strict=True)]


def _out_of_bag(parts: list[Part], groups: list[Bagged], sample: Sample) -> tuple[Ints, Array]:
    """The rows that some bag held out, and each shape's mean value on them over those bags."""
    lanes = [(group, lane) for group in groups for lane in range(group.held_out.shape[1])][: sample.plan.learner.bags]
    shares = [part.shares_of_rows(sample.weight) for part in parts]
    values = np.zeros((len(parts), len(groups[0].held_out)), dtype=np.float32)
    times_held_out = np.zeros(values.shape[1], dtype=np.float32)
    for group, lane in lanes:
        rows = np.flatnonzero(group.held_out[:, lane])
        times_held_out[rows] += 1
        for index, part in enumerate(parts):
            there = replace(
                part, cells=part.cells[:, rows], shares=part.shares[:, rows] if len(part.shares) else part.shares
            )
            table = group.tables[part.name][lane]
            # A bag's constant would tell of the rows that it lacks.
            values[index, rows] += there.at_rows(table - table @ shares[index])
    rows = np.flatnonzero(times_held_out)
    return rows, values[:, rows] / times_held_out[rows]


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
