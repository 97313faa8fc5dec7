import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm

import riskdsl


def shapes(body, frame):
    return riskdsl.compile(f"gam g\npredict y\n{body}", frame).fit()._model.shapes


@pytest.mark.parametrize("learner", ["least_squares", "backfitting"])
@pytest.mark.parametrize("outcome", ["link identity", "link logit", "time t\nhorizon 1"])
def test_stacked_copies_of_a_cluster_tell_no_more_than_one(learner, outcome):
    random = np.random.default_rng(0)
    frame = pd.DataFrame({"a": random.uniform(-2, 2, 300), "job": random.choice([*"pqrs"], 300), "id": range(300)})
    frame = frame.assign(y=np.sin(frame.a) + random.normal(size=300), t=random.exponential(size=300))
    frame = frame if outcome == "link identity" else frame.assign(y=1 * (frame.y > 0))
    body = f"feature a: spline\nfeature job\nlearn {learner}\n{outcome}"
    for one, ten in zip(shapes(body, frame), shapes(f"{body}\ncluster id", pd.concat([frame] * 10)), strict=True):
        np.testing.assert_allclose(ten.values, one.values, atol=0.05)
        np.testing.assert_allclose(ten.spread, one.spread, rtol=0.15)


def visits(seed, people, each):
    """Simulated. `a` belongs to the person and `b` to the visit, and people differ in their level and slope in `b`."""
    random, person = np.random.default_rng(seed), np.repeat(np.arange(people), each)
    a, level, slope = random.normal(size=(3, people))[:, person]
    b, noise = random.normal(size=(2, len(person)))
    return pd.DataFrame({"id": person, "a": a, "b": b, "y": a + level + (1 + slope) * b + noise})


def slope_and_band(shape):
    width = np.ptp(shape.axes[0].edges)
    return (shape.values[1] - shape.values[0]) / width, 2 * (shape.spread[0] + shape.spread[1]) / width


def test_a_slopes_band_is_the_sandwichs():
    frame = visits(0, 200, 10)
    peer = sm.OLS(frame.y, sm.add_constant(frame[["a", "b"]])).fit(cov_type="cluster", cov_kwds={"groups": frame.id})
    for shape in shapes("feature a, b: number\nlearn least_squares\ncluster id", frame):
        assert slope_and_band(shape)[1] == pytest.approx(2 * peer.bse[shape.name], rel=0.15)


def test_bands_from_few_clusters_cover_the_truth():
    body = "feature a, b: number\nlearn least_squares\ncluster id"
    found = np.array([[*map(slope_and_band, shapes(body, visits(seed, 8, 20)))] for seed in range(60)])
    assert (np.abs(found[..., 0] - 1) < found[..., 1]).mean() > 0.9
