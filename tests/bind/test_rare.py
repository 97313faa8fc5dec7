"""Rare values, codes that columns share, and the points of single lines. The data are simulated."""

import io
import json
from functools import cache

import numpy as np
import pandas as pd
import pyomo.environ as pyo
import pytest
import statsmodels.api as sm
from exported import assert_as_predicted, database, python_rows
from support import errors, points

import riskdsl
from riskdsl._bind import cuts

SCALE = "scale 600 at odds 50, double every 20"
ROWS = 2000


@cache
def people():
    """The first 4 rows all have the event, and all that is rare."""
    random = np.random.default_rng(0)
    frame = pd.DataFrame({"flag": 1.0 * (random.random(ROWS) < 0.4), "x": 1.0 * random.integers(0, 40, ROWS)})
    frame["job"], frame["lab"] = random.choice(["a", "b"], ROWS), 1.0 * random.integers(0, 2, ROWS)
    frame.loc[200:499, "lab"] = np.nan
    linear = frame.flag + (frame.x >= 20) + (frame.job == "b") + frame.lab.fillna(2) - 3.5
    frame["y"] = 1 * (random.logistic(size=ROWS) < linear)
    frame.loc[:3, ["flag", "x", "job", "y"]] = [np.nan, -7, "z", 1]
    return frame


def fitted(statements, frame=None):
    return riskdsl.compile(f"risk score s\npredict y\n{statements}", people() if frame is None else frame).fit()


def line_points(fit, feature):
    return {row["label"]: row["points"] for row in fit.table() if row["feature"] == feature}


RARE = ["feature flag", "feature x: thresholds(20)\nspecial -7 for x", "feature job"]


@pytest.mark.parametrize(("feature", "name"), list(zip(RARE, ["flag", "x", "job"], strict=True)))
def test_a_plain_card_scores_a_rare_value_as_the_typical_one(feature, name):
    known = people()[name][4:]
    value = known.mode()[0] if name == "job" else known.quantile(0.5, interpolation="lower")
    fit = fitted(f"{feature}\nscale 2\nuse at most 2 terms")
    assert fit.predict(people()[:1]).score[0] == fit.predict({name: [value]})["score"][0]


def test_a_scorecards_number_scores_a_rare_code_as_its_median():
    fit, median = fitted(f"feature x: number\nspecial -7 for x\n{SCALE}"), people().x[4:].median()
    assert list(points(fit)) == ["x"]
    assert len(set(fit.predict({"x": [-7, None, median]})["score"])) == 1


@pytest.mark.parametrize("feature", [*RARE, "feature job: categories(max = 3)"])
def test_a_scorecard_gives_a_rare_value_the_mean_points(feature):
    fit = fitted(f"{feature}\n{SCALE}")
    score = fit.predict(people()).score
    assert score[4:].nunique() == 2
    assert score[0] == pytest.approx(score[4:].mean(), abs=0.5)


def test_a_common_missing_value_keeps_its_term():
    fit = fitted("feature lab\nuse at most 2 terms")
    assert points(fit)["lab is missing"] > 0


@pytest.mark.parametrize("kind", ["binary", "bins(1)", "thresholds(1)"])
@pytest.mark.parametrize("stated", [0, -20])
def test_one_line_is_pinned_and_the_rest_is_the_best_beside_it(kind, stated):
    frame, factor = people(), 20 / np.log(2)
    fit = fitted(f"feature lab: {kind}\n{SCALE}\npoints {stated} for lab is missing")
    lines = list(line_points(fit, "lab").values())
    real = sm.GLM(
        frame.y,
        sm.add_constant(frame.lab.fillna(0)),
        sm.families.Binomial(),
        offset=-stated / factor * frame.lab.isna(),
    ).fit()
    assert (lines[0], lines[2]) == (0, stated)
    assert lines[1] == pytest.approx(-factor * real.params.lab, abs=1)
    assert [each.code for each in fit.diagnostics] == []


@pytest.mark.parametrize(
    ("statements", "change", "gained"),
    [
        ("feature flag\npoints 1..2 for flag is missing", {"flag": np.nan}, 2),
        ("feature x: bins(20)\nspecial -7 for x\npoints -3 for x == -7", {"x": -7}, -3),
        ("feature x: bins(20)\npoints 0, 1 across x\npoints 4 for x is missing", {"x": np.nan}, 4),
        ("feature half = x / 2: thresholds(10)\npoints 3 for half is missing", {"x": np.nan}, 3),
        ("feature job\npoints 2 for job is missing", {"job": None}, 2),
    ],
)
def test_a_stated_line_holds_even_if_it_is_rare_or_unseen(statements, change, gained):
    fit = fitted(f"{statements}\nuse at most 3 terms")
    assert fit.predict(people().iloc[[9]].assign(**change)).score.tolist() == [gained]
    assert gained in pd.read_csv(io.StringIO(fit.export("scorecard"))).points.tolist()
    assert all(each["holds"] for each in fit.to_dict()["constraints"])


def test_a_stated_line_counts_among_the_possible_cases_and_in_a_clash():
    with pytest.raises(riskdsl.NoModelError) as caught:
        fitted("feature x: thresholds(20)\nintercept -1\npoints 5 for x is missing\nrequire risk <= 90%")
    assert "points 5 for x is missing" in [each["text"] for each in caught.value.result["conflict"]]


@pytest.mark.parametrize(
    ("statements", "code"),
    [
        ("points 0 for x < 21", "bad-value"),
        ("points 0 for x is not missing", "bad-value"),
        ("points 0 for x == 5", "bad-value"),
        ("points 0 for x, x is missing", "bad-value"),
        ("points 0 for lab is missing", "unknown-feature"),
        ("points 0 for x is missing\npoints 1 for (x is missing)", "stated-twice"),
        ("points 0 for x is missing\nfill median for x", "conflicting-settings"),
        ("points 0, 1 across x\npoints 1 for x is missing\nrisks 0..1: 5%", "conflicting-settings"),
    ],
)
def test_a_condition_that_is_no_line_is_refused(statements, code):
    found = errors(f"risk score s\npredict y\nfeature x: bins(20)\n{statements}", people())
    assert [each.code for each in found] == [code]


@cache
def bureau():
    """The first 200 rows have no record, and the next 3 lack `a` alone."""
    random = np.random.default_rng(1)
    frame = pd.DataFrame(1.0 * random.integers(0, 40, (ROWS, 4)), columns=["a", "b", "c", "idle"])
    linear = np.where(frame.index < 200, 1.5, 0.5 - (frame[["a", "b", "c"]] >= 20).sum(axis=1))
    frame.loc[:199], frame.loc[200:202, "a"] = -9, -9
    return frame.assign(y=1 * (random.logistic(size=ROWS) < linear))


@cache
def bureau_card():
    statements = "features all: bins(20)\nspecial -9 for all\nmonotone decreasing a\nuse at most 4 features"
    return fitted(f'{statements}\nlabel b == -9 "No record"\n{SCALE}', bureau())


def test_a_shared_code_is_one_line_that_reads_only_the_cards_columns(tmp_path):
    bureau_card().save(tmp_path / "fit.json")
    fit, frame = riskdsl.load(tmp_path / "fit.json"), bureau().drop(columns="idle")
    assert [name for name in points(fit) if "-9" in name and " or " not in name] == ["code -9 of b and others"]
    assert "4.  No record" in str(fit)
    assert fit.predict(frame).risk[0] == pytest.approx(frame.y[:200].mean(), abs=0.01)


@pytest.mark.parametrize("name", ["a", "b", "c"])
def test_a_shared_code_in_one_column_is_neutral_and_noted(name):
    fit, others = bureau_card(), bureau()[203:]
    before, after = fit.predict(others), fit.predict(others.assign(**{name: -9}))
    assert after.score.mean() == pytest.approx(before.score.mean(), abs=0.6)
    assert set(after.notes) == {"the code -9 is in only some of the columns that share it"}
    assert set(before.notes) == set(fit.predict(bureau()[:200]).notes) == {""}


@pytest.mark.quick_every(3)
@pytest.mark.parametrize("header", ["gam", "with its line", "without its line"])
def test_a_shared_code_is_one_reason_in_predict_and_in_the_exports(header):
    features = 'feature a, b, c: bins(20)\nspecial -9 for all\nlabel b == -9 "No record"'
    if header == "gam":
        fit = riskdsl.compile(f"gam g\npredict y\n{features}\nlearn least_squares", bureau()).fit()
    else:
        fit = fitted(f"{features}\n{SCALE}" + "\nuse a, b, c\nuse at most 3 features" * ("without" in header), bureau())
    cases = bureau()[198:210].copy()
    cases.loc[199, "c"] = np.nan
    said = fit.predict(cases, reasons=3)
    assert said.filter(like="reason").iloc[0].fillna("").tolist() == ["No record", "", ""]
    assert "a = -9" in said.filter(like="reason").iloc[2].tolist()
    if header != "gam":
        assert said.points_lost_1.iloc[0] == fit.predict(bureau()).score.max() - said.score.iloc[0]
    columns = {name: [None if np.isnan(each) else each for each in cases[name]] for name in "abc"}
    assert_as_predicted(fit, columns, python_rows(fit.export("python", reasons=3), columns), reasons=3)
    query = fit.export("sql", dialect="duckdb", keep=["id"], reasons=3)
    with database("duckdb") as db:
        assert_as_predicted(fit, columns, db.run(query, columns), reasons=3)


def test_nobody_loses_points_by_lacking_a_shared_code():
    frame = bureau().assign(y=lambda f: np.where(f.index < 200, f.index < 4, f.y) * 1)
    fit = fitted(f"feature a, b: bins(20)\nspecial -9 for all\n{SCALE}", frame)
    assert points(fit)["code -9 of b and others"] > 0
    assert set(fit.predict(frame[203:], reasons=3).filter(like="reason").fillna("").stack()) == {"", "a", "b"}


def test_codes_on_other_rows_are_not_shared():
    frame = bureau().assign(b=lambda f: np.roll(f.b, 50))
    program = riskdsl.compile("risk score s\npredict y\nfeature a, b: bins(20)\nspecial -9 for all", frame)
    assert {"a == -9", "b == -9"} <= set(program.terms)


def test_pyomo_has_the_points_that_a_scorecard_tells(tmp_path):
    program = riskdsl.compile(f"risk score s\npredict y\nfeature flag\nfill 0 for flag\n{SCALE}", people())
    assert points(program.fit())["flag"] < -15
    model = program.to_pyomo()
    model.mild = pyo.Constraint(expr=model.points["flag"] >= -10)
    pyo.SolverFactory("appsi_highs").solve(model, options={"mip_rel_gap": 0})
    assert points(program.from_pyomo(model)) == {"flag": -10}
    program.lower(to=tmp_path / "m.lp")
    assert json.loads((tmp_path / "m.lp.map.json").read_text())["terms"][0]["points"].startswith("points")


def test_filled_bins_have_no_neutral_line():
    fit = fitted("feature lab: bins(1)\nfill median for lab\nuse at most 2 terms")
    assert "neutral" not in fit.to_dict()
    assert "neutral" not in str(fit)


@pytest.mark.parametrize(("count", "most", "wanted"), [(6, 2, [2, 4]), (4, 1, [2]), (6, 1, [3]), (5, 2, [2, 3])])
def test_equally_common_values_are_cut_evenly(count, most, wanted):
    values = np.repeat(np.arange(count, dtype=float), 20)
    assert [cut for _, cut in cuts.automatic(values, np.ones(len(values)), values % 2, most, ">=")] == wanted


@pytest.mark.parametrize("header", ["risk score s\nuse at most 1 term", "gam g"])
@pytest.mark.parametrize(
    ("time", "event", "codes"),
    [
        ("days", "status > 0", []),
        ("years", "status > 0", ["grouped-time"]),
        ("days", "status == 1\ncompeting false", []),
    ],
)
def test_heavy_ties_get_a_note(header, time, event, codes):
    random = np.random.default_rng(2)
    x = random.integers(0, 2, ROWS)
    time_to_event = random.exponential(4 / 4.0**x)
    frame = pd.DataFrame({"x": x, "days": np.ceil(365 * time_to_event), "years": np.ceil(time_to_event)})
    frame["status"] = random.choice(3, ROWS, p=[0.2, 0.7, 0.1])
    program = riskdsl.compile(f"{header}\npredict {event}\ntime {time}\nhorizon 2\nfeature x", frame)
    assert [each.code for each in program.diagnostics] == codes
