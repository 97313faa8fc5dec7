"""Which `points` statement a feature answers to, and whether the statements leave anything to fit."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

from riskdsl._ir.expr import Expr, column
from riskdsl._ir.spec import Constraint, Fair, LinePoints, Points, PointsAcross, RateLimit, Spec

if TYPE_CHECKING:  # the checker loads no NumPy
    from riskdsl._ir.model import Feature


def ruling_range(statements: Sequence[Constraint], feature: str, is_own: bool = True) -> Points | None:
    """The `points` statement that a feature answers to: its own, if that counts, or else the general one."""
    ranges = [each for each in statements if isinstance(each, Points)]
    own = (each for each in ranges if is_own and feature in [name.value for name in each.features])
    return next(own, None) or next((each for each in ranges if not each.features), None)


def has_fixed_points(statements: Sequence[Constraint], feature: str) -> bool:
    across = (name.value for each in statements if isinstance(each, PointsAcross) for name in each.features)
    ruling = ruling_range(statements, feature)
    return feature in across or (ruling is not None and len(ruling.values) == 1)


def line_test(condition: Expr, feature: "Feature") -> Expr:
    """A condition on the feature's name, as the term of that line has it."""
    return condition.rewritten(lambda part: feature.raw if part == column(feature.name) else part)


def stated_lines(statements: Sequence[Constraint], feature: "Feature") -> dict[Expr, LinePoints]:
    """The feature's lines that have a `points` statement of their own, by their tests."""
    return {
        line_test(condition, feature): each
        for each in statements
        if isinstance(each, LinePoints)
        for name, condition in zip(each.features, each.conditions, strict=True)
        if name.value == feature.name
    }


def scoring_lines(spec: Spec) -> list[LinePoints]:
    """The statements that may give a single line points, which takes a fit."""
    return [each for each in spec.constraints if isinstance(each, LinePoints) and any(each.values)]


def needs_no_data(spec: Spec) -> bool:
    """The statements give every number of the card, and none of them speaks of rows or of a search."""
    return (
        (spec.risks is not None or spec.fixed_intercept is not None)
        and all(has_fixed_points(spec.constraints, each.name.value) for each in spec.features)
        and not any(isinstance(each, RateLimit | Fair) for each in spec.constraints)
        and not scoring_lines(spec)
        and not (spec.all_features or spec.goal or spec.solve or spec.penalty or None in spec.fills.values())
        and not (spec.decide and spec.decide.risk is None)
    )
