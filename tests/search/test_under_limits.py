"""`decide top`, `negative_rate` and annealing, against enumeration. The data are simulated."""

import itertools

import numpy as np
import pandas as pd
import pytest
from agreement import agrees
from brute import every_card, random_case
from support import need_solver

import riskdsl
from riskdsl._ir.watch import Watch
from riskdsl._search import anneal
from riskdsl._search.beam import Beam
from riskdsl._search.pool import Pool
from riskdsl._search.run import guess

OUTSIDE = ["highs", "scip", "lcpa", "cbc", "glpk", "bonmin", "gurobi", "cplex", "xpress"]


def cases_with_cards(first_seed, **options):
    cases = (random_case(seed, **options) for seed in itertools.count(first_seed))
    return (case for case in cases if len(every_card(case)) > 5)


@pytest.mark.parametrize("seed", range(30))
def test_the_top_share_is_decided_and_the_points_adapt(monkeypatch, seed):
    monkeypatch.setattr(Beam, "grow", lambda self, width: None)
    monkeypatch.setattr(Beam, "swap", lambda self: False)
    case = random_case(seed, is_rule=False, auto=seed % 5 == 0, top=True)
    if fit := agrees(case, "search")[1]:
        scored = fit.predict(case.frame)
        is_yes = scored.decision.to_numpy() == 1
        is_above = scored.score > scored.score[is_yes].min() + 1e-9
        assert np.average(is_above, weights=case.weight) < case.top <= np.average(is_yes, weights=case.weight) + 1e-9


@pytest.mark.quick_every(3)
@pytest.mark.parametrize("solver", OUTSIDE)
def test_every_solver_decides_the_top_share(monkeypatch, solver):
    need_solver(solver)
    monkeypatch.setattr("riskdsl._solvers.outside.guess", lambda pool, watch: None)
    agrees(next(cases_with_cards(10 * OUTSIDE.index(solver), widest=1, is_rule=False, auto=False, top=True)), solver)


@pytest.mark.quick_every(7)
@pytest.mark.parametrize("solver", ["search", *OUTSIDE])
def test_every_solver_limits_the_share_told_no(monkeypatch, solver):
    need_solver(solver)
    monkeypatch.setattr("riskdsl._solvers.outside.guess", lambda pool, watch: None)
    for case in cases_with_cards(0, widest=1, is_rule=solver != "lcpa", auto=False):
        free = every_card(case)[0]
        case.lines.append("require negative_rate >= 70% when g == 0")
        case.on_decisions.append(lambda yes, case=case: case.rate("negative_rate", yes, case.in_first_group) >= 0.7)
        if (cards := every_card(case)) and cards[0][0] > free[0]:
            agrees(case, solver)
            return


@pytest.mark.slow
@pytest.mark.parametrize("options", [{"is_rule": True}, {"is_rule": False, "top": True}])
def test_annealing_alone_reaches_the_enumerated_optimum(options):
    cases = cases_with_cards(0, features=5, widest=1, auto=False, **options)
    unmodelled = ("number", "intercept", "require risk", "scale 0.5")  # at that scale, a whole intercept is coarse
    plain = (case for case in cases if not any(word in case.source for word in unmodelled))
    for case in itertools.islice(plain, 4):
        pool = Pool(riskdsl.compile(case.source, case.frame)._compiled.lowered.problem)
        for number in range(12):
            anneal.offer_a_chain(pool, number, 0.0)
        assert pool.best.objective == pytest.approx(every_card(case)[0][0], abs=1e-8 if case.is_rule else 0.03)


def applicants(rows=1500):
    random = np.random.default_rng(0)
    group = random.integers(0, 2, rows)
    frame = pd.DataFrame(
        {"proxy": random.normal(group, 0.7), "a": random.normal(size=rows), "b": random.normal(size=rows)}
    )
    linear = frame.proxy + 0.8 * frame.a + 0.5 * frame.b - 2.5
    return frame.assign(g=group, y=1 * (random.logistic(size=rows) < linear))


@pytest.mark.parametrize("statement", ["", "fair positive_rate across g ratio 80%"])
def test_a_gam_decides_the_top_share(statement):
    frame, source = applicants(), "gam g\npredict y\nfeature proxy, a, b\nlearn least_squares\ndecide top 15%\n"
    scored = riskdsl.compile(source + statement, frame).fit().predict(frame)
    rates = scored.decision.groupby(frame.g).mean()
    assert scored.decision.sum() == 225
    assert (rates.min() >= 0.8 * rates.max()) == bool(statement)
    assert scored.risk.mean() == pytest.approx(frame.y.mean(), abs=1e-6)


def test_the_first_card_of_a_fair_score_is_near_the_proved_one(monkeypatch):
    source = "risk score s\npredict y\nfeatures all except g: thresholds(max = 4)\nscale auto\nuse at most 4 terms\n"
    program = riskdsl.compile(source + "decide top 30%\nfair positive_rate across g ratio 90%", applicants())
    proved = program.fit().to_dict()
    monkeypatch.setattr("riskdsl._search.heuristics.SHORT_WALK", 0.0)
    guess(pool := Pool(program._compiled.lowered.problem), Watch(600))
    assert proved["status"] == "optimal"
    assert pool.best.objective == pytest.approx(proved["objective"], rel=1e-3)


def test_a_cox_card_decides_the_top_share():
    frame = applicants().assign(t=lambda each: np.random.default_rng(1).exponential(np.exp(-each.a)))
    source = "risk score s\npredict y\ntime t\nfeature a\nscale auto\nuse at most 2 terms\ndecide top 10%"
    scored = riskdsl.compile(source, frame).fit().predict(frame)
    assert (scored.score > scored.score[scored.decision == 1].min()).mean() < 0.1 <= scored.decision.mean()


@pytest.mark.parametrize(
    ("statements", "warning"),
    [
        ("feature a: number\ndecide auto\nfair fpr, tpr across g within 3%", "next to no use"),
        ("decide top 15%\nuse at most 0 features of a, b\nfeature proxy: thresholds(0)", "scores tie"),
        ("feature a: number\ndecide top 15%\nfair fpr across g within 10%", None),
    ],
)
def test_a_limit_that_is_met_in_a_hollow_way_gets_a_warning(statements, warning):
    source = "risk score s\npredict y\nfeatures all except g: thresholds(max = 3)\nscale auto\nuse at most 3 terms\n"
    found = riskdsl.compile(source + statements, applicants()).fit().diagnostics
    assert [warning in each.message for each in found if each.code == "hollow-limit"] == [True] * bool(warning)
