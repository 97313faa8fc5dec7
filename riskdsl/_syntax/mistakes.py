"""Puts a parser's complaint into a person's words."""

import re
import unicodedata

from lark import UnexpectedInput, UnexpectedToken

from riskdsl._diagnostics import RiskError, closest, listing, mistake
from riskdsl._syntax.grammar import spelling, statement_keywords
from riskdsl._syntax.help import STATEMENTS
from riskdsl._syntax.source import Source

_FOUND = re.compile(r'"[^"\r\n]*"|\w+|&&|\|\||\*\*|[=<>!]+|\.+|.', re.DOTALL)
_WRITE_INSTEAD = {
    "≥": ">=", "≤": "<=", "≠": "!=", "=>": ">=", "=<": "<=", "<>": "!=", "===": "==", "**": "^",
    "&&": "and", "&": "and", "||": "or", "|": "or", "!": "not", "−": "-", "–": "-", "—": "-",
    "×": "*", "÷": "/", "…": "..", "...": "..", "[": "(", "]": ")", "{": "(", "}": ")", "，": ",",
    "％": "%", "：": ":", "（": "(", "）": ")",
}  # fmt: skip
_OPERATORS = {"+", "-", "*", "/", "^", "==", "!=", "<", "<=", ">", ">=", "and", "or", "not", "in", "is", "("}


def explain(error: UnexpectedInput, source: Source, start: int, end: int) -> RiskError:
    text = source.text[start:end]
    ended = isinstance(error, UnexpectedToken) and error.token.type == "$END"
    position = len(text) if ended else error.pos_in_stream or 0
    accepted = error.interactive_parser.accepts()  # type: ignore[no-untyped-call]
    expected = _expected(accepted)
    first_word = text.split(maxsplit=1)[0] if text.strip() else ""
    usage = f"for example: {STATEMENTS[first_word].example}" if first_word in STATEMENTS else None
    match = _FOUND.match(text, position)
    if not match:
        unclosed = text.count("(") > text.count(")")
        hint = "close the bracket" if unclosed else "remove the comma" if text.endswith(",") else usage
        return mistake("syntax", f"the line ends too soon: expected {expected}", source.span(end, end), hint)
    found = match.group()
    span = source.span(start + position, start + match.end())
    if position == 0 and found.isidentifier() and "PREDICT" in accepted:
        guess = closest(found, statement_keywords())
        hint = f"did you mean `{guess}`?" if guess else f"statements: {listing(statement_keywords(), 40)}"
        return mistake("unknown-statement", f"no statement starts with `{found}`", span, hint)
    lines_before = text[:position].rstrip(" \t")
    if lines_before.endswith(("\n", "\r")) and text.count("(") > text.count(")"):
        opened = start + lines_before.rindex("(") if "(" in lines_before else start
        return mistake("syntax", "this bracket is never closed", source.span(opened, opened + 1), "add `)`")
    hint = _hint(found, text[:position], text[position:], accepted) or usage
    shown = f"`{found[:40]}`" if found.isprintable() else f"the character U+{ord(found[0]):04X}"
    return mistake("syntax", f"expected {expected}, found {shown}", span, hint)


def _expected(accepted: set[str]) -> str:
    words = {word for terminal in accepted - {"$END"} if (word := spelling(terminal))}
    choices = []
    if "NUMBER" in accepted:
        choices, words = ["a value"], words - _OPERATORS - {"true", "false"}
    elif "NAME" in accepted:
        choices = ["a name"]
    elif "or" in words or "+" in words:
        choices, words = ["an operator"], words - _OPERATORS
    choices += ["text in double quotes"] * ("TEXT" in accepted and not accepted & {"NUMBER", "NAME"})
    choices = [f"`{word}`" for word in sorted(words)] + choices
    choices += ["the end of the line"] * ("$END" in accepted)
    if "PREDICT" in accepted:
        return "a statement"
    return " or ".join(filter(None, [", ".join(choices[:-1]), *choices[-1:]]))


def _hint(found: str, before: str, rest: str, accepted: set[str]) -> str | None:
    words = [word for terminal in accepted - {"$END"} if (word := spelling(terminal))]
    last_word = re.search(r"[^\W\d]\w*$", before[-100:])
    if found in "“”„‘’«»'":
        return 'text goes in straight double quotes: "like this"'
    if len(found) > 1 and found.startswith('"') and "NAME" in accepted:
        return f"a name goes in backticks, not in quotes: `{found[1:-1]}`"
    if found.isidentifier() and (digits := re.search(r"\b\d+$", before[-100:])):
        return f'text goes in double quotes, and such a name in backticks: "{digits.group()}{found}"'
    if found in ('"', "`"):
        return f"close the {found} on the same line"
    if found in _WRITE_INSTEAD:
        return f"write `{_WRITE_INSTEAD[found]}` for `{found}`"
    if found == "=" and "==" in words:
        return "write `==` to compare"
    if found == "==" and "=" in words:
        return "write `=` to give a name"
    if found in ("<", "<=", ">", ">=", "==", "!=") and "and" in words:
        return "comparisons do not chain: write `a < x and x < b`, or `x in a..b`"
    if last_word and (tail := re.match(r"(?:[./-]\w+)+", rest)):
        return f"a name with `{rest[0]}` in it needs backticks: `{last_word.group()}{tail.group()}`"
    if found == ";":
        return "write one statement a line"
    if re.search(r"\b(all|at|exactly)\s*$", before[-20:]) and found in ",:=" and last_word:
        return f"a column called {last_word.group()} needs backticks here: `{last_word.group()}`"
    if found[0].isalpha() and (guess := closest(found, filter(str.isalpha, words))):
        return f"did you mean `{guess}`?"
    if found[0].isalpha() and "," in words and re.search(r"\w\s+$", before[-20:]):
        return "separate names with commas; a name with spaces needs backticks: `Age in years`"
    if len(found) == 1 and not found.isascii() and not found.isalnum():
        return f"remove the {unicodedata.name(found, 'character').lower()}, or put the name in backticks"
    return None
