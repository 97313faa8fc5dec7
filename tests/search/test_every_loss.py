"""Every loss against enumeration, with the heuristics off and each prune checked."""

import gc
import math
import os
import subprocess
import sys
from itertools import combinations

import numpy as np
import pandas as pd
import pytest
from brute_blocks import every_block_card, random_block_case
from brute_losses import LOSSES
from support import EXAMPLES, points

import riskdsl
from riskdsl import _jit
from riskdsl._search import heuristics, large, run, scores
from riskdsl._search.planes import expand, relax_by_planes
from riskdsl._search.pool import Pool
from riskdsl._search.profiles import _Callback
from riskdsl._search.tree import columns, stages, variables
from riskdsl._search.tree.diver import WrongPruneError


@pytest.fixture
def checked_fit(monkeypatch):
    """By the tree. No bound on a node that holds the best card may pass its loss."""
    monkeypatch.setattr(heuristics, "PLUGINS", heuristics.PLUGINS[:1])
    monkeypatch.setattr(run, "walk_seconds", lambda pool: math.inf)
    monkeypatch.setattr(run, "_NEARLY_SEPARABLE", 0)

    def fit(case, **request):
        program, (names, every, losses) = riskdsl.compile(case.source, case.frame), every_block_card(case)
        objectives = losses + case.penalty * np.count_nonzero(every, axis=1)
        if len(every):
            best = every[objectives.argmin()][[names.index(name) for name in program.terms]]
            monkeypatch.setattr(stages, "known_optimum", (best, losses[objectives.argmin()] + 1e-9))
        try:
            return program.fit(**request), objectives, every
        except riskdsl.NoModelError as error:
            return error, objectives, every

    return fit


@pytest.mark.quick_every(7)
@pytest.mark.parametrize("seed", range(8))
@pytest.mark.parametrize("loss", ["logistic", *LOSSES])
def test_the_best_cards_on_three_sets_of_terms_equal_enumeration(checked_fit, loss, seed):
    case = random_block_case(seed, kinds=("fixed", "auto"), loss=loss, is_small=True)
    fit, objectives, every = checked_fit(case, alternatives=2 * (seed % 2), threads=1 + seed % 3)
    if not len(every):
        assert fit.status == "infeasible"
        return
    best = sorted(pd.Series(objectives).groupby([bytes(each) for each in every != 0]).min())
    found = [each.to_dict()["objective"] for each in (fit, *fit.alternatives)]
    assert (fit.status, found) == ("optimal", pytest.approx(best[: 1 + 2 * (seed % 2)], abs=1e-7))


def cohort(seed, rows=500):
    """Correlated measurements, with every kind of ending."""
    random = np.random.default_rng(seed)
    x = random.normal(size=(rows, 5)) + 0.6 * random.normal(size=(rows, 1))
    linear = x @ [0.7, -0.5, 0.3, 0.2, 0]
    ends = np.array([random.uniform(0, 3, rows), random.exponential(np.exp(-linear)), random.exponential(2, rows)])
    frame = pd.DataFrame(x.round(2)).add_prefix("x").assign(t=ends.min(axis=0), status=ends.argmin(axis=0))
    return frame.assign(period=np.ceil(frame.t), grade=np.searchsorted([-1, 1], linear + random.logistic(size=rows)))


ENDINGS = {
    "logistic": "predict status == 1",
    "cox": "predict status == 1\ntime t\ncompeting false",
    "fine-gray": "predict status == 1\ntime t\ncompeting status == 2",
    "periods": "predict status == 1\ntime period\ncompeting false",
    "grades": "predict grade: ordered(0, 1, 2)",
}


def card_of(ending, limit, seed=0):
    text = f"risk score s\n{ENDINGS[ending]}\nfeature x0, x1, x2, x3, x4: thresholds(max = 4)\nscale auto\n{limit}"
    return riskdsl.compile(text, cohort(seed))


@pytest.mark.parametrize("more", ["", "weight w", "reference auto"])
@pytest.mark.parametrize("competing", ["false", "status == 2"])
@pytest.mark.parametrize("time", ["t", "period"])
def test_the_compiled_pass_has_the_derivatives_that_numpy_has(monkeypatch, time, competing, more):
    frame = cohort(2).assign(w=np.arange(500) % 3 + 0.5)
    frame.loc[frame.period == frame.period.max(), "status"] = 1  # a last period without survivors
    text = f"risk score s\npredict status == 1\ntime {time}\ncompeting {competing}\n{more}\n"
    pools = []
    monkeypatch.setattr(run._Run, "_prove", lambda search: pools.append(search.pool))
    riskdsl.compile(text + "feature x0: number\nfeature x1: thresholds(0, 1)", frame).fit()
    profiles, found = pools[0].profiles, []
    assert profiles.risk_rows.in_periods == (time == "period")
    for is_compiled in (True, False):
        with monkeypatch.context() as patch, profiles.on(np.arange(3)) as profile:
            if is_compiled:
                patch.setattr(profiles, "_expand", None)
            profile.anchors.at[0] = 0.9, -1.2, 0.4
            expand(profile if is_compiled else profile._replace(cell_of=profile.cell_of[:0]), 0)
        about, _, gradient, hessian, *_ = profile.anchors
        found.append([about[0]["loss"], about[0]["steepness"], *gradient.ravel(), *hessian.ravel()])
    assert found[0] == pytest.approx(found[1], abs=1e-10)


def checking_prunes(monkeypatch, program, fit):
    card = points(fit)
    monkeypatch.setattr(
        stages, "known_optimum", ([card.get(name, 0) for name in program.terms], fit.to_dict()["loss"] + 1e-9)
    )


@pytest.mark.quick_every(2)
@pytest.mark.parametrize("ending", list(ENDINGS)[1:])
def test_the_tree_finds_the_best_of_all_sets_of_terms(monkeypatch, ending):
    program = card_of(ending, "use at most 3 terms")
    pool, fit = Pool(program._compiled.lowered.problem), program.fit()
    for support in combinations(range(len(program.terms)), 3):
        pool.solve(np.array(support), with_zeros=True)
    assert (fit.status, fit.to_dict()["objective"]) == ("optimal", pytest.approx(pool.best.objective, abs=1e-9))
    monkeypatch.setattr(heuristics, "PLUGINS", heuristics.PLUGINS[:1])
    checking_prunes(monkeypatch, program, fit)
    assert points(program.fit(threads=3)) == points(fit)
    monkeypatch.setattr(columns, "LOSS_ROUNDING", -0.2)  # bounds that are too high must be caught
    with pytest.raises(WrongPruneError):
        program.fit()


@pytest.mark.quick_every(5)
@pytest.mark.parametrize("ending", ENDINGS)
def test_a_proof_by_variables_gives_the_card_of_a_proof_by_terms(monkeypatch, ending):
    program, visits = card_of(ending, "use at most 2 features\npenalty 0.004", seed=1), []
    monkeypatch.setattr(run, "walk_seconds", lambda pool: math.inf)
    with monkeypatch.context() as patch:
        patch.setattr(run, "most_variables", lambda pool: None)
        by_terms = program.fit()
    monkeypatch.setattr(heuristics, "PLUGINS", heuristics.PLUGINS[:1])
    visit = variables.ByVariables._visit
    monkeypatch.setattr(variables.ByVariables, "_visit", lambda proof, node: visits.append(visit(proof, node)))
    checking_prunes(monkeypatch, program, by_terms)
    fit = program.fit(threads=3)
    assert visits and (fit.status, by_terms.status, points(fit)) == ("optimal", "optimal", points(by_terms))


def test_a_kernel_is_keyed_by_all_that_it_is_made_of_and_no_more(monkeypatch):
    def key():
        return repr(list(_jit._ingredients(scores.best_score, set())))

    before = key()
    monkeypatch.setattr(run, "_NEARLY_SEPARABLE", 0.5)
    assert key() == before
    monkeypatch.setitem(relax_by_planes.py_func.__globals__, "_TRUSTED_REACH", 1.0)
    assert key() != before


def test_without_the_compiler_a_fit_says_what_is_wrong():
    command = [sys.executable, "-m", "riskdsl", "fit", str(EXAMPLES / "biopsy.risk")]
    ran = subprocess.run(command, env=os.environ | {"NUMBA_DISABLE_JIT": "1"}, capture_output=True, text=True)
    assert ran.returncode == 1 and "NUMBA_DISABLE_JIT" in ran.stderr and "Traceback" not in ran.stderr


@pytest.mark.parametrize("time", ["", "time t\nhorizon 2"])
def test_ties_go_to_the_positive_term_under_every_loss(time):
    random = np.random.default_rng(0)
    male = random.integers(0, 2, 300)
    event = random.exponential(2 / np.exp(male))
    frame = pd.DataFrame({"male": male, "female": 1 - male, "t": event.clip(max=2), "y": 1 * (event < 2)})
    source = f"risk score s\npredict y\nfeature female, male\nscale auto\nuse at most 1 term\n{time}"
    assert points(riskdsl.compile(source, frame).fit()) == {"male": 1}


@pytest.mark.parametrize("solver", ["search", "highs"])
@pytest.mark.parametrize("far", [800, 9999])
def test_one_far_value_gives_no_false_proof(far, solver):
    u = np.array([far, 3, 2, 1, 0, 0])
    table = {"t": [1, 2, 3, 4, 5, 6], "y": [1, 1, 1, 1, 1, 0], "u": u}
    source = "risk score s\npredict y\ntime t\nhorizon 5\nfeature u: number\npoints 0..2\nuse at most 1 term"
    fit = riskdsl.compile(source, table).fit(solver)
    least = sum(np.logaddexp.reduce(2.0 * u[row:]) - 2 * u[row] for row in range(5)) / 6
    assert (fit.status, points(fit), fit.to_dict()["loss"]) == ("optimal", {"u": 2}, pytest.approx(least))
    assert math.isclose(least, 0.206432, abs_tol=1e-6)


def test_swaps_lead_a_cox_card_from_stand_ins_to_the_true_terms():
    random = np.random.default_rng(0)
    true = random.random((1000, 2)) < 0.4
    frame = pd.DataFrame(1 * np.c_[true, true ^ (random.random(true.shape) < 0.15)], columns=list("abcd"))
    frame = frame.assign(y=1, t=random.exponential(np.exp(-(true @ [1.5, 0.75]))))
    source = "risk score s\npredict y\ntime t\nfeature a, b, c, d\nscale auto\nuse at most 2 terms"
    pool = Pool((program := riskdsl.compile(source, frame))._compiled.lowered.problem)
    pool.offer([0, 0, 2, 1])
    list(large.swaps(pool))
    assert list(np.flatnonzero(pool.best.points)) == [0, 1]
    assert pool.best.objective == pytest.approx(program.fit().to_dict()["objective"], rel=1e-4)


def test_a_search_leaves_no_columns_to_the_garbage_collector():
    random = np.random.default_rng(0)
    frame = pd.DataFrame(random.normal(size=(500, 4)).round(1)).add_prefix("x")
    frame["y"] = np.searchsorted([-1, 1], frame.x0 + frame.x1 + random.logistic(size=500))
    source = "risk score s\npredict y: ordered(0, 1, 2)\nfeatures all: thresholds(max = 3)\nuse at most 3 terms"
    gc.collect()
    gc.disable()
    try:
        riskdsl.compile(source, frame).fit()
        assert not any(type(kept) is _Callback for kept in gc.get_objects())
    finally:
        gc.enable()
