"""What a constraint is expanded from, and what it is judged on."""

import operator
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from fractions import Fraction
from typing import Any

import numpy as np

from riskdsl._diagnostics import Findings, mistake
from riskdsl._ir.arrays import Floats, Mask
from riskdsl._ir.expr import Expr
from riskdsl._ir.model import Feature, Layout, Model, Role, Term
from riskdsl._ir.outcomes import Outcomes
from riskdsl._ir.spec import Constraint, Name
from riskdsl._scoring.cases import Observed
from riskdsl._scoring.evaluate import Rows

COMPARE: dict[str, Callable[[Any, Any], bool]] = {
    "<": operator.lt, "<=": operator.le, "==": operator.eq, ">=": operator.ge, ">": operator.gt,
}  # fmt: skip
# Each comparison as the sides s for which s * left <= s * right.
SIDES = {"<": (1,), "<=": (1,), "==": (1, -1), ">=": (-1,), ">": (-1,)}


@dataclass(frozen=True, eq=False)
class Evidence:
    """Rows with their outcome and weight: a table's own, or one for each subgroup."""

    rows: Rows
    outcomes: Outcomes

    @property
    def weight(self) -> Floats:
        return self.outcomes.weight

    @property
    def positive(self) -> Mask:
        return self.outcomes.positive

    @property
    def counts(self) -> Floats:
        return self.outcomes.counts

    def where(self, condition: Expr | None) -> Mask:
        return np.ones(self.rows.size, dtype=np.bool_) if condition is None else self.rows.values(condition).true

    def total(self, chosen: Mask) -> Fraction:
        # Rounding takes the binary noise out of sums of decimal weights.
        return Fraction(f"{self.weight[chosen].sum():.14g}")


@dataclass(frozen=True, eq=False)
class Offer:
    """The terms that a card may use, and all that the user stated about them."""

    terms: Sequence[Term]
    features: Mapping[str, Feature]
    statements: Sequence[Constraint]
    observed: Callable[[], Mapping[Expr, Observed]]
    default_points: tuple[int, ...] = ()
    layouts: Mapping[str, Layout] = field(default_factory=dict)
    share: Callable[[Expr], float] = lambda _: 0.0  # of the training rows that meet a condition

    def of_feature(self, name: str, *roles: Role) -> list[int]:
        return [index for index, term in enumerate(self.terms) if term.feature == name and term.role in roles]

    def indices(self, names: Iterable[Name], values_only: bool = False) -> list[int]:
        wanted = {name.value for name in names}
        return [
            index
            for index, term in enumerate(self.terms)
            if term.feature in wanted and (term.role == "value" or not values_only)
        ]

    def feature_index(self, name: str) -> int:
        return list(self.features).index(name)

    def only_term(self, name: Name) -> int:
        found = self.indices([name], values_only=True)
        if len(found) != 1 or self.layouts[name.value] == "on a base":
            message = f"`points({name.value})` needs a feature with one term, and this has {len(found)}"
            hint = f"define the term as a feature, such as `feature high = {name.value} >= 10`" if found else None
            raise mistake("wrong-feature-kind", message, name.span, hint)
        return found[0]


@dataclass(frozen=True, eq=False)
class Expansion:
    offer: Offer
    subgroups: Evidence
    lightest_row: float
    findings: Findings


@dataclass(frozen=True, eq=False)
class Judgement:
    """A fitted model on trial, with what it says of each row. A GAM is offered no terms."""

    offer: Offer
    model: Model
    evidence: Evidence
    yes: Mask
    risk: Floats

    def points_of(self, term: Term) -> float:
        return next((chosen.points for chosen in self.model.chosen_terms if chosen.name == term.name), 0)
