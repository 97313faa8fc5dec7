"""Cuts source text into statements, and finds the line and column of a place in it."""

import bisect
import re
from collections.abc import Iterator

from riskdsl._diagnostics import LINE_BREAK, Span

_QUOTED = r'"(?:[^"\\\r\n]|\\[^\r\n])*"?|`[^`\r\n]*`?'
_PIECE = re.compile(rf"{_QUOTED}|#[^\r\n]*|[\r\n(),]|[^\s(),#\"`]+")


class Source:
    def __init__(self, text: str) -> None:
        self.text = text.removeprefix("\ufeff")
        self._line_starts = [0, *(match.end() for match in LINE_BREAK.finditer(self.text))]

    def span(self, start: int, end: int) -> Span:
        return Span(*self._place(start), *self._place(end))

    def offsets(self, span: Span) -> tuple[int, int]:
        starts = self._line_starts
        return starts[span.line - 1] + span.column - 1, starts[span.end_line - 1] + span.end_column - 1

    def _place(self, offset: int) -> tuple[int, int]:
        line = bisect.bisect_right(self._line_starts, offset)
        return line, offset - self._line_starts[line - 1] + 1

    def statements(self, offset: int = 0) -> Iterator[tuple[int, int]]:
        """Where each statement from `offset` on starts and ends, without the comments around it."""
        start, end, depth, last = -1, 0, 0, ""
        for match in _PIECE.finditer(self.text, offset):
            piece = match.group()
            if piece in "\r\n":
                if start >= 0 and depth <= 0 and last != ",":
                    yield start, end
                    start, depth = -1, 0
            elif not piece.startswith("#"):
                start = match.start() if start < 0 else start
                end, last = match.end(), piece
                depth += (piece == "(") - (piece == ")")
        if start >= 0:
            yield start, end

    def too_deep(self, start: int, end: int, most: int) -> int | None:
        """Where a bracket opens inside `most` others. The parser takes long to find that out."""
        depth = 0
        for match in _PIECE.finditer(self.text, start, end):
            depth += (match.group() == "(") - (match.group() == ")")
            if depth > most:
                return match.start()
        return None

    def one_line(self, start: int, end: int) -> str:
        """A stretch of the text without its comments and line breaks."""
        pieces, done = [], start
        for match in _PIECE.finditer(self.text, start, end):
            if match.group()[0] not in "#\r\n":
                pieces.append(f" {match.group()}" if match.start() > done else match.group())
                done = match.end()
        return "".join(pieces)
