"""Exports of whole models are executed against `predict`, and the other dialects are read. All data is simulated."""

import csv
import io
import re

import pandas as pd
import pytest
import sqlglot
from exported import ENGINES, MODELS, assert_as_predicted, database, fitted, python_rows, table
from sqlglot import exp

import riskdsl
from riskdsl._export.sql import DIALECTS


@pytest.mark.quick_every(5)
@pytest.mark.parametrize("as_text", [False, True])
@pytest.mark.parametrize("engine", ENGINES)
@pytest.mark.parametrize("model", MODELS)
def test_sql_equals_predict(model, engine, as_text):
    fit, frame = fitted(model), table(1, 200, unseen=True)
    columns = {
        name: [("" if as_text else None) if pd.isna(cell) else str(cell) if as_text else cell for cell in cells]
        for name, cells in frame.to_dict("list").items()
    }
    dialect = None if as_text and engine != "mysql" else engine
    reasons = 0 if as_text else 3
    query = fit.export("sql", dialect=dialect, table="my;table", keep=["id"], reasons=reasons)
    with database(engine) as db:
        assert_as_predicted(fit, frame, db.run(query, columns, name="my;table"), reasons=reasons)


def test_a_card_without_terms_has_the_shortest_query():
    assert min(MODELS, key=lambda model: len(fitted(model).export("sql"))) == "empty"


@pytest.mark.parametrize("model", MODELS)
def test_python_equals_predict_on_values_and_on_text(model):
    fit, frame = fitted(model), table(1, 200, unseen=True)
    source = fit.export("python", reasons=3)
    assert "riskdsl" not in re.findall(r"^(?:from|import) (\w+)", source, re.MULTILINE)
    texts = pd.DataFrame(csv.DictReader(io.StringIO(frame.to_csv(index=False))))
    for each in (frame, texts):
        assert_as_predicted(fit, frame, python_rows(source, each.to_dict("list")), reasons=3)


@pytest.mark.slow
def test_every_dialect_gives_one_select_and_refuses_what_it_cannot_hold():
    fit = fitted("rule")
    assert {type(each) for name in DIALECTS for each in sqlglot.parse(fit.export("sql", dialect=name), name)} == {
        exp.Select
    }
    twins = riskdsl.compile(
        "risk score s\npredict y\nfeature a, A\npoints 1", {"a": [0, 1, 0], "A": [1, 0, 0], "y": [0, 1, 1]}
    ).fit()
    with pytest.raises(riskdsl.RiskError, match="letter case"):
        twins.export("sql")


def card(features):
    data = {
        "town": ["Łódź", "Bern", "Łódź", "Bern"],
        "sex": ["F", "F", "M", "M"],
        "age": [30, 50, 60, 70],
        "smoker": [True, False, False, True],
        "y": [0, 1, 0, 1],
    }
    return riskdsl.compile(f"risk score s\npredict y\n{features}\npoints 1", data).fit()


@pytest.fixture(scope="module")
def mixed():
    return card('feature polish = town == "Łódź"\nfeature age: thresholds(55)\nfeature smoker')


def test_tsql_keeps_unicode_and_compares_it_by_code_point(mixed):
    query = mixed.export("sql", dialect="tsql")
    assert "N'Łódź'" in query
    assert "CAST([source].[town] AS NVARCHAR(4000)) COLLATE Latin1_General_100_BIN2" in query
    assert not re.search(r"\bVARCHAR", query)
    assert not any(each.is_string for each in sqlglot.parse_one(query, "tsql").find_all(exp.Literal))


@pytest.mark.parametrize("dialect", ["spark", "databricks"])
def test_spark_gets_no_escape_that_it_would_read_as_a_letter(mixed, dialect):
    """To Spark, \\v and \\f are v and f, which TRIM would then take off a level."""
    query = mixed.export("sql", dialect=dialect)
    assert "TRIM(" in query
    assert set(re.findall(r"\\(.)", query)) <= set("0bnrtZuU\\%_'\"")


def test_redshift_casts_no_flag_to_text(mixed):
    query = sqlglot.parse_one(mixed.export("sql", dialect="redshift"), "redshift")
    uses = [each.parent for each in query.find_all(exp.Column) if each.name == "smoker"]
    assert {each.sql("redshift") for each in uses} == {'CAST("source"."smoker" AS SUPER)'}


def test_snowflake_finds_names_that_were_made_without_quotes(mixed):
    query = sqlglot.parse_one(mixed.export("sql", dialect="snowflake", table="db.visits", keep=["my id"]), "snowflake")
    assert {each.name for each in query.find_all(exp.Column) if each.table} == {"TOWN", "AGE", "SMOKER", "my id"}
    assert ("DB", "VISITS") in {(each.db, each.name) for each in query.find_all(exp.Table)}


def head(fit, dialect):
    return " ".join(re.findall(r"^-- +(.*)", fit.export("sql", dialect=dialect), re.MULTILINE))


def test_the_head_names_only_what_this_engine_may_get_wrong_on_this_model(mixed):
    plain = card('feature woman = sex == "F"')
    assert [head(plain, engine) for engine in ENGINES] == [""] * len(ENGINES)
    for words, engines in {
        "Unicode": {"sqlite", "postgres", "mysql"},
        "1e-999": {"postgres"},
        "last binary digit": {"sqlite"},
        "gives NULL": set(ENGINES),
        "log, exp": set(),
    }.items():
        assert {engine for engine in ENGINES if words in head(mixed, engine)} == engines
    assert {name for name in DIALECTS if "not tested" in head(plain, name)} == set(DIALECTS) - set(ENGINES)
    assert "Two columns" in head(card("feature same = town == sex or smoker"), "mysql")
    logged = card("feature old = log(age) > 4")
    assert "log, exp" in head(logged, "duckdb")
    assert "# log, exp" in logged.export("python")
