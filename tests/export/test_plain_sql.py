"""`--plain` against `predict`, on typed columns. All data is simulated."""

import numpy as np
import pandas as pd
import pytest
from exported import ENGINES, MODELS, database, fitted, table

import riskdsl


def assert_equal_on(engine, fit, frame, reasons):
    query = fit.export("sql", dialect=engine, keep=["id"], reasons=reasons, plain=True)
    expected = fit.predict(frame, reasons=reasons).drop(columns="notes")
    with database(engine) as db:
        rows = db.run(query, frame.astype(object).where(frame.notna(), None).to_dict("list"))
    numbers = list(expected.select_dtypes("number"))
    found = pd.DataFrame(rows, columns=expected.columns)
    assert found.drop(columns=numbers).to_dict("list") == expected.drop(columns=numbers).to_dict("list")
    np.testing.assert_allclose(found[numbers].astype(float), expected[numbers], rtol=1e-9, atol=1e-9)
    return query


@pytest.mark.quick_every(3)
@pytest.mark.parametrize("name", MODELS)
@pytest.mark.parametrize("engine", ENGINES)
def test_each_kind_of_model_equals_predict(engine, name):
    frame = table(3, 200)
    frame.loc[:9, ["a;--", "flag"]] = [["new", None], ["?", "no"]] * 5
    assert_equal_on(engine, fitted(name), frame, reasons=2)


@pytest.mark.parametrize("engine", ENGINES)
def test_twelve_variables_with_four_reasons_take_about_a_line_for_each_of_the_card(engine):
    random = np.random.default_rng(0)
    frame = pd.DataFrame(random.normal(size=(2000, 12)).round(1)).add_prefix("x")
    frame["y"] = 1 * (random.logistic(size=2000) < frame.sum(axis=1) / 2)
    source = "risk score s\npredict y\nfeatures all: thresholds(-1, -0.3, 0.3, 1)\npoints 1\npoints from 0\nscale auto"
    fit = riskdsl.compile(source, frame).fit()
    query = assert_equal_on(engine, fit, frame[:200].mask(random.random((200, 13)) < 0.1), reasons=4)
    assert query.count("_points,\n") + query.count("_points\n") == 12
    assert query.count("\n") < 2.5 * len(fit.table())


def test_a_scorecard_has_the_points_and_the_edges_that_its_card_shows():
    frame = pd.DataFrame({"x": [0, 5] * 100, "y": [0, 1, 1, 0, 1] * 40})
    source = "risk score s\npredict y\nfeature x: bins(3)\npoints 0, -17 across x\ndecide score <= 470\n"
    fit = riskdsl.compile(f"{source}scale 600 at odds 50, double every 20", frame).fit()
    query = assert_equal_on("sqlite", fit, frame, reasons=1)
    assert "ELSE (-17) END AS x_points" in query and " <= 470 THEN 1" in query
