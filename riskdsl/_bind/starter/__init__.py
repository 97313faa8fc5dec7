"""Writes a first model for a table."""

import math
import re
from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from typing import Any

import numpy as np

from riskdsl._bind.cuts import DEFAULT_MOST
from riskdsl._bind.sample import require_column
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
from riskdsl._ir.weights import rare_below
from riskdsl._syntax.formatter import format_model

_HEADERS = {"score": "risk score", "scorecard": "risk score", "rule": "decision rule", "gam": "gam"}
_CODES = (-9999, -999, -99, -9, -8, -7, -1, 99, 888, 999, 9999, 99999)
# More candidate terms than these put a proof out of reach: a rule's, and that of a score of few variables.
_RULE_TERMS, _SCORE_TERMS = 150, 600
_FEWEST_CUTS, _MOST_CUTS = 3, 20
# The log likelihood that a cut must gain, on a score and on a scorecard. Less changes next to nothing.
_LEAST_GAIN, _LEAST_SCORECARD_GAIN = 0.2, 0.1
# The odds of the event, as multiples of the training rows', at which a first scorecard refers and declines.
_BAND_ODDS = (1.0, 3.0)
# A protected amount with more values than this is parted at its median.
_MOST_GROUPS = 12
_SHAPES = [
    "# Each variable's risk rises or falls, or turns once where the rows plainly say so.",
    "shape auto all",
]
_RULE = [
    "",
    "# A term is one level, or one cut such as `age >= 60`. A feature may have several, which add up.",
    "points -5..5",
    "use at most 5 terms",
]
_REFERENCE = [
    "# The card is fitted to a smooth model's risks, which are less noisy than the outcomes.",
    "reference auto",
]


def _names(names: Iterable[Any], spelled: Callable[[Any], str] = spell_name) -> str:
    """A list that goes on over lines after its commas."""
    lines = [""]
    for name in map(spelled, names):
        if lines[-1] and len(lines[-1]) + len(name) > 78:
            lines.append("")
        lines[-1] += f"{name}, "
    return "\n".join(lines).removesuffix(", ")


def _likely_codes(numbers: Floats) -> list[float]:
    """Conventional codes that lie apart from all the other values."""
    found = [float(code) for code in _CODES if (numbers == code).sum() >= 2]
    rest = numbers[~np.isnan(numbers) & ~np.isin(numbers, found)]
    return [code for code in found if len(rest) and (code < 0 <= rest.min() or code > 2 * np.abs(rest).max())]


def starter(
    table: Table,
    path: str | None,
    options: ReadOptions,
    outcome: str,
    kind: str | None,
    time: str | None,
    exposure: str | None,
    groups: Sequence[str] = (),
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
    others = [name for name in table.columns if name not in outcome_columns]
    reasons = {name: draft.reason_to_leave_out(name, y, is_small_card=kind in ("score", "rule")) for name in others}
    for name in groups:
        require_column(table, name, [])
        reasons[table.find(name) or name] = "it is protected"
    left_out = {name: reason for name, reason in reasons.items() if reason}
    kept = {name: draft.resolver.rows.column(name).take(~np.isnan(y)) for name in reasons if name not in left_out}
    if cluster := draft.repeated_identifier(left_out, ~np.isnan(y)):
        predict += [*commented(f"Rows with the same {cluster} are not independent."), f"cluster {spell_name(cluster)}"]
    if not kept:
        raise mistake("incomplete", f"no column of {table.label} can serve as a feature")
    title = re.sub(r"[^0-9A-Za-z_]+", "_", outcome_columns[0]).strip("_").lower() or "model"
    lines = [f"{_HEADERS[kind]} {spell_name(title)}", "", *_data(path, options), *predict, ""]
    lines += [f"missing {', '.join(map(spell, marks))} for {_names(names)}" for marks, names in draft.marks.items()]
    amounts = [name for name in kept if draft.resolver.column(name).type == "number"]
    if codes := {name: found for name in amounts if (found := _likely_codes(kept[name].numbers))}:
        lines += _about_codes(codes, kind)
    lines += ["", "# Leave out anything that is not known at the time of the prediction."]
    lines += [line for name, reason in left_out.items() for line in commented(f"Left out {name}: {reason}.")]
    features = f"features all except {_names(left_out)}" if left_out else "features all"
    graded = {name: order for name in kept if kind != "gam" and (order := draft.grades(name, y))}
    ordered = [f"feature {spell_name(name)}: ordered({_names(order, spell)})" for name, order in graded.items()]
    texts = [name for name, values in kept.items() if values.levels and len(values.distinct()) > 2]
    known = y[~np.isnan(y)]
    if kind == "gam":
        advice = "# `pairs 5` adds the strongest interactions, and `monotone increasing NAME` holds a direction."
        lines += [features, "", advice]
    elif kind == "scorecard":
        lines += [f"{features}: bins(max = 6, least = 5%)", *ordered]
        lines += _scorecard([name for name in texts if name not in graded], known, decides=bool(groups))
    else:
        level_terms = sum(len(kept[name].distinct()) if name in texts else 1 for name in kept if name not in amounts)
        terms, most = (_RULE_TERMS, DEFAULT_MOST) if kind == "rule" else (_SCORE_TERMS, _MOST_CUTS)
        cuts = min(max(_FEWEST_CUTS, (terms - level_terms) // max(len(amounts), 1)), most)
        lines += [f"{features}: thresholds(max = {cuts})", *ordered]
        lines += _RULE if kind == "rule" else [*_about_gaps(list(kept.values())), *_score(len(known))]
    can_be_fair = not length and set(known.tolist()) <= {0, 1}
    lines += [line for name in groups for line in _about_fairness(name, draft.read(name), kind, can_be_fair)]
    return format_model("\n".join(lines))


def _data(path: str | None, options: ReadOptions) -> list[str]:
    stated = [
        f"{key} = {'(' + ', '.join(map(spell, value)) + ',)' if isinstance(value, tuple) else spell(value)}"
        for key, value in vars(options).items()
        if value is not None
    ]
    listed = f" ({', '.join(stated)})".replace("\t", "\\t") if stated else ""
    return [f"data {spell(path)}{listed}"] if path else []


def _about_codes(codes: dict[str, list[float]], kind: str) -> list[str]:
    if kind == "scorecard":
        return ["# These look like codes, not amounts. Each gets a bin of its own.", *_naming_codes("special", codes)]
    advice = "These look like codes for a missing value. If they are, remove the `#`; `special` gives each a term."
    statements = _naming_codes("missing", codes)
    return [*commented(advice), *(f"# {line}" for statement in statements for line in statement.splitlines())]


def _about_gaps(columns: list[Values]) -> list[str]:
    is_incomplete = np.any([values.missing for values in columns], axis=0)
    if (count := int(is_incomplete.sum())) < rare_below(np.ones(len(is_incomplete))):
        return []
    advice = f"{count:,} rows lack some value. Each is drawn ten times, so that no points are earned by its absence."
    return [*commented(advice), "impute 10"]


def _about_fairness(name: str, values: Values, kind: str, can_be_fair: bool) -> list[str]:
    across = spell_name(name)
    if values.levels is None and len(values.distinct()) > _MOST_GROUPS:
        across = f"{across} >= {spell(float(np.nanmedian(values.numbers)))}"
    statement = f"fair {'negative_rate' if kind == 'scorecard' else 'positive_rate'} across {across} ratio 80%"
    advice = f"Other columns may stand in for {name}. To hold its groups' rates together, remove the `#`."
    if not can_be_fair:
        advice = f"`evaluate --by` compares the groups of {name}. The next line needs an outcome of yes or no."
    return ["", *commented(advice), f"# {statement}"]


def _penalty(gain: float, rows: int) -> list[str]:
    price = np.format_float_positional(gain / rows, 1, fractional=False)
    return ["# This drops the cuts that change next to nothing.", f"penalty {price}"]


def _score(rows: int) -> list[str]:
    return [
        "",
        "# At most five questions. Each cut is worth a few points, and a variable's safest line scores 0.",
        "use at most 5 features",
        "points -3..3",
        "points from 0",
        "scale auto",
        *_SHAPES,
        *_penalty(_LEAST_GAIN, rows),
        *_REFERENCE,
    ]


def _naming_codes(keyword: str, codes: dict[str, list[float]]) -> list[str]:
    """A statement for each set of codes that some columns share."""
    sharing: dict[str, list[str]] = defaultdict(list)
    for name, found in codes.items():
        sharing[", ".join(map(spell, found))].append(name)
    return [f"{keyword} {spelled} for {_names(names)}" for spelled, names in sharing.items()]


def _scorecard(texts: list[str], y: Floats, decides: bool) -> list[str]:
    """A limit on a rate must know which edge of the bands it is to judge."""
    rate = float((y == 1).mean())
    refer, decline = (_round_risk(odds * rate / (odds * rate + 1 - rate)) for odds in _BAND_ODDS)
    return [
        *([f"feature {_names(texts)}: categories(max = 6, least = 5%)"] if texts else []),
        "",
        "use at most 12 features",
        *_SHAPES,
        *_penalty(_LEAST_SCORECARD_GAIN, len(y)),
        *_REFERENCE,
        "",
        "scale 600 at odds 50, double every 20",
        f"# The event rate is {percent(rate)}. Set these by your own policy.",
        f'bands "approve" < {refer}%, "refer" < {decline}%, "decline"',
        *([f"decide risk >= {refer}%"] if decides else []),
    ]


def _round_risk(risk: float) -> str:
    """In percent, with two digits of it or of what it lacks of 100."""
    decimals = max(0, 1 - math.floor(math.log10(100 * min(risk, 1 - risk))))
    return f"{100 * risk:.{decimals}f}"
