"""The convex bound, against SciPy's optimum."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.optimize import minimize

from riskdsl._search.logistic import relax


@settings(max_examples=200)
@given(st.integers(0, 10**6), st.booleans(), st.booleans(), st.floats(0.1, 1.5))
def test_the_dual_bound_never_passes_the_optimum(seed, separable, repeated, ceiling):
    random = np.random.default_rng(seed)
    x = np.vstack([np.ones(30), random.integers(0, 2, (2, 30)), random.standard_cauchy(30).clip(-50, 50)])
    x[2] = x[1] if repeated else x[2]
    weight = random.dirichlet(np.ones(30))
    positive = weight * (x[1] if separable else random.random(30).round(1))
    box = np.sort(random.integers(-5, 6, (2, 4)), axis=0).astype(float)

    def loss(theta):
        return weight @ np.logaddexp(0, theta @ x) - positive @ (theta @ x)

    least = minimize(loss, box.mean(axis=0), bounds=box.T, method="SLSQP", tol=1e-13).fun
    for limit in (ceiling * least, np.inf):
        theta = random.normal(size=4)
        bound, value = relax(x, positive, weight - positive, box, theta, limit, 0.0, np.zeros(1, dtype=np.int64))
        assert bound <= least + 1e-12
        assert value == pytest.approx(loss(theta), rel=1e-10, abs=1e-13)
    assert bound >= least - 1e-4 * (1 + least)
