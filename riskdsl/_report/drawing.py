"""What all plots share: their style, their labels, and the way to SVG. They draw bins and tables, never rows."""

import io
import re
import warnings
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from rich.cells import set_cell_size

from riskdsl._diagnostics import printable
from riskdsl._ir.arrays import Floats
from riskdsl._report.blocks import Figure
from riskdsl._report.terminal import wrap

INK, GREY, ACCENT = "#17406b", "#8793a0", "#b26a00"
# In inches.
WIDTH, WIDE, HEIGHT, LINE_HEIGHT = 3.4, 7.0, 3.0, 0.15
_MOST_LINES = 3
_STYLE: Any = {
    "font.family": "sans-serif", "font.size": 9, "axes.spines.top": False, "axes.spines.right": False,
    "svg.fonttype": "none", "svg.hashsalt": "riskdsl", "text.parse_math": False, "legend.frameon": False,
    "axes.formatter.use_mathtext": False, "lines.linewidth": 1.5, "lines.markersize": 4,
    "font.sans-serif": ["Arial", "Helvetica", "Liberation Sans", "DejaVu Sans"], "legend.fontsize": 8,
    "axes.edgecolor": GREY, "xtick.color": GREY, "ytick.color": GREY, "xtick.labelcolor": "black",
    "ytick.labelcolor": "black", "axes.titlesize": 9, "axes.titleweight": "bold",
}  # fmt: skip


def wrapped(text: str, width: int) -> str:
    return "\n".join(wrap(text, width))


class Caption:
    """Holds what a plot has no room for, so that nothing is cut or left out without a word."""

    def __init__(self) -> None:
        self.notes: list[str] = []
        self._numbered = 0

    def label(self, text: str, width: int) -> str:
        """The text in lines of this width. A long one gets a number, under which the caption has all of it."""
        if wrapped(text, width).count("\n") < _MOST_LINES:
            return wrapped(text, width)
        self._numbered += 1
        numbered = f"[{self._numbered}] {printable(text)}"
        self.notes.append(numbered)
        return f"{set_cell_size(numbered, width - 1).rstrip()}…"


def drawn(figure: Figure, format: str) -> tuple[bytes, list[str]]:
    """With the notes for its caption."""
    import matplotlib  # it is slow to load, and only pages and files draw
    from matplotlib.figure import Figure as Canvas

    buffer = io.BytesIO()
    # The browser sets the text, so a glyph that Matplotlib's font lacks does no harm.
    with matplotlib.rc_context(_STYLE), warnings.catch_warnings(action="ignore", category=UserWarning):
        canvas = Canvas(figsize=(WIDTH * figure.panels, HEIGHT), layout="constrained")
        caption = figure.draw(canvas.subplots(1, figure.panels), *figure.arguments)
        canvas.savefig(buffer, format=format, dpi=200, metadata={"Date": None} if format == "svg" else None)
    return buffer.getvalue(), caption.notes if caption else []


def inline(figure: Figure) -> tuple[str, list[str]]:
    """For a page, which needs no prologue, metadata or namespaces."""
    encoded, notes = drawn(figure, "svg")
    svg = encoded.decode()
    return re.sub(r'(?s)<metadata>.*?</metadata>| xmlns(:xlink)?="[^"]*"', "", svg[svg.index("<svg") :], count=3), notes


def in_percent(*rulers: Any) -> None:
    for ruler in rulers:
        ruler.set_major_formatter(lambda share, _: f"{100 * share:z.4g}%")


def columns(records: Sequence[Mapping[str, object]], *keys: str) -> list[Floats]:
    """With NaN for what is absent."""
    return [np.array([record.get(key) for record in records], dtype=np.float64) for key in keys]
