"""Blends boosted steps with penalised splines. They err in different ways, and their mean is still additive.

Least squares fits a spline on each shape's own bins, so the blend is one table. It is made bag by bag, from a spline
that leaves out the bag's held-out rows too. Those rows then choose each shape's share s of spline, between 0 and 1:

    shape = (1 - s) boosted + s spline

Both parts keep a feature's direction, and so does their blend.
"""

from dataclasses import replace

import numpy as np

from riskdsl._gam.bags import Bagged
from riskdsl._gam.held_out import Prior, best_factors, out_of_bag
from riskdsl._gam.least_squares import LeastSquares
from riskdsl._gam.sample import Part, Sample
from riskdsl._ir.plan import Method
from riskdsl._ir.watch import Watch

# The shares' prior is centred on the plain mean. These are the variances of what they have in common, and of each one.
_EVEN_SHARE = 0.5
_COMMON_VARIANCE = 0.02
_OWN_VARIANCE = 0.08
# With a smaller share of copies, they are more likely to be alike by chance.
_LEAST_COPIES = 0.5


def _with_copies_clustered(sample: Sample) -> Sample:
    """Where most rows are mere copies, as in a resample or under survey weights, they must not vouch for a wiggle."""
    are_copies = (np.round(sample.weight) > 1) & ~sample.has_separate_copies
    if sample.outcomes.cluster is not None or sample.outcomes.mean(are_copies.astype(np.float64)) < _LEAST_COPIES:
        return sample
    return replace(sample, outcomes=replace(sample.outcomes, cluster=np.arange(len(sample.outcomes))))


def blended(groups: list[Bagged], parts: list[Part], spline: Method, sample: Sample, watch: Watch) -> list[Bagged]:
    smooth_parts = [replace(part, method=spline) if part.method.kind == "trees" else part for part in parts]
    # Spikes and narrow bends are the steps' to find.
    nothing = np.zeros(len(sample.outcomes))
    fit = LeastSquares(_with_copies_clustered(sample), smooth_parts, nothing, is_supple=False).run(watch)
    smooth = [replace(group, tables=fit.without(group.held_out)) for group in groups]
    (rows, steps), (_, splines) = (out_of_bag(parts, fits, sample) for fits in (groups, smooth))
    covariance = _COMMON_VARIANCE + _OWN_VARIANCE * np.eye(len(parts))
    prior = Prior(_EVEN_SHARE, np.asarray(np.linalg.inv(covariance), dtype=np.float64), largest=1.0)
    shares = best_factors(sample.family, sample.outcomes.take(rows), splines - steps, prior, steps.sum(axis=0))
    return [
        replace(
            group,
            tables={
                part.name: (1 - share) * group.tables[part.name] + share * other.tables[part.name]
                for part, share in zip(parts, shares, strict=True)
            },
        )
        for group, other in zip(groups, smooth, strict=True)
    ]
