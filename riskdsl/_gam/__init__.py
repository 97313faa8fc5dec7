"""Runs a GAM's plan. It reads only the plan and the data."""

from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass

import numpy as np

from riskdsl._blas import one_blas_thread
from riskdsl._gam import tidy
from riskdsl._gam.clusters import band_widening
from riskdsl._gam.curves import curved
from riskdsl._gam.learn import Training
from riskdsl._gam.sample import Fitted, Sample, total_score
from riskdsl._ir.arrays import Floats
from riskdsl._ir.model import Repaired, Shape
from riskdsl._ir.outcomes import Outcomes
from riskdsl._ir.plan import Plan
from riskdsl._ir.watch import LOADING, Watch
from riskdsl._scoring.evaluate import Rows


@dataclass(frozen=True)
class Learned:
    shapes: list[Shape]
    intercept: float
    loss: float
    repairs: list[Repaired]
    cut_short: bool


def run_plan(plan: Plan, rows: Rows, outcomes: Outcomes, threads: int, watch: Watch) -> Learned:
    sample, fits = Sample.of(plan, rows, outcomes), list[Fitted]()
    cut_short = is_trained = False

    def train() -> None:
        nonlocal cut_short, is_trained
        fits.extend(Training(sample, threads, watch).run())
        cut_short, is_trained = not watch.left, True

    def stop() -> None:
        if not is_trained:  # else the watch may go on to time a further plan
            watch.cancel()

    with one_blas_thread(), _compiling_excused(plan, watch):
        watch.attend([train], stop)
        fits = [curved(tidy.enforce_directions(fit), sample) for fit in fits]
        fits = tidy.purify(fits, sample)
        fits = [tidy.fill_empty_bins(fit, sample) for fit in fits]
    if flattened := {repair.feature for repair in plan.repairs if repair.range}:
        sample = Sample.of(plan, rows, outcomes, flattened)
        fits = [Fitted(sample.part(fit.part.shape), fit.stack) for fit in fits]
    repairs = []
    for repair in plan.repairs:
        before = next(_shape(fit, sample) for fit in fits if fit.part.name == repair.feature)
        loss_before = _intercept_and_loss(fits, sample)[1]
        touched = [fit for fit in fits if any(axis.feature == repair.feature for axis in fit.part.axes)]
        fits = [fit for fit in fits if fit not in touched]
        fits += [tidy.flattened(fit, sample, repair.feature, *repair.range) for fit in touched if repair.range]
        repairs.append(Repaired(repair.line, repair.text, loss_before, _intercept_and_loss(fits, sample)[1], before))
    return Learned([_shape(fit, sample) for fit in fits], *_intercept_and_loss(fits, sample), repairs, cut_short)


def _compiling_excused(plan: Plan, watch: Watch) -> AbstractContextManager[None]:
    if plan.learner.name == "least_squares":
        return nullcontext()
    with watch.paused(LOADING):
        from riskdsl._jit import compile_time_excused

    return compile_time_excused(watch)


def _intercept_and_loss(fits: list[Fitted], sample: Sample) -> tuple[float, float]:
    score = total_score(fits, len(sample.outcomes))
    intercept = sample.intercept(score)
    return intercept, sample.reported_loss(score + intercept)


def _rounded(values: Floats) -> tuple[float, ...]:
    return tuple(float(f"{value:.4g}") for value in values.ravel().tolist())


def _shape(fit: Fitted, sample: Sample) -> Shape:
    """Its importance is its mean absolute value over the training rows."""
    importance = float(np.average(np.abs(fit.part.at_rows(fit.table)), weights=sample.weight))
    spread = np.sqrt((fit.stack[1:] ** 2).sum(axis=0)) * band_widening(sample.outcomes.cluster)
    density = fit.part.mass(sample.weight) / sample.weight.sum()
    values = tuple((fit.table.ravel() + 0.0).tolist())
    return Shape(fit.part.name, fit.part.axes, values, _rounded(spread), _rounded(density), importance)
