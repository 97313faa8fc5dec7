"""Files and data frames as tables. Files are opened as files, so a path is never a pattern or a URL."""

import hashlib
import os
from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from datetime import timedelta
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa

from riskdsl._data import delimited, layout, statistical
from riskdsl._data.arrow import DAY
from riskdsl._data.table import Cells, Table
from riskdsl._diagnostics import did_you_mean, mistake
from riskdsl._ir.spec import ReadOptions

_WORKBOOKS = (".xlsx", ".xlsm", ".xls", ".ods")
_PARQUET = (".parquet", ".pq")
_TOTALS = ("total", "totals", "grand total", "sum")


def read_table(data: object, options: ReadOptions, wanted: Collection[str] = ()) -> Table:
    """The whole table. `wanted` are columns that the header is known by."""
    if isinstance(data, Table):
        return data
    parts = list(stream_table(data, options, wanted))
    columns = {name: Cells.joined([part.columns[name] for part in parts]) for name in parts[0].columns}
    table = replace(
        parts[0],
        size=sum(part.size for part in parts),
        columns=columns,
        ambiguous=frozenset().union(*(part.ambiguous for part in parts)),
    )
    if not isinstance(data, str | os.PathLike):
        return table
    _refuse_totals(table)
    return replace(table, file_sha256=file_sha256(Path(data)))


def stream_table(data: object, options: ReadOptions, wanted: Collection[str] = ()) -> Iterator[Table]:
    """The table in one or more pieces, in order."""
    if isinstance(data, Table):
        yield data
    elif isinstance(data, str | os.PathLike):
        path = Path(data)
        try:
            yield from _file_pieces(path, options, wanted)
        except FileNotFoundError:
            neighbours = [file.name for file in path.parent.iterdir()] if path.parent.is_dir() else []
            hint = did_you_mean(path.name, [neighbour for neighbour in neighbours if neighbour.endswith(path.suffix)])
            raise mistake("no-file", f"there is no file {path}", hint=hint) from None
        except (OSError, ValueError) as error:
            reason = getattr(error, "strerror", None) or error
            raise mistake("unreadable-data", f"{path} cannot be read: {reason}") from None
    else:
        named = _frame_columns(data)
        sizes = {len(cells.codes) for _, cells in named}
        if len(sizes) > 1:
            raise mistake("ragged-row", "the data's columns differ in length")
        table = Table.of("the data", max(sizes, default=0), named, options=options)
        layout.refuse_repeated_header(table)
        yield table


def file_sha256(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def _file_pieces(path: Path, options: ReadOptions, wanted: Collection[str]) -> Iterator[Table]:
    if path.exists() and not path.is_file():
        raise mistake("unreadable-data", f"{path} is a folder or a stream, not a file")
    suffix, separator = path.suffix.lower(), None
    blocks: Iterator[list[Cells]]
    if suffix in _PARQUET:
        names, blocks = _parquet(path)
    elif suffix in statistical.FORMATS:
        names, block = statistical.read_dataset(path, options)
        blocks = iter([block])
    elif suffix in _WORKBOOKS:
        from riskdsl._data.workbook import read_sheet

        names, block = read_sheet(path, options, wanted)
        blocks, separator = iter([block]), ""
    else:
        head = delimited.read_head(path, options, wanted)
        names, blocks, separator = head.names, delimited.read_blocks(path, options, head), head.separator
    rows, any_block = 0, False
    for block in blocks:
        is_laid_out = suffix not in (*_PARQUET, *statistical.FORMATS)
        cells = layout.without_repeated_header(names, _without_empty_rows(block)) if is_laid_out else block
        size, named = len(cells[0].codes), zip(names, cells, strict=True)
        table = Table.of(path.name, size, named, options=options, rows_before=rows, separator=separator)
        layout.refuse_repeated_header(table)
        yield table
        rows, any_block = rows + size, True
    if not any_block:
        yield Table.of(path.name, 0, [(name, Cells.of(pa.array([], pa.string()))) for name in names])


def _parquet(path: Path) -> tuple[list[str], Iterator[list[Cells]]]:
    from pyarrow import parquet

    with pa.OSFile(str(path)) as file:
        names = parquet.ParquetFile(file).schema_arrow.names

    def blocks() -> Iterator[list[Cells]]:
        with pa.OSFile(str(path)) as file:
            # In nanoseconds, the old INT96 timestamps would wrap round outside 1677 to 2262.
            for batch in parquet.ParquetFile(file, coerce_int96_timestamp_unit="us").iter_batches(1 << 17):
                yield [Cells.of(column) for column in batch.columns]

    return names, blocks()


def _without_empty_rows(block: list[Cells]) -> list[Cells]:
    empty = np.ones(len(block[0].codes), dtype=np.bool_)
    for cells in block:
        empty &= cells.distinct.blank[cells.codes]
        if not empty.any():
            return block
    return [cells.take(~empty) for cells in block]


def _refuse_totals(table: Table) -> None:
    """A spreadsheet's row of totals would be fitted as one more case."""
    for cells in list(table.columns.values())[:1] if table.size > 1 else ():
        last = cells.codes[-1]
        text = str(cells.distinct.raw[int(last)].as_py()).strip(" :")
        if text.casefold() in _TOTALS and (cells.codes == last).sum() == 1:
            message = f"the last row of {table.label} starts with `{text}`, and looks like a row of totals"
            raise mistake("bad-cell", message, hint="remove that row from the file")


def _frame_columns(frame: Any) -> list[tuple[object, Cells]]:
    if isinstance(frame, Sequence) and all(isinstance(row, Mapping) for row in frame):
        names = dict.fromkeys(name for row in frame for name in row)
        frame = {name: [row.get(name) for row in frame] for name in names}
    # pandas is read column by column, since Arrow refuses its repeated names and mixed columns.
    if isinstance(frame, Mapping) or (hasattr(frame, "iloc") and hasattr(frame, "columns")):
        return [(name, _cells(values)) for name, values in frame.items()]
    # So is Polars, since one column of a type that Arrow lacks would stop the whole frame.
    if hasattr(frame, "iter_columns"):
        return [(series.name, _polars_cells(series)) for series in frame.iter_columns()]
    if hasattr(frame, "dtype") or not hasattr(frame, "__arrow_c_stream__"):
        hint = "pass a path, a pandas, Polars or Arrow table, a dict of columns or a list of dicts"
        raise mistake("unreadable-data", f"a {type(frame).__name__} has no named columns", hint=hint)
    table = pa.table(frame)
    return [(name, Cells.of(array)) for name, array in zip(table.column_names, table.columns, strict=True)]


def _polars_cells(series: Any) -> Cells:
    if str(series.dtype) == "Object":  # Arrow would get their addresses
        return _cells(series.to_list())
    try:
        return Cells.of(pa.chunked_array(series.cast(str) if str(series.dtype).endswith("Int128") else series))
    except pa.ArrowException:
        return Cells.unreadable(len(series), f"values of the type {series.dtype}")


def _cells(values: Any) -> Cells:
    if isinstance(values, pa.Array | pa.ChunkedArray):
        return Cells.of(values)
    if isinstance(values, str) or not hasattr(values, "__len__"):
        values = [values]
    with suppress(pa.ArrowException, OverflowError, TypeError, ValueError):
        array = pa.array(values, from_pandas=True)
        # Arrow takes pandas' periods and intervals apart, and takes a number among durations for microseconds.
        is_loose = pa.types.is_duration(array.type) and str(getattr(values, "dtype", "object")) == "object"
        if not is_loose and "extension<pandas." not in str(array.type):
            return Cells.of(array)
    if hasattr(values, "cat"):  # beside a missing value, (0, 5] would come out as (0.0, 5.0]
        values = values.cat.rename_categories(_text)
    return Cells.of(pa.array([_text(value) for value in values], pa.string()))


def _text(cell: object) -> str:
    """A cell of a column that has no one Arrow type."""
    if str(cell) in ("None", "<NA>", "NaT"):
        return ""
    if isinstance(cell, np.timedelta64):
        cell = cell.astype("timedelta64[us]").item()
    return repr(cell / DAY) if isinstance(cell, timedelta) else str(cell)
