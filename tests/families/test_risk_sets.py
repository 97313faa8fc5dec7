"""Cox's sums against their definitions, a risk set at a time, on simulated rows."""

import numpy as np
import pytest
from scipy.special import logsumexp, softmax

from riskdsl._families.cox import Cox
from riskdsl._families.risk_sets import RiskSets
from riskdsl._ir.outcomes import Outcomes


def test_one_huge_value_leaves_the_later_risk_sets_whole():
    outcomes = Outcomes(np.array([1.0, 1, 1, 1, 1, 0]), np.ones(6), np.arange(1.0, 7))
    assert Cox().loss(outcomes, 2 * np.array([800.0, 3, 2, 1, 0, 0])) == pytest.approx(0.206432, abs=1e-6)


@pytest.mark.parametrize("spread", [1, 60, 400, 1e5])
@pytest.mark.parametrize("falls", [False, True])
def test_the_sums_are_exact_at_any_spread(spread, falls):
    random = np.random.default_rng(0)
    time, y, x = random.integers(1, 25, 60) * 1.0, 1.0 * (random.random(60) < 0.7), random.normal(size=60)
    weight, linear = random.choice([0, 0.5, 1, 3], 60), spread * (random.normal(size=60) - falls * time)
    outcomes, cases = Outcomes(y, weight, time), np.flatnonzero(y * weight)
    logs = np.where((time >= time[cases, None]) & (weight > 0), linear + np.log(np.maximum(weight, 1e-9)), -np.inf)
    totals, shares, events = logsumexp(logs, axis=1), softmax(logs, axis=1), weight[cases]
    assert Cox().loss(outcomes, linear) == pytest.approx(events @ (totals - linear[cases]) / weight.sum())
    assert Cox().derivatives(outcomes, linear).gradient == pytest.approx(events @ shares - weight * y, abs=1e-8)
    for by in (8, 24):
        baseline = logsumexp((np.log(events) - totals)[time[cases] <= by])
        assert Cox().baselines(outcomes, linear, np.array([by])) == pytest.approx([baseline])
    mean, variance = (each[outcomes.follow_up.slot[cases]] for each in RiskSets.of(outcomes, linear).moments(x))
    assert mean == pytest.approx(shares @ x, abs=1e-8)
    assert variance == pytest.approx(shares @ x**2 - (shares @ x) ** 2, abs=1e-8)
    coupling = Cox().coupling(outcomes, linear)
    assert coupling @ coupling.sum(axis=0) == pytest.approx(0.999 * events @ shares, abs=1e-8)
