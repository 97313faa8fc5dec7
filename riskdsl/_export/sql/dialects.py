"""Where engines differ in ways that sqlglot does not translate."""

import re

import sqlglot
from sqlglot import exp

from riskdsl._diagnostics import did_you_mean, mistake
from riskdsl._export.sql.syntax import Sql, call, literal, quoted, sql

# The largest LIMIT that every engine takes.
_ALL_ROWS = 2**62 - 1


class Dialect:
    """By default, sqlglot's translation. In a set of characters to trim, a `-` must come first."""

    is_executed = False
    # Whether a double that is cast to text is known to keep all its digits.
    prints_doubles_fully = False
    normalizes_text = False
    # The function that tests text against a regular expression, where the tests show that one works.
    pattern_test: str | None = None

    def __init__(self, name: str) -> None:
        self.name = name

    def identifier(self, name: str) -> Sql:
        return quoted(name)

    def table(self, name: str) -> Sql:
        parts = map(self.identifier, reversed(name.split(".", 2)))
        return exp.Table(**dict(zip(("this", "db", "catalog"), parts, strict=False)))

    def text(self, cell: Sql) -> Sql:
        """The cell as text that equals only the very same characters."""
        return sql("CAST(cell AS TEXT)", cell=cell)

    def flag_text(self, cell: Sql) -> Sql:
        return self.text(cell)

    def date_text(self, cell: Sql) -> Sql:
        return self.text(cell)

    def ltrim(self, text: Sql, characters: str) -> Sql:
        return exp.Trim(this=text.copy(), expression=literal(characters), position="LEADING")

    def rtrim(self, text: Sql, characters: str) -> Sql:
        return exp.Trim(this=text.copy(), expression=literal(characters), position="TRAILING")

    def trim(self, text: Sql, characters: str) -> Sql:
        return exp.Trim(this=text.copy(), expression=literal(characters))

    def substring(self, text: Sql, start: int, length: Sql) -> Sql:
        return exp.Substring(this=text.copy(), start=literal(start), length=length)

    def fenced(self, step: Sql) -> Sql:
        """The step such that the planner cannot paste its values into their every use, which takes exponential time."""
        return step

    def check_steps(self, count: int) -> None:
        """Raises if the engine takes no chain so long."""

    def string(self, text: str) -> Sql:
        return literal(text)

    def with_own_strings(self, query: Sql) -> Sql:
        for text in [node for node in query.find_all(exp.Literal) if node.is_string]:
            text.replace(self.string(text.this))
        return query

    def spelled(self, query: Sql, pretty: bool) -> str:
        query = self.with_own_strings(query)
        try:
            return str(query.sql(self.name, pretty=pretty, copy=False, unsupported_level=sqlglot.ErrorLevel.RAISE))
        except sqlglot.errors.SqlglotError as error:
            raise mistake("inexpressible", f"{self.name} cannot express this model: {error}") from None


class _Postgres(Dialect):
    """In a spelling that also runs on SQLite and DuckDB."""

    is_executed = True

    def ltrim(self, text: Sql, characters: str) -> Sql:
        return call("LTRIM", text, literal(characters))

    def rtrim(self, text: Sql, characters: str) -> Sql:
        return call("RTRIM", text, literal(characters))

    def trim(self, text: Sql, characters: str) -> Sql:
        return call("TRIM", text, literal(characters))

    def substring(self, text: Sql, start: int, length: Sql) -> Sql:
        return call("SUBSTR", text, literal(start), length)

    def fenced(self, step: Sql) -> Sql:
        return step.limit(_ALL_ROWS, copy=False).offset(0, copy=False)


class _Sqlite(_Postgres):
    def trim(self, text: Sql, characters: str) -> Sql:
        """By code points, which survive a change of the file's line ends."""
        return call("TRIM", text, call("CHAR", *(literal(ord(character)) for character in characters)))


class _DuckDb(_Postgres):
    prints_doubles_fully = True
    normalizes_text = True
    pattern_test = "REGEXP_MATCHES"

    def text(self, cell: Sql) -> Sql:
        return call("NFC_NORMALIZE", exp.Collate(this=super().text(cell), expression=exp.Var(this="C")))

    def trim(self, text: Sql, characters: str) -> Sql:
        """By code points, which survive a change of the file's line ends."""
        listed = "".join(rf"\x{{{ord(character):x}}}" for character in characters)
        return call("REGEXP_REPLACE", text, literal(f"^[{listed}]+|[{listed}]+$"), literal(""), literal("g"))

    def fenced(self, step: Sql) -> Sql:
        return step


class _MySql(Dialect):
    """MySQL's TRIM takes off a string, not a set of characters, so patterns do that."""

    is_executed = True
    prints_doubles_fully = True
    pattern_test = "REGEXP_INSTR"
    # MySQL and MariaDB nest at most 63 queries, and a user's view or INSERT takes some of those.
    _MOST_STEPS = 60

    def text(self, cell: Sql) -> Sql:
        unicode = exp.Cast(this=cell.copy(), to=exp.DataType.build("CHAR CHARACTER SET utf8mb4", udt=True))
        return exp.Collate(this=unicode, expression=exp.Var(this="utf8mb4_bin"))

    def ltrim(self, text: Sql, characters: str) -> Sql:
        return call("REGEXP_REPLACE", text, literal(f"^[{characters}]+"), literal(""))

    def rtrim(self, text: Sql, characters: str) -> Sql:
        return call("REGEXP_REPLACE", text, literal(f"[{characters}]+$"), literal(""))

    def trim(self, text: Sql, characters: str) -> Sql:
        return call("REGEXP_REPLACE", text, literal(f"^[{characters}]+|[{characters}]+$"), literal(""))

    def fenced(self, step: Sql) -> Sql:
        return step.limit(_ALL_ROWS, copy=False)

    def check_steps(self, count: int) -> None:
        if count > self._MOST_STEPS:
            message = f"this model takes {count} steps, each on the last one's result; mysql allows {self._MOST_STEPS}"
            raise mistake("inexpressible", message, hint="prepare the most deeply nested feature as a column")

    def string(self, text: str) -> Sql:
        """The same characters whatever the connection's character set, and under NO_BACKSLASH_ESCAPES."""
        if "\\" in text or not text.isprintable():
            return exp.Introducer(this="_utf8mb4", expression=exp.HexString(this=text.encode().hex()))
        return literal(text) if text.isascii() else exp.Introducer(this="_utf8mb4", expression=literal(text))


class _TSql(Dialect):
    """LTRIM and RTRIM take no set of characters before SQL Server 2022."""

    _LONGEST_TEXT = 4000

    def text(self, cell: Sql) -> Sql:
        unicode = exp.cast(cell, f"NVARCHAR({self._LONGEST_TEXT})")
        return exp.Collate(this=unicode, expression=exp.Var(this="Latin1_General_100_BIN2"))

    def date_text(self, cell: Sql) -> Sql:
        """A plain cast would give `Dec 31 2020 11:59PM`. Style 126 is ISO's."""
        return self.text(call("CONVERT", exp.Var(this=f"NVARCHAR({self._LONGEST_TEXT})"), cell, literal(126)))

    def ltrim(self, text: Sql, characters: str) -> Sql:
        first_other = call("PATINDEX", literal(f"%[^{characters}]%"), sql("x || '|'", x=text))
        return call("SUBSTRING", text, first_other, literal(self._LONGEST_TEXT))

    def rtrim(self, text: Sql, characters: str) -> Sql:
        return call("REVERSE", self.ltrim(call("REVERSE", text), characters))

    def fenced(self, step: Sql) -> Sql:
        return step.limit(_ALL_ROWS, copy=False)

    def string(self, text: str) -> Sql:
        return exp.National(this=text)


class _Redshift(Dialect):
    def flag_text(self, cell: Sql) -> Sql:
        """A BOOLEAN cannot be cast to text, but any type can be written as JSON."""
        as_json = call("JSON_SERIALIZE", exp.Cast(this=cell.copy(), to=exp.DataType.build("SUPER", "redshift")))
        return self.trim(as_json, '"')

    def fenced(self, step: Sql) -> Sql:
        return step.offset(0, copy=False)


class _Snowflake(Dialect):
    def identifier(self, name: str) -> Sql:
        """A name that was made without quotes is stored in capitals."""
        return quoted(name.upper() if re.fullmatch(r"[A-Za-z_][A-Za-z0-9_$]*", name) else name)


_KINDS: dict[str, type[Dialect]] = {
    "postgres": _Postgres,
    "sqlite": _Sqlite,
    "duckdb": _DuckDb,
    "mysql": _MySql,
    "tsql": _TSql,
    "bigquery": Dialect,
    "snowflake": _Snowflake,
    "redshift": _Redshift,
    "databricks": Dialect,
    "spark": Dialect,
    "trino": Dialect,
}
DIALECTS = tuple(_KINDS)


def dialect_named(name: str) -> Dialect:
    name = {"postgresql": "postgres"}.get(name.lower(), name.lower())
    if name not in _KINDS:
        raise mistake("inexpressible", f"there is no SQL dialect `{name}`", hint=did_you_mean(name, DIALECTS))
    return _KINDS[name](name)
