"""An expression for a reader who does not program: `status == "bad"` is `status is “bad”`."""

import re
from collections.abc import Callable

_TOKEN = re.compile(r'"(?:\\.|[^"\\])*"|`(?:``|[^`])*`|[=!<>]=|\*|\b[^\W\d]\w*')
_OPERATORS = {"==": "is", "!=": "is not", ">=": "≥", "<=": "≤", "*": "×"}


def in_words(expression: str, label_of: Callable[[str], str | None] = lambda _: None) -> str:
    def word(token: re.Match[str]) -> str:
        text = token[0]
        if text[0] == '"':
            return "“" + re.sub(r"\\(.)", r"\1", text[1:-1]) + "”"
        name = text[1:-1].replace("``", "`") if text[0] == "`" else text
        return _OPERATORS.get(text) or label_of(name) or name

    return _TOKEN.sub(word, expression)
