"""What all plots share: their style, their labels, and the way to SVG. They draw bins and tables, never rows."""

import io
import re
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any, NamedTuple

import matplotlib
from matplotlib.figure import Figure
from rich.cells import set_cell_size

from riskdsl._diagnostics import printable
from riskdsl._report.layout import wrap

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


class Plot(NamedTuple):
    svg: str
    notes: list[str]  # for its caption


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


@contextmanager
def _figure(buffer: io.BytesIO, panels: int, format: str) -> Iterator[Any]:
    # The browser sets the text, so a glyph that Matplotlib's font lacks does no harm.
    with matplotlib.rc_context(_STYLE), warnings.catch_warnings(action="ignore", category=UserWarning):
        figure = Figure(figsize=(WIDTH * panels, HEIGHT), layout="constrained")
        yield figure.subplots(1, panels)
        figure.savefig(buffer, format=format, dpi=200, metadata={"Date": None} if format == "svg" else None)


def drawn(draw: Callable[..., object], *arguments: Any, panels: int, format: str) -> bytes:
    buffer = io.BytesIO()
    with _figure(buffer, panels, format) as axes:
        draw(axes, *arguments)
    return buffer.getvalue()


def inline(draw: Callable[..., Caption | None], *arguments: Any, panels: int = 1) -> Plot:
    """For a page, which needs no prologue, metadata or namespaces."""
    buffer = io.BytesIO()
    with _figure(buffer, panels, "svg") as axes:
        caption = draw(axes, *arguments)
    svg = buffer.getvalue().decode()
    bare = re.sub(r'(?s)<metadata>.*?</metadata>| xmlns(:xlink)?="[^"]*"', "", svg[svg.index("<svg") :], count=3)
    return Plot(bare, caption.notes if caption else [])
