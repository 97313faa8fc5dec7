"""A fitted model without riskdsl: one file a format."""

from collections.abc import Sequence

from riskdsl._diagnostics import did_you_mean, mistake
from riskdsl._export.pmml import to_pmml
from riskdsl._export.python import to_python
from riskdsl._export.risk import to_risk
from riskdsl._export.scorecard import to_scorecard
from riskdsl._export.tariff import to_tariff
from riskdsl._ir import limits
from riskdsl._ir.model import Model
from riskdsl._report import markdown, model_blocks, shape_blocks


def _to_markdown(model: Model) -> str:
    return markdown.render(model_blocks.document(model, shape_blocks.tables(model)))


def _to_form(model: Model) -> str:
    from riskdsl._report.html import form

    return form(model)


_WITH_REASONS = {"python": to_python, "pmml": to_pmml}
_DOCUMENTS = {
    "markdown": _to_markdown,
    "scorecard": to_scorecard,
    "tariff": to_tariff,
    "form": _to_form,
    "risk": to_risk,
}


def export(
    model: Model, to: str, dialect: str | None, table: str, keep: Sequence[str], reasons: int, is_plain: bool
) -> str:
    if not 0 <= reasons <= limits.REASONS:
        raise mistake("bad-value", f"`reasons` must lie between 0 and {limits.REASONS}, and is {reasons}")
    if to == "sql":
        from riskdsl._export.sql import to_sql

        return to_sql(model, dialect or "postgres", table, keep, reasons, is_plain)
    if to not in (others := [*_WITH_REASONS, *_DOCUMENTS]):
        raise mistake("bad-value", f"there is no export `{to}`", hint=did_you_mean(to, ["sql", *others]))
    if dialect or keep or is_plain or table != "data":
        raise mistake("bad-value", "a dialect, a table, kept columns and `plain` apply to SQL only")
    if to in _WITH_REASONS:
        return _WITH_REASONS[to](model, reasons)
    if reasons:
        raise mistake("bad-value", "reasons apply to SQL, Python and PMML only")
    return _DOCUMENTS[to](model)
