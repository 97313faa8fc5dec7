import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit

import riskdsl


def simulated(rows, seed):
    """Two of twenty features matter, and one of those is skewed."""
    random = np.random.default_rng(seed)
    frame = pd.DataFrame(random.normal(size=(rows, 20))).add_prefix("x")
    risk = expit(frame.x0 + 0.7 * frame.x1 - 1)
    return frame.assign(x1=np.exp(1.5 * frame.x1), y=1 * (random.random(rows) < risk)), risk


def test_splines_on_few_rows_are_far_nearer_the_truth_than_unpenalised_lines():
    (train, _), (fresh, truth) = simulated(400, 0), simulated(3000, 1)
    splines, lines = (
        riskdsl.compile(f"gam g\npredict y\nfeatures all: {kind}\nlearn least_squares", train).fit().predict(fresh).risk
        for kind in ("spline", "number")
    )
    assert np.mean((splines - truth) ** 2) < 0.4 * np.mean((lines - truth) ** 2)


@pytest.mark.slow
def test_least_squares_loads_no_numba():
    script = (
        "import sys, riskdsl\n"
        "data = {'a': [1, 2, 3, 4, 5] * 8, 'b': [1, 2, 4, 8] * 10, 'y': [0, 1, 1, 0, 1, 0, 0, 1] * 5}\n"
        "riskdsl.compile('gam g\\npredict y\\nfeatures all\\npairs 1\\nlearn least_squares', data).fit()\n"
        "sys.exit('numba' in sys.modules)"
    )
    assert subprocess.run([sys.executable, "-c", script], check=False).returncode == 0
