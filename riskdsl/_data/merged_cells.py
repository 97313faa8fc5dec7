"""A workbook stores a merged value in its first cell alone, though it holds for all its rows and columns."""

import io
import zipfile
from collections import Counter
from typing import NamedTuple
from xml.etree import ElementTree

from riskdsl._data.table import is_numeral

_TABLE = "{urn:oasis:names:tc:opendocument:xmlns:table:1.0}"


class Merge(NamedTuple):
    top: int
    left: int
    bottom: int
    right: int


def ods_merges(content: bytes) -> dict[str, list[Merge]] | None:
    """By sheet, or None for Excel's formats, whose merges Calamine reads."""
    if not zipfile.is_zipfile(io.BytesIO(content)):
        return None
    with zipfile.ZipFile(io.BytesIO(content)) as book:
        if "content.xml" not in book.namelist():
            return None
        text = book.read("content.xml")
    found: dict[str, list[Merge]] = {}
    for sheet in ElementTree.fromstring(text).iter(f"{_TABLE}table") if b"-spanned" in text else ():
        merges, top = found.setdefault(sheet.get(f"{_TABLE}name", ""), []), 0
        for row in sheet.iter(f"{_TABLE}table-row"):
            left = 0
            for cell in row:
                height, width = (_count(cell, f"{side}-spanned") for side in ("rows", "columns"))
                if height * width > 1:
                    merges.append(Merge(top, left, top + height - 1, left + width - 1))
                left += _count(cell, "columns-repeated")
            top += _count(row, "rows-repeated")
    return found


def _count(part: ElementTree.Element, what: str) -> int:
    return int(part.get(f"{_TABLE}number-{what}", 1))


def fill_merged(rows: list[list[str]], merges: list[Merge]) -> None:
    """A title that runs across an otherwise empty row stays one cell, so that it does not pass for the header."""
    titles = {merge for merge in merges if merge.top < len(rows) and sum(map(bool, rows[merge.top])) <= 1}
    for merge in (merge for merge in merges if merge not in titles or merge.left == merge.right):
        for row in rows[merge.top : merge.bottom + 1]:
            for column in range(merge.left, min(merge.right + 1, len(row))):
                row[column] = rows[merge.top][merge.left]


def merged_header(rows: list[list[str]], header: int, merges: list[Merge]) -> tuple[list[str], int]:
    """The names, and the header's last row. A name that repeats under several headings takes its heading too."""
    touching = [merge for merge in merges if merge.top <= header <= merge.bottom]
    last = min(max((merge.bottom for merge in touching), default=header), len(rows) - 1)
    wide = [column for merge in touching if merge.left < merge.right for column in range(merge.left, merge.right + 1)]
    below = [cell for row in rows[last + 1 : last + 2] for column, cell in enumerate(row) if column in wide]
    if last == header and below and all(below) and not any(map(is_numeral, rows[last + 1])):
        last += 1
    has_headings = any(merge.bottom == last - 1 and merge.left < merge.right for merge in merges)
    headings = rows[last - 1] if has_headings else [""] * len(rows[last])
    counts = Counter(rows[last])
    return [
        f"{heading} {name}".strip() if not name or (counts[name] > 1 and heading != name) else name
        for heading, name in zip(headings, rows[last], strict=True)
    ], last
