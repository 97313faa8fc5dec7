"""Which value of a status column is the event. The data are simulated."""

import numpy as np
import pytest
from support import errors

import riskdsl


def cohort(name, censored, event):
    """Most rows have the event, so the rarer value is the wrong guess."""
    random = np.random.default_rng(0)
    status = np.where(random.random(200) < 0.8, event, censored)
    return {"x": random.integers(0, 2, 200), "days": random.exponential(100, 200), name: status}


def model(outcome, header="risk score s\nuse at most 1 term"):
    return f"{header}\npredict {outcome}\ntime days\nhorizon 50\nfeature x"


@pytest.mark.parametrize("header", ["risk score s\nuse at most 1 term", "gam g"])
@pytest.mark.parametrize(
    ("outcome", "codes"), [("CNSR", ["censoring-as-event"]), ("CNSR != 1", []), ("CNSR == 1", []), ("died", [])]
)
def test_a_column_named_for_censoring_is_warned_of_until_the_event_is_stated(header, outcome, codes):
    program = riskdsl.compile(model(outcome, header), cohort(outcome.split()[0], 1, 0))
    assert [each.code for each in program.diagnostics] == codes


@pytest.mark.parametrize(
    ("censored", "event", "advice"),
    [
        ("alive", "dead", 'as in `predict status == "dead"`'),
        (1, 2, "`predict status == 1` or `predict status == 2`"),
        (1, 2, "the event is 2"),
    ],
)
def test_the_hint_names_the_event_and_not_the_rarer_value(censored, event, advice):
    (error,) = errors(model("status"), cohort("status", censored, event))
    assert advice in error.hint
    assert '"alive"' not in error.hint
