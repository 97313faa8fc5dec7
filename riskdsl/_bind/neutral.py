"""The codes, missing values and levels that a card scores as it does a typical value.

That is the median or the commonest level, whose terms such a row turns on. A code or missing value with enough rows
is also offered a term, which is a step from there. Where the lines have points of their own and terms cost nothing,
the rare ones share a term with the variable's mean points instead, and the others are lines like any other.
"""

import numpy as np
from msgspec.structs import replace

from riskdsl._bind.cuts import distribution
from riskdsl._constraints.context import Evidence
from riskdsl._ir.expr import Expr, Scalar, constant, joined
from riskdsl._ir.lines import other_lines, stated_lines
from riskdsl._ir.model import Feature
from riskdsl._ir.spec import Size, Spec
from riskdsl._ir.stated_points import has_fixed_points, must_score, ruling_range, scores_only_its_values
from riskdsl._ir.weights import rare_below


def with_neutral_lines(feature: Feature, spec: Spec, evidence: Evidence) -> tuple[Feature, tuple[Expr, ...]]:
    """The feature with its neutral line, and the tests of its lines that get no term."""
    stated, lines = stated_lines(spec.constraints, feature), other_lines(feature)
    # A filled answer may still be neither yes nor no.
    lines = [feature.is_missing] * (feature.is_missing in lines or feature.kind == "binary") + lines
    free = [test for test in dict.fromkeys(lines) if test not in stated]
    rare_levels = _rare_levels(feature, spec, evidence)
    other_levels = _other_levels(feature, rare_levels)
    if not evidence.rows.size:
        return replace(feature, unscored=_any_of([*free, *other_levels])), ()
    is_closed = scores_only_its_values(spec, feature.name, bool(feature.groups))
    is_closed &= not (feature.shared and must_score(spec.constraints, feature.name))
    shared, fewest = [feature.has_code(code.code) for code in feature.shared], rare_below(evidence.counts)
    barred = [*shared, feature.is_missing] if spec.impute else shared
    termless = [
        test for test in free if is_closed or test in barred or evidence.counts[evidence.where(test)].sum() < fewest
    ]
    if _takes_mean_points(feature, spec) and not is_closed:
        feature = replace(feature, neutral=_any_of([*termless, *other_levels]))
    elif (typical := _typical(feature, evidence)) is not None:
        feature = replace(feature, neutral=_any_of([*free, *other_levels]), typical=typical)
    return feature, (*termless, *rare_levels)


def _any_of(tests: list[Expr]) -> Expr | None:
    return joined("or", tests) if tests else None


def _takes_mean_points(feature: Feature, spec: Spec) -> bool:
    """They take a term, which a card that is limited by terms cannot spare."""
    is_limited = spec.penalty or any(
        isinstance(statement, Size) and statement.unit == "term" for statement in spec.constraints
    )
    has_fine_points = spec.scaling and feature.kind != "number"
    return bool(feature.kind == "bins" or feature.groups or has_fine_points) and not is_limited


def _typical(feature: Feature, evidence: Evidence) -> Scalar | None:
    """The commonest of `categories`, and else the median. Of two in the middle it is the lower, which some row has."""
    values = evidence.rows.values(feature.expr)
    distinct, mass = distribution(
        values.position(feature.levels) if feature.levels else values.numbers, evidence.weight
    )
    if not len(distinct):
        return None
    # Rounding keeps the order of the rows from settling a tie.
    shares = np.round(mass / mass.sum(), 12)
    middle = np.searchsorted(np.round(np.cumsum(shares), 9), 0.5)
    found = float(distinct[shares.argmax() if feature.kind == "categories" else middle])
    return feature.levels[int(found)] if feature.levels else found


def _other_levels(feature: Feature, rare_levels: list[Expr]) -> list[Expr]:
    """The test of a level that is rare, or that training never had."""
    if not feature.levels:
        return []
    rare = {level for test in rare_levels for level in test.args[1:]}
    common = [level for level in map(constant, feature.levels) if level not in rare]
    return [Expr("not", (Expr("in", (feature.expr, *common)) if common else Expr("missing", (feature.expr,)),))]


def _rare_levels(feature: Feature, spec: Spec, evidence: Evidence) -> list[Expr]:
    """A level whose points are stated has a term, and a range of points without 0 asks for one at every level."""
    ruling = ruling_range(spec.constraints, feature.name)
    is_fixed = has_fixed_points(spec.constraints, feature.name)
    if feature.kind != "categories" or is_fixed or (ruling and 0 not in ruling.values):
        return []
    place = np.nan_to_num(evidence.rows.values(feature.expr).position(feature.levels), nan=len(feature.levels))
    rows = dict(zip(feature.levels, np.bincount(place.astype(np.int64), evidence.counts), strict=False))
    fewest, stated = rare_below(evidence.counts), stated_lines(spec.constraints, feature)
    groups = (group for group in feature.level_groups if sum(rows.get(level, 0) for level in group) < fewest)
    tests = (Expr("in", (feature.expr, *map(constant, group))) for group in groups)
    return [test for test in tests if test not in stated]
