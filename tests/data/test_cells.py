"""What a cell means: every Arrow type, durations, percentages and codes. The tables are simulated."""

import datetime
import uuid
from decimal import Decimal

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from pyarrow import parquet
from support import errors
from table_support import gam, means, read

import riskdsl

HOURS = [6, 36, None, 4800]
DAYS = [0.25, 1.5, None, 200]
SPANS = [None if each is None else datetime.timedelta(hours=each) for each in HOURS]
WORDS = ["a", None, "b", "a"]
NOON = datetime.datetime(2020, 1, 2, 12, 30)
KEY = uuid.UUID(int=7)
READ = {
    **{f"duration in {unit}": (pa.array(SPANS, pa.duration(unit)), DAYS) for unit in ("s", "ms", "us", "ns")},
    "decimal": (pa.array([Decimal("8.90"), None], pa.decimal128(5, 2)), [8.9, None]),
    "wide decimal": (pa.array([Decimal("0.0000001"), None], pa.decimal256(50, 30)), [1e-7, None]),
    "float16": (pa.array(np.array([0.1, np.nan], np.float16)), [0.1, None]),
    "uint64": (pa.array([3, None], pa.uint64()), [3, None]),
    "bool": (pa.array([True, None, False]), [1, None, 0]),
    "null": (pa.nulls(2), [None, None]),
    **{
        str(kind): (pa.array(WORDS, kind), WORDS)
        for kind in (
            pa.large_string(),
            pa.string_view(),
            pa.binary(),
            pa.large_binary(),
            pa.binary_view(),
            pa.binary(1),
        )
    },
    "null in a dictionary": (pa.DictionaryArray.from_arrays([0, 1, 2, 0], ["a", None, "b"]), WORDS),
    "dictionary of views": (pa.DictionaryArray.from_arrays([0, None, 1, 0], pa.array("ab", pa.string_view())), WORDS),
    "dictionary of durations": (pa.array(SPANS).dictionary_encode(), DAYS),
    "dictionaries that differ": (
        pa.chunked_array([pa.array(WORDS[:2]).dictionary_encode(), pa.array(WORDS[2:]).dictionary_encode()]),
        WORDS,
    ),
    "runs": (pa.RunEndEncodedArray.from_arrays([2, 3, 5], [2.5, None, 7])[1:4], [2.5, None, 7]),
    "bool8": (pa.ExtensionArray.from_storage(pa.bool8(), pa.array([5, 0], pa.int8())), [1, 0]),
    "uuid": (pa.array([KEY.bytes, None], pa.uuid()), [str(KEY), None]),
    **{str(kind): (pa.array([NOON.date()], kind), ["2020-01-02"]) for kind in (pa.date32(), pa.date64())},
    **{str(kind): (pa.array([NOON.time()], kind), ["12:30:00"]) for kind in (pa.time32("s"), pa.time64("ns"))},
    **{
        f"zoned in {unit}": (pa.array([NOON], pa.timestamp(unit, "+01:00")), ["2020-01-02 13:30:00+0100"])
        for unit in ("s", "ns")
    },
}
REFUSED = {
    "list": pa.array([[1], [2]]),
    "struct": pa.array([{"a": 1}, {"a": 2}]),
    "map": pa.array([[("a", 1)], []], pa.map_(pa.string(), pa.int8())),
    "union": pa.UnionArray.from_sparse(pa.array([0, 1], pa.int8()), [pa.array([1, 2]), pa.array("ab")]),
    "binary": pa.array([b"\xff", b"a"]),
    "interval": pa.array([(1, 2, 3), (0, 0, 0)], pa.month_day_nano_interval()),
    "opaque": pa.ExtensionArray.from_storage(pa.opaque(pa.int64(), "money", "bank"), pa.array([1, 2])),
}


@pytest.mark.parametrize("kind", READ)
def test_an_arrow_type_is_read(kind):
    array, expected = READ[kind]
    assert read(pa.table({"x": array})) == expected


@pytest.mark.parametrize("kind", REFUSED)
def test_an_arrow_type_without_a_meaning_is_refused_only_where_it_is_used(kind):
    table = pa.table({"x": REFUSED[kind], "y": [0, 1], "z": [1, 5]})
    assert read(table, "z") == [1, 5]
    for features in ("feature x", "features all"):
        (error,) = errors(gam(features), table)
        assert "`x` in the data holds values of the type" in error.message
        assert kind in error.message


@pytest.mark.parametrize(
    ("series", "expected"),
    [
        (pl.Series(WORDS, dtype=pl.Categorical), WORDS),
        (pl.Series(WORDS, dtype=pl.Enum(["b", "a", "c"])), WORDS),
        (pl.Series(WORDS, dtype=pl.Object), WORDS),
        (pl.Series([3, None], dtype=pl.Int128), [3, None]),
        (pl.Series(SPANS, dtype=pl.Duration("ms")), DAYS),
        (pd.Series(SPANS, dtype="timedelta64[ns]"), DAYS),
        (pd.Series(SPANS, dtype="timedelta64[s]"), DAYS),
        (pd.cut(pd.Series([1, 7, None]), [0, 5, 10]), ["(0, 5]", "(5, 10]", None]),
        (pd.Series(pd.period_range("2020-01", periods=2, freq="Q")), ["2020Q1", "2020Q2"]),
        (np.array(HOURS, "timedelta64[h]"), DAYS),
        (SPANS, DAYS),
    ],
)
def test_a_column_of_a_frame_is_read(series, expected):
    frame = {pl.Series: pl.DataFrame, pd.Series: pd.DataFrame}.get(type(series), dict)
    assert read(frame({"x": series})) == expected


def test_every_unit_of_a_duration_gives_the_very_same_days(tmp_path):
    spans = [datetime.timedelta(milliseconds=int(each)) for each in np.random.default_rng(0).integers(-1e12, 1e12, 300)]
    for unit in ("ms", "us", "ns"):
        parquet.write_table(pa.table({"x": pa.array(spans, pa.duration(unit))}), tmp_path / "d.parquet")
        assert read(tmp_path / "d.parquet") == [each / datetime.timedelta(days=1) for each in spans]


def test_a_percentage_is_the_number_that_the_language_makes_of_it():
    cells = ["8.90%", "8.9 %", " 13.57\xa0%", "-0.7%", "0", "NA"]
    assert read({"x": cells}) == [0.089, 0.089, 0.1357, -0.007, 0, None]
    assert read({"x": ["8,90 %", "1.208,9%"]}, decimal=",", thousands=".") == [0.089, 12.089]
    table = {"x": ["8.90%", "8.91%"] * 5, "y": [1, 0] * 5}
    assert means("feature same = x == 8.90%", table)[:2] == [1, 0]
    assert means('feature same = x == "8.90%"', table)[:2] == [1, 0]


@pytest.mark.parametrize(
    ("cells", "cause"),
    [(["8.9%", "8.9", "7%"], "may mean 8.9 or 8.9%"), (["8,900%", "7,250 %", "7%"], "decimal comma")],
)
def test_doubtful_percentages_are_refused(cells, cause):
    (error,) = errors(gam("feature x"), {"x": cells, "y": [1, 2, 3]})
    assert cause in error.message


@pytest.mark.parametrize(
    ("features", "codes"),
    [
        ("feature x: categories", ["01", "1"]),
        ("feature x: categories", ["250.1", "250.10"]),
        ('feature x: ordered("01", "1")', ["01", "1"]),
        ('feature first = x == "01"', ["01", "1"]),
        ("feature x", ["01", "1"]),
        ("features all", ["0123", "123"]),
        ("features all: categories", ["250.1", "250.10"]),
    ],
)
def test_codes_that_are_one_number_stay_apart(features, codes):
    table = {"x": [*codes, codes[1]] * 8, "y": [10, 20, 20] * 8}
    assert means(features, table)[:2] == pytest.approx([10, 20], abs=1)


def test_a_code_without_its_zeros_is_that_code():
    fit = riskdsl.compile(gam("feature x: categories"), {"x": ["01", "02"] * 5, "y": [10, 20] * 5}).fit()
    assert fit.predict({"x": [1, 2]})["prediction"].tolist() == fit.predict({"x": ["01", "02"]})["prediction"].tolist()


@pytest.mark.parametrize("features", ["feature x: categories", 'feature two = x == "2"', "features all"])
def test_a_frame_of_numbers_and_its_file_give_one_model(tmp_path, features):
    frame = pd.DataFrame({"x": [1, 2, 2, 10] * 5, "y": [3, 5, 7, 9] * 5})
    frame.assign(x=["1", "2", "2,0", "10"] * 5).to_csv(tmp_path / "d.csv", index=False, sep=";")
    assert means(features + '\ndata "d" (decimal = ",")', tmp_path / "d.csv", decimal=",") == means(features, frame)


def test_padded_amounts_stay_amounts():
    assert read({"x": ["08", "09", "10"]}) == [8, 9, 10]
    assert means("feature late = x > 8", {"x": ["08", "8", "09"] * 4, "y": [0, 0, 1] * 4})[:3] == [0, 0, 1]


@pytest.mark.parametrize(
    "levels",
    [
        ["<65", "65-80", ">80"],
        ["≤ 18.5", "> 18.5"],
        ["1", "2", "3A", "3B", "4"],
        ["0", "1", "2", "3+"],
        ["0", "1-9", ">9"],
    ],
)
def test_bands_and_grades_are_levels(levels):
    y = [100 * (place % 2) + 5 for place in range(len(levels))] * 200
    assert read({"x": levels * 200}) == levels * 200
    assert means("features all", {"x": levels * 200, "y": y}) == pytest.approx(y, abs=2)


@pytest.mark.parametrize(
    ("cells", "feature"),
    [
        (["<5", "7", "12", "30"] * 2, "x: number"),
        (["<0.5", "1", "2"] * 2, "x: number"),
        (["$5", "$7", "<$3"] * 2, "x"),
        (["1", "2", "3", "2", "3a"], "x"),
        (["0", "1", "2", "3+"] * 2, "many = x > 1"),
    ],
)
def test_text_among_amounts_is_no_level(cells, feature):
    (error,) = errors(gam(f"feature {feature}"), {"x": cells, "y": range(len(cells))})
    assert error.code == "bad-cell"
