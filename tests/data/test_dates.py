"""A date less a date, against the calendar. The rows are simulated."""

from datetime import date, datetime, timedelta

import numpy as np
import pandas as pd
import pytest
from browser import result, type_in
from exported import ENGINES, assert_as_predicted, database, python_rows
from support import errors

import riskdsl

RANDOM = np.random.default_rng(0)
FIRST = [date(1895, 1, 1) + timedelta(int(each)) for each in RANDOM.integers(0, 50_000, 200)]
DAYS = RANDOM.integers(1, 900, 200)
LAST = [first + timedelta(int(days)) for first, days in zip(FIRST, DAYS, strict=True)]
COHORT = pd.DataFrame({"first": FIRST, "last": LAST, "x": DAYS + RANDOM.normal(0, 300, 200), "y": DAYS % 3 > 0})
SURVIVAL = "risk score s\npredict y\nhorizon 400\nfeature x\nuse at most 2 terms\ntime "
WAIT = "risk score s\npredict y\nfeature wait = last - first: number\npoints 1\nscale 1000\n"


@pytest.fixture(scope="module")
def wait():
    """Its score is the days."""
    return riskdsl.compile(WAIT, COHORT).fit()


def as_moments(zone):
    return lambda column: pd.to_datetime(column).dt.tz_localize(zone) + pd.Timedelta(hours=9, minutes=10)


@pytest.mark.quick_every(3)
@pytest.mark.parametrize("stored", [lambda column: column, pd.to_datetime, as_moments(None), as_moments("+02:00")])
@pytest.mark.parametrize("file", ["d.csv", "d.parquet"])
def test_the_follow_up_is_the_days_between_two_dates(tmp_path, stored, file, few_resamples):
    frame = COHORT.assign(first=stored(COHORT["first"]), last=stored(COHORT["last"]))
    getattr(frame, f"to_{file[2:]}")(tmp_path / file, index=False)
    found = riskdsl.compile(f"{SURVIVAL}last - first", tmp_path / file).fit()
    expected = riskdsl.compile(f"{SURVIVAL}days", COHORT.assign(days=DAYS)).fit()
    assert found.to_dict()["loss"] == expected.to_dict()["loss"]
    assert found.evaluate(tmp_path / file)["metrics"] == expected.evaluate(COHORT.assign(days=DAYS))["metrics"]


def test_dates_are_compared_filled_and_written_in_the_model():
    text = 'risk score s\npredict y\nrows where first >= "1950-01-01"\nfill "2000-01-01" for last\npoints 1\n'
    fit = riskdsl.compile(f'{text}feature late = min(last, "2010-01-01") - first > 365', COHORT).fit()
    assert fit._model.training.rows == sum(each.year >= 1950 for each in FIRST)
    people = {"first": ["1998-12-31", "1999-01-01", "2009-06-01"], "last": [None, None, "2012-01-01"]}
    assert fit.predict(people)["score"].tolist() == [1, 0, 0]


@pytest.mark.parametrize(
    ("spelling", "named"),
    [
        ("%m-%d-%y", "has a year of two digits"),
        ("01.%m.%Y", "may have the day or the month first"),
        ("%Y-02-30", "is no day and time of the calendar, in any spelling that is known"),
    ],
)
def test_a_spelling_that_cannot_be_read_is_named(spelling, named):
    error, *_ = errors(f"{SURVIVAL}last - first", COHORT.assign(last=[each.strftime(spelling) for each in LAST]))
    assert error.message.endswith(f"for `last`, which {named}")
    assert "dates = " in error.hint


@pytest.mark.parametrize(
    ("time", "message"),
    [
        ("last - x", "`last` is a date, but `x` is not"),
        ("last - first + last", "`last` is a date, where a number is needed"),
        ("max(last, first)", "`max(last, first)` is a date"),
        ('last - "soon"', '`"soon"` is text, where a number is needed'),
    ],
)
def test_a_date_is_no_number(time, message):
    assert errors(SURVIVAL + time, COHORT)[0].message == message


@pytest.mark.parametrize("engine", ["python", *ENGINES])
def test_the_exports_read_dates_as_predict_does(wait, engine):
    moments = ["2000-02-29T23:59", "1969-12-31 06:00:01.75", "2024-03-01T00:30:00+05:30", "1900-03-01 12:00:00-08"]
    moments += ["2100-02-28T01:02:03Z", "2020-03-02T00:00Z", "0001-01-01", " 2020-01-01 ", "NA", None]
    good = {"first": [str(each) for each in FIRST[: len(moments)]], "last": moments}
    zoneless = [datetime.fromisoformat(each).replace(tzinfo=None, microsecond=0) for each in moments[:4]]
    expected = [(each - pd.Timestamp(first)) / timedelta(1) for each, first in zip(zoneless, FIRST, strict=False)]
    assert wait.predict(good)["score"][:4] == pytest.approx(expected - np.array([0, 0, 5.5, -8]) / 24, abs=1e-8)
    bad = ["1900-02-29", "2020-13-01", "01/02/2020", "2020-01-01 24:00", "2020-01-01x10:00", "20200101"]
    bad += ["2020-01-01 10:00:00 UTC", "2020-0a-01", "0000-01-01"]
    if engine == "python":
        assert_as_predicted(wait, good, python_rows(wait.export("python"), good), rtol=1e-14)
        for cell in bad:
            with pytest.raises(riskdsl.RiskError, match="for `last`"):
                wait.predict({"first": ["2020-01-01"], "last": [cell]})
            with pytest.raises(ValueError):
                python_rows(wait.export("python"), {"first": ["2020-01-01"], "last": [cell]})
        return
    with database(engine) as db:
        query, typed = (
            wait.export("sql", dialect=engine, keep=["id"]),
            {"first": good["first"], "last": good["first"][::-1]},
        )
        assert_as_predicted(wait, good, db.run(query, good), rtol=1e-12)
        assert_as_predicted(wait, typed, db.run(query, typed, {"first": "DATE", "last": "DATE"}))
        refused = db.run(query, {"first": ["2020-01-01"] * len(bad), "last": bad})
        assert set(refused) == {(None, None, None, "last is not a date")}


def test_the_calculator_asks_for_dates(visit, wait):
    page = visit(wait.export("form"))
    type_in(page, first="1960-02-28", last="1960-03-01 06:00")
    assert result(page)["score"] == "2.25"
    type_in(page, last="1961-02-29")
    assert "cannot be read" in page.inner_text("#obstacle")
