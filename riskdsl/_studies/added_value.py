"""What one model adds to another, where both are fitted anew on the same folds or resamples."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy.special import stdtrit

from riskdsl._analysis import exact
from riskdsl._analysis.comparison import compared, differences, paired_intervals, with_benefits
from riskdsl._analysis.evaluation import Trial, thresholds_for
from riskdsl._bind.folds import Folds
from riskdsl._bind.training import Prepared
from riskdsl._diagnostics import Findings, mistake
from riskdsl._fitting.compiled import Compiled
from riskdsl._fitting.fit import refit
from riskdsl._fitting.request import Request
from riskdsl._ir.model import Model
from riskdsl._ir.outcomes import Metrics
from riskdsl._studies import folds, validation
from riskdsl._studies.jobs import Refit, run_all
from riskdsl.results import Against


@dataclass(frozen=True, eq=False)
class Base:
    """The other model, bound to the table of `ours`."""

    ours: Prepared
    compiled: Compiled
    request: Request  # with the seed of `ours`
    scheduler: str | None

    def __post_init__(self) -> None:
        own, other = self.ours, self.compiled.prepared
        observed, theirs = own.evidence.outcomes.by_row, other.evidence.outcomes.by_row
        is_alike = np.array_equal(own.picked, other.picked) and observed.keys() == theirs.keys()
        if not (
            is_alike
            and own.outcome.subject == other.outcome.subject
            and all(np.array_equal(values, theirs[name]) for name, values in observed.items())
        ):
            message = f"`{other.spec.name}` and `{own.spec.name}` must predict the same outcome on the same rows"
            hint = "give both the same `predict`, `rows where`, `weight`, `cluster`, `time` and last `horizon`"
            raise mistake("conflicting-settings", message, hint=hint)

    def fitted(self) -> Model:
        return refit(self.compiled, self.request, Findings()).model

    def thresholds(self, model: Model) -> Sequence[float]:
        return () if self.compiled.prepared.spec.kind.only_decides else thresholds_for(model, self.ours.spec)

    def by_folds(self, refits: Sequence[Refit], dealt: Folds) -> Against | None:
        """There is none if a fold failed."""
        base, count = self.compiled.prepared, len(dealt.weights)
        others = run_all(folds.fold_jobs(base.spec, base, dealt), self.request, self.scheduler)
        if not ((ours := folds.pooled(refits)) and (theirs := folds.pooled(others))):
            return None
        rows, own, other = np.intersect1d(ours.rows, theirs.rows, return_indices=True)
        outcomes = self.ours.evidence.outcomes.take(np.searchsorted(self.ours.picked, rows))
        outcomes, thresholds = outcomes.weighted(outcomes.counts), self.thresholds(ours.models[0])
        judges = ours.take(own, outcomes).judge(thresholds), theirs.take(other, outcomes).judge(thresholds)
        first, second = (judge(np.arange(len(rows)))(outcomes.weight) for judge in judges)
        # Nadeau and Bengio's correction: the folds' models share most of their rows, so their errors go together.
        widening, gaps = math.sqrt(1 + count / (count - 1)), differences(first, second)
        intervals = {
            name: [gap + widening * (end - gap) for end in ends]
            for name, ends in paired_intervals(judges, outcomes).items()
            if ends and (gap := gaps[name]) is not None
        }
        return compared(base.spec.name, len(rows), first, second, dict(intervals))

    def by_resamples(self, trial: Trial, refits: Sequence[Refit], model: Model) -> Against:
        """Both corrected for optimism. The interval has the spread of the resamples' differences, refits and all."""
        base, thresholds = self.compiled.prepared, self.thresholds(trial.model)
        quick = validation.without_proofs(base, model, self.request, Findings())
        others = validation.refits(quick, len(refits), self.request, self.scheduler, thresholds=thresholds)
        pairs = [pair for pair in zip(refits, others, strict=True) if all(refit.tested for refit in pair)]

        def corrected(side: int, on_all: Trial) -> Metrics:
            figures, fitted = with_benefits(on_all.scored(), thresholds), [pair[side] for pair in pairs]
            return {name: validation.corrected(name, value, fitted)["corrected"] for name, value in figures.items()}

        first, second = corrected(0, trial), corrected(1, Trial.of(model, base.table, Findings()))
        resampled, intervals = [differences(ours.apparent, theirs.apparent) for ours, theirs in pairs], {}
        for name, gap in differences(first, second).items():
            values = [value for found in resampled if (value := found[name]) is not None]
            if gap is not None and len(values) > 1:
                reach = float(stdtrit(len(values) - 1, 1 - exact.TAIL) * np.std(values, ddof=1))
                intervals[name] = [gap - reach, gap + reach]
        return compared(base.spec.name, len(trial.score), first, second, dict(intervals))
