"""What a newcomer meets on the way from a table to a printed card. The cohort is simulated."""

import io
import re

import numpy as np
import pandas as pd
import pytest
from support import errors

import riskdsl

RANDOM = np.random.default_rng(0)
AGE, UREA = RANDOM.integers(30, 90, 600), RANDOM.uniform(2, 14, 600).round(1)
DIED = RANDOM.logistic(size=600) < (AGE - 70) / 8 + 2 * (UREA > 5)
COHORT = pd.DataFrame(
    {
        "age": AGE,
        "urea": np.where(np.arange(600) % 4, UREA, np.nan),
        "lactate": np.where(np.arange(600) % 10, np.nan, RANDOM.uniform(0, 4, 600).round(1)),
        "status": np.where(DIED, "dead", "alive"),
        "In hospital death": 1 * DIED,
    }
)
HEAD = 'risk score s\npredict status == "dead"\n'
SIZE = "\nscale auto\nuse at most 3 terms\n"


def fit_of(text):
    return riskdsl.compile(text, COHORT).fit()


@pytest.mark.parametrize("kind", ["thresholds(5)", "bins(5)", "bins(max = 2)"])
def test_the_line_for_a_filled_value_has_the_points_that_predict_gives(kind):
    fit = fit_of(f'{HEAD}feature urea: {kind}\nfill 9 for urea\nlabel urea "Urea"{SIZE}')
    blank, low = fit.predict(pd.DataFrame({"urea": [np.nan, 2]})).score
    assert blank > low
    assert re.search(rf"\n +missing +{blank:g} point", str(fit)) and "A missing Urea is taken as 9" in str(fit)
    assert pd.read_csv(io.StringIO(fit.export("scorecard"))).set_index("bin").points["missing"] == blank


@pytest.mark.parametrize("header", ["risk score s\nscale auto\nuse at most 3 terms", "gam g"])
def test_drift_counts_a_filled_value_as_missing(header):
    fit = fit_of(f'{header}\npredict status == "dead"\nfeature urea\nfill median for urea')
    found = fit.drift(COHORT.assign(urea=np.where(np.arange(600) % 2, UREA, np.nan)))["features"]["urea"]
    assert (found["training_missing"], found["missing"]) == pytest.approx((0.25, 0.5))


@pytest.mark.parametrize(
    "outcome",
    [
        'label status == "dead" "death"\npredict status == "dead"',
        'predict `In hospital death`\nlabel `In hospital death` "death"',
        'let event = status != "alive"\npredict event\nlabel event "death"',
    ],
)
def test_a_label_names_the_outcome(outcome):
    text = f"risk score s\n{outcome}\nfeature age{SIZE}\ndecide risk >= 50%"
    fit = fit_of(text)
    assert "the risk of death" in str(fit) and "Decision: death?" in fit.export("form")
    assert fit.to_dict()["loss"] == fit_of(f"{HEAD}feature age{SIZE}").to_dict()["loss"]


def test_a_labelled_outcome_may_be_given_apart_from_the_table():
    from riskdsl.sklearn import RiskClassifier

    text = f'{HEAD}label status == "dead" "death"\nfeature age{SIZE}'
    assert RiskClassifier(text).fit(COHORT[["age"]], DIED).fit_.outcome == "death"


def test_a_title_has_no_backticks():
    assert "the risk of In hospital death\n" in str(
        fit_of(f"risk score s\npredict `In hospital death`\nfeature age{SIZE}")
    )


def test_steps_that_add_up_beyond_the_range_are_explained():
    assert "Those of age add up" in str(fit_of(f"{HEAD}feature age: thresholds(50, 60, 70)\npoints 0..2{SIZE}"))
    assert "add up" not in str(fit_of(f"{HEAD}feature age: thresholds(60)\npoints 0..2{SIZE}"))


def test_each_strip_of_the_risk_table_has_its_headings_and_the_decision_its_risk():
    fit = fit_of(f"{HEAD}feature decade = round(age / 5): number\npoints 1\nscale auto\ndecide risk >= 50%")
    form, said = fit.export("form"), fit.predict(COHORT)
    strips = re.findall(r'<div class="risks">\n(.*)', form)
    assert len(strips) > 1 and all(each.startswith("<div><span>Score</span><span>Risk<") for each in strips)
    assert f"a risk of {said.risk[said.decision == 1].min():.1%} or more" in form


@pytest.mark.parametrize(
    ("lines", "hint"),
    [
        ("predict status == dead\nfeature age", 'double quotes: "dead"'),
        ("predict status == 3rd\nfeature age", 'backticks: "3rd"'),
        ("predict Weight (lb) < 100\nfeature age", "goes in backticks"),
        ('predict status == "dead"\nfeature age\nlabel "Weight (lb)" "Weight"', "not in quotes: `Weight (lb)`"),
        ('predict status == "dead"\nfeature age\nlabel status "death"', '`label status == "dead" "death"`'),
        ('predict age > 80\nfeature urea\nlabel age "old age"', "`let event = age > 80`"),
        ('predict status == "dead"\nfeature age\nfill median for urea', "take it out of this `fill`"),
    ],
)
def test_a_common_slip_gets_its_cure(lines, hint):
    (error,) = errors(f"risk score s\n{lines}{SIZE}", COHORT)
    assert hint in error.hint


def test_a_file_of_another_kind_gets_one_message(cli):
    COHORT.to_csv("cohort.csv", index=False)
    fit_of(f"{HEAD}feature age{SIZE}").save("fit.json")
    for name, hint in [("cohort.csv", "riskdsl init"), ("fit.json", "`.risk` file")]:
        said = cli("cv", name, status=1).output
        assert said.count("error[") == 1 and hint in said


def test_init_shows_what_it_wrote_and_fills_no_column_that_is_mostly_blank(cli, tmp_path):
    COHORT.drop(columns="In hospital death").to_csv("cohort.csv", index=False)
    said = cli("init", "cohort.csv", "--predict", "status", "-o", "m.risk").stderr
    assert (tmp_path / "m.risk").read_text() in said
    assert "Left out lactate: it is missing in 90" in said and "urea 25" in said and "fill median for urea\n" in said
    assert '"dead"' in cli("init", "cohort.csv", "--predict", "status == dead", status=1).output


@pytest.mark.parametrize(("features", "is_overfitted"), [("all except age, status", True), ("age", False)])
def test_cross_validation_says_when_risks_are_too_extreme(cli, tmp_path, features, is_overfitted):
    noise = pd.DataFrame(np.random.default_rng(1).integers(0, 2, (600, 20))).add_prefix("x")
    noise.assign(age=AGE, status=COHORT.status).to_csv("d.csv", index=False)
    (tmp_path / "m.risk").write_text(f'{HEAD}data "d.csv"\nfeature{"s" * is_overfitted} {features}{SIZE}')
    assert ("too extreme" in cli("cv", "m.risk").output) == is_overfitted


@pytest.mark.parametrize(("test", "risk"), [(">=", "50.0%"), (">", "73.1%")])
def test_the_risk_at_the_decision_is_that_of_a_score_that_is_predicted_yes(test, risk):
    # With a `number` on the card, the cut is not moved to a whole score.
    text = f"{HEAD}feature decade = round(age / 10) - 7: number\npoints 1\nintercept 0\ndecide risk {test} 50%"
    assert f"a risk of {risk} or more" in fit_of(text).export("form")


@pytest.mark.parametrize(("outcome", "has_cal"), [('status == "dead"', True), ("urea", False)])
def test_a_report_speaks_of_cals_interval_only_where_it_has_one(few_resamples, outcome, has_cal):
    page = fit_of(f"gam g\npredict {outcome}\nfeature age: number\nlearn least_squares").report(COHORT)
    assert ("Noise can only raise CAL" in page) == has_cal
