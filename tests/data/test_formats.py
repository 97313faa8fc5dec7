"""The files of statistical programs and spreadsheets, and layouts that need a hint. The tables are simulated."""

import datetime
import re
import sys
import zipfile

import numpy as np
import openpyxl
import pandas as pd
import pyreadstat
import pytest
import xlsxwriter
import xlwt
from support import errors
from table_support import gam, means, read

import riskdsl

PEOPLE = pd.DataFrame(
    {
        "x": [1.0, 2, 9, 2] * 5,
        "age": [0.1, 99, np.nan, 40] * 5,
        "town": ["É", "b", "", "b"] * 5,
        "y": [10, 20, 30, 20] * 5,
    }
)
WRITERS = {
    "dta": pyreadstat.write_dta,
    "sav": pyreadstat.write_sav,
    "xpt": pyreadstat.write_xport,
    "sas7bdat": pyreadstat.write_sas7bdat,
}


@pytest.fixture(params=["dta", "sav"])
def labelled(request, tmp_path):
    def write(labels, frame=PEOPLE):
        path = tmp_path / f"d.{request.param}"
        WRITERS[request.param](frame, path, variable_value_labels=labels)
        return path

    return write


@pytest.mark.parametrize("suffix", WRITERS)
def test_a_statistical_file_is_read_and_a_damaged_one_is_refused(tmp_path, suffix):
    path = tmp_path / f"d.{suffix.upper()}"
    WRITERS[suffix](PEOPLE, path)
    assert read(path, "age")[:4] == [0.1, 99, None, 40]
    assert read(path, "town")[:4] == ["É", "b", None, "b"]
    path.write_bytes(path.read_bytes()[:-90])
    assert "cannot be read as a S" in errors(gam("feature x"), path)[0].message


def test_value_labels_are_levels_where_every_code_has_one(labelled):
    path = labelled({"x": {1: "low", 2: "high", 9: "other"}, "age": {99: "99 or older"}})
    assert read(path)[:3] == ["low", "high", "other"]
    assert read(path, "age")[:2] == [0.1, 99]
    assert means('feature high = x == "high"\nmissing 9 for x', path)[:3] == [10, 20, 30]
    assert means('feature high = x >= 2\nmissing "other" for x', path)[:3] == [10, 20, 30]


def test_a_labelled_row_scores_the_same_among_unlabelled_ones(labelled):
    labels = {"x": {1: "low", 2: "high"}}
    fit = riskdsl.compile(gam("feature x"), labelled(labels, PEOPLE[PEOPLE.x < 9])).fit()
    scored = fit.predict(labelled(labels))
    assert scored["prediction"][:2].tolist() == pytest.approx([10, 20], abs=0.5)
    assert [bool(each) for each in scored["notes"][:3]] == [False, False, True]


def test_yes_is_the_label_and_a_number_is_the_code(labelled):
    path = labelled({"x": {0: "Yes", 1: "No"}}, pd.DataFrame({"x": [0, 1] * 5, "y": [10, 20] * 5}))
    assert read(path)[:2] == [1, 0]
    for condition, mean in (("x", 10), ('x == "yes"', 10), ("x == 1", 20)):
        text = f"gam g\npredict y\nfeature one = y > 0\nrows where {condition}"
        assert f"is {mean} in every training row" in errors(text, path)[0].message


def test_declared_missing_codes_are_missing(tmp_path):
    pyreadstat.write_sav(PEOPLE, tmp_path / "d.sav", missing_ranges={"x": [{"lo": 8, "hi": 9}], "town": ["b"]})
    assert read(tmp_path / "d.sav")[:3] == [1, 2, None]
    assert read(tmp_path / "d.sav", "town")[:2] == ["É", None]
    pyreadstat.write_dta(pd.DataFrame({"x": [2.5, "a"]}), tmp_path / "d.dta", missing_user_values={"x": ["a"]})
    assert read(tmp_path / "d.dta") == [2.5, None]


def test_stata_floats_and_spss_durations_keep_their_value(tmp_path):
    pd.DataFrame({"x": np.float32([0.1, 7.3])}).to_stata(tmp_path / "d.dta")
    assert read(tmp_path / "d.dta") == [0.1, 7.3]
    seconds = pd.DataFrame({"x": [np.nan, 6 * 3600, 36 * 3600]})
    pyreadstat.write_sav(seconds, tmp_path / "d.sav", variable_format={"x": "TIME8"})
    assert read(tmp_path / "d.sav") == [None, 0.25, 1.5]


DAY = (datetime.date(2020, 7, 1) - datetime.date(1960, 1, 1)).days
SPSS_DAY = (datetime.date(2020, 7, 1) - datetime.date(1582, 10, 14)).days
SAS_FORMATS = [
    *((name, DAY, "2020-07-01") for name in ("DATE9.", "MONYY7.", "YYQ6.", "WORDDATE18.", "E8601DA10.", "YYMMDDN8.")),
    *((name, DAY * 86_400 + 90.5, "2020-07-01 00:01:30.5") for name in ("DATETIME20.1", "DTDATE9.")),
    *((name, 36 * 3600, 1.5) for name in ("MMSS8.", "HOUR5.", "TIME8.")),
    *((name, 7, 7) for name in ("BEST12.", "DOLLAR8.2", "YEARGRP.")),
]
FORMATS = [
    *(("dta", name, DAY, "2020-07-01") for name in ("%td", "%tdDD/NN/CCYY", "%-tdMon_CCYY", "%dD_m_Y")),
    ("dta", "%td", -1, "1959-12-31"),
    ("dta", "%tm", 60 * 12 + 6, "2020-07-01"),
    ("dta", "%tq", 60 * 4 + 2, "2020-07-01"),
    ("dta", "%th", 60 * 2 + 1, "2020-07-01"),
    ("dta", "%tw", 60 * 52 + 26, "2020-07-01"),
    ("dta", "%tcDDmonCCYY_HH:MM", DAY * 86_400_000 + 60_000, "2020-07-01 00:01:00"),
    ("dta", "%tcHH:MM", DAY * 86_400_000 + 60_000, "00:01:00"),
    ("dta", "%ty", 2020, 2020),
    ("dta", "%9.0g", 7, 7),
    *(("sav", name, SPSS_DAY * 86_400, "2020-07-01") for name in ("EDATE10", "MOYR8", "QYR8", "DATETIME20")),
    ("sav", "MTIME8", 36 * 3600, 1.5),
    ("sav", "MONTH3", 7, 7),
    *((suffix, *each) for suffix in ("xpt", "sas7bdat") for each in SAS_FORMATS),
]


@pytest.mark.parametrize(("suffix", "name", "stored", "value"), FORMATS)
def test_a_display_format_says_what_a_number_counts(tmp_path, suffix, name, stored, value):
    WRITERS[suffix](pd.DataFrame({"x": [np.nan, stored]}), tmp_path / f"d.{suffix}", variable_format={"x": name})
    assert read(tmp_path / f"d.{suffix}") == [None, value]


def test_a_statistical_file_names_the_extra_that_it_needs(tmp_path, monkeypatch):
    pyreadstat.write_dta(PEOPLE, tmp_path / "d.dta")
    monkeypatch.setitem(sys.modules, "pyreadstat", None)
    assert "riskdsl[stats]" in errors(gam("feature x"), tmp_path / "d.dta")[0].hint


def write_ods(path, cells):
    """A column `x` of these cells, as LibreOffice spells them, beside a column `y`."""
    text = '<table:table-cell office:value-type="string"><text:p>{}</text:p></table:table-cell>'.format
    rows = [text("x") + text("y"), *(f"<table:table-cell {cell}{text(row)}" for row, cell in enumerate(cells))]
    body = "".join(f"<table:table-row>{row}</table:table-row>" for row in rows)
    with zipfile.ZipFile(path, "w") as book:
        book.writestr("mimetype", "application/vnd.oasis.opendocument.spreadsheet")
        book.writestr("META-INF/manifest.xml", "<manifest:manifest/>")
        book.writestr("content.xml", f'<office:body><table:table table:name="s">{body}</table:table></office:body>')
    return path


def write_xls(path, fill):
    book = xlwt.Workbook()
    sheet = book.add_sheet("s")
    for row, (x, y) in enumerate([("x", "y"), (2, 0), (3, 1), (None, 2)], 1):
        sheet.write(row, 2, y)
        sheet.write(row, 1, x) if x else fill(sheet.row(row))
    book.save(path)
    return path


NUMBERS = ['office:value-type="float" office:value="2"/>', 'office:value-type="float" office:value="3"/>']


def test_an_error_cell_is_no_missing_value(tmp_path):
    error = (
        'table:formula="of:=1/0" office:value-type="string" office:string-value="" calcext:value-type="error">'
        "<text:p>#DIV/0!</text:p></table:table-cell>"
    )
    for path in (
        write_ods(tmp_path / "d.ods", [*NUMBERS, error]),
        write_xls(tmp_path / "d.xls", lambda row: row.set_cell_error(1, "#DIV/0!")),
    ):
        assert f'row 3 of {path.name} has "#DIV/0!" for `x`' in errors(gam("feature x"), path)[0].message


def with_prefixed_tags(path):
    """A copy that spells <c> as <x:c>, as the Open XML SDK does."""
    copy = path.with_stem(f"prefixed_{path.stem}")
    with zipfile.ZipFile(path) as book, zipfile.ZipFile(copy, "w") as target:
        for name in book.namelist():
            part = book.read(name)
            if name.startswith("xl/worksheets/"):
                part = re.sub(rb"<(/?)(?=\w+[ />])", rb"<\1x:", part).replace(b"xmlns=", b"xmlns:x=")
            target.writestr(name, part)
    return copy


def test_formulas_without_values_are_refused_where_they_are_used(tmp_path):
    frame = pd.DataFrame({"x": [2, 3, "=B4*2"], "y": [0, 1, 2]})
    paths = [write_ods(tmp_path / "d.ods", [*NUMBERS, 'table:formula="of:=[.B4]*2"/>'])]
    for engine in ("openpyxl", "xlsxwriter"):
        paths.append(tmp_path / f"{engine}.xlsx")
        frame.to_excel(paths[-1], index=False, engine=engine)
        paths.append(with_prefixed_tags(paths[-1]))
    for path in paths:
        assert "formulas whose values are not stored, from row 3" in errors(gam("feature x"), path)[0].message
        assert read(path, "y") == [0, 1, 2]


def test_formulas_with_values_are_read(tmp_path):
    with xlsxwriter.Workbook(tmp_path / "d.xlsx") as book:
        sheet = book.add_worksheet()
        sheet.write_row(0, 0, ["x", "y"])
        for row, (formula, value) in enumerate([("=2*2", 4), ("=1-1", 0), ('="NA"', "NA")], 1):
            sheet.write_formula(row, 0, formula, None, value)
        book.calc_on_load = False  # as a spreadsheet program saves it
    assert read(tmp_path / "d.xlsx") == read(with_prefixed_tags(tmp_path / "d.xlsx")) == [4, 0, None]


def test_a_duration_in_a_workbook_is_in_days(tmp_path):
    book = openpyxl.Workbook()
    for cell in ("x", datetime.timedelta(hours=6), datetime.timedelta(hours=36)):
        book.active.append([cell])
    book.save(tmp_path / "d.xlsx")
    assert read(tmp_path / "d.xlsx") == [0.25, 1.5]
    cells = [f'office:value-type="time" office:time-value="PT{hours}H00M00S"/>' for hours in ("06", "36")]
    assert read(write_ods(tmp_path / "d.ods", cells)) == [0.25, 1.5]
    elapsed = xlwt.easyxf(num_format_str="[h]:mm:ss")
    assert read(write_xls(tmp_path / "d.xls", lambda row: row.write(1, 1.5, elapsed))) == [2, 3, 1.5]


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ("63,1.5,0\n67,2,1\n41,3,0\n", "--columns"),
        ("63,?,m,0\n67,2,f,1\n41,3,m,0\n", "--columns"),
        ("63,Ann,2\n67,Bo,1\n41,Cy,1\n", "--columns"),
        ("age chol y\n63 233 0\n67 286 1\n", '--separator " "'),
        ('"age" "y"\n6,3 0\n6,7 1\n', '--separator " "'),
        ("age  chol  y\n 63   233  0\n 67   286  1\n", "runs of spaces"),
        ('\n0,y\n\n1,"a\nb"\n\r\n2,c\n3,d,e\n', "line 8 "),
        ("ARROW1\0\0\0\0\0\0", "not a text file"),
    ],
)
def test_a_layout_gets_a_hint_that_names_its_cause(cli, tmp_path, content, cause):
    (tmp_path / "d.csv").write_bytes(content.encode())
    assert cause in cli("init", "d.csv", "--predict", "0", status=1).stderr


def test_the_hinted_options_read_every_row(tmp_path):
    (tmp_path / "d.txt").write_text("63 0\n67 1\n")
    assert read(tmp_path / "d.txt", separator=" ", columns=("x", "y")) == [63, 67]


def test_a_sheet_without_a_header_is_refused(cli):
    pd.DataFrame([[63, 0], [67, 1], [41, 0]]).to_excel("d.xlsx", index=False, header=False)
    assert "--columns" in cli("init", "d.xlsx", "--predict", "0", status=1).stderr


@pytest.mark.parametrize(("header", "name"), [("0,1,2", "2"), ("id,2019,2020", "2020")])
def test_numbers_can_be_names(tmp_path, header, name):
    (tmp_path / "d.csv").write_text(f"{header}\n5,6,7\n")
    assert read(tmp_path / "d.csv", name) == [7]
