"""Cards whose every number is stated: a table of `risks`, or a real intercept. The patients are simulated."""

import json

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from exported import ENGINES, assert_as_predicted, database, python_rows
from scipy.special import expit, logit
from sklearn.metrics import log_loss
from support import EXAMPLES, errors

import riskdsl

CURB_RISKS = np.array([0.007, 0.032, 0.13, 0.17, 0.415, 0.57])
TWO = "risk score s\nfeature a, b\npoints 1\n"


def patients(rows=400):
    random = np.random.default_rng(0)
    ranges = {"confusion": (0, 2), "urea": (3, 12), "respiratory_rate": (20, 38), "systolic": (80, 140)}
    ranges |= {"diastolic": (50, 100), "age": (40, 90)}
    frame = pd.DataFrame({name: random.integers(*ends, rows) for name, ends in ranges.items()})
    low_pressure = (frame.systolic < 90) | (frame.diastolic <= 60)
    score = frame.confusion + (frame.urea > 7) + (frame.respiratory_rate >= 30) + low_pressure + (frame.age >= 65)
    return frame.assign(died=1 * (random.random(rows) < 1.4 * CURB_RISKS[score])), score.to_numpy()


def curb(data=None):
    return riskdsl.compile_file(EXAMPLES / "curb65.risk", data).fit()


@pytest.mark.slow
def test_curb65_needs_no_data_and_gives_its_published_risks(cli, tmp_path):
    frame, score = patients()
    frame.to_csv("ward.csv", index=False)
    result = json.loads(cli("fit", EXAMPLES / "curb65.risk", "-o", "fit.json", "--json").stdout)
    said = riskdsl.load("fit.json").predict(frame)
    assert (result["status"], result["loss"], result["scale"]) == ("published", None, None)
    assert said.score.tolist() == score.tolist()
    assert said.risk.tolist() == CURB_RISKS[score].tolist()
    assert said.decision.tolist() == (score >= 2).tolist()
    assert said.band.tolist() == np.array(["low", "low", "moderate", "high", "high", "high"])[score].tolist()
    found = json.loads(cli("evaluate", "fit.json", "ward.csv", "--json").stdout)["metrics"]
    assert found["log_loss"] == pytest.approx(log_loss(frame.died, CURB_RISKS[score]))
    assert found["log_loss"] == pytest.approx(curb(frame).to_dict()["loss"])
    assert found["observed_expected"] == pytest.approx(frame.died.sum() / CURB_RISKS[score].sum())
    for command in (
        "report fit.json -o page.html",
        "explain fit.json ward.csv --row 1",
        "export fit.json --to scorecard",
    ):
        cli(*command.split())
    assert "needs data" in cli("cv", EXAMPLES / "curb65.risk", status=1).output


@pytest.mark.parametrize("engine", ["python", *ENGINES])
def test_exports_give_the_tables_risks(engine):
    fit, columns = curb(), patients(60)[0].astype(float).to_dict("list")
    if engine == "python":
        return assert_as_predicted(fit, columns, python_rows(fit.export("python"), columns))
    with database(engine) as opened:
        assert_as_predicted(fit, columns, opened.run(fit.export("sql", dialect=engine, keep=["id"]), columns))


def test_a_score_that_the_table_lacks_is_an_error_everywhere():
    (found,) = errors(TWO + "risks 0: 1%, 2: 9%")
    assert (found.code, found.message) == ("unlisted-score", "the card can score 1, for which this gives no risk")
    fit = riskdsl.compile("risk score s\nfeature n: number\npoints 1\nrisks 0..1: 0%, 2: 9%").fit()
    assert fit.predict({"n": [1, 2]})["risk"].tolist() == [0, 0.09]
    with pytest.raises(riskdsl.RiskError, match="row 2 of the data scores 3"):
        fit.predict({"n": [1, 3]})
    with pytest.raises(ValueError, match="does not list"):
        python_rows(fit.export("python"), {"n": [3]})
    with database("sqlite") as opened:
        (row,) = opened.run(fit.export("sql", keep=["id"]), {"n": [3]})
    assert row == (None, None, None, "the table of risks does not list this score")


def test_without_data_a_negative_value_gets_a_note_unless_the_card_expects_one():
    fit = riskdsl.compile(
        "risk score s\nfeature old = age >= 65\nfeature dose: number\nfeature months: thresholds(3)\n"
        "feature acid = excess < -2\nfeature trend: bins(-1, 1)\nspecial -7 for months\nmissing -9 for age\n"
        "points 1 for old, dose, months, acid\npoints 1, 0, 1 across trend\nintercept -3"
    ).fit()
    columns = {"age": [-70, -9, 0], "dose": [1, 1, -0.5], "months": [-7, -1, 2], "excess": [-5] * 3, "trend": [-5] * 3}
    no_score = "; there is no score"
    notes = [f"age is negative{no_score}", f"old is missing; months is negative{no_score}", "dose is negative"]
    assert fit.predict(columns)["notes"].tolist() == notes
    assert_as_predicted(fit, columns, python_rows(fit.export("python"), columns))
    with database("sqlite") as opened:
        assert_as_predicted(fit, columns, opened.run(fit.export("sql", keep=["id"]), columns))


def test_a_published_formula_needs_no_data(tmp_path):
    source = (
        'risk score s\nfeature age: number\nfeature male = sex == "M"\nfeature stage: ordered("I", "II")\n'
        "points 1 for age\npoints 7 for male\npoints 0, 12 across stage\n"
        "monotone increasing age\nscale 20\nintercept -90.3"
    )
    riskdsl.compile(source).fit().save(tmp_path / "fit.json")
    fit = riskdsl.load(tmp_path / "fit.json")
    said = fit.predict({"age": [50.5, 80, 60], "sex": ["M", "F", "m"], "stage": ["I", "II", "I"]})
    assert said["risk"] == pytest.approx(expit((np.array([57.5, 92, 67]) - 90.3) / 20))
    assert " 0.1%" in str(fit) and " 99." in str(fit)  # the table runs over all risks


@pytest.mark.parametrize("solver", ["search", "highs"])
def test_points_are_fitted_beside_a_real_intercept(solver):
    frame = patients()[0].assign(old=lambda each: 1 * (each.age >= 65))
    source = "risk score s\npredict died\nfeature confusion, old\npoints -3..3\nscale 2\nintercept -4.3"
    losses = [
        log_loss(frame.died, expit((a * frame.confusion + b * frame.old - 4.3) / 2))
        for a in range(-3, 4)
        for b in range(-3, 4)
    ]
    fit = riskdsl.compile(source, frame).fit(solver)
    assert (fit.status, fit.intercept, fit.to_dict()["loss"]) == ("optimal", -4.3, pytest.approx(min(losses)))


@pytest.mark.parametrize("intercept_only", [False, True])
def test_a_table_is_recalibrated(intercept_only, tmp_path):
    frame, score = patients()
    x, offset = (np.ones(len(score)), logit(CURB_RISKS[score])) if intercept_only else (sm.add_constant(score), None)
    expected = sm.GLM(frame.died, x, sm.families.Binomial(), offset=offset).fit().fittedvalues
    curb().recalibrate(frame, intercept_only=intercept_only).save(tmp_path / "fit.json")
    fit = riskdsl.load(tmp_path / "fit.json")
    assert fit.status == "recalibrated"
    assert fit.predict(frame).risk.to_numpy() == pytest.approx(expected)


@pytest.mark.parametrize(
    ("statements", "code"),
    [
        ("risks 0..2: 1%\nscale 2", "conflicting-settings"),
        ("risks 0..2: 1%\ndecide auto", "conflicting-settings"),
        ("risks 0..2: 1%\nrequire risk <= 5%", "conflicting-settings"),
        ("risks 0..2: 1%\nfeature c\npoints 0..2 for c", "incomplete"),
        ("risks 0..2: 1%\nfeature c: categories", "wrong-feature-kind"),
        ("risks 0..2: 1%, 2: 3%", "stated-twice"),
        ("risks 0..2: 13", "bad-value"),
        ("risks 0: 1%, 1: 60%, 2: 40%", "conflicting-settings"),
        ("risks 0..2: 1%\npredict y\nrequire fpr <= 5%", "incomplete"),
    ],
)
def test_what_a_table_cannot_honour_is_refused(statements, code):
    assert {each.code for each in errors(TWO + statements)} == {code}


def test_a_published_card_that_breaks_a_statement_is_infeasible():
    with pytest.raises(riskdsl.NoModelError) as caught:
        riskdsl.compile(TWO + "risks 0..2: 1%\nuse at most 1 term").fit()
    assert [each["text"] for each in caught.value.result["conflict"]] == ["use at most 1 term"]
    with pytest.raises(riskdsl.NoModelError, match=r"100\.0%"):
        riskdsl.compile(
            TWO + "predict y\nrisks 0..2: 60%\ndecide risk >= 50%\nrequire fpr <= 5%",
            {"a": [0, 1], "b": [1, 0], "y": [0, 1]},
        ).fit()
