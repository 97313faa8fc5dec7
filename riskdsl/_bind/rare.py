"""Codes, missing values and levels that a card cannot give points of their own.

They have too few training rows, or their rows are those of a code that several columns share. They are neutral where
the card can say so. Where it cannot, a shared code scores 0, and a rare value keeps its term, of which `fit` warns.
"""

import numpy as np

from riskdsl._constraints.context import Evidence
from riskdsl._ir.expr import Expr, constant, joined
from riskdsl._ir.lines import other_lines, stated_lines
from riskdsl._ir.model import Feature
from riskdsl._ir.spec import Spec
from riskdsl._ir.stated_points import has_fixed_points, ruling_range, scores_only_its_values

# Fewer rows than the first are too few to estimate, and fewer than the second if they are also so small a share.
_FEWEST_ROWS, _FEW_ROWS, _SMALL_SHARE = 10, 30, 0.01
# In a tiny table everything has few rows, so what is rare must also be under this share.
_RARE_SHARE = 0.1


def _too_few(evidence: Evidence) -> float:
    return max(_FEWEST_ROWS, min(_FEW_ROWS, _SMALL_SHARE * float(evidence.counts.sum())))


def rare_below(evidence: Evidence) -> float:
    """In rows."""
    return min(_too_few(evidence), _RARE_SHARE * float(evidence.counts.sum()))


def _always_has_neutral(feature: Feature, spec: Spec) -> bool:
    return feature.kind == "bins" or bool(feature.groups) or (feature.kind == "categories" and bool(spec.scaling))


def _may_have_neutral(feature: Feature, spec: Spec) -> bool:
    """A plain card has no term to spare, and a number's mean points, or those of steps, may lie outside the range."""
    is_bounded = feature.kind == "number" or ruling_range(spec.constraints, feature.name) is not None
    return bool(spec.scaling) and (feature.kind == "binary" or not is_bounded)


def unestimated(feature: Feature, spec: Spec, evidence: Evidence) -> tuple[tuple[Expr, ...], Expr | None]:
    """The tests of the feature's lines that get no term, and the condition under which it is neutral."""
    is_closed = scores_only_its_values(spec, feature.name, bool(feature.groups)) and not feature.shared
    if not spec.kind.is_card or is_closed or not evidence.rows.size:
        return (), None
    stated, always = stated_lines(spec.constraints, feature), _always_has_neutral(feature, spec)
    lines = sorted(other_lines(feature), key=lambda test: test != feature.is_missing)
    rows = {test: evidence.counts[evidence.where(test)].sum() for test in lines if test not in stated}
    shared = [test for each in feature.shared if (test := feature.has_code(each.code)) not in stated]
    fewest = _too_few(evidence) if always else rare_below(evidence)
    tests = [test for test, count in rows.items() if count < fewest or test in shared]
    if always and feature.levels:
        levels = _rare_levels(feature, spec, evidence)
        rare = {each for test in levels for each in test.args[1:]}
        common = [each for each in map(constant, feature.levels) if each not in rare]
        others = Expr("not", (Expr("in", (feature.expr, *common)),) if common else (Expr("missing", (feature.expr,)),))
        return (*tests, *levels), joined("or", [*tests, others])
    if tests and (always or (any(rows[test] for test in tests) and _may_have_neutral(feature, spec))):
        return tuple(tests), joined("or", tests)
    return tuple(shared), None


def _rare_levels(feature: Feature, spec: Spec, evidence: Evidence) -> list[Expr]:
    """A level whose points are stated has a term, and a range of points without 0 asks for one at every level."""
    ruling = ruling_range(spec.constraints, feature.name)
    is_fixed = has_fixed_points(spec.constraints, feature.name)
    if feature.kind != "categories" or is_fixed or (ruling and 0 not in ruling.values):
        return []
    place = np.nan_to_num(evidence.rows.values(feature.expr).position(feature.levels), nan=len(feature.levels))
    rows = dict(zip(feature.levels, np.bincount(place.astype(np.int64), evidence.counts), strict=False))
    fewest = rare_below(evidence)
    groups = (group for group in feature.level_groups if sum(rows[level] for level in group) < fewest)
    tests, stated = (
        (Expr("in", (feature.expr, *map(constant, each))) for each in groups),
        stated_lines(spec.constraints, feature),
    )
    return [test for test in tests if test not in stated]
