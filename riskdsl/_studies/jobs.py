"""One fit of a study, and running many of them here or on a Dask cluster."""

import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from typing import Any, Protocol, TypeVar

import joblib
import numpy as np

from riskdsl._analysis.calibration import Curve
from riskdsl._analysis.evaluation import Trial, plain
from riskdsl._analysis.metrics import Scored, measure
from riskdsl._bind.training import Prepared
from riskdsl._data.table import Table
from riskdsl._diagnostics import Findings, NoModelError, RiskError, mistake, needing_extra
from riskdsl._families import family_of
from riskdsl._fitting.compiled import Compiled, Request
from riskdsl._fitting.fit import fit, watch_for
from riskdsl._ir.arrays import Floats, Ints
from riskdsl._ir.model import Column
from riskdsl._ir.spec import Horizons, Spec
from riskdsl._ir.watch import Progress, all_cores, says_stop
from riskdsl._scoring import predict
from riskdsl._scoring.evaluate import TableRows
from riskdsl._studies.pooling import HeldOut


def with_horizons(spec: Spec, prepared: Prepared) -> Spec:
    """A default horizon is that of all the rows, so that every fit of a study speaks of the same time."""
    if spec.horizons or not spec.time or not spec.time.span:
        return spec
    return replace(spec, horizons=Horizons(spec.time.span, "horizon", prepared.horizons))


def _beside_the_card(linear: Floats, trial: Trial) -> dict[str, float]:
    """The loss of the reference's linear predictors, and the card's, on the same rows."""
    family, outcomes = family_of(trial.model), trial.evidence.outcomes
    of_card = predict.linear_predictor(trial.model, trial.score)
    return {"loss": family.loss(outcomes, linear), "card_loss": family.loss(outcomes, of_card)}


@dataclass(frozen=True, eq=False)
class Job:
    """Without `test` rows, the model is judged on its training rows. A fold's result has them as `held_out`."""

    spec: Spec
    table: Table
    columns: Mapping[str, Column]
    train: Ints
    test: Ints | None = None
    baselines: bool = False
    is_resample: bool = False  # the result then has the metrics on `train`, and each test row's prediction
    copy_of: Ints | None = None  # by row of `train`, so that no holdout inside the fit has a copy of a training row
    curve_at: Floats | None = None  # the linear predictors at which a resample gives its calibration curve's optimism

    def run(self, request: Request) -> dict[str, Any]:
        """A fit that fails is a result too."""
        try:
            compiled = Compiled.of(self.spec, self.table.take(self.train), Findings(), self.columns)
            compiled, findings = compiled.keeping_together(self.copy_of), Findings()
            watch = watch_for(compiled, request)
            try:
                fitted = fit(compiled, request, watch, findings, explains=False)
            finally:
                if watch.interrupted:
                    raise KeyboardInterrupt
            model = fitted.model
            trial = Trial.of(model, self.table.take(self.train if self.test is None else self.test), Findings())
            result = {
                "status": model.result.status,
                "objective": model.result.objective,
                "loss": model.result.loss,
                "bound": model.result.bound,
                "gap": model.result.gap,
                "rows": trial.evidence.rows.size,
                "metrics": measure(trial.scored()),
                "terms": [{"name": term.name, "points": model.points_sign * term.points} for term in model.chosen_terms]
                + [{"name": shape.name, "importance": shape.importance} for shape in model.shapes],
                "constraints": plain(trial.verdicts()),
                "one_answer": any(each.code == "one-answer" for each in findings.sorted()),
            }
        except NoModelError as error:
            reason = (
                "no card meets the statements"
                if error.status == "infeasible"
                else "no card was found in the time given"
            )
            return {"status": error.status, "error": reason, "metrics": None, "bound": error.result.get("bound")}
        except RiskError as error:
            return {
                "status": "failed",
                "error": next(each.message for each in error.diagnostics if each.severity == "error"),
                "metrics": None,
            }
        if self.is_resample:
            drawn = compiled.prepared.evidence  # under `with confidence`, the training figures are of only half of it
            own = Scored.of(model, predict.scores(model, drawn.rows), drawn.outcomes)
            result |= {"apparent": measure(own), "predicted": trial.predicted.astype(np.float32), "yes": trial.yes}
            if self.curve_at is not None and (apparent := Curve.of(own)) and (tested := Curve.of(trial.scored())):
                result["curve_optimism"] = apparent.at(self.curve_at) - tested.at(self.curve_at)
        elif self.test is not None:
            result["held_out"] = HeldOut.of(trial, self.test)
            if fitted.reference:
                rows = TableRows(self.table.take(self.test[trial.picked]), compiled.prepared.columns)
                result["reference"] = _beside_the_card(fitted.reference.linear(rows), trial)
        if self.baselines:
            from riskdsl._studies.baselines import baselines

            result["baselines"] = baselines(compiled.prepared, trial.evidence, model)
        return result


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
    each = replace(request, threads=1 if scheduler else max(cores // len(jobs), 1), progress=None)

    def report() -> None:
        progress = Progress(
            f"{len(results)} of {len(jobs)} {what} done", time.monotonic() - started, done=len(results), total=len(jobs)
        )
        if request.progress and says_stop(request.progress(progress)):
            raise mistake("cancelled", "the study was cancelled")

    with _workers(scheduler, min(len(jobs), cores)):
        report()
        for result in joblib.Parallel(return_as="generator", batch_size=1)(
            joblib.delayed(job.run)(each) for job in jobs
        ):
            results.append(result)
            report()
    return results
