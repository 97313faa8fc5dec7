"""`impute` against the complete table and R's `mice`. All data is simulated."""

import shutil
import subprocess

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit, logit
from support import errors, need, points

import riskdsl

GRID = pd.DataFrame({"x": [-1.5, 0, 1.5] * 2, "z": [0.0] * 6, "flag": [0] * 3 + [1] * 3, "ward": "b"})
LINE = "gam g\npredict y\nfeature x, z: number\nfeature flag\nlearn least_squares\n"


def tables(seed, rows=3000):
    """Whole, and with values missing at random given the outcome: high ones, since events lack theirs."""
    random = np.random.default_rng(seed)
    z = random.normal(size=rows)
    x, flag = 0.5 * z + random.normal(size=rows), 1.0 * (random.random(rows) < 0.4)
    linear = x + 0.5 * z + flag
    whole = pd.DataFrame({"x": x.round(2), "z": z.round(2), "flag": flag, "ward": random.choice(list("abc"), rows)})
    whole["y"] = 1 * (random.logistic(size=rows) < linear - 1)
    ending, leaving = random.exponential(np.exp(-linear)), random.uniform(0, 3, rows)
    whole = whole.assign(
        t=np.minimum(ending, leaving), dead=1 * (ending < leaving), cost=linear + random.normal(size=rows)
    )
    return whole.assign(grade=np.searchsorted([0, 2], linear + random.logistic(size=rows))), random


def with_gaps(whole, random, by):
    chance = np.where(whole[by] > whole[by].mean(), 0.6, 0.1)
    return whole.assign(**{name: whole[name].mask(random.random(len(whole)) < chance) for name in ("x", "flag")})


CARD = "risk score s\nfeature x, z: thresholds(-1, 0, 1)\nfeature flag\nscale auto\npoints 0..6\npenalty 0.0001\n"
MODELS = {
    "y": LINE,
    "dead": "gam g\npredict dead\ntime t\nhorizon 1\nfeature x, z: number\nfeature flag\nlearn least_squares\n",
    "grade": "gam g\npredict grade: ordered(0, 1, 2)\nfeature x, z: number\nfeature flag\nlearn least_squares\n",
    "cost": "gam g\npredict cost\nfeature x, z: number\nfeature flag\n",
    "y, a card": f"{CARD}predict y\n",
    "dead, a card": f"{CARD}predict dead\ntime t\nhorizon 1\n",
}


@pytest.mark.quick_every(2)
@pytest.mark.parametrize("outcome", MODELS)
def test_imputing_recovers_the_complete_tables_risks_and_a_fill_does_not(outcome):
    whole, random = tables(1, 6000)
    frame, source = with_gaps(whole, random, outcome.partition(",")[0]), MODELS[outcome]
    truth, imputed, filled = (
        riskdsl.compile(source + more, table).fit().predict(GRID).filter(["prediction", "risk"]).iloc[:, 0]
        for table, more in ((whole, ""), (frame, "impute 10"), (frame, "fill median for x, flag"))
    )
    # No linear equation is quite that of a Cox model. With effects this strong, `mice` too loses a fifth of them.
    assert np.abs(imputed - truth).max() < {"cost": 0.15, "dead": 0.05}.get(outcome.partition(",")[0], 0.04)
    assert np.abs(filled - truth).max() > 3 * np.abs(imputed - truth).max()


@pytest.mark.slow
def test_coefficients_agree_with_mice(tmp_path):
    need(shutil.which("Rscript"), "R")
    whole, random = tables(2, 1500)
    frame = with_gaps(whole, random, "y")[["x", "z", "flag", "y"]]
    frame.to_csv(tmp_path / "d.csv", index=False)
    script = (
        "suppressMessages(library(mice)); drawn <- mice(read.csv('d.csv'), m = 40, seed = 1, printFlag = FALSE);"
        "found <- pool(with(drawn, glm(y ~ x + z + flag, binomial)))$pooled; cat(found$estimate, sqrt(found$b / 40))"
    )
    said = subprocess.run(["Rscript", "-e", script], cwd=tmp_path, capture_output=True, text=True, check=True).stdout
    theirs, monte_carlo = np.array(said.split(), dtype=float).reshape(2, 4)
    units = pd.DataFrame(np.eye(4, 3, -1), columns=["x", "z", "flag"])
    ours = logit(riskdsl.compile(f"{LINE}impute 40", frame).fit().predict(units).risk.to_numpy())
    assert (np.abs(np.append(ours[0], ours[1:] - ours[0]) - theirs) < 3 * 2**0.5 * monte_carlo).all()


@pytest.fixture(scope="module")
def gappy():
    whole, random = tables(3, 600)
    frame = with_gaps(whole, random, "y")
    return frame.assign(ward=frame.ward.mask(frame.index % 7 == 0), z=np.where(frame.index % 9, frame.z, -9))


def test_draws_are_values_that_occur_and_codes_and_fills_are_left_alone(gappy):
    source = (
        "risk score s\npredict y\nfeature x, z, flag, ward\nspecial -9 for z\nfill 0 for flag\npenalty 0.01\nimpute 4"
    )
    frame = gappy.assign(z=gappy.z.mask(gappy.index % 11 == 1))
    prepared = riskdsl.compile(source, frame)._compiled.prepared
    rows, person = prepared.copies.rows, prepared.copies.person
    assert set(prepared.copies.gaps) == {"x", "z", "ward"}
    assert set(rows.column("x").numbers) <= set(frame.x) and rows.column("ward").distinct() == list("abc")
    assert not rows.column("ward").missing.any()
    assert ((rows.column("z").numbers == -9) == (frame.z == -9).to_numpy()[person]).all()
    assert (rows.column("flag").missing == frame.flag.isna().to_numpy()[person]).all()
    assert np.bincount(person, prepared.fitted.counts) == pytest.approx(np.ones(len(frame)))


def test_no_line_is_earned_by_a_missing_value_and_each_person_counts_once(gappy, tmp_path):
    source = "risk score s\npredict y\nfeature x, flag, ward\nuse at most 3 terms\nscale auto\n"
    assert any("missing" in term for term in points(riskdsl.compile(source, gappy).fit()))
    fit = riskdsl.compile(f"{source}impute 10", gappy).fit()
    assert fit.status == "optimal" and not any("missing" in term for term in points(fit))
    fit.save(tmp_path / "fit.json")
    found = riskdsl.load(tmp_path / "fit.json").evaluate(gappy)
    assert (found["rows"], found["weight"], found["metrics"]) == (600, 600, pytest.approx(fit.to_dict()["metrics"]))
    assert f"600 rows ({gappy[['x', 'flag', 'ward']].isna().sum().sum()} missing values imputed)" in str(fit)
    assert set(fit.predict(gappy).notes) <= {""}
    shuffled = riskdsl.compile(f"{source}impute 10", gappy.sample(frac=1, random_state=0).iloc[:, ::-1]).fit()
    assert shuffled.to_dict()["objective"] == pytest.approx(fit.to_dict()["objective"], rel=1e-9)
    assert riskdsl.compile(f"{source}impute 10", gappy).fit(seed=5).to_dict()["loss"] != fit.to_dict()["loss"]
    again = riskdsl.compile(fit.export("risk"), gappy).fit()
    assert again.predict(gappy).risk.to_numpy() == pytest.approx(fit.predict(gappy).risk.to_numpy())


def test_a_test_rows_outcome_never_helps_to_fill_it(tmp_path):
    """Filled with its outcome's help, a strong marker that most rows lack would seem to rank them all."""
    random = np.random.default_rng(0)
    x = random.normal(size=800)
    frame = pd.DataFrame({"x": np.where(np.arange(800) % 5, np.nan, x), "y": 1 * (random.random(800) < expit(3 * x))})
    program = riskdsl.compile("gam g\npredict y\nfeature x: number\nlearn least_squares\nimpute 5", frame)
    result = program.cv(2, to=tmp_path / "held.csv", threads=1)
    held = pd.read_csv(tmp_path / "held.csv")
    assert held[frame.x.isna()].groupby("fold").risk.nunique().tolist() == [1, 1]
    assert result["pooled"]["auc"] < 0.7 and sum(fold["rows"] for fold in result["folds"]) == 800


@pytest.mark.usefixtures("few_resamples")
def test_a_study_says_how_much_was_imputed_beside_the_complete_cases(gappy, tmp_path):
    source = "risk score s\npredict y\nfeature x, flag\nuse at most 2 terms\nscale auto\n"
    study = riskdsl.compile(f"{source}impute 3", gappy).study(bootstrap=3, folds=2, threads=1, to=tmp_path / "s.html")
    complete, found = gappy.dropna(subset=["x", "flag"]), study["imputation"]
    assert (found["rows"], found["columns"]) == (600 - len(complete), gappy[["flag", "x"]].isna().sum().to_dict())
    alone = riskdsl.compile(source, complete).fit().to_dict()["metrics"]
    assert found["complete_cases"]["refitted"] == pytest.approx(alone)
    assert study["sample_size"]["rows"] == study["samples"]["training"]["rows"] == 600
    assert f"the {len(complete)} complete cases" in (tmp_path / "s.html").read_text()


def test_init_writes_it_only_where_more_than_a_few_rows_are_incomplete(gappy):
    frame = gappy[["x", "ward", "y"]]
    assert "\nimpute 10\n" in riskdsl.init(frame, "y")
    assert "impute" not in riskdsl.init(pd.concat([frame.dropna(), frame[frame.x.isna()][:3]]), "y")


def test_a_published_card_refuses_it():
    (error,) = errors("risk score s\nfeature a\npoints 1 for a\nrisks 0: 1%, 1: 5%\nimpute 10")
    assert (error.code, error.line) == ("conflicting-settings", 5)
