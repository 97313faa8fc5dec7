"""What `init` writes, with `points from` and `shape auto`. All data is simulated."""

import numpy as np
import pandas as pd
import pytest
from exported import assert_as_predicted, database, python_rows
from support import errors

import riskdsl
from riskdsl.sklearn import RiskClassifier, RiskRegressor


def people(seed=0, rows=1500):
    random = np.random.default_rng(seed)
    frame = pd.DataFrame({"age": random.integers(20, 90, rows), "sodium": random.normal(140, 4, rows).round()})
    frame["fitness"], frame["sex"] = random.normal(size=rows).round(1), random.choice(["F", "M"], rows)
    frame["state"], frame["stage"] = random.choice(list("abcdefghijkl"), rows), random.choice(["I", "II", "III"], rows)
    linear = (frame.age - 55) / 20 + ((frame.sodium - 140) / 4) ** 2 / 2 - frame.fitness + frame.stage.str.len() - 4
    ending, leaving = random.exponential(np.exp(-linear)), random.uniform(0, 9, rows)
    frame = frame.assign(y=1 * (random.logistic(size=rows) < linear), t=np.minimum(ending, leaving))
    return frame.assign(
        dead=1 * (ending < leaving), grade=np.searchsorted([-1, 1], linear + random.logistic(size=rows))
    )


PEOPLE = people()
FEATURES = ["age", "sodium", "fitness", "sex", "state", "stage"]
CARD = "risk score s\nfeature age, fitness: thresholds(max = 3)\nfeature sex\nuse at most 4 terms\nscale auto\n"
ENDINGS = ["predict y\ndecide top 20%", "predict dead\ntime t\nhorizon 1, 2", "predict grade: ordered(0, 1, 2)"]


def lines(fit, feature):
    return [
        row["points"]
        for row in fit.table()
        if row["feature"] == feature and row["label"] not in ("missing", "any other level")
    ]


@pytest.mark.parametrize("ending", ENDINGS)
def test_points_from_zero_moves_the_lines_and_no_risk(ending, tmp_path):
    plain = riskdsl.compile(CARD + ending, PEOPLE).fit()
    riskdsl.compile(f"{CARD}points from 0\n{ending}", PEOPLE).fit().save(tmp_path / "fit.json")
    fit = riskdsl.load(tmp_path / "fit.json")
    assert min(lines(plain, "fitness")) < 0 == min(lines(fit, "fitness")) == min(lines(fit, "age"))
    assert fit.status == "optimal" and min(term["points"] for term in fit.terms) > 0
    moved, unmoved = (model.predict(PEOPLE, reasons=2) for model in (fit, plain))
    pd.testing.assert_frame_equal(moved.drop(columns="score"), unmoved.drop(columns="score"))
    assert sum(term["contribution"] for term in fit.explain(PEOPLE)["terms"]) == moved.score[0]
    columns = PEOPLE[:30].to_dict("list")
    assert_as_predicted(fit, columns, python_rows(fit.export("python", reasons=2), columns), reasons=2)
    with database("sqlite") as db:
        assert_as_predicted(fit, columns, db.run(fit.export("sql", keep=["id"]), columns))
    again = riskdsl.compile(fit.export("risk"), PEOPLE).fit()
    assert again.predict(PEOPLE).score.tolist() == moved.score.tolist()


def test_points_from_is_refused_where_a_score_is_held():
    assert (
        errors("risk score s\npredict y\nfeature a\npoints from 0\nscale 600 at odds 50, double every 20")[0].line == 4
    )


@pytest.mark.quick_every(2)
@pytest.mark.parametrize("kind", ["score", "scorecard"])
def test_each_variable_has_a_direction_or_one_turn_and_chance_earns_no_points(kind):
    fit = riskdsl.compile(riskdsl.init(PEOPLE[[*FEATURES, "y"]], "y", kind=kind), PEOPLE).fit(time_limit=2)
    age, fitness, sodium, stage = (
        np.diff(lines(fit, name)) * (-1 if kind == "scorecard" else 1) for name in ("age", "fitness", "sodium", "stage")
    )
    assert age.min() > 0 > fitness.max() and stage.min() > 0
    assert sodium[0] < 0 < sodium[-1] and np.count_nonzero(np.diff(np.sign(sodium))) == 1
    assert not lines(fit, "state")


@pytest.mark.slow
@pytest.mark.parametrize(("outcome", "more"), [("dead", {"time": "t"}), ("grade", {})])
def test_times_and_grades_get_five_variables_at_most_and_no_negative_points(outcome, more):
    frame = PEOPLE[[*FEATURES, outcome, *more.values()]]
    fit = riskdsl.compile(riskdsl.init(frame, outcome, **more), frame).fit()
    assert {"age", "fitness", "sodium"} <= (used := {term["feature"] for term in fit.terms}) and len(used) <= 5
    assert all(min(lines(fit, name)) == 0 for name in used)


@pytest.mark.parametrize("kind", ["score", "scorecard", "rule", "gam"])
def test_a_protected_column_is_left_out_and_its_comment_is_a_statement(cli, tmp_path, kind):
    PEOPLE[[*FEATURES, "y"]].to_csv("d.csv", index=False)
    text = cli("init", "d.csv", "--predict", "y", "--kind", kind, "--group", "sex").stdout
    assert "features all except sex" in text and "\n# fair " in text
    assert not any("sex" in term for term in riskdsl.compile(text.replace("# fair ", "fair ")).terms)


def test_a_sweep_of_features_stands_beside_the_reference():
    source = "risk score s\npredict y\nfeature age, fitness, sodium: thresholds(max = 2)\nscale auto\nreference auto"
    rows = riskdsl.compile(source, PEOPLE).sweep(features=[1, 2], folds=2, threads=1)["rows"]
    assert [len({term["name"].split()[0] for term in row["terms"]}) for row in rows] == [1, 2]
    first, second = (row["cv"]["reference"] for row in rows)
    assert first["card_loss"] > second["card_loss"] > second["loss"] == pytest.approx(first["loss"])


def test_drift_gives_the_points_that_each_line_moves():
    fit, older = riskdsl.compile(f"{CARD}predict y", PEOPLE).fit(), PEOPLE[PEOPLE.age > 50]
    moved = sum(line["moved"] for feature in fit.drift(older)["features"].values() for line in feature["lines"])
    assert moved == pytest.approx(fit.predict(older).score.mean() - fit.predict(PEOPLE).score.mean())


@pytest.mark.slow
def test_the_estimators_need_no_text_and_evaluate_takes_an_outcome():
    x = PEOPLE[["age", "sex"]]
    classifier = RiskClassifier().fit(x, PEOPLE.y)
    assert "use at most 5 features" in classifier.source_ and "age" in classifier._repr_html_()
    assert classifier.fit_.evaluate(x, outcome=PEOPLE.y)["metrics"] == pytest.approx(
        classifier.fit_.to_dict()["metrics"]
    )
    assert RiskRegressor().fit(x, PEOPLE.age / 10 + PEOPLE.fitness).score(x, PEOPLE.age / 10) > 0.95


@pytest.mark.parametrize(
    ("name", "sign", "is_left_out"), [("time", 1, True), ("FU_days", 1, True), ("time", -1, False)]
)
def test_a_follow_up_is_no_feature_but_a_loans_term_is(name, sign, is_left_out):
    frame = PEOPLE[["age", "dead"]].assign(**{name: sign * PEOPLE.t.round(1)})
    assert (f"features all except {name}" in riskdsl.init(frame, "dead")) == is_left_out


def test_a_direction_is_that_beside_the_other_features():
    random = np.random.default_rng(0)
    age = random.normal(size=3000)
    frame = pd.DataFrame({"age": age, "dose": age + random.normal(size=3000) / 2}).round(1)
    frame["y"] = 1 * (random.logistic(size=3000) < 3 * frame.age - 1.5 * frame.dose)
    assert frame.dose.corr(frame.y) > 0.2
    source = "risk score s\npredict y\nfeatures all: thresholds(-1, 0, 1)\nscale auto\nshape auto all"
    assert np.diff(lines(riskdsl.compile(source, frame).fit(), "dose")).max() < 0


def test_explain_has_a_line_for_each_variable(cli, tmp_path):
    source = "risk score s\npredict y\nfeature age: thresholds(30, 50, 70)\nfeature fitness: thresholds(0)\npoints 1"
    riskdsl.compile(source, PEOPLE).fit().save(tmp_path / "fit.json")
    (tmp_path / "new.csv").write_text("age,fitness\n60,1\n")
    said = cli("explain", tmp_path / "fit.json", tmp_path / "new.csv", "--row", "1").stdout
    assert [line.split() for line in said.splitlines() if "age" in line] == [["age", "age", "=", "60", "+2"]]
