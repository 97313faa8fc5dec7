"""Simulated models with awkward names, and the engines that run their exports."""

import os
import sqlite3
from contextlib import closing, contextmanager
from functools import cache

import duckdb
import numpy as np
import pandas as pd
import psycopg
import pymysql
from support import need

import riskdsl

ENGINES = ("sqlite", "duckdb", "postgres", "mysql")
ODD = [
    "it's",
    "</script><script>document.title='broken'</script>",
    "a;--",
    "=1+1",
    'say "hi"',
    "back\\slash",
    "2",
    "2020-01-01",
]
DATA = 'predict y\nmissing -9, "?"\nspecial -7 for `it\'s "x"`\nfill median for dose\nlabel dose "</script>$^$"\n'
MATHS = (
    "round(log(dose) + sqrt(abs(z)) / z, 1) + min(exp(z), 2, z^2) - "
    "max(sin(z), cos(z)) + (z in -1..1 or not flag) + z^0.5"
)
MODELS = {
    "score": f'risk score s\n{DATA}feature `it\'s "x"`: thresholds(0.1, 0.30000000000000004)\n'
    "feature `a;--`, flag\nfeature dose: number\n"
    f"feature maths = {MATHS}: number\npoints 1\npoints -2 for flag\nscale auto\ndecide risk > 40%",
    "rule": (
        f'decision rule r\n{DATA}feature `it\'s "x"`, dose\n'
        'feature odd = `a;--` in ("it\'s", "2") and flag\nuse odd\nuse at most 3 terms'
    ),
    "scorecard": f'risk score s\n{DATA}feature `it\'s "x"`: bins(0.1, 0.30000000000000004)\nfeature z, dose: bins\n'
    'feature `a;--`: categories(max = 3)\nspecial 900 for all\nlabel `it\'s "x"` == -7 "it\'s </script>"\n'
    'scale 600 at odds 50, double every 20\nbands "it\'s" < 40%, "=1+1" <= 60%, "--"\nsolve search(gap = 20%)',
    "survival": f"risk score s\n{DATA}time abs(z) + 1\nrows where z is not missing\nhorizon 1.5, 2\n"
    'feature `it\'s "x"`, dose, flag\nuse at most 3 terms\nuse flag\nscale auto\nbands "low" < 30%, "high"',
    "counts": f"gam g\n{DATA}exposure 1 + (flag is missing) + (z is missing)\nfeatures all",
    "empty": "risk score s\npredict y\nfeature flag\nuse at most 0 terms",
    "trees": f"gam g\n{DATA}features all\nfeature `a;--`: categories(max = 4)\n"
    'bands "low" < 40%, "high"\npair `a;--`, dose\npair z, `it\'s "x"`\nrepair z: flatten(0, 0.5)',
    "splines": f'gam g\n{DATA}feature z, `it\'s "x"`: spline\nfeature dose: number\n'
    'feature t = z * 2: thresholds(-1, 1, test = "<=")\n'
    "pair z, dose: spline\nlink log\nlearn least_squares\nrepair dose: flatten(1, 2)",
}


def table(seed, rows, unseen=False):
    random = np.random.default_rng(seed)
    frame = pd.DataFrame(
        {
            'it\'s "x"': random.choice([0.1, 0.3, 0.30000000000000004, -7, -9, np.nan, 0, 0.2, 5], rows),
            "a;--": random.choice(ODD + ["new", "?", " a;-- ", "2.0", "2020-01-01 00:00:00"] * unseen, rows),
            "flag": random.choice(["Yes", "no", "TRUE"] + ["NA"] * unseen, rows),
            "dose": random.choice([0, 0.5, 1, 2, np.nan] + [1e6, -3] * unseen, rows),
            "z": np.where(
                random.random(rows) < 0.2,
                random.choice([0, 0.5, -0.5, 1] + [np.nan, 900] * unseen, rows),
                random.normal(size=rows),
            ),
        }
    )
    return frame.assign(y=1 * (random.logistic(size=rows) < frame.z.fillna(0) + (frame.flag == "no")))


@cache
def fitted(name):
    return riskdsl.compile(MODELS[name], table(0, 500)).fit()


def _connect(engine):
    if engine == "sqlite":
        return sqlite3.connect(":memory:")
    if engine == "duckdb":
        return duckdb.connect(config={"threads": 1})
    variable = f"RISKDSL_TEST_{engine.upper()}"
    need(os.environ.get(variable), f"a {engine} server in {variable}")
    if engine == "postgres":
        return psycopg.connect(os.environ[variable], autocommit=True)
    connection = pymysql.connect(unix_socket=os.environ[variable], user="root", autocommit=True)
    connection.query("CREATE DATABASE IF NOT EXISTS riskdsl_test CHARACTER SET utf8mb4")
    connection.select_db("riskdsl_test")
    return connection


class Database:
    def __init__(self, engine, cursor):
        self.engine = engine
        self.cursor = cursor

    def _quoted(self, name):
        mark = "`" if self.engine == "mysql" else '"'
        return mark + name.replace(mark, 2 * mark) + mark

    def run(self, query, columns, types=None, name="data"):
        """The query's rows, in the order of `id`, which it must keep. Columns of strings are TEXT, others doubles."""
        columns = {**columns, "id": range(len(next(iter(columns.values()))))}
        types = {
            key: "TEXT" if any(isinstance(cell, str) for cell in cells) else "DOUBLE PRECISION"
            for key, cells in columns.items()
        } | (types or {})
        declared = ", ".join(f"{self._quoted(key)} {types[key]}" for key in columns)
        slots = ", ".join(["?" if self.engine in ("sqlite", "duckdb") else "%s"] * len(columns))
        rows = list(zip(*columns.values(), strict=True))
        self.cursor.execute(f"CREATE TEMPORARY TABLE {self._quoted(name)} ({declared})")
        try:
            values = ", ".join([f"({slots})"] * len(rows))
            self.cursor.execute(f"INSERT INTO {self._quoted(name)} VALUES {values}", [c for row in rows for c in row])
            self.cursor.execute(query)
            return [row[1:] for row in sorted(self.cursor.fetchall())]
        finally:
            self.cursor.execute(f"DROP TABLE {self._quoted(name)}")


@contextmanager
def database(engine):
    with closing(_connect(engine)) as connection:
        yield Database(engine, connection.cursor())


def python_rows(source, columns):
    module = {}
    exec(source, module)
    rows = (dict(zip(columns, row, strict=True)) for row in zip(*columns.values(), strict=True))
    return [tuple(module["predict"](row).values()) for row in rows]


def assert_as_predicted(fit, data, rows, rtol=1e-9, atol=1e-9, reasons=0):
    expected = pd.DataFrame(fit.predict(data, reasons=reasons))
    found = pd.DataFrame(rows, columns=expected.columns)
    numbers = list(expected.select_dtypes("number"))
    assert found.drop(columns=numbers).to_dict("list") == expected.drop(columns=numbers).to_dict("list")
    is_scored = ~expected.notes.str.contains("there is no score")
    assert np.isfinite(expected[numbers][is_scored].to_numpy(float)).all()
    np.testing.assert_allclose(found[numbers].astype(float), expected[numbers], rtol=rtol, atol=atol)
