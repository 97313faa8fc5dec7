"""The parser, checker, formatter and highlighters."""

import json
import os
import re
import subprocess
import sys
import unicodedata

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from pygments.lexers import get_lexer_by_name
from pygments.token import Error, Keyword
from support import EXAMPLES, ROOT, SLEEP, errors

import riskdsl
from riskdsl._checker import check_expression
from riskdsl._data.read import read_table
from riskdsl._ir.model import Column
from riskdsl._ir.spec import ReadOptions, Spec
from riskdsl._scoring.evaluate import TableRows
from riskdsl._syntax.grammar import keywords, statement_keywords
from riskdsl._syntax.help import STATEMENTS

FILES = sorted([*ROOT.glob("tests/good/*.risk"), *ROOT.glob("tests/bad/*.risk")])
MODELS = [path.read_text() for path in sorted([*ROOT.glob("tests/good/*.risk"), *EXAMPLES.rglob("*.risk")])]
LINES = sorted({line for text in MODELS for line in text.splitlines()})
PIECES = sorted({*keywords(), *re.findall(r'"[^"]*"|[\w.%]+|\S', "".join(MODELS)), "\n", "`", '"', "1e999", "≥", "\0"})


@pytest.mark.parametrize("path", FILES, ids=lambda path: path.stem)
def test_check_prints_what_is_expected(cli, monkeypatch, path):
    """Set RISKDSL_BLESS=1 to write the expected files anew."""
    monkeypatch.chdir(path.parent)
    output = cli("check", path.name, status=int(path.parent.name == "bad")).output
    if os.environ.get("RISKDSL_BLESS"):
        path.with_suffix(".txt").write_text(output, encoding="utf-8")
    assert output == path.with_suffix(".txt").read_text(encoding="utf-8")


@settings(max_examples=400)
@given(
    st.lists(st.sampled_from(PIECES), max_size=12).map(" ".join) | st.text(max_size=30),
    st.sampled_from(sorted(STATEMENTS)),
)
def test_any_text_ends_in_diagnostics_that_point_into_it(tail, keyword):
    text = f"risk score s\npredict y\nfeature a\n{keyword} {tail}"
    for each in riskdsl.check(text):
        assert each.code != "internal"
        assert each.line is None or 1 <= each.line <= len(re.split("\r\n|\r|\n", text))


@pytest.mark.slow
@settings(max_examples=150)
@given(
    st.sampled_from(["risk score s", "decision rule r", "gam g"]),
    st.lists(st.sampled_from(LINES), max_size=6),
)
def test_any_mix_of_statements_compiles_or_is_refused(header, lines):
    body = [line for line in lines if not line.startswith(("data", "predict", "risk", "decision", "gam"))]
    try:
        assert riskdsl.compile("\n".join([header, "predict osa", "features all", *body]), data=SLEEP).terms
    except riskdsl.RiskError as error:
        assert any(each.severity == "error" and each.line for each in error.diagnostics)


@pytest.mark.slow
@settings(max_examples=60)
@given(st.sampled_from(MODELS), st.randoms(use_true_random=False))
def test_formatting_keeps_the_tree_and_the_comments_and_is_idempotent(text, random):
    messy = re.sub(
        r'"[^"]*"|`[^`]*`|#.*|( )',
        lambda match: random.choice([" ", "  ", "\t"]) if match[1] else match[0],
        text,
    )
    formatted = riskdsl.format(messy.replace("\n", random.choice(["\n", "\r\n", "  \n"])))
    assert riskdsl.parse(formatted) == riskdsl.parse(text)
    assert re.findall("#.*", formatted) == re.findall("#.*", text)
    assert formatted == riskdsl.format(formatted) == riskdsl.format(text)


def test_fmt_leaves_a_broken_file_alone(cli, tmp_path):
    (tmp_path / "a.risk").write_text("gam   g\nfeature (")
    (tmp_path / "b.risk").write_text("gam   g")
    cli("fmt", "--check", "b.risk", status=1)
    cli("fmt", "a.risk", "b.risk", status=1)
    assert [(tmp_path / name).read_text() for name in ("a.risk", "b.risk")] == [
        "gam   g\nfeature (",
        "gam g\n",
    ]


@pytest.mark.parametrize(
    ("text", "values"),
    [
        ("-x^2", [-4, 0, None]),
        ("2^3^2 + x", [514, 512, None]),
        ("log(x)", [np.log(2), None, None]),
        ("1 / x", [0.5, None, None]),
        ("x > 1 or true", [1, 1, 1]),
        ("x > 1 and false", [0, 0, 0]),
        ("not x > 1", [0, 1, None]),
        ("x not in 1..2", [0, 1, None]),
        ("x is missing", [0, 0, 1]),
        ("round(x + 0.5)", [3, 1, None]),
        ("x * 50%", [1, 0, None]),
        ("min(x, 1)", [1, 0, None]),
    ],
)
def test_expressions_follow_three_valued_logic(text, values):
    rows = TableRows(read_table({"x": [2, 0, None]}, ReadOptions()), {"x": Column("number")})
    np.testing.assert_allclose(rows.values(check_expression(text, Spec("", {}))).numbers, np.array(values, dtype=float))


@pytest.mark.parametrize("name", ["âge", unicodedata.normalize("NFD", "âge"), "उम्र", "年齢", "android", "points"])
def test_a_model_as_editors_save_it(tmp_path, name):
    (tmp_path / "m.risk").write_bytes(f"\ufeffrisk score s\r\n\tpredict\xa0y\r\nfeature {name}\r\npenalty 0.1".encode())
    column = unicodedata.normalize("NFC", name)
    assert riskdsl.compile_file(tmp_path / "m.risk", {"y": [0, 1, 1], column: [0, 1, 0]}).terms == [column]


@pytest.mark.parametrize(
    "line",
    [
        "feature z = " + "(" * 5000 + "a" + ")" * 5000,
        "feature z = " + "-" * 5000 + "a",
        "feature z = a" + " + a" * 5000,
        "points -100000..100000",
        "#" * 300_000,
        "let v0 = a\n" + "".join(f"let v{n + 1} = v{n} * v{n}\n" for n in range(60)) + "feature z = v60",
    ],
    ids=range(6),
)
def test_limits_are_refusals(line):
    assert {"limit", "bad-value"} & {each.code for each in riskdsl.check(f"risk score s\npredict y\nfeature a\n{line}")}


@pytest.mark.parametrize(("depth", "codes"), [(50, []), (100, []), (101, ["limit"]), (50_000, ["limit"])])
@pytest.mark.parametrize("opening", ["abs(", "("])
def test_nesting_is_counted_as_a_person_would(opening, depth, codes):
    text = f"gam g\npredict y\nfeature z = {opening * depth}a{')' * depth}"
    assert [each.code for each in riskdsl.check(text)] == codes
    if not codes:
        assert riskdsl.compile(riskdsl.format(text), {"a": [1, 2], "y": [0, 1]}).terms == ["z"]


def test_too_many_levels_or_terms_are_refused():
    data = {
        "y": [0, 1] * 1000,
        **{
            name: [f"level {n}" for n in range(count)] * (2000 // count)
            for name, count in zip("abcdefg", [2000, *[1000] * 6], strict=True)
        },
    }
    assert [each.code for each in errors("risk score s\npredict y\nfeature a", data)] == ["limit"]
    assert [each.code for each in errors("risk score s\npredict y\nfeature b, c, d, e, f, g", data)] == ["limit"]


def test_highlighters_and_help_know_the_grammars_keywords():
    rules = json.loads((ROOT / "grammar" / "risk.tmLanguage.json").read_text())["patterns"]
    pattern = next(rule["match"] for rule in rules if rule["name"].startswith("keyword.control"))
    assert pattern.removeprefix(r"\b(").removesuffix(r")\b").split("|") == keywords()
    lexer = get_lexer_by_name("risk")
    assert [
        word for kind, word in lexer.get_tokens(" ".join([*keywords(), "android"])) if kind is Keyword
    ] == keywords()
    assert Error not in {kind for text in MODELS for kind, _ in lexer.get_tokens(text)}
    assert set(STATEMENTS) == set(statement_keywords())


@pytest.mark.parametrize(
    ("arguments", "unwanted"),
    [
        (["check", ROOT / "tests/good/every_card_statement.risk"], {"numpy", "pyomo", "numba"}),
        (["check", EXAMPLES / "biopsy.risk"], {"pyomo", "numba"}),
        (["fmt", "--check", EXAMPLES / "biopsy.risk"], {"numpy", "pyomo", "numba"}),
        (["predict", ROOT / "tests/saved/score.v1.json", EXAMPLES / "data/biopsy.csv"], {"pyomo", "numba"}),
    ],
)
def test_light_commands_load_no_solver(arguments, unwanted):
    ran = subprocess.run(
        [sys.executable, "-X", "importtime", "-m", "riskdsl", *arguments],
        capture_output=True,
        text=True,
        check=True,
    )
    assert not unwanted & {line.split("|")[-1].strip() for line in ran.stderr.splitlines()}
