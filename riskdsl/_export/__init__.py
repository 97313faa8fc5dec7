"""A fitted model without riskdsl: one file a format."""

from collections.abc import Sequence

from riskdsl._diagnostics import did_you_mean, mistake
from riskdsl._export.markdown import to_markdown
from riskdsl._export.python import to_python
from riskdsl._ir.model import Model

_PLAIN = {"python": to_python, "markdown": to_markdown}


def export(model: Model, to: str, dialect: str | None, table: str, keep: Sequence[str]) -> str:
    if to == "sql":
        from riskdsl._export.sql import to_sql

        return to_sql(model, dialect or "postgres", table, keep)
    if to not in _PLAIN:
        raise mistake("bad-value", f"there is no export `{to}`", hint=did_you_mean(to, ["sql", *_PLAIN]))
    if dialect or keep or table != "data":
        raise mistake("bad-value", "a dialect, a table and kept columns apply to SQL only")
    return _PLAIN[to](model)
