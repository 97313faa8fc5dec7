"""Names the way in which a column spells its dates, where that is not ISO's."""

import re

LIKE_A_DATE = re.compile(
    r"(\d{1,4}[-/.]\d{1,2}[-/.]\d{1,4}|\d{1,2}[- ]?[^\W\d]{3,9}[-, ]*\d{2,4}|[^\W\d]{3,9} \d{1,2},? \d{4})(\b|T)"
)
_IN_NUMBERS = re.compile(r"(\d{1,4})([-/.])(\d{1,2})[-/.](\d{1,4})")
_MONTHS = 12


def flaw_of(text: str, column: list[str]) -> str:
    """What keeps a cell from being read as a date. The column's other cells may show whether the day comes first."""
    if not LIKE_A_DATE.match(text):
        return "is not a date"
    if not (parts := _IN_NUMBERS.match(text)):
        return "is a date with the month in words"
    mark, year = parts[2], "Y" * len(parts[4])
    if re.match(r"\d{4}-\d\d-\d\d", text):
        return "is no day of the calendar" if text == parts[0] else "is no day and time that ISO 8601 spells so"
    if len(parts[1]) == 4:
        return f"is a date spelled {mark.join(['YYYY', 'M' * len(parts[3]), 'D' * len(parts[4])])}"
    alike = [found for each in column if (found := _IN_NUMBERS.match(each)) and len(found[1]) < 4]
    orders = [
        mark.join([*order, year])
        for order, month in ((("DD", "MM"), 3), (("MM", "DD"), 1))
        if all(int(each[month]) <= _MONTHS for each in alike)
    ]
    return f"is a date spelled {' or '.join(orders) or 'with the day first in some rows, and the month in others'}"
