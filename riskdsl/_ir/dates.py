"""A date is held as its days since 1970, so that a date less a date is days."""

import math
import re
from datetime import UTC, date, datetime, timedelta

# The exports read the same spellings.
ISO = re.compile(r"\d{4}-\d\d-\d\d([T ]\d\d:\d\d(:\d\d(\.\d+)?)?(Z|[+-]\d\d(:?\d\d)?)?)?", re.ASCII)
_CLOCK = re.compile(r"(, |[ T:])\d\d?:\d\d(:\d\d)?(\.\d+)?( ?[AaPp][Mm])?$")
_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
SECONDS_A_DAY = 86_400
# A time of day is a whole number of these parts of a day. Differences are then exact: 09:10 to 09:10 is whole days.
TICKS_A_DAY = 2**30


def _with_clock(spelling: str, text: str) -> str:
    """A time of day may follow a date in any spelling."""
    if re.search("%[HI]", spelling) or not (clock := _CLOCK.search(text)):
        return spelling
    gap, seconds, fraction, half = clock.groups()
    ending = "".join(code for code, part in ((":%S", seconds), (".%f", fraction)) if part)
    return f"{spelling}{gap}%I:%M{ending}{half[:-2]}%p" if half else f"{spelling}{gap}%H:%M{ending}"


def days_of(text: str, spelling: str | None = None) -> float:
    """NaN unless the text is an ISO date, or in this spelling. Parts of a second are dropped, and no zone is UTC."""
    try:
        if ISO.fullmatch(text):
            moment = datetime.fromisoformat(text)
        elif spelling:
            moment = datetime.strptime(text, _with_clock(spelling, text))
        else:
            return math.nan
    except ValueError:
        return math.nan
    seconds = (moment.replace(tzinfo=moment.tzinfo or UTC) - _EPOCH) // timedelta(seconds=1)
    return seconds * TICKS_A_DAY // SECONDS_A_DAY / TICKS_A_DAY


def is_date_spelling(spelling: str) -> bool:
    example = datetime(2020, 12, 31, tzinfo=UTC)
    try:
        return datetime.strptime(example.strftime(spelling), spelling).date() == example.date()
    except (ValueError, re.error):
        return False


def spell_date(days: float) -> str:
    moment = _EPOCH.replace(tzinfo=None) + timedelta(seconds=round(days * SECONDS_A_DAY))
    return date.isoformat(moment) if days.is_integer() else moment.isoformat(" ")
