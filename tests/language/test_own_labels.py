"""`label model` and `label time`, beside columns of those names."""

import numpy as np
import pytest
from support import errors, yes_no_table

import riskdsl

TABLE = yes_no_table(0, 200, 2).assign(days=np.arange(1, 201))
LABELS = 'label model "A title"\nlabel time "days"\n'


def stored(text, table=TABLE):
    return riskdsl.compile(f"{text}\n{LABELS}", data=table).fit(threads=1)._model


@pytest.mark.parametrize("features", ["feature x0, x1", "features all"])
@pytest.mark.parametrize("header", ["risk score s\npenalty 0.001", "gam s\nlearn least_squares"])
def test_labels_name_the_model_and_its_unit_of_time(header, features):
    model = stored(f"{header}\npredict y\ntime time\nhorizon 100\n{features}", TABLE.rename(columns={"days": "time"}))
    assert (model.title, model.outcome.unit) == ("A title", "days")


@pytest.mark.parametrize("features", ["feature model, time", "features all"])
def test_features_of_those_names_keep_their_labels(features):
    table = TABLE.rename(columns={"x0": "model", "x1": "time"})
    model = stored(f"risk score s\npredict y\ntime days\nhorizon 100\n{features}\nuse model, time", table)
    assert (model.title, model.outcome.unit) == (None, None)
    assert {each.label for each in model.features} == {"A title", "days"}


def test_a_column_that_is_read_and_an_outcome_keep_their_labels():
    model = stored(
        "risk score s\npredict model\nfeature late = time > 100", TABLE.assign(model=TABLE.y, time=TABLE.days)
    )
    assert (model.title, model.outcome.name) == (None, "A title")


@pytest.mark.parametrize("features", ["feature x0", "features all except days"])
def test_a_unit_of_time_needs_a_time(features):
    (error,) = errors(f"risk score s\npredict y\n{features}\n{LABELS}", TABLE)
    assert "`time COLUMN`" in error.hint
