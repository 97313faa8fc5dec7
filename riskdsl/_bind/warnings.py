"""Warnings about what spoils a model without being wrong."""

import re
from contextlib import suppress

import numpy as np

from riskdsl._bind.cuts import distribution
from riskdsl._bind.endings import tied_share
from riskdsl._bind.events import censoring_among, is_named_for_censoring
from riskdsl._bind.features import Learned
from riskdsl._bind.identifiers import words_of
from riskdsl._bind.leaks import gives_away
from riskdsl._constraints.context import Evidence
from riskdsl._data.columns import read_column
from riskdsl._diagnostics import Findings, RiskError, listing
from riskdsl._ir.expr import Expr, column, percent, spell, spell_name
from riskdsl._ir.model import Column
from riskdsl._ir.spec import FamilyPlan, Spec
from riskdsl._scoring.evaluate import TableRows

_ROWS_LOOKED_AT = 10_000
_SWAMPING_POINTS = 20
# Where this share of those at risk have their event at one time, Breslow's method shrinks effects by some 5%.
_HEAVY_TIES = 0.1
# A column with more values than this holds amounts, not codes.
_MOST_CODES = 10
_NAMES_A_START = re.compile(r"^((t|time) ?)?(start|begin|entry|enter)( ?(time|days?|months?))?$|^(t|time) ?[01]$")
# Where this share of the rows go on where a censored one ends, that is no chance.
_CHAINED = 0.1


def warn_of_spoilers(
    spec: Spec, family: FamilyPlan, learned: list[Learned], evidence: Evidence, findings: Findings
) -> None:
    if spec.time:
        _warn_of_ties(spec, family, evidence, findings)
        _warn_of_other_endings(spec, evidence, findings)
        _warn_of_censoring_as_event(spec, findings)
        _warn_of_late_starts(spec, evidence, findings)
    some = np.arange(0, evidence.rows.size, 1 + evidence.rows.size // _ROWS_LOOKED_AT)
    y, weight = evidence.outcomes.severity[some], evidence.weight[some]
    for each in learned:
        name, values = each.feature.name, evidence.rows.values(each.feature.expr).take(some)
        if gives_away(values, y, weight):
            hint = "if it is not known before the outcome is, leave it out"
            findings.warn("leak", f"`{name}` all but equals the outcome", each.span, hint)
        if spec.kind.is_card and each.kind.name == "number" and len(learned) > 1 and not values.missing.all():
            distinct, mass = distribution(values.numbers, weight)
            low, high = distinct[np.searchsorted(np.cumsum(mass) / mass.sum(), [0.05, 0.95])]
            if high - low > _SWAMPING_POINTS * max(spec.scale or 1, 1):
                unit = 10 ** int(np.log10(high - low))
                message = f"one point of `{name}` moves the score by about {high - low:,.0f}, which swamps other terms"
                hint = f"use `thresholds`, or rescale it: `feature scaled = {spell_name(name)} / {unit}: number`"
                findings.warn("swamping", message, each.span, hint)


def _warn_of_ties(spec: Spec, family: FamilyPlan, evidence: Evidence, findings: Findings) -> None:
    assert spec.time
    share = tied_share(evidence.outcomes)
    ties = f"event times are heavily tied: on average {percent(share)} of those at risk have their event at one time"
    if family.name == "grouped_time":
        findings.note("grouped-time", f"{ties}, so each time is fitted as the end of a period", spec.time.span)
    elif share >= _HEAVY_TIES:
        message = f"{ties}, and there are too few events to fit each period, so effects and risks come out too small"
        findings.warn("heavy-ties", message, spec.time.span, "give the time in a finer unit, such as days")


def _warn_of_censoring_as_event(spec: Spec, findings: Findings) -> None:
    assert spec.outcome
    if (expr := spec.outcome.expr).op == "column" and is_named_for_censoring(str(expr.value)):
        message = f"by its name, `{expr.value}` may mark the rows without the event; every risk would then be reversed"
        hint = f"if so, write `predict {expr} != 1`; if 1 is the event, write `predict {expr} == 1`"
        findings.warn("censoring-as-event", message, spec.outcome.span, hint)


def _warn_of_late_starts(spec: Spec, evidence: Evidence, findings: Findings) -> None:
    assert spec.time
    if start := _chained_start(spec.time.expr, evidence) or _named_start(evidence):
        message = (
            f"`{start}` looks like the start of each row's follow-up. Start and stop rows are not supported: "
            "each row counts as one person who is at risk from time 0, so the risks would be wrong"
        )
        hint = "give each person one row, with the features as they were at the start and the time to the last stop"
        findings.warn("start-stop", message, spec.time.span, hint)


def _chained_start(time: Expr, evidence: Evidence) -> str | None:
    """Under `time stop - start`, rows that begin where the one above was censored."""
    if time.op != "-" or any(each.op != "column" for each in time.args):
        return None
    stop, start = (evidence.rows.values(each).numbers for each in time.args)
    goes_on, censored = start[1:] == stop[:-1], evidence.outcomes.censored[:-1]
    by_chance = np.mean(start == np.roll(stop, len(stop) // 2))
    return str(time.args[1].value) if (goes_on & censored).sum() > (_CHAINED + by_chance) * len(stop) else None


def _named_start(evidence: Evidence) -> str | None:
    """A column of that name, whose times all come before the follow-up's end."""
    assert isinstance(evidence.rows, TableRows)
    table, time = evidence.rows.table, evidence.outcomes.time
    assert time is not None
    for name in (each for each in table.columns if _NAMES_A_START.match(words_of(each))):
        with suppress(RiskError):  # it holds no numbers
            cells, values = read_column(table, name, Column("number"))
            start = values.numbers[cells.codes]
            if start.max() > 0 and ((start >= 0) & (start <= time)).all() and (start < time).mean() > 1 - _CHAINED:
                return name
    return None


def _warn_of_other_endings(spec: Spec, evidence: Evidence, findings: Findings) -> None:
    assert spec.outcome
    if len(names := spec.outcome.expr.columns()) != 1:
        return
    values = evidence.rows.values(column(names[0]))
    others = values.take(np.flatnonzero(evidence.outcomes.censored)).distinct()
    doubtful = [each for each in others if each not in censoring_among(others)]
    if doubtful and len(others) > 1 and (values.levels is not None or len(values.distinct()) <= _MOST_CODES):
        message = (
            f"beside the event, `{names[0]}` has {listing(map(spell, others), 6)}, and all count as censored; "
            "if one is a competing event, such as death from another cause, the risks are too high"
        )
        hint = f"name it, as in `competing {spell_name(names[0])} == {spell(doubtful[-1])}`"
        findings.warn("competing-event", message, spec.outcome.span, hint)
