"""Settles `monotone auto`, `shape auto` and `all` from the training rows."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np
from scipy.optimize import isotonic_regression

from riskdsl._bind.binning import totals, variance
from riskdsl._bind.cuts import distribution
from riskdsl._constraints.context import Evidence
from riskdsl._diagnostics import mistake
from riskdsl._ir.arrays import Floats
from riskdsl._ir.model import Feature
from riskdsl._ir.outcomes import Outcomes
from riskdsl._ir.spec import Curve, Monotone, Name, Shaped, Sign, Spec
from riskdsl._ir.stated_points import has_fixed_points

# A shape is judged on tenths of the rows, and on finer parts of the tails where those have enough rows.
_TENTHS, _TAILS, _FEWEST_IN_A_TAIL = np.arange(1, 10) / 10, np.array([0.01, 0.025, 0.05]), 25
# A turn must save this chi-square over the better direction. Chance gives that for about one feature in a hundred.
_PLAIN_TURN = 10.0
# In rows. It keeps features that are all but copies of each other from being given opposite directions.
_RIDGE = 30.0
# What may neither fall nor rise.
_FLAT = (1, -1)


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


def _own_shape(feature: Feature, evidence: Evidence) -> Curve | tuple[int, ...]:
    """A turn, a direction, or both directions where chance explains how the feature's own event rates differ."""
    rank = ranks(feature, evidence)
    size = evidence.counts[~np.isnan(rank)].sum()
    tails = _TAILS[_TAILS * size >= _FEWEST_IN_A_TAIL]
    edges = size * np.sort([*tails, *_TENTHS, *(1 - tails)])
    rows, events = totals(np.where(np.isnan(rank), -1, np.searchsorted(edges, rank)), len(edges) + 1, evidence)
    rows, rates = rows[rows > 0], events[rows > 0] / rows[rows > 0]
    if len(rows) < 2 or not variance(evidence):
        return _FLAT

    def misfit(*runs: tuple[slice, bool]) -> float:
        fitted = [isotonic_regression(rates[run], weights=rows[run], increasing=rises).x for run, rises in runs]
        return float(rows @ (rates - np.concatenate(fitted)) ** 2 / variance(evidence))

    def of_a_turn(rises_first: bool) -> float:
        places = range(1, len(rows))
        return min(misfit((slice(place), rises_first), (slice(place, None), not rises_first)) for place in places)

    rising, falling = misfit((slice(None), True)), misfit((slice(None), False))
    turns: dict[Curve, float] = {"peak": of_a_turn(True), "valley": of_a_turn(False)}
    if min(turns.values()) < min(rising, falling) - _PLAIN_TURN:
        return min(turns, key=turns.__getitem__)
    # By Akaike's criterion: an isotonic fit to noise spends as many degrees of freedom as the harmonic number.
    gain = rows @ (rates - rows @ rates / rows.sum()) ** 2 / variance(evidence) - min(rising, falling)
    if gain < 2 * (1 / np.arange(1, len(rows) + 1)).sum():
        return _FLAT
    return (1,) if rising <= falling else (-1,)


def _beside_the_others(features: Sequence[Feature], evidence: Evidence) -> Iterator[Evidence]:
    """For each feature, the outcome less what a ridge regression on all their ranks puts down to the others."""
    counts, y = evidence.counts, evidence.outcomes.excess
    x = np.array([ranks(feature, evidence) for feature in features]).T
    x = np.nan_to_num(x - counts @ np.nan_to_num(x) / np.maximum(counts @ ~np.isnan(x), 1))
    x /= np.maximum(np.sqrt(counts @ x**2 / counts.sum()), 1e-12)
    slopes = np.linalg.solve(x.T @ (counts[:, None] * x) + _RIDGE * np.eye(len(features)), x.T @ (counts * y))
    residual = y - x @ slopes
    for own, slope in zip(x.T, slopes, strict=True):
        yield Evidence(evidence.rows, Outcomes(residual + slope * own, counts, share=evidence.outcomes.share))


def _left_for_all(statement: Monotone, features: Sequence[Feature], spec: Spec) -> tuple[Name, ...]:
    directed = (stated for stated in spec.constraints if isinstance(stated, Sign | Monotone | Shaped))
    taken = {name.value for stated in directed for name in stated.features}
    readers = Counter(name for feature in features for name in set(feature.expr.columns()))

    def has_an_order(feature: Feature) -> bool:
        """A condition on a column that another feature reads has no direction of its own."""
        is_alone = all(readers[name] == 1 for name in feature.expr.columns())
        return feature.kind != "categories" and (feature.kind != "binary" or (statement.may_turn and is_alone))

    ordered = (feature.name for feature in features if has_an_order(feature))
    free = (name for name in ordered if name not in taken and not has_fixed_points(spec.constraints, name))
    return tuple(Name(name, statement.span) for name in free)


def settled(statement: Monotone, features: Sequence[Feature], spec: Spec, evidence: Evidence) -> Monotone:
    statement = replace(statement, features=statement.features or _left_for_all(statement, features, spec))
    if statement.direction:
        return statement
    if not evidence.rows.size:
        raise mistake("incomplete", "without data, no direction can be found", hint="state it")
    by_name, found, turns = {feature.name: feature for feature in features}, {}, []
    # A lender must defend each variable by its own event rates. Elsewhere, what it plainly adds to the others counts.
    is_adjusted = statement.may_turn and not spec.scaling
    adjusted = dict(zip(by_name, _beside_the_others(features, evidence), strict=True)) if is_adjusted else {}
    for name in (name for name in statement.features if name.value in by_name):
        feature = by_name[name.value]
        is_free = statement.may_turn and feature.kind != "number"
        shape = _own_shape(feature, evidence) if is_free else (_trend(feature, evidence),)
        if (
            is_free
            and adjusted
            and not feature.groups
            and (added := _own_shape(feature, adjusted[name.value])) != _FLAT
        ):
            shape = added
        if feature.groups and shape != _FLAT:  # they are in the order of their rates
            shape = (1,)
        if isinstance(shape, str):
            turns.append(Shaped(statement.span, statement.text, shape, (name,)))
        else:
            found[name.value] = shape
    return replace(statement, found=found, turns=tuple(turns))
