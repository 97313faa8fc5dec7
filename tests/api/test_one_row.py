"""A row alone, by the quick way, is what it is in a table. All data is simulated."""

import pickle
import subprocess
import sys

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from exported import fitted, table
from support import ROOT

import riskdsl

AS_TABLES = {
    "records": lambda frame: frame.to_dict("records"),
    "columns": lambda frame: frame.to_dict("list"),
    "pandas": lambda frame: frame,
    "singles": lambda frame: frame.astype({'it\'s "x"': "float32"}),
    "polars": pl.from_pandas,
    "arrow": lambda frame: pa.table(frame.reset_index(drop=True)),
}


@pytest.mark.quick_every(5)
@pytest.mark.parametrize("kind", AS_TABLES)
@pytest.mark.parametrize("name", ["score", "rule", "scorecard", "survival"])
def test_a_row_alone_equals_the_row_in_a_table(name, kind):
    fit, frame, given = fitted(name), table(5, 40, unseen=True), AS_TABLES[kind]
    together = fit.predict(given(frame), reasons=3)
    for row in range(len(frame)):
        alone = fit.predict(given(frame[row : row + 1]), reasons=3)
        assert type(alone) is type(together)
        found, expected = (
            pa.table(dict(part) if kind in ("records", "columns") else part) for part in (alone, together)
        )
        for column in (column for column in expected.column_names if not column.startswith("__")):
            wanted = expected[column][row].as_py()
            assert found[column].type == expected[column].type
            assert found[column][0].as_py() == (
                pytest.approx(wanted, rel=1e-14) if isinstance(wanted, float) else wanted
            )


def test_a_plain_row_reads_no_table_and_a_bad_one_gets_the_usual_message(monkeypatch):
    fit, (row,) = fitted("scorecard"), table(1, 1).to_dict("records")
    with pytest.raises(riskdsl.RiskError, match="row 1"):
        fit.predict([row | {"z": np.inf}])
    monkeypatch.setattr("riskdsl._api.fit.stream_table", None)
    assert fit.predict([row])["score"] == pickle.loads(pickle.dumps(fit)).predict(pd.DataFrame([row])).score.to_numpy()


@pytest.mark.slow
def test_the_type_checker_catches_wrong_keywords_and_formats(tmp_path):
    lines = [
        "import riskdsl; fit = riskdsl.load('a.json')",
        "fit.predict('a.csv', reason=2)",
        "fit.export('sqll')",
        "wrong: str = fit.predict('a.csv')",
        "fit.predict([{'a': 1}], reasons=2, separator=';')['risk'].mean(); fit.export('sql', plain=True)",
        "import polars; frame: polars.DataFrame = fit.predict(polars.DataFrame())",
    ]
    (tmp_path / "tool.py").write_text("\n".join(lines))
    command = [sys.executable, "-m", "mypy", "--cache-dir", tmp_path / "cache", tmp_path / "tool.py"]
    said = subprocess.run(command, cwd=ROOT, capture_output=True, text=True).stdout
    assert {line.split(":")[1] for line in said.splitlines() if ": error:" in line} == {"2", "3", "4"}
