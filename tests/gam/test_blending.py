import numpy as np
import pandas as pd
import pytest

import riskdsl


def program(body, frame):
    return riskdsl.compile(f"gam g\npredict y\n{body}", frame)


def simulated(formula, rows, noise, seed=0):
    random = np.random.default_rng(seed)
    frame = pd.DataFrame(random.normal(size=(rows, 4)), columns=list("abcd"))
    return frame.assign(y=formula(frame) + noise * random.normal(size=rows))


def error(body, formula, rows, noise):
    fresh = simulated(formula, 3000, 0, seed=1)
    said = program(body, simulated(formula, rows, noise)).fit().predict(fresh).prediction
    return np.sqrt(np.mean((said - fresh.y) ** 2))


def test_the_blend_beats_both_learners_where_one_shape_jumps_and_others_are_smooth():
    def formula(frame):
        return 2 * (frame.a > 0.3) + frame.b + np.tanh(frame.c) - 0.7 * frame.d

    blend, steps, splines = (
        error(f"features all\n{learner}", formula, 600, 0.7)
        for learner in ("", "learn boosting", "learn least_squares")
    )
    assert blend < 0.9 * min(steps, splines)


@pytest.mark.slow
def test_held_out_rows_keep_a_spline_from_blurring_jumps():
    def formula(frame):
        return np.floor(2 * frame.a.clip(-1.5, 1.5)) % 2

    assert error("features all", formula, 2000, 0.1) < 1.1 * error("features all\nlearn boosting", formula, 2000, 0.1)


@pytest.mark.parametrize(
    ("body", "blends"),
    [
        ("features all", True),
        ("feature a\nfeature b: number", True),
        ("features all\nlearn boosting", False),
        ("features all: trees", False),
        ("features all: spline", False),
        ("feature a\nfeature b: trees", False),
    ],
)
def test_a_named_learner_or_shape_is_kept(body, blends):
    frame = simulated(lambda frame: frame.a + frame.b, 100, 1)
    compiled = program(body, frame)
    assert bool(compiled.plan["blend"]) == blends
    if not blends:
        named = program(body if "learn" in body else f"{body}\nlearn boosting", frame)
        assert compiled.fit().shapes == named.fit().shapes


def test_a_blend_keeps_its_directions_curves_and_lines():
    frame = simulated(lambda frame: np.sin(3 * frame.a) + np.cos(3 * frame.b) + frame.c**2 + np.sin(frame.d), 500, 0.3)
    body = "feature a, b, d\nfeature c: number\nmonotone increasing a\nshape peak b\nshape convex d"
    fit, grid = program(body, frame).fit(), np.linspace(-2, 2, 81)
    a, b, c, d = (np.diff(fit.predict(frame.iloc[[0] * 81].assign(**{name: grid})).prediction) for name in "abcd")
    assert program(body, frame).plan["blend"]
    assert fit.to_dict()["solver"] == "boosting"
    assert a.min() > -1e-9 < 0.2 < a.sum()
    assert b[: np.flatnonzero(b > 1e-9)[-1]].min() > -1e-9 > b.min()
    assert np.ptp(c) < 1e-9
    assert np.diff(d).min() > -1e-9


@pytest.mark.parametrize("learner", ["", "learn boosting", "learn least_squares"])
def test_the_outcomes_unit_does_not_change_the_fit(learner):
    frame = simulated(lambda frame: frame.a, 300, 1)
    small, large = (
        program(f"features all\n{learner}", frame.assign(y=frame.y * unit)).fit().predict(frame).prediction / unit
        for unit in (2.0**-14, 2.0**14)
    )
    np.testing.assert_allclose(small, large, atol=1e-4)


def test_copies_of_every_row_do_not_roughen_the_blend():
    frame, fresh = (simulated(lambda frame: frame.a, 400, noise, seed) for noise, seed in ((2, 0), (0, 1)))
    once, copied = (
        np.std(program("features all", each).fit().predict(fresh).prediction - fresh.y)
        for each in (frame, pd.concat([frame] * 20))
    )
    assert copied < 1.2 * once


def test_a_single_cluster_or_no_feature_at_all_still_gives_a_model():
    frame = simulated(lambda frame: frame.a, 100, 1).assign(site=1)
    for statement in ("cluster site", "use at most 0 features"):
        said = program(f"feature a, b\n{statement}", frame).fit().predict(frame).prediction
        assert said.mean() == pytest.approx(frame.y.mean())
