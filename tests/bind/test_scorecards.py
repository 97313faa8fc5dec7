"""Bins, curves, a scorecard's scale, bands and drift. The data are simulated."""

import io
import itertools
import json
import math
from functools import cache

import numpy as np
import pandas as pd
import pyomo.environ as pyo
import pytest
import statsmodels.api as sm
from brute_bins import least_loss, random_bin_case
from support import EXAMPLES

import riskdsl

SCALE = "scale 600 at odds 50, double every 20"
SCORECARD = f"""risk score applications
predict y
features all: bins(max = 4, least = 8%)
feature job: categories(max = 3, least = 10%)
special -7, -8 for all
label months == -7 "Never late"
monotone decreasing income
shape valley age
use at most 5 features
{SCALE}
solve search(gap = 5%)
bands "approve" < 20%, "refer" < 50%, "decline"
"""


@cache
def applicants(seed=0, rows=3000):
    random = np.random.default_rng(seed)
    frame = pd.DataFrame({f"z{place}": random.normal(size=rows).round(2) for place in range(3)})
    frame["age"], frame["income"] = random.integers(18, 80, rows), random.lognormal(3, 0.5, rows).round(1)
    frame["months"] = np.where(random.random(rows) < 0.3, -7, random.integers(0, 60, rows))
    frame.loc[:3, "months"] = -8
    frame["job"] = random.choice(list("abcdefgh"), rows, p=[0.3, 0.2, 0.2, 0.1, 0.1, 0.05, 0.04, 0.01])
    linear = ((frame.age - 50) / 22) ** 2 - np.log(frame.income) + frame.job.isin(list("bdh")) + frame.z0 / 3
    linear += np.where(frame.months < 0, -1, 0.5 - frame.months / 40)
    frame["y"] = 1 * (random.logistic(size=rows) < linear + 1.5)
    frame.loc[random.random(rows) < 0.1, "income"] = np.nan
    return frame


@cache
def scorecard():
    return riskdsl.compile(SCORECARD, applicants()).fit()


def table_of(fit):
    return pd.read_csv(io.StringIO(fit.export("scorecard")))


def loss_or_infinity(case, **settings):
    try:
        fit = riskdsl.compile(case.source, case.frame).fit(threads=1, time_limit=60, **settings)
    except riskdsl.NoModelError as error:
        assert error.status == "infeasible"
        return math.inf
    assert fit.status == "optimal"
    return fit.to_dict()["objective"]


@pytest.mark.quick_every(3)
@pytest.mark.parametrize("seed", range(40))
def test_the_search_equals_brute_force(seed):
    case = random_bin_case(seed)
    assert loss_or_infinity(case) == pytest.approx(least_loss(case), rel=2e-6), case.source


@pytest.mark.quick_every(3)
@pytest.mark.parametrize("seed", range(30))
def test_groups_and_stated_lines_equal_brute_force(seed):
    case = random_bin_case(seed, edits=True)
    solver = "auto" if case.is_rule or seed % 5 else "highs"
    assert loss_or_infinity(case, solver=solver) == pytest.approx(least_loss(case), rel=2e-6), case.source


@pytest.mark.quick_every(4)
@pytest.mark.parametrize(("seed", "solver"), [(1, "highs"), (2, "highs"), (3, "lcpa"), (5, "scip")])
def test_other_solvers_equal_brute_force(seed, solver):
    case = next(each for each in map(random_bin_case, itertools.count(10 * seed)) if each.shift)
    assert loss_or_infinity(case, solver=solver) == pytest.approx(least_loss(case), rel=2e-6), case.source


@pytest.mark.parametrize("seed", range(40, 48))
def test_the_pyomo_model_equals_brute_force(seed):
    case = next(each for each in map(random_bin_case, itertools.count(10 * seed)) if least_loss(each) < math.inf)
    program = riskdsl.compile(case.source, case.frame)
    model = program.to_pyomo()
    pyo.SolverFactory("appsi_highs").solve(model, options={"mip_rel_gap": 0})
    assert program.from_pyomo(model).to_dict()["objective"] == pytest.approx(least_loss(case), rel=2e-6), case.source


def test_the_told_score_is_whole_and_gives_the_stated_odds():
    said = scorecard().predict(applicants(1))
    assert (said.score == said.score.round()).all()
    assert ((1 - said.risk) / said.risk).to_numpy() == pytest.approx(50 * 2 ** ((said.score - 600) / 20))
    assert list(said.band) == list(
        pd.cut(said.risk, [0, 0.2, 0.5, 1], right=False, labels=["approve", "refer", "decline"])
    )
    assert (said.decision == (said.score <= scorecard().cut)).all()
    assert said.risk.to_numpy() == pytest.approx(
        1 / (1 + np.exp(-(said.score + scorecard().intercept) / scorecard().scale))
    )


def test_the_table_has_the_counts_and_the_points_of_every_row():
    frame, fit = applicants(), scorecard()
    table, total = table_of(fit), fit.base_points
    assert list(table) == ["feature", "bin", "count", "event_rate", "woe", "points"]
    assert (table.groupby("feature")["count"].sum() == len(frame)).all()
    for name, rows in itertools.groupby(fit.table(), lambda row: row["feature"]):
        values, written = frame[name], table[table.feature == name].itertuples()
        is_code = values.isin([-7, -8])
        for row, line in zip(rows, written, strict=False):
            if row["closed"]:
                low, high = (
                    end * math.inf if row[key] is None else row[key] for key, end in (("low", -1), ("high", 1))
                )
                inside = ~is_code & (values >= low) & (values < high)
                assert inside.mean() >= 0.08
            else:
                inside = values.isna() if row["label"] == "missing" else values.isin(row.get("levels", [row["level"]]))
            total = total + row["points"] * inside
            assert (line.count, line.points) == (inside.sum(), row["points"])
            if 0 < frame.y[inside].mean() < 1:
                assert line.woe == pytest.approx(math.log(inside[frame.y == 0].mean() / inside[frame.y == 1].mean()))
    assert list(total) == list(fit.predict(frame).score)


def test_bins_keep_their_limits_and_directions_and_a_rare_code_is_neutral():
    fit = scorecard()
    points = {
        name: [row["points"] for row in fit.table() if row["feature"] == name and row["closed"]]
        for name in applicants()
    }
    assert max(map(len, points.values())) == 4
    assert points["income"] == sorted(points["income"])  # the risk falls, so the told points rise
    assert 0 < np.argmax(points["age"]) < len(points["age"]) - 1
    months = table_of(fit).query("feature == 'months'").set_index("bin")
    values = months.iloc[: len(points["months"])]
    assert months.points["code -8 (neutral)"] == pytest.approx(
        np.average(values.points, weights=values["count"]), abs=0.5
    )
    assert "Never late" in months.index
    case = applicants().iloc[[9, 9]].assign(months=[-8, np.nan])
    assert fit.predict(case).score.nunique() == 1
    assert "code -8, missing (neutral)" in str(fit)


def test_pooled_levels_are_the_best_groups_and_are_listed():
    jobs = [row.get("levels", [row["level"]]) for row in scorecard().table() if row["feature"] == "job"]
    jobs = [group for group in jobs if group != [None]]
    assert len(jobs) <= 3
    assert min(applicants().job.isin(group).mean() for group in jobs) >= 0.1
    assert not any({"a", "b"} <= set(group) for group in jobs)
    assert all(", ".join(group) in str(scorecard()) for group in jobs)


@pytest.mark.slow
@pytest.mark.parametrize("statements", [SCALE, "scale 10\npoints -30..30", "points -5..5"])
def test_a_large_card_is_no_worse_than_a_rounded_logistic_regression(statements):
    random = np.random.default_rng(3)
    x = random.integers(0, 4, (4000, 14))
    frame = pd.DataFrame(x).add_prefix("x")
    frame["y"] = 1 * (random.logistic(size=len(x)) < random.normal(0, 0.8, (14, 4))[np.arange(14), x].sum(axis=1))
    source = f"risk score s\npredict y\nfeatures all: thresholds(1, 2, 3)\nuse at most 14 features\n{statements}"
    fit = riskdsl.compile(source, frame).fit(time_limit=3)
    design, scale = sm.add_constant(np.hstack([x >= cut for cut in (1, 2, 3)]) * 1.0), abs(fit.scale)
    real = sm.Logit(frame.y, design).fit(disp=0)
    rounded = design @ (real.params * scale).round() / scale
    assert fit.to_dict()["loss"] <= np.logaddexp(0, rounded * (1 - 2 * frame.y)).mean()
    assert fit.to_dict()["bound"] <= fit.to_dict()["loss"]
    if statements == SCALE:
        assert len(fit.terms) > 30
        assert fit.to_dict()["loss"] == pytest.approx(-real.llf / len(x), rel=2e-4)


@pytest.mark.slow
@pytest.mark.parametrize("kind", ["bins(max = 4)", "bins(1, 2, 3)", "categories"])
def test_a_large_card_without_negative_points_is_no_worse_than_a_shifted_regression(kind):
    random, scale = np.random.default_rng(4), 10
    x = random.integers(0, 4, (4000, 14))
    frame = pd.DataFrame(x).add_prefix("x")
    frame["y"] = 1 * (random.logistic(size=len(x)) < random.normal(0, 0.5, (14, 4))[np.arange(14), x].sum(axis=1))
    source = f"risk score s\npredict y\nfeatures all: {kind}\nuse at most 14 features\nscale {scale}\npoints 0..50"
    fit = riskdsl.compile(source, frame).fit(time_limit=2)
    design = sm.add_constant(np.hstack([x == level for level in (1, 2, 3)]) * 1.0)
    points = (sm.Logit(frame.y, design).fit(disp=0).params * scale).round().to_numpy()
    by_level = np.vstack([np.zeros(14), points[1:].reshape(3, 14)])
    assert np.ptp(by_level, axis=0).max() <= 50  # so a shift makes it a card
    assert fit.to_dict()["loss"] <= np.logaddexp(0, design @ points / scale * (1 - 2 * frame.y)).mean()


def test_reasons_come_with_the_points_lost():
    frame, fit = applicants(1).head(200).fillna({"income": 20}), scorecard()
    frame = frame[frame.months >= 0]
    said = fit.predict(frame, reasons=5)
    table = table_of(fit).query("`count` > 0 and bin not in ('missing', 'Never late', 'code -8 (neutral)')")
    lost = said.filter(like="points_lost").to_numpy()
    assert list(table.groupby("feature").points.max().sum() - lost.sum(axis=1)) == list(said.score)
    assert (np.diff(lost) <= 0).all()


def test_bands_are_counted_for_all_and_by_group(
    few_resamples,
):
    frame = applicants(1)
    result, said = scorecard().evaluate(frame, by="job"), scorecard().predict(frame)
    for part, rows in [(result, frame.job != ""), *((each, frame.job == each["group"]) for each in result["groups"])]:
        found = frame.y[rows].groupby(said.band[rows]).agg(["size", "mean"])
        for each in (band for band in part["bands"] if band["count"]):
            assert [each["count"], each["observed"]] == pytest.approx(list(found.loc[each["band"]]))


def test_drift_is_the_stability_index_over_the_cards_bins(cli, tmp_path):
    before, fit = applicants(), scorecard()
    assert fit.drift(before.drop(columns="y"))["psi"] == pytest.approx(0, abs=1e-12)
    now = (
        applicants(1).drop(columns="y").assign(age=lambda f: (f.age + 18) // 2, job=lambda f: f.job.replace("a", "new"))
    )
    now.to_csv(tmp_path / "now.csv", index=False)
    fit.save(tmp_path / "fit.json")
    result = json.loads(cli("drift", "fit.json", "now.csv", "--json").stdout)
    cuts = [row["low"] for row in fit.table() if row["feature"] == "age" and row["low"]]
    shares = [np.maximum(np.histogram(each.age, [0, *cuts, 200])[0] / len(each), 1e-4) for each in (before, now)]
    assert result["features"]["age"]["psi"] == pytest.approx((shares[1] - shares[0]) @ np.log(shares[1] / shares[0]))
    assert result["features"]["job"]["unseen"] == pytest.approx((now.job == "new").mean())
    assert result["features"]["income"]["missing"] == pytest.approx(now.income.isna().mean())
    assert result["psi"] > 0.01
    assert "large" in cli("drift", "fit.json", "now.csv").stdout


@pytest.mark.slow
def test_a_saved_scorecard_opens_whole(tmp_path, few_resamples):
    scorecard().save(tmp_path / "fit.json")
    opened = riskdsl.load(tmp_path / "fit.json")
    assert (opened.status, opened.export("scorecard")) == (scorecard().status, scorecard().export("scorecard"))
    assert opened.predict(applicants(1)).equals(scorecard().predict(applicants(1)))
    assert "Never late" in opened.report(applicants(1), by="job")
    explained = opened.explain(applicants(1), 3)
    assert explained["base_points"] + sum(each["contribution"] for each in explained["terms"]) == explained["score"]


def test_news2_scores_as_published():
    fit = riskdsl.compile_file(EXAMPLES / "news2.risk").fit()
    well = {
        "respiration": 16,
        "spo2": 98,
        "oxygen": "no",
        "systolic": 120,
        "pulse": 70,
        "consciousness": "alert",
        "temperature": 37,
    }
    chart = {
        "respiration": {8: 3, 9: 1, 11: 1, 12: 0, 20: 0, 21: 2, 24: 2, 25: 3},
        "spo2": {91: 3, 92: 2, 93: 2, 94: 1, 95: 1, 96: 0},
        "oxygen": {"yes": 2},
        "systolic": {90: 3, 91: 2, 100: 2, 101: 1, 110: 1, 111: 0, 219: 0, 220: 3},
        "pulse": {40: 3, 41: 1, 50: 1, 51: 0, 90: 0, 91: 1, 110: 1, 111: 2, 130: 2, 131: 3},
        "consciousness": {"confused": 3, "unresponsive": 3},
        "temperature": {35: 3, 35.1: 1, 36: 1, 36.1: 0, 38: 0, 38.1: 1, 39: 1, 39.1: 2},
    }
    cases = [well | {name: value} for name, points in chart.items() for value in points]
    assert list(fit.predict(cases)["score"]) == [each for points in chart.values() for each in points.values()]


@pytest.mark.parametrize("learner", ["boosting", "least_squares"])
@pytest.mark.parametrize("curve", ["valley", "peak", "convex", "concave"])
def test_a_gam_has_its_curve(curve, learner):
    side, frame = 1 if curve in ("valley", "convex") else -1, applicants()
    frame = frame.assign(y=frame.y if side > 0 else 1 - frame.y)
    source = f"gam g\npredict y\nfeature age, z0, z1\nshape {curve} age\nlearn {learner}\npairs 1"
    grid = pd.DataFrame({"age": np.arange(18, 80), "z0": 0.5, "z1": -1})
    risk = riskdsl.compile(source, frame).fit().predict(grid).risk.to_numpy()
    steps = side * np.diff(np.log(risk / (1 - risk)))
    turn = int(np.cumsum(steps).argmin()) + 1
    assert steps[:turn].max() <= 1e-9
    assert steps[turn:].min() >= -1e-9
    assert steps[:turn].sum() < -1 < 1 < steps[turn:].sum()
    assert curve in ("valley", "peak") or np.diff(steps).min() >= -1e-9


def test_a_gam_takes_bins_pooled_levels_and_bands():
    frame = applicants()
    source = "gam g\npredict y\nfeature age: bins(max = 3)\nfeature job: categories(max = 2)\n"
    source += 'learn least_squares\nbands "low" < 30%, "high"'
    fit = riskdsl.compile(source, frame).fit()
    said = fit.predict(frame)
    assert said.risk.nunique() == 6
    by_job = said.risk[frame.age < 20].groupby(frame.job).first()
    assert by_job.a == by_job.c < by_job.b == by_job.d
    assert list(said.band == "high") == list(said.risk >= 0.3)
    assert fit.drift(frame)["features"]["job"]["psi"] == pytest.approx(0, abs=1e-12)


@pytest.mark.slow
def test_init_writes_a_scorecard_that_fits(cli, tmp_path):
    applicants().to_csv(tmp_path / "loans.csv", index=False)
    cli("init", "loans.csv", "--predict", "y", "--kind", "scorecard", "-o", "card.risk")
    text = (tmp_path / "card.risk").read_text()
    assert all(line in text for line in (SCALE, "special -8, -7 for months", "feature job: categories(max"))
    assert json.loads(cli("fit", "card.risk", "--json", "--time-limit", 2).stdout)["metrics"]["auc"] > 0.72


@pytest.mark.parametrize(
    ("statements", "code"),
    [
        ("feature age: bins(30, 20)", "bad-value"),
        ("feature age: bins(30, least = 5%)", "bad-value"),
        ("feature age: bins(30)\npoints 1, 2, 3 across age", "bad-value"),
        ("feature age\npoints 1, 2 across age", "wrong-feature-kind"),
        ("feature age: bins\npoints (0, 1, 5)", "wrong-feature-kind"),
        ("feature age: bins(30)\npoints 1, 2 across age\npoints 0..3 for age", "stated-twice"),
        ("feature job\nshape valley job", "wrong-feature-kind"),
        ("feature age\nshape convex age", "wrong-kind"),
        ("feature age\nfeature old = age > 60\nshape valley age", "entangled"),
        (f"feature age\n{SCALE}\nintercept 0..5", "conflicting-settings"),
        (f"feature z0: number\n{SCALE}", "wrong-feature-kind"),
        ('feature age\nbands "a" < 50%, "b" < 20%, "c"', "bad-value"),
        ('feature age\nbands "a" < 50%, "b" < 70%', "bad-value"),
        ('feature age\nbands "a" < 50%, "a"', "stated-twice"),
        ('feature months\nlabel months == -7 "never"', "bad-value"),
        ('gam\nfeature age\nlink identity\nbands "a" < 50%, "b"', "wrong-kind"),
        ("gam\nfeature age: trees\nshape convex age", "wrong-feature-kind"),
        ("gam\nfeature age, z0\npair age, z0\nshape peak age", "entangled"),
    ],
)
def test_what_cannot_be_honoured_is_refused(statements, code):
    header = "gam g" if statements.startswith("gam") else "risk score s"
    with pytest.raises(riskdsl.RiskError) as raised:
        riskdsl.compile(f"{header}\npredict y\n{statements.removeprefix('gam')}", applicants())
    assert [each.code for each in raised.value.diagnostics if each.severity == "error"] == [code]


def test_the_new_statements_are_formatted():
    untidy = "risk score s\npredict y\nfeature x:bins(1,2)\npoints 1,-2 ,3 across x\nspecial -7,-8 for  all\n"
    untidy += (
        'label x==-7 "a"\nscale 600 at odds 50 ,double every 20\nbands "a"<5 %,"b"\nfair tpr across g,h within 5%\n'
    )
    assert riskdsl.format(untidy).splitlines()[2:] == [
        "feature x: bins(1, 2)",
        "points 1, -2, 3 across x",
        "special -7, -8 for all",
        'label x == -7 "a"',
        SCALE,
        'bands "a" < 5%, "b"',
        "fair tpr across g, h within 5%",
    ]
