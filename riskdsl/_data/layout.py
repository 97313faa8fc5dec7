"""Finds the header among the first rows of a sheet or a delimited file."""

from collections.abc import Collection, Sequence

from riskdsl._data.table import clean_name

Rows = Sequence[Sequence[str]]
HEAD_ROWS = 100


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
        return max(best, key=lambda index: filled[index])
    usual = max(set(filled) - {0}, key=lambda count: (filled.count(count), count))
    for index, row in enumerate(rows):
        has_row_names = bool(row) and not row[0].strip()
        if filled[index] and filled[index] + has_row_names >= usual:
            return index
    return None
