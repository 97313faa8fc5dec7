"""Reads a sheet of a workbook."""

import io
import re
import zipfile
import zlib
from collections.abc import Collection
from dataclasses import replace
from datetime import timedelta
from pathlib import Path

import pyarrow as pa
from python_calamine import CalamineError, CalamineWorkbook, CellError

from riskdsl._data import layout
from riskdsl._data.arrow import DAY
from riskdsl._data.lost_cells import UNCALCULATED, with_lost_cells_as_text
from riskdsl._data.merged_cells import Merge, fill_merged, merged_header, ods_merges
from riskdsl._data.table import Cells, Flaw
from riskdsl._diagnostics import did_you_mean, listing, mistake
from riskdsl._ir.expr import spell, spell_number
from riskdsl._ir.spec import ReadOptions


def read_sheet(path: Path, options: ReadOptions, wanted: Collection[str]) -> tuple[list[str], list[Cells]]:
    content, is_archive = path.read_bytes(), zipfile.is_zipfile(path)
    try:
        book = CalamineWorkbook.from_filelike(with_lost_cells_as_text(content) if is_archive else io.BytesIO(content))
        if options.sheet is not None and options.sheet not in book.sheet_names:
            hint = did_you_mean(options.sheet, book.sheet_names)
            raise mistake("unreadable-data", f"{path.name} has no sheet {spell(options.sheet)}", hint=hint)
        sheets, in_ods = {}, ods_merges(content)
        merged = in_ods or {}
        for name in [options.sheet] if options.sheet is not None else book.sheet_names:
            stored = book.get_sheet_by_name(name, load_merged_cells=in_ods is None)
            cells = stored.to_python(skip_empty_area=False, preserve_errors=True)
            sheets[name] = [[_text(cell, options) for cell in row] for row in cells]
            if in_ods is None:
                merged[name] = [Merge(*first, *last) for first, last in stored.merged_cell_ranges]
    except (CalamineError, zipfile.BadZipFile, zlib.error, SyntaxError) as error:
        raise mistake("unreadable-data", f"{path.name} is not a workbook that can be read: {error}") from None
    skip = options.skip or 0
    for name, rows in sheets.items():
        fill_merged(rows, merged.get(name, []))
    sheet = _only_table(path, {name: rows[skip:] for name, rows in sheets.items()}, wanted)
    rows = sheets[sheet][skip:]
    if options.columns:
        names = list(options.columns)
        if len(names) != len(rows[0]):
            raise mistake("ragged-row", f"`columns` lists {len(names)}, but {path.name} has {len(rows[0])}")
    else:
        header = layout.header_index(rows[: layout.HEAD_ROWS], wanted) or 0
        layout.refuse_data_as_header(path.name, rows[header : layout.HEAD_ROWS])
        names, last = merged_header(sheets[sheet], skip + header, merged.get(sheet, []))
        rows = sheets[sheet][last + 1 :]
        rows = rows[layout.further_header_rows(rows) :]
    return names, [_cells([row[index] for row in rows]) for index in range(len(names))]


def _cells(texts: list[str]) -> Cells:
    cells = Cells.of(pa.array(texts, pa.string()))
    if UNCALCULATED not in texts:
        return cells
    holds = f"formulas whose values are not stored, from row {texts.index(UNCALCULATED) + 1:,}"
    return replace(cells, flaw=Flaw(holds, "open the workbook in a spreadsheet program, recalculate it and save it"))


def _only_table(path: Path, sheets: dict[str, list[list[str]]], wanted: Collection[str]) -> str:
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
    return best[0]


def _text(cell: object, options: ReadOptions) -> str:
    if isinstance(cell, CellError):
        return cell.value
    if isinstance(cell, timedelta):
        cell = cell / DAY
    if not isinstance(cell, float):
        return str(cell)
    # It is spelled with the mark of the sheet's numbers that are stored as text, and so as to be no thousand.
    return re.sub(r"^-?[1-9]\d{0,2}\.\d{3}$", r"\g<0>0", spell_number(cell)).replace(".", options.decimal or ".")
