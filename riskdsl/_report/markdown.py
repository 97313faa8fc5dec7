"""Sets blocks as Markdown."""

import re
from collections.abc import Iterable

from riskdsl._diagnostics import printable
from riskdsl._report.blocks import Block, Card, Figure, Heading, Notes, Table, Text, filled


def _text(text: str) -> str:
    """Marks that mean nothing where they stand, such as the `_` inside a name, stay bare."""
    escaped = re.sub(r"[\\`*\[\]|~$#]|(?<![^\W_])_|_(?![^\W_])|(?<=:)/(?=/)", r"\\\g<0>", " ".join(text.split()))
    return re.sub(r"<(?=[^\s\d])", "&lt;", escaped.replace("&", "&amp;"))


def _table(table: Table) -> str:
    columns = (
        [_text(heading), "---" if is_text else "---:", *map(_text, cells)]
        for (heading, *cells), is_text in table.columns
    )
    grid = "\n".join(f"| {' | '.join(row)} |" for row in zip(*columns, strict=True))
    return "\n\n".join(filter(None, [table.caption and f"{_text(table.caption)}:", grid, _text(table.note)]))


def _set(block: Block) -> str:
    match block:
        case Heading():
            return f"{'#' if block.is_title else '##'} {_text(block.text)}"
        case Text():
            return _text(block.text)
        case Notes():
            return "\n".join(f"- {_text(text)}" for text in block.texts if text)
        case Table():
            return _table(block)
        case Card():
            how = "Take the one line of each variable that is true. SCORE is the sum of the points."
            return f"{_table(block.table)}\n\n{how}"
        case Figure():
            return ""


def render(blocks: Iterable[Block]) -> str:
    return printable("\n\n".join(filter(None, map(_set, filled(blocks))))) + "\n"
