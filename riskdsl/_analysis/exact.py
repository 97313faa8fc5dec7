"""Exact 95% bounds for rates that rest on few rows, whose resamples hardly vary or do not vary at all."""

import math
from collections.abc import Mapping, Sequence
from itertools import permutations
from typing import NamedTuple

import numpy as np

from riskdsl._constraints import fairness
from riskdsl._constraints.context import Evidence
from riskdsl._ir.arrays import Floats, Mask
from riskdsl._ir.outcomes import Outcomes
from riskdsl._ir.spec import Fair, RateLimit

TAIL = 0.025
# With fewer rows than this on one side of a rate, percentiles of resamples cover it too seldom.
_FEW = 10


class Rate(NamedTuple):
    value: float
    low: float
    high: float
    is_scarce: bool


def parts_of_rates(yes: Mask, positive: Mask) -> dict[str, tuple[Mask, Mask]]:
    """For each rate, the rows that count toward it, among the rows that it is a share of."""
    everyone = np.ones_like(yes)
    return {
        "tpr": (yes, positive), "fnr": (~yes, positive), "fpr": (yes, ~positive), "tnr": (~yes, ~positive),
        "ppv": (positive, yes), "npv": (~positive, ~yes),
        "error": (yes != positive, everyone), "accuracy": (yes == positive, everyone), "positive_rate": (yes, everyone),
        "negative_rate": (~yes, everyone),
    }  # fmt: skip


def are_counted(outcomes: Outcomes) -> bool:
    """Whole weights are counts of rows. Others are sampling weights, and each row is one draw, as each cluster is."""
    return outcomes.cluster is None and bool((outcomes.weight == np.round(outcomes.weight)).all())


def independent_rows(outcomes: Outcomes, weight: Floats) -> float:
    """Kish's effective number of rows, if each cluster's rows were all alike. `weight` may differ from their own."""
    if outcomes.cluster is not None:
        squares = np.bincount(outcomes.cluster, weight).astype(np.float64) ** 2
    else:
        squares = weight**2 / (np.maximum(outcomes.weight, 1) if are_counted(outcomes) else 1)
    return float(weight.sum() ** 2 / squares.sum()) if weight.any() else 0.0


def rate(value: float, outcomes: Outcomes, weight: Floats) -> Rate:
    """Clopper and Pearson's bounds, for a share of the rows that have a `weight`.

    A cluster counts as one row only where the share is none or all. Otherwise resampling tells how alike its rows are.
    """
    from scipy.special import betaincinv

    clusters = independent_rows(outcomes, weight)
    whole = independent_rows(Outcomes(outcomes.y, outcomes.weight), weight) if 0 < value < 1 else clusters
    part = value * whole
    low = betaincinv(part, whole - part + 1, TAIL) if part else 0.0
    high = betaincinv(part + 1, whole - part, 1 - TAIL) if part < whole else 1.0
    return Rate(value, float(low), float(high), round(clusters * min(value, 1 - value), 6) < _FEW)


def instead_of(resampled: list[float] | None, low: float, high: float, outcomes: Outcomes) -> list[float] | None:
    """Clusters and censoring add noise that only resamples see, so there the bounds can only widen theirs."""
    if outcomes.cluster is None and outcomes.time is None:
        return [low, high]
    if resampled:
        return [min(low, resampled[0]), max(high, resampled[1])]
    return [low, high] if outcomes.cluster is None else None


def _of_sum(parts: Sequence[tuple[float, Rate]]) -> tuple[float, float]:
    """Newcombe's bounds for rates times factors: the distances to their own bounds add in squares."""
    total = sum(factor * part.value for factor, part in parts)
    reaches = (sorted(factor * (end - part.value) for end in (part.low, part.high)) for factor, part in parts)
    down, up = zip(*reaches, strict=True)
    return total - math.hypot(*down), total + math.hypot(*up)


def _of_spread(rates: Mapping[str, list[Rate]], by_ratio: bool) -> tuple[float, float]:
    pairs = [pair for by_group in rates.values() for pair in permutations(by_group, 2)]
    if by_ratio:
        return min(a.low / b.high for a, b in pairs), min([1.0, *(a.high / b.low for a, b in pairs if b.low)])
    lows, highs = zip(*(_of_sum([(1, a), (-1, b)]) for a, b in pairs), strict=True)
    return max(0.0, *lows), max(highs)


def of_statement(
    statement: RateLimit | Fair, evidence: Evidence, yes: Mask, resampled: list[float] | None
) -> list[float] | None:
    """The interval of a statement's value, which must be defined. `resampled` stands unless a rate in it is scarce."""
    outcomes, among = evidence.outcomes.weighted(evidence.counts), evidence.where(statement.when)
    shares = parts_of_rates(yes, outcomes.positive)
    names = statement.measures if isinstance(statement, Fair) else tuple(statement.factors)
    if not shares.keys() >= set(names):
        return resampled
    members = fairness.groups(statement.across, evidence, among) if isinstance(statement, Fair) else {"": among}

    def of_group(name: str, rows: Mask) -> Rate:
        hit, whole = shares[name]
        weight = outcomes.weight * (whole & rows)
        return rate(float((weight * hit).sum() / weight.sum()), outcomes, weight)

    rates = {name: [of_group(name, rows) for rows in members.values()] for name in names}
    if not any(found.is_scarce for by_group in rates.values() for found in by_group):
        return resampled
    if isinstance(statement, RateLimit):
        ends = _of_sum([(float(factor), rates[name][0]) for name, factor in statement.factors.items()])
    elif len(members) > 1:
        ends = _of_spread(rates, statement.by_ratio)
    else:
        return resampled
    return instead_of(resampled, *ends, outcomes)
