"""Reads a sheet of a workbook."""

import io
import re
import zipfile
import zlib
from collections.abc import Collection
from pathlib import Path

import pyarrow as pa
from python_calamine import CalamineError, CalamineWorkbook

from riskdsl._data import layout
from riskdsl._data.table import Cells
from riskdsl._diagnostics import did_you_mean, listing, mistake
from riskdsl._ir.expr import spell, spell_number
from riskdsl._ir.spec import ReadOptions


def read_sheet(path: Path, options: ReadOptions, wanted: Collection[str]) -> tuple[list[str], list[Cells]]:
    try:
        book = CalamineWorkbook.from_filelike(_with_errors_as_text(path))
        if options.sheet is not None and options.sheet not in book.sheet_names:
            hint = did_you_mean(options.sheet, book.sheet_names)
            raise mistake("unreadable-data", f"{path.name} has no sheet {spell(options.sheet)}", hint=hint)
        sheets = {
            name: [
                [_text(cell, options) for cell in row]
                for row in book.get_sheet_by_name(name).to_python(skip_empty_area=False)[options.skip or 0 :]
            ]
            for name in ([options.sheet] if options.sheet is not None else book.sheet_names)
        }
    except (CalamineError, zipfile.BadZipFile, zlib.error) as error:
        raise mistake("unreadable-data", f"{path.name} is not a workbook that can be read: {error}") from None
    rows = _only_table(path, sheets, wanted)
    if options.columns:
        names = list(options.columns)
        if len(names) != len(rows[0]):
            raise mistake("ragged-row", f"`columns` lists {len(names)}, but {path.name} has {len(rows[0])}")
    else:
        header = layout.header_index(rows[: layout.HEAD_ROWS], wanted) or 0
        names, rows = rows[header], rows[header + 1 :]
    return names, [Cells.of(pa.array([row[index] for row in rows], pa.string())) for index in range(len(names))]


def _with_errors_as_text(path: Path) -> io.BytesIO:
    """Calamine reads a cell such as #DIV/0! as empty, which would pass for a missing value."""
    if not zipfile.is_zipfile(path):
        return io.BytesIO(path.read_bytes())
    copy = io.BytesIO()
    with zipfile.ZipFile(path) as book, zipfile.ZipFile(copy, "w") as target:
        for name in book.namelist():
            target.writestr(name, re.sub(rb'( t=")e("[^<>]*>)', rb"\1str\2", book.read(name)))
    copy.seek(0)
    return copy


def _only_table(path: Path, sheets: dict[str, list[list[str]]], wanted: Collection[str]) -> list[list[str]]:
    fit = {
        name: max(layout.matches(row, wanted) for row in rows[: layout.HEAD_ROWS])
        for name, rows in sheets.items()
        if any(map(any, rows))
    }
    best = [name for name, count in fit.items() if count == max(fit.values())]
    if not best:
        raise mistake("empty-data", f"{path.name} is empty")
    if len(best) > 1:
        hint = f'choose one: `data "{path.name}" (sheet = {spell(best[0])})` or `--sheet`'
        message = f"{path.name} has several sheets that could be the data: {listing(map(spell, best))}"
        raise mistake("unreadable-data", message, hint=hint)
    return sheets[best[0]]


def _text(cell: object, options: ReadOptions) -> str:
    # A number is spelled the way the options describe the sheet's numbers that are stored as text.
    return spell_number(cell).replace(".", options.decimal or ".") if isinstance(cell, float) else str(cell)
