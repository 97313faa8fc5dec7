"""Grades from the best to the worst. The model's own risk is that of the worst."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

import msgspec
import numpy as np

from riskdsl._bind.outcomes.yes_no import YesNo
from riskdsl._bind.resolve import Resolver
from riskdsl._constraints.context import Evidence
from riskdsl._diagnostics import Findings, listing, mistake
from riskdsl._ir.arrays import Array, Floats, Ints, Mask
from riskdsl._ir.expr import Expr, Scalar, spell, spell_number
from riskdsl._ir.model import Model
from riskdsl._ir.outcome_kind import Outcome, Risk
from riskdsl._ir.outcomes import Outcomes
from riskdsl._ir.spec import FamilyPlan, Form, Spec
from riskdsl._ir.values import Values
from riskdsl.results._evaluation import ByRisk, OfOneRisk
from riskdsl.results._fit import OutcomeKeys
from riskdsl.results._study import SampleKeys


def read_grades(resolver: Resolver, expr: Expr, stated: Form, values: Values, picked: Ints) -> Ints:
    """Each row's place among the stated levels. `values` are those of the picked rows."""
    levels = tuple(resolver.matching(expr, level).value for level in stated.values)
    if len(set(levels)) < len(levels):
        raise mistake("stated-twice", f"two of these are one value of `{expr}`", stated.span)
    grade = values.position(levels).astype(np.int64)
    if (grade < 0).any():
        others = listing(map(spell, values.take(grade < 0).distinct()), 6)
        message = f"`{expr}` also has {others}, first in {resolver.table.place_in(picked[grade.argmin()])}"
        raise mistake("unlisted-level", message, stated.span, "add them to `ordered`, or mark them with `missing`")
    return grade


def _listed(spec: Spec) -> Form:
    if not spec.grades:
        raise ValueError("the model lists no grades")
    return spec.grades


@dataclass(frozen=True)
class Graded(Outcome):
    name: str
    levels: tuple[Scalar, ...]
    intercepts: tuple[float, ...]  # of each grade but the best, or a worse one
    families = ("ordinal",)
    leading = ("c_index", *Outcome.leading[1:])
    overall_metrics = ("c_index",)
    overall = "all grades"

    @classmethod
    def read(cls, resolver: Resolver, values: Values, picked: Ints, rows: Outcomes) -> Outcomes:
        listed = _listed(resolver.spec)
        grade = read_grades(resolver, resolver.spec.predicted.expr, listed, values, picked)
        return replace(rows, y=np.asarray(grade == len(listed.values) - 1, dtype=np.float64), grade=grade)

    @classmethod
    def family_for(cls, spec: Spec, outcomes: Outcomes, findings: Findings) -> FamilyPlan:
        levels, span = _listed(spec).values, _listed(spec).span
        absent = [level for place, level in enumerate(levels) if place not in outcomes.severity]
        message, hint = f"no training row has the grade {listing(map(spell, absent))}", "leave it out of `ordered`"
        if levels[-1] in absent or len(absent) == len(levels) - 1:
            raise mistake("outcome", message, span, hint)
        if absent:
            findings.warn("absent-level", f"{message}, so it gets no risk of its own", span, hint)
        return FamilyPlan("ordinal")

    @classmethod
    def stated(cls, resolver: Resolver, evidence: Evidence, family: FamilyPlan, offered: Collection[str]) -> Self:
        levels = _listed(resolver.spec).values
        return cls(resolver.spec.outcome_name, levels, (0.0,) * (len(levels) - 1))

    @classmethod
    def restored(cls, stored: dict[str, Any], spec: Spec) -> Self:
        intercepts = [float(grade["intercept"]) for grade in stored["grades"]]
        if intercepts != sorted(intercepts, reverse=True) or intercepts[-1] != stored["intercept"]:
            raise ValueError("a worse grade has a higher risk")
        return cls(stored["outcome"], _listed(spec).values, tuple(intercepts))

    @property
    def stored(self) -> dict[str, Any]:
        pairs = zip(self.levels[1:], self.intercepts, strict=True)
        return super().stored | {"grades": [{"level": level, "intercept": intercept} for level, intercept in pairs]}

    @property
    def names(self) -> list[str]:
        return [level if isinstance(level, str) else spell_number(level) for level in self.levels]

    @property
    def risks(self) -> tuple[Risk, ...]:
        def risk(place: int, intercept: float) -> Risk:
            name = self.names[place]
            words = f"of {name}" if isinstance(self.levels[place], str) else f"of grade {name}"
            return Risk(f"risk_{name}", words if name == self.names[-1] else f"{words} or worse", place, intercept)

        return tuple(risk(place, intercept) for place, intercept in enumerate(self.intercepts, 1))

    def with_intercepts(self, intercepts: Sequence[float]) -> Self:
        return replace(self, intercepts=tuple(intercepts))

    def views(self, model: Model, outcomes: Outcomes) -> list[tuple[Model, Outcomes]]:
        """The decision and the bands stay at their scores."""
        yes_no = msgspec.structs.replace(model, outcome=YesNo(self.name), family=FamilyPlan("binomial"))
        milder = (
            (
                msgspec.structs.replace(yes_no, intercept=risk.intercept),
                replace(outcomes, y=(outcomes.severity >= risk.place).astype(np.float64), grade=None),
            )
            for risk in self.risks[:-1]
        )
        return [*milder, (model, outcomes)]

    def by_risk(self, figures: Sequence[OfOneRisk], outcomes: Outcomes) -> ByRisk:
        return {
            "grades": [
                {
                    "grade": self.names[place],
                    **self.sizes(outcomes),
                    "events": float(outcomes.weight @ (outcomes.severity >= place)),
                    **of_grade,
                    "metrics": of_grade["metrics"] | {"c_index": None},
                    "intervals": of_grade["intervals"] | {"c_index": None},
                }
                for place, of_grade in enumerate(figures, 1)
            ]
        }

    def described(self, outcomes: Outcomes) -> SampleKeys:
        weights = np.bincount(outcomes.severity.astype(np.int64), outcomes.weight, len(self.levels))
        return {"grades": dict(zip(self.names, weights.tolist(), strict=True))}

    def classes(self, outcomes: Outcomes) -> dict[str, Mask]:
        return {f"grade {name}": outcomes.severity == place for place, name in enumerate(self.names)}

    def as_predictors(self, outcomes: Outcomes) -> list[Floats]:
        return [(outcomes.severity >= grade).astype(np.float64) for grade in range(1, len(self.levels))]

    def columns(self, outcomes: Outcomes) -> dict[str, Array]:
        return {"outcome": np.array(self.names, dtype=object)[outcomes.grade]}

    @property
    def summary(self) -> OutcomeKeys:
        pairs = zip(self.names[1:], self.risks, strict=True)
        return {"grades": [{"grade": name, "column": risk.column, "intercept": risk.intercept} for name, risk in pairs]}

    @property
    def subject(self) -> str:
        return f"the grades {', '.join(self.names[1:])}"

    def purpose(self, name: str, is_clause: bool) -> str:
        return f"the risk of each grade of {name}"

    def event(self, name: str) -> str:
        return f"{name} is {self.names[-1]}"

    @property
    def multiplied(self) -> str:
        return "odds of a worse grade"

    @property
    def method(self) -> str:
        return "An event is a row of the worst grade."
