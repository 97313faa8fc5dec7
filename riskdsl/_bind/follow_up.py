"""Refuses follow-up that the table lets one read in two ways, until the model says which it means."""

import re
from contextlib import suppress

import numpy as np

from riskdsl._bind.events import competing_statement, may_compete
from riskdsl._bind.identifiers import words_of
from riskdsl._constraints.context import Evidence
from riskdsl._data.columns import read_column
from riskdsl._diagnostics import RiskError, listing, mistake
from riskdsl._ir.expr import Expr, column, spell, spell_name
from riskdsl._ir.model import Column
from riskdsl._ir.spec import Located, Spec
from riskdsl._scoring.evaluate import TableRows

# A column with more values than this holds amounts, not codes.
_MOST_CODES = 10
_NAMES_A_START = re.compile(r"^((t|time) ?)?(start|begin|entry|enter)( ?(time|days?|months?))?$|^(t|time) ?[01]$")
# Where this share of the rows go on where a censored one ends, that is no chance.
_CHAINED = 0.1


def refuse_other_endings(spec: Spec, evidence: Evidence) -> None:
    assert spec.outcome
    if spec.competing or spec.nothing_competes or len(names := spec.outcome.expr.columns()) != 1:
        return
    values = evidence.rows.values(status := column(names[0]))
    others = values.take(np.flatnonzero(evidence.outcomes.censored)).distinct()
    if (doubtful := may_compete(others)) and (values.levels is not None or len(values.distinct()) <= _MOST_CODES):
        message = f"beside the event, `{status}` has {listing(map(spell, others), 6)}, which may not all be censoring"
        choices = [doubtful] if len(doubtful) < len(others) else [[each] for each in doubtful]
        hint = (
            f"add {' or '.join(f'`{competing_statement(status, each)}`' for each in choices)} if the event cannot "
            "happen after that, as after a death from another cause; else add `competing false`"
        )
        raise mistake("competing-event", message, spec.outcome.span, hint)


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
