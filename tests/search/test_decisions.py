"""Sifting sets of terms by their decisions, against enumeration. The data are simulated."""

import itertools
import math

import numpy as np
import pandas as pd
import pytest
from agreement import agrees
from brute import every_card, random_case

import riskdsl
from riskdsl._search.beam import Beam
from riskdsl._search.decisions import sift_by_decisions
from riskdsl._search.task import task_of

KINDS = [{"is_rule": True}, {"is_rule": False}, {"is_rule": False, "top": True}]


def limited_cases(**options):
    cases = (random_case(seed, features=4, widest=1, auto=False, **options) for seed in itertools.count())
    return (case for case in cases if case.on_decisions and "number" not in case.source)


def is_kept(source, frame, names, ceiling):
    problem = riskdsl.compile(source, frame)._compiled.lowered.problem
    support = [place for place, term in enumerate(problem.terms) if term.feature in names]
    return bool(sift_by_decisions(task_of(problem), np.array([support], dtype=np.int64), ceiling))


@pytest.mark.parametrize("options", KINDS)
def test_a_set_is_kept_under_a_ceiling_just_above_its_best_card(options):
    for case in itertools.islice((each for each in limited_cases(**options) if every_card(each)), 6):
        least = {}
        for objective, _, size, _, points in every_card(case):
            least.setdefault(tuple(itertools.compress(case.names, points)), objective - case.penalty * size)
        assert all(is_kept(case.source, case.frame, names, loss + 1e-9) for names, loss in least.items())


@pytest.mark.parametrize("options", KINDS)
def test_a_walk_that_sifts_finds_the_enumerated_optimum(monkeypatch, options):
    monkeypatch.setattr(Beam, "grow", lambda self, width: None)
    monkeypatch.setattr(Beam, "swap", lambda self: False)
    monkeypatch.setattr("riskdsl._search.pool._MANY_SETS", 0)
    monkeypatch.setattr("riskdsl._search.walk.is_open", lambda pool: False)
    for case in itertools.islice(limited_cases(**options), 8):
        agrees(case, "search")


def test_no_rule_is_right_in_every_cell_of_an_exclusive_or():
    frame = pd.DataFrame([(a, b, a ^ b) for a in (0, 1) for b in (0, 1)] * 5, columns=["a", "b", "y"])
    source = "decision rule r\npredict y\nfeature a, b"
    assert [is_kept(source, frame, "ab", ceiling) for ceiling in (0.249, 0.251)] == [False, True]


def test_a_score_that_must_say_yes_to_the_safer_cell_can_be_no_better_than_a_constant():
    frame = pd.DataFrame({"a": [0] * 10 + [1] * 10, "y": [0] * 8 + [1] * 10 + [0] * 2})
    source = "risk score s\npredict y\nfeature a\ndecide auto\nrequire positive_rate >= 50% when a == 0"
    assert [is_kept(source, frame, "a", math.log(2) + each) for each in (-0.1, 1e-9)] == [True, True]
    source += "\nrequire positive_rate <= 50% when a == 1"
    assert [is_kept(source, frame, "a", math.log(2) + each) for each in (-1e-9, 1e-9)] == [False, True]
