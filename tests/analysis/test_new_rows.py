"""Calibration, drift and ranges on rows that a fit is given. The data are simulated."""

import json

import numpy as np
import pandas as pd
import pytest
from cohorts import COHORT, UREA, fit_of, fitted
from support import SLEEP


@pytest.mark.slow
def test_cal_compares_each_tenths_mean_risk_with_its_rate():
    random = np.random.default_rng(0)
    frame = pd.DataFrame({"x": random.normal(0, 2.5, 15_000)})
    frame["y"] = 1 * (random.logistic(size=len(frame)) < frame.x)
    fit = fitted("gam g\npredict y\nfeature x: number\nlearn least_squares", frame)
    risk, result = fit.predict(frame).risk, fit.evaluate(frame, against="-x")
    expected = np.sqrt(((risk - frame.y).groupby(pd.qcut(risk, 10), observed=True).mean() ** 2).mean())
    assert result["metrics"]["cal"] == pytest.approx(expected, rel=1e-6)
    assert result["intervals"]["cal"][0] == 0 < expected < 0.012
    assert result["against"]["intervals"]["model"] == result["intervals"]["auc"]


@pytest.mark.quick_every(2)
@pytest.mark.parametrize("rows", [40, 200])
def test_every_interval_holds_its_estimate(rows):
    frame = pd.read_csv(SLEEP)
    result = fitted("risk score s\npredict osa\nfeatures all\nscale auto\nuse at most 4 terms", frame).evaluate(
        frame[:rows]
    )
    assert all(ends[0] <= result["metrics"][name] <= ends[1] for name, ends in result["intervals"].items() if ends)


@pytest.mark.parametrize("header", ["risk score s\nscale auto\nuse at most 3 terms", "gam g"])
def test_drift_counts_a_filled_value_as_missing(header):
    fit = fit_of(f'{header}\npredict status == "dead"\nfeature urea\nfill median for urea')
    found = fit.drift(COHORT.assign(urea=np.where(np.arange(600) % 2, UREA, np.nan)))["features"]["urea"]
    assert (found["training_missing"], found["missing"]) == pytest.approx((0.25, 0.5))


@pytest.mark.quick_every(2)
@pytest.mark.parametrize("feature", ["feature bmi", "feature obese = bmi >= 30"])
def test_a_column_in_another_unit_is_warned_of_once(cli, feature):
    frame = pd.read_csv(SLEEP)
    fit = fitted(f"risk score s\npredict osa\n{feature}\nscale auto\nuse at most 2 terms", frame[:700])
    fit.save("fit.json")
    for factor, count in ((1, 0), (88.4, 1), (0.1, 1)):
        new, heard = frame[700:].assign(bmi=frame.bmi * factor), []
        new.to_csv("new.csv", index=False)
        fit.predict(new, on_warning=heard.append)
        assert len(heard) == count
        for command in ("predict", "evaluate"):
            assert cli(command, "fit.json", "new.csv").stderr.count("[beyond-range]") == count
    assert (
        json.loads(cli("evaluate", "fit.json", "new.csv", "--json").stdout)["diagnostics"][0]["code"] == "beyond-range"
    )
