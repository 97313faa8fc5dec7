"""A card written out by `--to risk` is fitted again and compared. The data are simulated, but for the credit table."""

import os
import re

import pandas as pd
import pytest
from random_cards import random_card, random_model
from support import EXAMPLES

import riskdsl
from riskdsl._syntax.formatter import format_model

ROUNDS = 5 if os.environ.get("RISKDSL_TEST_EVERYTHING") else 1
CREDIT = EXAMPLES / "data" / "credit.csv"
LOANS = """risk score loans  # kept
predict status == "bad"
let widest = 3
feature seniority, income: bins(max = widest, least = 10%)
feature home: categories(max = 2)
monotone decreasing seniority, income
scale 600 at odds 50, double every 20
"""


def assert_alike(fit, again, *tables):
    for table in tables:
        said = [pd.DataFrame(each.predict(table, reasons=3)).drop(columns="notes") for each in (fit, again)]
        pd.testing.assert_frame_equal(*said, atol=1e-6)


@pytest.mark.quick_every(7)
@pytest.mark.parametrize("seed", range(30 * ROUNDS))
def test_a_random_card_fitted_again_scores_every_row_the_same(seed):
    source, training, new = random_model(seed)
    fit = riskdsl.compile(source, training).fit(threads=1)
    text = fit.export("risk")
    assert format_model(text) == text
    assert_alike(fit, riskdsl.compile(text, training).fit(threads=1), training, new)


def test_a_published_card_is_its_own_text():
    source = (EXAMPLES / "curb65.risk").read_text(encoding="utf-8")
    assert riskdsl.compile(source).fit().export("risk") == format_model(source)


def test_a_stated_card_keeps_the_labels_of_its_lines():
    text = random_card(1)[0].export("risk")
    assert 'label stage in ("III",) "R1: Late stage"' in text


@pytest.fixture(scope="module")
def loans():
    return riskdsl.compile(LOANS, CREDIT, constants={"widest": 4}).fit(threads=1)


@pytest.mark.slow
def test_comments_statements_and_set_constants_are_kept(loans):
    lines = loans.export("risk").splitlines()
    assert {"risk score loans  # kept", "let widest = 4", "monotone decreasing seniority, income"} <= set(lines)


@pytest.mark.slow
def test_without_its_points_line_a_variable_is_fitted_again(loans):
    spoiled = re.sub(r"points .* across home", "points 0, 0 across home", loans.export("risk"))
    assert "home" not in [each["feature"] for each in riskdsl.compile(spoiled, CREDIT).fit().to_dict()["terms"]]
    freed = riskdsl.compile(spoiled.replace("points 0, 0 across home", ""), CREDIT).fit(threads=1)
    assert freed.status == "optimal"
    assert_alike(loans, freed, CREDIT)


@pytest.mark.slow
def test_pinning_the_bins_leaves_the_missing_value_its_points(loans):
    text = loans.export("risk")
    (line,) = re.findall(r"points -?[1-9]\d* for income is missing", text)
    assert_alike(loans, riskdsl.compile(text.replace(line, ""), CREDIT).fit(threads=1), CREDIT)


@pytest.mark.parametrize(
    "statements",
    [
        "feature area: categories(max = 2)\npoints 1\nintercept -2",
        "let old = age > 40\r\nfeature old, flag  # why\r\nrequire points(old) >= points(flag)\r\npoints 0..3 for old",
        "feature age: bins(30, 45)\nrequire risk <= 45% when age < 30",
    ],
)
def test_an_unusual_card_fitted_again_is_the_same(statements):
    _, training, new = random_model(0)
    fit = riskdsl.compile(f"risk score s\npredict y\nuse at most 3 terms\n{statements}", training).fit(threads=1)
    assert_alike(fit, riskdsl.compile(fit.export("risk"), training).fit(threads=1), training, new)


@pytest.mark.parametrize(("levels", "reason"), [(["a\nb", "c"], "line break"), ([1, 2, 3, -9], "special codes")])
def test_levels_that_cannot_be_listed_are_refused(levels, reason):
    source = "risk score s\npredict y\nfeatures all: categories\nspecial -9 for all\npoints 1"
    fit = riskdsl.compile(source, {"x": levels * 2, "y": [1, 0] * len(levels)}).fit()
    with pytest.raises(riskdsl.RiskError, match=reason):
        fit.export("risk")


def test_a_shrunk_card_keeps_its_risks():
    _, training, new = random_model(0)
    source = "risk score s\npredict y\nfeature flag, stage\nuse at most 2 terms\nscale auto(shrink = true)"
    fit = riskdsl.compile(source, training).fit(threads=1)
    assert fit.to_dict()["shrinkage"] < 1
    assert_alike(fit, riskdsl.compile(fit.export("risk"), training).fit(), training, new)


@pytest.mark.slow
def test_a_gam_and_a_recalibrated_card_are_refused(loans):
    gam = riskdsl.compile("gam g\npredict income\nfeature home\nlearn least_squares", CREDIT).fit()
    moved = loans.recalibrate(EXAMPLES / "data" / "credit_later.csv", intercept_only=True)
    for fit, reason in ((gam, "no points"), (moved, "recalibrated")):
        with pytest.raises(riskdsl.RiskError, match=reason):
            fit.export("risk")
