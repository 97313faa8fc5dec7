"""What the report and the study are made of. `templates/blocks.html` sets each kind, and numbers tables and figures."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from typing import Literal

from riskdsl._report.drawing import Plot
from riskdsl._report.layout import Grid


@dataclass(frozen=True)
class Heading:
    text: str


@dataclass(frozen=True)
class Text:
    text: str
    tone: Literal["plain", "note", "caution", "code"] = "plain"


@dataclass(frozen=True)
class Table:
    """Its first row has the headings, and its first columns are text. Without further rows, it is left out."""

    caption: str
    rows: Grid
    text_columns: int = 1
    note: str = ""
    is_grouped: bool = False  # rows with the same first cell belong together, and show it once
    hints: Mapping[str, str] = field(default_factory=dict)  # small print under a first cell


@dataclass(frozen=True)
class Figure:
    caption: str
    plot: Plot
    is_wide: bool = False


Block = Heading | Text | Table | Figure


@dataclass(frozen=True)
class Section:
    title: str
    blocks: list[Block]

    @property
    def anchor(self) -> str:
        return "-".join(self.title.lower().split())


def sections(parts: Mapping[str, Iterable[Block]]) -> list[Section]:
    """By their titles, without what is empty."""

    def has_content(block: Block) -> bool:
        return len(block.rows) > 1 if isinstance(block, Table) else isinstance(block, Figure) or bool(block.text)

    found = (Section(title, list(filter(has_content, blocks))) for title, blocks in parts.items())
    return [each for each in found if each.blocks]
