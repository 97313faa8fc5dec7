"""What each fold's model said of the rows that it did not see, and those predictions judged as one table."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from riskdsl._analysis.comparison import Judge, by_weight
from riskdsl._analysis.evaluation import Trial
from riskdsl._analysis.metrics import OF_RANKS, Scored, intervals, measure
from riskdsl._families import family_for
from riskdsl._ir.arrays import Array, Floats, Ints, Mask
from riskdsl._ir.model import Model
from riskdsl._ir.outcomes import Metrics, Outcomes, Ranked
from riskdsl._ir.spec import FamilyPlan
from riskdsl._scoring import predict
from riskdsl.results import GroupMetrics


@dataclass(frozen=True, eq=False)
class HeldOut:
    """`families`, `linear` and `predicted` have an entry for each horizon, or else just one."""

    rows: Ints  # where they are in the table
    outcomes: Outcomes
    families: list[FamilyPlan | None]
    linear: Floats
    predicted: Floats
    yes: Mask | None
    models: list[Model]  # by fold

    @staticmethod
    def of(trial: Trial, rows: Ints) -> "HeldOut":
        """`rows` are where the trial's table lies in the whole."""
        models, outcomes = trial.model.outcome.at_each_horizon(trial.model), trial.evidence.outcomes
        return HeldOut(
            rows[trial.picked],
            outcomes,
            [model.family for model in models],
            np.array([predict.linear_predictor(model, trial.score) for model in models]),
            np.array([predict.expected(model, trial.score) * np.exp(outcomes.offset) for model in models]),
            trial.yes if trial.model.has_decision else None,
            [trial.model],
        )

    @staticmethod
    def pooled(folds: Sequence["HeldOut"]) -> "HeldOut":
        """Fold after fold. Each numbered its clusters alone, so these are dropped."""

        def joined(parts: Sequence[Any], name: str) -> Any:
            arrays = [getattr(part, name) for part in parts]
            return None if any(array is None for array in arrays) else np.concatenate(arrays, axis=-1)

        outcomes = [fold.outcomes for fold in folds]
        return HeldOut(
            joined(folds, "rows"),
            replace(
                replace(outcomes[0], **{name: joined(outcomes, name) for name in outcomes[0].by_row}), cluster=None
            ),
            folds[0].families,
            joined(folds, "linear"),
            joined(folds, "predicted"),
            joined(folds, "yes"),
            [model for fold in folds for model in fold.models],
        )

    def take(self, places: Ints, outcomes: Outcomes) -> "HeldOut":
        """With their outcomes from the whole table, which has their clusters."""
        yes = None if self.yes is None else self.yes[places]
        linear, predicted = self.linear[:, places], self.predicted[:, places]
        return HeldOut(self.rows[places], outcomes, self.families, linear, predicted, yes, self.models)

    def _scored(self, horizon: int) -> tuple[Scored, Mask | None]:
        """Each fold's card has its own points, so rows are ranked by their risks."""
        linear, plan = self.linear[horizon], self.families[horizon]
        rows = Ranked.of(self.outcomes, linear, linear, self.predicted[horizon])
        yes = None if self.yes is None else self.yes[np.argsort(linear, kind="stable")]
        return Scored(rows, family_for(plan) if plan else None, None, False, self.models[0].outcome.is_event), yes

    @property
    def _undefined(self) -> dict[str, None]:
        """A rule gives no risks to rank by."""
        return {} if self.families[-1] else dict.fromkeys(OF_RANKS)

    def metrics(self, horizon: int = -1) -> Metrics:
        return measure(*self._scored(horizon)) | self._undefined

    def judge(self, thresholds: Sequence[float]) -> Judge:
        """At the last horizon."""

        def on_rows(some: Array) -> Callable[[Floats], Metrics]:
            scored, yes = self.take(some, self.outcomes.take(some))._scored(-1)
            figures = by_weight(scored, np.argsort(self.linear[-1, some], kind="stable"), thresholds, yes)
            return lambda weight: figures(weight) | self._undefined

        return on_rows

    def as_group(self, name: str) -> GroupMetrics:
        """At the last horizon."""
        ends = intervals(*replace(self, outcomes=self.outcomes.weighted(self.outcomes.counts))._scored(-1))
        sizes = self.models[0].outcome.sizes(self.outcomes)
        return {"group": name, **sizes, "metrics": self.metrics(), "intervals": ends | self._undefined}  # type: ignore[typeddict-item]
