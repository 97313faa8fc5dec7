"""Fades the shapes that do not help on held-out rows: a non-negative garrote on out-of-bag values.

Boosting stops all shapes at one round, which is too late for those that only fit noise. Let z_j be shape j's value on
each row, from the bags that held that row out. Each shape is multiplied by the factor f_j >= 0 that minimises

    L(intercept + Σ f_j z_j) / dispersion  +  Σ trust_j (f_j - 1)² / 2  +  Σ f_j sqrt(H_jj)

where L is the total loss and H its Hessian in f. The last sum is over the pairs that a search found. That search saw
the held-out rows too, so such a pair must help by more than one standard error.
"""

from collections.abc import Collection

import numpy as np

from riskdsl._gam.bags import Bagged
from riskdsl._gam.held_out import Prior, best_factors, out_of_bag
from riskdsl._gam.sample import Fitted, Sample

# As precisions of a prior at 1. A feature that the user named is believed more readily than a pair,
# and more so in a blend, whose spline has been drawn in already.
_TRUST_IN_A_FEATURE = 4.0
_TRUST_IN_A_BLEND = 12.0
_TRUST_IN_A_PAIR = 1.0
# Stopping early leaves the strongest shapes a little short, so a factor may pass 1.
_LARGEST_FACTOR = 1.5


def faded(fits: list[Fitted], groups: list[Bagged], sample: Sample, found: Collection[str]) -> list[Fitted]:
    """`found` names the pairs that a search chose."""
    rows, values = out_of_bag([fit.part for fit in fits], groups, sample)
    in_a_feature = _TRUST_IN_A_BLEND if sample.plan.blend else _TRUST_IN_A_FEATURE
    trust = np.array([in_a_feature if len(fit.part.sides) == 1 else _TRUST_IN_A_PAIR for fit in fits])
    prior = Prior(1.0, np.diag(trust), _LARGEST_FACTOR, np.array([fit.part.name in found for fit in fits]))
    factors = best_factors(sample.family, sample.outcomes.take(rows), values, prior)
    return [Fitted(fit.part, fit.stack * factor) for fit, factor in zip(fits, factors, strict=True)]
