"""Loads the Lark grammar."""

import re
from contextlib import suppress
from functools import cache
from pathlib import Path

from lark import Lark
from lark.lexer import PatternRE, PatternStr, TerminalDef

_INSTALLED = Path(__file__).with_name("risk.lark")
_IN_CHECKOUT = Path(__file__).parents[2] / "grammar" / "risk.lark"
_TABLES = Path(__file__).parent / "__pycache__" / "risk.lark.tables"
_WORD_END = r"(?![\w\u0300-\u036f])"


def _match_whole_words(terminal: TerminalDef) -> None:
    # Left as plain strings, keywords would split longer words: `android` into `and roid`.
    if isinstance(terminal.pattern, PatternStr) and terminal.pattern.value.isalpha():
        terminal.pattern = PatternRE(terminal.pattern.value + _WORD_END)
        terminal.priority = 1


@cache
def parser() -> Lark:
    grammar = (_INSTALLED if _INSTALLED.exists() else _IN_CHECKOUT).read_text(encoding="utf-8")
    with suppress(OSError):  # in a read-only install, the tables are built each time
        _TABLES.parent.mkdir(exist_ok=True)
    return Lark(
        f"{grammar}\n// {_WORD_END}\n",  # Lark renews the cached tables when this text changes
        cache=str(_TABLES),
        parser="lalr",
        start=["statement", "expression"],
        propagate_positions=True,
        edit_terminals=_match_whole_words,
    )


def spelling(terminal: str) -> str | None:
    """The one way to write a keyword or a sign; `None` for names, numbers and text."""
    pattern = parser().get_terminal(terminal).pattern
    if isinstance(pattern, PatternStr):
        return pattern.value
    return pattern.value.removesuffix(_WORD_END) if pattern.value.endswith(_WORD_END) else None


def keywords() -> list[str]:
    words = (spelling(terminal.name) for terminal in parser().terminals)
    return sorted(word for word in words if word and word.isalpha())


@cache
def statement_keywords() -> tuple[str, ...]:
    accepted = parser().parse_interactive("", start="statement").accepts()  # type: ignore[no-untyped-call]
    return tuple(sorted(word for terminal in accepted if (word := spelling(terminal))))


def pattern(terminal: str) -> re.Pattern[str]:
    return re.compile(parser().get_terminal(terminal).pattern.to_regexp())
