"""What every kind of outcome tells the rest of riskdsl. The kinds are in `_bind/outcomes`.

What is given here is right for a yes or no, so a kind says only how it differs.
"""

from abc import ABC, abstractmethod
from collections.abc import Collection, Iterator, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, Any, ClassVar, NamedTuple, Self

import numpy as np

from riskdsl._diagnostics import Findings
from riskdsl._ir.arrays import Array, Floats, Ints, Mask
from riskdsl._ir.expr import Expr
from riskdsl._ir.outcomes import Outcomes
from riskdsl._ir.spec import FamilyName, FamilyPlan, Spec
from riskdsl._ir.values import Values
from riskdsl.results._evaluation import ByRisk, OfOneRisk, Sizes
from riskdsl.results._fit import OutcomeKeys
from riskdsl.results._study import RatioName, SampleKeys

if TYPE_CHECKING:
    from riskdsl._bind.resolve import Resolver
    from riskdsl._constraints.context import Evidence
    from riskdsl._ir.model import Model


class Risk(NamedTuple):
    """One of several that one score gives. Its `place` is what the family's `baselines` take."""

    column: str
    words: str  # what follows the word "risk"
    place: float
    intercept: float


class Outcome(ABC):
    name: str  # its label, or else its expression
    exposure: Expr | None = None  # what multiplies the prediction
    families: ClassVar[tuple[FamilyName, ...]]  # the first is the plainest
    is_event: ClassVar[bool] = True  # so a model of it can say yes or no
    is_censored: ClassVar[bool] = False  # so a share of events is no risk
    # The metrics that say the most. The first ranks models.
    leading: ClassVar[tuple[str, ...]] = ("auc", "observed_expected", "calibration_slope", "brier")
    # Those that speak of no one of its risks, and what they are over.
    overall_metrics: ClassVar[tuple[str, ...]] = ()
    overall: ClassVar[str] = ""

    # Reading

    @classmethod
    @abstractmethod
    def read(cls, resolver: "Resolver", values: Values, picked: Ints, rows: Outcomes) -> Outcomes:
        """Adds what was observed to the weights and clusters of `rows`. `values` are theirs under `predict`."""

    @classmethod
    @abstractmethod
    def family_for(cls, spec: Spec, outcomes: Outcomes, findings: Findings) -> FamilyPlan:
        """Refuses rows that can teach nothing."""

    @classmethod
    @abstractmethod
    def stated(cls, resolver: "Resolver", evidence: "Evidence", family: FamilyPlan, offered: Collection[str]) -> Self:
        """Of a model that is yet to be fitted to these rows, on these features."""

    @classmethod
    @abstractmethod
    def restored(cls, stored: dict[str, Any], spec: Spec) -> Self:
        """From the fields of a model's file, and the text in it."""

    @property
    def stored(self) -> dict[str, Any]:
        return {"outcome": self.name}

    def named(self, name: str) -> Self:
        return replace(self, name=name)  # type: ignore[type-var]

    def pinned(self, spec: Spec) -> Spec:
        """With what the rows settled stated, so that every fit of a study speaks of the same risks."""
        return spec

    def warn_of_new_rows(self, outcomes: Outcomes, findings: Findings) -> None:  # noqa: B027
        """Of rows that judge the model."""

    # Its yes/no views

    @property
    def risks(self) -> tuple[Risk, ...]:
        """Where one score gives several. The last is the model's `risk`."""
        return ()

    def with_intercepts(self, intercepts: Sequence[float]) -> Self:
        return self

    def at_each_horizon(self, model: "Model") -> list["Model"]:
        """The model as if each were its last, with the same decision and bands."""
        return [model]

    def views(self, model: "Model", outcomes: Outcomes) -> list[tuple["Model", Outcomes]]:
        """Each risk as a model of its own, with the outcomes that judge it. The last is the model itself."""
        return [(at_horizon, outcomes) for at_horizon in self.at_each_horizon(model)]

    def by_risk(self, figures: Sequence[OfOneRisk], outcomes: Outcomes) -> ByRisk:
        """The views' figures, as results have them."""
        return {}

    # Its rows

    def sizes(self, outcomes: Outcomes) -> Sizes:
        events = float(outcomes.weight @ outcomes.y) if self.is_event else None
        return {"rows": len(outcomes), "weight": float(outcomes.weight.sum()), "events": events}

    def described(self, outcomes: Outcomes) -> SampleKeys:
        return {}

    def classes(self, outcomes: Outcomes) -> dict[str, Mask]:
        """The rows by what became of them."""
        return {"no event": outcomes.censored, "event": outcomes.positive}

    def columns(self, outcomes: Outcomes) -> dict[str, Array]:
        """For a file of predictions."""
        return {"outcome": outcomes.y}

    def as_predictors(self, outcomes: Outcomes) -> list[Floats]:
        """What helps to impute a feature."""
        return [outcomes.y]

    def without_predictors(self, outcomes: Outcomes) -> tuple[float, float]:
        """For one row, the log likelihood, and the variance of the overall risk that is hardest to tell."""
        shares = np.bincount(outcomes.severity.astype(np.int64), outcomes.weight) / outcomes.weight.sum()
        shares = shares[shares > 0]
        return float(shares @ np.log(shares)), float((shares.cumsum() * (1 - shares.cumsum())).max())

    def effective_events(self, outcomes: Outcomes) -> float:
        """Those that limit how much can be learned: the rows of the rarer class."""
        return float(min(outcomes.weight @ outcomes.y, outcomes.weight @ (1 - outcomes.y)))

    # Its words

    @property
    def summary(self) -> OutcomeKeys:
        return {}

    @property
    def subject(self) -> str:
        """Two models can be compared if this is the same."""
        return "the event"

    def purpose(self, name: str, is_clause: bool) -> str:
        """What a model of it gives. A condition reads as a clause, and a name or a label as a noun."""
        return f"the risk {'that' if is_clause else 'of'} {name}"

    def event(self, name: str) -> str:
        """What a yes predicts."""
        return name

    @property
    def ratio_name(self) -> RatioName:
        return "odds ratio"

    @property
    def multiplied(self) -> str:
        """What a point multiplies."""
        return "odds"

    def formula(self, linear: str) -> str:
        return f"1 / (1 + exp(-{linear}))"

    def footnotes(self) -> Iterator[str]:
        """What a reader needs beside the card."""
        yield from ()

    @property
    def method(self) -> str:
        """How its metrics are found, where that is not plain."""
        return ""
