"""A Pygments lexer, built from the grammar's own words and patterns."""

from typing import Any, ClassVar

from pygments.lexer import RegexLexer, words
from pygments.token import Comment, Keyword, Name, Number, Operator, Punctuation, String, Whitespace

from riskdsl._syntax.grammar import keywords, pattern


class RiskLexer(RegexLexer):
    name = "riskdsl"
    aliases = ["risk"]  # noqa: RUF012
    filenames = ["*.risk"]  # noqa: RUF012
    tokens: ClassVar[dict[str, list[Any]]] = {
        "root": [
            (r"\s+", Whitespace),
            (pattern("COMMENT").pattern, Comment.Single),
            (pattern("TEXT").pattern, String.Double),
            (pattern("QUOTED_NAME").pattern, Name),
            (r"\.\.|[=!<>]=|[-+*/^<>=]", Operator),
            (pattern("NUMBER").pattern, Number),
            (words(keywords(), suffix=r"\b"), Keyword),
            (pattern("NAME").pattern + r"(?=\()", Name.Function),
            (pattern("NAME").pattern, Name),
            (r"[(),:]", Punctuation),
        ]
    }
