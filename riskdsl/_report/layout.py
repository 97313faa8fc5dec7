"""Plain-text tables and numbers."""

import textwrap
from collections.abc import Sequence

from rich.cells import cell_len

from riskdsl._analysis.metrics import SHARES
from riskdsl._diagnostics import printable
from riskdsl._ir.expr import percent

Grid = Sequence[Sequence[str]]


def aligned(rows: Grid, sides: str = "<", indent: str = "  ") -> str:
    """`sides` has `<` or `>` for each column; its last holds for the rest."""
    cells = [[printable(cell).replace("\n", " ") for cell in row] for row in rows]
    widths = [max(map(cell_len, column)) for column in zip(*cells, strict=True)]

    def padded(cell: str, index: int) -> str:
        room = " " * (widths[index] - cell_len(cell))
        return cell + room if sides[min(index, len(sides) - 1)] == "<" else room + cell

    return "\n".join(
        (indent + "  ".join(padded(cell, index) for index, cell in enumerate(row))).rstrip() for row in cells
    )


def wrap(text: str, width: int) -> list[str]:
    """A wide character, as in Chinese, takes the room of two."""
    padded = "".join("\0" * (cell_len(each) == 2) + each for each in printable(text))
    return [line.replace("\0", "") for line in textwrap.wrap(padded, width)]


def paragraphs(*parts: str) -> str:
    return printable("\n\n".join(filter(None, parts)))


def number(value: float | None, digits: int = 4) -> str:
    if value is None:
        return "-"
    return f"{value:,.0f}" if 10**digits <= abs(value) < 1e15 else f"{value + 0.0:.{digits}g}"


def total(value: float | None) -> str:
    """A count of rows, or a sum of their weights."""
    return number(value, 7) if value is None or abs(value) >= 1e7 else f"{value + 0.0:,.7g}"


def metric(name: str, value: float | None) -> str:
    if value is None or name in ("rmse", "deviance"):
        return number(value)
    return percent(value) if name in SHARES else f"{value:z.{4 if name in ('log_loss', 'brier') else 3}f}"


def span(name: str, ends: Sequence[float] | None) -> str:
    return f"{metric(name, ends[0])} to {metric(name, ends[1])}" if ends else "-"


def risk(value: float) -> str:
    return "<0.1%" if value < 0.0005 else ">99.9%" if value >= 0.9995 else percent(value)
