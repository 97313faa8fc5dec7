import itertools
import json
import re

import msgspec
import numpy as np
import pandas as pd
import pygam
import pytest
from sklearn.linear_model import LogisticRegression, PoissonRegressor
from sklearn.tree import DecisionTreeRegressor
from support import EXAMPLES, errors

import riskdsl
from riskdsl._data.read import read_table
from riskdsl._gam import run_plan
from riskdsl._gam.fast import quadrant_gain
from riskdsl._ir.plan import Plan
from riskdsl._ir.spec import ReadOptions
from riskdsl._ir.watch import Watch
from riskdsl._scoring.evaluate import TableRows
from riskdsl._scoring.predict import shape_values

LEARNERS = {
    "boosted trees": "features all",
    "one boosted tree": "features all: trees(bags = 1, leaves = 3)",
    "boosted splines": "features all: spline",
    "mixed boosting": "feature a: spline\nfeature b: trees(bags = 3, rounds = 4)\nfeature c: number",
    "backfitted trees": "features all: trees(rounds = 5)\nlearn backfitting",
    "mixed backfitting": "feature a: spline\nfeature b, c: trees(leaves = 12)\nlearn backfitting",
    "backfitted splines": "features all: spline\nlearn backfitting",
    "least squares": "features all\nlearn least_squares",
}


def simulated(formula, rows=3000, link="identity", seed=0):
    random = np.random.default_rng(seed)
    frame = pd.DataFrame(random.uniform(-2, 2, (rows, 3)), columns=list("abc"))
    linear = formula(frame)
    draws = {
        "identity": linear + random.normal(0, 0.3, rows),
        "logit": 1 * (random.logistic(size=rows) < linear),
        "log": random.poisson(np.exp(linear)),
    }
    return frame.assign(y=draws[link])


def additive(frame):
    return np.sin(2 * frame.a) + 1.5 * (frame.b > 0.5) + 0.4 * frame.c


def gam(body, frame, **request):
    return riskdsl.compile(f"gam g\npredict y\n{body}", frame).fit(**request)


def linear_predictor(fit, frame):
    predicted, link = fit.predict(frame).prediction.to_numpy(), fit.to_dict()["link"]
    return predicted if link == "identity" else np.log(predicted / (1 - predicted * (link == "logit")))


@pytest.mark.quick_every(5)
@pytest.mark.parametrize("link", ["identity", "logit", "log"])
@pytest.mark.parametrize("learner", LEARNERS)
def test_known_shapes_are_recovered(learner, link):
    fit, fresh = (
        gam(f"{LEARNERS[learner]}\nlink {link}", simulated(additive, link=link)),
        simulated(additive, seed=1),
    )
    assert (
        np.sqrt(np.mean((linear_predictor(fit, fresh) - additive(fresh)) ** 2))
        < {"identity": 0.18, "logit": 0.45, "log": 0.25}[link]
    )


@pytest.mark.quick_every(2)
@pytest.mark.parametrize("search", ["pairs 1", "pairs 1: greedy"])
@pytest.mark.parametrize("learner", ["boosted trees", "boosted splines", "backfitted trees", "least squares"])
def test_a_planted_pair_is_found_and_holds_no_single_effect(learner, search):
    def formula(frame):
        return frame.a * frame.c + frame.a + frame.b

    frame, fresh = simulated(formula), simulated(formula, seed=1)
    fit = gam(f"{LEARNERS[learner]}\n{search}", frame)
    pair = fit._model.shapes[-1]
    assert pair.name == "a × c"
    assert np.sqrt(np.mean((linear_predictor(fit, fresh) - formula(fresh)) ** 2)) < 0.35
    values = shape_values(pair, fit._model, TableRows(read_table(frame, ReadOptions()), fit._model.columns))
    assert max(abs(np.corrcoef(values, frame[name] ** power)[0, 1]) for name in "ac" for power in (1, 2)) < 0.005
    assert all(abs(np.dot(shape.values, shape.density)) < 1e-3 for shape in fit._model.shapes)


def test_fast_equals_the_naive_computation():
    random = np.random.default_rng(0)
    a, b, gradient, weight = (
        random.integers(0, 6, 200),
        random.integers(0, 4, 200),
        random.normal(size=200),
        random.random(200),
    )
    naive = max(
        sum(
            gradient[rows].sum() ** 2 / (weight[rows].sum() + 2)
            for rows in (((a < i) == u) & ((b < j) == v) for u in (0, 1) for v in (0, 1))
        )
        for i, j in itertools.product(range(1, 6), range(1, 4))
    )
    assert quadrant_gain(a.astype(np.uint16), b.astype(np.uint16), (6, 4), gradient, weight, 2.0) == pytest.approx(
        naive
    )


def test_a_single_tree_equals_scikit_learns():
    frame = simulated(additive, 4000).round({"a": 1})
    tree = DecisionTreeRegressor(max_leaf_nodes=3).fit(frame[["a"]], frame.y)
    fit = gam("feature a: trees(leaves = 3, bags = 1)\nlearn backfitting", frame)
    np.testing.assert_allclose(fit.predict(frame).prediction, tree.predict(frame[["a"]]), atol=2e-3)


@pytest.mark.parametrize("learner", ["least_squares", "backfitting"])
def test_basis_functions_equal_the_closed_form(learner):
    frame = simulated(additive, 300).assign(w=np.arange(300) % 4 + 1, job=list("pqr") * 100)
    design = np.column_stack([frame.a, (frame.a + frame.b) ** 2, pd.get_dummies(frame.job)]).astype(float)
    exact = design @ np.linalg.solve(design.T * frame.w.to_numpy() @ design, design.T @ (frame.w * frame.y))
    fit = gam(f"weight w\nfeature a: number\nfeature s = (a + b)^2: number\nfeature job\nlearn {learner}", frame)
    np.testing.assert_allclose(fit.predict(frame).prediction, exact, atol=1e-6)


@pytest.mark.parametrize(
    ("link", "peer"),
    [("logit", LogisticRegression(C=1e9, tol=1e-10)), ("log", PoissonRegressor(alpha=0, tol=1e-10))],
)
def test_irls_equals_a_generalised_linear_model(link, peer):
    frame = simulated(additive, 1000, link)
    x = frame[list("abc")]
    fit = gam(f"features all: number\nlink {link}\nlearn least_squares", frame)
    np.testing.assert_allclose(
        linear_predictor(fit, frame), x @ peer.fit(x, frame.y).coef_.ravel() + peer.intercept_, atol=1e-4
    )


def test_backfitting_converges_to_least_squares():
    frame = simulated(additive, 500).eval("b = b + a")
    fits = [
        gam(f"features all: spline(knots = 8, penalty = 1.5)\nlearn {name}", frame)
        for name in ("backfitting", "least_squares")
    ]
    np.testing.assert_allclose(*(fit.predict(frame).prediction for fit in fits), atol=1e-5)


def test_splines_match_pygam_and_their_band_covers_the_truth():
    frame, fresh = (simulated(lambda frame: np.sin(2 * frame.a), 800, seed=seed) for seed in (0, 1))
    fit = gam("feature a: spline\nlearn least_squares", frame)
    peer = pygam.LinearGAM().gridsearch(frame[["a"]].to_numpy(), frame.y.to_numpy(), progress=False)
    assert np.std(fit.predict(fresh).prediction - fresh.y) < 1.01 * np.std(
        peer.predict(fresh[["a"]].to_numpy()) - fresh.y
    )
    (shape,) = fit._model.shapes
    misses = (
        np.abs(shape.values[:-2] - np.sin(2 * np.array(shape.axes[0].edges)) + np.sin(2 * frame.a).mean())
        / shape.spread[:-2]
    )
    assert 0.3 < misses.mean() < 1.5


@pytest.mark.quick_every(5)
@pytest.mark.parametrize("repair", ["", "repair a: flatten(-1, 0.3)\nrepair b: flatten(0, 1)"])
@pytest.mark.parametrize("learner", LEARNERS)
def test_monotone_holds_against_a_pair_that_pulls_the_other_way(learner, repair):
    frame = simulated(lambda frame: frame.a * (0.5 - 2 * frame.b) - frame.c * frame.a, 800)
    frame.loc[::15, "b"] = np.nan
    fit = gam(
        f"{LEARNERS[learner]}\npair a, b\npair a, c\nmonotone increasing a\nmonotone decreasing c\n{repair}",
        frame,
    )
    axes = np.linspace(-3, 3, 200), [*np.linspace(-3, 3, 12), np.nan], np.linspace(-3, 3, 25)
    grid = (
        fit.predict(pd.DataFrame(itertools.product(*axes), columns=list("abc")))
        .prediction.to_numpy()
        .reshape(200, 13, 25)
    )
    assert np.diff(grid, axis=0).min() > -1e-9
    assert np.diff(grid, axis=2).max() < 1e-9
    assert np.ptp(grid[:, 0, 12]) > 1


def test_repairs_change_only_what_they_name():
    frame, text = (
        pd.read_csv(EXAMPLES / "data/simulated_pneumonia.csv"),
        (EXAMPLES / "pneumonia.risk").read_text(),
    )
    repaired, raw = (riskdsl.compile(each, frame).fit() for each in (text, text.partition("\nrepair")[0]))
    cases = pd.DataFrame(
        {"age": [60, 60, 85, 99, 120, 40], "asthma": [0, 1, 0, 0, 0, 0], "respiration": 20, "cancer": 1}
    )
    after, before = linear_predictor(repaired, cases), linear_predictor(raw, cases)
    assert before[1] < before[0] - 0.3
    assert after[0] == after[1]
    assert after[2] == after[3] == after[4]
    assert after[2] - after[5] == pytest.approx(before[2] - before[5])
    assert repaired.predict(frame).risk.mean() == pytest.approx(frame.died.mean())


@pytest.mark.quick_every(7)
@pytest.mark.parametrize("link", ["identity", "logit", "log"])
@pytest.mark.parametrize("learner", ["boosted trees", "boosted splines", "backfitted trees", "least squares"])
def test_awkward_data_gives_sensible_predictions(learner, link):
    frame = simulated(additive, 200).assign(
        y=lambda frame: 1 * (frame.a > 0), c=7, job=["once"] + ["p", "q"] * 99 + ["p"], empty=np.nan
    )
    frame.loc[0, "b"] = 1e12
    fit = gam(f"{LEARNERS[learner]}\nlink {link}\npairs 2", frame)
    cases = pd.DataFrame(
        {
            "a": [-1e9, 1e9, -1.5, 1.5],
            "b": [0, 1e15, np.nan, 0],
            "c": [7, 8, 7, 7],
            "job": ["p", "new", "once", "q"],
            "empty": 1,
        }
    )
    np.testing.assert_allclose(fit.predict(cases).prediction, [0, 1, 0, 1], atol=0.45)


@pytest.mark.slow
def test_threads_row_order_and_repeated_rows_do_not_change_the_fit():
    frame = simulated(additive, 9000, "logit").assign(w=np.arange(9000) % 2 + 1)
    repeated = frame.loc[frame.index.repeat(frame.w)].sample(frac=1, random_state=0).drop(columns="w")
    fits = (
        gam("features all\nweight w\npairs 1", frame, threads=1),
        gam("features all\npairs 1", repeated, threads=2),
    )
    np.testing.assert_allclose(*(fit.predict(frame).risk for fit in fits), atol=1e-12)
    assert not np.allclose(
        gam("features all\npairs 1", repeated, seed=1).predict(frame).risk, fits[0].predict(frame).risk
    )


def test_the_written_plan_is_all_that_the_runner_needs(cli, tmp_path):
    cli("compile", EXAMPLES / "pneumonia.risk", "-o", "plan.json")
    program = riskdsl.compile_file(EXAMPLES / "pneumonia.risk")
    assert json.loads((tmp_path / "plan.json").read_text()) == program.plan
    evidence = program._compiled.prepared.evidence
    learned = run_plan(msgspec.convert(program.plan, Plan), evidence.rows, evidence.outcomes, 1, Watch())
    assert learned.intercept == program.fit().to_dict()["intercept"]


@pytest.mark.parametrize(
    "line",
    ["link log", "use at most 2 terms", "decide risk >= 30%", "monotone increasing a\nfeature s = a^2"],
)
def test_what_a_gam_cannot_honour_is_an_error_at_its_line(line):
    assert [each.line for each in errors(f"gam g\npredict y\nfeatures all\n{line}", simulated(additive, 50))] == [4]


@pytest.mark.parametrize("seed", range(12))
def test_a_shape_that_monotone_holds_flat_passes_verification(seed):
    random = np.random.default_rng(seed)
    frame = pd.DataFrame({"x": random.integers(0, 10, 150), "z": random.normal(size=150).round(2)})
    text = (
        "gam g\npredict y\nlearn least_squares\nfeature x: thresholds(3, 5)\nfeature z: thresholds(0)\n"
        "monotone increasing z\npair x, z: spline"
    )
    fit = riskdsl.compile(text, frame.assign(y=frame.x - 5 * frame.z)).fit()
    assert fit.predict(frame.assign(z=-1)).prediction.to_numpy() == pytest.approx(fit.predict(frame).prediction)


def test_features_and_pairs_of_noise_fade_and_a_real_pair_stays(monkeypatch):
    from riskdsl._gam import bagging

    random = np.random.default_rng(5)
    frame = pd.DataFrame(random.normal(size=(24_000, 8)).round(1), columns=list("abcdefgh"))
    frame["y"] = 1 * (random.logistic(size=len(frame)) < frame.a + 2 * (frame.b > 0) * (frame.c > 0) - 4.3)
    train, test = frame[:4_000], frame[4_000:]

    def outcome():
        fit = riskdsl.compile("gam g\npredict y\nfeatures all\npairs 6\nlearn boosting", train).fit()
        importance = {each["name"]: each["importance"] for each in fit.shapes}
        noise = sum(value for name, value in importance.items() if name not in ("a", "b", "c", "b × c"))
        risk = fit.predict(test).risk
        return importance["b × c"], noise, -np.log(np.where(test.y, risk, 1 - risk)).mean()

    real, noise, loss = outcome()
    monkeypatch.setattr(bagging, "faded", lambda fits, *_: fits)
    unfaded_real, unfaded_noise, unfaded_loss = outcome()
    assert real > 0.8 * unfaded_real
    assert noise < unfaded_noise
    assert loss < unfaded_loss


def test_one_bag_holds_out_too_few_rows_to_fade_by(monkeypatch):
    random = np.random.default_rng(0)
    frame = pd.DataFrame(random.normal(size=(300, 3)), columns=[*"aby"]).eval("y = y + a")
    program = riskdsl.compile("gam g\npredict y\nfeatures all: trees(bags = 1)", frame)
    shapes = program.fit().shapes
    monkeypatch.setattr("riskdsl._gam.bagging.faded", lambda fits, *_: fits)
    assert program.fit().shapes == shapes


def test_the_terminal_names_a_stated_shape_and_cuts_no_level(cli, tmp_path):
    levels = [f"Community acquired pneumonia, type {each}" for each in "ABC"]
    pd.DataFrame({"age": range(60), "cause": levels * 20, "y": [0, 1] * 30}).to_csv(tmp_path / "d.csv", index=False)
    (tmp_path / "g.risk").write_text('gam g\ndata "d.csv"\npredict y\nfeature age, cause\nshape valley age')
    assert re.search(r"age .* valley", cli("compile", "g.risk").stdout)
    assert "3 levels" in cli("fit", "g.risk").stdout
