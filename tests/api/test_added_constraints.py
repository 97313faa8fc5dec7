"""`fit(model=...)` against enumeration. All data is simulated."""

import numpy as np
import pyomo.environ as pyo
import pytest
from brute_blocks import every_block_card, random_block_case
from brute_losses import LOSSES
from support import SLEEP, need_solver, points, yes_no_table

import riskdsl


def add_at_random(kind, model, case, names, every, random):
    """Adds a constraint to the model, and gives which of the enumerated cards meet it."""
    features = list(model.feature_used)
    used = every != 0
    asked = np.array(
        [used[:, [case.terms[name][0] == feature for name in names]].any(axis=1) for feature in features]
    ).T
    offered = [place for place, name in enumerate(names) if name in model.points]
    if kind == "linear":
        values = np.column_stack([every[:, offered], used[:, offered], asked])
        variables = [part[names[place]] for part in (model.points, model.used) for place in offered]
        variables += model.feature_used.values()
        factors = random.uniform(-1, 2, len(variables)).round(2) * (random.random(len(variables)) < 0.4)
        factors[-1] = 0.75
        limit = float(np.quantile([0, *(values @ factors)], 0.25)) + 0.004
        model.added = pyo.Constraint(expr=sum(float(f) * v for f, v in zip(factors, variables, strict=True)) <= limit)
        return values @ factors <= limit
    if kind == "panel":  # two features come from one test, which is paid for once
        costs, (first, second, *others) = random.uniform(0.5, 2, len(features)), random.permutation(len(features))
        model.panel = pyo.Var(domain=pyo.Binary)
        model.needs = pyo.Constraint(
            [first, second], rule=lambda _, at: model.feature_used[features[at]] <= model.panel
        )
        spent = costs[first] * model.panel + sum(costs[at] * model.feature_used[features[at]] for at in others)
        model.added = pyo.Constraint(expr=spent <= 1.6)
        return costs[first] * asked[:, [first, second]].any(axis=1) + asked[:, others] @ costs[others] <= 1.6
    if kind == "sizes":
        model.magnitude = pyo.Var(model.terms)
        model.above = pyo.Constraint(
            model.terms, [1, -1], rule=lambda _, t, s: model.magnitude[t] >= s * model.points[t]
        )
        model.added = pyo.Constraint(expr=sum(model.magnitude.values()) <= 2)
        return np.abs(every).sum(axis=1) <= 2
    model.added = pyo.Constraint(expr=sum(variable**2 for variable in model.points.values()) <= 3)
    return (every**2).sum(axis=1) <= 3


ROUTES = [
    ("linear", "auto"),
    ("panel", "auto"),
    ("sizes", "auto"),
    ("linear", "highs"),
    ("squares", "auto"),
    ("panel", "scip"),
    ("linear", "auto"),
]


@pytest.mark.quick_every(8)
@pytest.mark.parametrize("seed", range(len(ROUTES)))
@pytest.mark.parametrize("loss", ["logistic", "rule", *LOSSES])
def test_random_constraints_give_the_enumerated_optimum(loss, seed):
    need_solver("scip")
    kinds, (kind, solver) = ("rule",) if loss == "rule" else ("fixed", "auto"), ROUTES[seed]
    case = random_block_case(seed + 20, kinds, loss.replace("rule", "logistic"), is_small=True)
    program, (names, every, losses) = riskdsl.compile(case.source, case.frame), every_block_card(case)
    model = program.to_pyomo()
    is_met = add_at_random(kind, model, case, names, every, np.random.default_rng(seed))
    objectives = (losses + case.penalty * np.count_nonzero(every, axis=1))[is_met]
    if not len(objectives):
        with pytest.raises(riskdsl.NoModelError, match="no card meets"):
            program.fit(solver, model=model)
        return
    fit = program.fit(solver, model=model)
    assert (fit.status, fit.to_dict()["objective"]) == ("optimal", pytest.approx(objectives.min(), abs=2e-6))
    assert fit.to_dict()["solver"] == {"sizes": "highs", "squares": "scip"}.get(kind, solver.replace("auto", "search"))
    assert pyo.value(model.added.body) <= model.added.ub + 1e-6


@pytest.fixture(scope="module")
def program():
    return riskdsl.compile(
        "risk score s\npredict y\nfeatures all\nuse at most 3 terms\nuse x0", yes_no_table(1, 400, 5)
    )


@pytest.mark.parametrize("has_own_variable", [False, True])
def test_a_clash_names_the_added_constraint(program, has_own_variable):
    model = program.to_pyomo()
    model.slack = pyo.Var(bounds=(0, 1))
    model.harmless = pyo.Constraint(expr=model.points["x1"] <= 2)
    model.budget = pyo.Constraint(expr=2 * model.feature_used["x0"] <= (model.slack if has_own_variable else 1))
    with pytest.raises(riskdsl.NoModelError, match="the added `budget` is part of the clash") as caught:
        program.fit(model=model)
    assert [part["text"] for part in caught.value.result["conflict"]] == ["budget", "use x0"]


def test_fixed_variables_bounds_and_parameters_count_on_a_clone_too(program):
    model = program.to_pyomo().clone()
    model.points["x4"].fix(2)
    model.intercept.setlb(3)
    model.most = pyo.Param(initialize=-1, mutable=True)
    model.rows.add(model.points["x3"] <= model.most)
    fit = program.fit(model=model)
    stated = "risk score s\npredict y\nfeatures all\nuse at most 3 terms\nuse x0\nintercept 3..50\n"
    same = riskdsl.compile(f"{stated}points 2 for x4\npoints -5..-1 for x3", yes_no_table(1, 400, 5)).fit()
    assert (points(fit), fit.intercept) == (points(same), same.intercept)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda model: model.objective.set_value(model.used["x0"]), "another objective"),
        (lambda model: model.rows[1].deactivate(), "lost or changed rows"),
        (lambda model: model.points["x1"].setub(50), "wider bounds"),
        (lambda model: model.rows.add(model.flag[1] == 0), "which reads `flag"),
        (lambda model: model.add_component("one", pyo.SOSConstraint(var=model.used, sos=1)), "no plain constraint"),
        (lambda model: model.rows.add(pyo.exp(model.points["x1"]) <= 2), "cannot hold the nonlinear"),
    ],
)
def test_what_cannot_be_enforced_is_refused(program, change, message):
    change(model := program.to_pyomo())
    with pytest.raises(riskdsl.RiskError, match=message):
        program.fit(model=model)


def test_a_card_that_breaks_an_added_constraint_is_caught(program, monkeypatch):
    model = program.to_pyomo()
    model.none = pyo.Constraint(expr=model.used["x0"] == 0)
    monkeypatch.setattr("riskdsl._fitting.additions.Additions._expanded", lambda *_: ())
    with pytest.raises(riskdsl.RiskError, match="breaks the added `none`"):
        program.fit(model=model)


def test_a_scorecard_stays_small_and_its_points_are_those_that_are_shown():
    source = "risk score s\npredict osa\nfeature age, bmi: bins\nfeature snores\nscale 600 at odds 50, double every 20"
    program = riskdsl.compile(source, SLEEP)
    model = program.to_pyomo()
    assert model.nconstraints() < 20_000
    model.mild = pyo.Constraint(expr=model.points["snores"] >= -3)
    assert points(program.fit(model=model))["snores"] == -3
