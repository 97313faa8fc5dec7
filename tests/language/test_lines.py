"""Groups, statements on one line of a variable, and bands by score. The data are simulated."""

from functools import cache

import numpy as np
import pandas as pd
import pytest
from exported import assert_as_predicted, database, python_rows
from support import errors

import riskdsl

GROUPS = 'feature home: groups(("owner", "parents"), ("rent", "other"))'
SCORECARD = "scale 600 at odds 50, double every 20"


@cache
def people():
    random = np.random.default_rng(0)
    frame = pd.DataFrame({"home": random.choice(["owner", "parents", "rent", "other"], 900)})
    frame["income"] = np.where(random.random(900) < 0.15, np.nan, random.integers(20, 160, 900))
    frame["late"] = random.integers(0, 2, 900)
    linear = frame.home.isin(["rent", "other"]) + frame.late - (frame.income / 60).fillna(-0.5)
    return frame.assign(y=1 * (random.logistic(size=900) < linear))


def fit(*statements, head="risk score s"):
    return riskdsl.compile("\n".join([head, "predict y", *statements]), people()).fit(threads=1)


def scores(card, **columns):
    return list(card.predict(pd.DataFrame({"home": "owner", "income": 120, "late": 0} | columns))["score"])


def test_a_gam_gives_each_group_its_observed_rate():
    risk = fit(GROUPS, "learn least_squares", head="gam g").predict(people())["risk"]
    observed = people().y.groupby(people().home.isin(["rent", "other"])).transform("mean")
    assert len(set(risk)) == 2
    np.testing.assert_allclose(risk, observed, atol=0.01)


@pytest.mark.parametrize("kind", ["bins(75, 110)", "thresholds(75, 110)"])
def test_a_pinned_line_holds_and_the_rest_is_fitted(kind):
    card = fit(f"feature income: {kind}", "points 3 for income >= 75 and income < 110", GROUPS, SCORECARD)
    low, middle, high, missing = scores(card, income=[50, 75, 110, np.nan])
    assert middle - low == 3 and high > middle and missing < low


def test_the_lowest_bin_of_a_scorecard_can_be_pinned_too():
    card = fit("feature income: bins(75, 110)", "points -20 for income < 75", SCORECARD)
    assert scores(card, income=[50]) == [card.to_dict()["base_points"] - 20]


@pytest.mark.parametrize("scale", [SCORECARD, "use at most 4 terms"])
def test_across_leaves_a_missing_value_to_the_fit(scale):
    card = fit("feature income: bins(75)", "points 0, 1 across income", "feature late", scale)
    low, missing = card.predict({"income": [50, None], "late": [0, 0]})["risk"]
    assert missing > 1.3 * low


LABELS = [
    'label income < 75 "R12: It\'s low"',
    'label income is missing "R13"',
    'label home in ("other", "rent") "R20"',
    'label late == true "R30"',
]


@pytest.mark.parametrize(("head", "setting"), [("risk score s", SCORECARD), ("gam g", "learn least_squares")])
def test_a_lines_label_is_its_reason_in_predict_and_the_exports(head, setting):
    model = fit("feature income: bins(75, 110)", "feature late", GROUPS, *LABELS, setting, head=head)
    frame = people().head(200)
    said = pd.DataFrame(model.predict(frame, reasons=3)).filter(like="reason")
    for label, rows in {
        "R12: It's low": frame.income < 75,
        "income": (frame.income >= 75) & (frame.income < 110),
        "R13": frame.income.isna(),
        "R20": frame.home.isin(["rent", "other"]),
        "R30": frame.late == 1,
    }.items():
        assert (said == label).any(axis=1).tolist() == rows.tolist(), label
    columns = frame.astype(object).where(frame.notna(), None).to_dict("list")
    assert_as_predicted(model, frame, python_rows(model.export("python", reasons=3), columns), reasons=3)
    with database("sqlite") as db:
        query = model.export("sql", dialect="sqlite", keep=["id"], reasons=3)
        assert_as_predicted(model, frame, db.run(query, columns), reasons=3)


def test_a_level_that_is_a_line_gives_its_label_as_the_reason():
    card = fit("feature home", 'label home == "rent" "R21"', SCORECARD)
    assert list(card.predict({"home": ["rent", "other"]}, reasons=1)["reason_1"]) == ["R21", "home"]


@pytest.mark.quick_every(3)
@pytest.mark.parametrize("scale", [SCORECARD, "scale 3"])
@pytest.mark.parametrize("test", ["<", "<=", ">", ">="])
def test_bands_by_score_speak_of_the_score_that_is_told(scale, test):
    card = ("feature income: bins(75, 110)", "feature late", GROUPS, scale)
    found = sorted(set(fit(*card).predict(people())["score"]), reverse=">" in test)
    first, second = found[1], found[-2]
    said = pd.DataFrame(fit(*card, f'bands "a" score {test} {first}, "b" score {test} {second}, "c"').predict(people()))
    expected = np.select([said.eval(f"score {test} {end}") for end in (first, second)], ["a", "b"], "c")
    assert said.band.tolist() == expected.tolist()


def test_bands_by_score_are_saved_printed_and_evaluated(tmp_path):
    fit("feature late", SCORECARD, 'bands "decline" score < 490, "approve"').save(tmp_path / "fit.json")
    card = riskdsl.load(tmp_path / "fit.json")
    assert "decline  if SCORE ≤ 489" in str(card)
    assert [each["count"] for each in card.evaluate(people())["bands"]] == people().groupby("late").size().tolist()


@pytest.mark.parametrize(
    ("statements", "code", "words"),
    [
        ("feature income: bins(75)\npoints 0 for income <= 75", "bad-value", "which has `income < 75`, `income >= 75`"),
        ("feature income: bins\npoints 0 for income < 75", "bad-value", "yet to be chosen"),
        ('feature income: bins(75)\nlabel income < 70 "Low"', "bad-value", "not a line"),
        ("feature income: thresholds(75)\npoints 1 for income < 75", "bad-value", "always has 0 points"),
        ("feature income: bins(75)\npoints 0, 1 across income\npoints 0 for income < 75", "conflicting-settings", ""),
        ("feature income: bins(75)\npoints 0 for income < 75\npoints 1 for 75 > income", "stated-twice", ""),
        (f'{GROUPS}\npoints 0 for home == "rent"', "bad-value", 'home in ("rent", "other")'),
        (f"{GROUPS}\npoints 0, 1, 2 across home", "bad-value", "2 groups"),
        ('feature home: groups(("owner", "parents"), "rent")', "unlisted-level", '"other"'),
        ('feature home: groups(("owner", "parents"), ("rent", "other", "owner"))', "stated-twice", '"owner"'),
        ('feature late\nbands "a" score < 1, "b" < 50%, "c"', "bad-value", "`score <`"),
        ('feature late\nbands "a" score < 2, "b" score < 1, "c"', "bad-value", "must rise"),
        ("feature late\npoints 1 for `code -9 of late and others`", "unknown-feature", "share no"),
    ],
)
def test_a_mistake_is_named(statements, code, words):
    (found,) = errors(f"risk score s\npredict y\n{statements}", people())
    assert found.code == code and words in f"{found.message} {found.hint}"


def test_a_gam_has_no_score_for_bands():
    (found,) = errors('gam g\npredict y\nfeature late\nbands "a" score < 1, "b"', people())
    assert found.code == "wrong-kind"
