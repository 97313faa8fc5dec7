"""Finds the way in which a column spells its dates, where that is not ISO's."""

import math
import re
from collections.abc import Sequence

from riskdsl._ir.dates import days_of

LIKE_A_DATE = re.compile(
    r"(\d{1,4}[-/.]\d{1,2}[-/.]\d{1,4}|\d{1,2}[- ]?[^\W\d]{3,9}[-, ]*\d{2,4}|[^\W\d]{3,9} +\d{1,2},? \d{4})(\b|T)"
)
# A year of two digits leaves its century open, so it must be stated.
_SPELLINGS = (
    "%d/%m/%Y", "%m/%d/%Y", "%d-%m-%Y", "%m-%d-%Y", "%d.%m.%Y", "%m.%d.%Y", "%Y/%m/%d", "%Y.%m.%d", "%Y-%m-%d",
    "%d%b%Y", "%d-%b-%Y", "%d %b %Y", "%d %B %Y", "%b %d, %Y", "%B %d, %Y", "%b %d %Y", "%B %d %Y",
)  # fmt: skip


def fitting_spellings(texts: Sequence[str]) -> list[str]:
    return [spelling for spelling in _SPELLINGS if not any(math.isnan(days_of(text, spelling)) for text in texts)]


def settled_spelling(texts: Sequence[str], trained: str | None) -> str | None:
    """Training's, unless all that fit these cells read them alike, and as training's does where it can."""
    known = [days_of(text, trained) for text in texts]
    if not any(map(math.isnan, known)):
        return trained
    readings = {tuple(days_of(text, spelling) for text in texts): spelling for spelling in fitting_spellings(texts)}
    agreeing = [
        spelling
        for days, spelling in readings.items()
        if all(math.isnan(old) or old == new for old, new in zip(known, days, strict=True))
    ]
    return agreeing[0] if len(agreeing) == 1 else trained


def flaw_of(text: str, column: Sequence[str], spelling: str | None) -> tuple[str, list[str]]:
    """What keeps a cell from being read as a date, and the spellings that its file might state."""
    if not LIKE_A_DATE.match(text):
        return "is not a date", []
    if len(fitting := fitting_spellings([text, *filter(LIKE_A_DATE.match, column)])) > 1:
        return "may have the day or the month first", fitting
    if spelling and fitting:
        return f"is not spelled {spelling}, as other cells could be", fitting
    if fitting_spellings([text]):
        return "is spelled unlike other dates of the column", []
    short = [spelling.replace("%Y", "%y") for spelling in _SPELLINGS]
    if fitting := [spelling for spelling in short if not math.isnan(days_of(text, spelling))]:
        return "has a year of two digits", fitting[:2]
    return "is no day and time of the calendar, in any spelling that is known", []
