import json

import numpy as np
import pandas as pd
import pytest
from distributed import LocalCluster
from sklearn import metrics
from sklearn.linear_model import LogisticRegression
from support import EXAMPLES, SLEEP, points, yes_no_table

import riskdsl
from riskdsl._bind.folds import assign_folds

SCORE = "risk score s\npredict osa\nfeature age, bmi: thresholds(max = 4)\nfeature sex, snores\nuse at most 3 terms\n"
FRAME = pd.read_csv(SLEEP).assign(w=lambda frame: 0.5 + frame.index % 7 / 3)


@pytest.mark.quick_every(3)
@pytest.mark.parametrize("text", [SCORE, SCORE + "weight w", "gam g\npredict osa\nfeature age, bmi, sex\nweight w"])
def test_metrics_equal_scikit_learns(text):
    fit, test = riskdsl.compile(f"{text}\ndecide risk >= 50%", FRAME[:900]).fit(), FRAME[900:]
    result, said = fit.evaluate(test, by="sex", against="bmi"), fit.predict(test)
    y, weighted = test.osa, {"sample_weight": test.w if "weight" in text else np.ones(len(test))}
    logit = np.log(said.risk / (1 - said.risk)).to_frame()
    expected = {
        "auc": metrics.roc_auc_score(y, said.risk, **weighted),
        "log_loss": metrics.log_loss(y, said.risk, **weighted),
        "brier": metrics.brier_score_loss(y, said.risk, **weighted),
        "rmse": metrics.root_mean_squared_error(y, said.risk, **weighted),
        "tpr": metrics.recall_score(y, said.decision, **weighted),
        "fpr": 1 - metrics.recall_score(y, said.decision, pos_label=0, **weighted),
        "ppv": metrics.precision_score(y, said.decision, **weighted),
        "npv": metrics.precision_score(y, said.decision, pos_label=0, **weighted),
        "calibration_slope": LogisticRegression(C=1e12, tol=1e-12).fit(logit, y, **weighted).coef_[0, 0],
    }
    if "score" in said:
        weight = pd.Series(weighted["sample_weight"], index=test.index)
        observed = (weight * y).groupby(said.score).transform("sum") / weight.groupby(said.score).transform("sum")
        expected["cal"] = np.sqrt(np.average((said.risk - observed) ** 2, weights=weight))
    assert {name: result["metrics"][name] for name in expected} == pytest.approx(expected, rel=1e-6)
    assert result["against"]["auc"] == pytest.approx(metrics.roc_auc_score(y, test.bmi, **weighted))
    assert result["groups"][0]["metrics"] == fit.evaluate(test, where='sex == "F"')["metrics"]
    rate = expected["tpr"]
    assert np.ptp(result["intervals"]["tpr"]) == pytest.approx(3.92 * np.sqrt(rate * (1 - rate) / y.sum()), rel=0.2)


def test_a_constraint_that_fails_on_new_data_fails_the_check(cli, few_resamples):
    cli("fit", EXAMPLES / "sleep_apnea.risk", "-o", "fit.json")
    cli("evaluate", "fit.json", SLEEP, "--check")
    assert (
        "FAILS"
        in cli(
            "evaluate",
            "fit.json",
            SLEEP,
            "--check",
            "--where",
            "age > 70",
            "--by",
            "sex",
            "--against",
            "age",
            status=1,
        ).stdout
    )
    assert (
        json.loads(cli("evaluate", "fit.json", SLEEP, "--where", "osa == 1", "--json").stdout)["metrics"]["auc"] is None
    )


def test_reasons_and_explanations_add_up():
    text = (
        "risk score s\npredict osa\nfeature age: thresholds(40, 60)\nfeature snores, smoker\n"
        "points 2 for age\npoints 3 for snores\npoints -1 for smoker"
    )
    fit = riskdsl.compile(text, FRAME).fit()
    cases = {"age": [70, 45, 20], "snores": [1, 1, 0], "smoker": [0, 1, 1]}
    said = fit.predict(cases, reasons=3)
    assert [[said[f"reason_{n}"][row] for n in (1, 2, 3)] for row in range(3)] == [
        ["age", "snores", "smoker"],
        ["snores", "age", ""],
        ["", "", ""],
    ]
    assert [each["contribution"] for each in fit.explain(cases, 2)["terms"]] == [3, 2, 0, -1]


def test_cross_validation_on_noise_is_near_chance():
    frame = yes_no_table(0, 400, 40).assign(y=np.random.default_rng(5).integers(0, 2, 400))
    program = riskdsl.compile("risk score s\npredict y\nfeatures all\nscale auto\nuse at most 4 terms", frame)
    assert program.fit().to_dict()["metrics"]["auc"] > 0.6
    assert program.cv(threads=1)["metrics"]["auc"] == pytest.approx(0.5, abs=0.06)


def test_folds_that_differ_in_their_cuts_are_told_by_variable(cli, tmp_path):
    random = np.random.default_rng(0)
    frame = pd.DataFrame(random.normal(size=(600, 3)).round(2), columns=["a", "b", "noise"])
    frame.assign(y=1 * (random.logistic(size=600) < 2 * frame.a + 2 * frame.b)).to_csv(tmp_path / "d.csv", index=False)
    text = 'risk score s\ndata "d.csv"\npredict y\nfeatures all: thresholds(max = 30)\nscale auto\n'
    (tmp_path / "m.risk").write_text(text + "use at most 2 features\nsolve search(gap = 100%)\n")
    printed = [line.split() for line in cli("cv", "m.risk", "--folds", 3, "--threads", 1).stdout.splitlines()]
    assert printed[printed.index(["variable", "folds"]) + 1 :][:2] == [["a", "3"], ["b", "3"]]
    assert [len(line) for line in printed if "CAL" in line] == [2]  # the pooled figure alone
    used = riskdsl.compile_file(tmp_path / "m.risk").validate(2, threads=1)["features"]
    assert [(found["name"], found["share"]) for found in used] == [("a", 1), ("b", 1)]


def test_each_note_is_counted_by_itself():
    fit = riskdsl.compile(
        "risk score s\npredict y\nfeature a, b: number\npoints 1",
        {"a": [0, 1, 2, 1] * 5, "b": [1, 1, 0, 2] * 5, "y": [0, 1, 1, 0] * 5},
    ).fit()
    fit.predict({"a": [None, None, 1], "b": [None, 1, 1]}, on_warning=(said := []).append)
    assert [found.message for found in said] == ["notes on 2 rows: a is missing (2), b is missing (1)"]


def test_folds_are_stratified_keep_groups_and_learn_alone():
    program = riskdsl.compile(SCORE, FRAME)
    bound = program._compiled.prepared
    folds = assign_folds(bound, 5, None, 0)
    assert np.ptp(FRAME.osa.groupby(folds).sum()) <= 1
    assert pd.Series(assign_folds(bound, 5, "age", 0)).groupby(FRAME.age).nunique().max() == 1
    alone, first = riskdsl.compile(SCORE, FRAME[folds != 0]).fit(), program.cv(threads=1)["folds"][0]
    assert {term["name"]: term["points"] for term in first["terms"]} == points(alone)
    assert first["metrics"] == alone.evaluate(FRAME[folds == 0])["metrics"]


def test_a_fold_that_cannot_be_fitted_is_reported():
    result = riskdsl.compile(
        "risk score s\npredict y\nfeature x\npenalty 0.1", {"x": [0, 1] * 10, "y": [1] + [0] * 19}
    ).cv(threads=1)
    assert result["failed"] == 1
    assert result["metrics"]["log_loss"] is None


@pytest.mark.slow
def test_a_cluster_and_local_processes_give_the_same_folds():
    program = riskdsl.compile(SCORE, FRAME)
    with LocalCluster(n_workers=2, threads_per_worker=1, host="127.0.0.1", dashboard_address=None) as cluster:
        remote = program.cv(4, scheduler=cluster.scheduler_address)
        assert cluster.scheduler.n_tasks >= 4
    assert remote == program.cv(4, threads=2) == program.cv(4, threads=1)


@pytest.mark.quick_every(2)
@pytest.mark.parametrize(
    ("example", "row"), [("sleep_apnea", "rescaled and rounded"), ("concrete", "ridge regression")]
)
def test_baselines_are_listed(cli, example, row):
    assert row in cli("cv", EXAMPLES / f"{example}.risk", "--folds", 2, "--baselines", "--threads", 1).stdout


@pytest.mark.slow
def test_sweeps_follow_size_and_show_an_infeasible_value_as_a_row(cli, tmp_path):
    sizes = riskdsl.compile(SCORE, FRAME).sweep(terms=range(1, 5), threads=1)["rows"]
    assert [len(row["terms"]) for row in sizes] == [1, 2, 3, 4]
    (tmp_path / "m.risk").write_text((EXAMPLES / "sleep_apnea.risk").read_text() + "require tpr >= 50%")
    arguments = ["sweep", "m.risk", "--data", SLEEP, "--vary", "limit=1%,20%,40%", "--threads", 1]
    rows = json.loads(cli(*arguments, "--json").stdout)["rows"]
    assert [row["status"] for row in rows] == ["infeasible", "optimal", "optimal"]
    assert rows[1]["metrics"]["fpr"] <= 0.2 < rows[2]["metrics"]["fpr"] <= 0.4
    assert "infeasible" in cli(*arguments, "--folds", 2, "-o", "plot.svg").stdout
    assert "False positive rate" in (tmp_path / "plot.svg").read_text()


def test_studies_say_where_a_card_gives_one_answer(cli, tmp_path):
    text = "decision rule r\npredict osa\nfeature age, bmi\nuse at most 2 terms\n"
    (tmp_path / "m.risk").write_text(text + "let least = 0%\nrequire positive_rate >= least")
    arguments = ["m.risk", "--data", SLEEP, "--threads", 1]
    assert "For least 100%, the card gives every" in cli("sweep", *arguments, "--vary", "least=0%,100%").stdout
    assert "For fold 1, 2, the card gives every" in cli("cv", *arguments, "--folds", 2, "--set", "least=100%").stdout
