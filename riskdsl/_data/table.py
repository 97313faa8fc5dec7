"""A table whose columns hold each distinct cell once, so that typing costs little on long files."""

import hashlib
import unicodedata
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from riskdsl._diagnostics import RiskError, Span, closest, listing, mistake
from riskdsl._ir.arrays import Array, Mask
from riskdsl._ir.expr import spell_name, spell_number
from riskdsl._ir.spec import ReadOptions


def to_numpy(array: Any) -> Array:
    """An Arrow array of numbers or booleans without nulls. Arrow's own method would import pandas."""
    if pa.types.is_boolean(array.type):
        return to_numpy(array.cast(pa.uint8())).view(np.bool_)
    return np.from_dlpack(array) if len(array) else np.zeros(0, dtype=str(array.type))


def from_numpy(array: Array) -> Any:
    packed = np.ascontiguousarray(array)
    return pa.Array.from_buffers(pa.from_numpy_dtype(packed.dtype), len(packed), [None, pa.py_buffer(packed)])


def factorize(values: Array) -> tuple[Array, Array]:
    """The code of each value and the distinct values, in order of first appearance. Linear in time."""
    encoded = pc.dictionary_encode(from_numpy(values))
    return to_numpy(encoded.indices), to_numpy(encoded.dictionary)


class Distinct:
    """A column's distinct cells: an Arrow array of text, or of doubles with NaN for an empty cell."""

    def __init__(self, raw: Any) -> None:
        self.raw = raw
        self.is_numeric: bool = pa.types.is_floating(raw.type)

    @cached_property
    def trimmed(self) -> Any:
        # After `, ` a CSV reader takes the quotes for part of the cell.
        return pc.utf8_trim_whitespace(pc.replace_substring_regex(self.raw, r'^ +"(.*)" *$', r"\1"))

    @property
    def blank(self) -> Mask:
        return np.isnan(to_numpy(self.raw)) if self.is_numeric else to_numpy(pc.binary_length(self.trimmed)) == 0

    def texts(self) -> list[str]:
        if self.is_numeric:
            return ["" if np.isnan(each) else spell_number(each) for each in to_numpy(self.raw)]
        return [unicodedata.normalize("NFC", each) for each in self.trimmed.to_pylist()]


@dataclass(frozen=True, eq=False)
class Cells:
    codes: Array
    distinct: Distinct

    @staticmethod
    def of(array: Any) -> "Cells":
        """The cells of any Arrow array."""
        if isinstance(array, pa.ChunkedArray):
            array = array.combine_chunks()
        if pa.types.is_dictionary(array.type) and (array.null_count or array.type.value_type != pa.string()):
            array = array.dictionary_decode()
        if not pa.types.is_dictionary(array.type):
            array = pc.dictionary_encode(_plain(array))
        return Cells(_narrow(to_numpy(array.indices), len(array.dictionary)), Distinct(array.dictionary))

    @staticmethod
    def joined(parts: Sequence["Cells"]) -> "Cells":
        if len(parts) == 1:
            return parts[0]
        raws = [part.distinct.raw for part in parts]
        if len({raw.type for raw in raws}) > 1:
            raws = [pa.array(part.distinct.texts(), pa.string()) for part in parts]
        encoded = pc.dictionary_encode(pa.concat_arrays(raws))
        codes = _narrow(to_numpy(encoded.indices), len(encoded.dictionary))
        starts = np.cumsum([0, *map(len, raws)])
        pieces = [codes[start:][part.codes] for start, part in zip(starts, parts, strict=False)]
        return Cells(np.concatenate(pieces), Distinct(encoded.dictionary))

    def take(self, rows: Array) -> "Cells":
        return Cells(self.codes[rows], self.distinct)

    def same_as(self, other: "Cells") -> bool:
        known: dict[str, int] = {}
        mine, theirs = (
            np.array([known.setdefault(text, len(known)) for text in each.distinct.texts()], dtype=np.int64)[each.codes]
            for each in (self, other)
        )
        return np.array_equal(mine, theirs)


def _plain(array: Any) -> Any:
    kind = array.type
    if pa.types.is_integer(kind) and (pc.max(pc.abs(array.cast(pa.float64(), safe=False))).as_py() or 0) < 2**53:
        array = array.cast(pa.float64())
    elif pa.types.is_float32(kind):
        array = array.cast(pa.string()).cast(pa.float64())  # 0.1 stays the 0.1 that a CSV would hold
    if pa.types.is_float64(array.type):
        return array.fill_null(np.nan)
    if pa.types.is_timestamp(kind):
        array = pc.replace_substring_regex(array.cast(pa.string()), r"\.0+$", "")
    try:
        return array.cast(pa.string()).fill_null("")
    except pa.ArrowException:
        return pa.array(["" if each is None else str(each) for each in array.to_pylist()], pa.string())


def _narrow(codes: Array, count: int) -> Array:
    return codes.astype(np.min_scalar_type(count))


def clean_name(name: object) -> str:
    return " ".join(unicodedata.normalize("NFC", str(name)).split())


@dataclass(frozen=True, eq=False)
class Table:
    """Columns by name. A name whose columns differ from each other is in `ambiguous`."""

    label: str
    size: int
    columns: dict[str, Cells]
    ambiguous: frozenset[str] = frozenset()
    options: ReadOptions = field(default_factory=ReadOptions)
    rows_before: int = 0
    picked: Array | None = None
    file_sha256: str | None = None
    semicolons: bool = False

    @staticmethod
    def of(label: str, size: int, named: Iterable[tuple[object, Cells]], **details: Any) -> "Table":
        columns: dict[str, Cells] = {}
        ambiguous = set()
        for header, cells in named:
            name = clean_name(header)
            # R and pandas write their row index under these.
            if name in ("", "Unnamed: 0", "__index_level_0__"):
                continue
            if columns.setdefault(name, cells) is not cells and not cells.same_as(columns[name]):
                ambiguous.add(name)
        return Table(label, size, columns, frozenset(ambiguous), **details)

    def find(self, name: str) -> str | None:
        """The header that a name means: itself, or the only one that differs in letter case alone."""
        if name in self.columns:
            return name
        alike = [each for each in self.columns if each.casefold() == name.casefold()]
        return alike[0] if len(alike) == 1 else None

    def cells(self, name: str, span: Span | None = None) -> Cells:
        found = self.find(name)
        if found is None:
            raise self._absent(name, span)
        if found in self.ambiguous:
            message = f"{self.label} has several columns called `{found}`, and they differ"
            raise mistake("repeated-column", message, span, "rename one of them in the file")
        return self.columns[found]

    def _absent(self, name: str, span: Span | None) -> RiskError:
        guess = closest(name, self.columns)
        if guess:
            hint = f"did you mean `{spell_name(guess).strip('`')}`?"
        else:
            hint = f"its columns are {listing(f'`{each[:40]}`' for each in self.columns)}"
        if len(self.columns) == 1:
            hint += '; if that is several, state the `separator`, as in `data "..." (separator = ";")`'
        return mistake("unknown-column", f"{self.label} has no column `{name}`", span, hint)

    @property
    def every_row(self) -> Array:
        return np.arange(self.size)

    def take(self, rows: Array) -> "Table":
        """These rows, by index."""
        columns = {name: cells.take(rows) for name, cells in self.columns.items()}
        picked = rows if self.picked is None else self.picked[rows]
        return replace(self, size=len(rows), columns=columns, picked=picked)

    def place(self, row: int) -> str:
        """A row as messages name it: the first below the header is row 1."""
        return f"row {self.rows_before + int(row if self.picked is None else self.picked[row]) + 1:,}"

    def sha256(self) -> str:
        """The hash of the file or, for a data frame, of its cells."""
        if self.file_sha256:
            return self.file_sha256
        digest = hashlib.sha256()
        for name, cells in sorted(self.columns.items()):
            raw = cells.distinct.raw
            content = to_numpy(raw).tobytes() if cells.distinct.is_numeric else repr(raw.to_pylist()).encode()
            digest.update(repr(name).encode() + content + cells.codes.tobytes())
        return digest.hexdigest()
