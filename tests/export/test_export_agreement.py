"""`predict`, the Python export and each executed SQL dialect agree on awkward cells. All data is simulated."""

import math
import sys
import unicodedata
from functools import cache
from itertools import product

import msgspec
import numpy as np
import operators
import pytest
from exported import ENGINES, assert_as_predicted, database, python_rows
from hypothesis import given, settings
from hypothesis import strategies as st

import riskdsl
from riskdsl._ir.expr import Expr, column, constant
from riskdsl._ir.model import Column, Note

LARGEST = sys.float_info.max
LEVELS = ["a", "A", "e", "é", "éü", "1", "01", "-20", "1.5", "2020-01-01", "a b", "b\\n", "한", "😀", "😁"]
BLANKS = ["", " ", "\t", "\r\n", "\xa0", "\u2003", "\u3000", "\x1f", "\x85"]
EXTREMES = [0.0, 5e-324, 1e-310, 1e-200, 0.5, 1.0, 3.0, 709.9, 745.2, 2.0**512, 1e200, LARGEST / 2, LARGEST]


@pytest.fixture(scope="module", params=["python", *ENGINES])
def run(request):
    """Scores columns of cells by an export."""
    if request.param == "python":
        yield lambda fit, columns, types=None: python_rows(fit.export("python"), columns)
        return
    query = cache(lambda fit: fit.export("sql", dialect=request.param, keep=["id"]))
    with database(request.param) as db:
        yield lambda fit, columns, types=None: db.run(query(fit), columns, types)


@cache
def card(statements):
    random = np.random.default_rng(0)
    data = {
        "level": LEVELS * 4,
        "flag": ["yes", "no"] * 30,
        "x": random.uniform(1, 2, 60),
        "z": random.uniform(1, 2, 60),
        "y": random.integers(0, 2, 60),
    }
    return riskdsl.compile(f"{statements}\npredict y", data).fit()


def changed(fit, **fields):
    return riskdsl.Fit(msgspec.structs.replace(fit._model, **fields))


@cache
def every_kind_of_cell():
    """Each level has its own points, so that no two can be confused unseen."""
    tests = [
        f"feature is_{index} = level == {constant(level)}\npoints {index + 2} for is_{index}"
        for index, level in enumerate(LEVELS)
    ]
    return card(
        'risk score s\nmissing -9, "négatif"\nfeature flag\nfeature z: number\nfeature big = x^2 > 2\n'
        "feature steep = x / z >= 1.5\npoints 1 for flag, z, big, steep\nscale auto\ndecide risk > 50%\n"
        + "\n".join(tests)
    )


def padded(texts):
    blanks = st.sampled_from(BLANKS)
    return st.builds(lambda *parts: "".join(parts), blanks, texts, blanks) | texts.map(' "{}" '.format)


ABSENT = st.sampled_from(["", "NA", "n/A", "NaN", "Null", "-9", "-9.00", "-9e0", "négatif", "ne\u0301gatif"])
TEXTS = st.one_of(
    st.builds(unicodedata.normalize, st.sampled_from(["NFC", "NFD"]), st.sampled_from(LEVELS)),
    st.builds(str.__add__, st.sampled_from(LEVELS), st.sampled_from([".", ".0", ".00", "0", ".0.0", " 00:00:00"])),
    st.sampled_from(["É", "e\u0301ü", "ñull", "--20.0", "a  b", "a\u200b", '"a"', "inf"]),
    st.text("aAé1.0- \t", max_size=4),
    ABSENT,
)
NUMBERS = st.floats(allow_nan=False, allow_infinity=False) | st.sampled_from([*EXTREMES, -LARGEST, -9.0])
NUMERALS = (
    NUMBERS.map(repr)
    | st.sampled_from(["−1.5", "+2", ".5", "5.", "1E3", "007", "-0", "8.90%", "33.333333333333336 %"])
    | ABSENT
)
FLAGS = st.sampled_from(["yes", "NO", "True", "false", "1", "0.0", "1.00", "2"]) | ABSENT
ROWS = st.tuples(padded(TEXTS) | st.none(), padded(FLAGS), padded(NUMERALS), NUMBERS | st.none())


@pytest.mark.quick_every(3)
@settings(max_examples=6)
@given(st.lists(ROWS, min_size=30, max_size=30))
def test_exports_equal_predict_on_awkward_text_and_numbers(run, rows):
    columns = dict(zip(("level", "flag", "x", "z"), map(list, zip(*rows, strict=True)), strict=True))
    fit = every_kind_of_cell()
    assert_as_predicted(fit, columns, run(fit, columns, {"level": "TEXT"}), rtol=1e-12)


def test_each_spelling_of_a_level_scores_its_own_points(run):
    spellings = {level: level for level in LEVELS} | {"é\t": "é", "e\u0301": "é", "é\xa0": "é", "1.00": "1"}
    columns = {"level": list(spellings)} | {name: [0.0] * len(spellings) for name in ("flag", "x", "z")}
    scores = [row[0] for row in run(every_kind_of_cell(), columns)]
    assert scores == [LEVELS.index(level) + 2 for level in spellings.values()]


AMOUNT = "risk score s\nfeature x: number\npoints 1"


def test_a_percentage_is_exactly_its_share(run):
    cells = {
        "8.90%": 0.089,
        "8.90 %": 0.089,
        "−1.1\xa0%": -0.011,
        " 100% ": 1.0,
        ".7%": 0.007,
        "1.1E-3%": 1.1e-5,
        "2e+1%": 0.2,
    }
    assert [row[0] for row in run(card(AMOUNT), {"x": list(cells)})] == list(cells.values())


def test_a_cell_that_predict_refuses_gets_no_result(run, request):
    fit, engine = card(AMOUNT), request.node.callspec.params["run"]
    cells = ["inf", "-Infinity", "abc", "1,5", "1.2.3", "--1", "1e", "e5", ".", "1-2", "1 2", "0x10", "1_0", "%", "5%%"]
    cells += ["5  %"]
    cells += ["1e999"] if engine != "postgres" else []
    for column_of in [cells] if engine == "mysql" else [cells, [math.inf, -math.inf]]:
        for cell in column_of:
            with pytest.raises(riskdsl.RiskError):
                fit.predict({"x": [cell]})
            if engine == "python":
                with pytest.raises(ValueError, match="not a number"):
                    run(fit, {"x": [cell]})
        if engine != "python":
            assert set(run(fit, {"x": column_of})) == {(None, None, None, "x is not a number")}


def test_single_precision_is_read_as_it_prints(run):
    fit = card("risk score s\nfeature high = x >= 1.3\npoints 1")
    assert fit.predict({"x": np.float32([1.3])})["score"].tolist() == [1]
    assert run(fit, {"x": [1.3]}, {"x": "FLOAT4"})[0][0] == 1


def test_predict_and_the_exports_know_every_operator(run):
    examples = operators.examples()
    notes = [
        Note(Expr("between", (expr, constant(value - 1e-12), constant(value + 1e-12))), op)
        for op, (expr, value) in examples.items()
    ]
    fit = with_amounts(*map(column, ("x", "z", "one", "zero", "gap")), examples["text"][0])
    fit = changed(fit, notes=tuple(notes), columns=fit._model.columns | {"level": Column("text")})
    columns = {name: [cell] for name, cell in operators.ROW.items()}
    assert fit.predict(columns)["notes"][0].split("; ") == list(examples)
    assert_as_predicted(fit, columns, run(fit, columns))


def test_overflow_is_missing_and_underflow_is_zero_in_every_operator(run):
    x, z = column("x"), column("z")
    results = [Expr(op, (x, z)) for op in ("+", "-", "*", "/", "^", "min", "max", "round")]
    results += [Expr(op, (x,)) for op in ("exp", "log", "sqrt", "round")]
    results += [Expr("-", (Expr("+", (x, z)), z)), Expr("*", (x, constant(1e100))), Expr("/", (constant(1e-100), x))]
    tests = [Expr("missing", (each,)) for each in results]
    tests += [Expr(op, (each, constant(0))) for each in results for op in ("==", "<")]
    fit = card("risk score s\nfeature x, z: number\npoints 1")
    fit = changed(fit, notes=tuple(Note(test, str(test)) for test in tests))
    values = [None, *EXTREMES, *(-each for each in EXTREMES[1:])]
    columns = dict(zip("xz", map(list, zip(*product(values, values), strict=True)), strict=True))
    assert_as_predicted(fit, columns, run(fit, columns))


@pytest.mark.parametrize(
    "statements",
    [
        "risk score s\nfeature x, z: number\npoints 900 for x\npoints -900 for z\nscale 0.001\ndecide risk > 50%",
        "gam g\nfeature x, z: number\nlearn least_squares\ndecide risk > 50%",
    ],
    ids=["card", "gam"],
)
def test_huge_amounts_give_a_finite_risk(run, statements):
    fit = card(statements)
    values = [-LARGEST, -1e200, 5e-324, 1.5, 1e200, LARGEST]
    columns = dict(zip("xz", map(list, zip(*product(values, values), strict=True)), strict=True))
    said = fit.predict(columns)
    assert ((said["risk"] > 0.5) == said["decision"])[np.abs(said["risk"] - 0.5) > 1e-9].all()
    assert_as_predicted(fit, columns, run(fit, columns))


def with_amounts(*exprs):
    """A card that scores one point for each unit of each expression."""
    fit = card(AMOUNT)
    feature, term = fit._model.features[0], fit._model.terms[0]
    return changed(
        fit,
        columns={name: Column("number") for expr in exprs for name in expr.columns()},
        features=tuple(msgspec.structs.replace(feature, name=f"f{i}", expr=each) for i, each in enumerate(exprs)),
        terms=tuple(
            msgspec.structs.replace(term, name=f"f{i}", feature=f"f{i}", expr=each) for i, each in enumerate(exprs)
        ),
        notes=(),
    )


def nested(wrap, depth):
    expr = column("x")
    for level in range(depth):
        expr = wrap(expr, level)
    return expr


def above(expr, level):
    return Expr(">", (expr, constant(level / 100)))


WRAPS = {
    "sum": lambda inner, level: Expr("+-"[level % 2], (inner, column("xz"[level % 3 > 0]))),
    "right sum": lambda inner, level: Expr("-", (column("z"), inner)),
    "product": lambda inner, level: Expr("*/"[level % 2], (inner, column("z"))),
    "power": lambda inner, level: Expr("^", (inner, constant(1))),
    "max": lambda inner, level: Expr(("min", "max")[level % 2], (inner, column("z"), constant(level))),
    "round": lambda inner, level: Expr("round", (inner, constant(2))),
    "functions": lambda inner, level: Expr(("abs", "sqrt", "exp", "log", "neg")[level % 5], (inner,)),
    "abs": lambda inner, level: Expr("abs", (inner,)),
    "fill": lambda inner, level: Expr("fill", (Expr("unless", (inner, constant(level))), constant(level + 1))),
    "logic": lambda inner, level: Expr(
        ("and", "or")[level % 2], (above(column("z"), level), inner if level else above(inner, 0))
    ),
    "tests": lambda inner, level: Expr("between", (inner, constant(0), column("z"))),
}


@pytest.mark.quick_every(3)
@pytest.mark.parametrize("operator", WRAPS)
def test_sql_grows_in_step_with_the_expression(operator):
    sizes = [len(with_amounts(nested(WRAPS[operator], depth)).export("sql")) for depth in (0, 15, 30)]
    assert sizes[2] - sizes[0] < 2.6 * (sizes[1] - sizes[0])


def test_deep_expressions_stay_inside_the_parsers_limits(run):
    depths = {"sum": 98, "abs": 98, "logic": 98}
    fit = deep_card(tuple(nested(wrap, depths.get(name, 8)) for name, wrap in WRAPS.items()))
    columns = {"x": [0.25, 3.0, -1.5, None, 2.0], "z": [0.5, 0.125, 2.0, 1.0, None]}
    assert_as_predicted(fit, columns, run(fit, columns))


@cache
def deep_card(exprs):
    return with_amounts(*exprs)


def test_mysql_refuses_more_steps_than_it_can_run():
    with pytest.raises(riskdsl.RiskError, match="mysql allows 60"):
        with_amounts(nested(WRAPS["tests"], 70)).export("sql", dialect="mysql")


@cache
def wide_card():
    names = [f"c{index}" for index in range(40)]
    data = {name: np.arange(4.0) + index for index, name in enumerate(names)} | {"y": [0, 1, 0, 1]}
    features = f"feature total = {' + '.join(names)}: number\nfeature most = max({', '.join(names[:20])}): number"
    return riskdsl.compile(f"risk score s\npredict y\n{features}\npoints 1", data).fit()


def test_a_sum_of_40_columns_and_the_max_of_20_are_exact(run):
    cells = np.random.default_rng(0).choice([1e16, -1e16, 1.0, 3.0, 0.5], (40, 10)).tolist()
    expected = [float(np.cumsum(row)[-1]) + max(row[:20]) for row in zip(*cells, strict=True)]
    assert [row[0] for row in run(wide_card(), {f"c{index}": each for index, each in enumerate(cells)})] == expected


def test_a_thousand_terms_are_added_from_left_to_right(run):
    fit = with_amounts(column("x"))
    amount, feature = fit._model.terms[0], fit._model.features[0]
    flag = msgspec.structs.replace(feature, name="positive", kind="flag", expr=above(column("x"), 0))
    one_point = msgspec.structs.replace(amount, feature="positive", expr=flag.expr)
    fit = changed(fit, features=(feature, flag), terms=(amount, *[one_point] * 1100))
    # Added to 2^53 one at a time, each 1 is rounded away.
    assert [row[0] for row in run(fit, {"x": [2.0**53, 1.0]})] == [2.0**53, 1101]
