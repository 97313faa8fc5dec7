"""A fitted model read from Python, and the types of the results."""

import msgspec
import numpy as np
import pandas as pd
import pytest
from support import SLEEP

import riskdsl
from riskdsl import results

FRAME = pd.read_csv(SLEEP).assign(
    age=lambda frame: frame.age.mask(frame.index % 9 == 0).mask(frame.index % 11 == 0, -7),
    grade=lambda frame: pd.cut(frame.bmi, [0, 25, 30, 99], labels=["low", "middle", "high"]).astype(str),
)
FEATURES = 'predict osa\nspecial -7 for age\nfeature sex, snores\nfeature grade: ordered("low", "middle", "high")\n'


def in_bin(row, values):
    if row["label"] == "missing":
        return values.isna()
    if row["closed"] is None:
        return values == row["level"]
    closed = {"low": "left", "high": "right"}.get(row["closed"], row["closed"])
    ends = (default if row[end] is None else row[end] for end, default in (("low", -np.inf), ("high", np.inf)))
    return values.between(*ends, closed) & (values != -7)


@pytest.mark.parametrize("test", [">=", "<="])
@pytest.mark.parametrize("header", ["risk score s\npoints 1..3\nuse at most 20 terms", "gam g"])
def test_the_tables_bins_exclude_each_other_and_add_up_to_the_prediction(header, test):
    fit = riskdsl.compile(f'{header}\n{FEATURES}feature age: thresholds(40, 50, 60, test = "{test}")', FRAME).fit()
    table = [(row, in_bin(row, FRAME[row["feature"]])) for row in fit.table()]
    assert (sum(rows for _, rows in table) == 4).all()
    score = sum(rows * (row["effect"] if fit.shapes else row["points"]) for row, rows in table)
    np.testing.assert_allclose(1 / (1 + np.exp(-(score + fit.intercept) / fit.scale)), fit.predict(FRAME).risk)
    assert fit.terms + fit.shapes == fit.to_dict()["terms"]


@pytest.mark.quick_every(2)
@pytest.mark.parametrize(
    "header", ["decision rule r\nuse at most 3 terms\nfair tpr across sex within 20%", "gam g\npairs 1"]
)
def test_results_are_exactly_their_types(header):
    program = riskdsl.compile(f"{header}\n{FEATURES}feature age\nlet unused = 1", FRAME)
    fit = program.fit(alternatives=int("rule" in header))
    typed = [
        (fit.to_dict(), results.FitResult),
        (fit.table(), list[results.BinRow]),
        (fit.explain(FRAME), results.Explanation),
        (fit.evaluate(FRAME[:300], by="sex", against="bmi"), results.Evaluation),
        (program.cv(2, threads=1), results.CrossValidation),
        (program.sweep(vary={"unused": [2]}, folds=2, threads=1), results.Sweep),
        (riskdsl.solvers(), list[results.SolverInfo]),
        *([] if program.plan else [(program.lower(), results.Lowering)]),
    ]
    for result, kind in typed:
        assert msgspec.convert(result, kind) == result  # converting drops any key that the type lacks
