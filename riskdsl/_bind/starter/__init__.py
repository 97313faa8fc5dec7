"""Writes a first model for a table."""

import math
import re
from collections import defaultdict
from collections.abc import Iterable

import numpy as np

from riskdsl._bind.cuts import DEFAULT_MOST
from riskdsl._bind.starter.draft import Draft, commented
from riskdsl._bind.starter.outcome import (
    event_statements,
    length_statements,
    outcome_statements,
    typed_expression,
    with_grades,
)
from riskdsl._data.table import Table
from riskdsl._diagnostics import mistake
from riskdsl._ir.arrays import Floats
from riskdsl._ir.expr import percent, spell, spell_name
from riskdsl._ir.spec import ReadOptions
from riskdsl._ir.values import Values
from riskdsl._syntax.formatter import format_model

_HEADERS = {"score": "risk score", "scorecard": "risk score", "rule": "decision rule", "gam": "gam"}
_CODES = (-9999, -999, -99, -9, -8, -7, -1, 99, 888, 999, 9999, 99999)
# More candidate terms than this put a proof out of a minute's reach.
_TERMS_IN_REACH = 150
# Over the rows: a cut that gains less than this in the loss changes next to nothing.
_LEAST_GAIN = 0.1
# The odds of the event, as multiples of the training rows', at which a first scorecard refers and declines.
_BAND_ODDS = (1.0, 3.0)
_REFERENCE = [
    "",
    "# The card is fitted to a smooth model's risks, which are less noisy than the outcomes.",
    "reference auto",
]


def _names(names: Iterable[str]) -> str:
    """A list that goes on over lines after its commas."""
    lines = [""]
    for name in map(spell_name, names):
        lines += [""] * (len(lines[-1]) + len(name) > 78 and lines[-1] != "")
        lines[-1] += f"{name}, "
    return "\n".join(lines).removesuffix(", ")


def _likely_codes(numbers: Floats) -> list[float]:
    """Conventional codes that lie apart from all the other values."""
    found = [float(code) for code in _CODES if (numbers == code).sum() >= 2]
    rest = numbers[~np.isnan(numbers) & ~np.isin(numbers, found)]
    return [code for code in found if len(rest) and (code < 0 <= rest.min() or code > 2 * np.abs(rest).max())]


def starter(
    table: Table,
    path: str,
    options: ReadOptions,
    outcome: str,
    kind: str | None,
    time: str | None,
    exposure: str | None,
) -> str:
    if (time and (exposure or kind in ("rule", "scorecard"))) or (exposure and kind not in (None, "gam")):
        raise mistake("wrong-kind", "`time` goes with a score or a GAM, and `exposure` with a GAM that has no `time`")
    if not table.size:
        raise mistake("empty-data", f"{table.label} has no rows")
    outcome, grades = with_grades(outcome)
    if grades and (time or exposure or kind in ("rule", "scorecard")):
        raise mistake("wrong-kind", "a graded outcome goes with a score or a GAM that has no `time` or `exposure`")
    expr = typed_expression(table, outcome)
    length = typed_expression(table, text) if (text := time or exposure) else None
    draft = Draft(table, expr, grades, length)
    if time:
        (predict, y), kind = event_statements(draft, expr), kind or "score"
    else:
        predict, y, kind = outcome_statements(draft, expr, "gam" if exposure else kind)
    outcome_columns = [table.find(name) or name for name in (*expr.columns(), *(length.columns() if length else ()))]
    if length:
        statements, y = length_statements(draft, length, "time" if time else "exposure", y)
        predict += statements
    others = (name for name in table.columns if name not in outcome_columns)
    reasons = {name: draft.reason_to_leave_out(name, y, would_fill=kind in ("score", "rule")) for name in others}
    left_out = {name: reason for name, reason in reasons.items() if reason}
    kept = {name: draft.resolver.rows.column(name).take(~np.isnan(y)) for name in reasons if name not in left_out}
    if cluster := draft.repeated_identifier(left_out, ~np.isnan(y)):
        predict += [*commented(f"Rows with the same {cluster} are not independent."), f"cluster {spell_name(cluster)}"]
    if not kept:
        raise mistake("incomplete", f"no column of {table.label} can serve as a feature")
    amounts = [name for name in kept if draft.resolver.column(name).type == "number"]
    stated = [
        f"{key} = {'(' + ', '.join(map(spell, value)) + ',)' if isinstance(value, tuple) else spell(value)}"
        for key, value in vars(options).items()
        if value is not None
    ]
    title = re.sub(r"[^0-9A-Za-z_]+", "_", outcome_columns[0]).strip("_").lower() or "model"
    lines = [f"{_HEADERS[kind]} {spell_name(title)}", ""]
    lines += [
        f"data {spell(path)}" + f" ({', '.join(stated)})".replace("\t", "\\t") * bool(stated),
        *predict,
        "",
    ]
    lines += [f"missing {', '.join(map(spell, marks))} for {_names(names)}" for marks, names in draft.marks.items()]
    codes = {name: found for name in amounts if (found := _likely_codes(kept[name].numbers))}
    notes = ["", "# Leave out anything that is not known at the time of the prediction."]
    notes += [line for name, reason in left_out.items() for line in commented(f"Left out {name}: {reason}.")]
    features = "features all" + f" except {_names(left_out)}" * bool(left_out)
    if kind == "scorecard":
        lines += commented("These look like codes, not amounts. Each gets a bin of its own.") * bool(codes)
        lines += [*_naming_codes("special", codes), *notes, *_scorecard(features, kept, y[~np.isnan(y)])]
        return format_model("\n".join(lines))
    lines += commented(
        "These look like codes for a missing value. If they are, remove the `#`; `special` gives each a term."
    ) * bool(codes)
    lines += [f"# {line}" for statement in _naming_codes("missing", codes) for line in statement.splitlines()]
    if kind == "gam":
        advice = "# `pairs 5` adds the strongest interactions, and `monotone increasing NAME` holds a direction."
        return format_model("\n".join([*lines, *notes, features, "", advice]))
    if gaps := [name for name in amounts if kept[name].missing.any()]:
        shares = ", ".join(f"{name} {percent(kept[name].missing.mean())}" for name in gaps)
        lines += [
            *commented(f"Missing: {shares}."),
            "# Without this, a missing value would score like the lowest value.",
            f"fill median for {_names(gaps)}",
        ]
    level_terms = sum(
        len(values.distinct()) if values.levels else 1 for name, values in kept.items() if name not in amounts
    )
    cuts = max(3, (_TERMS_IN_REACH - level_terms) // max(len(amounts), 1))
    lines += [*notes, features + f": thresholds(max = {cuts})" * (cuts < DEFAULT_MOST)]
    lines += ["", "# A term is one level, or one cut such as `age >= 60`. A feature may have several, which add up."]
    lines += ["points -5..5", *["scale auto"] * (kind == "score"), "use at most 5 terms"]
    lines += _REFERENCE * (kind == "score")
    return format_model("\n".join(lines))


def _naming_codes(keyword: str, codes: dict[str, list[float]]) -> list[str]:
    """A statement for each set of codes that some columns share."""
    sharing: dict[str, list[str]] = defaultdict(list)
    for name, found in codes.items():
        sharing[", ".join(map(spell, found))].append(name)
    return [f"{keyword} {spelled} for {_names(names)}" for spelled, names in sharing.items()]


def _scorecard(features: str, kept: dict[str, Values], y: Floats) -> list[str]:
    rate = float((y == 1).mean())
    refer, decline = (_round_risk(odds * rate / (odds * rate + 1 - rate)) for odds in _BAND_ODDS)
    texts = [name for name, values in kept.items() if values.levels and len(values.distinct()) > 2]
    return [
        f"{features}: bins(max = 6, least = 5%)",
        *[f"feature {_names(texts)}: categories(max = 6, least = 5%)"] * bool(texts),
        "# `monotone increasing NAME` lets the risk only rise with a feature; `shape valley NAME` gives one turn.",
        "use at most 12 features",
        "# This drops the cuts that change next to nothing.",
        f"penalty {np.format_float_positional(_LEAST_GAIN / len(y), 1, fractional=False)}",
        *_REFERENCE,
        "",
        "scale 600 at odds 50, double every 20",
        f"# The event rate is {percent(rate)}. Set these by your own policy.",
        f'bands "approve" < {refer}%, "refer" < {decline}%, "decline"',
    ]


def _round_risk(risk: float) -> str:
    """In percent, with two digits of it or of what it lacks of 100."""
    decimals = max(0, 1 - math.floor(math.log10(100 * min(risk, 1 - risk))))
    return f"{100 * risk:.{decimals}f}"
