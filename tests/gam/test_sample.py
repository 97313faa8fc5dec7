"""GAMs on weights, repeated rows and empty bins. The data are simulated."""

import numpy as np
import pandas as pd
import pytest
from cohorts import fitted, two_flags


@pytest.mark.parametrize("outcome", ["noisy", "exact", "yes or no", "counted"])
def test_a_gam_learns_levels_whose_rows_are_alike(outcome):
    random = np.random.default_rng(0)
    effect, level = random.normal(size=300), random.integers(0, 300, 60_000)
    y = effect[level] + random.normal(0, 0.3, len(level)) * (outcome == "noisy")
    is_logit = outcome in ("yes or no", "counted")
    frame = pd.DataFrame(
        {"job": [f"j{each}" for each in level], "y": 1 * (random.logistic(size=len(y)) < y) if is_logit else y}
    )
    frame = frame.value_counts().reset_index() if outcome == "counted" else frame.assign(count=1)
    fit = fitted("gam g\npredict y\nweight count\nfeature job: categories", frame)
    said = fit.predict({"job": [f"j{each}" for each in range(300)]})["prediction"]
    assert np.polyfit(effect, np.log(said / (1 - said)) if is_logit else said, 1)[0] == pytest.approx(1, abs=0.1)


def test_large_whole_weights_do_not_defeat_the_holdout():
    random = np.random.default_rng(0)
    frame = pd.DataFrame(random.normal(size=(1500, 4)), columns=list("abcy")).assign(w=random.integers(500, 1500, 1500))
    assert fitted("gam g\npredict y\nweight w\nfeatures all", frame).predict(frame).prediction.std() < 0.2


@pytest.mark.parametrize("learner", ["least_squares", "boosting", "backfitting"])
def test_the_unit_of_the_weights_does_not_change_a_gam(learner):
    frame, text = two_flags(), f"gam g\npredict y\nweight w\nfeature a, b\nlearn {learner}"
    for weight in (np.ones(5000), np.arange(5000) % 3 + 1.0, np.random.default_rng(1).uniform(0.5, 2, 5000)):
        risks = [
            fitted(text, frame.assign(w=w)).predict(frame).risk for w in (weight, weight / weight.sum(), weight * np.pi)
        ]
        np.testing.assert_allclose(risks[1:], [risks[0]] * 2, atol=1e-6)


@pytest.mark.parametrize("learner", ["least_squares", "boosting", "backfitting"])
@pytest.mark.parametrize("extra", ["", "feature z\npair x, z"])
def test_an_empty_bin_takes_its_neighbours_value_and_gets_a_note(learner, extra):
    data = {"x": [1, 2, 8, 9] * 5, "y": [0, 1, 10, 11] * 5, "z": [0, 1] * 10}
    fit = fitted(f"gam g\npredict y\nfeature x: thresholds(0, 3, 5, 20)\nlearn {learner}\n{extra}", data)
    said = fit.predict({"x": [-1, 1, 4, 9, 25], "z": [1] * 5})
    low, high = said["prediction"][[1, 3]]
    assert said["prediction"].tolist() == [low, low, low, high, high]
    assert high > low + 5
    assert [bool(note) for note in said["notes"]] == [True, False, True, False, True]


def test_an_ordered_level_without_rows_takes_its_neighbours_value():
    fit = fitted(
        'gam g\npredict y\nfeature s: ordered("a", "b", "c")', {"s": ["a", "b"] * 20, "y": [0, 10, 1, 11] * 10}
    )
    said = fit.predict({"s": ["b", "c"]})
    assert said["prediction"][0] == said["prediction"][1]
    assert said["notes"].tolist() == ["", "s is in a bin that training never saw"]
