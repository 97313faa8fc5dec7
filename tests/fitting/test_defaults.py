"""What a model leaves unsaid: missing values, the decision, weights and training rows. The data are simulated."""

import io

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from exported import assert_as_predicted, database, python_rows
from support import errors, points

import riskdsl
from riskdsl.sklearn import RiskClassifier

pytestmark = pytest.mark.usefixtures("few_resamples")
CARD = "risk score s\npredict y\nfeature a, b: thresholds(max = 4)\nscale auto\nuse at most 3 terms\n"
SCALE = "scale 600 at odds 50, double every 20"


def people(rows=1500, seed=0):
    random = np.random.default_rng(seed)
    frame = pd.DataFrame({"g": random.integers(0, 2, rows), "b": random.normal(size=rows).round(1)})
    frame["a"] = (random.normal(size=rows) + 0.7 * frame.g).round(1)
    return frame.assign(y=1 * (random.logistic(size=rows) < 1.2 * frame.a + 0.8 * frame.b - 2.5))


def fitted(text, frame=None):
    return riskdsl.compile(text, people() if frame is None else frame).fit(threads=1)


@pytest.mark.parametrize("kind", ["thresholds", "number", "bins(-1, 0, 1)"])
def test_a_blank_scores_as_the_median_and_the_card_says_so(kind):
    fit = fitted(f"risk score s\npredict y\nfeature a: {kind}\nscale auto\nuse at most 3 terms")
    blank, median, lowest = fit.predict({"a": [None, people().a.quantile(0.5, interpolation="lower"), -3]})["score"]
    assert blank == pytest.approx(median)
    assert blank > lowest
    assert "missing (neutral)" in str(fit)


@pytest.mark.parametrize("head", [CARD, "gam g\npredict y\nfeature a, b\nlearn least_squares\n"])
def test_a_few_blanks_earn_nothing_however_they_fared(head):
    frame = people()
    frame.loc[:11, ["a", "y"]] = [np.nan, 1]
    fit = fitted(head, frame)
    low, blank, high = fit.predict({"a": [-0.5, None, 1], "b": [0] * 3})["risk"]
    assert low <= blank <= high
    assert "a is missing" not in [each["name"] for each in fit.terms]


def test_a_published_card_without_data_gives_a_blank_no_score():
    fit = riskdsl.compile("risk score s\npredict y\nfeature a: number\npoints 1 for a\nintercept -2").fit()
    frame = people(200).assign(a=lambda each: each.a.abs().mask(each.index < 7))
    said = fit.predict(frame)
    assert said.risk.isna().tolist() == frame.a.isna().tolist()
    assert "no score" in str(fit)
    result = fit.evaluate(frame)
    assert (result["rows"], result["unscored_rows"]) == (193, 7)
    columns = {"a": [None, 1.5]}
    assert_as_predicted(fit, columns, python_rows(fit.export("python"), columns))
    with database("sqlite") as opened:
        assert_as_predicted(fit, columns, opened.run(fit.export("sql", keep=["id"]), columns))


@pytest.mark.parametrize(
    "model",
    [
        CARD,
        f"risk score s\npredict y\nfeature a, b: bins(max = 4)\n{SCALE}\n",
        "gam g\npredict y\nfeature a, b\nlearn least_squares\n",
    ],
    ids=["card", "scorecard", "gam"],
)
def test_fair_judges_the_bands_and_leaves_the_risks_right(model):
    frame, limit = people(), "fair negative_rate across g ratio 85%"
    fit = fitted(f'{model}bands "approve" < 25%, "decline"\n{limit}')
    said = fit.predict(frame)
    approved = (said.band == "approve").groupby(frame.g).mean()
    assert approved.min() / approved.max() == pytest.approx(fit.to_dict()["constraints"][-1]["value"])
    assert 0.85 <= approved.min() / approved.max() < 1
    assert said.risk.mean() == pytest.approx(frame.y.mean(), abs=0.003)


def test_a_scorecard_under_a_limit_on_rates_is_not_searched_for_a_minute():
    text = f"risk score s\npredict y\nfeature a, b: bins(max = 4)\n{SCALE}\n"
    free, fair = (riskdsl.compile(text + more, people()) for more in ("", "fair positive_rate across g ratio 80%"))
    assert [program._compiled.lowered.problem.has_many_lines for program in (free, fair)] == [False, True]


def test_with_three_bands_a_limit_needs_one_of_their_edges():
    bands = 'bands "decline" score < 500, "refer" score < 560, "approve"'
    text = f"risk score s\npredict y\nfeature a: bins(0, 1)\n{SCALE}\n{bands}\nrequire fpr <= 50%\n"
    (error,) = errors(text, people())
    assert all(f"`decide score < {edge}`" in error.hint for edge in (500, 560))
    said = fitted(text + "decide score < 500").predict(people())
    assert (said.decision == (said.band == "decline")).all()


def test_fair_alone_is_judged_at_the_event_rate():
    frame = people()
    share = fitted(CARD + "fair negative_rate across g ratio 85%").predict(frame).decision.mean()
    assert frame.y.mean() <= share <= 1.5 * frame.y.mean()


def test_a_decision_that_nobody_asked_for_is_not_reported():
    fit = fitted(CARD)
    result = fit.evaluate(people(seed=1))
    assert (result["metrics"]["tpr"], fit.to_dict()["errors"]) == (None, None)
    assert result["metrics"]["auc"] > 0.7
    assert not any(each["is_decision"] or each["risk"] == 0.5 for each in result["cutoffs"])
    assert "decision" in fit.predict(people())


def test_the_classifier_takes_bad_for_the_event_and_warns_of_notes():
    frame = people()
    y = pd.Series(np.where(frame.y | (frame.index % 2), "bad", "good"), name="loan")
    model = RiskClassifier(f"risk score s\nfeature a: bins(0, 1)\n{SCALE}").fit(frame[["a"]], y)
    score = model.fit_.predict(frame).score
    assert score[y == "bad"].mean() < score[y == "good"].mean()
    assert "loan is “bad”" in str(model.fit_)
    with pytest.warns(UserWarning, match="a is missing"):
        model.predict(pd.DataFrame({"a": [np.nan]}))


@pytest.mark.parametrize(("family", "peer"), [("poisson", sm.families.Poisson), ("gamma", sm.families.Gamma)])
def test_the_weights_of_amounts_are_prior_weights(family, peer):
    random = np.random.default_rng(0)
    size = random.uniform(100, 900, 600) if family == "poisson" else random.integers(8, 25, 600)
    frame = pd.DataFrame({"x": random.integers(0, 2, 600), "w": size})
    mean = np.exp(-2 + 0.2 * frame.x)
    frame["y"] = random.poisson(size * mean) / size if family == "poisson" else random.gamma(size, mean / size)
    fit = fitted(f"gam g\npredict y\nweight w\nfamily {family}\nfeature x\nlearn least_squares", frame)
    lines = pd.read_csv(io.StringIO(fit.export("tariff"))).dropna(subset="low")
    glm = sm.GLM(frame.y, sm.add_constant(frame.x), peer(sm.families.links.Log()), var_weights=frame.w).fit()
    found = np.sort(np.abs(np.log(lines.iloc[-1][["low", "relativity", "high"]].astype(float))))
    assert found == pytest.approx([glm.conf_int()[0]["x"], glm.params["x"], glm.conf_int()[1]["x"]], abs=1e-3)


def test_a_difference_has_no_interval_on_the_training_rows(tmp_path):
    people().to_csv(tmp_path / "people.csv", index=False)
    large, small = fitted(CARD, tmp_path / "people.csv"), fitted(CARD.replace("3 terms", "1 term"))
    for rows, seen in ((tmp_path / "people.csv", 1500), (people()[::-1], 1500), (people(seed=1), None)):
        result = large.evaluate(rows, against=small)
        assert result.get("training_rows") == seen
        assert (result["against"]["intervals"]["auc"] is None) == bool(seen)


def test_an_exported_card_knows_the_table_that_chose_it():
    text = fitted(CARD).export("risk")
    same, other = (riskdsl.compile(text, people(seed=seed)) for seed in (0, 1))
    assert [each["code"] for each in same.cv(2, threads=1)["warnings"]] == ["training-rows"]
    assert "warnings" not in other.cv(2, threads=1)
    study = same.study(bootstrap=2, threads=1)
    assert (study["headline"]["basis"], "corrected" in study) == ("training", False)


@pytest.mark.slow
def test_rileys_size_counts_the_copies_of_a_person_once():
    stacked = pd.concat([people(300).reset_index(names="id").assign(w=0.2)] * 5)
    study = riskdsl.compile(CARD + "cluster id\nweight w", stacked).study(bootstrap=2, folds=2, threads=1)
    assert study["sample_size"]["rows"] == pytest.approx(300)


@pytest.mark.parametrize("outcome", ["y\ntime t\nhorizon 1", "grade: ordered(0, 1, 2)"])
def test_wrong_points_are_no_lack_of_proportionality(outcome):
    random = np.random.default_rng(0)
    frame = pd.DataFrame(random.integers(0, 2, (4000, 2)), columns=["a", "b"])
    linear = 2.0 * frame.a + 0.3 * frame.b
    frame["t"], frame["y"] = random.exponential(np.exp(-linear)), 1
    frame["grade"] = np.digitize(linear + random.logistic(size=4000), [-1, 2.5])
    fit = fitted(f"risk score s\npredict {outcome}\nfeature a, b\npoints 1 for a\npoints 3 for b", frame)
    assert "not-proportional" not in [each.code for each in fit.diagnostics]


def test_a_shrunk_graded_card_can_be_written_out_and_fitted_again():
    frame = people(400).assign(grade=lambda each: each.y + (each.a > 0.5))
    fit = fitted(CARD.replace("y", "grade: ordered(0, 1, 2)").replace("auto", "auto(shrink = true)"), frame)
    again = fitted(fit.export("risk"), frame)
    assert points(again) == points(fit)
    assert again.predict(frame).risk.to_numpy() == pytest.approx(fit.predict(frame).risk, abs=1e-6)


def test_markdown_escapes_the_names_of_grades_and_of_time():
    frame = people(300).assign(grade=lambda each: np.array(["a", "<b>", "*c*"])[each.y + (each.a > 0.5)], t=1.0)
    graded = fitted(CARD.replace("y", 'grade: ordered("a", "<b>", "*c*")'), frame)
    timed = fitted(CARD + 'time t + abs(b)\nhorizon 2\nlabel time "<b>*c*"', frame)
    assert not any(text in fit.export("markdown") for fit in (graded, timed) for text in ("<b>", "*c*"))
