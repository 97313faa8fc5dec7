"""The report's figures, against direct counts. The data are simulated."""

import math

import numpy as np
import pandas as pd
import pytest
from support import SLEEP

import riskdsl
from riskdsl._analysis.metrics import Scored, net_benefits
from riskdsl._report.generalisation import generalisation


def test_net_benefit_and_the_generalisation_bounds_equal_direct_counts():
    frame = pd.read_csv(SLEEP)
    fit = riskdsl.compile(
        "decision rule r\npredict osa\nfeature snores, hypertension, smoker\npoints -2..2\npenalty 0.4", frame
    ).fit()
    every = np.indices((5, 5, 5)).reshape(3, -1).T - 2
    counts = [
        len(every),
        (np.count_nonzero(every, axis=1) <= 2).sum(),
        (np.gcd.reduce(every, axis=1) <= 1).sum(),
    ]
    assert [size for _, size, _ in generalisation(fit._model)] == pytest.approx(
        [math.log(15 * count) for count in counts]
    )
    fit = riskdsl.compile("risk score s\npredict osa\nfeature age, snores\nuse at most 2 terms", frame).fit()
    yes = fit.predict(frame).risk >= 0.4
    direct = (yes & (frame.osa == 1)).mean() - (yes & (frame.osa == 0)).mean() * 0.4 / 0.6
    (found,) = net_benefits(Scored.of_bins(fit._model, fit._model.training.bins), [0.4])
    assert found["model"] == pytest.approx(direct)
