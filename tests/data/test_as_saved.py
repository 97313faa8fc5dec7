"""Tables as people save them give the clean table's results. The data are simulated."""

from functools import cache

import numpy as np
import openpyxl
import pandas as pd
import pyarrow as pa
import pytest
from exported import assert_as_predicted, database, python_rows
from pyarrow import parquet
from support import errors, points

import riskdsl

CARD = """risk score s
predict died
feature income, crp: thresholds(max = 3)
feature ward
feature stay = left - came: thresholds(10)
use income, crp, ward, stay
use at most 5 terms
solve search(gap = 1)
"""


@cache
def clean():
    random, rows = np.random.default_rng(0), 300
    came = pd.Timestamp("2020-01-01") + pd.to_timedelta(random.integers(0, 700, rows), "D")
    frame = pd.DataFrame(
        {
            "ward": np.sort(random.choice(["north", "south"], rows)),
            "income": random.integers(800, 9000, rows),
            "crp": random.lognormal(0, 1, rows).round(2),
            "came": came,
            "left": came + pd.to_timedelta(stay := random.integers(1, 20, rows), "D"),
        }
    )
    linear = np.log(frame.crp) - frame.income / 2500 + (frame.ward == "north") + stay / 8
    return frame.assign(died=1 * (random.logistic(size=rows) < linear))


@cache
def clean_fit():
    return riskdsl.compile(CARD, clean()).fit(threads=1)


def assert_as_clean(data, text=CARD):
    """In training and in prediction, by either fit."""
    fit, scores = riskdsl.compile(text, data).fit(threads=1), clean_fit().predict(clean()).score.tolist()
    assert points(fit) == points(clean_fit())
    assert list(fit.predict(data)["score"]) == list(fit.predict(clean()).score) == scores
    return fit


def saved(frame, folder, **options):
    frame.to_csv(path := folder / "table.csv", index=False, **options)
    return path


def continental(frame):
    return frame.assign(income=frame.income.map("{:,}".format).str.replace(",", "."))


def assert_exports_agree(fit, columns, engines=("sqlite", "duckdb")):
    assert_as_predicted(fit, columns, python_rows(fit.export("python"), columns))
    for engine in engines:
        with database(engine) as opened:
            assert_as_predicted(fit, columns, opened.run(fit.export("sql", dialect=engine, keep=["id"]), columns))


@pytest.mark.parametrize("separator", [";", "\t"])
def test_trainings_marks_settle_a_later_file_even_of_one_row(tmp_path, separator):
    fit = assert_as_clean(saved(continental(clean()), tmp_path, sep=separator, decimal=","))
    one = clean()[clean().income.between(1000, 2000)][:1]
    said = fit.predict(saved(continental(one), tmp_path, sep=separator, decimal=","))
    assert said["score"][0] == fit.predict(one).score.iloc[0]
    assert_exports_agree(fit, continental(one).astype(str).to_dict("list"), ())


def test_a_file_that_contradicts_trainings_marks_is_refused(tmp_path):
    fit = riskdsl.compile(CARD, saved(continental(clean()), tmp_path, sep=";", decimal=",")).fit()
    later = saved(clean()[:2].assign(income=[1.538, 0.25]), tmp_path)
    with pytest.raises(riskdsl.RiskError, match="decimal"):
        fit.predict(later)


@pytest.mark.parametrize("separator", [";", "\t"])
def test_a_point_that_may_be_a_thousand_is_refused(tmp_path, separator):
    path = saved(continental(clean())[["income", "died"]], tmp_path, sep=separator)
    with pytest.raises(riskdsl.RiskError, match="a decimal point or a thousands separator"):
        riskdsl.init(path, "died")


@pytest.mark.parametrize(
    "spelling", ["%d/%m/%Y", "%m/%d/%Y", "%d.%m.%Y %H:%M", "%d%b%Y", "%Y-%m-%dT%H:%MZ", "%b %d, %Y %I:%M %p"]
)
def test_a_column_of_dates_is_read_by_the_one_spelling_that_fits(tmp_path, spelling):
    fit = assert_as_clean(saved(clean(), tmp_path, date_format=spelling))
    early = clean()[(clean().came.dt.day < 10) & (clean().left.dt.day <= 12)][:1]
    cells = pd.read_csv(saved(early, tmp_path, date_format=spelling), dtype=str).to_dict("list")
    assert fit.predict(cells)["score"][0] == fit.predict(early).score.iloc[0]
    assert_exports_agree(fit, cells, ["sqlite"] * spelling.endswith("Z"))


def test_dates_that_fit_two_spellings_need_one_stated(tmp_path):
    table = {"came": ["01/02/2020", "03/04/2020"], "left": ["05/02/2020", "03/05/2020"], "y": [0, 1]}
    path, text = saved(pd.DataFrame(table), tmp_path), "risk score s\npredict y\nfeature d = left - came: number\n"
    assert 'dates = "%d/%m/%Y"' in errors(text + "points 1", path)[0].hint
    fit = riskdsl.compile(f'{text}points 1\ndata "{path}" (dates = "%d/%m/%Y")').fit()
    assert fit.predict(table)["score"].tolist() == [4, 30]


@pytest.mark.parametrize("code", ["1900-01-01", "9999-12-31"])
def test_a_missing_date_is_missing_in_a_column_of_timestamps(tmp_path, code):
    frame = clean().astype({"left": "datetime64[us]"})
    frame.loc[:1, "left"] = [pd.Timestamp(code), pd.Timestamp(f"{code} 23:59:59")]
    # PyArrow 22 writes a time before 1970 wrongly as INT96.
    parquet.write_table(pa.table(frame), tmp_path / "old.parquet", use_deprecated_int96_timestamps=code > "1970")
    fit = riskdsl.compile(f'{CARD}missing "{code}" for left', clean()).fit()
    for data in (frame, tmp_path / "old.parquet"):
        assert list(fit.predict(data)["notes"][:3]) == ["stay is missing"] * 2 + [""]
    assert_exports_agree(fit, frame[:3].astype(str).to_dict("list"))
    assert ", 126)" in fit.export("sql", dialect="tsql")


def test_merged_cells_hold_for_all_their_rows_and_columns(tmp_path):
    book, frame = openpyxl.Workbook(), clean()
    sheet, northern = book.active, (frame.ward == "north").sum()
    for row in (["Our cohort"], ["ward", "Measured", None, "Stay", None, "died"], [None, *frame.columns[1:-1]]):
        sheet.append(row)
    for row in frame.itertuples(index=False):
        sheet.append(row)
    for cells in ("A1:F1", "A2:A3", "B2:C2", "D2:E2", "F2:F3", f"A4:A{3 + northern}", f"A{4 + northern}:A303"):
        sheet.merge_cells(cells)
    book.save(path := tmp_path / "merged.xlsx")
    assert_as_clean(path)
    assert "Left out came" in riskdsl.init(path, "died")


@pytest.mark.parametrize(
    "rows",
    [["-,EUR,mg/L,,,"], ["Which ward?,Your income,CRP,From,To,Died?", ",".join(['"{""ImportId"":""Q""}"'] * 6)]],
)
def test_further_header_rows_are_no_cases(tmp_path, rows):
    header, *cases = saved(clean(), tmp_path).read_text().splitlines()
    (path := tmp_path / "table.csv").write_text("\n".join([header, *rows, *cases]))
    assert_as_clean(path)


def test_a_level_is_known_in_any_letter_case_and_without_its_zeros():
    mixed = clean().assign(ward=clean().ward.mask(clean().index % 9 == 0, clean().ward.str.upper()))
    fit = assert_as_clean(mixed)
    assert_exports_agree(fit, mixed[:10].astype(str).to_dict("list"))
    coded = {"zip": ["01", "02", "Öl"] * 20, "y": [0, 1, 1, 0, 0, 1] * 10}
    fit = riskdsl.compile('risk score s\npredict y\nfeature zip: ordered("01", "02", "Öl")\npoints 1', coded).fit()
    new = {"zip": ["1", "2.0", "ÖL", "öl", "02"]}
    assert fit.predict(new)["score"].tolist() == [0, 1, 2, 2, 1]
    assert_exports_agree(fit, new)


def test_levels_that_the_model_lists_stay_apart():
    table = {"gene": ["AA", "Aa", "aa"] * 10, "y": [0, 1, 1, 0, 0, 1] * 5}
    fit = riskdsl.compile('risk score s\npredict y\nfeature gene: ordered("AA", "Aa", "aa")\npoints 1', table).fit()
    assert fit.predict(table)["score"][:3].tolist() == [0, 1, 2]


def bounded():
    frame = clean()
    crp, income = frame.crp.astype(str), frame.income.astype(str)
    return frame.assign(crp=crp.mask(frame.crp < 0.2, "<0.2"), income=income.mask(frame.income > 8499, "> 8499"))


def test_a_bound_lies_just_beyond_itself(tmp_path):
    text = CARD.replace("income, crp: thresholds(max = 3)", "income: thresholds(4000, 8500)\nfeature crp: bins(0.2, 1)")
    text = text.replace("5 terms", "7 terms")
    fit, truth = (riskdsl.compile(text, each).fit(threads=1) for each in (bounded(), clean()))
    assert fit.predict(bounded()).score.tolist() == truth.predict(clean()).score.tolist()
    assert_exports_agree(fit, bounded()[:60].astype(str).to_dict("list"))
    assert "Left out crp" not in riskdsl.init(saved(bounded(), tmp_path), "died")


def test_the_fits_own_cuts_keep_clear_of_bounds():
    frame = bounded().assign(crp=lambda each: each.crp.mask(each.index < 5, "<0.7"))
    offered = riskdsl.compile("risk score s\npredict died\nfeature crp\nuse at most 2 terms", frame).terms
    assert min(float(each.split()[-1]) for each in offered) >= 0.7


@pytest.mark.parametrize("kind", ["number", "thresholds(0.1)"])
def test_a_bound_is_refused_where_its_exact_value_matters(kind):
    text = f"risk score s\npredict died\nfeature crp: {kind}\npoints 1"
    assert "its exact value matters" in errors(text, bounded())[0].message
    with pytest.raises(riskdsl.RiskError, match="its exact value matters"):
        riskdsl.compile(text, clean()).fit().predict(bounded())


def test_init_leaves_out_identifiers_and_clusters_by_one_that_repeats(tmp_path):
    people = clean().assign(serial=np.arange(300) ** 2, hospitalid=np.arange(300) % 7 + 100, lipid=clean().income // 9)
    text = riskdsl.init(saved(people, tmp_path), "died")
    assert ["Left out " + name in text for name in ("serial", "hospitalid", "lipid")] == [True, True, False]
    assert "cluster" not in text
    stacked = pd.concat([clean().assign(**{".imp": copy, ".id": range(300)}) for copy in (1, 2, 3)])
    assert "\ncluster `.id`\n" in riskdsl.init(saved(stacked, tmp_path), "died")


def test_init_leaves_out_a_level_that_every_event_has(tmp_path):
    frame = clean().assign(state=np.where(clean().died | (clean().index % 2), "Dead", "Alive"))
    assert "Left out state" in riskdsl.init(saved(frame, tmp_path), "died")


def test_inits_comments_count_the_rows_that_are_fitted(tmp_path):
    frame = clean().astype({"died": float})
    frame.loc[:199, ["died", "crp"]] = np.nan
    assert "crp" not in riskdsl.init(saved(frame, tmp_path), "died")
