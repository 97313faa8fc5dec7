"""Stata, SAS and SPSS store dates and times as plain numbers. Only a column's display format says what they count."""

import re
from typing import Literal, NamedTuple

import numpy as np
import pyarrow as pa

from riskdsl._data.table import Cells
from riskdsl._ir.arrays import Floats


class Meaning(NamedTuple):
    """A number counts steps of this many of NumPy's `unit`, from `origin`. Stata's year has exactly 52 weeks."""

    kind: Literal["date", "week", "moment", "clock", "duration"]
    unit: str
    step: int = 1
    origin: str = "1960"


_GREGORIAN_START = "1582-10-14"
_DURATION = Meaning("duration", "s")
# The first pattern that matches the whole format counts. SAS's and SPSS's come without their widths.
_FORMATS = {
    "Stata": {
        r"%-?t[cC]([Hh][Hh]|MM|mm|SS|ss|[aApP]\.?[mM]|[s.:_])+": Meaning("clock", "ms"),
        r"%-?t[cC].*": Meaning("moment", "ms"),
        r"%-?t?d.*": Meaning("date", "D"),
        r"%-?tw.*": Meaning("week", "D", 7),
        r"%-?tm.*": Meaning("date", "M"),
        r"%-?tq.*": Meaning("date", "M", 3),
        r"%-?th.*": Meaning("date", "M", 6),
    },
    "SAS": {
        r"TIME|TIMEAMPM|TOD|HHMM|HOUR|MMSS|NLTIME|NLTIMAP|(B|E|IS)8601(TM|TZ|LZ)": _DURATION,
        r"DATETIME|DATEAMPM|MDYAMPM|DT(DATE|MONYY|WKDATX|YEAR|YYQC)|NLDATM[A-Z]*|EURDFDT|(B|E|IS)8601(D[NTXZ]|LX)": (
            Meaning("moment", "s")
        ),
        r"DATE|(DDMMYY|MMDDYY|YYMMDD|MMYY|YYMM|YYQR?)[BCDNPS]?|MONYY|YYMON|(WEEK|WORD)DAT[EX]|WEEK[UVW]|JULIAN|JULDAY"
        r"|DAY|WEEKDAY|DOWNAME|MONTH|MONNAME|QTRR?|YEAR|NLDATE[A-Z]*|EURDF(DD|DE|DN|DWN|MN|MY|WDX|WKX)|MINGUO|NENGO"
        r"|(B|E|IS)8601DA": Meaning("date", "D"),
    },
    "SPSS": {
        r"[DM]?TIME": _DURATION,
        r"DATETIME|YMDHMS": Meaning("moment", "s", origin=_GREGORIAN_START),
        r"[AEJS]?DATE|MOYR|QYR|WKYR": Meaning("date", "s", origin=_GREGORIAN_START),
    },
}
_MICROSECONDS_IN = {"ms": 1e3, "s": 1e6, "D": 86_400e6, "M": 31 * 86_400e6}
# Some 30,000 years, well within what 64 bits can count.
_MOST_MICROSECONDS = 1e18
_WEEKS_IN_A_YEAR = 52


def meaning_of(program: str, display_format: str) -> Meaning | None:
    name = display_format if program == "Stata" else display_format.upper().rstrip("0123456789.")
    return next((meaning for pattern, meaning in _FORMATS[program].items() if re.fullmatch(pattern, name)), None)


def dated_cells(numbers: Floats, meaning: Meaning) -> Cells:
    """A week, month, quarter or half-year is its first day."""
    kind, unit, step, origin = meaning
    missing = np.isnan(numbers)
    counts = np.where(missing, 0, numbers)
    if (np.abs(counts) > _MOST_MICROSECONDS / (step * _MICROSECONDS_IN[unit])).any():
        return Cells.unreadable(len(numbers), "numbers too large for their format of a date or time")
    if kind in ("date", "week"):
        start, whole = np.datetime64(origin), np.floor(counts).astype(np.int64)
        if kind == "week":
            years, whole = np.divmod(whole, _WEEKS_IN_A_YEAR)
            start = start + years.astype("timedelta64[Y]")
        days = (start + (whole * step).astype(f"timedelta64[{unit}]")).astype("datetime64[D]")
        return Cells.of(pa.array(days, mask=missing))
    spans = np.round(counts * _MICROSECONDS_IN[unit]).astype(np.int64).astype("timedelta64[us]")
    array = pa.array(spans if kind == "duration" else np.datetime64(origin) + spans, mask=missing)
    return Cells.of(array.cast(pa.time64("us")) if kind == "clock" else array)
