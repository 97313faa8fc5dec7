"""Reads the numerals of a column, whatever its decimal mark and its thousands separator."""

import re
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from riskdsl._data.table import Table, from_numpy, to_numpy
from riskdsl._ir.arrays import Floats, Mask
from riskdsl._ir.expr import percentage
from riskdsl._ir.values import NUMERAL

SPACES = r"[ \x{a0}\x{202f}]"
PERCENT = rf"{SPACES}?%$"
_MARKED = rf"^[-+−]?[0-9]*(([.,']|{SPACES})[0-9]+)+([eE][-+]?[0-9]+)?({SPACES}?%)?$"
_MAY_BE_A_THOUSAND = r"^[-+−]?[1-9][0-9]{0,2}[.,][0-9]{3} ?%?$"
# Beside 1234, the mark in 1.234 separates no thousands.
_UNGROUPED = r"^[-+−]?[0-9]{4}"
# The answers to a question that allows several.
_MAY_BE_A_LIST = "|".join(f"^{first},[{first + 1}-9]$" for first in range(1, 9))
_CELLS_LOOKED_AT = 200


class Marks(NamedTuple):
    decimal: str | None = None  # a point, though nothing has shown it
    thousands: str | None = None


_MARKS = [
    Marks(decimal, thousands) for decimal in ".," for thousands in (None, ",", ".", " ", "'") if thousands != decimal
]


def matching(texts: Any, pattern: str) -> Mask:
    return to_numpy(pc.match_substring_regex(texts, pattern))


def parsed(texts: Any, marks: Marks) -> Floats:
    """NaN where a cell is no numeral with these marks."""
    is_percent = to_numpy(pc.ends_with(texts, "%"))
    texts = pc.replace_substring(texts, "−", "-")
    if is_percent.any():
        texts = pc.replace_substring_regex(texts, PERCENT, "")
    if marks.thousands:
        mark = SPACES if marks.thousands == " " else re.escape(marks.thousands)
        grouped = pc.match_substring_regex(texts, rf"^[+-]?[1-9][0-9]{{0,2}}({mark}[0-9]{{3}})+([.,][0-9]*)?$")
        is_mixed = pc.match_substring_regex(texts, rf"{mark}([0-9]{{0,2}}|[0-9]{{4,}})$")
        texts = pc.if_else(pc.and_not(grouped, is_mixed), pc.replace_substring_regex(texts, mark, ""), texts)
    if marks.decimal == ",":
        texts = pc.replace_substring(pc.replace_substring(texts, ".", "x"), ",", ".")
    is_number = pc.match_substring_regex(texts, f"^{NUMERAL}$")
    numbers = np.full(len(texts), np.nan)
    numbers[to_numpy(is_number)] = to_numpy(texts.filter(is_number).cast("float64"))
    is_percent = is_percent & np.isfinite(numbers)
    numbers[is_percent] = list(map(percentage, numbers[is_percent].tolist()))
    return numbers


def _decimal_mark_of(table: Table) -> str | None:
    """The one that its columns show. Between semicolons a point may be a code's, and a workbook's are our own."""
    texts = (column.distinct for column in table.columns.values() if not column.distinct.is_numeric)
    heads = pa.concat_arrays([text.trimmed[:_CELLS_LOOKED_AT] for text in texts])
    is_sure = ~matching(heads, f"{_MAY_BE_A_THOUSAND}|{_MAY_BE_A_LIST}")
    shown = {mark for mark in ".," if (is_sure & matching(heads, rf"^-?[0-9]+[{mark}][0-9]+$")).any()}
    return shown.pop() if shown == {","} or (shown == {"."} and table.separator not in (";", "")) else None


def read_numerals(texts: Any, among: Mask, table: Table, trained: Marks | None) -> tuple[Floats, Marks]:
    """By the file's stated marks, or else by training's, or else by the only ones that fit the cells `among`.

    Those must agree with training's wherever these can read a cell. A cell that is left open is NaN.
    """
    options, usual = table.options, trained or Marks()
    if options.decimal or options.thousands:
        return parsed(texts, stated := Marks(options.decimal or ".", options.thousands)), stated
    numbers, is_marked = parsed(texts, usual), among & matching(texts, _MARKED)
    marked, known = texts.take(from_numpy(np.flatnonzero(is_marked))), numbers[is_marked]
    if not len(marked):
        return numbers, usual
    is_ungrouped = bool((among & matching(texts, _UNGROUPED)).any())
    is_shown = usual.decimal or is_ungrouped or not matching(marked, _MAY_BE_A_THOUSAND).all()
    # Semicolons, tabs and workbooks are also used where 1.234 is a thousand and more.
    if not np.isnan(known).any() and (is_shown or (table.separator in (None, ",") and _decimal_mark_of(table) != ",")):
        return numbers, Marks(usual.decimal or ".", usual.thousands)
    fitting = {mark: found for mark in _MARKS if not np.isnan(found := parsed(marked, mark)).any()}
    if usual.decimal:
        fitting = {marks: found for marks, found in fitting.items() if (np.isnan(known) | (known == found)).all()}
    if table.separator != ";" and matching(marked, _MAY_BE_A_LIST).all():
        fitting = {}
    if len({marks.decimal for marks in fitting}) > 1:
        if is_ungrouped:
            fitting = {marks: found for marks, found in fitting.items() if not marks.thousands} or fitting
        elif trained is None:
            shown = _decimal_mark_of(table)
            fitting = {marks: found for marks, found in fitting.items() if marks.decimal == shown} or fitting
    if len({found.tobytes() for found in fitting.values()}) == 1:
        return parsed(texts, marks := next(iter(fitting))), marks
    numbers[is_marked & matching(texts, _MAY_BE_A_THOUSAND) & (not usual.decimal)] = np.nan
    return numbers, usual
