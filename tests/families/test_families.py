"""Outcome families, against statsmodels and their own definitions. All data are simulated."""

import io

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from support import errors

import riskdsl
from riskdsl._families import family_for
from riskdsl._ir.outcomes import Outcomes
from riskdsl._ir.spec import FamilyPlan

LOG = sm.families.links.Log()
PEERS = {
    "gaussian": sm.families.Gaussian(),
    "binomial": sm.families.Binomial(),
    "poisson": sm.families.Poisson(),
    "gamma": sm.families.Gamma(LOG),
    "tweedie(power = 1.5)": sm.families.Tweedie(LOG, var_power=1.5),
    "tweedie(power = 1.2)": sm.families.Tweedie(LOG, var_power=1.2),
}


def simulated(family, rows=800, unit=1.0, bend=0.0):
    random = np.random.default_rng(0)
    frame = pd.DataFrame(
        {"a": random.uniform(-2, 2, rows), "b": random.normal(size=rows), "w": np.arange(rows) % 3 + 1}
    )
    linear = 0.5 * frame.a - 0.3 * frame.b + bend * np.sin(2 * frame.a)
    draws = {
        "gaussian": random.normal(linear),
        "binomial": 1 * (random.logistic(size=rows) < linear),
        "poisson": random.poisson(np.exp(linear)),
        "gamma": unit * random.gamma(2, np.exp(linear) / 2),
        "tweedie": unit * random.gamma(2 * random.poisson(np.exp(linear / 2)), np.exp(linear / 2) / 2),
    }
    return frame.assign(y=draws[family.partition("(")[0]], truth=linear)


@pytest.mark.usefixtures("few_resamples")
@pytest.mark.parametrize("unit", [1e-4, 1e4])
@pytest.mark.parametrize("family", PEERS)
def test_straight_lines_equal_statsmodels_glm(family, unit):
    frame = simulated(family, unit=unit)
    text = f"gam g\npredict y\nweight w\nfeature a, b: number\nfamily {family}\nlearn least_squares"
    fit = riskdsl.compile(text, frame).fit()
    weights = {"freq_weights" if family == "binomial" else "var_weights": frame.w}
    peer = sm.GLM(frame.y, sm.add_constant(frame[["a", "b"]]), PEERS[family], **weights).fit(tol=1e-12)
    np.testing.assert_allclose(fit.predict(frame).prediction, peer.fittedvalues, rtol=1e-5)
    assert fit.evaluate(frame[:200])["metrics"]["deviance"] == pytest.approx(
        PEERS[family].deviance(frame.y[:200], peer.fittedvalues[:200], freq_weights=frame.w[:200])
        / frame.w[:200].sum(),
        rel=1e-5,
    )
    low, high = (row for row in fit.table() if row["feature"] == "a" and row["low"] is not None)
    assert (high["band"] + low["band"]) / 2 / (high["low"] - low["low"]) == pytest.approx(peer.bse["a"], rel=0.2)


@pytest.mark.parametrize(
    "shapes", ["trees", "spline", "trees\nlearn backfitting", "spline\nlearn least_squares\npairs 1"]
)
@pytest.mark.parametrize("family", ["gamma", "tweedie(power = 1.5)"])
def test_every_learner_recovers_a_curve_in_any_unit(family, shapes):
    frame = simulated(family, 3000, 1e6, bend=0.7)
    fit = riskdsl.compile(f"gam g\npredict y\nlink log\nfamily {family}\nfeature a, b: {shapes}", frame).fit()
    assert np.sqrt(np.mean((np.log(fit.predict(frame).prediction / 1e6) - frame.truth) ** 2)) < 0.2


@pytest.mark.parametrize("name", ["gaussian", "binomial", "poisson", "gamma", "tweedie"])
def test_derivatives_and_the_dual_bound_follow_from_the_loss(name):
    frame, family = simulated(name, 50), family_for(FamilyPlan(name))
    outcomes, linear = Outcomes(frame.y.to_numpy(float), frame.w.to_numpy(float)), frame.b.to_numpy()
    gradient, curvature = family.derivatives(outcomes, linear)
    for row in range(5):
        below, at, above = (
            frame.w.sum() * family.loss(outcomes, linear + step * (frame.index == row)) for step in (-1e-3, 0, 1e-3)
        )
        assert (above - below) / 2e-3 == pytest.approx(gradient[row], rel=1e-4)
        assert (above - 2 * at + below) / 1e-6 == pytest.approx(curvature[row], rel=1e-4)
    best = np.full(50, family.intercept(outcomes, np.zeros(50)))
    assert family.dual_bound(outcomes, best) == pytest.approx(family.loss(outcomes, best))
    for other in (best, -linear, 3 * linear):
        assert family.dual_bound(outcomes, linear) + gradient @ other / frame.w.sum() <= family.loss(outcomes, other)


def test_a_family_is_kept_in_the_file_and_in_the_export(tmp_path):
    frame = simulated("tweedie")
    fit = riskdsl.compile("gam g\npredict y\nfeature a\nfamily tweedie(power = 1.2)", frame).fit()
    fit.save(tmp_path / "fit.json")
    for file in (
        io.BytesIO((tmp_path / "fit.json").read_bytes()),
        io.StringIO((tmp_path / "fit.json").read_text("utf-8")),
    ):
        assert riskdsl.load(file).to_dict() == fit.to_dict() | {"seconds": None}
    module = {}
    exec(fit.export("python"), module)
    assert module["predict"]({"a": 1})["prediction"] == pytest.approx(fit.predict({"a": [1]})["prediction"][0])


@pytest.mark.parametrize(
    ("lines", "code"),
    [
        ("gam g\nfamily gamma", "outcome"),
        ("gam g\nfamily gamma\nlink identity", "conflicting-settings"),
        ("gam g\nfamily tweedie(power = 2)", "bad-value"),
        ("gam g\nfamily normal", "unknown-name"),
        ("risk score s\nfamily gamma", "wrong-kind"),
    ],
)
def test_a_family_that_does_not_fit_is_refused(lines, code):
    assert [each.code for each in errors(f"{lines}\npredict y\nfeature a", simulated("poisson"))] == [code]


def test_a_statement_that_nothing_judges_fails_a_gam(monkeypatch):
    from riskdsl import _checker

    monkeypatch.setitem(_checker._IS_HONOURED_BY, "points", lambda kind: True)
    with pytest.raises(riskdsl.RiskError, match="not-verified"):
        riskdsl.compile("gam g\npredict y\nfeature a, b\npoints 0..3", simulated("gaussian")).fit()
