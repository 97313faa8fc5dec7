"""A date is held as its days since 1970, so that a date less a date is days."""

import math
import re
from datetime import UTC, date, datetime, timedelta

# The exports and the calculator read the same spellings.
_ISO = re.compile(r"\d{4}-\d\d-\d\d([T ]\d\d:\d\d(:\d\d(\.\d+)?(Z|[+-]\d\d(:?\d\d)?)?)?)?", re.ASCII)
_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
SECONDS_A_DAY = 86_400
# A time of day is a whole number of these parts of a day. Differences are then exact: 09:10 to 09:10 is whole days.
TICKS_A_DAY = 2**30


def days_of(text: str) -> float:
    """NaN unless the text is an ISO date. Parts of a second are dropped, and a time without a zone is UTC."""
    try:
        moment = datetime.fromisoformat(text if _ISO.fullmatch(text) else "")
    except ValueError:
        return math.nan
    seconds = (moment.replace(tzinfo=moment.tzinfo or UTC) - _EPOCH) // timedelta(seconds=1)
    return seconds * TICKS_A_DAY // SECONDS_A_DAY / TICKS_A_DAY


def spell_date(days: float) -> str:
    moment = _EPOCH.replace(tzinfo=None) + timedelta(seconds=round(days * SECONDS_A_DAY))
    return date.isoformat(moment) if days.is_integer() else moment.isoformat(" ")
