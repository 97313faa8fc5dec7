"""The comment above a query: where this engine may differ from `predict` on this model."""

import textwrap
from collections.abc import Iterator

from riskdsl._export import caveats
from riskdsl._export.sql.cells import missing_codes, missing_words, other_spellings
from riskdsl._export.sql.dialects import Dialect
from riskdsl._ir.model import Model

_OF_NUMBERS = {
    "postgres": "PostgreSQL stops with an error at text beyond the range of a double, such as 1e999 or 1e-999.",
    "sqlite": "SQLite can misread the last binary digit of a number, which matters only to a value right on a cut.",
}


def head(model: Model, dialect: Dialect) -> str:
    lines = (line for caveat in _caveats(model, dialect) for line in textwrap.wrap(caveat, 110, subsequent_indent="  "))
    return "".join(f"-- {line}\n" for line in lines)


def _caveats(model: Model, dialect: Dialect) -> Iterator[str]:
    columns = [model.columns[name] for name in model.needed_columns]
    if not dialect.is_executed:
        yield f"riskdsl is not tested on {dialect.name}. Compare this query with riskdsl predict on your own rows."
    if dialect.name == "snowflake":
        yield (
            "Plain names are in capitals, as Snowflake stores those made without quotes. "
            "If yours were made with quotes and small letters, select from a view that renames them."
        )
    if any(column.type != "text" for column in columns):
        yield "Where riskdsl predict refuses a cell that is no finite number or date, this query gives NULL and a note."
    if dialect.name in _OF_NUMBERS and any(column.type != "text" or missing_codes(column) for column in columns):
        yield _OF_NUMBERS[dialect.name]
    if not dialect.normalizes_text:
        yield from _of_accents(model)
    if dialect.name in ("snowflake", "redshift", "bigquery", "databricks", "spark") and _reads_text(model):
        yield "A column whose collation ignores case or accents may match levels that riskdsl predict tells apart."
    yield from caveats.of_typed_exports(model)


def _reads_text(model: Model) -> bool:
    return any(model.columns[name].type == "text" for name in model.needed_columns)


def _of_accents(model: Model) -> Iterator[str]:
    parts = [part for expr in model.expressions for part in expr.walk()]
    texts = [str(part.value) for part in parts if part.op == "text"]
    texts += [word for name in model.needed_columns for word in missing_words(model.columns[name])]
    if any(map(other_spellings, texts)):
        yield (
            "This query does not normalize Unicode. It finds a level whose accents are joined to their letters or "
            "follow them, but may miss rarer spellings, such as accents in another order. Store text as NFC."
        )
    for test in (part for part in parts if part.op in ("==", "!=")):
        sides = [argument.bare for argument in test.args]
        if all(side.op == "column" and model.columns[str(side.value)].type == "text" for side in sides):
            yield "Two columns of text are compared without normalizing Unicode. Store both as NFC."
            return
