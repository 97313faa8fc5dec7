"""Every solver against brute force, on small random models with mixed statements and weights."""

import itertools
import os

import numpy as np
import pytest
from agreement import agrees
from brute import every_card, random_case
from hypothesis import given, settings
from hypothesis import strategies as st
from support import need_solver, points

import riskdsl
from riskdsl._convex.cells import Cells
from riskdsl._convex.design import Design
from riskdsl._convex.ranges import Ranges
from riskdsl._convex.relaxation import newton_steps
from riskdsl._lower.narrowing import narrowed
from riskdsl._lower.planes import Planes
from riskdsl._lower.structure import Structure
from riskdsl._search.beam import Beam
from riskdsl._search.pool import Pool
from riskdsl._solvers.catalogue import CATALOGUE

SEEDS = st.integers(0, 10**6)
OUTSIDE = ["highs", "scip", "lcpa", "cbc", "glpk", "bonmin", "gurobi", "cplex", "xpress"]


@pytest.fixture
def without_heuristic(monkeypatch):
    """On models this small the heuristic finds the optimum, and would hide a bound that cuts it off."""
    monkeypatch.setattr(Beam, "grow", lambda self, width: None)
    monkeypatch.setattr(Beam, "swap", lambda self: False)


@settings(max_examples=120)
@given(SEEDS)
def test_search_finds_the_optimum_and_breaks_ties_as_stated(without_heuristic, seed):
    case = random_case(seed)
    cards, found = agrees(case, "search")
    if found and case.scale:
        chosen = points(found).values()
        assert (len(chosen), sum(map(abs, chosen))) == cards[0][2:4]
        if case.is_rule:
            assert found.to_dict()["metrics"]["error"] == pytest.approx(cards[0][1], abs=1e-9)


@pytest.mark.slow
@settings(max_examples=40)
@given(SEEDS)
def test_the_sieve_and_branch_bounds_lose_no_card(without_heuristic, monkeypatch, seed):
    monkeypatch.setattr("riskdsl._search.walk._WORTH_A_BOUND", 0)
    agrees(random_case(seed, features=7, widest=1, auto=False), "search")


@pytest.mark.slow
@settings(max_examples=25)
@given(SEEDS)
def test_alternatives_are_the_best_cards_on_other_terms(seed):
    case = random_case(seed, features=4, auto=False)
    cards, found = agrees(case, "search", alternatives=3)
    best_by_terms = {tuple(map(bool, card[-1])): card[0] for card in reversed(cards)}
    if found:
        objectives = [each.to_dict()["objective"] for each in (found, *found.alternatives)]
        assert objectives == pytest.approx(sorted(best_by_terms.values())[:4], abs=1e-8)


@pytest.mark.slow
@settings(max_examples=4)
@given(SEEDS)
def test_highs_agrees_with_a_warm_start(seed):
    agrees(random_case(seed), "highs")


@pytest.mark.quick_every(11)
@pytest.mark.parametrize("seed", range(7 if "RISKDSL_SEED" in os.environ else 4))
@pytest.mark.parametrize("solver", OUTSIDE)
def test_outside_solver_agrees_unaided(monkeypatch, solver, seed):
    need_solver(solver)
    monkeypatch.setattr("riskdsl._solvers.outside.guess", lambda pool, watch: None)
    agrees(random_case(seed + 20, is_rule=None if CATALOGUE[solver].fits_rules else False), solver)


@pytest.mark.quick_every(5)
@pytest.mark.parametrize("solver", OUTSIDE)
def test_outside_solver_gets_from_the_runner_up_to_the_optimum(monkeypatch, solver):
    """A start that is nearly the best rules out the most. The seed is the largest that a model may state."""
    need_solver(solver)
    cases = (random_case(seed, is_rule=False, auto=False) for seed in itertools.count(40 + 5 * OUTSIDE.index(solver)))
    case = next(case for case in cases if len({round(card[0], 4) for card in every_card(case)}) > 5)
    case.lines.append(f"seed {2**31 - 1}")
    cards = every_card(case)
    runner_up = next(card[-1] for card in cards if card[0] > cards[0][0] + 1e-5)
    monkeypatch.setattr("riskdsl._solvers.outside.guess", lambda pool, watch: pool.offer(runner_up))
    agrees(case, solver)


@pytest.mark.slow
def test_dual_bounds_rule_out_only_what_is_worse_than_the_known_card():
    ruled_out = {"points": 0, "terms": 0, "intercepts": 0, "sizes": 0}
    for seed in range(60):
        case = random_case(seed, is_rule=False, auto=seed % 4 == 0)
        if not (cards := every_card(case)):
            continue
        problem = riskdsl.compile(case.source, data=case.frame)._compiled.lowered.problem
        design, pool, stated = Design(problem), Pool(problem), Ranges.of(problem)
        fits = list(newton_steps(design, *stated.box(problem.scale)))
        assert max(fit.bound for fit in fits) <= min(card[0] - case.penalty * card[2] for card in cards) + 1e-9
        assert fits[-1].bound == pytest.approx(fits[-1].loss, abs=1e-7)
        for (objective, *_, known), steps in itertools.product((cards[0], cards[len(cards) // 8]), (3, 1000)):
            ranges = narrowed(design, pool.offer(known), fits[-1], steps)
            for *_, size, _, kept in (card for card in cards if card[0] <= objective):
                assert all(value in domain for value, domain in zip(kept, ranges.domains, strict=True))
                assert size <= ranges.most_terms
                assert not case.scale or ranges.intercept[0] <= pool.offer(kept).intercept <= ranges.intercept[1]
            ruled_out["points"] += ranges.domains != stated.domains
            ruled_out["terms"] += (0,) in ranges.domains and (0,) not in stated.domains
            ruled_out["intercepts"] += ranges.intercept != stated.intercept
            ruled_out["sizes"] += ranges.most_terms < stated.most_terms
    assert all(ruled_out.values())


@settings(max_examples=20)
@given(SEEDS)
def test_no_plane_passes_above_a_card(seed):
    case, random = random_case(seed, is_rule=False, auto=False), np.random.default_rng(seed)
    problem = riskdsl.compile(case.source, data=case.frame)._compiled.lowered.problem
    planes = Planes(Structure(problem), Cells.of(problem), 1, np.ones(4))
    cards = np.array(list(itertools.product(range(-2, 3), repeat=4))) / case.scale
    linear = cards[:, :-1] @ case.frame[case.names].to_numpy().T + cards[:, -1:]
    losses = np.average(np.logaddexp(0, linear) - linear * case.frame.y.to_numpy(), axis=1, weights=case.frame.w)
    for at in random.normal(size=(5, 4)):
        (tangent,), (deepest,) = planes.tangents(at), planes.deepest(at)
        assert deepest.constant + deepest.factors @ at >= tangent.constant + tangent.factors @ at - 1e-12
        assert all((plane.constant + cards @ plane.factors <= losses + 1e-12).all() for plane in (tangent, deepest))
