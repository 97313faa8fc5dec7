"""`fair ppv`, `fair npv` and `fair calibration`, which are not linear. The data are simulated."""

from functools import cache

import numpy as np
import pandas as pd
import pytest
from agreement import agrees
from brute import TINY, random_case
from support import EXAMPLES, errors

import riskdsl


def with_predictive_values(seed):
    case = random_case(seed)
    measure, first = ("ppv", "npv")[seed % 2], case.in_first_group

    def is_fair(yes):
        low, high = np.sort([case.rate(measure, yes, rows) for rows in (first, ~first)], axis=0)
        return high - low <= 0.1 + TINY if seed % 3 else (low >= 0.8 * high - TINY) & (high > 0)

    case.lines.append(f"fair {measure} across g {'within 10%' if seed % 3 else 'ratio 80%'}")
    case.on_decisions.append(is_fair)
    case.settle_its_decision()
    return case


def with_calibration(seed):
    case = random_case(seed, is_rule=False)
    case.calibration_apart = (0.02, 0.06)[seed % 2]
    case.lines.append(f"fair calibration across g within {case.calibration_apart}")
    if not any(line.startswith("intercept") for line in case.lines):
        case.intercepts = range(-150, 151)
    return case


@pytest.mark.quick_every(4)
@pytest.mark.parametrize("make", [with_predictive_values, with_calibration])
@pytest.mark.parametrize(("solver", "seeds"), [("search", range(30)), ("highs", (6, 7))])
def test_a_card_equals_brute_force(make, solver, seeds):
    found = [agrees(make(seed), solver)[1] for seed in seeds]
    assert any(found)
    assert not all(found)


@cache
def people():
    """At the same a, one group has the higher risk, and b hints at the group."""
    random = np.random.default_rng(0)
    g = random.integers(0, 2, 3000)
    frame = pd.DataFrame(
        {"g": g, "a": random.normal(size=3000).round(1), "b": (random.normal(size=3000) + 2 * g).round(1)}
    )
    return frame.assign(y=1 * (random.logistic(size=3000) < 1.5 * frame.a + g - 0.8))


def spreads(fit):
    frame = people().join(fit.predict(people()))
    ppv, excess = frame[frame.decision == 1].groupby("g").y.mean(), (frame.risk - frame.y).groupby(frame.g).mean()
    return {"ppv": np.ptp(ppv), "calibration": np.ptp(excess), "error": (frame.decision != frame.y).mean()}


@pytest.mark.slow
@pytest.mark.parametrize("model", ["gam g\ndecide auto", "risk score s\nscale auto\nuse at most 4 terms"])
@pytest.mark.parametrize("measure", ["ppv", "calibration"])
def test_the_limit_binds_is_kept_and_leaves_a_useful_model(model, measure):
    source = f"{model}\npredict y\nfeature a, b: thresholds(-1, 0, 1, 2)\n"
    free = spreads(riskdsl.compile(source, people()).fit())
    limit = round(free[measure] / 2, 3)
    fit = riskdsl.compile(f"{source}fair {measure} across g within {limit}", people()).fit()
    found, verdict = spreads(fit), fit.evaluate(people())["constraints"][-1]
    assert 0 < found[measure] <= limit
    assert found["error"] < free["error"] + 0.05
    assert fit.to_dict()["constraints"][-1]["value"] == verdict["value"] == pytest.approx(found[measure])
    assert verdict["interval"][0] <= verdict["value"] < verdict["interval"][1] < 0.15


@pytest.mark.parametrize(
    ("source", "code"),
    [
        ("decision rule r\nfair calibration across g within 3%", "wrong-kind"),
        ("gam g\nlink identity\nfair calibration across g within 3%", "wrong-kind"),
        ("risk score s\nfair calibration across g ratio 80%", "bad-value"),
        ("risk score s\nfair calibration across g within 3% with confidence 90%", "bad-value"),
        ("risk score s\nrequire calibration <= 3%", "unknown-name"),
        (
            "risk score s\nfair calibration across g within 3%\nscale auto(shrink = true)\ndecide auto",
            "conflicting-settings",
        ),
    ],
)
def test_calibration_is_refused_where_it_has_no_meaning(source, code):
    assert [each.code for each in errors(f"{source}\npredict y\nfeature a", people())] == [code]


def test_the_pyomo_model_says_that_it_is_a_relaxation():
    program = riskdsl.compile("decision rule r\npredict y\nfeature a\nfair ppv across g within 1%", people())
    assert program.lower()["relaxation"]


def test_the_shipped_example_is_fair_and_of_use():
    metrics = riskdsl.compile_file(EXAMPLES / "constraints/fairness.risk").fit().to_dict()["metrics"]
    assert metrics["tpr"] - metrics["fpr"] > 0.3
