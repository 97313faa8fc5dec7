"""The manual's models, commands and Python run, and its lists are whole."""

import re
import runpy
import shlex
import shutil

import pytest
from support import EXAMPLES, ROOT

import riskdsl
from riskdsl._ir import limits
from riskdsl._syntax.grammar import statement_keywords

PATHS = {path.name: path for path in [ROOT / "README.md", *sorted(ROOT.glob("docs/**/*.md"))]}
PAGES = {name: path.read_text(encoding="utf-8") for name, path in PATHS.items()}
MODELS = [text for page in PAGES.values() for text in re.findall(r"(?s)```risk\n(.*?)```", page)]
HEADER = re.compile("risk score|decision rule|gam ")


def blocks(page, language):
    return re.findall(rf"```{language}\n(.*?)```", PAGES[page], re.DOTALL)


@pytest.fixture
def clone(cli, tmp_path):
    shutil.copytree(EXAMPLES, tmp_path / "examples")
    return tmp_path


@pytest.mark.parametrize("text", list(filter(HEADER.match, MODELS)), ids=lambda text: text.split("\n")[0])
def test_a_model_is_formatted_and_fits(clone, text):
    assert riskdsl.format(text) == text
    assert riskdsl.compile(text).fit().status in ("optimal", "fitted")


def test_each_statement_has_a_sentence_and_an_example_that_some_kind_of_model_takes():
    sections = dict(re.findall(r"(?s)### `(\w+)`\n\n([A-Z].*?)(?=\n##|\Z)", PAGES["language.md"]))
    assert set(statement_keywords()) - set(sections) <= {"features", "risk", "decision", "gam"}
    # These are about the other statements, which an example lacks.
    allowed = {"incomplete", "unknown-feature", "no-size-limit", "conflicting-settings", "default-horizon"}
    for word, section in sections.items():
        lines = "".join(re.findall(r"(?s)```risk\n(.*?)```", section)).splitlines()
        assert lines[0].startswith(f"{word} ")
        for line in lines:
            texts = [f"{kind} m\n{line}\n" for kind in ("risk score", "decision rule", "gam")]
            assert any({each.code for each in riskdsl.check(text)} <= allowed for text in texts), line


@pytest.mark.quick_every(4)
@pytest.mark.parametrize("page", [name for name in PAGES if blocks(name, "console")])
def test_commands_print_what_the_page_shows(clone, cli, page):
    """`...` stands for lines that are left out."""
    if page == "survival.md":
        runpy.run_path(str(EXAMPLES / "recurrence.py"))
        runpy.run_path(str(EXAMPLES / "outcomes.py"))
    for name, text in re.findall(r'(?s)```risk title="(.*?)"\n(.*?)```', PAGES[page]):
        assert riskdsl.format(text) == text
        (clone / name).write_text(text, encoding="utf-8")
    for step in re.split(r"(?m)^\$ riskdsl ", "".join(blocks(page, "console")))[1:]:
        command, _, shown = step.partition("\n")
        arguments = shlex.split(command)
        printed = cli(*arguments, *["--threads", 1] * (arguments[0] in ("cv", "study", "sweep", "validate"))).stdout
        for excerpt in re.split(r"(?m)^\.\.\.\n", shown):
            assert excerpt in printed, command
        assert (clone / arguments[-1]).stat().st_size if "-o" in arguments else shown


def test_the_readmes_way_from_a_table_to_a_form_runs(clone, cli):
    cohort = (EXAMPLES / "data" / "pima_development.csv").read_text().replace("diabetes", "died")
    (clone / "cohort.csv").write_text(cohort)
    for line in blocks("README.md", "sh")[1].splitlines():
        arguments = shlex.split(line, comments=True)[1:]
        cli(*arguments, *["--threads", 1, "--folds", 2, "--time-limit", 1] * (arguments[0] == "cv"))
    assert all("glucose" in (clone / name).read_text(encoding="utf-8") for name in ("form.html", "report.html"))


def test_the_python_blocks_run(clone, capsys):
    exec("".join(blocks("api.md", "python")), {})
    assert "infeasible" in capsys.readouterr().out


def test_the_codes_in_the_source_are_those_in_the_manual():
    source = "".join(path.read_text(encoding="utf-8") for path in ROOT.glob("riskdsl/**/*.py"))
    raised = set(re.findall(r'(?:mistake\(|\.error\(|\.warn\(|\.note\(|diagnose\(\s*"[^,]*,)\s*"([a-z-]+)"', source))
    listed = {
        code
        for line in PAGES["errors.md"].splitlines()
        if line.startswith("| `")
        for code in re.findall("`(.*?)`", line.split("|")[1])
    }
    assert raised == listed


def test_every_limit_and_link_is_there():
    rows = {
        "SOURCE_CHARACTERS": "characters in a model", "NESTING": "nesting", "EXPRESSION_PARTS": "parts of an",
        "POINTS": "size of a term's points", "INTERCEPT": "size of an intercept", "LEVELS": "levels of a feature",
        "THRESHOLDS": "levels of a feature, or thresholds", "TERMS": "candidate terms", "GROUPS": "groups in",
        "CASES": "cases of features", "FIT_BYTES": "bytes of a fitted model", "BINS": "automatic bins",
        "DOUBLING": "points that double", "REASONS": "reasons", "HORIZONS": "horizons", "GRADES": "grades",
        "COPIES": "imputed copies",
    }  # fmt: skip
    assert set(rows) == {name for name in vars(limits) if name.isupper()} - {"MAGNITUDE", "SOURCE_BYTES"}
    for name, row in rows.items():
        assert re.search(rf"(?m)^\| {row}[^|]*\| {getattr(limits, name):,} \|$", PAGES["limits.md"]), name
    for page, text in PAGES.items():
        for target in re.findall(r"\]\(([^)#]+)", text):
            assert (PATHS[page].parent / target).exists()
