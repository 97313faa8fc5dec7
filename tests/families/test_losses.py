"""Each loss with a baseline against its definition, its own differences, and its bound. The rows are simulated."""

import numpy as np
import pandas as pd
import pytest
from brute_losses import LOSSES

from riskdsl._families import family_for
from riskdsl._families.family import RowFamily
from riskdsl._families.likelihood import plane_drop
from riskdsl._ir.outcomes import Outcomes
from riskdsl._ir.spec import FamilyPlan

pytestmark = pytest.mark.parametrize("name", LOSSES)


def drawn(name, seed=0, rows=50):
    random = np.random.default_rng(seed)
    frame, linear = pd.DataFrame({"w": random.choice([0.5, 1, 3], rows)}), random.normal(size=rows)
    stated = LOSSES[name](frame, linear, random)
    y, weight = frame.y.to_numpy(), frame.w.to_numpy()
    if name == "ordinal":
        outcomes = Outcomes(1.0 * (y == y.max()), weight, grade=y)
    else:
        outcomes = Outcomes(1.0 * y, weight, frame.t.to_numpy(copy=True), competing=getattr(stated, "competing", None))
    family = family_for(FamilyPlan("grouped_time" if name.startswith("grouped") else name))
    return family, outcomes, linear, stated.on_cells(np.eye(rows)), random


def differences(function, at, step=1e-5):
    return np.array([(function(at + each) - function(at - each)) / (2 * step) for each in step * np.eye(len(at))])


@pytest.mark.parametrize("seed", range(3))
def test_the_loss_and_its_gradient_equal_the_definition(name, seed):
    family, outcomes, linear, defined, _ = drawn(name, seed)
    assert family.loss(outcomes, linear) == pytest.approx(defined(linear[None])[0], abs=1e-9)
    gradient = differences(lambda at: family.loss(outcomes, at), linear) * outcomes.weight.sum()
    assert family.derivatives(outcomes, linear).gradient == pytest.approx(gradient, abs=1e-6)


def test_the_curvature_less_the_coupling_is_no_less_than_the_hessian(name):
    family, outcomes, linear, *_ = drawn(name)
    hessian = differences(lambda at: family.derivatives(outcomes, at).gradient, linear)
    coupling = family.coupling(outcomes, linear)
    stated = np.diag(family.derivatives(outcomes, linear).curvature) - coupling @ coupling.T
    assert np.linalg.eigvalsh(stated - hessian).min() > -1e-6
    assert stated.sum() < 0.01 * np.trace(stated)


def test_the_rows_that_a_resample_leaves_out_change_nothing(name):
    family, outcomes, linear, _, random = drawn(name)
    kept = (random.random(len(linear)) < 0.6) & (outcomes.severity != 1 if name == "ordinal" else outcomes.time != 1)
    alone = family.loss(outcomes.take(kept), linear[kept])
    assert family.loss(outcomes.weighted(outcomes.weight * kept), linear + 2000 * ~kept) == pytest.approx(alone)


@pytest.mark.parametrize("outlier", [800, -800])
def test_a_row_that_is_fitted_without_a_fault_costs_the_same_however_far_out(name, outlier):
    family, outcomes, linear, _, _ = drawn(name)
    if name == "ordinal":
        row = (outlier * outcomes.grade).argmax()
    else:
        row = np.where(outcomes.positive, outcomes.time, np.inf).argmin() if outlier > 0 else outcomes.y.argmin()
        if outlier > 0 and not name.startswith("grouped"):  # it must have its time to itself
            outcomes.time[row] /= 2
    near, far = (linear + each * (np.arange(len(linear)) == row) for each in (outlier / 32, outlier))
    assert family.loss(outcomes, far) == pytest.approx(family.loss(outcomes, near), abs=1e-8)
    assert family.derivatives(outcomes, far).gradient == pytest.approx(family.derivatives(outcomes, near)[0], abs=1e-6)


def test_a_reference_is_the_best_fit_to_its_own_target(name):
    family, outcomes, linear, _, random = drawn(name)
    aimed = Outcomes(**{**vars(outcomes.take(slice(None))), "target": family.target(outcomes, linear)})
    assert family.derivatives(aimed, linear).gradient == pytest.approx(0, abs=1e-9)
    assert all(family.loss(aimed, linear + random.normal(0, 0.1, 50)) > family.loss(aimed, linear) for _ in range(5))


@pytest.mark.parametrize("spread", [0.3, 2])
def test_the_hessian_is_exact_and_each_plane_lies_under_the_loss(name, spread):
    family, outcomes, linear, _, random = drawn(name, rows=24)
    likelihood = family.likelihood(outcomes)
    x = likelihood.columns(np.eye(len(linear)))
    at = np.append(spread * linear, spread * likelihood.nuisance_start)
    gradient, hessian = x @ likelihood.gradient(at @ x), likelihood.hessian(at @ x, x)
    assert gradient == pytest.approx(differences(lambda each: likelihood.value(each @ x), at), abs=1e-7)
    assert hessian == pytest.approx(differences(lambda each: x @ likelihood.gradient(each @ x), at), abs=1e-7)
    if isinstance(family, RowFamily):  # the logistic loss has bounds of its own
        return
    score, rows, count = spread * linear, np.eye(len(linear)), len(linear)
    entries = likelihood.profiled(score)
    gradient, hessian = (x @ likelihood.gradient(entries))[:count], likelihood.hessian(entries, x)
    following = -np.linalg.solve(hessian[count:, count:], hessian[count:, :count])
    hessian, (steepness, probes) = (
        hessian[:count, :count] + hessian[:count, count:] @ following,
        likelihood.steepness(entries),
    )
    for move in [*rows, *-rows, *random.normal(size=(10, count))]:
        reach = random.choice([0.2, 1])
        move = move * reach / max([steepness * np.ptp(move), *probes @ following @ move])
        further = np.geomspace(0.3, 30, 6)[:, None] * move
        plane = (
            likelihood.value(entries)
            - plane_drop(reach) * (move @ hessian @ move)
            + further @ (gradient + hessian @ move)
        )
        assert ([likelihood.value(likelihood.profiled(score + step)) for step in further] >= plane - 1e-11).all()
