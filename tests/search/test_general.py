"""Every loss against enumeration, by the general tree, with the heuristic off and each bound checked."""

import math

import numpy as np
import pandas as pd
import pytest
from agreement import agrees
from brute import random_case
from brute_blocks import every_block_card, random_block_case
from brute_losses import LOSSES
from support import points, yes_no_table

import riskdsl
from riskdsl._jit import _Kernel, is_interpreting
from riskdsl._search import large, run
from riskdsl._search.general import nodes, tree
from riskdsl._search.pace import Pace
from riskdsl._search.pool import Pool


@pytest.fixture
def uncompiled(monkeypatch):
    """As on a first run. A kernel that would be compiled fails the test."""

    def interpreted_only(kernel, *arguments):
        assert is_interpreting(), f"{kernel.compiled} was compiled"
        return kernel.compiled.py_func(*arguments)

    monkeypatch.setattr(run, "kernels_are_ready", lambda problem: False)
    monkeypatch.setattr(run, "_INTERPRETED_SECONDS", 60)
    monkeypatch.setattr(Pace, "pays_to_compile", lambda self: False)
    monkeypatch.setattr(_Kernel, "__call__", interpreted_only)


@pytest.fixture
def checked_fit(uncompiled, monkeypatch):
    """Fits without the heuristic. No node's bound may pass the loss of any enumerated card within its points."""
    monkeypatch.setattr(large, "offer_large_cards", lambda pool, polish: None)
    monkeypatch.setattr(large, "swaps", lambda pool: iter(()))
    visited, known = tree.GeneralTree._visited, {}

    def checking(self, batch):
        judged = self._bounder.judged(batch).nodes
        ends = np.zeros((2, len(judged.bound), len(self._x)))
        np.put_along_axis(ends, judged.columns[None], np.array([judged.least, judged.most]), axis=2)
        count, cards = len(self._terms), known["points"][:, self._terms]
        inside = ((cards >= ends[0, :, None, :count]) & (cards <= ends[1, :, None, :count])).all(axis=2)
        inside &= (ends[..., count:] == np.array([self._least, self._most])[:, None, count:]).all(axis=(0, 2))[:, None]
        assert not (inside & (judged.bound[:, None] > known["losses"] + 1e-9)).any(), "a bound is too high"
        return visited(self, batch)

    def fit(case, **request):
        program, (names, every, losses) = riskdsl.compile(case.source, case.frame), every_block_card(case)
        objectives = losses + case.penalty * np.count_nonzero(every, axis=1)
        order = np.argsort(objectives)
        some = np.union1d(order[:200], order[:: 1 + len(order) // 300])
        known.update(points=every[some][:, [names.index(each) for each in program.terms]], losses=losses[some])
        try:
            return program.fit(**request), objectives, every
        except riskdsl.NoModelError as error:
            return error, objectives, every

    monkeypatch.setattr(tree.GeneralTree, "_visited", checking)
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


@pytest.mark.slow
@pytest.mark.parametrize("loss", ["logistic", *LOSSES])
def test_a_bound_that_is_too_high_is_caught(checked_fit, monkeypatch, loss):
    monkeypatch.setattr(nodes, "plane_drop", lambda reach: 0.3)
    with pytest.raises(AssertionError, match="too high"):
        checked_fit(random_block_case(1, kinds=("auto",), loss=loss, is_small=True))


@pytest.mark.quick_every(5)
@pytest.mark.parametrize("loss", ["logistic", *LOSSES])
def test_nodes_too_wide_for_a_bound_lose_no_card(checked_fit, monkeypatch, loss):
    monkeypatch.setattr(tree, "_WIDTHS", np.array([4, 6]))
    fit, objectives, _ = checked_fit(random_block_case(4, kinds=("fixed",), loss=loss, is_small=True))
    assert (fit.status, fit.to_dict()["objective"]) == ("optimal", pytest.approx(objectives.min(), abs=1e-7))


@pytest.mark.parametrize("seed", range(30))
def test_a_small_model_compiles_nothing(uncompiled, seed):
    agrees(random_case(seed, widest=1), "search")


def test_the_card_is_the_same_with_and_without_the_kernels(request):
    text = "risk score s\npredict y\nfeatures all\nuse at most 4 terms\ndecide auto\n"
    programs = [riskdsl.compile(text + each, yes_no_table(1, 500, 14)) for each in ("scale auto", "scale 2.5")]
    compiled = [each.fit() for each in programs]
    request.getfixturevalue("uncompiled")
    for program, fit in zip(programs, compiled, strict=True):
        general, frame = program.fit(), yes_no_table(2, 200, 14)
        assert (general.status, points(general)) == ("optimal", points(fit))
        pd.testing.assert_frame_equal(general.predict(frame), fit.predict(frame), atol=1e-7)


def test_the_kernels_take_over_a_slow_proof(monkeypatch):
    program = riskdsl.compile("risk score s\npredict y\nfeatures all\nuse at most 4 terms", yes_no_table(1, 500, 20))
    expected, stages = program.fit(), []
    monkeypatch.setattr(run, "kernels_are_ready", lambda problem: False)
    monkeypatch.setattr(Pace, "pays_to_compile", lambda self: stages.append(self._watch.best) or len(stages) > 2)
    found = program.fit(threads=1)
    assert (found.status, points(found), len(stages)) == ("optimal", points(expected), 3)
    assert stages[0] is not None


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
