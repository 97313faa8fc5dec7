"""Figures at a horizon, against the truth of simulated cohorts and against the same rows without censoring."""

from functools import cache

import msgspec
import numpy as np
import pandas as pd
import pytest
from support import evaluation_text

import riskdsl
from riskdsl import results

pytestmark = pytest.mark.usefixtures("few_resamples")
SOURCE = "gam g\npredict y\ntime t\nhorizon {}\nfeature x: number\nlearn least_squares\n"
SOURCE += 'decide risk >= 60%\nbands "low" < 60%, "high"'
ROWS = 20_000
RANDOM = np.random.default_rng(0)
X = RANDOM.integers(0, 2, ROWS)
EVENT, LEAVING = RANDOM.exponential(4 / 4.0**X), RANDOM.exponential(4, ROWS)


def cohort(event=EVENT, leaving=np.inf, x=X):
    return pd.DataFrame({"x": x, "t": np.minimum(event, leaving), "y": 1 * (event <= leaving)})


@cache
def fitted(horizons="2"):
    return riskdsl.compile(SOURCE.format(horizons), cohort()).fit()


def truth(time):
    """Of a model that knows the two risks, and says yes to the higher."""
    low, high = 1 - np.exp(-time * np.array([0.25, 1]))
    tpr, fpr = high / (low + high), (1 - high) / (2 - low - high)
    brier = (low * (1 - low) + high * (1 - high)) / 2
    return {"brier": brier, "ppv": high, "npv": 1 - low, "tpr": tpr, "fpr": fpr, "auc": (1 + tpr - fpr) / 2}


def is_true(metrics, time):
    expected = truth(time)
    return {name: metrics[name] for name in expected} == pytest.approx(expected, abs=0.015)


@pytest.mark.quick_every(3)
@pytest.mark.parametrize(
    "frame",
    [
        cohort(leaving=2),
        cohort(leaving=np.minimum(LEAVING, 2)),
        cohort(np.ceil(EVENT), np.ceil(LEAVING)),
        cohort(leaving=LEAVING / 4.0**X),
        cohort(np.ceil(EVENT), np.minimum(np.ceil(LEAVING / 4.0 ** (1 - X)), 2)),
    ],
    ids=["ends at the horizon", "leaves too", "whole years", "leaves by score", "all at once"],
)
def test_censoring_leaves_the_figures_true(frame):
    result = fitted().evaluate(frame)
    found = result["metrics"]
    assert is_true(found, 2), found
    assert found["brier"] == pytest.approx(0.178, abs=0.005)
    assert found["observed_expected"] == pytest.approx(1, abs=0.015)
    assert [1 - found["npv"], found["ppv"]] == pytest.approx([each["observed"] for each in result["bands"]])


@pytest.mark.slow
def test_leaving_by_score_within_a_band_leaves_its_risk_true():
    x = np.random.default_rng(1).uniform(-1.5, 2, ROWS)
    event = EVENT * 4.0 ** (X - x)
    whole, censored = (fitted().evaluate(cohort(event, each, x)) for each in (np.inf, LEAVING * 4.0 ** (x + 0.5)))
    for name in ("ppv", "npv", "auc", "brier", "observed_expected"):
        assert censored["metrics"][name] == pytest.approx(whole["metrics"][name], abs=0.015), name
    assert censored["bands"][0]["observed"] == pytest.approx(1 - censored["metrics"]["npv"])


@pytest.mark.slow
def test_every_horizon_has_its_figures():
    fit, frame = fitted("1, 2"), cohort(leaving=LEAVING)
    result = fit.evaluate(frame.assign(half=frame.index % 2), by="half")
    assert [each["time"] for each in result["horizons"]] == [1, 2]
    assert all(is_true(each["metrics"], each["time"]) for each in result["horizons"])
    assert result["horizons"][1]["metrics"] == result["metrics"]
    for part in (result, *result["groups"]):
        band = part["horizons"][0]["bands"][1]
        assert [band["predicted"], band["observed"]] == pytest.approx([truth(1)["ppv"]] * 2, abs=0.02)
    assert "Risk by 1 " in evaluation_text(fit, result)
    folds = riskdsl.compile(SOURCE.format("1, 2"), frame).cv(2, threads=1)
    assert [is_true(each["pooled"], each["time"]) for each in folds["horizons"]] == [True, True]
    assert msgspec.convert(result, results.Evaluation) == result
    assert msgspec.convert(folds, results.CrossValidation) == folds


@pytest.mark.slow
def test_a_horizon_beyond_the_follow_up_has_no_figures():
    fit, frame = fitted("1, 2"), cohort(leaving=1.5)
    result = fit.evaluate(frame)
    assert "risks by 2 cannot be judged" in result["diagnostics"][0]["message"]
    for found in (result["metrics"], result["intervals"]):
        assert {name for name in found if found[name]} == {"c_index", "calibration_slope", "positive_rate"}
    assert {each["observed"] for each in (*result["bands"], *result["calibration"])} == {None}
    assert {each[key] for each in result["net_benefit"] for key in ("model", "treat_all")} == {None}
    assert is_true(result["horizons"][0]["metrics"], 1)
    assert "100.0%" not in evaluation_text(fit, result)
    assert "cannot be judged" in fit.report(frame)


def test_a_band_that_is_not_followed_to_the_horizon_has_no_observed_risk():
    result = fitted().evaluate(cohort(leaving=np.where(X, 1, 3)))
    assert (result["metrics"]["ppv"], result["metrics"]["tpr"], result["bands"][1]["observed"]) == (None, None, None)
    assert result["metrics"]["npv"] == pytest.approx(truth(2)["npv"], abs=0.015)
