"""A number, such as a length of stay, or a count of claims for some `exposure`."""

from collections.abc import Collection, Iterator
from dataclasses import dataclass, replace
from typing import Any, Self

import msgspec
import numpy as np

from riskdsl._bind.outcomes.yes_no import not_yes_or_no, require_variation
from riskdsl._bind.resolve import Resolver
from riskdsl._constraints.context import Evidence
from riskdsl._diagnostics import Findings, mistake
from riskdsl._ir import limits
from riskdsl._ir.arrays import Array, Floats, Ints, Mask
from riskdsl._ir.expr import Expr
from riskdsl._ir.outcome_kind import Outcome
from riskdsl._ir.outcomes import Outcomes
from riskdsl._ir.spec import FamilyPlan, Located, Spec
from riskdsl._ir.values import Values
from riskdsl._scoring.amounts import lengths
from riskdsl.results._study import SampleKeys


def read_lengths(resolver: Resolver, stated: Located, keyword: str, picked: Ints) -> Floats:
    """Of an exposure or a follow-up."""
    with (problems := Findings()).catching(stated.span):
        if resolver.type(stated.expr) == "text":
            hint = "of dates, write the last less the first, as in `time last_seen - diagnosed`"
            raise mistake("type", f"`{stated.expr}` is text, so it cannot be the {keyword}", hint=hint)
        is_picked = np.bincount(picked, minlength=resolver.rows.size) > 0
        found = lengths(resolver.rows, resolver.resolve(stated.expr), keyword, is_picked)
    problems.raise_if_failed()
    return found[picked]


@dataclass(frozen=True)
class Amount(Outcome):
    name: str
    exposure: Expr | None = None
    families = ("gaussian", "poisson", "gamma", "tweedie")
    is_event = False
    leading = ("rmse", "gini", "observed_expected", "calibration_slope")

    @classmethod
    def read(cls, resolver: Resolver, values: Values, picked: Ints, rows: Outcomes) -> Outcomes:
        spec = resolver.spec
        if values.levels is not None:
            raise not_yes_or_no(spec.predicted.expr, values)
        if np.abs(values.numbers).max() > limits.MAGNITUDE:
            raise mistake("limit", f"`{spec.predicted.expr}` has values too large to fit")
        exposure = read_lengths(resolver, spec.exposure, "exposure", picked) if spec.exposure else None
        return replace(rows, y=values.numbers, exposure=exposure, is_amount=True)

    @classmethod
    def family_for(cls, spec: Spec, outcomes: Outcomes, findings: Findings) -> FamilyPlan:
        require_variation(spec, outcomes.y)
        return spec.stated_family or FamilyPlan("gaussian")

    @classmethod
    def stated(cls, resolver: Resolver, evidence: Evidence, family: FamilyPlan, offered: Collection[str]) -> Self:
        spec = resolver.spec
        return cls(spec.outcome_name, resolver.resolve(spec.exposure.expr) if spec.exposure else None)

    @classmethod
    def restored(cls, stored: dict[str, Any], spec: Spec) -> Self:
        return cls(stored["outcome"], msgspec.convert(stored["exposure"], Expr) if spec.exposure else None)

    @property
    def stored(self) -> dict[str, Any]:
        return super().stored | {"exposure": self.exposure}

    def described(self, outcomes: Outcomes) -> SampleKeys:
        return {} if outcomes.exposure is None else {"exposure": float(outcomes.weight @ outcomes.exposure)}

    def classes(self, outcomes: Outcomes) -> dict[str, Mask]:
        return {}

    def as_predictors(self, outcomes: Outcomes) -> list[Floats]:
        return [outcomes.y, *([] if outcomes.exposure is None else [outcomes.exposure])]

    def columns(self, outcomes: Outcomes) -> dict[str, Array]:
        return super().columns(outcomes) | ({} if outcomes.exposure is None else {"exposure": outcomes.exposure})

    @property
    def subject(self) -> str:
        return "an amount for an exposure" if self.exposure else "an amount"

    def purpose(self, name: str, is_clause: bool) -> str:
        return f"the expected {name}"

    def footnotes(self) -> Iterator[str]:
        if self.exposure:
            yield f"The effects give the outcome for each unit of {self.exposure}, by which it is then multiplied."
