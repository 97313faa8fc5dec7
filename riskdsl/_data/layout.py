"""Finds the header among the first rows of a sheet or a delimited file, and its copies further down."""

import re
from collections.abc import Collection, Iterable, Sequence

import numpy as np
import pyarrow.compute as pc

from riskdsl._data.date_spellings import LIKE_A_DATE
from riskdsl._data.table import Cells, Table, clean_name, is_numeral, to_numpy
from riskdsl._diagnostics import listing, mistake
from riskdsl._ir.arrays import Mask
from riskdsl._ir.values import MISSING_WORDS

Rows = Sequence[Sequence[str]]
HEAD_ROWS = 100
_NO_VALUE = (*MISSING_WORDS, "?", ".")
_MOST_FURTHER_ROWS = 3
_QUALTRICS_ROW = ('{"ImportId"', "{'ImportId'")
_FIGURE = re.compile(r"[<>≤≥=]* ?[-+−]?[0-9.,' ]*[0-9]([eE][-+]?[0-9]+)? ?%?")


def matches(row: Sequence[str], wanted: Collection[str]) -> int:
    """How many of the columns that the model reads are named in this row."""
    return len({clean_name(cell).casefold() for cell in row} & {name.casefold() for name in wanted})


def header_index(rows: Rows, wanted: Collection[str]) -> int | None:
    """The row that names the most wanted columns, or else the first that is about as full as the table."""
    filled = [sum(bool(cell.strip()) for cell in row) for row in rows]
    if not any(filled):
        return None
    widest = max(filled)
    # A lone cell that happens to be a column's name may be a title.
    named = [matches(row, wanted) * (count > 1 or widest == 1) for row, count in zip(rows, filled, strict=True)]
    if any(named):
        best = [index for index, count in enumerate(named) if count == max(named)]
        # A wanted name may also be a value, as in `predict malignant`.
        if not _starts_with_data(rows[best[0] :]):
            return max(best, key=lambda index: filled[index])
    usual = max(set(filled) - {0}, key=lambda count: (filled.count(count), count))
    for index, row in enumerate(rows):
        has_row_names = bool(row) and not row[0].strip()
        if filled[index] and filled[index] + has_row_names >= usual:
            return index
    return None


def _starts_with_data(rows: Rows) -> bool:
    """The first row is data if it has numbers, and no text but what also stands below it."""
    first, *below = ([cell.strip() for cell in row] for row in rows)
    filled = [cell for cell in first if cell]
    # pandas numbers the columns that have no names. A mere `0,1` is more likely a case.
    is_numbered = len(filled) > 2 and any(filled == [str(start + at) for at in range(len(filled))] for start in (0, 1))
    if is_numbered or not any(map(is_numeral, filled)):
        return False
    return all(
        is_numeral(cell) or cell.lower() in _NO_VALUE or any(row[place : place + 1] == [cell] for row in below)
        for place, cell in enumerate(first)
    )


def further_header_rows(below: Rows) -> int:
    """The rows of units or of questions at the top of those below a header. No case has only words among numbers."""
    rows = [[cell.strip() for cell in row] for row in below[:HEAD_ROWS]]
    for count in range(min(_MOST_FURTHER_ROWS, len(rows)), 0, -1):
        top, rest = rows[:count], [row for row in rows[count:] if any(row)]
        if any(top[-1]) and all(cell.startswith(_QUALTRICS_ROW) for cell in top[-1] if cell):
            return count
        columns = [{cell for cell in cells if cell.lower() not in _NO_VALUE} for cells in zip(*rest, strict=False)]
        if any(top[-1]) and all(_is_no_case(row, columns) for row in top if any(row)):
            return count
    return 0


def _is_no_case(row: Sequence[str], columns: Sequence[set[str]]) -> bool:
    """Whether it has words where several columns have figures, and nothing that a row below has."""
    words = [(cell, cells) for cell, cells in zip(row, columns, strict=False) if cell.lower() not in _NO_VALUE]
    of_figures = [cells for cells in columns if 2 * sum(map(_is_figure, cells)) > len(cells)]
    is_new = not any(_is_figure(cell) or cell in cells for cell, cells in words)
    return is_new and len(of_figures) > 1 and any(cells in of_figures for _, cells in words)


def _is_figure(cell: str) -> bool:
    return bool(_FIGURE.fullmatch(cell) or LIKE_A_DATE.match(cell))


def refuse_data_as_header(label: str, rows: Rows) -> None:
    if not _starts_with_data(rows):
        return
    header = [cell.strip() for cell in rows[0]]
    raise mistake(
        "unreadable-data",
        f"{label} seems to have no header: where the names belong, it has {listing(header, 6)}",
        hint=f'name its {len(header)} columns: `data "{label}" (columns = ("a", "b", ...))` or `--columns a,b,...`; '
        "if that row is the header, also `skip` it",
    )


def _header_copies(columns: Iterable[tuple[str, Cells]]) -> Mask | None:
    """The rows that spell every column's name, unless a name also stands in another row, as a level would."""
    named = [(name.split(), cells) for name, cells in columns if name.strip() and not is_numeral(name)]
    if len(named) < 2 or any(cells.distinct.is_numeric for _, cells in named):
        return None
    copies = None
    for words, cells in named:
        # Files that are joined end to end keep their byte-order marks, which hide the quotes from a CSV reader.
        spelling = '^\ufeff?"?' + r"\s+".join(map(re.escape, words)) + '"?$'
        rows = to_numpy(pc.match_substring_regex(cells.distinct.trimmed, spelling))[cells.codes]
        if not rows.any() or rows.all() or (copies is not None and not np.array_equal(rows, copies)):
            return None
        copies = rows
    return copies


def without_repeated_header(names: Sequence[str], block: list[Cells]) -> list[Cells]:
    """Joined files and printed pages repeat the header. Beside a column of numbers, that row cannot be a case."""
    copies = _header_copies(zip(names, block, strict=True))
    if copies is None:
        return block
    rest = [cells.take(~copies) for cells in block]
    heads = (cells.distinct.take(cells.codes[:HEAD_ROWS]).texts() for cells in rest)
    has_numbers = any(name.strip() and any(map(is_numeral, head)) for name, head in zip(names, heads, strict=True))
    return rest if has_numbers else block


def refuse_repeated_header(table: Table) -> None:
    if (copies := _header_copies(table.columns.items())) is not None:
        message = f"{table.place(int(copies.argmax()))} of {table.label} repeats the header"
        raise mistake("bad-cell", message, hint="remove that row; if it is a case, rename one of the columns")
