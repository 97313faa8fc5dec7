"""The one layout of a model file."""

import re
from itertools import pairwise

from lark import Token

from riskdsl._diagnostics import LINE_BREAK, Findings, mistake
from riskdsl._syntax.grammar import parser, spelling
from riskdsl._syntax.parser import parse_model
from riskdsl._syntax.source import Source
from riskdsl._syntax.tree import Node

_INDENT = "    "


def format_model(text: str) -> str:
    """The text with even spacing. Comments, line breaks and single empty lines stay where they are."""
    tree = _parsed(text)
    source = Source(text)
    pieces, done = [], 0
    for (start, end), statement in zip(source.statements(), tree.parts, strict=True):
        pieces += [_between(source.text[done:start], "", done > 0), _statement(source, start, end, statement)]
        done = end
    pieces.append(_between(source.text[done:] + "\n", "", done > 0))
    formatted = re.sub(r"\n{3,}", "\n\n", "".join(pieces)).strip("\n")
    formatted += "\n" if formatted else ""
    if _parsed(formatted) != tree:
        raise mistake("internal", "formatting would change this model's meaning, so it is left as it is")
    return formatted


def _parsed(text: str) -> Node:
    findings = Findings()
    tree = parse_model(text, findings)
    findings.raise_if_failed()
    return tree


def _between(gap: str, indent: str, after_code: bool) -> str:
    """The comments and line breaks between two tokens."""
    lines = [line.strip() for line in LINE_BREAK.split(gap)]
    if len(lines) == 1:
        return ""
    first = f"  {lines[0]}" if after_code and lines[0] else lines[0]
    middle = [indent + line if line else "" for line in lines[1:-1] if line or not indent]
    return "\n".join([first, *middle, indent])


def _statement(source: Source, start: int, end: int, statement: Node) -> str:
    text = source.text[start:end]
    tokens = parser().parse_interactive(text, start="statement").exhaust_lexer()
    unary = _unary_signs(statement)
    pieces = [str(tokens[0])]
    for left, right in pairwise(tokens):
        gap = text[left.end_pos : right.start_pos]
        if LINE_BREAK.search(gap):
            pieces.append(_between(gap, _INDENT, True).removesuffix(_INDENT if right == ")" else ""))
        else:
            place = source.span(start + (left.start_pos or 0), start)
            pieces.append("" if (place.line, place.column) in unary or _touch(left, right) else " ")
        pieces.append(right.replace(" ", "") if right.type == "NUMBER" else str(right))
    return "".join(pieces)


def _unary_signs(node: Node) -> set[tuple[int, int]]:
    own = {(node.span.line, node.span.column)} if node.kind in ("negate", "plus") else set()
    return own.union(*map(_unary_signs, node.parts))


def _touch(left: Token, right: Token) -> bool:
    before, after = spelling(left.type), spelling(right.type)
    is_call = after == "(" and left.type in ("NAME", "QUOTED_NAME")
    return is_call or before in ("(", "..", "^") or after in (")", ",", ":", "..", "^")
