"""What each fold's model said of the rows that it did not see, and those predictions judged as one table."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from riskdsl._analysis.evaluation import Trial
from riskdsl._analysis.metrics import Scored, at_each_horizon, measure
from riskdsl._families import family_for
from riskdsl._ir.arrays import Floats, Ints, Mask
from riskdsl._ir.outcomes import Metrics, Outcomes, Ranked
from riskdsl._ir.spec import FamilyPlan
from riskdsl._scoring import predict


@dataclass(frozen=True, eq=False)
class HeldOut:
    """`families`, `linear` and `predicted` have an entry for each horizon, or else just one."""

    rows: Ints  # where they are in the table
    outcomes: Outcomes
    families: list[FamilyPlan | None]
    linear: Floats
    predicted: Floats
    yes: Mask | None

    @staticmethod
    def of(trial: Trial, rows: Ints) -> "HeldOut":
        """`rows` are where the trial's table lies in the whole."""
        models, outcomes = at_each_horizon(trial.model), trial.evidence.outcomes
        return HeldOut(
            rows[trial.picked],
            outcomes,
            [each.family for each in models],
            np.array([predict.linear_predictor(each, trial.score) for each in models]),
            np.array([predict.expected(each, trial.score) * np.exp(outcomes.offset) for each in models]),
            None if trial.model.cut is None else trial.yes,
        )

    @staticmethod
    def pooled(folds: Sequence["HeldOut"]) -> "HeldOut":
        """Fold after fold. Each numbered its clusters alone, so these are dropped."""

        def joined(parts: Sequence[Any], name: str) -> Any:
            arrays = [getattr(each, name) for each in parts]
            return None if any(each is None for each in arrays) else np.concatenate(arrays, axis=-1)

        outcomes = [each.outcomes for each in folds]
        return HeldOut(
            joined(folds, "rows"),
            Outcomes(*(joined(outcomes, name) for name in ("y", "weight", "time", "exposure"))),
            folds[0].families,
            *(joined(folds, name) for name in ("linear", "predicted", "yes")),
        )

    def metrics(self, horizon: int = -1) -> Metrics:
        """Each fold's card has its own points, so rows are ranked by their risks. A rule gives none, and has no AUC."""
        linear, plan = self.linear[horizon], self.families[horizon]
        rows = Ranked.of(self.outcomes, linear, linear, self.predicted[horizon])
        yes = None if self.yes is None else self.yes[np.argsort(linear, kind="stable")]
        found = measure(Scored(rows, family_for(plan) if plan else None, cut=None, whole=False), yes)
        return found if plan else found | {"auc": None}
