"""A table whose columns hold each distinct cell once, so that typing costs little on long files."""

import hashlib
import re
import unicodedata
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, NamedTuple, SupportsInt

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from riskdsl._data.arrow import from_numpy as from_numpy
from riskdsl._data.arrow import plain
from riskdsl._data.arrow import to_numpy as to_numpy
from riskdsl._diagnostics import RiskError, Span, closest, listing, mistake
from riskdsl._ir.arrays import Array, Mask
from riskdsl._ir.expr import spell_name, spell_number
from riskdsl._ir.spec import ReadOptions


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
            return ["" if np.isnan(number) else spell_number(number) for number in to_numpy(self.raw)]
        return [unicodedata.normalize("NFC", text) for text in self.trimmed.to_pylist()]

    def take(self, places: Array) -> "Distinct":
        return Distinct(self.raw.take(from_numpy(places)))


class Flaw(NamedTuple):
    """What a column holds that cannot be read. It is a mistake only once the column is used."""

    holds: str
    cure: str


@dataclass(frozen=True, eq=False)
class Cells:
    """`labels` has the value label of each distinct cell, or "", where the file has such labels."""

    codes: Array
    distinct: Distinct
    labels: Distinct | None = None
    flaw: Flaw | None = None

    @staticmethod
    def of(array: Any) -> "Cells":
        """The cells of any Arrow array."""
        if isinstance(array, pa.ChunkedArray):
            return Cells.joined([Cells.of(chunk) for chunk in array.chunks or [pa.nulls(0)]])
        is_encoded_text = pa.types.is_dictionary(array.type) and array.type.value_type == pa.string()
        if not is_encoded_text or array.null_count or array.dictionary.null_count:
            cells = plain(array)
            if cells is None:
                return Cells.unreadable(len(array), f"values of the type {array.type}")
            array = pc.dictionary_encode(cells)
        return Cells(_narrow(to_numpy(array.indices), len(array.dictionary)), Distinct(array.dictionary))

    @staticmethod
    def unreadable(size: int, holds: str) -> "Cells":
        flaw = Flaw(holds, "turn them into numbers or text, or leave the column out")
        return Cells(np.zeros(size, dtype=np.uint8), Distinct(pa.array([""])), flaw=flaw)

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
        flaw = next((part.flaw for part in parts if part.flaw), None)
        return Cells(np.concatenate(pieces), Distinct(encoded.dictionary), flaw=flaw)

    def take(self, rows: Array) -> "Cells":
        return replace(self, codes=self.codes[rows])

    def same_as(self, other: "Cells") -> bool:
        known: dict[str, int] = {}
        mine, theirs = (
            np.array([known.setdefault(text, len(known)) for text in cells.distinct.texts()], dtype=np.int64)[
                cells.codes
            ]
            for cells in (self, other)
        )
        return np.array_equal(mine, theirs)


def _narrow(codes: Array, count: int) -> Array:
    return codes.astype(np.min_scalar_type(count))


def is_numeral(text: str) -> bool:
    """With either decimal mark."""
    return bool(re.fullmatch(r"[-+−]?([0-9]+[.,]?[0-9]*|[.,][0-9]+)([eE][-+]?[0-9]+)? ?%?", text.strip()))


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
    separator: str | None = None  # empty for a workbook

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
        alike = [column for column in self.columns if column.casefold() == name.casefold()]
        return alike[0] if len(alike) == 1 else None

    def cells(self, name: str, span: Span | None = None) -> Cells:
        found = self.find(name)
        if found is None:
            raise self._absent(name, span)
        if found in self.ambiguous:
            message = f"{self.label} has several columns called `{found}`, and they differ"
            raise mistake("repeated-column", message, span, "rename one of them in the file")
        if flaw := self.columns[found].flaw:
            raise mistake("bad-cell", f"`{found}` in {self.label} holds {flaw.holds}", span, flaw.cure)
        return self.columns[found]

    def _absent(self, name: str, span: Span | None) -> RiskError:
        guess = closest(name, self.columns)
        if guess:
            hint = f"did you mean `{spell_name(guess).strip('`')}`?"
        else:
            hint = f"its columns are {listing(f'`{column[:40]}`' for column in self.columns)}"
        if len(self.columns) == 1:
            hint += '; if that is several, state the `separator`, as in `data "..." (separator = ";")`'
        elif not self.options.columns and 2 * sum(map(is_numeral, self.columns)) >= len(self.columns) > 0:
            hint += "; if that is a row of data, name the columns with `columns = (...)` or `--columns`"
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

    def place_in(self, row: SupportsInt) -> str:
        """The same, with the table's name."""
        return f"{self.place(int(row))} of {self.label}"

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
