"""Time to an event, and counts with exposure. The data are simulated, but for the worked example's."""

import itertools
import json
import math
from functools import cache

import numpy as np
import pandas as pd
import pyomo.environ as pyo
import pytest
import statsmodels.api as sm
from scipy.optimize import minimize_scalar
from sksurv import metrics
from sksurv.linear_model import CoxPHSurvivalAnalysis
from sksurv.nonparametric import kaplan_meier_estimator
from sksurv.util import Surv
from support import need

import riskdsl

HEAD = "predict y\ntime t\nhorizon 3, 6\n"
NUMBERS = "feature a, b, c: number\n"


@cache
def cohort(seed=0, rows=600):
    """With ties, though too few for the times to be taken as periods."""
    random = np.random.default_rng(seed)
    frame = pd.DataFrame(random.normal(size=(rows, 3)), columns=list("abc")).assign(d=random.integers(0, 2, rows))
    event = random.exponential(8 * np.exp(-0.8 * frame.a + 0.4 * frame.b - 0.7 * frame.d))
    leaving = random.uniform(0, 14, rows)
    return frame.assign(t=np.ceil(16 * np.minimum(event, leaving)) / 16, y=1 * (event <= leaving))


def cox_loss_on(frame):
    """From the definition, a row at a time."""
    t, w, y = (frame[name].to_numpy() for name in "twy")
    at_risk = (t >= t[:, None]) * w
    return lambda linear: (w * y) @ (np.log(at_risk @ np.exp(linear)) - linear) / w.sum()


def random_case(seed):
    random = np.random.default_rng(seed)

    def pick(*choices):
        return choices[random.integers(len(choices))]

    rows = int(random.integers(25, 70))
    a, b, c = random.integers(0, 3, rows), random.integers(0, 2, rows), random.integers(-2, 3, rows) / 2
    x = np.array([a >= 1, a >= 2, b, pick(c, c, 1 - b)], dtype=float)
    t = np.ceil(random.exponential(4 * np.exp(-random.normal(0, 1, 4) @ (x - x.mean(axis=1)[:, None]))))
    weight = pick(np.ones(rows), random.integers(1, 4, rows), random.uniform(0.2, 3, rows))
    frame = pd.DataFrame({"a": a, "b": b, "c": x[3], "t": t, "y": 1 * (random.random(rows) < 0.75), "w": weight})
    horizon, scale, penalty, most = np.median(t[frame.y == 1]), pick(1, 3, None), pick(0, 0, 0.02), pick(2, 3, 4)
    lines = [f"risk score s\npredict y\ntime t\nhorizon {horizon}\nweight w\nfeature a: thresholds(1, 2)\nfeature b"]
    lines += [f"feature c: number\npoints -2..2\nscale {scale or 'auto'}\npenalty {penalty}\nuse at most {most} terms"]

    def lowest_risk(p, slope):
        hazard = (weight * frame.y * (t <= horizon)) @ (1 / ((t >= t[:, None]) @ (weight * np.exp(slope * p @ x))))
        worst = min(0, p[0], p[0] + p[1]) + p[2] + min(p[3] * x[3].min(), p[3] * x[3].max())
        return 1 - math.exp(-hazard * math.exp(slope * worst))

    statements = {
        "monotone increasing a": lambda p, _: min(p[:2]) >= 0,
        "shape peak a": lambda p, _: not p[0] < 0 < p[1],
        "use c": lambda p, _: p[3],
        "use at most 1 feature of a, b": lambda p, _: not (p[:2].any() and p[2]),
        "require points(b) > points(c)": lambda p, _: p[2] > p[3],
        "require risk >= 45% when b": lambda p, slope: lowest_risk(p, slope) >= 0.45,
    }
    stated = {text: test for text, test in statements.items() if random.random() < 0.25}
    least, cox_loss = math.inf, cox_loss_on(frame)
    for p in map(np.array, itertools.product(range(-2, 3), repeat=4)):
        if np.count_nonzero(p) <= most:
            loss = lambda slope: cox_loss(slope * p @ x)  # noqa: B023, E731
            slope = 1 / scale if scale else minimize_scalar(loss, bounds=(1e-9, 10), options={"xatol": 1e-7}).x
            if all(test(p, slope) for test in stated.values()):
                least = min(least, loss(slope) + penalty * np.count_nonzero(p))
    return "\n".join([*lines, *stated]), frame, least


@pytest.mark.quick_every(4)
@pytest.mark.parametrize(
    ("seed", "solver"), [*((seed, "search") for seed in range(16)), (33, "highs"), (31, "lcpa"), (34, "bonmin")]
)
def test_a_card_equals_brute_force(seed, solver):
    source, frame, least = random_case(seed)
    if solver == "bonmin":
        need(any(each["name"] == solver and each["installed"] for each in riskdsl.solvers()), "Bonmin")
    try:
        result = riskdsl.compile(source, frame).fit(solver, 60).to_dict()
    except riskdsl.NoModelError as error:
        result = {"status": error.status, "objective": math.inf}
    assert result["status"] == ("infeasible" if least == math.inf else "optimal")
    assert result["objective"] == pytest.approx(least, rel=2e-6), source


def test_the_tree_equals_every_set_among_many_terms():
    frame = cohort().assign(w=1.0)
    source = f"risk score s\n{HEAD}feature a, b, c: thresholds(-1, 0, 1)\n"
    source += "feature d\npoints -1..2\nscale 2\nuse at most 3 terms"
    x = np.array([*(frame[name] >= cut for name in "abc" for cut in (-1, 0, 1)), frame.d], dtype=float)
    cards = np.array(list(itertools.product(range(-1, 3), repeat=3)))
    at_risk = (frame.t.to_numpy() >= frame.t.unique()[:, None]) * 1.0
    events = frame.y.groupby(frame.t).sum()[frame.t.unique()].to_numpy()
    linears = np.vstack([cards @ x[list(terms)] / 2 for terms in itertools.combinations(range(len(x)), 3)])
    losses = (np.log(np.exp(linears) @ at_risk.T) @ events - linears @ frame.y.to_numpy()) / len(frame)
    fit = riskdsl.compile(source, frame).fit(alternatives=2)
    assert (fit.status, fit.to_dict()["loss"]) == ("optimal", pytest.approx(losses.min(), rel=1e-12))
    assert len(fit.alternatives) == 2


def test_the_pyomo_forms_hold_the_loss():
    frame = cohort(rows=80).assign(w=1.0)
    program = riskdsl.compile(
        f"risk score s\n{HEAD}feature a: thresholds(0)\nfeature d\npoints 0..3\npenalty 0.001", frame
    )
    best, planes = program.fit().to_dict()["objective"], program.to_pyomo("milp")
    pyo.SolverFactory("appsi_highs").solve(planes)
    assert planes.name == "relaxation_of_card"
    assert pyo.value(planes.objective) <= best + 1e-9 <= program.from_pyomo(planes).to_dict()["objective"] + 2e-9
    assert program.lower()["form"] == "MINLP"


@pytest.mark.parametrize("learner", ["least_squares", "backfitting"])
def test_a_gam_of_numbers_is_coxs_regression(learner):
    frame = cohort()
    fit = riskdsl.compile(f"gam g\n{HEAD}{NUMBERS}learn {learner}", frame).fit()
    peer = sm.PHReg(frame.t, frame[list("abc")], frame.y, ties="breslow").fit()
    assert fit.to_dict()["loss"] == pytest.approx(-peer.llf / len(frame), rel=1e-9)
    curves = CoxPHSurvivalAnalysis().fit(frame[list("abc")], Surv.from_arrays(frame.y, frame.t))
    risks = [1 - each([3, 6]) for each in curves.predict_survival_function(frame[list("abc")])]
    said = fit.predict(frame)
    assert said[["risk_3", "risk_6"]].to_numpy() == pytest.approx(np.array(risks), abs=1e-5)
    assert said.risk.equals(said.risk_6)


@pytest.mark.parametrize("learner", ["boosting", "backfitting", "least_squares"])
def test_every_learner_finds_the_hazard_with_pairs_and_directions(learner):
    source = f"gam g\n{HEAD}weight w\nfeatures all\nmonotone increasing a\npair a, d\nlearn {learner}"
    fit, test = riskdsl.compile(source, cohort(rows=1500).assign(w=0.37)).fit(), cohort(1)
    truth = metrics.concordance_index_censored(test.y == 1, test.t, 0.8 * test.a - 0.4 * test.b + 0.7 * test.d)[0]
    said = fit.predict(test)
    assert metrics.concordance_index_censored(test.y == 1, test.t, said.risk)[0] > truth - 0.03
    train = cohort(rows=1500)
    observed = 1 - np.interp(6, *kaplan_meier_estimator(train.y == 1, train.t))
    assert fit.predict(train).risk.mean() == pytest.approx(observed, abs=0.015)


@pytest.mark.quick_every(2)
@pytest.mark.parametrize(
    "model", [f"gam g\n{NUMBERS}learn least_squares", "risk score s\nfeature a, d\nuse at most 3 terms"]
)
def test_the_metrics_equal_scikit_survivals(model, few_resamples):
    """No row leaves at the time of an event or at the horizon, where scikit-survival's weights are biased."""
    fit, test = riskdsl.compile(f'{model}\n{HEAD}bands "low" < 50%, "high"', cohort()).fit(), cohort(1, 300)
    test = test.assign(t=test.t + 0.1 * (1 - test.y))
    result, said, outcome = fit.evaluate(test, against="a"), fit.predict(test), Surv.from_arrays(test.y, test.t)
    found = result["metrics"]
    assert found["c_index"] == pytest.approx(metrics.concordance_index_censored(test.y == 1, test.t, said.risk, 0)[0])
    assert result["against"]["c_index"] == pytest.approx(
        metrics.concordance_index_censored(test.y == 1, test.t, test.a)[0]
    )
    assert found["auc"] == pytest.approx(metrics.cumulative_dynamic_auc(outcome, outcome, said.risk, 6, 0)[0][0])
    assert found["brier"] == pytest.approx(metrics.brier_score(outcome, outcome, 1 - said.risk, 6)[1][0])
    linear = np.log(-np.log1p(-said.risk))
    assert found["calibration_slope"] == pytest.approx(sm.PHReg(test.t, linear, test.y).fit().params[0], rel=1e-6)
    times, surviving = kaplan_meier_estimator(test.y == 1, test.t)
    observed = 1 - surviving[times <= 6][-1]
    assert found["observed_expected"] == pytest.approx(observed / said.risk.mean())
    assert (1 - (1 - said.risk) ** math.exp(found["calibration_intercept"])).mean() == pytest.approx(observed)
    for band in result["bands"]:
        rows = test[said.band == band["band"]]
        times, surviving = kaplan_meier_estimator(rows.y == 1, rows.t)
        assert band["observed"] == pytest.approx(1 - surviving[times <= 6][-1])
    assert result["intervals"]["c_index"][0] < found["c_index"] < result["intervals"]["c_index"][1]


@pytest.mark.slow
def test_hazards_that_cross_are_reported(few_resamples):
    frame = cohort(rows=2000)
    crossing = frame.assign(t=np.where(frame.d == 1, frame.t**2 / 3, frame.t))
    source = f"gam g\n{HEAD}feature a, b: number\nfeature d\nlearn least_squares"
    plain, odd = (riskdsl.compile(source, each).fit() for each in (frame, crossing))
    assert [each.code for each in (*plain.diagnostics, *odd.diagnostics)] == ["not-proportional"]
    assert "not proportional" in odd.report()
    assert "Kaplan-Meier curves" in plain.report(frame)
    assert "not proportional" not in plain.report(frame)


@cache
def claims():
    random, frame = np.random.default_rng(0), cohort(rows=3000)[list("abc")]
    years = random.uniform(0.05, 3, len(frame))
    return frame.assign(years=years, n=random.poisson(years * np.exp(0.5 * frame.a - 0.3 * frame.b - 1)))


@pytest.mark.parametrize("family", ["poisson", "tweedie(power = 1.5)"])
def test_a_gam_of_numbers_is_the_glm_with_an_offset(family):
    frame = claims()
    fit = riskdsl.compile(
        f"gam g\npredict n\nexposure years\n{NUMBERS}family {family}\nlearn least_squares", frame
    ).fit()
    errors = sm.families.Poisson() if family == "poisson" else sm.families.Tweedie(var_power=1.5)
    peer = sm.GLM(frame.n, sm.add_constant(frame[list("abc")]), errors, exposure=frame.years).fit()
    said, result = fit.predict(frame).prediction, fit.evaluate(frame)
    assert said.to_numpy() == pytest.approx(peer.mu, rel=1e-4)
    assert result["metrics"]["deviance"] == pytest.approx(peer.deviance / len(frame))
    ordered = frame.iloc[np.argsort(said / frame.years)]
    lorenz = [np.append(0, each.cumsum() / each.sum()) for each in (ordered.n, ordered.years)]
    assert result["metrics"]["gini"] == pytest.approx(1 - 2 * np.trapezoid(*lorenz))
    assert [each["actual"] for each in result["calibration"]] == pytest.approx(
        ordered.n.to_numpy().reshape(10, -1).sum(axis=1)
    )
    assert sum(each["expected"] for each in result["calibration"]) == pytest.approx(said.sum())


def test_boosting_learns_the_rate_and_not_the_exposure():
    frame = claims().assign(c=claims().years)
    fit = riskdsl.compile("gam g\npredict n\nexposure years\nfeatures all", frame).fit()
    importance = {each["name"]: each["importance"] for each in fit.shapes}
    assert importance["c"] < 0.08 < 0.3 < importance["a"]
    with pytest.raises(riskdsl.RiskError, match="the exposure `years` is 0 in row 1"):
        fit.predict(frame.assign(years=0))


@pytest.mark.parametrize(
    ("source", "changes", "message"),
    [
        (f"risk score s\n{HEAD}", {"t": -1}, "the time `t` is -1 in row 1"),
        (f"risk score s\n{HEAD}", {"t": np.where(np.arange(600) == 2, np.nan, 9)}, "is missing in row 3"),
        (f"risk score s\n{HEAD}", {"t": 5}, "beyond the longest follow-up"),
        (f"risk score s\n{HEAD}", {"y": 0}, "no training row had the event"),
        (f"risk score s\n{HEAD}require fpr <= 20%", {}, "left early"),
        (f"risk score s\n{HEAD}fair tpr across d within 5%", {}, "left early"),
        (f"risk score s\n{HEAD}decide auto", {}, "left early"),
        (f"risk score s\n{HEAD}intercept 0..3", {}, "baseline hazard"),
        (f"gam g\n{HEAD}link logit", {}, "proportional hazards"),
        (f"decision rule r\n{HEAD}", {}, "cannot honour `time`"),
        ("gam g\npredict y\nhorizon 3", {}, "needs the follow-up"),
        ("gam g\npredict y\nexposure t\nlink identity", {}, "no exposure"),
        ("gam g\npredict y\nexposure t", {"t": 0}, "the exposure `t` is 0"),
    ],
)
def test_what_cannot_be_honoured_is_refused(source, changes, message):
    with pytest.raises(riskdsl.RiskError, match=message):
        riskdsl.compile(f"{source}\nfeature a", cohort().assign(**changes))


@pytest.mark.slow
def test_init_writes_both_kinds_and_they_cross_validate(cli, tmp_path):
    cohort().to_csv(tmp_path / "cohort.csv", index=False)
    claims().to_csv(tmp_path / "claims.csv", index=False)
    cli("init", "cohort.csv", "--predict", "y", "--time", "t", "-o", "s.risk")
    cli("init", "claims.csv", "--predict", "n", "--exposure", "years", "-o", "g.risk")
    assert json.loads(cli("cv", "s.risk", "--folds", 2, "--threads", 1, "--json").stdout)["metrics"]["c_index"] > 0.65
    assert "Gini" in cli("cv", "g.risk", "--folds", 2, "--threads", 1).stdout
