"""`predict`'s columns for a table, and their CSV."""

import re
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from typing import Any, NamedTuple

import msgspec
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from riskdsl._analysis.reasons import ranked_reasons, reason_columns
from riskdsl._data.table import Table, from_numpy, to_numpy
from riskdsl._diagnostics import Findings, counted, listing, mistake
from riskdsl._ir.arrays import Array
from riskdsl._ir.model import Model
from riskdsl._scoring import predict
from riskdsl._scoring.amounts import RangeCheck, exposures
from riskdsl._scoring.evaluate import TableRows

# A spreadsheet would run a cell that starts so, unless it is a number.
_FORMULA = r"^\s*[=+\-@]"
_SIGNED_NUMBER = r"^\s*[+-]?[0-9]*[.,]?[0-9]+([eE][+-]?[0-9]+)?\s*$"


class Texts(NamedTuple):
    """A column as each row's index into an Arrow array of distinct cells."""

    codes: Array
    distinct: Any

    def decoded(self) -> Array:
        return np.array(self.distinct.to_pylist(), dtype=object)[self.codes]


Columns = dict[str, Array | Texts]


def predictions(
    model: Model, pieces: Iterable[Table], keep: Sequence[str], reasons: int, findings: Findings
) -> Iterator[Columns]:
    """After the last piece, `findings` has what is to be said of them all."""
    noted, ranges = Counter[str](), RangeCheck(model)
    for table in pieces:
        rows = TableRows(table, model.columns)
        rows.require(model.needed_columns)
        columns = _columns(model, rows, keep, reasons)
        noted.update(_noted_rows(columns))
        ranges.add(rows)
        yield columns
    ranges.warn(findings)
    if noted:
        singly = Counter[str]()
        for text, count in noted.items():
            singly.update(dict.fromkeys(text.split("; "), count))
        kinds = listing((f"{text} ({count:,})" for text, count in singly.most_common()), 4)
        hint = "a level must be spelled as in training, but for its letter case"
        message = f"notes on {counted(noted.total(), 'row')}: {kinds}"
        findings.warn("noted-rows", message, hint=hint if "unseen level" in kinds else None)


def _columns(model: Model, rows: TableRows, keep: Sequence[str], reasons: int) -> Columns:
    table = rows.table
    score = predict.scores(model, rows)
    columns: Columns = dict(predict.outputs(model, score, exposures(model, rows)))
    if model.bands:
        columns["band"] = Texts(predict.band_of(model, score), pa.array([*(band.name for band in model.bands), None]))
    if reasons:
        places, labels, lost = ranked_reasons(model, rows, reasons)
        found = [*(Texts(codes, pa.array(labels)) for codes in places), *lost]
        columns |= dict(zip(reason_columns(reasons), found, strict=True))
    codes, texts = predict.notes(model, rows)
    columns["notes"] = Texts(codes, pa.array(texts, pa.string()))
    for name in keep:
        if name in columns:
            raise mistake(
                "bad-value",
                f"`{name}` cannot be kept, since the output has its own",
                hint="rename it in the file",
            )
    return {name: Texts(table.cells(name).codes, table.cells(name).distinct.raw) for name in keep} | columns


def _noted_rows(columns: Columns) -> dict[str, int]:
    """How many rows have each note."""
    notes = columns["notes"]
    assert isinstance(notes, Texts)
    counts = zip(notes.distinct.to_pylist(), np.bincount(notes.codes).tolist(), strict=False)
    return {text: count for text, count in counts if text and count}


def _csv_cells(distinct: Any) -> Any:
    if not pa.types.is_string(distinct.type):
        return pa.array(
            [re.sub(r"^nan$|\.0$", "", repr(number)) for number in to_numpy(distinct).tolist()], pa.string()
        )
    runs = pc.and_not(pc.match_substring_regex(distinct, _FORMULA), pc.match_substring_regex(distinct, _SIGNED_NUMBER))
    texts = pc.if_else(runs, pc.binary_join_element_wise("'", distinct, ""), distinct)
    quoted = pc.binary_join_element_wise('"', pc.replace_substring(texts, '"', '""'), '"', "")
    return pc.if_else(pc.match_substring_regex(texts, '[",;\t\r\n]'), quoted, texts)


def _number_cells(column: Array) -> Any:
    numbers = from_numpy(column + 0)
    return (pc.if_else(pc.is_nan(numbers), None, numbers) if np.isnan(column).any() else numbers).cast(pa.string())


def decoded(columns: Columns) -> dict[str, Array]:
    return {name: column.decoded() if isinstance(column, Texts) else column for name, column in columns.items()}


def as_json(pieces: Iterable[Columns]) -> Iterator[bytes]:
    """A list with an object for each row."""
    lead = b"[\n"
    for columns in pieces:
        for row in zip(*(column.tolist() for column in decoded(columns).values()), strict=True):
            yield lead + msgspec.json.encode(dict(zip(columns, row, strict=True)))
            lead = b",\n"
    yield b"[]\n" if lead == b"[\n" else b"\n]\n"


def as_csv(pieces: Iterable[Columns]) -> Iterator[bytes]:
    for count, columns in enumerate(pieces):
        if not count:
            yield (",".join(_csv_cells(pa.array(list(columns))).to_pylist()) + "\n").encode()
        yield _csv_rows(columns)


def _csv_rows(columns: Columns) -> bytes:
    cells = [
        _csv_cells(column.distinct).take(from_numpy(column.codes))
        if isinstance(column, Texts)
        else _number_cells(column)
        for column in columns.values()
    ]
    lines = pc.binary_join_element_wise(pc.binary_join_element_wise(*cells, ",", null_handling="replace"), "", "\n")
    return bytes(lines.buffers()[2][: pc.sum(pc.binary_length(lines)).as_py()]) if len(lines) else b""
