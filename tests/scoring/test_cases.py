"""Fills, special codes and "every possible case", where features and conditions share a column."""

import itertools

import numpy as np
import pandas as pd
import pytest
from support import errors, points

import riskdsl

SCORE = "risk score s\npredict y\nuse at most 3 terms\n"


def counts(names, *groups):
    """Each group is its values, then how many rows are positive and how many negative."""
    rows = [(*values, y) for *values, yes, no in groups for y in [1] * yes + [0] * no]
    return pd.DataFrame(rows, columns=[*names.split(), "y"])


def fit(statements, frame, header=SCORE):
    return riskdsl.compile(header + statements, frame).fit()


CODED = counts("x", (1, 18, 2), (2, 18, 2), (5, 2, 18), (9, 2, 18), (-7, 2, 18))
GAPPED = counts("x flag", (1, 0, 2, 18), (9, 1, 18, 2), (np.nan, np.nan, 15, 5))


def test_monotone_holds_where_another_feature_turns_missing():
    frame = counts("age smoker", (40, 0, 5, 5), (70, 0, 5, 5), (70, 1, 8, 2), (40, np.nan, 5, 5), (70, np.nan, 1, 19))
    card = fit("feature age: thresholds(60)\nfeature both = age >= 60 and smoker\nmonotone increasing age", frame)
    grid = pd.DataFrame(itertools.product([0, 1, np.nan], [40, 59.5, 60, 70]), columns=["smoker", "age"])
    assert (np.diff(card.predict(grid).score.to_numpy().reshape(3, 4)) >= 0).all()


def test_a_risk_limit_covers_a_column_that_only_the_filter_makes_yes_or_no():
    frame = counts("n", (0, 1, 19), (1, 18, 2), (4, 5, 5))
    start = "rows where n <= 1\nfeature n\n"
    assert fit(start + "require risk <= 10% when n < 3", frame).predict(frame).risk.max() <= 0.1
    assert points(fit(start + "require risk <= 10% when n == 0\nrequire risk >= 80% when n > 0", frame)) == {"n": 5}


@pytest.mark.parametrize("feature", ["feature n = a + b: thresholds(1, 2)", "feature n"])
def test_no_possible_case_lies_between_two_counts(feature):
    frame = counts("a b", (0, 0, 1, 19), (1, 0, 1, 19), (0, 1, 1, 19), (1, 1, 18, 2))
    frame = frame if "=" in feature else frame.assign(n=frame.a + frame.b)
    loose, strict = (fit(f"{feature}\nrequire risk >= 80% when n {test}", frame) for test in (">= 2", "> 1"))
    assert points(loose) == points(strict) == {"n >= 2": 5}
    assert ["stay whole" in str(each) for each in (loose, strict)] == [False, True]


def test_a_possible_case_may_lie_between_two_amounts():
    frame = counts("x", (0.5, 1, 19), (2, 18, 2))
    assert (
        fit("feature x: thresholds(2)\nrequire risk >= 80% when x > 1", frame).predict({"x": [1.5]})["risk"][0] >= 0.8
    )


def test_the_card_names_a_code_that_only_a_definition_reads():
    card = fit("feature x: thresholds(9)\nfeature low = x < 3\nspecial -7 for x\nuse at most 0 terms of x", CODED)
    assert "x: -7 is a code, not an amount, which low takes as missing" in str(card)


def test_a_condition_skips_special_codes_unless_it_names_them():
    start = "feature x: thresholds(9)\nfeature low = x < 3\nspecial -7 for x\nrequire positive_rate >= 100% when "
    for condition, decision in (("low", 0), ("x == -7", 1)):
        card = fit(start + condition, CODED, SCORE.replace("risk score", "decision rule"))
        assert card.predict({"x": [-7]})["decision"][0] == decision


def test_the_card_does_not_say_that_a_missing_value_scores_zero_where_it_scores():
    card = fit("feature bad = x > 7 or x is missing", GAPPED)
    assert card.predict({"x": [None]})["score"][0] > 0
    assert "A missing value scores 0" not in str(card)


@pytest.mark.parametrize(
    ("statements", "code"),
    [
        ("feature x\nfeature again = x\nfill 1 for x\nfill 9 for again", "stated-twice"),
        ("feature x\nfeature again = x\nspecial 1 for x\nspecial 9 for again", "stated-twice"),
        ("feature flag\nfill 0.5 for flag", "type"),
        ("feature absent = x is missing\nfill 1 for x", "unknown-feature"),
    ],
)
def test_a_fill_or_code_that_could_not_act_is_refused(statements, code):
    assert [each.code for each in errors(SCORE + statements, GAPPED)] == [code]


@pytest.mark.parametrize(("value", "hints"), [("rnet", ['did you mean "rent"?']), ("unknown", []), ("rent", [])])
def test_a_fill_that_looks_like_a_slip_gets_a_warning(value, hints):
    frame = counts("home", ("rent", 9, 5), ("own", 3, 9), (None, 4, 4))
    program = riskdsl.compile(f'{SCORE}feature home\nfill "{value}" for home', frame)
    assert [each.hint for each in program.diagnostics] == hints


def test_the_risk_table_of_a_number_spans_every_row():
    frame = counts("x", (-3.7, 1, 19), (0.2, 10, 10), (3.4, 19, 1))
    card = fit("feature x: number\npoints 1", frame)
    assert min(card._model.scores) <= -3.7 < 3.4 <= max(card._model.scores)
