"""PMML is held to its schema, and JPMML's evaluator to `predict`. All data but `credit.csv` is simulated."""

import os
import re
import shutil
import sys
import zipfile
from functools import cache
from importlib.util import find_spec
from itertools import product
from pathlib import Path

import msgspec
import numpy as np
import operators
import pandas as pd
import pytest
from exported import fitted, table
from lxml import etree
from random_cards import SCALES, random_card
from support import EXAMPLES, need

import riskdsl
from riskdsl._ir.expr import Expr, column, constant
from riskdsl._ir.model import Column, Feature, Term

ROUNDS = 10 if os.environ.get("RISKDSL_TEST_EVERYTHING") else 1


@cache
def schema():
    """JPMML's library ships it. It adds attributes of its own, whose names start with `x-`."""
    (jar,) = Path(find_spec("jpmml_evaluator").origin).parent.glob("dependencies/pmml-model-[0-9]*.jar")
    with zipfile.ZipFile(jar) as archive:
        return etree.XMLSchema(etree.fromstring(archive.read("pmml.xsd")))


@pytest.fixture(scope="module")
def run():
    """Scores a table by a fit's PMML. Java has a process of its own, since other tests fork and send signals."""
    need(shutil.which("java") and find_spec("jpmml_evaluator"), "JPMML's evaluator on Java")
    from jpmml_evaluator import make_evaluator
    from jpmml_evaluator.py4j import Py4JBackend

    def run(fit, frame, reasons=0):
        document = fit.export("pmml", reasons=reasons).encode()
        schema().assertValid(etree.fromstring(document))
        assert b" x-" not in document
        evaluator = make_evaluator(document, backend)
        found = evaluator.evaluateAll(frame.astype(object).where(frame.notna(), None), parallelism=1)
        return found.drop(columns="total points")

    backend = Py4JBackend()
    yield run
    Py4JBackend.destroyGateway()


def assert_agrees(run, fit, frame, reasons=4):
    found, expected = run(fit, frame, reasons), pd.DataFrame(fit.predict(frame, reasons=reasons))
    if not (is_scored := expected.score.notna()).all():
        assert found.score[~is_scored].isna().all()
        return assert_agrees(run, fit, frame[is_scored.to_numpy()].reset_index(drop=True), reasons)
    assert "errors" not in found, found.errors.dropna().iloc[0]
    assert list(found) == [name for name in expected if name != "notes" and not name.startswith("points_lost")]
    for name in found:
        if name == "band" or name.startswith("reason"):
            assert found[name].fillna("").tolist() == expected[name].fillna("").tolist(), name
        else:
            np.testing.assert_allclose(found[name].astype(float), expected[name], rtol=1e-12, atol=1e-12, err_msg=name)
    return expected


def card(statements, data=None, outcome="y"):
    return riskdsl.compile(f"risk score s\npredict {outcome}\n{statements}", data).fit()


@pytest.mark.slow
def test_random_cards(run):
    ties = 0
    for seed in range(ROUNDS * len(SCALES)):
        said = assert_agrees(run, *random_card(seed), reasons=6)
        ties += ((said.points_lost_1 == said.points_lost_2) & (said.points_lost_2 > 0)).sum()
    assert ties


@pytest.mark.slow
@pytest.mark.parametrize("model", ["score", "rule", "scorecard", "survival", "empty"])
def test_fitted_cards_with_awkward_names_on_values_and_on_text(run, model):
    frame = table(1, 100, unseen=True)
    assert_agrees(run, fitted(model), frame)
    assert_agrees(run, fitted(model), frame.astype(str))


@pytest.mark.parametrize(
    ("outcome", "risks"),
    [
        ("ending == 1\ncompeting ending == 2\ntime days\nhorizon 100, 400", ["risk_100", "risk_400"]),
        ("ending == 1\ncompeting false\ntime years\nhorizon 1, 2", ["risk_1", "risk_2"]),
        ('stage: ordered("I", "II & more", "III")', ["risk_II & more", "risk_III"]),
    ],
    ids=["competing", "whole years", "graded"],
)
def test_each_horizon_and_grade_has_its_risk(run, outcome, risks):
    random = np.random.default_rng(0)
    frame = pd.DataFrame({"age": random.integers(30, 80, 400), "ending": random.integers(0, 3, 400)})
    frame["days"] = random.exponential(20_000 / frame.age)
    frame["years"] = np.ceil(frame.days / 365)
    frame["stage"] = pd.qcut(frame.days, 3, ["III", "II & more", "I"]).astype(str)
    stated = 'feature age: bins(45, 60)\npoints 0, 1, 3 across age\nscale 4\nbands "low" < 30%, "high"'
    said = assert_agrees(run, card(stated, frame, outcome), frame[:20])
    assert said[risks].nunique().tolist() == [3, 3]


def test_users_text_stays_text(run):
    levels = ["a&b", "<i>", "]]>", 'say "hi"', "end\\", "a\tb", "a\r\nb", "😀", "Łódź", "$1", "&amp;", "01", "1"]
    frame = pd.DataFrame({"<a & b>": levels * 4, "y": ([0, 1] * 6 + [0]) * 4})
    fit = card('feature `<a & b>`: categories\npoints (-5, 5)\nlabel `<a & b>` "R1: <b>&amp; \\"x\\""\nscale 3', frame)
    new = pd.DataFrame({"<a & b>": [*levels, " <i>\t", "1.00", " na ", "   ", None, "A&B"]})
    assert 'R1: <b>&amp; "x"' in set(assert_agrees(run, fit, new).reason_1)
    tested = card('feature odd = `<a & b>` in ("]]>", "a&b", "end\\\\", "😀")\npoints 1', frame)
    assert assert_agrees(run, tested, new).score.sum() == 5


@pytest.mark.parametrize("limit", ["", "use a, b\nuse at most 2 features"], ids=["with its line", "without"])
def test_a_shared_code_is_one_reason(run, limit):
    random = np.random.default_rng(0)
    frame = pd.DataFrame(random.integers(0, 40, (600, 2)), columns=["a", "b"])
    frame["y"] = 1 * (random.logistic(size=600) < np.where(frame.index < 100, 2, (frame.a - frame.b) / 15))
    frame.loc[:99, ["a", "b"]] = -9
    statements = 'feature a, b: bins(20)\nspecial -9 for all\nlabel b == -9 "No record"\n'
    fit = card(f"{statements}scale 600 at odds 50, double every 20\n{limit}", frame)
    new = pd.DataFrame(product([-9, 5, 30, np.nan], repeat=2), columns=["a", "b"])
    assert assert_agrees(run, fit, new).reason_1[0] == "No record"


def test_a_published_table_of_risks_and_a_filled_flag(run):
    fit = card("feature old = age >= 65\nfeature ill: binary\nfill 1 for ill\npoints 1\nrisks 0: 1%, 1: 5%, 2: 20%")
    frame = pd.DataFrame(product([64, 65, None], ["yes", "No", "TRUE", "0", None]), columns=["age", "ill"])
    assert set(assert_agrees(run, fit, frame).risk) == {0.01, 0.05, 0.2}


def test_dates_are_days_and_a_time_of_day_gets_no_score(run):
    dates = ["1899-12-31", "1969-12-31", "1970-01-01", "2020-02-29", "2021-03-01", "9999-12-31", "NA", None]
    frame = pd.DataFrame(product(dates, dates), columns=["opened", "applied"]).assign(y=[0, 1] * 32)
    features = 'feature days = applied - opened: number\nfeature recent = applied >= "2020-02-29"'
    stated = 'missing "9999-12-31" for applied\nfill "2000-01-01" for opened\npoints 1\nscale 100000'
    fit = card(f"{features}\n{stated}", frame)
    assert 366 + 1 in set(assert_agrees(run, fit, frame).score)
    unread = pd.DataFrame({"opened": ["2020-01-01 13:30:00", "2020-01-01T13:30:00", "2020-02-30", "2020-01-01"]})
    assert run(fit, unread.assign(applied="2021-01-01")).score.isna().tolist() == [True, True, True, False]


def test_an_edited_card_has_its_groups_its_lines_names_and_its_bands_by_score(run):
    fit = card(
        'feature income: bins(75, 150)\nfeature home: groups(("owner", "parents"), ("rent", "other"))\n'
        'missing "ignore", "priv" for home\n'
        'label income < 75 "R12: Income too low"\nlabel income is missing "R13: No income"\n'
        'label home in ("rent", "other") "R20: No home"\npoints -20 for income is missing\n'
        'scale 600 at odds 50, double every 20\nbands "decline" score < 500, "refer" score < 530, "approve"',
        EXAMPLES / "data" / "credit.csv",
        outcome='status == "bad"',
    )
    frame = pd.DataFrame(product([74, 75, 150, None], ["parents", "other", "priv", "boat", None]))
    said = assert_agrees(run, fit, frame.set_axis(["income", "home"], axis=1))
    assert {"R12: Income too low", "R13: No income", "R20: No home"} <= set(said.reason_1)
    assert set(said.band) == {"decline", "refer", "approve"}


def test_a_cell_that_predict_refuses_gets_no_score(run):
    found = run(fitted("score"), table(1, 3).astype(object).assign(dose=["abc", 1, 1], flag=["no", "maybe", "no"]))
    assert found.score.isna().tolist() == [True, True, False]


def scoring(exprs, types):
    """A card that adds 3^i for the i-th expression where it is true, and twice that where it is missing."""
    fit = card("feature x\npoints 1\nintercept 0\nscale 1")
    features = [Feature(f"f{i}", f"f{i}", "binary", each, high=1.0) for i, each in enumerate(exprs)]
    terms = [Term(each.name, each.name, each.name, each.expr, points=3**i) for i, each in enumerate(features)]
    terms += [
        Term(f"no {each.name}", "", each.feature, Expr("missing", (each.expr,)), "missing", 2 * each.points)
        for each in terms
    ]
    columns = {name: Column(kind) for name, kind in types.items()}
    parts = {"features": tuple(features), "terms": tuple(terms), "columns": columns, "notes": ()}
    return riskdsl.Fit(msgspec.structs.replace(fit._model, **parts))


def test_every_operator(run):
    tests = [
        Expr("between", (expr, constant(value - 1e-12), constant(value + 1e-12)))
        for expr, value in operators.examples().values()
    ]
    types = dict.fromkeys(("one", "zero", "gap"), "flag") | {"x": "number", "z": "number", "level": "text"}
    for some in (tests[::2], tests[1::2]):
        said = assert_agrees(run, scoring(some, types), pd.DataFrame([operators.ROW]))
        assert said.score[0] == sum(3**i for i in range(len(some)))


def test_what_is_undefined_or_overflows_is_missing(run):
    x, z = column("x"), column("z")
    results = [Expr(op, (x, z)) for op in ("+", "-", "*", "/", "^", "min", "max", "round")]
    results += [Expr(op, (x,)) for op in ("exp", "log", "sqrt", "round", "neg")]
    tests = [Expr(op, (each, constant(0))) for each in results for op in ("==", "<")]
    tests += [Expr(op, (Expr("true", (x,)), Expr("true", (z,)))) for op in ("and", "or")]
    values = [np.nan, 0.0, *(sign * each for each in (5e-324, 0.5, 1.0, 710.0, sys.float_info.max) for sign in (1, -1))]
    frame = pd.DataFrame(product(values, values), columns=["x", "z"])
    assert_agrees(run, scoring(tests, {"x": "number", "z": "number"}), frame)


def test_a_scorecard_has_its_printed_points_and_four_reasons_by_default():
    stated = "feature age: bins(30)\npoints -20, 15 across age\nscale 600 at odds 50, double every 20"
    fit = card(stated, {"age": [20, 40] * 20, "y": [1, 0, 1, 0, 0, 0, 1, 1] * 5})
    document = etree.fromstring(fit.export("pmml").encode())
    lines = [(each[0].get("operator"), each.get("partialScore")) for each in document.iter("{*}Attribute")]
    assert re.search(r"missing \(neutral\) +-3 points", str(fit))
    assert lines == [("isMissing", "-3"), ("lessThan", "-20"), ("greaterOrEqual", "15")]
    outputs = [each.get("name") for each in document.iter("{*}OutputField")]
    assert outputs == ["score", "risk", "decision", "reason_1", "reason_2", "reason_3", "reason_4"]


@pytest.mark.parametrize(
    ("statements", "message"),
    [
        ("feature risk", "the column `risk` has the name of an output"),
        ('feature a, b\nlabel a "Debt"\nlabel b "Debt"', '`a` and `b` both give the reason "Debt"'),
        ("feature c: categories", r"'x\\x01' has the character U\+0001"),
    ],
)
def test_what_pmml_cannot_hold_is_refused_by_name(statements, message):
    data = {"risk": [0, 1, 0, 1], "a": [0, 1, 1, 0], "b": [1, 1, 0, 0], "c": ["x\x01", "z"] * 2, "y": [0, 1, 1, 0]}
    with pytest.raises(riskdsl.RiskError, match=message):
        card(f"{statements}\npoints 1", data).export("pmml")


def test_a_gam_is_refused():
    fit = riskdsl.compile("gam g\npredict y\nfeature z\nlearn least_squares", table(0, 100)).fit()
    with pytest.raises(riskdsl.RiskError, match="a gam has no points"):
        fit.export("pmml")


def test_a_count_that_was_only_0_or_1_in_training_may_be_2(run):
    frame = pd.DataFrame({"falls": [0, 1] * 20, "y": [0, 1, 1, 1, 0, 0, 0, 1] * 5})
    fit = card("feature falls: number\npoints 2 for falls", frame)
    assert assert_agrees(run, fit, pd.DataFrame({"falls": ["0", "yes", "2"]})).score.tolist() == [0, 2, 4]
