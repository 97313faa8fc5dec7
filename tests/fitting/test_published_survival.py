"""Published scores under `time`, and real coefficients, against their formulas. All data is simulated."""

import numpy as np
import pandas as pd
import pytest
from exported import assert_as_predicted, database, python_rows
from scipy.special import expit
from sksurv.linear_model import CoxPHSurvivalAnalysis
from sksurv.util import Surv
from support import errors

import riskdsl

ENDING = "risk score s\npredict dead\ntime t\n"
TABLE = f"{ENDING}horizon 2\nfeature old = age >= 65\nfeature smokes\npoints 1\nrisks 0: 28%, 1: 30%, 2: 38%\n"
TERMS = (
    'feature age: number\nfeature smokes\nfeature egfr: thresholds(30, 60, test = "<")\n'
    "points 0.045 for age\npoints 0.5 for smokes\npoints 0.7, 0.3, 0 across egfr\n"
)
FORMULA = f"{ENDING}horizon 1, 2\n{TERMS}baseline 0.5%, 1.2%\n"
LOGISTIC = f"risk score s\npredict dead\n{TERMS}intercept -3.25\ndecide risk >= 40%\n"


def linear(frame):
    return (
        0.045 * frame.age + 0.5 * frame.smokes + np.select([frame.egfr < 30, frame.egfr < 60], [0.7, 0.3])
    ).to_numpy()


@pytest.fixture(scope="module")
def cohort():
    random = np.random.default_rng(0)
    frame = pd.DataFrame({"age": random.integers(40, 85, 900), "smokes": random.integers(0, 2, 900)})
    frame = frame.assign(egfr=random.integers(15, 110, 900), centre=random.choice(list("abcde"), 900))
    ending, leaving = random.exponential(100 / np.exp(linear(frame))), random.uniform(0, 6, 900)
    return frame.assign(t=np.minimum(ending, leaving), dead=1 * (ending < leaving))


def risks_of(source, frame):
    if source == TABLE:
        return np.array([0.28, 0.3, 0.38])[(frame.age >= 65) + frame.smokes]
    return 1 - 0.988 ** np.exp(linear(frame)) if source == FORMULA else expit(linear(frame) - 3.25)


@pytest.mark.parametrize("has_data", [False, True])
@pytest.mark.parametrize("source", [TABLE, FORMULA, LOGISTIC], ids=["table", "formula", "logistic"])
def test_the_stated_risks_are_those_of_predict_and_the_exports(source, has_data, cohort, tmp_path):
    riskdsl.compile(source, cohort if has_data else None).fit().save(tmp_path / "fit.json")
    fit = riskdsl.load(tmp_path / "fit.json")
    assert fit.status == "published"
    assert fit.predict(cohort).risk.to_numpy() == pytest.approx(risks_of(source, cohort), rel=1e-12)
    columns = cohort[:40].to_dict("list")
    assert_as_predicted(fit, columns, python_rows(fit.export("python"), columns))
    with database("duckdb") as db:
        assert_as_predicted(fit, columns, db.run(fit.export("sql", keep=["id"]), columns))
        plain = db.run(fit.export("sql", keep=["id"], plain=True), columns)
    assert [row[1] for row in plain] == pytest.approx(risks_of(source, cohort[:40]))
    assert riskdsl.compile(fit.export("risk")).fit().predict(cohort).equals(fit.predict(cohort))
    assert all(fit.export(to) for to in ("markdown", "form", "scorecard", "pmml"))


def test_a_formula_has_a_risk_by_each_horizon_and_prints_its_coefficients(cohort):
    fit = riskdsl.compile(FORMULA).fit()
    assert fit.predict(cohort).risk_1.to_numpy() == pytest.approx(1 - 0.995 ** np.exp(linear(cohort)))
    assert [row["points"] for row in fit.table() if row["feature"] == "egfr"][:3] == [0.7, 0.3, 0]
    assert "0.045 points a unit" in str(fit)


@pytest.mark.parametrize("source", [TABLE, FORMULA], ids=["table", "formula"])
def test_recalibrating_gives_breslows_baseline(source, cohort):
    fit = riskdsl.compile(source).fit().recalibrate(cohort, intercept_only=True)
    ratio = -np.log1p(-risks_of(source, cohort))
    at_risk = np.array([ratio[cohort.t >= time].sum() for time in cohort.t[(cohort.dead == 1) & (cohort.t <= 2)]])
    assert fit.predict(cohort).risk.to_numpy() == pytest.approx(1 - np.exp(-ratio * (1 / at_risk).sum()), rel=1e-6)
    refitted = riskdsl.compile(source).fit().recalibrate(cohort)
    score = refitted.predict(cohort)[["score"]]
    peer = CoxPHSurvivalAnalysis().fit(score, Surv.from_arrays(cohort.dead == 1, cohort.t))
    assert 1 / refitted.scale == pytest.approx(peer.coef_[0], rel=1e-4)


@pytest.mark.usefixtures("few_resamples")
@pytest.mark.parametrize("source", [TABLE, FORMULA], ids=["table", "formula"])
@pytest.mark.quick_every(2)
def test_it_is_judged_by_its_own_risks_and_its_centres_are_pooled(source, cohort, tmp_path):
    program = riskdsl.compile(source, cohort)
    study = program.study(group="centre", to=tmp_path / "study.html", threads=1)
    bins = study["apparent"]["calibration"]
    mean = np.average([part["predicted"] for part in bins], weights=[part["weight"] for part in bins])
    assert mean == pytest.approx(risks_of(source, cohort).mean())
    pooled = study["forests"][0]["random_effects"]["c_index"]
    low, high = pooled["prediction_interval"]
    assert pooled["centres"] == 5 and low < pooled["interval"][0] < study["apparent"]["metrics"]["c_index"] < high
    assert "prediction interval" in (tmp_path / "study.html").read_text()
    assert "C-index" in program.fit().report(cohort)


@pytest.mark.parametrize(
    ("source", "message"),
    [
        (TABLE.replace("horizon 2", "horizon 1, 2"), "for 1 horizon"),
        (FORMULA.replace("horizon 1, 2", "horizon 2"), "for 2 horizons"),
        (FORMULA.replace("0.5%, 1.2%", "99.5%, 98.8%"), "rise with time"),
        (FORMULA.replace("baseline 0.5%, 1.2%", ""), "needs its `baseline`"),
        (f"{FORMULA}scale auto", "nothing is fitted"),
        (f"{FORMULA}feature centre", "those of `centre` are not"),
        (LOGISTIC.replace("intercept -3.25", ""), "needs its `intercept`"),
        (LOGISTIC.replace("intercept -3.25", "baseline 3%"), "needs the follow-up"),
        (TABLE.replace("points 1", "points 0.5 for old, smokes"), "whole"),
        ("decision rule r\npredict y\nfeature a\npoints 0.5 for a", "whole number"),
    ],
)
def test_what_is_incomplete_or_would_be_fitted_is_refused(source, message):
    assert any(message in error.message for error in errors(source))


def test_a_centred_formula_is_stated_by_arithmetic(cohort):
    fit = riskdsl.compile(f"{ENDING}horizon 2\n{TERMS}baseline 1 - 0.9^exp(-3.2)").fit()
    assert fit.predict(cohort).risk.to_numpy() == pytest.approx(1 - 0.9 ** np.exp(linear(cohort) - 3.2))


@pytest.mark.slow
def test_a_third_ending_is_not_taken_for_censoring(cohort):
    source = FORMULA.replace("predict dead", "predict dead == 1")
    frame = cohort.assign(dead=np.where(cohort.centre == "a", 2, cohort.dead))
    with pytest.raises(riskdsl.RiskError, match="may not all be censoring"):
        riskdsl.compile(source).fit().evaluate(frame)
    assert riskdsl.compile(f"{source}competing false").fit().evaluate(frame)["events"] == (frame.dead == 1).sum()
