"""The terms and cuts that a feature offers. The data are simulated."""

import numpy as np
import pandas as pd
import pytest
from cohorts import fitted
from support import points

import riskdsl

WITH_GAPS = pd.DataFrame({"a": [1, 9, 9, 1, None, -7] * 20, "b": [1, 1, 9, 9, 9, 1] * 20, "y": [0, 1, 1, 0, 1, 1] * 20})


@pytest.mark.parametrize("fixed", ["points 1 for high, a", "points 1"])
def test_fixed_points_add_no_term(fixed):
    text = "risk score s\npredict y\nfeature high = b > a\nfeature a: thresholds(5)\nspecial -7 for a\nscale auto\n"
    assert points(fitted(text + fixed, WITH_GAPS)) == {"high": 1, "a >= 5": 1}


def test_forced_points_do_not_force_in_a_missing_or_special_term():
    text = "risk score s\npredict y\nfeature a: thresholds(5)\nspecial -7 for a\npoints 1..3\nuse at most {} terms"
    assert [len(points(fitted(text.format(size), WITH_GAPS))) for size in (1, 3)] == [1, 3]


def test_a_gam_cuts_whole_numbers_at_whole_numbers():
    plan = riskdsl.compile("gam g\npredict y\nfeature x", {"x": [0, 1, 2, 3, 17], "y": [1, 2, 3, 4, 5]}).plan
    assert plan["sides"]["x"]["axis"]["edges"] == [1, 2, 3, 10]


def cuts_of(data, extra=""):
    terms = riskdsl.compile(f"risk score s\npredict y\nfeature x\npenalty 0.1\n{extra}", data).terms
    return [float(name.split()[-1]) for name in terms if "missing" not in name]


def test_a_fill_draws_no_cut():
    random = np.random.default_rng(0)
    x = np.where(random.random(3000) < 0.3, np.nan, random.normal(7.42, 0.08, 3000).round(6))
    data = {"x": x, "y": random.integers(0, 2, 3000)}
    assert cuts_of(data, "fill median for x") == cuts_of(data)
    assert all(cut == round(cut, 3) for cut in cuts_of(data))


@pytest.mark.parametrize("side", [1, -1])
def test_a_rare_event_in_a_tail_gets_a_cut(side):
    random = np.random.default_rng(0)
    x = random.uniform(0, 1000, 20_000)
    y = random.random(len(x)) < np.where(x >= 990, 0.5, 0.002)
    cuts = cuts_of({"x": side * x, "y": y})
    assert side * 990 in cuts
    assert len(cuts) == 10
