"""Figures as they are printed. One that is not known is a dash."""

import math
from collections.abc import Sequence

from riskdsl._analysis.metrics import SHARES
from riskdsl._ir.expr import percent


def number(value: float | None, digits: int = 4) -> str:
    if value is None or math.isnan(value):
        return "-"
    return f"{value:,.0f}" if 10**digits <= abs(value) < 1e15 else f"{value + 0.0:.{digits}g}"


def total(value: float | None) -> str:
    """A count of rows, or a sum of their weights."""
    return number(value, 7) if value is None or not abs(value) < 1e7 else f"{value + 0.0:,.7g}"


def metric(name: str, value: float | None) -> str:
    if value is None or name in ("rmse", "deviance"):
        return number(value)
    return percent(value) if name in SHARES else f"{value:z.{4 if name in ('log_loss', 'brier') else 3}f}"


def span(name: str, ends: Sequence[float] | None) -> str:
    return f"{metric(name, ends[0])} to {metric(name, ends[1])}" if ends else "-"


def risk(value: float | None) -> str:
    if value is None:
        return "-"
    return "<0.1%" if value < 0.0005 else ">99.9%" if value >= 0.9995 else percent(value)


def share(value: float | None) -> str:
    return "-" if value is None or math.isnan(value) else percent(value)


def fixed(value: float | None, digits: int) -> str:
    return "-" if value is None or math.isnan(value) else f"{value:z.{digits}f}"
