"""One fit of a study, and running many of them here or on a Dask cluster."""

import math
import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from typing import Protocol, TypeVar

import joblib
import numpy as np

from riskdsl._analysis.calibration import Curve
from riskdsl._analysis.comparison import with_benefits
from riskdsl._analysis.evaluation import Trial, plain
from riskdsl._analysis.metrics import Scored, measure
from riskdsl._bind.training import Prepared
from riskdsl._data.table import Table
from riskdsl._diagnostics import Findings, NoModelError, RiskError, mistake, needing_extra
from riskdsl._families import family_of
from riskdsl._fitting.compiled import Compiled
from riskdsl._fitting.fit import refit
from riskdsl._fitting.request import Fitted, Request
from riskdsl._ir.arrays import Floats, Ints, Mask
from riskdsl._ir.model import Column, Model
from riskdsl._ir.outcomes import Metrics
from riskdsl._ir.spec import Spec
from riskdsl._ir.watch import Progress, all_cores, says_stop
from riskdsl._scoring import predict
from riskdsl._scoring.evaluate import TableRows
from riskdsl._studies.pooling import HeldOut
from riskdsl.results._refits import Chosen, StudiedFit


def _beside_the_card(linear: Floats, trial: Trial) -> dict[str, float]:
    """The loss of the reference's linear predictors and the card's, and how well the first rank the same rows."""
    model, outcomes = trial.model, trial.evidence.outcomes
    family, of_card = family_of(model), predict.linear_predictor(model, trial.score)
    ranking = measure(Scored.of(model, linear * model.scale - model.intercept, outcomes))[model.outcome.leading[0]]
    losses = {"loss": family.loss(outcomes, linear), "card_loss": family.loss(outcomes, of_card)}
    return losses if ranking is None else losses | {model.outcome.leading[0]: ranking}


def objective_of(fit: StudiedFit) -> float:
    objective = fit.get("objective")
    return math.inf if objective is None else objective


def chosen_parts(model: Model) -> list[Chosen]:
    terms = [Chosen(name=term.name, points=term.points) for term in model.shown_terms]
    return [*terms, *(Chosen(name=shape.name, importance=shape.importance) for shape in model.shapes)]


@dataclass(frozen=True, eq=False)
class Refit:
    """What a job gave. Without a model, it has only its `summary`."""

    summary: StudiedFit
    held_out: HeldOut | None = None  # a fold's test rows
    apparent: Metrics = field(default_factory=dict)  # a resample's, on its own rows, with net benefits
    tested: Metrics = field(default_factory=dict)  # the same on the original rows
    predicted: Floats | None = None  # a resample's, of each original row, as is `yes`
    yes: Mask | None = None
    curve_optimism: Floats | None = None


@dataclass(frozen=True, eq=False)
class Job:
    """Without `test` rows, the model is judged on its training rows."""

    spec: Spec
    table: Table
    columns: Mapping[str, Column]
    train: Ints
    test: Ints | None = None
    baselines: bool = False
    is_resample: bool = False
    copy_of: Ints | None = None  # by row of `train`, so that no holdout inside the fit has a copy of a training row
    thresholds: Sequence[float] = ()  # of a resample's net benefits
    curve_at: Floats | None = None  # the linear predictors at which a resample gives its calibration curve's optimism

    def run(self, request: Request) -> Refit:
        """A fit that fails is a result too."""
        try:
            spec = replace(self.spec, seed=request.seed_for(self.spec))
            compiled = Compiled.again(spec, self.table.take(self.train), self.columns, self.copy_of)
            return self._judged(refit(compiled, request, findings := Findings()), compiled.prepared, findings)
        except NoModelError as error:
            is_proved = error.status == "infeasible"
            reason = "no card meets the statements" if is_proved else "no card was found in the time given"
            return Refit({"status": error.status, "error": reason, "metrics": None, "bound": error.result.get("bound")})
        except RiskError as error:
            cause = next(found.message for found in error.diagnostics if found.severity == "error")
            return Refit({"status": "failed", "error": cause, "metrics": None})

    def _judged(self, fitted: Fitted, prepared: Prepared, findings: Findings) -> Refit:
        model, test = fitted.model, self.train if self.test is None else self.test
        trial = Trial.of(model, self.table.take(test), Findings())
        summary: StudiedFit = {
            "status": model.result.status,
            "objective": model.result.objective,
            "loss": model.result.loss,
            "bound": model.result.bound,
            "gap": model.result.gap,
            "rows": trial.evidence.rows.size,
            "metrics": measure(trial.scored()),
            "terms": chosen_parts(model),
            "features": [feature.name for feature in model.features],
            "constraints": plain(trial.verdicts()),
            "one_answer": any(found.code == "one-answer" for found in findings.sorted()),
        }
        if self.is_resample:
            drawn, optimism = prepared.evidence, None  # under `with confidence`, the training figures are of half of it
            own = Scored.of(model, predict.scores(model, drawn.rows), drawn.outcomes)
            if self.curve_at is not None and (apparent := Curve.of(own)) and (tested := Curve.of(trial.scored())):
                optimism = apparent.at(self.curve_at) - tested.at(self.curve_at)
            on_own, on_all = (with_benefits(scored, self.thresholds) for scored in (own, trial.scored()))
            return Refit(summary, None, on_own, on_all, trial.predicted.astype(np.float32), trial.yes, optimism)
        if fitted.reference:
            rows = TableRows(self.table.take(test[trial.picked]), prepared.columns)
            summary["reference"] = _beside_the_card(fitted.reference(rows), trial)
        if self.baselines:
            from riskdsl._studies.baselines import baselines

            summary["baselines"] = baselines(prepared, trial.evidence, model)
        return Refit(summary, HeldOut.of(trial, test))


@contextmanager
def _workers(scheduler: str | None, count: int) -> Iterator[None]:
    if scheduler is None:
        with joblib.parallel_config(n_jobs=count):
            yield
        return
    with needing_extra("dask"):
        import distributed
    try:
        client = distributed.Client(scheduler, timeout=10)
    except (OSError, ValueError) as error:
        raise mistake("cluster", f"no Dask scheduler answers at {scheduler}: {error}") from None
    with client:
        if not client.nthreads():
            raise mistake("cluster", f"the Dask scheduler at {scheduler} has no workers")
        with joblib.parallel_config(backend="dask", n_jobs=-1):
            yield


_Result = TypeVar("_Result", covariant=True)


class Work(Protocol[_Result]):
    def run(self, request: Request) -> _Result: ...


def run_all(
    jobs: Sequence[Work[_Result]], request: Request, scheduler: str | None, what: str = "fits"
) -> list[_Result]:
    cores, results, started = request.threads or all_cores(), list[_Result](), time.monotonic()
    for_one_job = replace(request, threads=1 if scheduler else max(cores // len(jobs), 1), progress=None)

    def report() -> None:
        progress = Progress(
            f"{len(results)} of {len(jobs)} {what} done", time.monotonic() - started, done=len(results), total=len(jobs)
        )
        if request.progress and says_stop(request.progress(progress)):
            raise mistake("cancelled", "the study was cancelled")

    with _workers(scheduler, min(len(jobs), cores)):
        report()
        for result in joblib.Parallel(return_as="generator", batch_size=1)(
            joblib.delayed(job.run)(for_one_job) for job in jobs
        ):
            results.append(result)
            report()
    return results
