"""Features with several terms: the tree and the walk against brute force, with every prune checked."""

import math

import numpy as np
import pandas as pd
import pytest
from agreement import agrees
from brute import random_case
from brute_blocks import best_card, random_block_case
from hypothesis import assume, given, settings
from hypothesis import strategies as st
from support import points, yes_no_table

import riskdsl
from riskdsl._convex.design import Design
from riskdsl._convex.large import rising_bounds
from riskdsl._convex.ranges import Ranges
from riskdsl._convex.relaxation import newton_steps
from riskdsl._search import run
from riskdsl._search.beam import Beam
from riskdsl._search.tree import columns, stages
from riskdsl._search.tree.diver import WrongPruneError

SEEDS = st.integers(0, 10**6)


def by_the_tree(patch):
    patch.setattr(run, "walk_seconds", lambda pool: math.inf)
    patch.setattr(run, "_NEARLY_SEPARABLE", 0)


def with_a_poor_incumbent(patch):
    """The heuristic would find the optimum, and hide a bound that cuts it off."""
    patch.setattr(Beam, "grow", lambda self, width: None)
    patch.setattr(Beam, "swap", lambda self: False)


def checking_prunes(patch, program, card, loss):
    patch.setattr(stages, "known_optimum", ([card.get(name, 0) for name in program.terms], loss + 1e-9))


def reaches(program, objective):
    if objective == math.inf:
        with pytest.raises(riskdsl.NoModelError, match="infeasible"):
            program.fit("search")
    else:
        result = program.fit("search").to_dict()
        assert (result["status"], result["objective"]) == ("optimal", pytest.approx(objective, abs=1e-7))


@pytest.mark.slow
@settings(max_examples=30)
@given(SEEDS)
def test_the_tree_and_the_walk_reach_the_enumerated_optimum(seed):
    case = random_block_case(seed)
    program, (objective, card) = riskdsl.compile(case.source, case.frame), best_card(case)
    with pytest.MonkeyPatch.context() as patch:
        with_a_poor_incumbent(patch)
        reaches(program, objective)
        by_the_tree(patch)
        checking_prunes(patch, program, card, objective - case.penalty * len(card))
        reaches(program, objective)


@settings(max_examples=25)
@given(SEEDS)
def test_the_tree_honours_every_statement(seed):
    with pytest.MonkeyPatch.context() as patch:
        with_a_poor_incumbent(patch)
        by_the_tree(patch)
        cards, _ = agrees(random_case(seed, features=5, widest=1, is_rule=False, auto=False), "search")
    assume(cards)  # an impossible model never gets to the tree


@pytest.mark.slow
@settings(max_examples=8)
@given(SEEDS)
def test_no_bound_on_the_way_passes_the_enumerated_optimum(seed):
    case = random_block_case(seed)
    program, (objective, _) = riskdsl.compile(case.source, case.frame), best_card(case)
    report, bounds = run._Run._report, []
    assume(objective < math.inf)
    for stop_at in (1, 3, 6, 12, 25, math.inf):
        reports = []

        def stopping(search, reports=reports, stop_at=stop_at):
            report(search)
            reports.append(search.watch.bound or 0)
            if len(reports) >= stop_at:
                search.pool.stop()

        with pytest.MonkeyPatch.context() as patch:
            with_a_poor_incumbent(patch)
            by_the_tree(patch)
            patch.setattr(run._Run, "_report", stopping)
            try:
                bounds += [program.fit("search", threads=1).to_dict()["bound"], *reports]
            except riskdsl.NoModelError as error:
                bounds += [error.result["bound"] or 0, *reports]
    assert max(bounds) == pytest.approx(objective, abs=1e-7)


def larger_table(seed):
    """Correlated amounts with long tails, and levels that are collinear with the intercept."""
    random = np.random.default_rng(seed)
    x = random.normal(size=(1500, 6)) + random.normal(size=(1500, 1))
    frame = (
        pd.DataFrame(x)
        .add_prefix("x")
        .assign(job=random.choice(list("abcdef"), 1500, p=[0.01, 0.04, 0.15, 0.2, 0.3, 0.3]))
    )
    linear = np.tanh(x) @ random.normal(0, 0.8, 6) + 9 * (frame.job == "a")
    return frame.assign(x5=np.exp(x[:, 5]).round(), y=1 * (random.logistic(size=1500) < linear))


@pytest.mark.parametrize("extra", ["scale auto", "monotone increasing x0, x1, x2", "scale 2\nuse at most 3 features"])
def test_on_a_larger_table_the_tree_finds_the_walks_card(monkeypatch, extra):
    text = "risk score s\npredict y\nfeatures all: thresholds(max = 5)\nfeature x5: number\nuse at most 4 terms\n"
    program = riskdsl.compile(text + extra, larger_table(len(extra)))
    monkeypatch.setattr(run, "walk_seconds", lambda pool: 0)
    walked = program.fit()
    by_the_tree(monkeypatch)
    checking_prunes(monkeypatch, program, points(walked), walked.to_dict()["loss"])
    found = program.fit(threads=3)
    assert (found.status, points(found)) == ("optimal", points(walked))
    monkeypatch.setattr(columns, "LOSS_ROUNDING", -0.2)  # bounds that are too high must be caught
    with pytest.raises(WrongPruneError):
        program.fit()


def test_the_matrix_free_relaxation_equals_the_dense_one():
    text = "risk score s\npredict y\nfeatures all except job\nfeature x5: number\nfeature z = x0 > x1\npenalty 0.01"
    problem = riskdsl.compile(text, larger_table(0))._compiled.lowered.problem
    box = Ranges.of(problem).box(problem.scale)
    *_, dense = newton_steps(Design(problem), *box)
    assert dense.loss - 1e-4 < max(rising_bounds(problem, *box)) <= dense.loss


@pytest.mark.parametrize(
    "statements", ["", "use exactly 8 terms\nuse x17", "points 1..2", "require tpr >= 30%\nrequire fpr <= 70%"]
)
@pytest.mark.parametrize("header", ["risk score s", "decision rule r"])
def test_no_limit_is_too_short_for_a_plain_card(header, statements):
    program = riskdsl.compile(
        f"{header}\npredict y\nfeatures all\npenalty 0.001\n{statements}", yes_no_table(3, 400, 40)
    )
    result = program.fit("search", time_limit=0).to_dict()
    assert result["status"] == "feasible"
    assert all(each["holds"] for each in result["constraints"])


def test_a_time_out_says_how_near_the_best_attempt_came():
    frame = yes_no_table(2, 3000, 60)
    text = "decision rule r\npredict y\nfeatures all\nuse at most {} terms\n"
    with pytest.raises(riskdsl.NoModelError, match="came nearest") as caught:
        riskdsl.compile(text.format(9) + "require accuracy >= 97%", frame).fit(time_limit=0.5)
    (nearest,) = caught.value.result["nearest"]
    one_term = 1 - riskdsl.compile(text.format(1), frame).fit().to_dict()["loss"]
    assert (nearest["line"], nearest["holds"]) == (5, False)
    assert one_term <= nearest["value"] < 0.97
