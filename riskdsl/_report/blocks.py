"""What every result is made of. `terminal.py`, `markdown.py` and `templates/blocks.html` set these, and escape them."""

import math
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal

from riskdsl._analysis.card_table import Line, Variable

Grid = Sequence[Sequence[str]]

# A table with more columns than this beside its first goes on below, so that no page or terminal cuts it off.
_MOST_COLUMNS, _MOST_CHARACTERS = 10, 100


@dataclass(frozen=True)
class Heading:
    text: str
    is_title: bool = False


@dataclass(frozen=True)
class Text:
    text: str
    tone: Literal["plain", "note", "caution", "code"] = "plain"


@dataclass(frozen=True)
class Notes:
    texts: Sequence[str]


@dataclass(frozen=True)
class Table:
    """Its first row has the headings. Without further rows it is left out, as is any column with nothing to show."""

    caption: str
    grid: Grid
    words: Collection[int] = (0,)  # the columns of text; a negative one counts from the end
    note: str = ""
    is_grouped: bool = False  # rows with the same first cell belong together
    is_sideways: bool = False  # it reads best with its headings down the side
    hints: Mapping[str, str] = field(default_factory=dict)  # small print under a first cell, on a page

    @property
    def columns(self) -> list[tuple[Sequence[str], bool]]:
        """Each with whether it is text."""
        columns = list(zip(*self.grid, strict=True))
        words = {place % len(columns) for place in self.words} if columns else set()
        return [(cells, place in words) for place, cells in enumerate(columns) if set(cells[1:]) - {"", "-"}]

    @property
    def parts(self) -> list[tuple[Grid, list[bool]]]:
        """Grids of about equal width that each start with the first column, and which of their columns are text."""
        if not (columns := self.columns):
            return []
        most = _MOST_COLUMNS
        if self.is_sideways:
            columns = [(row, not place) for place, row in enumerate(zip(*(cells for cells, _ in columns), strict=True))]
            widest = max(len(f"  {cell}") for cells, _ in columns[1:] for cell in cells)
            most = max(1, min(most, _MOST_CHARACTERS // widest))
        first, *rest = columns
        length = math.ceil(len(rest) / math.ceil(len(rest) / most)) if rest else 1
        pieces = ([first, *rest[start : start + length]] for start in range(0, len(rest) or 1, length))
        return [
            (list(zip(*(cells for cells, _ in piece), strict=True)), [is_text for _, is_text in piece])
            for piece in pieces
        ]


def by_heading(rows: Iterable[Mapping[str, str]]) -> Grid:
    """For headings that are our own words, and so all differ."""
    rows = list(rows)
    headings = list(dict.fromkeys(heading for row in rows for heading in row))
    return [headings, *([row.get(heading, "") for heading in headings] for row in rows)]


@dataclass(frozen=True)
class Card:
    base: Line | None
    variables: list[Variable]

    @property
    def table(self) -> Table:
        rows = [["Base points", "", self.base.shown]] if self.base else []
        rows += [[part.feature.label, line.label, line.shown] for part in self.variables for line in part.printed]
        return Table("", [["Variable", "Value", "Points"], *rows], (0, 1), is_grouped=True)


@dataclass(frozen=True)
class Figure:
    """Only a page draws it, by calling `draw` with the axes and the `arguments`."""

    caption: str
    draw: Callable[..., Any]
    arguments: Sequence[Any]
    panels: int = 1
    is_wide: bool = False


Block = Heading | Text | Notes | Table | Card | Figure


def filled(blocks: Iterable[Block]) -> list[Block]:
    def is_empty(block: Block) -> bool:
        match block:
            case Table():
                return not block.columns
            case Notes():
                return not any(block.texts)
        return isinstance(block, Text | Heading) and not block.text

    return [block for block in blocks if not is_empty(block)]


def sentences(*parts: object) -> str:
    """Those of them that apply, as one paragraph."""
    return " ".join(part for part in parts if part and isinstance(part, str))
