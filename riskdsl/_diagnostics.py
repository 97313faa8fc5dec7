"""Mistakes as data, the exception that carries them, and the one renderer."""

import difflib
import re
import unicodedata
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import asdict, dataclass, replace
from typing import TYPE_CHECKING, Any, Literal, cast

if TYPE_CHECKING:
    from riskdsl.results._evaluation import DiagnosticResult

Severity = Literal["error", "warning", "note"]
LINE_BREAK = re.compile(r"\r\n|\r|\n")
_SHOWN_CHARACTERS = 120


@dataclass(frozen=True)
class Span:
    """A stretch of source text. Characters count from 1; the end is just past the last one."""

    line: int
    column: int
    end_line: int
    end_column: int


@dataclass(frozen=True)
class Diagnostic:
    """One error, warning or note. The position is `None` where it has no place in the source."""

    severity: Severity
    code: str
    message: str
    line: int | None = None
    column: int | None = None
    end_line: int | None = None
    end_column: int | None = None
    hint: str | None = None

    def to_dict(self) -> "DiagnosticResult":
        """The diagnostic as `riskdsl check --json` prints it."""
        return cast("DiagnosticResult", asdict(self))


class RiskError(Exception):
    """A mistake in a model, its data or a file. `diagnostics` lists all that were found."""

    def __init__(self, diagnostics: Sequence[Diagnostic], source: str = "", filename: str = "<model>"):
        super().__init__(diagnostics, source, filename)
        self.diagnostics = list(diagnostics)
        self.source = source
        self.filename = filename

    def __str__(self) -> str:
        return "\n\n".join(render(diagnostic, self.source, self.filename) for diagnostic in self.diagnostics)


class NoModelError(RiskError):
    """A fit that gave no model. `status` is `infeasible`, which is proved, or `unknown`.

    `result` is what `riskdsl fit --json` prints; for an infeasible model it has the `conflict`.
    """

    def __init__(
        self,
        diagnostics: Sequence[Diagnostic],
        source: str = "",
        filename: str = "<model>",
        result: Mapping[str, Any] | None = None,
    ):
        super().__init__(diagnostics, source, filename)
        self.result = dict(result or {})
        self.status: str = self.result.get("status", "unknown")


def diagnose(
    severity: Severity, code: str, message: str, span: Span | None = None, hint: str | None = None
) -> Diagnostic:
    return Diagnostic(severity, code, message, hint=hint, **(asdict(span) if span else {}))


def mistake(code: str, message: str, span: Span | None = None, hint: str | None = None) -> RiskError:
    return RiskError([diagnose("error", code, message, span, hint)])


@contextmanager
def located_in(source: str, filename: str) -> Iterator[None]:
    """Gives the mistakes raised inside the source text that their positions refer to."""
    try:
        yield
    except RiskError as error:
        if error.source in ("", source):
            error.source, error.filename = source, filename
        raise


@contextmanager
def needing_extra(extra: str) -> Iterator[None]:
    try:
        yield
    except ModuleNotFoundError as error:
        hint = f'install the `{extra}` extra: pip install "riskdsl[{extra}]"'
        raise mistake("not-installed", f"this needs `{error.name}`, which is not installed", hint=hint) from None


class Findings:
    """Collects diagnostics, so that one run reports every mistake."""

    def __init__(self, found: Iterable[Diagnostic] = ()) -> None:
        self._found = list(found)

    def warn(self, code: str, message: str, span: Span | None = None, hint: str | None = None) -> None:
        self._found.append(diagnose("warning", code, message, span, hint))

    def note(self, code: str, message: str, span: Span | None = None, hint: str | None = None) -> None:
        self._found.append(diagnose("note", code, message, span, hint))

    def error(self, code: str, message: str, span: Span | None = None, hint: str | None = None) -> None:
        self._found.append(diagnose("error", code, message, span, hint))

    @contextmanager
    def catching(self, span: Span | None = None) -> Iterator[None]:
        """Records the mistakes raised inside and goes on. Those without a place get `span`."""
        try:
            yield
        except RiskError as error:
            for diagnostic in error.diagnostics:
                self._found.append(
                    replace(diagnostic, **asdict(span)) if span and diagnostic.line is None else diagnostic
                )

    @property
    def failed(self) -> bool:
        return any(diagnostic.severity == "error" for diagnostic in self._found)

    def sorted(self) -> list[Diagnostic]:
        return sorted(dict.fromkeys(self._found), key=lambda diagnostic: (diagnostic.line or 0, diagnostic.column or 0))

    def as_dicts(self) -> list["DiagnosticResult"]:
        return [diagnostic.to_dict() for diagnostic in self.sorted()]

    def raise_if_failed(self) -> None:
        if self.failed:
            raise RiskError(self.sorted())


def closest(word: str, choices: Iterable[str]) -> str | None:
    """The choice that `word` is most likely a slip for."""
    folded = {choice.casefold(): choice for choice in choices}
    matches = difflib.get_close_matches(word.casefold()[:100], folded, n=1, cutoff=0.65)
    return folded[matches[0]] if matches else None


def did_you_mean(word: str, choices: Iterable[str]) -> str | None:
    """A hint with the nearest choice, or else with the first few."""
    known = list(choices)
    if match := closest(word, known):
        return f"did you mean `{match}`?"
    return f"choose from {listing(f'`{name}`' for name in known)}" if known else None


def listing(items: Iterable[str], most: int = 12) -> str:
    everything = list(items)
    rest = f" and {len(everything) - most:,} more" if len(everything) > most else ""
    return ", ".join(everything[:most]) + rest


def counted(count: float, noun: str) -> str:
    return f"{count:,.10g} {noun}{'' if count == 1 else 's'}"


def printable(text: str) -> str:
    """Text that cannot steer a terminal."""
    return re.sub(r"[\x00-\x09\x0b-\x1f\x7f-\x9f\ud800-\udfff]", "\ufffd", text)


def render(diagnostic: Diagnostic, source: str, filename: str) -> str:
    """The diagnostic with its source line, the span marked."""
    lines = [f"{diagnostic.severity}[{diagnostic.code}]: {diagnostic.message}"]
    source_lines = LINE_BREAK.split(source.removeprefix("\ufeff"))
    gutter = " " * len(str(diagnostic.line or 0))
    if diagnostic.line and diagnostic.column:
        lines.append(f"{gutter}--> {filename}:{diagnostic.line}:{diagnostic.column}")
        if source and diagnostic.line <= len(source_lines):
            text, marks = _marked(source_lines[diagnostic.line - 1], diagnostic)
            lines += [f"{gutter} |", f"{diagnostic.line} | {text}".rstrip(), f"{gutter} | {marks}"]
    if diagnostic.hint:
        lines.append(f"{gutter} = hint: {diagnostic.hint}")
    return printable("\n".join(lines))


def _marked(text: str, diagnostic: Diagnostic) -> tuple[str, str]:
    start = (diagnostic.column or 1) - 1
    end = (diagnostic.end_column or 1) - 1 if diagnostic.end_line == diagnostic.line else len(text)
    hidden = max(0, start - _SHOWN_CHARACTERS // 2) if len(text) > _SHOWN_CHARACTERS else 0
    text = text[hidden : hidden + _SHOWN_CHARACTERS].replace("\t", " ")
    before, inside = text[: start - hidden], text[start - hidden : end - hidden]
    return text, " " * _width(before) + "^" * max(1, _width(inside))


def _width(text: str) -> int:
    return sum(
        0 if unicodedata.category(letter) in ("Mn", "Cf") else 1 + (unicodedata.east_asian_width(letter) in "WF")
        for letter in text
    )
