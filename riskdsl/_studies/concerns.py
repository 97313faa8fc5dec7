"""What a reviewer would hold against a study."""

import numpy as np

from riskdsl._analysis.drift import LARGE_SHIFT
from riskdsl._analysis.evaluation import Trial
from riskdsl._analysis.metrics import OVERFITTED_SLOPE
from riskdsl._diagnostics import Findings, counted, listing
from riskdsl.results import Study


def is_unseen(test: Trial, training: Trial, findings: Findings) -> bool:
    """Only where both come from one table can a shared row be told."""
    is_one_table = test.resolver.table.sha256() == training.resolver.table.sha256()
    if shared := is_one_table and len(np.intersect1d(test.picked, training.picked)):
        message = f"the test rows include {counted(shared, 'training row')}, so the study does not rest on them"
        findings.warn("test-overlap", message, hint="pass another table, or pick other rows of this one with `--where`")
    return not shared


def _warn_of_noise(study: Study, findings: Findings) -> None:
    if (size := study.get("sample_size")) and not size["is_enough"]:
        asked = f"ask for {counted(size['needed'], 'row')}" if size["needed"] else "cannot be met by any number of rows"
        candidates = counted(size["parameters"], "candidate parameter")
        message = f"for {candidates}, Riley's criteria {asked}; there are {size['rows']:,.0f}"
        findings.warn("few-events", message, hint="offer fewer features or cuts, chosen without looking at the outcome")
    slope = study["corrected"]["metrics"]["calibration_slope"]
    if slope is not None and slope < OVERFITTED_SLOPE:
        message = f"the corrected calibration slope is {slope:.2f}, so the predictions are too extreme for new people"
        findings.warn("overfitted", message, hint="try fewer terms or features, or `reference auto` in a risk score")
    validated, folds = study["validation"], study["cv"]["folds"]
    if validated["failed"]:
        message = (
            f"{validated['failed']:,} of {counted(validated['bootstrap'], 'resample')} gave no model, and are left out"
        )
        findings.warn("failed-fits", message)
    if errors := [fold["error"] for fold in folds if not fold["metrics"]]:
        findings.warn(
            "failed-fits",
            f"{len(errors)} of {len(folds)} folds gave no model, so cross-validation has no figures: {errors[0]}",
        )


def _warn_of_the_test(study: Study, findings: Findings) -> None:
    for warning in (diagnostic for diagnostic in study["test"]["diagnostics"] if diagnostic["severity"] == "warning"):
        findings.warn(warning["code"], f"in the test rows: {warning['message']}", hint=warning["hint"])
    shifts = {f"`{name}`": feature["psi"] for name, feature in study["drift"]["features"].items()}
    shifts = {"the score": study["drift"]["psi"]} | shifts
    if far := [f"{name} (PSI {psi:.2f})" for name, psi in shifts.items() if psi >= LARGE_SHIFT]:
        findings.warn("drifted", f"the test rows lie far from the training rows in {listing(far, 6)}")
    for failed in (verdict for verdict in study["test"]["constraints"] if not verdict["holds"]):
        message = f"`{failed['text']}` does not hold on the test rows, which have {failed['shown']}"
        findings.warn("fails-on-test", message)


def warn(study: Study, findings: Findings) -> None:
    if "validation" in study:
        _warn_of_noise(study, findings)
    if "test" in study:
        _warn_of_the_test(study, findings)
