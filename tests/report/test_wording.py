"""What the printed card, the form and the report say. The data are simulated."""

import io
import re

import numpy as np
import pandas as pd
import pytest
from cohorts import COHORT, DIED, HEAD, SIZE, fit_of, fitted

import riskdsl


@pytest.mark.parametrize("kind", ["thresholds(5)", "bins(5)", "bins(max = 2)"])
def test_the_line_for_a_filled_value_has_the_points_that_predict_gives(kind):
    fit = fit_of(f'{HEAD}feature urea: {kind}\nfill 9 for urea\nlabel urea "Urea"{SIZE}')
    blank, low = fit.predict(pd.DataFrame({"urea": [np.nan, 2]})).score
    assert blank > low
    assert re.search(rf"\n +missing +{blank:g} point", str(fit)) and "A missing Urea is taken as 9" in str(fit)
    assert pd.read_csv(io.StringIO(fit.export("scorecard"))).set_index("bin").points["missing"] == blank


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


def test_levels_that_are_ranges_are_listed():
    data = {"size": ["<=20", "20-50", ">50"] * 4, "y": [0, 1, 1, 0, 0, 1] * 2}
    card = fitted('risk score s\npredict y\nfeature size: ordered("<=20", "20-50", ">50")\npoints 1', data).report()
    assert all(f"<span>{level}</span>" in card for level in ("&lt;=20", "20-50", "&gt;50"))
    assert "≥ &gt;50" not in card


def test_steps_that_add_up_beyond_the_range_are_explained():
    assert "Those of age add up" in str(fit_of(f"{HEAD}feature age: thresholds(50, 60, 70)\npoints 0..2{SIZE}"))
    assert "add up" not in str(fit_of(f"{HEAD}feature age: thresholds(60)\npoints 0..2{SIZE}"))


def test_each_strip_of_the_risk_table_has_its_headings_and_the_decision_its_risk():
    fit = fit_of(f"{HEAD}feature decade = round(age / 5): number\npoints 1\nscale auto\ndecide risk >= 50%")
    form, said = fit.export("form"), fit.predict(COHORT)
    strips = re.findall(r"<table>\n(.*)", form.split('<div class="risks"')[1])
    assert len(strips) > 1 and all(re.findall('"col">(.*?)<', each) == ["Score", "Risk"] for each in strips)
    assert f"a risk of {said.risk[said.decision == 1].min():.1%} or more" in form


@pytest.mark.parametrize(("test", "risk"), [(">=", "50.0%"), (">", "73.1%")])
def test_the_risk_at_the_decision_is_that_of_a_score_that_is_predicted_yes(test, risk):
    # With a `number` on the card, the cut is not moved to a whole score.
    text = f"{HEAD}feature decade = round(age / 10) - 7: number\npoints 1\nintercept 0\ndecide risk {test} 50%"
    assert f"a risk of {risk} or more" in fit_of(text).export("form")


@pytest.mark.parametrize(("outcome", "has_cal"), [('status == "dead"', True), ("urea", False)])
def test_a_report_speaks_of_cals_interval_only_where_it_has_one(few_resamples, outcome, has_cal):
    page = fit_of(f"gam g\npredict {outcome}\nfeature age: number\nlearn least_squares").report(COHORT)
    assert ("Noise can only raise CAL" in page) == has_cal


def test_a_count_reads_in_whole_numbers_and_a_measurement_does_not():
    data = pd.DataFrame({"falls": [0, 1, 2, 3, 7, 9] * 2, "y": [0, 1] * 6})
    text = "risk score s\npredict y\nfeature falls: bins(1, 2, 6)\npoints 0, 1, 2, 3 across falls"
    assert re.search(r" 0 +0 points.*\n +1 +1 point\n +2 to 5 +2 points", str(fitted(text, data)))
    assert "1 to under 2" in str(fitted(text, data.assign(falls=data.falls * 1.5)))


def test_the_edge_of_a_band_is_rounded_and_a_footnote_has_its_digits():
    text = 'risk score s\nfeature x: number\npoints 1\nintercept -3\nbands "low" < 35%, "high"'
    card = str(riskdsl.compile(text).fit())
    assert "if SCORE ≥ 2.39\n" in card and f"high starts at {3 + np.log(35 / 65):.9g}" in card


def test_a_condition_reads_as_words():
    assert "the risk that status is “dead”" in str(fit_of(f"{HEAD}feature age{SIZE}"))
