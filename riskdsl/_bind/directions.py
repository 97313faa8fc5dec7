"""Settles `monotone auto` and `monotone ... all` from the training rows."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from riskdsl._bind.cuts import distribution
from riskdsl._constraints.context import Evidence
from riskdsl._diagnostics import mistake
from riskdsl._ir.arrays import Floats
from riskdsl._ir.model import Feature
from riskdsl._ir.spec import Monotone, Name, Shaped, Sign, Spec
from riskdsl._ir.stated_points import has_fixed_points


def ranks(feature: Feature, evidence: Evidence) -> Floats:
    """Each row's mid-rank in the feature's order, by weight. It is NaN for a missing value or a code."""
    values = evidence.rows.values(feature.expr)
    x = np.array(values.position(feature.levels) if feature.levels else values.numbers, dtype=np.float64)
    if (known := ~np.isnan(x)).any():
        distinct, mass = distribution(x[known], evidence.counts[known])
        x[known] = (np.cumsum(mass) - mass / 2)[np.searchsorted(distinct, x[known])]
    return x


def _trend(feature: Feature, evidence: Evidence) -> int:
    """The sign of the feature's rank correlation with the outcome. Without one, it rises."""
    rank = ranks(feature, evidence)
    known = ~np.isnan(rank)
    counts = evidence.counts[known]
    return -1 if (counts * (rank[known] - counts.sum() / 2)) @ evidence.outcomes.excess[known] < 0 else 1


def settled(statement: Monotone, features: Sequence[Feature], spec: Spec, evidence: Evidence) -> Monotone:
    if not statement.features:
        directed = (each for each in spec.constraints if isinstance(each, Sign | Monotone | Shaped))
        taken = {name.value for each in directed for name in each.features}
        ordered = (each.name for each in features if each.kind not in ("binary", "categories"))
        free = (name for name in ordered if name not in taken and not has_fixed_points(spec.constraints, name))
        statement = replace(statement, features=tuple(Name(name, statement.span) for name in free))
    if statement.direction:
        return statement
    if not evidence.rows.size:
        raise mistake("incomplete", "without data, no direction can be found", hint="state it")
    by_name = {each.name: each for each in features}
    named = (by_name[name.value] for name in statement.features if name.value in by_name)
    return replace(statement, found={each.name: _trend(each, evidence) for each in named})
