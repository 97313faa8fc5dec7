"""Sets blocks as plain text."""

import textwrap
from collections.abc import Iterable, Sequence

from rich.cells import cell_len

from riskdsl._diagnostics import printable
from riskdsl._report.blocks import Block, Card, Figure, Grid, Heading, Notes, Table, Text, filled

# In characters.
_TEXT_WIDTH, _NOTE_WIDTH, _LABEL_WIDTH, _HEADING_WIDTH = 100, 120, 48, 14


def wrap(text: str, width: int) -> list[str]:
    """A wide character, as in Chinese, takes the room of two."""
    padded = "".join(f"\0{character}" if cell_len(character) == 2 else character for character in printable(text))
    return [line.replace("\0", "") for line in textwrap.wrap(padded, width)]


def _aligned(rows: Grid, is_text: Sequence[bool]) -> str:
    cells = [[printable(cell).replace("\n", " ") for cell in row] for row in rows]
    widths = [max(map(cell_len, column)) for column in zip(*cells, strict=True)]

    def padded(cell: str, width: int, is_left: bool) -> str:
        room = " " * (width - cell_len(cell))
        return cell + room if is_left else room + cell

    return "\n".join(("  " + "  ".join(map(padded, row, widths, is_text))).rstrip() for row in cells)


def _filled(text: str, width: int = _TEXT_WIDTH, indent: str = "") -> str:
    return textwrap.fill(
        text, width, initial_indent=indent, subsequent_indent=indent, break_on_hyphens=False, break_long_words=False
    )


def _grid(table: Table, rows: Grid, is_text: Sequence[bool]) -> str:
    if table.is_sideways:
        return _aligned([[row[0].upper(), *row[1:]] for row in rows], is_text)
    headings, *body = rows
    if table.is_grouped:
        body = [["" if place and row[0] == body[place - 1][0] else row[0], *row[1:]] for place, row in enumerate(body)]
    widths = (
        max(_HEADING_WIDTH, *map(cell_len, [*cells, *heading.split()]))
        for heading, *cells in zip(headings, *body, strict=True)
    )
    lines = list(map(wrap, headings, widths))
    height = max(map(len, lines))
    return _aligned(
        [*zip(*([""] * (height - len(heading)) + heading for heading in lines), strict=True), *body], is_text
    )


def _card(card: Card) -> str:
    rows = [["", "Base points", "", card.base.shown, f"  {card.base.points}"]] if card.base else []
    for place, variable in enumerate(card.variables, 1):
        first, *others = (
            [part, "" if count else line.shown]
            for line in variable.printed
            for count, part in enumerate(wrap(line.label, _LABEL_WIDTH) or [""])
        )
        rows.append([f"{place}.", variable.feature.label, *first, "+ ..." if rows else "  ..."])
        rows += [["", "", *cells, ""] for cells in others]
    rows = rows or [["", "(no terms)", "", "", "  0"]]
    return _aligned([*rows, ["", "", "", "SCORE", "= ..."]], [False, True, True, False, True])


def _set(block: Block) -> str:
    match block:
        case Heading():
            return block.text
        case Text():
            return _filled(block.text, _NOTE_WIDTH, "  ") if block.tone == "note" else _filled(block.text)
        case Notes():
            return "\n".join(f"  {text}" for text in block.texts if text)
        case Table():
            grids = "\n\n".join(_grid(block, *part) for part in block.parts)
            return "\n".join(
                filter(None, [block.caption and f"{block.caption}:", grids, _filled(block.note, indent="  ")])
            )
        case Card():
            return _card(block)
        case Figure():
            return ""


def render(blocks: Iterable[Block]) -> str:
    return printable("\n\n".join(filter(None, map(_set, filled(blocks)))))
