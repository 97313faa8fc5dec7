"""Every number of a study: the data, the model, its validation, its groups and its decision."""

from dataclasses import dataclass, replace
from importlib.util import find_spec

import numpy as np

from riskdsl._analysis import calibration, effects, metrics
from riskdsl._analysis.comparison import against_model
from riskdsl._analysis.drift import drift
from riskdsl._analysis.evaluation import Trial, evaluate
from riskdsl._analysis.metrics import Scored
from riskdsl._analysis.survival import with_numbers_at_risk
from riskdsl._bind.folds import Folds
from riskdsl._bind.training import Prepared
from riskdsl._diagnostics import Findings, mistake
from riskdsl._fitting.reference import warn_of_seen_rows
from riskdsl._fitting.request import Request
from riskdsl._ir.arrays import Floats, Mask
from riskdsl._ir.model import Model
from riskdsl._ir.watch import Progress, says_stop
from riskdsl._studies import cohort, concerns, folds, validation
from riskdsl._studies.added_value import Base
from riskdsl._studies.jobs import Job, run_all
from riskdsl._studies.random_effects import random_effects
from riskdsl._studies.sample_size import sample_size
from riskdsl.results import Evaluation, FitResult, Forest, GroupMetrics, Headline, Study, Validation
from riskdsl.results._evaluation import Intervals, Sizes
from riskdsl.results._study import Basis, CompleteCases, Imputation

# More centres than this are left out several at a time.
_MOST_FOLDS = 20


@dataclass(frozen=True, eq=False)
class Design:
    """What a study is asked for, beside its rows. `folds` keep the rows of each value of `group` together."""

    bootstrap: int
    folds: Folds
    by: str | None
    group: str | None
    request: Request
    scheduler: str | None
    base: Base | None = None

    @staticmethod
    def of(
        prepared: Prepared, bootstrap: int, count: int | None, by: str | None, group: str | None, request: Request,
        scheduler: str | None,
    ) -> "Design":  # fmt: skip
        dealt = Folds.of(prepared, count, group, request.seed_for(prepared.spec), _MOST_FOLDS)
        return Design(bootstrap, dealt, by, group, request, scheduler)

    def beginning(self, part: str) -> Request:
        """Tells the caller of a new part, and gives the request for its fits."""
        if not (tell := self.request.progress):
            return self.request
        if says_stop(tell(Progress(part, 0.0))):
            raise mistake("cancelled", "the study was cancelled")
        return replace(self.request, progress=lambda now: tell(replace(now, stage=f"{part}: {now.stage}")))


def _in_rows(trial: Trial) -> Scored:
    return Scored.in_rows(trial.model, trial.score, trial.evidence.outcomes)


def _corrected(apparent: Evaluation, validated: Validation) -> Headline:
    """Noma's location-shifted intervals. They leave out the noise in the optimism, and in the choice of the model."""
    found, intervals = validated["metrics"], Intervals()
    for name, figures in found.items():
        ends, value = apparent["intervals"][name], figures["corrected"]
        is_known = ends and value is not None
        intervals[name] = metrics.held(name, value or 0.0, np.array(ends) - figures["optimism"]) if is_known else None
    return {
        "basis": "bootstrap",
        "metrics": {name: figures["corrected"] for name, figures in found.items()},
        "intervals": intervals,
    }


def _add_bootstrap(
    study: Study, prepared: Prepared, trial: Trial, design: Design, other: Model | None
) -> Floats | None:
    """Gives the optimism of the calibration curve."""
    grid = calibration.drawn_at(_in_rows(trial)) if trial.model.family else None
    request, thresholds = design.beginning("bootstrap"), design.base.thresholds(trial.model) if design.base else ()
    fitted = validation.refits(
        prepared, design.bootstrap, request, design.scheduler, curve_at=grid, thresholds=thresholds
    )
    study["validation"] = validation.validation(trial, fitted)
    if design.base and other:
        study["against"] = design.base.by_resamples(trial, fitted, other)
    study["corrected"] = _corrected(study["apparent"], study["validation"])
    if size := sample_size(prepared, trial, study["corrected"]["metrics"]["calibration_slope"]):
        study["sample_size"] = size
    gaps = [refit.curve_optimism for refit in fitted if refit.curve_optimism is not None]
    return np.mean(gaps, axis=0) if gaps else None


def _add_folds(
    study: Study, prepared: Prepared, trial: Trial, design: Design, by: str | None, findings: Findings
) -> None:
    """With the forests: of the groups under `by`, and of the centres."""
    has_baselines = not (prepared.spec.time or prepared.spec.exposure)
    if has_baselines and not (has_baselines := find_spec("sklearn") is not None):
        findings.note(
            "not-installed", "the baselines need scikit-learn, and are left out", hint='pip install "riskdsl[sklearn]"'
        )
    jobs = folds.fold_jobs(prepared.spec, prepared, design.folds, has_baselines)
    results = run_all(jobs, design.beginning("cross-validation"), design.scheduler)
    request = design.beginning("forests")
    study["cv"], splits = folds.summarise(results, design.folds), list[tuple[str, Basis, dict[str, Mask]]]()
    if by:
        splits.append((by, "folds", trial.groups(by)))
    if design.group and (members := folds.centres(prepared, design.group)):
        splits.append((design.group, "left out", members))
    elif design.group:
        message = f"`{design.group}` has more than {folds.MOST_CENTRES} values, so they get no figures of their own"
        findings.note("limit", message)
    overall = folds.by_group(prepared, results, {"all": trial.evidence.where(None)} if splits else {}, request)
    for column, basis, members in splits if overall else ():
        groups = folds.by_group(prepared, results, members, request)
        study["forests"].append({"column": column, "basis": basis, "groups": groups, "overall": overall[0]})
        if basis == "left out":
            study["cv"]["groups"] = groups
            study["cv"]["random_effects"] = study["forests"][-1]["random_effects"] = random_effects(groups)


def _imputation(prepared: Prepared, trial: Trial, design: Design) -> Imputation:
    assert prepared.copies and prepared.spec.impute
    is_complete, complete = ~np.any(list(prepared.copies.gaps.values()), axis=0), None
    if is_complete.any():
        rows, outcomes = prepared.picked[is_complete], trial.evidence.outcomes.take(is_complete)
        job = Job(prepared.outcome.pinned(prepared.spec), prepared.table, prepared.columns, rows)
        alone = job.run(design.beginning("complete cases")).summary
        complete = CompleteCases(
            rows=len(rows),
            metrics=metrics.measure(trial.scored(is_complete)),
            intervals=metrics.intervals(Scored.in_rows(trial.model, trial.score[is_complete], outcomes)),
            refitted=alone["metrics"],
            refitted_terms=alone.get("terms", []),
        )
    copies, columns = prepared.spec.impute.copies, trial.model.training.imputed
    return {"copies": copies, "rows": int((~is_complete).sum()), "columns": columns, "complete_cases": complete}


def _forest(column: str, basis: Basis, found: Evaluation) -> Forest:
    sizes = Sizes(rows=found["rows"], weight=found["weight"], events=found["events"])
    overall: GroupMetrics = {"group": "all", **sizes, "metrics": found["metrics"], "intervals": found["intervals"]}  # type: ignore[typeddict-item]
    return {"column": column, "basis": basis, "groups": found["groups"], "overall": overall}


def _add_curves(study: Study, trial: Trial, basis: Basis, found: Evaluation) -> None:
    if survival := with_numbers_at_risk(trial.model, trial.score, trial.evidence, basis):
        study["survival"] = survival
    if trial.model.outcome.is_event:
        curve = metrics.decision_curve(trial.scored()) if trial.model.gives_risk else []
        study["decision"] = {
            "basis": basis,
            "cutoffs": found["cutoffs"],
            "net_benefit": found["net_benefit"],
            "curve": curve,
        }


def study(
    prepared: Prepared, fit: FitResult, training: Trial, test: Trial | None, design: Design, findings: Findings
) -> Study:
    """Whatever a mistake in the call can stop comes before the many fits."""
    model, trials = training.model, {"training": training} | ({"test": test} if test else {})
    design.beginning("measuring the model")
    evaluated = {name: evaluate(trial, design.by) for name, trial in trials.items()}
    is_tested = bool(test and concerns.is_unseen(test, training, findings))
    basis: Basis = "test" if is_tested else "training"
    found: Study = {
        "kind": model.kind.value,
        "name": model.name,
        "fit": fit,
        "warnings": [],
        "headline": {
            "basis": basis,
            "metrics": evaluated[basis]["metrics"],
            "intervals": evaluated[basis]["intervals"],
        },
        "samples": {name: cohort.sample(trial) for name, trial in trials.items()},
        "variables": cohort.variables(prepared, training, test),
        "features": effects.strengths(training),
        "apparent": evaluated["training"],
        "calibration_curves": {},
        "forests": [],
    }
    if model.kind.is_card:
        found["ratio_name"], found["lines"] = model.outcome.ratio_name, effects.lines(training)
    if test:
        found["test"], found["drift"] = evaluated["test"], drift(model, test.resolver.table.take(test.picked), None)
    warn_of_seen_rows(prepared, findings)
    optimism, other = None, design.base.fitted() if design.base else None
    if design.base and other and test:
        found["test"]["against"] = against_model(test, other, design.base.thresholds(model))
    is_fitted = not model.result.is_published and not prepared.spec.was_chosen_on(model.training.sha256)
    if is_fitted:
        prepared = validation.without_proofs(prepared, model, design.beginning("bootstrap"), findings)
        optimism = _add_bootstrap(found, prepared, training, design, other)
        _add_folds(found, prepared, training, design, None if is_tested else design.by, findings)
        found["headline"] = found["headline"] if is_tested else found["corrected"]
    elif design.base and other:  # the other model may be fitted, and then needs the correction
        thresholds = design.base.thresholds(model)
        refits = validation.refits(prepared, design.bootstrap, design.request, design.scheduler, thresholds=thresholds)
        found["against"] = design.base.by_resamples(training, refits, other)
    if design.group and not is_fitted:
        forest = _forest(design.group, "training", evaluate(training, design.group))
        found["forests"].append({**forest, "random_effects": random_effects(forest["groups"])})
    if prepared.copies:
        found["imputation"] = _imputation(prepared, training, design)
    if design.by and (is_tested or "cv" not in found):
        found["forests"].insert(0, _forest(design.by, basis, evaluated[basis]))
    design.beginning("drawing the curves")
    for name, trial in trials.items():
        if curve := calibration.calibration_curve(_in_rows(trial), optimism if trial is training else None):
            found["calibration_curves"][name] = curve
    _add_curves(found, trials[basis], basis, evaluated[basis])
    concerns.warn(found, findings)
    return {**found, "warnings": findings.as_dicts()}
