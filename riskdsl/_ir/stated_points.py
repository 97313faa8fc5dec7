"""Which `points` statement a feature answers to, and whether the statements leave anything to fit."""

import re
from collections.abc import Sequence

from riskdsl._ir.expr import spell
from riskdsl._ir.spec import Constraint, Fair, LinePoints, Points, PointsAcross, RateLimit, Spec


def ruling_range(statements: Sequence[Constraint], feature: str, is_own: bool = True) -> Points | None:
    """The `points` statement that a feature answers to: its own, if that counts, or else the general one."""
    ranges = [statement for statement in statements if isinstance(statement, Points)]
    own = (statement for statement in ranges if is_own and feature in [name.value for name in statement.features])
    return next(own, None) or next((statement for statement in ranges if not statement.features), None)


def has_fixed_points(statements: Sequence[Constraint], feature: str) -> bool:
    across = (
        name.value for statement in statements if isinstance(statement, PointsAcross) for name in statement.features
    )
    ruling = ruling_range(statements, feature)
    return feature in across or (ruling is not None and len(ruling.values) == 1)


def must_score(statements: Sequence[Constraint], feature: str) -> bool:
    """Whether its points are fixed, and not at 0."""
    ruling = ruling_range(statements, feature)
    return has_fixed_points(statements, feature) and not (ruling and ruling.values == (0,))


def scores_only_its_values(spec: Spec, feature: str, is_pooled: bool) -> bool:
    """Whether its codes and its missing value get no fitted points of their own, as on a published card."""
    if not has_fixed_points(spec.constraints, feature):
        return False
    if spec.stated(PointsAcross, feature):
        are_fixed = (has_fixed_points(spec.constraints, declared.name.value) for declared in spec.features)
        is_fitted = spec.scaling or spec.all_features or is_pooled or not all(are_fixed)
        return spec.is_published or not is_fitted
    ruling = ruling_range(spec.constraints, feature)
    return not (spec.scaling and ruling and any(ruling.values))


def shared_line_name(code: float, member: str) -> str:
    return f"code {spell(code)} of {member} and others"


def may_name_a_shared_line(name: str) -> bool:
    return re.fullmatch(r"code \S+ of .+ and others", name) is not None


def scoring_lines(spec: Spec) -> list[LinePoints]:
    """The statements that may give a single line points, which takes a fit."""
    return [statement for statement in spec.constraints if isinstance(statement, LinePoints) and any(statement.values)]


def _has_lines_from_rows(spec: Spec) -> bool:
    """The neutral line of groups is a mean over rows, and rows say which columns share a code."""
    has_groups = any(feature.kind and "groups" in feature.kind.options for feature in spec.features)
    named = (
        name.value for statement in spec.constraints if isinstance(statement, Points) for name in statement.features
    )
    return (has_groups and spec.outcome is not None) or any(map(may_name_a_shared_line, named))


def needs_no_data(spec: Spec) -> bool:
    """The statements give every number of the card, and none of them speaks of rows or of a search."""
    return (
        (spec.is_published or spec.fixed_intercept is not None)
        and all(has_fixed_points(spec.constraints, feature.name.value) for feature in spec.features)
        and not any(isinstance(statement, RateLimit | Fair) for statement in spec.constraints)
        and not scoring_lines(spec)
        and (spec.is_published or not _has_lines_from_rows(spec))
        and not (spec.all_features or spec.goal or spec.solve or spec.penalty or spec.points_from or spec.impute)
        and None not in spec.fills.values()
        and not (spec.decide and spec.decide.is_free)
    )
