"""The helpers that an exported Python module carries. They need only the standard library."""

import bisect
import contextlib
import math
import re
import unicodedata
from collections.abc import Callable, Mapping, Sequence
from datetime import datetime, timedelta
from typing import Any

_MISSING = ("", "na", "n/a", "nan", "null")
_FLAGS = {"true": 1.0, "yes": 1.0, "false": 0.0, "no": 0.0}
_NUMBER = re.compile(r"[+-]?([0-9]+\.?[0-9]*|\.[0-9]+)([eE][+-]?[0-9]+)?")
_PERCENTAGE = re.compile(r"([+-]?[0-9.]+)(?:[eE]([+-]?[0-9]+))?[ \xa0\u202f]?%")
_DATE = re.compile(r"\d{4}-\d\d-\d\d([T ]\d\d:\d\d(:\d\d(\.\d+)?)?(Z|[+-]\d\d(:?\d\d)?)?)?", re.ASCII)
_CLOCKS = ("", " %H:%M", " %H:%M:%S", ":%H:%M:%S", " %I:%M %p", " %I:%M:%S %p")


def _clean(text: object) -> str:
    return unicodedata.normalize("NFC", str(text)).strip()


def _number(text: str, decimal: str = ".", thousands: str = "") -> Any:
    """By these marks if they fit, and else with a decimal point."""
    text = text.replace("\u2212", "-")
    whole, mark, fraction = re.sub("[\xa0\u202f]", " ", text).partition(decimal)
    if thousands and re.fullmatch(rf"[+-]?[1-9][0-9]{{0,2}}({re.escape(thousands)}[0-9]{{3}})+", whole.rstrip(" %")):
        whole = whole.replace(thousands, "")
    text = f"{whole}.{fraction}" if mark else whole
    if percentage := _PERCENTAGE.fullmatch(text):
        text = f"{percentage[1]}e{int(percentage[2] or 0) - 2}"  # dividing by 100 would round twice
    return float(text) if _NUMBER.fullmatch(text) else None


def _moment(text: str, spelling: str) -> datetime:
    if _DATE.fullmatch(text):
        return datetime.fromisoformat(text)
    for clock in _CLOCKS if spelling else ():
        with contextlib.suppress(ValueError):
            return datetime.strptime(text, spelling + clock)
    raise ValueError(f"{text!r} is not a date spelled {spelling or 'YYYY-MM-DD'}")


def _days(moment: datetime) -> float:
    """Since 1970, in steps of 2 ** -30, so that differences are exact."""
    since = moment.replace(tzinfo=None) - datetime(1970, 1, 1) - (moment.utcoffset() or timedelta())
    return since // timedelta(seconds=1) * 2**30 // 86400 / 2**30


def _beyond(sign: str, bound: float, whole: bool, alike_beyond: Sequence[float]) -> Any:
    """The value of a cell such as <0.01, or None where its exact value matters."""
    step = 0.0 if sign not in ("<", ">") else 1.0 if whole and bound.is_integer() else 1e-9 * (abs(bound) + 1e-9)
    if sign[0] in "<\u2264":
        return bound - step if bound - step <= alike_beyond[0] else None
    return bound + step if bound + step >= alike_beyond[1] else None


def _read(row: Mapping[Any, Any], name: str, kind: str, missing: Sequence[Any] = (), **trained: Any) -> Any:
    """A cell as a number or as text, read as in training. None is missing."""
    keys = (
        [name] if name in row else [key for key in row if " ".join(_clean(key).split()).casefold() == name.casefold()]
    )
    if len(keys) != 1:
        raise KeyError(f"the row has no column {name!r}")
    cell = row[keys[0]]
    cell = cell / timedelta(days=1) if isinstance(cell, timedelta) else cell
    text = "" if cell is None or repr(cell) in ("<NA>", "NaT") else str(cell)
    # After `, ` a CSV reader takes the quotes for part of the cell.
    text = _clean(re.sub(r'(?s)^ +"(.*)" *\Z', r"\1", text))
    text = text.lower() if text in ("True", "False") and not isinstance(cell, str) else text
    marks = trained.get("marks", ()) if isinstance(cell, str) else ()
    number = _number(text, *marks)
    codes = [float(code) for code in missing if _NUMBER.fullmatch(str(code))]
    if text.lower() in _MISSING or text in missing or number in codes or (_DATE.match(text) and text[:10] in missing):
        return None
    if kind == "date":
        moment = _moment(text, trained.get("dates", ""))
        return None if moment.date().isoformat() in missing else _days(moment)
    if kind == "text":
        level = re.sub(r"^(?:(-?[0-9]+)\.0+|([0-9]{4}-[0-9]{2}-[0-9]{2}) 00:00:00)$", r"\1\2", text)
        return trained.get("aliases", {}).get(level.lower(), level)
    bound = re.fullmatch("([<>]=?|[\u2264\u2265]) *(.+)", text)
    if bound and "bounds" in trained and (edge := _number(bound[2], *marks)) is not None:
        number = _beyond(bound[1], edge, *trained["bounds"])
    number = _FLAGS.get(text.lower(), number) if kind == "flag" else number
    if number is None or math.isinf(number):
        raise ValueError(f"{cell!r} is not a number, which {name!r} must be")
    return number


def _round(x: float, decimals: float = 0.0) -> Any:
    return math.copysign(math.floor(abs(x) * 10.0**decimals + 0.5), x) / 10.0**decimals


_STRICT: dict[str, Callable[..., Any]] = {
    "+": lambda a, b: a + b, "-": lambda a, b: a - b, "*": lambda a, b: a * b, "/": lambda a, b: a / b,
    "==": lambda a, b: a == b, "!=": lambda a, b: a != b, "<": lambda a, b: a < b, "<=": lambda a, b: a <= b,
    ">": lambda a, b: a > b, ">=": lambda a, b: a >= b, "^": math.pow, "neg": lambda a: -a, "not": lambda a: 1 - a,
    "log": math.log, "exp": math.exp, "sqrt": math.sqrt, "abs": abs, "sin": math.sin, "cos": math.cos,
    "round": _round, "min": min, "max": max, "in": lambda a, *levels: a in levels,
}  # fmt: skip


def _do(operator: str, *values: Any) -> Any:
    """One operation, in SQL's three-valued logic."""
    first = values[0]
    if operator in ("and", "or"):
        decisive = float(operator == "or")
        return decisive if decisive in values else None if None in values else 1 - decisive
    if operator == "between":
        return _do("and", _do(">=", first, values[1]), _do("<=", first, values[2]))
    if operator == "missing":
        return float(first is None)
    if operator == "fill":
        return values[1] if first is None else first
    if operator in ("unless", "true"):
        return first if (first in (0, 1) if operator == "true" else first not in values[1:]) else None
    try:
        result = None if None in values else float(_STRICT[operator](*values))
    except (ArithmeticError, ValueError):
        return None
    return result if result is not None and math.isfinite(result) else None


def _held(x: float, low: float, high: float) -> float:
    return min(max(x, low), high)


def _place(
    value: Any, form: str, marks: Sequence[Any], specials: Sequence[float], span: Sequence[float], size: int
) -> tuple[int, float]:
    """A value's slot in a shape, and how far it is toward the next."""
    if value is None:
        return size - 2, 0.0
    if value in specials:
        return size - 2 - len(specials) + specials.index(value), 0.0
    if form == "levels":
        return next((slot for slot, group in enumerate(marks) if value in group), size - 1), 0.0
    if form in ("steps", "steps_below"):
        return (bisect.bisect_right if form == "steps" else bisect.bisect_left)(marks, value), 0.0
    value = _held(value, *span)
    slot = min(max(bisect.bisect_right(marks, value) - 1, 0), len(marks) - 2)
    return slot, (value - marks[slot]) / (marks[slot + 1] - marks[slot])


def _effect(axes: Sequence[Any], table: Sequence[float], *values: Any) -> float:
    if not axes:
        return table[0]
    slot, fraction = _place(values[0], *axes[0])
    width = len(table) // axes[0][-1]
    row = table[slot * width : (slot + 1) * width]
    effect = _effect(axes[1:], row, *values[1:])
    if fraction:
        rises = [table[(slot + 1) * width + index] - start for index, start in enumerate(row)]
        effect += fraction * _effect(axes[1:], rises, *values[1:])
    return effect


def _name(cases: Sequence[tuple[Any, str]], otherwise: str) -> str:
    return next((name for is_true, name in cases if is_true), otherwise)


def _ranked(losses: Sequence[tuple[float, str]], least: float, count: int) -> list[Any]:
    """The names of the largest losses, and then their sizes."""
    found = sorted((loss for loss in losses if loss[0] > least), key=lambda loss: -loss[0])
    sizes, names = zip(*(found + [(0.0, "")] * count)[:count], strict=True)
    return [*names, *sizes]
