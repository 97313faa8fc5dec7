"""Exports are executed, and the report's calculator is clicked, against `predict`."""

import csv
import io
import math
import os
import re
import shutil
import sqlite3
from contextlib import closing

import duckdb
import numpy as np
import pandas as pd
import psycopg
import pytest
import sqlglot
from playwright.sync_api import sync_playwright
from support import EXAMPLES, SLEEP, need

import riskdsl
from riskdsl._export.sql import DIALECTS
from riskdsl._report import plots, wording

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
    "empty": "risk score s\npredict y\nfeature flag\nuse at most 0 terms",
    "trees": f'gam g\n{DATA}features all\npair `a;--`, dose\npair z, `it\'s "x"`\nrepair z: flatten(0, 0.5)',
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


@pytest.fixture(scope="module", params=MODELS)
def fit(request):
    return riskdsl.compile(MODELS[request.param], table(0, 500)).fit()


def assert_as_predicted(fit, frame, rows):
    expected = fit.predict(frame)
    found = pd.DataFrame(rows, columns=expected.columns)
    assert found.notes.tolist() == expected.notes.tolist()
    np.testing.assert_allclose(found.iloc[:, :-1].astype(float), expected.iloc[:, :-1], rtol=1e-9, atol=1e-9)


@pytest.mark.parametrize("as_text", [False, True])
@pytest.mark.parametrize("engine", ["sqlite", "duckdb", "postgres"])
def test_sql_equals_predict(fit, engine, as_text):
    need(
        engine != "postgres" or os.environ.get("RISKDSL_TEST_POSTGRES"),
        "a PostgreSQL server in RISKDSL_TEST_POSTGRES",
    )
    connect = {
        "sqlite": lambda: sqlite3.connect(":memory:"),
        "duckdb": duckdb.connect,
        "postgres": lambda: psycopg.connect(os.environ["RISKDSL_TEST_POSTGRES"]),
    }
    frame = table(1, 200, unseen=True).assign(id=range(200))
    types = [
        f'"{name.replace(chr(34), chr(34) * 2)}" {"DOUBLE PRECISION" if kind.kind in "fi" and not as_text else "TEXT"}'
        for name, kind in frame.dtypes.items()
    ]
    cells = [
        [("" if as_text else None) if pd.isna(cell) else str(cell) if as_text else cell for cell in row]
        for row in frame.astype(object).to_numpy()
    ]
    with closing(connect[engine]()) as database:
        cursor = database.cursor()
        cursor.execute(f'CREATE TEMPORARY TABLE "my;table" ({", ".join(types)})')
        cursor.executemany(
            f'INSERT INTO "my;table" VALUES ({", ".join(["%s" if engine == "postgres" else "?"] * len(types))})',
            cells,
        )
        query = fit.export("sql", dialect=None if as_text else engine, table="my;table", keep=["id"])
        rows = sorted(cursor.execute(query).fetchall(), key=lambda row: float(row[0]))
    assert_as_predicted(fit, frame, [row[1:] for row in rows])


def test_python_equals_predict_on_values_and_on_text(fit):
    frame, module = table(1, 200, unseen=True), {}
    exec(fit.export("python"), module)
    assert "riskdsl" not in re.findall(r"^(?:from|import) (\w+)", fit.export("python"), re.MULTILINE)
    for rows in (frame.to_dict("records"), csv.DictReader(io.StringIO(frame.to_csv(index=False)))):
        assert_as_predicted(fit, frame, list(map(module["predict"], rows)))


def test_users_text_stays_text_in_markdown_the_page_and_a_notebook(fit):
    assert "<script" not in fit.export("markdown") + fit._repr_html_()
    page = fit.report(table(1, 200, unseen=True), by="a;--")
    assert page.count("</script>") == (0 if fit.to_dict()["kind"] == "gam" else 2)
    assert not re.findall(r"https?://", page)


def test_every_dialect_gives_one_select_and_refuses_what_it_cannot_hold():
    fit = riskdsl.compile(MODELS["rule"], table(0, 500)).fit()
    assert {type(each) for name in DIALECTS for each in sqlglot.parse(fit.export("sql", dialect=name), name)} == {
        sqlglot.exp.Select
    }
    twins = riskdsl.compile(
        "risk score s\npredict y\nfeature a, A\npoints 1", {"a": [0, 1, 0], "A": [1, 0, 0], "y": [0, 1, 1]}
    ).fit()
    with pytest.raises(riskdsl.RiskError, match="letter case"):
        twins.export("sql")


def test_a_formula_stays_text_in_the_csv(cli, tmp_path):
    (tmp_path / "d.csv").write_text(
        'id,age,sex,bmi,hypertension\n=1+1,50,F,30,1\n007,50,F,30,1\n-3,50,F,30,1\n"a,""b",50,F,30,1\n'
    )
    cli("fit", EXAMPLES / "sleep_apnea.risk", "-o", "fit.json")
    rows = csv.DictReader(io.StringIO(cli("predict", "fit.json", "d.csv", "--keep", "id").stdout))
    assert [row["id"] for row in rows] == ["'=1+1", "007", "-3", 'a,"b']


def test_the_calculator_agrees_with_predict(tmp_path):
    need(shutil.which("chromium"), "chromium")
    text = (
        "risk score s\npredict osa\nfeature age: thresholds(40, 60)\nfeature snores\nfeature bmi: number\n"
        f'label snores "{ODD[1]}"\npoints 3\npoints 1 for bmi\nscale auto'
    )
    frame = pd.read_csv(SLEEP)
    fit, cases = riskdsl.compile(text, frame).fit(), frame[:12]
    (tmp_path / "report.html").write_text(fit.report(frame), encoding="utf-8")
    with sync_playwright() as playwright:
        page = playwright.chromium.launch(executable_path=shutil.which("chromium")).new_page(offline=True)
        page.goto((tmp_path / "report.html").as_uri())
        for case, said in zip(cases.itertuples(), fit.predict(cases).itertuples(), strict=True):
            for name, on in (
                ("age >= 40", case.age >= 40),
                ("age >= 60", case.age >= 60),
                ("snores", case.snores),
            ):
                page.set_checked(f'[data-term="{name}"]', bool(on))
            page.fill('[data-term="bmi"]', str(case.bmi))
            assert float(page.inner_text("#score")) == pytest.approx(said.score)
            assert [page.inner_text(f"#{name}") for name in ("risk", "decision", "impossible")] == [
                f"{said.risk:.1%}",
                ["no", "yes"][said.decision],
                "",
            ]
        page.check('[data-term="age >= 60"]')
        page.uncheck('[data-term="age >= 40"]')
        assert "No value of age" in page.inner_text("#impossible")
        assert page.title() != "broken"


def test_net_benefit_and_the_generalisation_bounds_equal_direct_counts():
    frame = pd.read_csv(SLEEP)
    fit = riskdsl.compile(
        "decision rule r\npredict osa\nfeature snores, hypertension, smoker\npoints -2..2\npenalty 0.4", frame
    ).fit()
    every = np.indices((5, 5, 5)).reshape(3, -1).T - 2
    counts = [
        len(every),
        (np.count_nonzero(every, axis=1) <= 2).sum(),
        (np.gcd.reduce(every, axis=1) <= 1).sum(),
    ]
    assert [size for _, size, _ in wording.generalisation(fit._model)] == pytest.approx(
        [math.log(15 * count) for count in counts]
    )
    fit = riskdsl.compile("risk score s\npredict osa\nfeature age, snores\nuse at most 2 terms", frame).fit()
    yes = fit.predict(frame).risk >= 0.4
    direct = (yes & (frame.osa == 1)).mean() - (yes & (frame.osa == 0)).mean() * 0.4 / 0.6
    assert plots.net_benefits(fit._model.training.bins, fit._model, np.array([0.4]))[0] == pytest.approx([direct])
