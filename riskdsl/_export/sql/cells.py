"""Reads a column as `predict` does, whether the table holds it as text or not."""

import math
import re
import sys
import unicodedata
from collections import defaultdict
from itertools import product
from string import ascii_lowercase, ascii_uppercase, digits

from sqlglot import exp

from riskdsl._export.sql import dates
from riskdsl._export.sql.dialects import Dialect
from riskdsl._export.sql.steps import Steps
from riskdsl._export.sql.syntax import Sql, among, call, case, literal, sql
from riskdsl._ir.dates import ISO
from riskdsl._ir.model import Column
from riskdsl._ir.values import FLAG_WORDS, JUST_BEYOND, MISSING_WORDS, NUMERAL, aliases

# Unicode's white space, the last of which is the ideographic space.
_BLANKS = "".join(filter(str.isspace, map(chr, range(0x3001))))
_PERCENT_GAPS = " \xa0\u202f"
_THIRD = sql("CAST(1 AS DOUBLE PRECISION) / 3")
# Each accented letter doubles a level's spellings.
_MOST_MIXED_ACCENTS = 4
_NUMBER = re.compile(NUMERAL)
_DAY_LENGTH = len("2000-01-01")
_ASCII_LOWER = str.maketrans(ascii_uppercase, ascii_lowercase)


def missing_codes(column: Column) -> list[float]:
    codes = (float(code) for code in column.missing if _NUMBER.fullmatch(str(code)))
    return list(filter(math.isfinite, codes))


def missing_words(column: Column) -> list[str]:
    return [code for code in column.missing if isinstance(code, str)]


def other_spellings(text: str) -> list[str]:
    """The text with some of its accents written as characters of their own."""
    decomposed = unicodedata.normalize("NFD", text)
    letters = [sorted({letter, unicodedata.normalize("NFD", letter)}) for letter in text]
    if sum(len(letter) > 1 for letter in letters) > _MOST_MIXED_ACCENTS:
        return [decomposed]
    return [spelling for spelling in map("".join, product(*letters)) if spelling != text]


class CellReader:
    """`refusals` gives, for each column of numbers or dates, the test for a cell that `predict` would refuse."""

    def __init__(self, steps: Steps, dialect: Dialect) -> None:
        self._steps = steps
        self._dialect = dialect
        self.refusals: dict[str, Sql] = {}

    def read(self, name: str, column: Column) -> Sql:
        steps, dialect = self._steps, self._dialect
        cell = steps.source(name)
        text = self._trimmed(
            {"flag": dialect.flag_text, "date": dialect.date_text}.get(column.type, dialect.text)(cell)
        )
        lower = sql("LOWER(text)", text=text)
        # DuckDB prints the sign of a NaN.
        absent = [among(lower, MISSING_WORDS if column.type == "text" else (*MISSING_WORDS, "-nan"))]
        if words := missing_words(column):
            absent.append(
                among(text, [spelling for word in words for spelling in (word, *self._other_spellings(word))])
            )
        if days := [word for word in words if ISO.fullmatch(word) and len(word) == _DAY_LENGTH]:
            absent.append(among(dialect.substring(text, 1, literal(_DAY_LENGTH)), days))
        codes = missing_codes(column)
        if column.type in ("number", "flag") or codes:
            number = self._number(text, cell if column.type == "number" else None)
            if codes:
                absent.append(among(number, codes))
        branches = [(code, exp.Null()) for code in absent]
        if column.type == "text":
            return self._level(steps.named(case(branches + self._unpadded(text), text), "cell"), column)
        if column.type == "flag":
            for value in (1, 0):
                meaning_it = [word for word, meaning in FLAG_WORDS.items() if meaning == value]
                branches.append((among(lower, meaning_it), literal(value)))
        if column.type == "date":
            value = steps.named(case(branches, dates.days(text, steps, dialect)), "cell")
        else:
            branches += [(self._is_finite(number, text), number), *self._bounds(text, column)]
            value = steps.named(case(branches), "cell")
        self.refusals[name] = sql(
            "value IS NULL AND text IS NOT NULL AND is_absent = 0",
            value=value,
            text=text,
            is_absent=case([(exp.or_(*absent), literal(1))], literal(0)),
        )
        return value

    def _other_spellings(self, text: str) -> list[str]:
        return [] if self._dialect.normalizes_text else other_spellings(text)

    def _trimmed(self, text: Sql) -> Sql:
        """Without white space, nor the quotes that a CSV reader leaves on a cell that follows `, `."""
        bare = sql("TRIM(text)", text=text)
        unquoted = sql(
            """CASE WHEN text LIKE ' %' AND bare LIKE '"%"' THEN inside ELSE text END""",
            text=text,
            bare=bare,
            inside=self._dialect.substring(bare, 2, sql("LENGTH(bare) - 2", bare=bare)),
        )
        return self._steps.named(self._dialect.trim(unquoted, _BLANKS), "text")

    def _number(self, text: Sql, cell: Sql | None) -> Sql:
        """The number that the text spells, or else NULL. Left alone, SQLite and MySQL would read any text as 0."""
        steps, dialect = self._steps, self._dialect
        numeral = sql(
            "LOWER(REPLACE(CASE WHEN text = unmarked THEN text ELSE percentage END, '−', '-'))",
            text=text,
            unmarked=dialect.rtrim(text, "%"),
            percentage=dialect.rtrim(dialect.substring(text, 1, sql("LENGTH(text) - 1", text=text)), _PERCENT_GAPS),
        )
        numeral = steps.named(numeral, "numeral")
        percent_sign = sql("LENGTH(text) - LENGTH(numeral)", text=text, numeral=numeral)
        number = sql(
            "CAST(CASE WHEN percent_sign = 0 THEN numeral WHEN percent_sign <= 2 THEN share END AS DOUBLE PRECISION)",
            percent_sign=percent_sign,
            numeral=numeral,
            share=self._hundredth(numeral),
        )
        if cell is not None and not dialect.prints_doubles_fully:
            # Through text, a REAL's 0.7 is the 0.7 that `predict` reads. But some engines print too few digits.
            stored = steps.named(cell, "stored")
            number = sql(
                "CASE WHEN CAST(printed AS DOUBLE PRECISION) <> third AND numeral = LOWER(spelling) "
                "THEN CAST(cell AS DOUBLE PRECISION) ELSE number END",
                printed=dialect.text(_THIRD),
                third=_THIRD,
                numeral=numeral,
                spelling=dialect.text(stored),
                cell=stored,
                number=number,
            )
        return steps.named(case([(self._is_numeral(numeral), number)]), "number")

    def _hundredth(self, numeral: Sql) -> Sql:
        """By the exponent, which rounds once where dividing by 100 would round twice."""
        mantissa = self._dialect.rtrim(numeral, f"-+{digits}")
        lowered = sql("CAST(REPLACE(numeral, mantissa, '') AS INT) - 2", numeral=numeral, mantissa=mantissa)
        return sql(
            "CASE WHEN numeral LIKE '%e%' THEN mantissa || exponent ELSE numeral || 'e-2' END",
            numeral=numeral,
            mantissa=mantissa,
            exponent=self._dialect.text(lowered),
        )

    def _is_numeral(self, text: Sql) -> Sql:
        if self._dialect.pattern_test:
            return call(self._dialect.pattern_test, text, literal(f"^{_NUMBER.pattern}$"))
        ltrim, rtrim = self._dialect.ltrim, self._dialect.rtrim
        unsigned = ltrim(text, "-+")
        return sql(
            "exponent_mark IN ('', 'e', 'e+', 'e-') AND LENGTH(text) - LENGTH(unsigned) <= 1 "
            "AND text NOT LIKE '%.%.%' AND text NOT LIKE '% %' AND unpointed NOT LIKE 'e%' AND unpointed <> '' "
            "AND text = finished",
            text=text,
            unsigned=unsigned,
            exponent_mark=rtrim(ltrim(unsigned, f".{digits}"), digits),
            unpointed=ltrim(text, "-+."),
            finished=rtrim(text, "-+e"),
        )

    def _is_finite(self, number: Sql, text: Sql) -> Sql:
        if self._dialect.name == "mysql":  # reads 1e999 as the largest double
            template = "ABS(number) < largest OR (ABS(number) = largest AND text LIKE '%797693134862315%')"
            return sql(template, number=number, text=text, largest=sys.float_info.max)
        return sql("ABS(number) <= largest", number=number, largest=sys.float_info.max)

    def _bounds(self, text: Sql, column: Column) -> list[tuple[Sql, Sql]]:
        """Branches for cells such as <0.01, where their exact value does not matter."""
        if not column.alike_beyond:
            return []
        dialect, (low, high) = self._dialect, column.alike_beyond
        first, two = (dialect.substring(text, 1, literal(count)) for count in (1, 2))
        is_long, length = among(two, ("<=", ">=")), sql("LENGTH(text)", text=text)
        rest = case([(is_long.copy(), dialect.substring(text, 3, length))], dialect.substring(text, 2, length.copy()))
        bound = self._number(self._steps.named(dialect.ltrim(rest, " "), "bound"), None)
        step = sql(
            "CASE WHEN is_included THEN 0 WHEN is_whole = 1 AND x = FLOOR(x) THEN 1 ELSE share * (ABS(x) + share) END",
            is_included=exp.or_(is_long, among(first, "≤≥")),
            is_whole=int(column.whole),
            x=bound,
            share=JUST_BEYOND,
        )
        step = self._steps.named(step, "step")
        below, above = (sql(f"x {sign} step", x=bound, step=step) for sign in "-+")
        return [
            (sql("is_below AND x <= low", is_below=among(first, "<≤"), x=below, low=low), below),
            (sql("is_above AND x >= high", is_above=among(first, ">≥"), x=above, high=high), above),
        ]

    def _level(self, text: Sql, column: Column) -> Sql:
        """The level that a cell means. Some engines' LOWER knows only ASCII, so the usual capitals are listed too."""
        spellings: dict[str, set[str]] = defaultdict(set)
        for alias, level in aliases(column.levels).items():
            cased = {alias, level, alias.upper(), alias.title(), alias.capitalize()}
            spellings[level] |= {word.translate(_ASCII_LOWER) for word in cased if word.lower() == alias}
        exact = [
            (among(text, others), literal(level)) for level in column.levels if (others := self._other_spellings(level))
        ]
        lower = sql("LOWER(text)", text=text)
        meant = [
            (
                among(lower, sorted({*found, *(other for word in found for other in self._other_spellings(word))})),
                literal(level),
            )
            for level, found in spellings.items()
        ]
        return self._steps.named(case(exact + meant, text), "cell") if exact or meant else text

    def _unpadded(self, text: Sql) -> list[tuple[Sql, Sql]]:
        """Branches that give `2` for `2.00`, and a date without its midnight."""
        dialect = self._dialect
        up_to_point = dialect.rtrim(text, "0")
        is_padded_number = sql(
            "text LIKE '%.%0' AND after_digits = '.' AND text NOT LIKE '--%' AND unsigned NOT LIKE '.%'",
            text=text,
            after_digits=dialect.ltrim(dialect.ltrim(up_to_point, "-"), digits),
            unsigned=dialect.ltrim(text, "-"),
        )
        is_midnight = sql(
            "text LIKE '____-__-__ 00:00:00' AND after_date = ' 00:00:00'",
            text=text,
            after_date=dialect.ltrim(text, f"-{digits}"),
        )
        return [
            (is_padded_number, dialect.rtrim(up_to_point, ".")),
            (is_midnight, dialect.substring(text, 1, literal(_DAY_LENGTH))),
        ]
