"""Small simulated tables that tests of several parts share."""

import numpy as np
import pandas as pd

import riskdsl

RANDOM = np.random.default_rng(0)
AGE, UREA = RANDOM.integers(30, 90, 600), RANDOM.uniform(2, 14, 600).round(1)
DIED = RANDOM.logistic(size=600) < (AGE - 70) / 8 + 2 * (UREA > 5)
COHORT = pd.DataFrame(
    {
        "age": AGE,
        "urea": np.where(np.arange(600) % 4, UREA, np.nan),
        "lactate": np.where(np.arange(600) % 10, np.nan, RANDOM.uniform(0, 4, 600).round(1)),
        "status": np.where(DIED, "dead", "alive"),
        "In hospital death": 1 * DIED,
    }
)
HEAD = 'risk score s\npredict status == "dead"\n'
SIZE = "\nscale auto\nuse at most 3 terms\n"


def fitted(text, data):
    return riskdsl.compile(text, data).fit()


def fit_of(text):
    return fitted(text, COHORT)


def two_flags(rows=5000):
    random = np.random.default_rng(0)
    frame = pd.DataFrame(random.integers(0, 2, (rows, 2)), columns=["a", "b"])
    return frame.assign(y=1 * (random.logistic(size=rows) < 2 * frame.a + frame.b - 1))
