"""Warnings about a fit that could mislead. The data are simulated."""

import numpy as np
import pandas as pd
import pytest
from cohorts import fitted, two_flags
from support import points


def warnings_of(fit, code):
    return [each for each in fit.diagnostics if each.code == code]


def test_a_code_without_a_term_is_neutral_and_named_as_a_reason():
    data = {"x": [1] * 100 + [30] * 100 + [-7] * 10, "y": [1] * 90 + [0] * 100 + [1] * 10 + [0] * 8 + [1] * 2}
    fit = fitted("risk score s\npredict y\nfeature x: thresholds(20)\nspecial -7, -8 for x\nuse at most 1 term", data)
    said = fit.predict({"x": [1, -7, -8, None, 30]}, reasons=1)
    assert said["score"][0] == said["score"][1] > said["score"][-1]
    assert said["reason_1"].tolist() == ["x", "x = -7", "x = -8", "x is missing", ""]
    assert said["notes"][:3].tolist() == ["", "", "x has the code -8, which training never saw"]


@pytest.mark.parametrize("header", ["risk score s\npenalty 0.001", "decision rule r\npenalty 0.001", "gam g"])
@pytest.mark.parametrize(
    ("statement", "count"), [("monotone decreasing a", 1), ("sign negative a", 1), ("sign positive a", 0)]
)
def test_a_direction_against_the_data_is_warned_of(header, statement, count):
    fit = fitted(f"{header}\npredict y\nfeature a, b\n{statement}", two_flags(600))
    assert len(warnings_of(fit, "against-the-data")) == count


@pytest.mark.parametrize("scale", ["auto", "1"])
def test_fixed_points_against_the_outcome_are_warned_of(scale):
    text = f"risk score s\npredict y == {{}}\nfeature a, b\npoints 1\nscale {scale}"
    assert [len(warnings_of(fitted(text.format(y), two_flags(600)), "against-the-data")) for y in (0, 1)] == [1, 0]


def test_a_term_that_fairness_turns_round_is_warned_of():
    random = np.random.default_rng(0)
    group = random.integers(0, 2, 4000)
    frame = pd.DataFrame({"g": group, "x": random.integers(0, 4, 4000) + 2 * group})
    frame["y"] = 1 * (random.logistic(size=4000) < frame.x + frame.g - 3)
    text = "decision rule r\npredict y\nfeature g\nfeature x: number\nuse at most 2 terms\n"
    text += "fair positive_rate across g within {}"
    fair, free = (fitted(text.format(limit), frame) for limit in ("5%", "100%"))
    assert points(fair)["g"] < 0
    assert ["`g`" in each.message for each in warnings_of(fair, "against-the-data")] == [True]
    assert not warnings_of(free, "against-the-data")
