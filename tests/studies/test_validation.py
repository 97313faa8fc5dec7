"""Confidence, clusters, shrinking, the bootstrap, recalibration and comparisons. The data are simulated."""

import json
from functools import cache

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from scipy import stats
from sklearn.metrics import log_loss, roc_auc_score

import riskdsl

CARD = "risk score s\npredict y\nfeature a, b\nfeature flag\nuse at most 3 terms\n"


@cache
def people(seed=0, rows=1200, shift=0.0, slope=1.0):
    random = np.random.default_rng(seed)
    frame = pd.DataFrame({"a": random.integers(0, 8, rows), "b": random.integers(0, 8, rows)})
    frame = frame.assign(flag=random.integers(0, 2, rows), g=random.choice(["F", "M"], rows))
    linear = shift + slope * (0.5 * frame.a - 0.3 * frame.b + frame.flag - 1.2)
    return frame.assign(y=1 * (random.logistic(size=rows) < linear))


def fitted(statements, frame=None, **settings):
    return riskdsl.compile(statements, people() if frame is None else frame).fit(threads=1, **settings)


@pytest.mark.parametrize("header", ["risk score s", "decision rule r"])
def test_a_promise_is_tested_on_rows_that_did_not_choose_the_card(header):
    frame = people(rows=4000)
    source = CARD.replace("risk score s", header) + "require fpr <= 20% with confidence 95%\n"
    fit = fitted(source + "fair tpr across g within 15% with confidence 90%", frame)
    result, said = fit.to_dict(), fit.predict(frame).decision
    tested = frame.index.isin(np.random.default_rng(0).permutation(len(frame))[2000:])

    def ends(rows, level):
        return stats.binomtest(int(said[tested & rows].sum()), int((tested & rows).sum())).proportion_ci(level)

    rate, fair = result["constraints"][-2:]
    women, men = (ends((frame.y == 1) & (frame.g == each), 0.9) for each in "FM")
    assert rate["certified"] == pytest.approx(ends(frame.y == 0, 0.9).high)
    assert fair["certified"] == pytest.approx(max(women.high - men.low, men.high - women.low))
    assert rate["value"] < rate["certified"] + 0.05 < 0.25
    assert result["tested_rows"] == 2000
    assert "certified on 2,000 others" in " ".join(str(fit).split())


def test_a_promise_that_few_rows_cannot_support_gives_no_model(cli, tmp_path):
    people(rows=60).to_csv(tmp_path / "few.csv", index=False)
    (tmp_path / "m.risk").write_text(f'{CARD}data "few.csv"\nrequire fpr <= 5% with confidence 99%')
    with pytest.raises(riskdsl.NoModelError, match="rows would leave") as raised:
        riskdsl.compile_file(tmp_path / "m.risk").fit()
    assert raised.value.status == "unknown"
    assert raised.value.result["certifiable"][0]["limit"] > 0.05


@pytest.mark.parametrize(
    "statements",
    [
        "weight a + 1\nrequire fpr <= 20% with confidence 95%",
        "cluster a\nfair fpr across g within 20% with confidence 95%",
        "require fp <= 20 with confidence 95%",
        "require risk <= 90% with confidence 95%",
        "require fpr + fnr <= 90% with confidence 95%",
        "scale auto(shrink = true)\ndecide risk >= 50%\nrequire fpr <= 20%",
    ],
)
def test_what_voids_a_guarantee_is_refused(statements):
    assert "error" in [each.severity for each in riskdsl.check(CARD + statements)]


def test_the_optimism_equals_a_plain_loop():
    frame, source, random = people(rows=200), CARD + "scale auto", np.random.default_rng(3)
    gaps, cards, moves, risk = [], set(), [], fitted(source, frame).predict(frame).risk
    for _ in range(5):
        drawn = frame.iloc[random.integers(len(frame), size=len(frame))]
        fit = fitted(source, drawn)
        gaps.append(
            [[judge(rows.y, fit.predict(rows).risk) for rows in (drawn, frame)] for judge in (roc_auc_score, log_loss)]
        )
        cards.add(str(fit.terms))
        moves.append(np.abs(fit.predict(frame).risk - risk))
    result = riskdsl.compile(source, frame).validate(5, seed=3, threads=1)
    optimism = np.mean(gaps, axis=0) @ [1, -1]
    assert [result["metrics"][name]["optimism"] for name in ("auc", "log_loss")] == pytest.approx(optimism)
    assert result["metrics"]["auc"]["corrected"] == pytest.approx(roc_auc_score(frame.y, risk) - optimism[0])
    assert len(result["cards"]) == len(cards)
    assert result["instability"]["mean"] == pytest.approx(np.mean(moves), rel=1e-5)


@pytest.mark.slow
def test_copies_in_one_cluster_are_no_more_evidence():
    once = people(rows=300).assign(person=lambda frame: frame.index.map("p{}".format))
    stacked, fit = pd.concat([once] * 5, ignore_index=True), fitted(CARD + "cluster person", once)
    widths = [
        np.ptp(fit.evaluate(each)["intervals"]["auc"]) for each in (once, stacked, stacked.drop(columns="person"))
    ]
    assert widths[1] == pytest.approx(widths[0], rel=0.2)
    assert widths[2] == pytest.approx(widths[0] / 5**0.5, rel=0.25)
    folds = [
        riskdsl.compile(CARD + "cluster person", each).cv(3, threads=1)["metrics"]["auc"] for each in (once, stacked)
    ]
    assert folds[1] == pytest.approx(folds[0], abs=0.03)


def test_a_gam_does_not_learn_noise_from_a_clusters_other_rows():
    random = np.random.default_rng(0)
    person = pd.DataFrame({"id": range(150), "x": random.normal(size=150), "y": random.normal(size=150)})
    visits = pd.concat([person] * 6).assign(z=random.normal(size=900))
    alone, together = (fitted(f"gam g\npredict y\nfeature x, z\n{line}", visits) for line in ("", "cluster id"))
    assert together.shapes[0]["importance"] < alone.shapes[0]["importance"] / 2


def test_shrinking_keeps_the_points_and_tempers_the_risks():
    random = np.random.default_rng(1)
    frame = people(rows=150).assign(**{f"n{place}": random.integers(0, 2, 150) for place in range(12)})
    source = "risk score s\npredict y\nfeatures all: thresholds(max = 3)\nuse at most 4 terms\nscale auto"
    plain, shrunk = fitted(source, frame), fitted(source + "(shrink = true)", frame)
    factor = shrunk.to_dict()["shrinkage"]
    assert shrunk.terms == plain.terms
    assert 0.2 < factor < 0.9
    assert shrunk.scale == pytest.approx(plain.scale / factor)
    assert shrunk.predict(frame).risk.mean() == pytest.approx(frame.y.mean())


@pytest.mark.quick_every(4)
@pytest.mark.usefixtures("few_resamples")
@pytest.mark.parametrize(
    "source", [CARD + "require fpr <= 30%", "gam g\npredict y\nfeature a, b, flag\nlearn least_squares"]
)
@pytest.mark.parametrize("intercept_only", [False, True])
def test_recalibration_is_a_logistic_regression_on_the_old_log_odds(source, intercept_only, tmp_path):
    fit, abroad = fitted(source), people(1, shift=-1, slope=0.6)
    old = sm.families.links.Logit()(fit.predict(abroad).risk)
    design = np.ones((len(old), 1)) if intercept_only else sm.add_constant(old)
    peer = sm.GLM(abroad.y, design, sm.families.Binomial(), offset=old * intercept_only).fit()
    fit.recalibrate(abroad, intercept_only=intercept_only).save(tmp_path / "new.json")
    new = riskdsl.load(tmp_path / "new.json")
    assert new.predict(abroad).risk.to_numpy() == pytest.approx(peer.mu, abs=1e-8)
    assert (new.status, new.terms, new.to_dict()["bound"]) == ("recalibrated", fit.terms, None)
    assert not any(each["on_rows"] for each in new.to_dict()["constraints"])
    assert new.to_dict()["recalibrated_from"]["rows"] == 1200
    assert "Recalibrated" in new.report()
    if intercept_only:
        assert fit.evaluate(abroad)["metrics"]["calibration_intercept"] == pytest.approx(peer.params.iloc[0])


@pytest.mark.slow
def test_evaluate_gives_what_a_paper_needs(cli, tmp_path):
    fit, other, test = (
        fitted(CARD + "require fpr <= 30%"),
        fitted("risk score o\npredict y\nfeature b\npenalty 0.001"),
        people(1),
    )
    fit.save(tmp_path / "fit.json")
    other.save(tmp_path / "other.json")
    test.to_csv(tmp_path / "test.csv", index=False)
    call = ("evaluate", "fit.json", "test.csv", "--against", "other.json", "--by", "g", "--thresholds", "30%")
    result, said = json.loads(cli(*call, "--json").stdout), fit.predict(test)
    assert result["events"] == test.y.sum()
    assert result["metrics"]["observed_expected"] == pytest.approx(test.y.sum() / said.risk.sum())
    assert result["net_benefit"][0]["model"] == pytest.approx(((said.risk >= 0.3) * np.where(test.y, 1, -3 / 7)).mean())
    difference = roc_auc_score(test.y, said.risk) - roc_auc_score(test.y, other.predict(test).risk)
    low, high = result["against"]["intervals"]["auc"]
    assert 0 < low < result["against"]["differences"]["auc"] == pytest.approx(difference) != high
    wilson = stats.binomtest(int(said.decision[test.y == 0].sum()), int((test.y == 0).sum())).proportion_ci(
        method="wilson"
    )
    assert result["constraints"][-1]["interval"] == pytest.approx(list(wilson), abs=0.01)
    assert all(each["intervals"]["auc"][0] < each["metrics"]["auc"] for each in result["groups"])
    assert "95% interval" in cli(*call).stdout.split("The constraints")[1]
    assert "Recalibrated" in cli("recalibrate", "fit.json", "test.csv", "-o", "new.json").stdout
    (tmp_path / "m.risk").write_text(f'{CARD}data "test.csv"')
    assert "corrected" in cli("validate", "m.risk", "--bootstrap", 2, "--threads", 1).stdout


@pytest.mark.parametrize(
    ("statements", "kept"),
    [
        ("use at most 2 features", {"a", "b"}),
        ("use exactly 2 features\nuse g", {"a", "g"}),
        ("use at most 2 features\nuse flag if a", {"a", "flag"}),
        ("use at most 1 feature of a, b\nuse at least 3 features", {"a", "flag", "g"}),
    ],
)
def test_a_gam_keeps_the_features_that_matter_most_within_its_limits(statements, kept):
    fit = fitted(f"gam g\npredict y\nfeatures all\nlearn least_squares\n{statements}")
    assert {shape["name"] for shape in fit.shapes} == kept
    assert all(each["holds"] for each in fit.to_dict()["constraints"])


@pytest.mark.parametrize("decide", ["", "decide auto", "decide risk >= 35%"])
def test_a_fair_gam_keeps_its_limits_and_is_of_use(decide):
    frame = people(rows=3000)
    frame = frame.assign(g=np.where(frame.b + np.random.default_rng(0).normal(0, 2, len(frame)) > 3.5, "F", "M"))
    source = f"gam g\npredict y\nfeature a, b, flag\nmonotone increasing a\nlearn least_squares\n{decide}\n"

    def judged(fit):
        yes = fit.predict(frame.drop(columns="g")).decision
        return np.ptp(yes[frame.y == 0].groupby(frame.g).mean()), (yes != frame.y).mean(), yes[frame.y == 1].mean()

    free, fair = (
        judged(fitted(source + each, frame)) for each in ("", "fair fpr across g within 3%\nrequire tpr >= 70%")
    )
    assert fair[0] <= 0.03 < 0.1 < free[0]
    assert fair[1] < free[1] + 0.06
    assert fair[2] >= 0.7


def test_a_gam_can_promise_too_and_says_when_it_finds_nothing():
    source = "gam g\npredict y\nfeature a, b, flag\nlearn least_squares\ndecide auto\nrequire fpr <= 15%"
    assert fitted(f"{source} with confidence 95%", people(rows=4000)).to_dict()["constraints"][0]["certified"] < 0.15
    with pytest.raises(riskdsl.NoModelError, match="no GAM"):
        fitted(f"{source}\nrequire tpr >= 99%")
