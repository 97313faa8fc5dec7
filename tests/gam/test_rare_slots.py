import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from scipy.special import expit, logit

import riskdsl

LEARNERS = ["", "learn boosting(holdout = 0)", "learn backfitting", "learn least_squares"]


def fitted(body, frame):
    return riskdsl.compile(f"gam g\npredict y\n{body}", frame).fit()


def cohort(rows=1500):
    """Simulated. Only age matters, and by chance none of the first 12 rows has the event."""
    random = np.random.default_rng(0)
    frame = pd.DataFrame({"age": random.uniform(30, 75, rows), "x": random.integers(1, 60, rows).astype(float)})
    frame["y"] = 1 * (random.random(rows) < expit((frame.age - 60) / 10))
    frame.loc[:11, "y"] = 0
    return frame


@pytest.mark.quick_every(3)
@pytest.mark.parametrize("learner", LEARNERS)
@pytest.mark.parametrize(
    ("statement", "rare"),
    [
        ("feature x: spline", np.nan),
        ("feature x\nspecial -9 for x", -9),
        ("feature x: number", np.nan),
        ("feature x: bins(30, 100)", 200),
        ("feature x: spline\npair age, x: spline", np.nan),
        ("feature high = x > 100", 200),
        ("feature group = round(x / 30): categories", 200),
    ],
)
def test_a_dozen_rows_without_events_do_not_make_their_value_safe(learner, statement, rare):
    frame = cohort()
    frame.loc[:11, "x"] = rare
    fit = fitted(f"feature age: spline\n{statement}\n{learner}", frame)
    usual, odd = (logit(fit.predict(frame[:12].assign(x=x)).risk).mean() for x in (30, rare))
    assert -1.9 < odd - usual < 0.2


@pytest.mark.parametrize("learner", LEARNERS)
def test_a_missing_value_with_many_rows_keeps_its_effect(learner):
    frame = cohort(3000)
    frame.loc[:599, "x"] = np.nan
    frame.loc[:599, "y"] = 1 * (np.random.default_rng(1).random(600) < expit((frame.age[:600] - 60) / 10 + 2))
    fit = fitted(f"feature age: spline\nfeature x: number\n{learner}", frame)
    usual, odd = logit(fit.predict(pd.DataFrame({"age": 50, "x": [30, np.nan]})).risk)
    assert odd - usual == pytest.approx(2, abs=0.3)


def test_levels_with_plenty_of_rows_agree_with_a_glm():
    frame = cohort(4000)
    design = pd.get_dummies(pd.cut(frame.age, [0, 45, 60, 99], right=False)).assign(high=frame.x > 30).astype(float)
    fit = fitted("feature age: bins(45, 60)\nfeature high = x > 30\nlearn least_squares", frame)
    peer = sm.GLM(frame.y, design, sm.families.Binomial()).fit()
    np.testing.assert_allclose(fit.predict(frame).risk, peer.fittedvalues, atol=1e-3)


@pytest.mark.parametrize("spread", [0.0, 0.5, 3.0])
def test_many_small_levels_are_drawn_in_as_far_as_their_spread_warrants(spread):
    random = np.random.default_rng(0)
    effects, level = random.normal(0, spread, 80), np.arange(320) % 80
    frame = pd.DataFrame({"site": [f"s{each}" for each in level], "y": effects[level] + random.normal(size=320)})
    means = frame.groupby(level).y.mean()
    best = means.mean() + (means - means.mean()) * spread**2 / (spread**2 + 1 / 4)
    said = fitted("feature site\nlearn least_squares", frame).predict(frame[:80]).prediction
    assert np.sqrt(np.mean((said - best) ** 2)) < 0.15
