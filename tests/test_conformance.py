"""Every solver against brute force, on small random models with mixed statements and weights."""

import pytest
from brute import every_card, random_case
from hypothesis import given, settings
from hypothesis import strategies as st
from support import need_solver, points

import riskdsl
from riskdsl._diagnostics import Findings
from riskdsl._fitting.compiled import Request
from riskdsl._fitting.fit import fit
from riskdsl._search.heuristic import Heuristic

SEEDS = st.integers(0, 10**6)


def agrees(case, solver, **request):
    cards, program = every_card(case), riskdsl.compile(case.source, data=case.frame)
    if not cards:
        with pytest.raises(riskdsl.NoModelError) as caught:
            fit(program._compiled, Request(solver), Findings(), explains=False)
        assert caught.value.status == "infeasible"
        return cards, None
    found = program.fit(solver, **request)
    result = found.to_dict()
    assert not [each for each in found.diagnostics if each.code == "solver-failed"]
    assert result["objective"] == pytest.approx(cards[0][0], rel=2e-6, abs=1e-7 if case.scale is None else 1e-9)
    assert result["status"] == "optimal"
    return cards, found


@pytest.fixture
def without_heuristic(monkeypatch):
    """On models this small the heuristic finds the optimum, and would hide a bound that cuts it off."""
    monkeypatch.setattr(Heuristic, "grow", lambda self, width: None)
    monkeypatch.setattr(Heuristic, "swap", lambda self: False)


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


@settings(max_examples=40)
@given(SEEDS)
def test_the_sieve_and_branch_bounds_lose_no_card(without_heuristic, monkeypatch, seed):
    monkeypatch.setattr("riskdsl._search.walk._WORTH_A_BOUND", 0)
    agrees(random_case(seed, features=7, widest=1, auto=False), "search")


@settings(max_examples=25)
@given(SEEDS)
def test_alternatives_are_the_best_cards_on_other_terms(seed):
    case = random_case(seed, features=4, auto=False)
    cards, found = agrees(case, "search", alternatives=3)
    best_by_terms = {tuple(map(bool, card[-1])): card[0] for card in reversed(cards)}
    if found:
        objectives = [each.to_dict()["objective"] for each in (found, *found.alternatives)]
        assert objectives == pytest.approx(sorted(best_by_terms.values())[:4], abs=1e-8)


@settings(max_examples=4)
@given(SEEDS)
def test_highs_agrees_with_a_warm_start(seed):
    agrees(random_case(seed), "highs")


@pytest.mark.parametrize("seed", range(7))
@pytest.mark.parametrize("solver", ["highs", "scip", "lcpa", "cbc", "glpk", "bonmin"])
def test_outside_solver_agrees_unaided(without_heuristic, solver, seed):
    need_solver(solver)
    agrees(random_case(seed + 20, is_rule=False if solver == "lcpa" else None), solver)
