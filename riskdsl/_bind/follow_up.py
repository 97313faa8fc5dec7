"""What the training rows say of their follow-up. One that can be read in two ways is refused."""

import re
from contextlib import suppress

import numpy as np

from riskdsl._bind import cuts
from riskdsl._bind.events import competing_statement, is_named_for_censoring, may_compete
from riskdsl._bind.identifiers import words_of
from riskdsl._bind.resolve import Resolver
from riskdsl._constraints.context import Evidence
from riskdsl._data.columns import read_column
from riskdsl._diagnostics import Findings, RiskError, listing, mistake
from riskdsl._ir.arrays import Ints, Mask
from riskdsl._ir.expr import Expr, column, percent, spell, spell_name
from riskdsl._ir.model import Column
from riskdsl._ir.outcomes import Outcomes
from riskdsl._ir.spec import FamilyPlan, Located, Spec
from riskdsl._scoring.evaluate import TableRows

# A column with more values than this holds amounts, not codes.
_MOST_CODES = 10
_NAMES_A_START = re.compile(r"^((t|time) ?)?(start|begin|entry|enter)( ?(time|days?|months?))?$|^(t|time) ?[01]$")
# Where this share of the rows go on where a censored one ends, that is no chance.
_CHAINED = 0.1
# A horizon may be this many times the median follow-up, to be round.
_HORIZON_LEEWAY = 1.25
# Where the first share of those at risk have their event at one time, Breslow's method puts risks about a point too
# low. At the second, it shrinks effects by some 5%.
_TIED, _HEAVILY_TIED = 0.025, 0.1
# Each period gets a parameter, which needs this many events on average. A small cohort's few ties are no periods.
_EVENTS_A_PERIOD = 10


def refuse_other_endings(spec: Spec, evidence: Evidence) -> None:
    if spec.competing or spec.nothing_competes or len(names := spec.predicted.expr.columns()) != 1:
        return
    values = evidence.rows.values(status := column(names[0]))
    others = values.take(np.flatnonzero(evidence.outcomes.censored)).distinct()
    if (doubtful := may_compete(others)) and (values.levels is not None or len(values.distinct()) <= _MOST_CODES):
        message = f"beside the event, `{status}` has {listing(map(spell, others), 6)}, which may not all be censoring"
        choices = [doubtful] if len(doubtful) < len(others) else [[value] for value in doubtful]
        hint = (
            f"add {' or '.join(f'`{competing_statement(status, choice)}`' for choice in choices)} if the event cannot "
            "happen after that, as after a death from another cause; else add `competing false`"
        )
        raise mistake("competing-event", message, spec.predicted.span, hint)


def refuse_late_starts(time: Located, evidence: Evidence, has_clusters: bool) -> None:
    """Each row is at risk from 0 to its `time`, which start and stop rows are not."""
    if time.expr.op == "column" and (start := _named_start(evidence)):
        message = f"`{start}` looks like the start of each row's follow-up, but `time {time.expr}` starts all at 0"
        hint = (
            f"write `time {time.expr} - {spell_name(start)}` to count from each row's start, with `cluster ID` if a "
            f"person has several rows; or `time {time.expr} - 0` if everyone is at risk from 0"
        )
        raise mistake("start-stop", message, time.span, hint)
    if not has_clusters and (start := _chained_start(time.expr, evidence)):
        message = f"`{start}` often goes on where the row above stopped, so these look like start and stop rows"
        hint = (
            "add `cluster ID`, with the column that names the person, for the risk from each row's own start; "
            "or give each person one row, with the first features and the last stop"
        )
        raise mistake("start-stop", message, time.span, hint)


def _chained_start(time: Expr, evidence: Evidence) -> str | None:
    """Under `time stop - start`, rows that begin where the one above was censored."""
    if time.op != "-" or any(argument.op != "column" for argument in time.args):
        return None
    stop, start = (evidence.rows.values(argument).numbers for argument in time.args)
    goes_on, censored = start[1:] == stop[:-1], evidence.outcomes.censored[:-1]
    by_chance = np.mean(start == np.roll(stop, len(stop) // 2))
    return str(time.args[1].value) if (goes_on & censored).sum() > (_CHAINED + by_chance) * len(stop) else None


def _named_start(evidence: Evidence) -> str | None:
    """A column of that name, whose times all come before the follow-up's end."""
    assert isinstance(evidence.rows, TableRows)
    table, time = evidence.rows.table, evidence.outcomes.time
    assert time is not None
    for name in (header for header in table.columns if _NAMES_A_START.match(words_of(header))):
        with suppress(RiskError):  # it holds no numbers
            cells, values = read_column(table, name, Column("number"))
            start = values.numbers[cells.codes]
            if start.max() > 0 and ((start >= 0) & (start <= time)).all() and (start < time).mean() > 1 - _CHAINED:
                return name
    return None


def horizons(spec: Spec, stated_time: Located, outcomes: Outcomes, findings: Findings) -> tuple[float, ...]:
    """Those that are stated, or else a round time near the median follow-up."""
    assert outcomes.time is not None
    if not outcomes.positive.any():
        raise mistake("outcome", "no training row had the event", spec.predicted.span)
    first, last = float(outcomes.time[outcomes.positive].min()), float(outcomes.time.max())
    if not spec.horizons:
        middle = max(cuts.median(outcomes.time, outcomes.weight), first)
        time = cuts.roundest(middle, min(last, _HORIZON_LEEWAY * middle), middle) if 0 < middle < last else last
        findings.note(
            "default-horizon", f"risks are given by time {spell(time)}", stated_time.span, "choose it with `horizon`"
        )
        return (time,)
    stated, hint = spec.horizons.times, f"is it in the unit of `{stated_time.expr}`?"
    if stated[-1] > last:
        message = f"the horizon {spell(stated[-1])} is beyond the longest follow-up, {spell(last)}"
        raise mistake("bad-value", message, spec.horizons.span, hint)
    if stated[-1] < first:
        message = f"the horizon {spell(stated[-1])} is before the first event, at {spell(first)}"
        raise mistake("bad-value", message, spec.horizons.span, hint)
    return stated


def competing_events(resolver: Resolver, stated: Located, is_event: Mask, picked: Ints) -> Mask:
    """Where the event is, the condition may be missing."""
    values = resolver.rows.values(resolver.condition(stated.expr, stated.span)).take(picked)
    for bad, message, hint in (
        (values.true & is_event, "has both the event and the competing one", "only the first to happen counts"),
        (values.missing & ~is_event, f"lacks `{stated.expr}`", "say what that means with `fill`, or leave it out"),
    ):
        if bad.any():
            raise mistake("outcome", f"{resolver.table.place_in(picked[bad.argmax()])} {message}", stated.span, hint)
    return values.true


def _tied_share(outcomes: Outcomes) -> float:
    """The share of those at risk whose event is at the same time as another row's, on average over the events."""
    follow_up, events = outcomes.follow_up, outcomes.weight * outcomes.y
    tied = (outcomes.events_by_time[follow_up.slot] - events) / follow_up.at_risk(outcomes.weight)[follow_up.slot]
    return float(np.average(tied, weights=events))


def is_in_periods(outcomes: Outcomes) -> bool:
    periods, events = np.count_nonzero(outcomes.events_by_time), outcomes.counts @ outcomes.y
    return bool(events >= _EVENTS_A_PERIOD * periods) and _tied_share(outcomes) >= _TIED


def warn_of_doubts(spec: Spec, time: Located, family: FamilyPlan, outcomes: Outcomes, findings: Findings) -> None:
    share = _tied_share(outcomes)
    ties = f"event times are heavily tied: on average {percent(share)} of those at risk have their event at one time"
    if family.name == "grouped_time":
        findings.note("grouped-time", f"{ties}, so each time is fitted as the end of a period", time.span)
    elif share >= _HEAVILY_TIED:
        message = f"{ties}, and there are too few events to fit each period, so effects and risks come out too small"
        findings.warn("heavy-ties", message, time.span, "give the time in a finer unit, such as days")
    if (expr := spec.predicted.expr).op == "column" and is_named_for_censoring(str(expr.value)):
        message = f"by its name, `{expr.value}` may mark the rows without the event; every risk would then be reversed"
        hint = f"if so, write `predict {expr} != 1`; if 1 is the event, write `predict {expr} == 1`"
        findings.warn("censoring-as-event", message, spec.predicted.span, hint)
