"""Tables as people save them, and outputs that a failure never damages."""

import json
import os
import re
import signal
import subprocess
import sys
from pathlib import Path

import openpyxl
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.csv
import pytest
from support import EXAMPLES, ROOT, SLEEP, errors, points
from table_support import read

import riskdsl

MODEL = "risk score s\npredict osa\nfeature age, bmi, sex, snores\nfeature smoker: categories\nuse at most 3 terms\n"
FRAME = pd.read_csv(SLEEP)[:300]
CLEAN = FRAME.to_csv(index=False, lineterminator="\n")
HEADER, *ROWS = CLEAN.splitlines()
SAME = {
    "semicolons": CLEAN.replace(",", ";"),
    "tabs": CLEAN.replace(",", "\t"),
    "a byte-order mark and CRLF": "\ufeff" + CLEAN.replace("\n", "\r\n"),
    "empty rows": "\n".join(["", HEADER, "", *ROWS[:5], ",,,,,,,", *ROWS[5:], ",,,,,,,", ""]),
    "a repeated header": "\n".join([HEADER, *ROWS[:100], HEADER, *ROWS[100:200], "\ufeff" + HEADER, *ROWS[200:]]),
    "a title": "Sleep clinic, 2020\n\n" + CLEAN,
    "padding": CLEAN.replace(",", " , "),
    "upper-case headers": "\n".join([HEADER.upper(), *ROWS]),
    "words for flags": FRAME.assign(
        snores=FRAME.snores.map({1: "Yes", 0: "no"}), osa=FRAME.osa.map({1: "TRUE", 0: "False"})
    ).to_csv(index=False),
    "2 and 2.0": FRAME.assign(
        smoker=[f"{each}.0" if row % 2 else each for row, each in enumerate(FRAME.smoker)]
    ).to_csv(index=False),
    "decimal commas": FRAME.to_csv(index=False, sep=";", decimal=","),
    "a level's case": CLEAN.replace(",F,", ",f,", 1),
    "a row of units": "\n".join([HEADER, ",".join("unit" for _ in FRAME), *ROWS]),
    "an index column": FRAME.to_csv(),
    "a repeated column": pd.concat([FRAME, FRAME.age], axis=1).to_csv(index=False),
    "another order and an extra column": FRAME.iloc[:, ::-1].assign(note='say "a,\nb"').to_csv(index=False),
}
DOUBTFUL = {
    "thousands": (
        FRAME.assign(age=[f"{each * 1000:,}" for each in FRAME.age], bmi=FRAME.age).to_csv(index=False),
        'thousands = ","',
    ),
    "an encoding": (CLEAN.replace("F", "É").encode("latin-1"), "encoding ="),
    "a ragged row": ("\n".join([HEADER, *ROWS[:9], "1,2", *ROWS[9:]]), "line 11"),
    "a level with a point": (CLEAN.replace(",F,", ",F.,", 1), "all but agree"),
    "infinity": (FRAME.assign(bmi=[float("inf"), *FRAME.bmi[1:]]).to_csv(index=False), "infinite"),
    "a few words among numbers": (
        FRAME.assign(bmi=["lost", "?", *FRAME.bmi[2:]]).to_csv(index=False),
        'missing "lost", "?" for bmi',
    ),
    "differing columns": (pd.concat([FRAME, FRAME.age + 1], axis=1).to_csv(index=False), "several columns"),
    "nothing": ("", "empty"),
    "no rows": (HEADER, "no rows"),
    "one class": (FRAME.assign(osa=0).to_csv(index=False), "one class"),
    "three classes": (FRAME.assign(osa=FRAME.age % 3).to_csv(index=False), "3 values"),
}


@pytest.fixture(scope="module")
def clean():
    return riskdsl.compile(MODEL, FRAME).fit()


def assert_same(clean, data, text=MODEL, **options):
    fit = riskdsl.compile(text, data).fit()
    assert (points(fit), fit.to_dict()["loss"]) == (points(clean), clean.to_dict()["loss"])
    assert (
        list(
            clean.predict(data, **options)["risk"].tolist()
            if isinstance(data, Path)
            else map(float, pa.array(clean.predict(data)["risk"]).to_pylist())
        )
        == clean.predict(FRAME).risk.tolist()
    )


@pytest.mark.parametrize("form", SAME)
def test_a_saved_form_gives_the_clean_result(clean, tmp_path, form):
    (tmp_path / "d[1]*.csv").write_bytes(SAME[form].encode())
    assert_same(clean, tmp_path / "d[1]*.csv")


@pytest.mark.parametrize("form", DOUBTFUL)
def test_a_doubtful_form_is_refused_with_its_cause(tmp_path, form):
    content, cause = DOUBTFUL[form]
    (tmp_path / "d.csv").write_bytes(content if isinstance(content, bytes) else content.encode())
    (error,) = errors(MODEL, tmp_path / "d.csv")
    assert cause in f"{error.message} {error.hint}"


def test_every_format_and_frame_gives_the_same_model(clean, tmp_path):
    FRAME.to_parquet(tmp_path / "d.parquet")
    FRAME.to_excel(tmp_path / "d.xlsx", index=False, startrow=2, startcol=1)
    frames = [
        pl.from_pandas(FRAME),
        pa.Table.from_pandas(FRAME),
        FRAME.astype({"sex": "category", "bmi": "float32", "snores": bool}),
        FRAME.to_dict("records"),
    ]
    for data in (tmp_path / "d.parquet", tmp_path / "d.xlsx", *frames):
        assert_same(clean, data)


def test_an_error_cell_in_a_workbook_is_refused_as_in_a_csv(tmp_path):
    FRAME.assign(bmi=[*FRAME.bmi[:-1], "#DIV/0!"]).to_excel(tmp_path / "d.xlsx", index=False, engine="openpyxl")
    assert (
        openpyxl.load_workbook(tmp_path / "d.xlsx").active.cell(301, FRAME.columns.get_loc("bmi") + 1).data_type == "e"
    )
    (error,) = errors(MODEL, tmp_path / "d.xlsx")
    assert '"#DIV/0!" for `bmi`' in error.message


def test_an_empty_column_is_named_as_the_cause():
    (error,) = errors('risk score s\npredict osa\nfeature man = sex == "M"\n', FRAME.assign(sex=None))
    assert "`sex` is empty in every row" in error.message


def test_options_settle_what_a_reader_cannot_tell(clean, cli, tmp_path):
    FRAME.to_csv(tmp_path / "d.csv", index=False, sep=";", decimal=",", encoding="utf-16")
    assert_same(
        clean,
        tmp_path / "d.csv",
        MODEL + 'data "x" (decimal = ",", encoding = "utf-16")',
        decimal=",",
        encoding="utf-16",
    )
    clean.save("fit.json")
    assert len(cli("predict", "fit.json", "d.csv", "--decimal", ",", "--encoding", "utf-16").stdout.splitlines()) == 301


@pytest.mark.parametrize("weight", [-1, None])
def test_a_bad_weight_is_placed(weight):
    assert "row 3" in errors(MODEL + "weight w", FRAME.assign(w=[1, 1, weight, *[1] * 297]))[0].message


def test_a_row_scores_the_same_alone_and_across_blocks(clean, tmp_path, monkeypatch):
    monkeypatch.setattr("riskdsl._data.delimited._BLOCK_BYTES", 256)
    (tmp_path / "d.csv").write_text(CLEAN)
    alone = [clean.predict([row])["risk"][0] for row in FRAME[:20].to_dict("records")]
    assert clean.predict(tmp_path / "d.csv")["risk"][:20].tolist() == alone
    assert_same(clean, tmp_path / "d.csv")


def test_predict_names_an_absent_column_and_strict_fails_on_a_note(clean, cli, tmp_path):
    clean.save("fit.json")
    FRAME.drop(columns="age").to_csv("without.csv", index=False)
    FRAME.assign(age=None).to_csv("blank.csv", index=False)
    assert "no column `age`" in cli("predict", "fit.json", "without.csv", "-o", "out.csv", status=1).stderr
    assert not (tmp_path / "out.csv").exists()
    assert (
        json.loads(cli("predict", "fit.json", "blank.csv", "--strict", "--json", status=1).stdout)[0]["notes"]
        == "age is missing"
    )


@pytest.mark.parametrize(
    ("spoil", "code"),
    [
        (lambda text: text[:200], "damaged-fit"), (lambda text: "[]", "damaged-fit"),
        (lambda text: text.replace('"scale": 1.0', '"scale": "x"'), "damaged-fit"),
        (lambda text: text.replace('"op": ">="', '"op": "import"'), "damaged-fit"),
        (lambda text: text.replace('"format_version": ', '"format_version": 99'), "newer-fit"),
    ],
)  # fmt: skip
def test_a_damaged_or_newer_fit_is_refused(clean, cli, tmp_path, spoil, code):
    clean.save("fit.json")
    (tmp_path / "fit.json").write_text(spoil((tmp_path / "fit.json").read_text()))
    assert f"[{code}]" in cli("predict", "fit.json", SLEEP, status=1).stderr


def test_an_input_is_never_the_output(cli, tmp_path):
    (tmp_path / "d.csv").write_text(CLEAN)
    (tmp_path / "m.risk").write_text(MODEL + 'data "d.csv"')
    for output in ("d.csv", "./m.risk", "absent/fit.json"):
        assert "[unwritable]" in cli("fit", "m.risk", "-o", output, status=1).stderr
    assert (tmp_path / "d.csv").read_text() == CLEAN


@pytest.mark.slow
@pytest.mark.skipif(os.name != "posix", reason="limits the size of files")
def test_a_full_disk_and_a_closed_pipe_damage_nothing(tmp_path):
    (tmp_path / "out.csv").write_text("earlier")
    command = f'"{sys.executable}" -m riskdsl predict "{ROOT}/tests/saved/score.v1.json" "{EXAMPLES}/data/biopsy.csv"'
    full = subprocess.run(
        f"ulimit -f 2; {command} -o out.csv", shell=True, cwd=tmp_path, capture_output=True, text=True
    )
    assert full.returncode == 1
    assert "cannot be written" in full.stderr
    assert [(path.name, path.read_text()) for path in tmp_path.iterdir()] == [("out.csv", "earlier")]
    assert subprocess.run(f"{command} | true", shell=True, capture_output=True, text=True).stderr == ""


@pytest.mark.skipif(os.name != "posix", reason="sends signals")
@pytest.mark.parametrize("name", ["SIGTERM", "SIGHUP"])
def test_a_terminated_writer_leaves_only_the_earlier_file(tmp_path, name):
    (tmp_path / "out.csv").write_text("earlier")
    script = f"""
import signal
from riskdsl._files import replacing
signal.signal(signal.{name}, signal.SIG_DFL)
with replacing("out.csv") as first, replacing("map.csv"):
    first.write_text("half")
    signal.raise_signal(signal.{name})
"""
    assert subprocess.run([sys.executable, "-c", script], cwd=tmp_path).returncode == -getattr(signal, name)
    assert [(path.name, path.read_text()) for path in tmp_path.iterdir()] == [("out.csv", "earlier")]


def test_writing_leaves_the_signal_handlers_as_they_were(clean, tmp_path):
    for handler in (print, signal.SIG_DFL):
        earlier = signal.signal(signal.SIGTERM, handler)
        clean.save(tmp_path / "fit.json")
        assert signal.signal(signal.SIGTERM, earlier) == handler


@pytest.mark.parametrize("encoding", ["utf-8", "windows-1252", "utf-16"])
def test_arrow_reads_ahead_without_calling_python(tmp_path, monkeypatch, encoding):
    """A thread that calls Python while it exits, as after an early error in a long file, aborts the process."""
    opened, open_csv = [], pyarrow.csv.open_csv

    def spy(file, options, *others):
        opened.append((type(file), options.encoding))
        return open_csv(file, options, *others)

    monkeypatch.setattr(pyarrow.csv, "open_csv", spy)
    (tmp_path / "d.csv").write_text("\n".join([HEADER, *ROWS[:9], "é,2", *ROWS[9:]]), encoding)
    (error,) = errors(f'{MODEL}data "{(tmp_path / "d.csv").as_posix()}" (encoding = "{encoding}")')
    assert error.message == "line 11 of d.csv has 2 cells, but the header has 8: `é,2`"
    assert opened == [(pa.OSFile, "utf8")]


def test_a_repeated_header_that_could_be_a_case_is_named(tmp_path):
    model, rows = 'risk score s\npredict died == "no more"\nfeature male', ["died,male", "no more,f", "lives,m"]
    (tmp_path / "d.csv").write_text("\n".join(rows * 2))
    for data in (tmp_path / "d.csv", pd.read_csv(tmp_path / "d.csv")):
        assert re.fullmatch("row 3 of .* repeats the header", errors(model, data)[0].message)
    (tmp_path / "d.csv").write_text("\n".join([*rows * 2, "lives,male"]))
    assert read(tmp_path / "d.csv", "male") == ["f", "m", "male", "f", "m", "male"]


def test_kernels_run_where_no_cache_can_be_written():
    from riskdsl._jit import kernel

    namespace = {}
    exec("def twice(x):\n    return 2 * x", namespace)  # Numba finds no folder for it, as in a read-only install
    assert kernel(namespace["twice"])(4) == 8


def test_a_date_is_one_level_as_text_and_as_a_timestamp():
    text = pd.DataFrame({"day": ["2020-01-01", "2020-01-02 10:30:00"] * 20, "y": [0, 1] * 20})
    typed = text.assign(day=pd.to_datetime(text.day, format="ISO8601"))
    fit = riskdsl.compile("risk score s\npredict y\nfeature day\npoints 1..5\nuse at most 2 terms", typed).fit()
    assert set(points(fit)) == {f'day == "{each}"' for each in text.day}
    assert fit.predict(typed).equals(fit.predict(text))


@pytest.mark.parametrize(("codes", "warns"), [(["250.1", "250.10"], True), (["01", "1"], True), (["2", "2.0"], False)])
def test_codes_that_are_also_used_as_amounts_get_a_warning(codes, warns):
    table = {"code": [*codes, "7"] * 4, "y": [0, 1] * 6}
    text = "risk score s\npredict y\nfeature code: categories\nfeature far = code == 7\nuse at most 1 term"
    program = riskdsl.compile(text, table)
    assert [each.code for each in program.diagnostics] == ["merged-levels"] * warns


def test_one_pandas_row_is_refused_as_no_table(clean):
    with pytest.raises(riskdsl.RiskError, match="Series has no named columns"):
        clean.predict(pd.read_csv(SLEEP).iloc[0])
