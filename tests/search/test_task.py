"""What the kernels are given. The data are simulated."""

import numba
import numpy as np
import pytest

import riskdsl
from riskdsl._search.task import task_of


def kernel_type(header, statements=""):
    random = np.random.default_rng(0)
    table = {name: random.integers(0, 2, 60) for name in ("a", "b", "g", "y")} | {"x": random.normal(size=60)}
    program = riskdsl.compile(f"{header} s\npredict y\nfeature a, b\n{statements}", table)
    return numba.typeof(task_of(program._compiled.lowered.problem))


@pytest.mark.parametrize(
    ("header", "statements"),
    [
        ("risk score", "intercept -2"),
        ("risk score", "intercept -2.5"),
        ("risk score", "scale auto\ndecide auto\nfair tpr across g within 10%"),
        ("risk score", "scale 600 at odds 1, double every 20"),
        ("risk score", "scale 2\npenalty 1\ndecide top 20%\nfeature x: number"),
        ("decision rule", "intercept -2\nrequire fpr <= 20%"),
        ("decision rule", ""),
    ],
)
def test_every_card_runs_on_the_kernels_that_were_compiled_for_the_first(header, statements):
    assert kernel_type(header, statements) == kernel_type("risk score")
