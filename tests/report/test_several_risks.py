"""Graded outcomes and competing risks on the card, the calculator and the report. The data are simulated."""

import re
from functools import cache

import numpy as np
import pandas as pd
import pytest
from browser import text_of
from calculating import as_answers, assert_as_predicted

import riskdsl

GRADED = 'predict stage: ordered("I", "II", "III")\n'
COMPETING = 'predict status == 1\ncompeting status == 2\nhorizon 1, 3\nlabel time "years"\n'
RULES = 'bands "low" < 30%, "high"\ndecide risk >= 40%\n'
CARD = f"feature x: thresholds(-1, 0, 1)\nfeature z: thresholds(0)\nuse at most 3 terms\n{RULES}"
MODELS = {
    "graded": f"risk score s\n{GRADED}{CARD}scale auto",
    "graded gam": f"gam g\n{GRADED}feature x, z: number\nlearn least_squares\n{RULES}",
    "competing": f"risk score s\n{COMPETING}time years\n{CARD}scale auto",
    "competing gam": f"gam g\n{COMPETING}time years\nfeature x, z: number\nlearn least_squares\n{RULES}",
    "grouped": f"risk score s\n{COMPETING}time visit\n{CARD}scale auto",
}


def cohort(seed, rows):
    random = np.random.default_rng(seed)
    x, z = random.normal(size=(2, rows)).round(2)
    times = random.exponential([np.full(rows, 8), 3 * np.exp(-x - z / 2), np.full(rows, 5)])
    stage = np.array(["I", "II", "III"])[np.digitize(x + z / 2 + random.logistic(size=rows), [-0.5, 1])]
    years = times.min(axis=0)
    columns = {"x": x, "z": z, "stage": stage, "status": times.argmin(axis=0), "years": years}
    return pd.DataFrame(columns | {"visit": np.ceil(years)})


@cache
def fitted(name):
    return riskdsl.compile(MODELS[name], cohort(0, 500)).fit()


@pytest.mark.parametrize("name", MODELS)
def test_the_calculator_gives_what_predict_gives(visit, name):
    people = cohort(1, 40)[["x", "z"]]
    assert_as_predicted(visit(fitted(name).export("form")), fitted(name), people, as_answers(people))


@pytest.mark.quick_every(3)
@pytest.mark.parametrize("name", [name for name in MODELS if "gam" not in name])
def test_the_printed_formula_and_table_give_each_risk(name):
    said, text = fitted(name).predict(cohort(1, 40)), " ".join(str(fitted(name)).split())
    formula, sentence = re.search(r"risk = (.*?), where B is (.*?)\. ", text).groups()
    intercepts = [float(each.split()[0]) for each in sentence.split(", ")]
    risks = said.filter(like="risk_")
    assert len(intercepts) == risks.shape[1] == 2
    for intercept, column in zip(intercepts, risks, strict=True):
        by_hand = eval(formula, {"exp": np.exp, "SCORE": said.score.to_numpy(), "B": intercept})
        assert by_hand == pytest.approx(risks[column].to_numpy(), abs=1e-5)
    table = dict(re.findall(r"(?m)^\| (-?\d+) \| (.*) \|$", fitted(name).export("markdown")))
    for score, row in zip(said.score, risks.to_numpy(), strict=True):
        assert table[f"{score:g}"] == " | ".join(f"{each:.1%}" for each in row)


def test_each_grade_is_named_and_the_decision_is_of_the_worst():
    fit = fitted("graded")
    assert re.search(r"RISK OF II OR WORSE .*\n  RISK OF III ", str(fit)) and "odds of a worse grade" in str(fit)
    page = text_of(fit.report())
    assert "Decision: stage is III?" in page and "The bands are for the risk of III." in page
    assert "Calibration on the training rows, for the risk of III" in page


@pytest.mark.quick_every(2)
@pytest.mark.parametrize("name", ["competing", "grouped"])
def test_competing_risks_are_not_passed_off_as_kaplan_meiers(few_resamples, name):
    page = text_of(fitted(name).report(cohort(1, 200)))
    assert "Aalen-Johansen curves" in page and "Kaplan" not in page
    assert "multiplies the subdistribution hazard" in page and "the competing event: status is 2" in page
    assert "Risk by 1 year " in page and "Risk by 3 years" in page
