"""Cards fitted to a reference model's risks. The data are simulated."""

import itertools
import json
from dataclasses import replace
from functools import cache

import numpy as np
import pandas as pd
import pyomo.environ as pyo
import pytest
from brute_blocks import best_card, random_block_case
from brute_losses import Cox
from scipy.special import expit
from support import errors, points

import riskdsl
from riskdsl._search import run
from riskdsl._search.beam import Beam

CARD = "risk score s\npredict y\nfeatures all except truth\nscale auto\nuse at most 5 terms\n"


@cache
def people(seed, rows):
    random = np.random.default_rng(seed)
    frame = pd.DataFrame(random.normal(size=(rows, 8)).round(2)).add_prefix("x")
    truth = expit(0.9 * frame.x0 - 0.7 * frame.x1 + 0.4 * frame.x2 - 1)
    return frame.assign(truth=truth, y=1 * (random.random(rows) < truth))


def cross_entropy(risk, target):
    return float(-np.mean(target * np.log(risk) + (1 - target) * np.log1p(-risk)))


@pytest.mark.quick_every(5)
@pytest.mark.parametrize(
    ("seed", "way"),
    [*itertools.product(range(4), ["walk", "tree"]), (4, "highs"), (5, "highs")],
)
def test_a_stated_reference_gives_the_enumerated_optimum(monkeypatch, seed, way):
    case = random_block_case(seed, kinds=("fixed", "auto") if way != "highs" else ("fixed",), is_small=True)
    risk = np.random.default_rng(seed).beta(1 + 2 * case.frame.d + case.frame.b, 3)
    risk[:2] = 0, 1
    objective, _ = best_card(replace(case, frame=case.frame.assign(y=risk)))
    monkeypatch.setattr(Beam, "grow", lambda self, width: None)
    monkeypatch.setattr(Beam, "swap", lambda self: False)
    monkeypatch.setattr(run, "walk_seconds", lambda pool: np.inf if way == "tree" else 0)
    program = riskdsl.compile(f"{case.source}\nreference q", case.frame.assign(q=risk))
    result = program.fit("highs" if way == "highs" else "search").to_dict()
    assert (result["status"], result["objective"]) == ("optimal", pytest.approx(objective, abs=1e-7))


@pytest.mark.parametrize("solver", ["search", "highs"])
def test_a_cox_card_is_nearest_to_the_references_expected_events(solver):
    random = np.random.default_rng(0)
    frame = pd.DataFrame(random.integers(0, 2, (80, 3)), columns=list("abc")).assign(w=random.integers(1, 4, 80))
    cox = Cox(frame, frame.a - frame.b, random)
    hazard = np.exp(0.3 * frame.a - frame.b + 0.6 * frame.c + random.normal(0, 0.3, 80)).to_numpy()
    at_risk, events = cox.at_risk(), (cox.time == cox.times[:, None]) @ (cox.weight * cox.event)
    expected = hazard * ((events / (at_risk @ (cox.weight * hazard))) @ at_risk)
    linear = np.array(list(itertools.product(range(-3, 4), repeat=3))) @ frame[list("abc")].to_numpy().T / 3
    losses = np.log(np.exp(linear) @ (at_risk * cox.weight).T) @ events - linear @ (cox.weight * expected)
    source = "\n".join(["risk score s\nweight w\nfeature a, b, c\npoints -3..3\nscale 3\nreference q", *cox.lines])
    result = riskdsl.compile(source, frame.assign(q=-np.expm1(-0.2 * hazard))).fit(solver).to_dict()
    assert (result["status"], result["objective"]) == ("optimal", pytest.approx(losses.min() / cox.weight.sum()))


@pytest.mark.slow
def test_the_objective_is_the_references_and_all_else_the_outcomes(tmp_path):
    frame = people(0, 400)
    source = CARD.replace(" except truth", "").replace("5 terms", "2 terms")
    program = riskdsl.compile(source + "reference truth\nrequire tpr >= 60%\ndecide auto", frame)
    assert not any("truth" in name for name in program.terms)
    program.fit().save(tmp_path / "fit.json")
    fit, new = riskdsl.load(tmp_path / "fit.json"), frame.drop(columns="truth")
    result, predicted = fit.to_dict(), fit.predict(new)
    assert result["objective"] == pytest.approx(cross_entropy(predicted.risk, frame.truth))
    assert result["loss"] == pytest.approx(cross_entropy(predicted.risk, frame.y))
    assert fit.evaluate(new)["metrics"]["log_loss"] == pytest.approx(result["loss"])
    assert predicted.decision[frame.y == 1].mean() >= 0.6
    assert "nearest to those of the reference, truth" in " ".join(str(fit).split())


def test_the_pyomo_model_holds_the_reference():
    source = "risk score s\npredict y\nfeature x0, x1: thresholds(0)\nscale 2\npenalty 0.001\nreference auto"
    program = riskdsl.compile(source, people(0, 300))
    model, best = program.to_pyomo(), program.fit().to_dict()
    pyo.SolverFactory("appsi_highs").solve(model)
    assert pyo.value(model.objective) == pytest.approx(best["objective"], abs=1e-6)
    assert program.from_pyomo(model).to_dict()["objective"] == pytest.approx(best["objective"])


def test_on_few_rows_a_reference_brings_the_card_nearer_the_truth():
    new, losses = people(99, 5000), {"": 0.0, "reference auto": 0.0}
    for seed, statement in itertools.product(range(3), losses):
        fit = riskdsl.compile(CARD.replace("5 terms", "4 terms") + statement, people(seed, 200)).fit()
        losses[statement] += cross_entropy(fit.predict(new).risk, new.truth)
        assert ("few-events" in [each.code for each in fit.diagnostics]) == (not statement)
    assert losses["reference auto"] < 0.97 * losses[""]


def test_cv_fits_the_reference_in_each_fold():
    """On pure noise, a reference that had seen the test rows would beat a constant there."""
    frame = people(1, 200).assign(y=np.random.default_rng(5).integers(0, 2, 200))
    result = riskdsl.compile(CARD.replace("5 terms", "1 term") + "reference auto", frame).cv(4, threads=1)
    assert result["reference"]["card_loss"] == pytest.approx(result["metrics"]["log_loss"])
    assert result["reference"]["loss"] > cross_entropy(frame.y.mean(), frame.y)
    assert "warnings" not in result


def test_whatever_tests_a_card_warns_of_a_stated_reference(cli, tmp_path):
    frame, source = people(1, 1200), "risk score s\npredict y\nfeature x0\nuse at most 1 term\nreference truth\n"
    frame.to_csv("t.csv", index=False)
    (tmp_path / "m.risk").write_text(source + 'data "t.csv"')
    ran = cli("cv", "m.risk", "--folds", 2, "--threads", 1, "--json")
    assert "may have seen the test rows" in ran.stderr
    assert json.loads(ran.stdout)["reference"]["loss"] == pytest.approx(cross_entropy(frame.truth, frame.y))
    assert "simplicity costs" in cli("cv", "m.risk", "--folds", 2, "--threads", 1).stdout
    assert "may have seen" in cli("validate", "m.risk", "--bootstrap", 1, "--threads", 1).stderr
    promised = riskdsl.compile(source + "require fpr <= 30% with confidence 80%", frame).fit()
    assert "reference-saw-rows" in [each.code for each in promised.diagnostics]


@pytest.mark.parametrize(
    ("source", "code"),
    [
        ("decision rule r\nreference auto", "wrong-kind"),
        ("gam g\nreference truth", "wrong-kind"),
        ("risk score s\nreference 100 * truth", "bad-cell"),
        ("risk score s\nreference sqrt(x0) / 9", "bad-cell"),
        ("risk score s\nreference 0.5", "type"),
    ],
)
def test_what_is_no_reference_is_refused(source, code):
    assert [each.code for each in errors(f"{source}\npredict y\nfeature x0", people(0, 50))] == [code]


@pytest.mark.parametrize("head", ["risk score s\nscale auto\nuse at most 5 terms", "gam g\nlearn least_squares"])
@pytest.mark.parametrize("which", ["x0, x1", "all"])
def test_monotone_auto_is_the_direction_of_the_truth(head, which):
    frame, source = people(0, 600), f"{head}\npredict y\nfeature x0, x1\n"
    found = riskdsl.compile(f"{source}monotone auto {which}", frame).fit()
    stated = riskdsl.compile(f"{source}monotone increasing x0\nmonotone decreasing x1", frame).fit()
    assert found.predict(frame).equals(stated.predict(frame))
    assert "increasing: x0; decreasing: x1" in str(found)


def test_all_leaves_a_stated_direction_alone():
    source = "risk score s\npredict y\nfeature x0, x1\nuse at most 3 terms\nmonotone auto all\nmonotone increasing x1"
    assert {name.split()[0] for name in points(riskdsl.compile(source, people(0, 600)).fit())} == {"x0"}


@pytest.mark.parametrize("rate", [0.018, 0.5, 0.97])
def test_init_writes_a_reference_and_bands_that_suit_the_event_rate(cli, tmp_path, rate):
    frame = people(0, 2000)[["x0", "x1"]]
    frame.assign(y=1 * (frame.x0 + people(1, 2000).x0).rank(pct=True).gt(1 - rate)).to_csv("t.csv", index=False)
    cli("init", "t.csv", "--predict", "y", "--kind", "scorecard", "-o", "m.risk")
    assert {"reference auto", "penalty 0.00005"} <= set((tmp_path / "m.risk").read_text().splitlines())
    shares = riskdsl.compile_file("m.risk").fit(time_limit=0.5).predict(frame).band.value_counts(normalize=True)
    assert len(shares) == 3
    assert shares.min() > 0.03
