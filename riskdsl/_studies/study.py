"""Every number of a study: the data, the model, its validation, its groups and its decision."""

from dataclasses import dataclass, replace
from importlib.util import find_spec
from typing import Any

import numpy as np

from riskdsl._analysis import calibration, effects, metrics
from riskdsl._analysis.drift import drift
from riskdsl._analysis.evaluation import Trial, evaluate, net_benefits
from riskdsl._analysis.metrics import Scored
from riskdsl._analysis.survival import with_numbers_at_risk
from riskdsl._bind.folds import Folds, groups_of
from riskdsl._bind.training import Prepared
from riskdsl._diagnostics import Findings, mistake
from riskdsl._fitting.compiled import Request
from riskdsl._fitting.reference import warn_of_seen_rows
from riskdsl._ir.arrays import Floats, Mask
from riskdsl._ir.watch import Progress, says_stop
from riskdsl._scoring import predict
from riskdsl._studies import cohort, concerns, folds, validation
from riskdsl._studies.jobs import run_all
from riskdsl._studies.sample_size import sample_size

_CURVE_THRESHOLDS = 50
_USUAL_FOLDS = 5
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

    @staticmethod
    def of(
        prepared: Prepared, bootstrap: int, count: int | None, by: str | None, group: str | None, request: Request,
        scheduler: str | None,
    ) -> "Design":  # fmt: skip
        if count is None:
            count = (
                _USUAL_FOLDS if group is None else min(max(len(groups_of(prepared, group).distinct()), 2), _MOST_FOLDS)
            )
        dealt = Folds.of(prepared, count, group, prepared.spec.seed if request.seed is None else request.seed)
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


def _evaluated(trial: Trial, by: str | None) -> dict[str, Any]:
    return evaluate(trial, by) | {"diagnostics": [each.to_dict() for each in trial.resolver.findings.sorted()]}


def _corrected(apparent: dict[str, Any], validated: dict[str, Any]) -> dict[str, Any]:
    """Noma's location-shifted intervals. They leave out the noise in the optimism, and in the choice of the model."""
    found, intervals = validated["metrics"], {}
    for name, each in found.items():
        ends, is_corrected = apparent["intervals"][name], each["corrected"] is not None
        intervals[name] = (
            metrics.held(name, each["corrected"], np.array(ends) - each["optimism"]) if ends and is_corrected else None
        )
    return {
        "basis": "bootstrap",
        "metrics": {name: each["corrected"] for name, each in found.items()},
        "intervals": intervals,
    }


def _internal_validation(
    prepared: Prepared, trial: Trial, design: Design, apparent: dict[str, Any], findings: Findings
) -> tuple[dict[str, Any], Floats | None]:
    """Also gives the optimism of the calibration curve."""
    grid = calibration.drawn_at(_in_rows(trial)) if trial.model.family else None
    request = design.beginning("bootstrap")
    if quick := validation.without_proofs(prepared, trial.model, request):
        message = (
            "each resample has the search's first card, without a proof; on the training rows that card is as good"
        )
        findings.note("unproved-resamples", message, hint="`--time-limit` asks for the whole search in each")
    fitted = validation.refits(quick or prepared, design.bootstrap, request, design.scheduler, grid)
    validated = validation.validation(trial, design.bootstrap, fitted)
    found = {"validation": validated, "corrected": _corrected(apparent, validated)}
    if size := sample_size(prepared, trial, validated["metrics"]["calibration_slope"]["corrected"]):
        found["sample_size"] = size
    gaps = [each["curve_optimism"] for each in fitted if "curve_optimism" in each]
    return found, np.mean(gaps, axis=0) if gaps else None


def _cross_validation(
    prepared: Prepared, trial: Trial, design: Design, by: str | None, findings: Findings
) -> tuple[dict[str, Any], list[dict[str, Any]]]:
    """Also gives the forests: of the groups under `by`, and of the centres."""
    has_baselines = not (prepared.spec.time or prepared.spec.exposure)
    if has_baselines and not (has_baselines := find_spec("sklearn") is not None):
        findings.note(
            "not-installed", "the baselines need scikit-learn, and are left out", hint='pip install "riskdsl[sklearn]"'
        )
    jobs = folds.fold_jobs(prepared.spec, prepared, design.folds, has_baselines)
    results = run_all(jobs, design.beginning("cross-validation"), design.scheduler)
    request = design.beginning("forests")
    summary, splits = folds.summarise(results, design.folds), list[tuple[str, str, dict[str, Mask]]]()
    if by:
        splits.append((by, "folds", trial.groups(by)))
    if design.group and (members := folds.centres(prepared, design.group)):
        splits.append((design.group, "left out", members))
    elif design.group:
        message = f"`{design.group}` has more than {folds.MOST_CENTRES} values, so they get no figures of their own"
        findings.note("limit", message)
    overall = folds.by_group(prepared, results, {"all": trial.evidence.where(None)} if splits else {}, request)
    forests = [
        {
            "column": column,
            "basis": basis,
            "groups": folds.by_group(prepared, results, members, request),
            "overall": overall[0],
        }
        for column, basis, members in splits
        if overall
    ]
    if forests and forests[-1]["basis"] == "left out":
        summary["groups"] = forests[-1]["groups"]
    return summary, forests


def _forest(column: str, basis: str, evaluated: dict[str, Any]) -> dict[str, Any]:
    overall = {"group": "all"} | {key: evaluated[key] for key in ("rows", "weight", "events", "metrics", "intervals")}
    return {"column": column, "basis": basis, "groups": evaluated["groups"], "overall": overall}


def _decision(trial: Trial, evaluated: dict[str, Any]) -> dict[str, Any]:
    """The curve goes as far as the highest risk, beyond which nobody is treated."""
    curve = []
    if trial.model.gives_risk:
        highest = float(np.clip(predict.expected(trial.model, trial.score).max(), 0.01, 0.99))
        curve = net_benefits(trial, np.linspace(0, highest, _CURVE_THRESHOLDS + 1)[1:].tolist())
    return {"cutoffs": evaluated["cutoffs"], "net_benefit": evaluated["net_benefit"], "curve": curve}


def _description(prepared: Prepared, training: Trial, test: Trial | None) -> dict[str, Any]:
    model = training.model
    found = {"variables": cohort.variables(prepared, training, test), "features": effects.strengths(training)}
    if model.kind.is_card:
        ratio = "subdistribution hazard" if model.competing else "hazard" if model.horizons else "odds"
        found |= {"ratio_name": f"{ratio} ratio", "lines": effects.lines(training)}
    return found


def study(
    prepared: Prepared, training: Trial, test: Trial | None, design: Design, findings: Findings
) -> dict[str, Any]:
    """Whatever a mistake in the call can stop comes before the many fits."""
    model, trials = training.model, {"training": training} | ({"test": test} if test else {})
    design.beginning("measuring the model")
    evaluated = {name: _evaluated(trial, design.by) for name, trial in trials.items()}
    is_tested = bool(test and concerns.is_unseen(test, training, findings))
    basis = "test" if is_tested else "training"
    found: dict[str, Any] = {
        "samples": {name: cohort.sample(trial) for name, trial in trials.items()},
        **_description(prepared, training, test),
        "apparent": evaluated["training"],
    }
    if test:
        found |= {"test": evaluated["test"], "drift": drift(model, test.resolver.table.take(test.picked), None)}
    optimism, forests = None, list[dict[str, Any]]()
    warn_of_seen_rows(prepared, findings)
    if model.result.status == "published" or prepared.spec.was_chosen_on(model.training.sha256):
        if design.group:
            forests.append(_forest(design.group, "training", evaluate(training, design.group)))
    else:
        validated, optimism = _internal_validation(prepared, training, design, evaluated["training"], findings)
        found |= validated
        found["cv"], forests = _cross_validation(prepared, training, design, None if is_tested else design.by, findings)
    if design.by and (is_tested or "cv" not in found):
        forests.insert(0, _forest(design.by, basis, evaluated[basis]))

    design.beginning("drawing the curves")
    curves = {
        name: calibration.calibration_curve(_in_rows(trial), optimism if trial is training else None)
        for name, trial in trials.items()
    }
    found |= {"calibration_curves": {name: each for name, each in curves.items() if each}, "forests": forests}
    if survival := with_numbers_at_risk(model, trials[basis].score, trials[basis].evidence):
        found["survival"] = {"basis": basis} | survival
    if model.is_classifier:
        found["decision"] = {"basis": basis} | _decision(trials[basis], evaluated[basis])
    headline = {"basis": basis} | {key: evaluated[basis][key] for key in ("metrics", "intervals")}
    found = {"headline": headline if is_tested else found.get("corrected", headline)} | found
    concerns.warn(found, findings)
    return found
