"""Brings every Arrow type down to the two that cells are held in: doubles and text."""

from datetime import timedelta
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from riskdsl._ir.arrays import Array

# Durations are read in days, whatever unit they are stored in.
DAY = timedelta(days=1)
_MICROSECONDS_IN_A_DAY = DAY / timedelta(microseconds=1)
_MICROSECONDS_IN = {"s": 1e6, "ms": 1e3, "us": 1.0}
# Beyond this a double cannot tell neighbouring whole numbers apart, so long codes are kept as text.
_EXACT_WHOLE_NUMBERS = 2**53
_ZEROS_AFTER_SECONDS = r"(?:\.0+|(\.[0-9]*[1-9])0*)(Z|[+-][0-9]{4})?$"


def to_numpy(array: Any) -> Array:
    """An Arrow array of numbers or booleans without nulls. Arrow's own method would import pandas."""
    if pa.types.is_boolean(array.type):
        return to_numpy(array.cast(pa.uint8())).view(np.bool_)
    return np.from_dlpack(array) if len(array) else np.zeros(0, dtype=str(array.type))


def from_numpy(array: Array) -> Any:
    packed = np.ascontiguousarray(array)
    return pa.Array.from_buffers(pa.from_numpy_dtype(packed.dtype), len(packed), [None, pa.py_buffer(packed)])


def plain(array: Any) -> Any | None:
    """Doubles with NaN for a null, or text with "" for one. `None` where a cell is neither a number nor text."""
    kind = array.type
    if pa.types.is_dictionary(kind):
        return _looked_up(array.dictionary, array.indices)
    if pa.types.is_run_end_encoded(kind):
        runs = np.searchsorted(to_numpy(array.run_ends), array.offset + np.arange(len(array)), side="right")
        return _looked_up(array.values, from_numpy(runs))
    if isinstance(kind, pa.BaseExtensionType):
        return _from_extension(array)
    if pa.types.is_nested(kind) or pa.types.is_interval(kind):
        return None
    numbers = _numbers(array)
    return _texts(array) if numbers is None else numbers.fill_null(np.nan)


def _looked_up(values: Any, places: Any) -> Any | None:
    cells = plain(values)
    if cells is None:
        return None
    return cells.take(places).fill_null(np.nan if pa.types.is_floating(cells.type) else "")


def _from_extension(array: Any) -> Any | None:
    """Only types of known meaning: another's storage may be a count in any unit, or a pointer."""
    name = array.type.extension_name
    if name == "arrow.bool8":
        return plain(array.storage.cast(pa.bool_()))
    if name == "arrow.json":
        return plain(array.storage)
    if name == "arrow.uuid":
        return pa.array([str(cell or "") for cell in array.to_pylist()], pa.string())
    return None


def _numbers(array: Any) -> Any | None:
    kind = array.type
    if pa.types.is_duration(kind):
        return _days(array)
    if pa.types.is_float64(kind):
        return array
    # These go through their shortest spelling, so that 0.1 stays the 0.1 that a CSV would hold.
    if pa.types.is_float16(kind):
        halves = to_numpy(array.cast(pa.float32()).fill_null(np.nan)).astype(np.float16)
        return from_numpy(halves.astype(str).astype(np.float64))
    if pa.types.is_float32(kind):
        return array.cast(pa.string()).cast(pa.float64())
    if pa.types.is_decimal(kind):
        numbers = array.cast(pa.string()).cast(pa.float64())
    elif pa.types.is_integer(kind):
        numbers = array.cast(pa.float64(), safe=False)
    else:
        return None
    return numbers if (pc.max(pc.abs(numbers)).as_py() or 0) < _EXACT_WHOLE_NUMBERS else None


def _days(durations: Any) -> Any:
    """Microseconds are exact as doubles for centuries, so every unit gives the very same number of days."""
    counts = to_numpy(durations.cast(pa.int64()).fill_null(0))
    if durations.type.unit == "ns":
        whole, rest = np.divmod(counts, 1000)
        microseconds = whole + rest / 1000
    else:
        microseconds = counts * _MICROSECONDS_IN[durations.type.unit]
    return from_numpy(np.where(to_numpy(durations.is_null()), np.nan, microseconds / _MICROSECONDS_IN_A_DAY))


def _texts(array: Any) -> Any | None:
    try:
        texts = array.cast(pa.string())
    except pa.ArrowException:  # such as bytes that are not UTF-8
        return None
    if pa.types.is_timestamp(array.type) or pa.types.is_time(array.type):
        texts = pc.replace_substring_regex(texts, _ZEROS_AFTER_SECONDS, r"\1\2")
    return texts.fill_null("")
