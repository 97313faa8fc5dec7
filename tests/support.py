import os
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import riskdsl
from riskdsl._report import evaluation_blocks, terminal
from riskdsl._solvers.catalogue import is_installed

ROOT = Path(__file__).parent.parent
EXAMPLES = ROOT / "examples"
SLEEP = EXAMPLES / "data" / "simulated_sleep.csv"


def need(present, what):
    """A missing tool skips a test on a user's machine, and fails it under `.ci/run`."""
    if not present:
        (pytest.fail if os.environ.get("RISKDSL_TEST_EVERYTHING") else pytest.skip)(f"{what} is not installed")


def need_solver(name):
    need(is_installed(name), name)


def errors(text, data=None):
    with pytest.raises(riskdsl.RiskError) as caught:
        riskdsl.compile(text, data=data)
    return [each for each in caught.value.diagnostics if each.severity == "error"]


def points(fit):
    return {term["name"]: term["points"] for term in fit.to_dict()["terms"]}


def yes_no_table(seed, rows, columns):
    """Simulated yes/no columns x0, x1, ... and an outcome y that the first few drive."""
    random = np.random.default_rng(seed)
    x = (random.random((rows, columns)) < random.uniform(0.2, 0.7, columns)).astype(int)
    linear = (x - x.mean(axis=0)) @ (random.normal(0, 1.5, columns) / (1 + np.arange(columns) / 4))
    return pd.DataFrame(x).add_prefix("x").assign(y=(random.logistic(size=rows) < linear).astype(int))


def evaluation_text(fit, result, by=""):
    return terminal.render(evaluation_blocks.evaluation(fit._model, result, by))
