"""Competing risks, periods and grades, against R, statsmodels and the truth. The rows are simulated."""

import shutil
import subprocess
from functools import cache

import numpy as np
import pandas as pd
import pytest
from brute_blocks import best_card, random_block_case
from brute_losses import LOSSES
from exported import ENGINES, assert_as_predicted, database, python_rows
from scipy.special import expit
from statsmodels.miscmodels.ordinal_model import OrderedModel
from support import errors, need, need_solver

import riskdsl
from riskdsl.sklearn import RiskClassifier

COMPETING = "predict status == 1\ncompeting status == 2\ntime t\nhorizon 1, 2\n"
GRADED = 'predict stage: ordered("I", "II", "III", "IV")\n'
HEADS = {"competing": COMPETING, "years": COMPETING.replace("time t", "time years"), "graded": GRADED}
NUMBERS = "feature a, b, d: number\n"
CUT_POINTS = np.array([1.0, -0.5, -2.0])


def linear(frame):
    return (0.8 * (frame.a >= 0) + 0.8 * frame.d).to_numpy()


def incidence(frame, time):
    """Fine and Gray's own simulation, in which 30% would have the event in the end at a linear predictor of 0."""
    return 1 - (1 - 0.3 * (1 - np.exp(-time))) ** np.exp(linear(frame))


@cache
def cohort(rows=500, seed=0):
    random = np.random.default_rng(seed)
    frame = pd.DataFrame(random.normal(size=(rows, 2)), columns=list("ab")).assign(d=random.integers(0, 2, rows))
    draw = random.random(rows)
    is_ours = draw < incidence(frame, np.inf)
    reached = np.where(is_ours, 1 - (1 - draw) ** np.exp(-linear(frame)), 0) / 0.3
    ending = np.where(is_ours, -np.log1p(-reached), random.exponential(1.5, rows))
    leaving = random.integers(1, 6, rows)
    grade = (linear(frame)[:, None] + CUT_POINTS > random.logistic(size=(rows, 1))).sum(axis=1)
    return frame.assign(
        t=np.minimum(ending, leaving).round(3),
        years=np.ceil(np.minimum(ending, leaving)),
        status=np.where(ending > leaving, 0, 2 - is_ours),
        stage=np.array(["I", "II", "III", "IV"])[grade],
    )


def truth(name, frame):
    if name == "graded":
        return expit(linear(frame)[:, None] + CUT_POINTS)
    return np.column_stack([incidence(frame, 1), incidence(frame, 2)])


def risks(fit, frame):
    return fit.predict(frame).filter(like="risk_").to_numpy()


@cache
def fitted(name, kind):
    statements = "use at most 3 terms\nscale auto\n" * (kind != "gam")
    return riskdsl.compile(
        f'{kind} m\n{HEADS[name]}feature a, d\n{statements}bands "low" < 30%, "high"', cohort()
    ).fit()


@pytest.mark.slow
def test_a_gam_of_numbers_equals_cmprsk(tmp_path):
    need(shutil.which("Rscript") and not subprocess.run(["Rscript", "-e", "library(cmprsk)"]).returncode, "R's cmprsk")
    frame = cohort().assign(t=cohort().t.round(2))
    frame.to_csv(tmp_path / "d.csv")
    script = (
        'd <- read.csv("d.csv"); x <- as.matrix(d[c("a", "b", "d")]); '
        "f <- cmprsk::crr(d$t, d$status, x, gtol = 1e-12); p <- predict(f, x[1:20, ]); "
        'cat(sprintf("%.12f", c(f$loglik, p[findInterval(c(1, 2), p[, 1]), -1])))'
    )
    printed = subprocess.run(["Rscript", "-e", script], cwd=tmp_path, capture_output=True, text=True, check=True).stdout
    likelihood, *expected = map(float, printed.split())
    fit = riskdsl.compile(f"gam g\n{COMPETING}{NUMBERS}learn least_squares", frame).fit()
    assert fit.to_dict()["loss"] == pytest.approx(-likelihood / len(frame), rel=1e-8)
    assert risks(fit, frame[:20]).ravel() == pytest.approx(expected, abs=1e-4)


@pytest.mark.parametrize("learner", ["least_squares", "backfitting"])
def test_a_gam_of_numbers_equals_statsmodels(learner):
    frame = cohort()
    grades = frame.stage.astype(pd.CategoricalDtype(["I", "II", "III", "IV"], ordered=True))
    peer = OrderedModel(grades, frame[list("abd")], distr="logit").fit(method="bfgs", gtol=1e-9, disp=False)
    fit = riskdsl.compile(f"gam g\n{GRADED}{NUMBERS}learn {learner}", frame).fit()
    assert fit.to_dict()["loss"] == pytest.approx(-peer.llf / len(frame), rel=1e-8)
    assert risks(fit, frame) == pytest.approx(1 - peer.predict().cumsum(axis=1)[:, :-1], abs=1e-4)
    assert fit.predict(frame).risk.tolist() == risks(fit, frame)[:, -1].tolist()


@pytest.mark.quick_every(2)
@pytest.mark.parametrize("name", HEADS)
@pytest.mark.parametrize("model", ["risk score s\nscale auto\nuse at most 2 terms", "gam g"])
def test_risks_are_the_true_ones(name, model):
    frame = cohort(20_000)
    fit = riskdsl.compile(f"{model}\n{HEADS[name]}feature a: thresholds(0)\nfeature d", frame).fit()
    assert risks(fit, frame[:50]) == pytest.approx(truth(name, frame[:50]), abs=0.015)
    assert not fit.diagnostics


@pytest.mark.quick_every(2)
@pytest.mark.parametrize("model", ["risk score s\nscale auto\nuse at most 1 term", "gam g"])
def test_whole_years_give_the_true_risks(model):
    random = np.random.default_rng(0)
    x = random.integers(0, 2, 20_000)
    ending, leaving = random.exponential(4 / 4.0**x), random.exponential(4, len(x))
    frame = pd.DataFrame({"x": x, "t": np.ceil(np.minimum(ending, np.ceil(leaving))), "y": ending <= np.ceil(leaving)})
    fit = riskdsl.compile(f"{model}\npredict y\ntime t\nhorizon 2\nfeature x", frame).fit()
    assert fit.predict({"x": [0, 1]})["risk"] == pytest.approx([0.393, 0.865], abs=0.015)


@pytest.mark.quick_every(7)
@pytest.mark.parametrize("loss", list(LOSSES)[1:])
@pytest.mark.parametrize("solver", ["highs", "lcpa", "bonmin"])
def test_other_solvers_equal_enumeration(loss, solver):
    need_solver(solver)
    case = random_block_case(11, kinds=("fixed",), loss=loss, is_small=True)
    fit = riskdsl.compile(case.source, case.frame).fit(solver, 120)
    assert (fit.status, fit.to_dict()["objective"]) == ("optimal", pytest.approx(best_card(case)[0], rel=2e-6))


@pytest.mark.quick_every(3)
@pytest.mark.parametrize("name", HEADS)
def test_a_reference_bins_and_directions_lead_to_the_truth(name):
    statements = "feature a, b: bins(0)\nfeature d\nmonotone auto a\nuse at most 2 features\nscale auto\nreference auto"
    frame = cohort(3_000)
    fit = riskdsl.compile(f"risk score s\n{HEADS[name]}{statements}", frame).fit()
    assert fit.status == "optimal"
    assert risks(fit, frame[:50]) == pytest.approx(truth(name, frame[:50]), abs=0.04)


@pytest.mark.quick_every(3)
@pytest.mark.parametrize("name", HEADS)
def test_a_weight_counts_as_copies_of_its_row(name):
    frame = cohort().assign(w=np.resize([1, 2, 3], 500))
    text = f"risk score s\n{HEADS[name]}feature a: thresholds(0)\nfeature d\nscale auto\nuse at most 2 terms\n"
    weighted = riskdsl.compile(f"{text}weight w", frame).fit()
    copied = riskdsl.compile(text, frame.loc[frame.index.repeat(frame.w)]).fit()
    assert risks(weighted, frame) == pytest.approx(risks(copied, frame), abs=1e-6)


@pytest.mark.quick_every(2)
@pytest.mark.parametrize("name", HEADS)
@pytest.mark.parametrize("kind", ["risk score", "gam"])
def test_a_saved_model_is_recalibrated_to_new_people(name, kind, tmp_path):
    fitted(name, kind).save(tmp_path / "fit.json")
    frame = cohort(20_000)
    frame = frame[(frame.status == 1) | (frame.stage == "IV") | (frame.index % 2 == 0)]
    fit = riskdsl.load(tmp_path / "fit.json").recalibrate(frame)
    if name == "graded":
        observed = [frame.stage.isin(["II", "III", "IV"][place:]).mean() for place in range(3)]
    else:
        observed = [((frame.status == 1) & (frame.years <= 1)).mean()]  # nobody leaves before that
    assert risks(fit, frame).mean(axis=0)[: len(observed)] == pytest.approx(observed, abs=0.01)
    assert abs(risks(fitted(name, kind), frame).mean(axis=0)[len(observed) - 1] - observed[-1]) > 0.03


@pytest.mark.quick_every(3)
@pytest.mark.parametrize("engine", ["python", *ENGINES])
@pytest.mark.parametrize("kind", ["risk score", "gam"])
@pytest.mark.parametrize("name", ["competing", "graded"])
def test_the_exports_agree(name, kind, engine):
    fit, columns = fitted(name, kind), cohort(40, 1)[["a", "d"]].to_dict("list")
    if engine == "python":
        assert_as_predicted(fit, columns, python_rows(fit.export("python"), columns))
    else:
        with database(engine) as db:
            assert_as_predicted(fit, columns, db.run(fit.export("sql", dialect=engine, keep=["id"]), columns))


@pytest.mark.parametrize("names", [("none", "mild", "bad", "worst"), (3, 2, 1, 0)])
def test_the_classifier_gives_each_grade_its_chance(names):
    frame, stated = cohort(), ", ".join(map(repr, names)).replace("'", '"')
    y = frame.stage.map(dict(zip(("I", "II", "III", "IV"), names, strict=True)))
    source = f"risk score s\npredict y: ordered({stated})\nfeature a, d\nuse at most 3 terms\nscale auto"
    estimator = RiskClassifier(source).fit(frame[["a", "d"]], y)
    chances = pd.DataFrame(estimator.predict_proba(frame[["a", "d"]]), columns=estimator.classes_)
    assert 1 - chances[list(names)].cumsum(axis=1).to_numpy()[:, :3] == pytest.approx(
        risks(fitted("graded", "risk score"), frame)
    )
    assert estimator.predict(frame[["a", "d"]]).tolist() == chances.idxmax(axis=1).tolist()


def test_odds_that_are_not_proportional_are_reported():
    frame = cohort(3_000)
    frame = frame.assign(stage=frame.stage.mask((frame.d == 1) & (frame.stage == "IV"), "III").mask(frame.b > 2, "IV"))
    fit = riskdsl.compile(f"risk score s\n{GRADED}feature a: thresholds(0)\nfeature d\npoints 1..2", frame).fit()
    assert [each.message.split()[-1] for each in fit.diagnostics if each.code == "not-proportional"] == ["d"]


@pytest.mark.parametrize(
    ("statements", "message"),
    [
        (COMPETING.replace("== 2", "> 0"), "has both the event and the competing one"),
        ("predict status == 1\ncompeting status == 2\n", "needs the follow-up"),
        (GRADED.replace(', "IV"', ""), '`stage` also has "IV"'),
        (GRADED.replace('"IV"', '"IV", "V"'), 'no training row has the grade "V"'),
        (f"{GRADED}time t\n", "grades"),
        (f"{GRADED}require fpr <= 20%\n", "grades"),
        (f"{GRADED}intercept -3..3\n", "grades"),
        (f"{COMPETING}fair tpr across d within 5%\n", "`time`"),
    ],
)
def test_what_has_no_meaning_is_refused(statements, message):
    assert message in errors(f"risk score s\n{statements}feature a\nuse at most 2 terms", cohort())[0].message


@pytest.mark.parametrize("time", ["stop", "stop - start"])
def test_start_and_stop_rows_are_refused_until_the_model_says_what_they_mean(time):
    people = cohort()[lambda frame: frame.t > 0.01]
    halves = [people.assign(start=0, stop=people.t / 2, status=0), people.assign(start=people.t / 2, stop=people.t)]
    text = f"risk score s\npredict status > 0\ntime {time}\nhorizon 0.5\nfeature d\nuse at most 1 term"
    stretches = pd.concat(halves).sort_index(kind="stable").reset_index(names="id")
    (error,) = errors(text, stretches)
    assert (error.code, "`cluster ID`" in error.hint) == ("start-stop", True)
    assert not riskdsl.compile(text, people.assign(start=0, stop=people.t)).diagnostics
    for meant in ("stop - 0", "stop - start\ncluster id"):
        assert not riskdsl.compile(text.replace(f"time {time}", f"time {meant}"), stretches).diagnostics
