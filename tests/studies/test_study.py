"""Each figure of a study, against a calculation that shares nothing with it. The data are simulated."""

import json
from functools import cache

import msgspec
import numpy as np
import pandas as pd
import patsy
import pytest
import statsmodels.api as sm
from sklearn.metrics import roc_auc_score
from sksurv.nonparametric import kaplan_meier_estimator

import riskdsl
from riskdsl._bind.outcomes import TimeToEvent, YesNo
from riskdsl._ir.outcomes import Outcomes
from riskdsl._report import terminal
from riskdsl._report.study.summary import in_brief
from riskdsl._studies import sample_size

pytestmark = pytest.mark.usefixtures("few_resamples")
FEATURES = "\nrows where age >= 30\nfeature age: thresholds(45, 60)\nfeature smoker, frail, lactate\n"
CARD = f"risk score s\npredict y{FEATURES}scale auto\nuse at most 4 terms\ndecide risk >= 50%"
COX = f"risk score s\npredict y\ntime t\nhorizon 2{FEATURES}use at most 3 terms"
QUICK = {"bootstrap": 4, "threads": 1}


@cache
def people(seed=0, rows=600):
    random = np.random.default_rng(seed)
    frame = pd.DataFrame({"age": random.integers(25, 80, rows), "smoker": random.integers(0, 2, rows)})
    frame["frail"] = 1 * (random.random(rows) < frame.age / 100)
    frame["lactate"] = np.where(random.random(rows) < 0.1, np.nan, random.integers(1, 5, rows))
    linear = (frame.age - 55) / 15 + frame.smoker + frame.frail - 1.5
    frame["y"] = np.where(np.arange(rows) % 50, random.logistic(size=rows) < linear, np.nan)
    return frame.assign(
        t=random.exponential(2, rows), site=random.choice([*"ABC"], rows), sex=random.choice(["F", "M"], rows)
    )


def kept(frame):
    return frame[(frame.age >= 30) & frame.y.notna()].reset_index(drop=True)


@cache
def fitted(text):
    return riskdsl.compile(text, people()).fit(threads=1)


@cache
def card_study():
    return riskdsl.compile(CARD, people()).study(people(1), by="sex", group="site", **QUICK)


@cache
def cox_study():
    return riskdsl.compile(COX, people()).study(folds=2, **QUICK)


def columns_of(lines, rows, text):
    names = [each["name"] for each in fitted(text).terms]
    by_label = {name.replace(">=", "≥"): rows.eval(name) * 1.0 for name in names}
    return pd.DataFrame({each["label"]: by_label[each["label"]] for each in lines})


def test_the_rows_left_out_and_the_table_of_variables():
    study, frame, rows = card_study(), people(), kept(people())
    sample = study["samples"]["training"]
    assert [(each["text"], each["rows"]) for each in sample["left_out"]] == [
        ("rows where age >= 30", (frame.age < 30).sum()),
        ("predict y", frame.y[frame.age >= 30].isna().sum()),
    ]
    assert (sample["rows_in_file"], sample["rows"], sample["events"]) == (len(frame), len(rows), rows.y.sum())
    parts = {"all": rows, "no event": rows[rows.y == 0], "event": rows[rows.y == 1], "test": kept(people(1))}
    variables = {each["name"]: each["summaries"] for each in study["variables"]["rows"]}
    assert study["variables"]["columns"] == {name: len(part) for name, part in parts.items()}
    for name, part in parts.items():
        assert variables["smoker"][name]["counts"] == {"no": (part.smoker == 0).sum(), "yes": part.smoker.sum()}
        for amount in ("age", "lactate"):
            found, known = variables[amount][name], part[amount].dropna()
            quartiles = np.quantile(known, [0.25, 0.5, 0.75], method="averaged_inverted_cdf")
            assert [found["missing"], found["mean"], found["sd"], *found["quartiles"]] == pytest.approx(
                [len(part) - len(known), known.mean(), known.std(), *quartiles]
            )


def test_the_sample_sizes_are_those_of_the_examples_in_pmsampsize():
    def rounded(criteria):
        return np.ceil(list(criteria.values())).tolist()

    def outcomes(rate, time=None):
        return Outcomes(np.array([0.0, 1.0]), np.array([1 - rate, rate]), time and np.full(2, time))

    assert rounded(sample_size.for_risks(24, 0.288, *YesNo("y").without_predictors(outcomes(0.174)))) == [623, 662, 221]
    by_two = TimeToEvent("y", "t", None, None, (2.0,), (0.0,)).without_predictors(outcomes(0.065 * 2.07, 2.07))
    assert rounded(sample_size.for_risks(30, 0.051, *by_two))[:2] == [5143, 1039]
    # On 38 rows, the mean is known to t(12) √(0.6² * 0.8 / 38) = 0.1897, which is just within a tenth of 1.9.
    assert rounded(sample_size.for_amounts(25, 0.2, 1.9, 0.6**2)) == [918, 401, 259, 38]


def test_the_sample_size_rests_on_the_corrected_r_squared():
    study, rows = card_study(), kept(people())
    risk, rate = fitted(CARD).predict(rows).risk, rows.y.mean()
    gain = np.log(np.where(rows.y, risk / rate, (1 - risk) / (1 - rate))).mean()
    r_squared = (1 - np.exp(-2 * gain)) * min(study["corrected"]["metrics"]["calibration_slope"], 1)
    size, candidates = study["sample_size"], len(riskdsl.compile(CARD, people()).terms)
    assert (size["parameters"], size["r_squared"]) == (candidates, pytest.approx(r_squared))
    assert size["criteria"]["shrinkage"] == np.ceil(candidates / (-0.1 * np.log(1 - r_squared / 0.9)))
    assert size["events_per_parameter"] == pytest.approx(rows.y.sum() / candidates)


def test_each_line_has_the_odds_ratio_of_a_logistic_regression():
    lines, rows = card_study()["lines"], kept(people())
    x = columns_of(lines, rows, CARD)
    peer = sm.Logit(rows.y, sm.add_constant(x)).fit(disp=0)
    for line in lines:
        name = line["label"]
        assert (line["count"], line["event_rate"]) == pytest.approx((x[name].sum(), rows.y[x[name] == 1].mean()))
        expected = np.exp([peer.params[name], *peer.conf_int().loc[name]])
        assert [line["ratio"], *line["interval"]] == pytest.approx(expected, rel=1e-4)
        assert line["card_ratio"] == pytest.approx(np.exp(line["points"] / fitted(CARD).scale))


def test_each_line_has_the_hazard_ratio_of_a_cox_regression():
    lines, rows = cox_study()["lines"], kept(people())
    peer = sm.PHReg(rows.t, columns_of(lines, rows, COX), rows.y, ties="breslow").fit()
    found = np.array([[each["ratio"], *each["interval"]] for each in lines])
    assert found == pytest.approx(np.exp(np.column_stack([peer.params, peer.conf_int()])), rel=1e-4)


def test_a_scorecards_bins_are_set_against_the_commonest():
    text = "risk score s\npredict y\nfeature age: bins(35, 50)\nuse age\nscale 600 at odds 50, double every 20"
    rows = people().dropna(subset="y")
    rates = rows.y.groupby(np.digitize(rows.age, [35, 50])).mean()
    lines = riskdsl.compile(text, rows).study(bootstrap=1, folds=2, threads=1)["lines"]
    assert [each["is_reference"] for each in lines] == [False, False, True]
    assert [each["ratio"] for each in lines] == pytest.approx(rates / (1 - rates) * (1 - rates[2]) / rates[2], rel=1e-4)


def test_information_values_and_correlations():
    features, rows = {each["name"]: each for each in card_study()["features"]}, kept(people())
    shares = pd.crosstab(rows.smoker, rows.y, normalize="columns")
    assert features["smoker"]["information_value"] == pytest.approx(
        (shares[1] - shares[0]) @ np.log(shares[1] / shares[0])
    )
    of_age = sum(each["points"] * rows.eval(each["name"]) for each in fitted(CARD).terms if each["feature"] == "age")
    assert features["frail"]["correlations"]["age"] == pytest.approx(of_age.corr(rows.frail))


def spline_curve(fit, rows, risks):
    """Any basis of the natural cubic splines on Harrell's knots gives the same curve."""
    linear, logit = sm.families.links.Logit()(fit.predict(rows).risk), sm.families.links.Logit()(risks)
    low, *inner, high = np.unique(np.quantile(linear, [0.05, 0.35, 0.65, 0.95], method="inverted_cdf"))

    def basis(x):
        return patsy.cr(np.asarray(x), knots=inner, lower_bound=low, upper_bound=high)

    return sm.GLM(rows.y, basis(linear), sm.families.Binomial()).fit().predict(basis(logit))


def test_the_calibration_curve_is_a_regression_on_a_spline():
    curve, rows = card_study()["calibration_curves"]["test"], kept(people(1))
    points, risk = pd.DataFrame(curve["points"]), fitted(CARD).predict(rows).risk
    assert points.observed.to_numpy() == pytest.approx(spline_curve(fitted(CARD), rows, points.predicted), abs=1e-5)
    assert curve["mean_error"] == pytest.approx(np.abs(spline_curve(fitted(CARD), rows, risk) - risk).mean(), abs=1e-5)
    assert ((points.low < points.observed) & (points.observed < points.high)).all()
    assert sum(each["weight"] for each in curve["histogram"]) == len(rows)


def test_the_corrected_figures_and_the_spread_equal_a_plain_loop():
    study, rows, random = card_study(), kept(people()), np.random.default_rng(0)
    points, own = pd.DataFrame(study["calibration_curves"]["training"]["points"]), fitted(CARD).predict(rows)
    said, gaps, curve_gaps = [], [], []
    for _ in range(QUICK["bootstrap"]):
        drawn = rows.iloc[random.integers(len(rows), size=len(rows))]
        fit = riskdsl.compile(CARD, drawn).fit(threads=1)
        said.append(fit.predict(rows))
        gaps.append(roc_auc_score(drawn.y, fit.predict(drawn).risk) - roc_auc_score(rows.y, said[-1].risk))
        curve_gaps.append(spline_curve(fit, drawn, points.predicted) - spline_curve(fit, rows, points.predicted))
    apparent, corrected = (
        [study[key]["metrics"]["auc"], *study[key]["intervals"]["auc"]] for key in ("apparent", "corrected")
    )
    assert corrected == pytest.approx(apparent - np.mean(gaps))
    assert points.corrected.to_numpy() == pytest.approx(points.observed - np.mean(curve_gaps, axis=0), abs=1e-5)
    by_row = pd.DataFrame(np.percentile([each.risk for each in said], [2.5, 50, 97.5], axis=0).T)
    by_row[3] = np.mean([each.decision != own.decision for each in said], axis=0)
    spread = pd.DataFrame(study["validation"]["spread"])[["low", "median", "high", "changed"]]
    assert spread.to_numpy() == pytest.approx(by_row.groupby(own.score).mean().to_numpy(), abs=1e-6)


def left_out_in_turn(rows):
    fits = {site: riskdsl.compile(CARD, rows[rows.site != site]).fit(threads=1) for site in "ABC"}
    return pd.concat(fits[site].predict(part).risk for site, part in rows.groupby("site")).sort_index()


def test_each_centre_is_judged_by_the_model_that_did_not_see_it():
    by_sex, by_site = card_study()["forests"]
    assert [(each["column"], each["basis"]) for each in (by_sex, by_site)] == [("sex", "test"), ("site", "left out")]
    rows, test = kept(people()), kept(people(1))
    for forest, frame in (
        (by_site, rows.assign(risk=left_out_in_turn(rows))),
        (by_sex, test.assign(risk=fitted(CARD).predict(test).risk)),
    ):
        parts = [*(part for _, part in frame.groupby(forest["column"])), frame]
        for group, part in zip([*forest["groups"], forest["overall"]], parts, strict=True):
            slope = sm.Logit(part.y, sm.add_constant(sm.families.links.Logit()(part.risk))).fit(disp=0).params.iloc[1]
            found = [group["metrics"][name] for name in ("auc", "observed_expected", "calibration_slope")]
            expected = [roc_auc_score(part.y, part.risk), part.y.sum() / part.risk.sum(), slope]
            assert (group["events"], found) == (part.y.sum(), pytest.approx(expected, rel=1e-5))


def test_clusters_within_centres_count_once_in_a_centres_interval():
    rows = kept(people()).assign(person=lambda frame: frame.index)
    once, stacked = (
        riskdsl.compile(f"{CARD}\ncluster person", frame).cv(3, group="site", threads=1)["groups"][0]
        for frame in (rows, pd.concat([rows] * 4))
    )
    assert stacked["events"] == 4 * once["events"]
    assert stacked["intervals"]["auc"] == pytest.approx(once["intervals"]["auc"], abs=0.02)
    with pytest.raises(riskdsl.RiskError, match="different values of `site`"):
        riskdsl.compile(f"{CARD}\ncluster sex", rows).cv(3, group="site")


def test_cv_writes_each_rows_out_of_fold_prediction(cli, tmp_path):
    people().to_csv(tmp_path / "people.csv", index=False)
    (tmp_path / "m.risk").write_text(f'{CARD}\ndata "people.csv"')
    arguments = ("cv", "m.risk", "--folds", 3, "--group", "site", "--threads", 1)
    assert "did not see it" in cli(*arguments, "--keep", "site", "-o", "out.csv").stdout
    written, rows = pd.read_csv(tmp_path / "out.csv"), kept(people())
    assert people().iloc[written.row - 1].reset_index(drop=True).equals(rows)
    assert (written.site.equals(rows.site), (written.outcome == rows.y).all()) == (True, True)
    assert written.risk.to_numpy() == pytest.approx(left_out_in_turn(rows))
    assert "[unwritable]" in cli(*arguments, "-o", "people.csv", status=1).stderr


def test_the_decision_curve_is_on_the_test_rows():
    decision, rows = card_study()["decision"], kept(people(1))
    risk = fitted(CARD).predict(rows).risk
    assert (decision["basis"], card_study()["headline"]["basis"], len(decision["curve"])) == ("test", "test", 50)
    for each in decision["curve"][:-1]:
        gain = rows.y - (1 - rows.y) * each["threshold"] / (1 - each["threshold"])
        assert (each["model"], each["treat_all"]) == pytest.approx(
            ((gain * (risk >= each["threshold"])).mean(), gain.mean())
        )


def test_numbers_at_risk_and_the_median_follow_up():
    study, rows = cox_study(), kept(people())
    survival, score = study["survival"], fitted(COX).predict(rows).score
    at_risk = np.array([each["at_risk"] for each in survival["curves"]])
    assert at_risk.sum(axis=0).tolist() == [(rows.t >= time).sum() for time in survival["at_risk_times"]]
    lowest = rows.t[score <= np.sort(score)[int(at_risk[0, 0]) - 1]]
    assert at_risk[0].tolist() == [(lowest >= time).sum() for time in survival["at_risk_times"]]
    times, followed = kaplan_meier_estimator(rows.y == 0, rows.t)
    median = times[followed <= 0.5][0]
    assert study["samples"]["training"]["follow_up"] == pytest.approx({"total": rows.t.sum(), "median": median})


def test_test_rows_that_were_trained_on_carry_no_headline():
    study = riskdsl.compile(CARD, people()).study(people(), bootstrap=1, folds=2, threads=1)
    assert study["headline"]["basis"] == "bootstrap"
    assert "test-overlap" in [each["code"] for each in study["warnings"]]


def test_noise_and_drift_are_warned_of():
    noise = pd.DataFrame(np.random.default_rng(0).integers(0, 2, (80, 13))).add_prefix("x")
    program = riskdsl.compile("risk score s\npredict x0\nfeatures all\nscale auto\nuse at most 3 terms", noise)
    study = program.study(noise.assign(**dict.fromkeys(noise.columns[1:], 1)), folds=2, **QUICK)
    assert {"few-events", "overfitted", "drifted"} <= {each["code"] for each in study["warnings"]}


@pytest.mark.slow
def test_resamples_go_without_slow_proofs_unless_time_is_given(monkeypatch):
    monkeypatch.setattr("riskdsl._studies.validation._FEW_SETS", 1)
    program = riskdsl.compile(CARD, people())
    quick, whole = (program.study(folds=2, **QUICK, time_limit=limit) for limit in (None, 60))
    assert ["unproved-resamples" in str(each["warnings"]) for each in (quick, whole)] == [True, False]
    assert quick["validation"]["cards"] == whole["validation"]["cards"]
    assert whole["validation"] == program.validate(**QUICK, time_limit=60)
    assert "unproved-resamples" in str(program.validate(**QUICK)["warnings"])


def test_a_corrected_rate_is_never_negative():
    rows = pd.DataFrame({"x": np.arange(200) % 10, "y": np.random.default_rng(1).random(200) < 0.4})
    text = "risk score s\npredict y\nfeature x: categories\nscale auto\nuse at most 2 terms\ndecide risk >= 65%"
    tpr = riskdsl.compile(text, rows).validate(8, threads=1)["metrics"]["tpr"]
    assert tpr["apparent"] - tpr["optimism"] < 0 == tpr["corrected"]


PARTS = {"lines", "sample_size", "validation", "decision", "survival"}


@pytest.mark.quick_every(3)
@pytest.mark.parametrize(
    ("text", "absent"),
    [
        (f"decision rule r\npredict y{FEATURES}use at most 2 terms", {"sample_size", "survival"}),
        ("gam g\npredict y\nfeature age, smoker\nlearn least_squares", {"lines", "survival"}),
        ("gam g\npredict y\ntime t\nhorizon 1\nfeature age, smoker\nlearn least_squares", {"lines"}),
        ("gam g\npredict t\nfeature age, smoker\nlearn least_squares", {"lines", "decision", "survival"}),
        ("gam g\npredict y\nexposure t\nlink log\nfeature age\nlearn least_squares", PARTS - {"validation"}),
    ],
    ids=["rule", "gam", "survival gam", "amount", "counts"],
)
def test_a_part_without_meaning_is_left_out(text, absent):
    study = riskdsl.compile(text, people()).study(people(1), bootstrap=1, folds=2, threads=1)
    assert PARTS - set(study) == absent
    assert msgspec.convert(study, riskdsl.results.Study) == study
    assert "on the test rows" in terminal.render(in_brief(riskdsl.compile(text, people())._outcome, study))


def test_a_published_card_is_judged_as_it_stands():
    text = "risk score s\npredict y\nfeature smoker, frail\npoints 1\nrisks 0: 10%, 1: 30%, 2: 60%"
    study, rows = riskdsl.compile(text, people()).study(group="site"), people().dropna(subset="y")
    assert study["headline"]["metrics"]["auc"] == pytest.approx(roc_auc_score(rows.y, rows.smoker + rows.frail))
    assert [each["events"] for each in study["forests"][0]["groups"]] == rows.y.groupby(rows.site).sum().tolist()
    assert (PARTS & set(study), study["headline"]["basis"]) == ({"lines", "decision"}, "training")


def test_the_command_writes_the_page_the_fit_and_the_numbers(cli, tmp_path):
    people().to_csv(tmp_path / "people.csv", index=False)
    (tmp_path / "m.risk").write_text(f'{COX}\ndata "people.csv"')
    quick = ("--bootstrap", QUICK["bootstrap"], "--folds", 2, "--threads", 1)
    printed = json.loads(cli("study", "m.risk", *quick, "--json", "--save", "fit.json", "-o", "study.html").stdout)
    assert printed["corrected"] == cox_study()["corrected"]
    assert msgspec.convert(printed, riskdsl.results.Study) == printed
    assert f"{printed['corrected']['metrics']['c_index']:.3f}" in (tmp_path / "study.html").read_text(encoding="utf-8")
    assert riskdsl.load(tmp_path / "fit.json").terms == fitted(COX).terms
    cli("study", "m.risk", status=2)
    assert "[unwritable]" in cli("study", "m.risk", "-o", "people.csv", status=1).stderr


def test_progress_counts_the_fits_and_can_cancel():
    told = []
    with pytest.raises(riskdsl.RiskError, match="cancelled"):
        riskdsl.compile(CARD, people()).study(**QUICK, progress=lambda now: told.append(now) or now.done != 2)
    assert [(each.done, each.total) for each in told if each.total] == [(0, 4), (1, 4), (2, 4)]
