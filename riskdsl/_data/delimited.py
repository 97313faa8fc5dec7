"""Reads CSV and its relatives, a block at a time."""

import codecs
import csv
import io
import os
import re
import shutil
import tempfile
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from itertools import islice
from pathlib import Path
from typing import Any, NamedTuple

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv as arrow_csv

from riskdsl._data import layout
from riskdsl._data.table import Cells, to_numpy
from riskdsl._diagnostics import RiskError, counted, mistake
from riskdsl._files import removed_on_termination
from riskdsl._ir.spec import ReadOptions

_SEPARATORS = ",;\t|"
_OTHER_FORMATS = (".gz", ".bz2", ".xz", ".zst", ".zip", ".rds", ".rda", ".rdata", ".pkl")
_HEAD_CHARACTERS = 1 << 20
_BLOCK_BYTES = 4 << 20


class Head(NamedTuple):
    separator: str
    names: list[str]
    lines: int
    rows: layout.Rows = ()  # the header and the first rows below it


def read_head(path: Path, options: ReadOptions, wanted: Collection[str]) -> Head:
    try:
        with path.open(encoding=options.encoding or "utf-8", newline="") as file:
            text = file.read(_HEAD_CHARACTERS).removeprefix("\ufeff")
    except (UnicodeError, LookupError) as error:
        raise _encoding_mistake(path, options, error) from None
    if "\0" in text[:8]:
        raise _encoding_mistake(path, options, None)
    skip = options.skip or 0
    lines = list(islice(io.StringIO(text, newline=""), skip, skip + layout.HEAD_ROWS))
    readings = [_reading(lines, mark, options, wanted) for mark in options.separator or _SEPARATORS]
    _, head = max(readings, key=lambda reading: reading[0])
    if not head.names:
        raise mistake("empty-data", f"{path.name} is empty" + (" below the skipped rows" if skip else ""))
    if not options.separator and not _is_divided(lines, head, wanted):
        _refuse_spaces(path, lines, options, wanted)
    if head.rows:
        layout.refuse_data_as_header(path.name, head.rows)
    return head._replace(lines=head.lines + skip)


def _is_divided(lines: list[str], head: Head, wanted: Collection[str]) -> bool:
    """Whether the separator is really there. Decimal commas would be in every line but the first."""
    first = next((line for line in lines if line.strip()), "")
    is_named = bool(head.rows) and layout.matches(head.names, wanted) > 0
    return len(head.names) > 1 and (head.separator in first or is_named)


def _refuse_spaces(path: Path, lines: list[str], options: ReadOptions, wanted: Collection[str]) -> None:
    """A space is never taken for the separator, since names and levels hold spaces too."""
    rows = [line.strip() for line in lines if line.strip()]
    widths = [len(re.findall(r'"[^"]*"|\S+', row)) for row in rows]
    is_one_column = layout.matches(rows[:1], wanted) or len(options.columns or ()) == 1
    # R leaves the column of row names out of the header.
    are_even = len(rows) > 1 and len(set(widths[1:])) == 1 and widths[0] > 1 and widths[1] - widths[0] in (0, 1)
    if is_one_column or not are_even:
        return
    hint = f'write `data "{path.name}" (separator = " ")` or `--separator " "`'
    if any("  " in row for row in rows):
        hint = "its columns are lined up with runs of spaces, so save it with commas or tabs between them"
    raise mistake("unreadable-data", f"the cells of {path.name} seem to be separated by spaces", hint=hint)


def _reading(
    lines: list[str], separator: str, options: ReadOptions, wanted: Collection[str]
) -> tuple[tuple[int, int, int], Head]:
    """The head under one separator, and how well it reads that way."""
    reader = csv.reader((line[:100_000] for line in lines), delimiter=separator, skipinitialspace=True)
    try:
        rows, ends = zip(*((row, reader.line_num) for row in reader), strict=True)
    except (csv.Error, ValueError):
        return (-1, 0, 0), Head(separator, [], 0)
    if options.columns:
        head = Head(separator, list(options.columns), 0)
    elif (index := layout.header_index(rows, wanted)) is None:
        return (-1, 0, 0), Head(separator, [], 0)
    else:
        head = Head(separator, rows[index], ends[index + layout.further_header_rows(rows[index + 1 :])], rows[index:])
    width = len(head.names)
    agreeing = sum(len(row) == width for row in rows) * (width > 1)
    return (layout.matches(head.names, wanted), agreeing, width), head


@contextmanager
def _in_utf8(path: Path, encoding: str | None) -> Iterator[Path]:
    """The file, or a copy of it, that Arrow can read without Python's help.

    Arrow reads ahead on a thread of its own, also after an error. If that thread calls a Python file or codec while
    Python exits, the process aborts or hangs.
    """
    if codecs.lookup(encoding or "utf-8").name in ("utf-8", "utf-8-sig"):
        yield path
        return
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as folder:
        copy = Path(folder, "table")
        with removed_on_termination(copy):
            with path.open(encoding=encoding, newline="") as text, copy.open("w", encoding="utf-8", newline="") as file:
                shutil.copyfileobj(text, file)
            yield copy


def read_blocks(path: Path, options: ReadOptions, head: Head) -> Iterator[list[Cells]]:
    width = len(head.names)
    ragged: list[Any] = []

    def on_ragged(row: Any) -> str:
        if not row.text.strip(head.separator + " \t\xa0"):
            return "skip"
        ragged.append(row)
        return "error"

    names = [str(index) for index in range(width)]
    try:
        with _in_utf8(path, options.encoding) as utf8:
            for batch in arrow_csv.open_csv(
                pa.OSFile(os.fsencode(utf8)),
                arrow_csv.ReadOptions(
                    use_threads=False, block_size=_BLOCK_BYTES, skip_rows=head.lines, column_names=names
                ),
                arrow_csv.ParseOptions(
                    delimiter=head.separator, newlines_in_values=True, invalid_row_handler=on_ragged
                ),
                arrow_csv.ConvertOptions(column_types=dict.fromkeys(names, pa.dictionary(pa.int32(), pa.string()))),
            ):
                block = [Cells.of(column) for column in batch.columns]
                _refuse_open_quotes(path, block, head)
                yield block
    except UnicodeError as error:
        raise _encoding_mistake(path, options, error) from None
    except pa.ArrowInvalid as error:
        if ragged:
            raise _ragged_mistake(path, options, ragged[0], head) from None
        if "UTF8" in str(error):
            raise _encoding_mistake(path, options, error) from None
        if "Empty CSV" not in str(error) and "Could not skip" not in str(error):
            hint = "look for a quote that is never closed"
            raise mistake("unreadable-data", f"{path.name} cannot be read: {error}", hint=hint) from None


def _refuse_open_quotes(path: Path, block: list[Cells], head: Head) -> None:
    """A stray quote in the last column swallows the rows below it, and the row still has its width."""
    raw, separator = block[-1].distinct.raw, f"\\x{ord(head.separator):02x}"
    whole_row = rf"[\r\n]([^\r\n{separator}]*{separator}){{{min(len(block) - 1, 500)}}}"
    swallowed = to_numpy(pc.match_substring_regex(raw, whole_row))
    if swallowed.any():
        start = raw[int(swallowed.argmax())].as_py().splitlines()[0][:40]
        message = f'{path.name} has a quote that is never closed, at `"{start}`'
        raise mistake("ragged-row", message, hint="close or remove the quote")


def _line_number(path: Path, options: ReadOptions, row: Any, head: Head) -> int:
    """Arrow counts rows, so its number falls short by the blank lines and the line breaks inside cells."""
    start = re.split(r"[\r\n]", row.text)[0]
    with path.open(encoding=options.encoding or "utf-8", errors="replace") as file:
        lines = islice(enumerate(file, 1), max(head.lines, row.number - 1), None)
        return next((number for number, line in lines if line.rstrip("\n") == start), int(row.number))


def _ragged_mistake(path: Path, options: ReadOptions, row: Any, head: Head) -> RiskError:
    line, cells = _line_number(path, options, row, head), counted(row.actual_columns, "cell")
    message = f"line {line:,} of {path.name} has {cells}, but the header has {row.expected_columns}"
    if row.actual_columns > row.expected_columns:
        cure = f"put quotes around any cell that holds a `{head.separator}`, or name every column in the header"
    else:
        cure = "complete the line, or remove it if it is no data"
    return mistake("ragged-row", f"{message}: `{row.text.splitlines()[0][:60]}`", hint=cure)


def _encoding_mistake(path: Path, options: ReadOptions, error: Exception | None) -> RiskError:
    with path.open("rb") as file:
        is_binary = b"\0\0\0\0" in file.read(_HEAD_CHARACTERS)  # more zeros than any text has, even in UTF-16
    if is_binary or path.suffix.lower() in _OTHER_FORMATS:
        hint = "tables are read from CSV, Parquet, Excel, .ods, Stata, SAS and SPSS files, each under its usual suffix"
        return mistake("unreadable-data", f"{path.name} is not a text file", hint=f"{hint}; unpack or convert it")
    place = ""
    if isinstance(error, UnicodeDecodeError):
        place = f", near `{error.object[max(0, error.start - 20) : error.end + 10].decode('ascii', 'replace')}`"
    return mistake(
        "encoding",
        f"{path.name} is not {options.encoding or 'UTF-8'} text{' '.join(place.split())}",
        hint=f'save it as UTF-8, or state its encoding: `data "{path.name}" (encoding = "windows-1252")` or '
        '`--encoding windows-1252`; Excel\'s "Unicode Text" is "utf-16"',
    )
