"""The statements of a first model that say what it predicts."""

import re
import shlex

import numpy as np

from riskdsl._bind.events import (
    censoring_among,
    competing_statement,
    event_among,
    is_named_for_censoring,
    may_compete,
    which_event,
)
from riskdsl._bind.follow_up import horizons, refuse_late_starts
from riskdsl._bind.grade_order import MOST_GRADES, in_order
from riskdsl._bind.outcomes.graded import read_grades
from riskdsl._bind.outcomes.yes_no import as_grades, is_two_valued, likely_condition
from riskdsl._bind.sample import require_column
from riskdsl._bind.starter.draft import NOWHERE, Draft, commented
from riskdsl._checker import check_expression, check_model
from riskdsl._constraints.context import Evidence
from riskdsl._data.table import Table
from riskdsl._diagnostics import Findings, RiskError, counted, listing, mistake
from riskdsl._ir.arrays import Floats
from riskdsl._ir.expr import CONDITIONS, Expr, column, constant, spell
from riskdsl._ir.outcomes import Outcomes
from riskdsl._ir.spec import Form, Located, Spec
from riskdsl._ir.values import Values
from riskdsl._scoring.amounts import lengths


def with_grades(outcome: str) -> tuple[str, Form | None]:
    """Parts `stage: ordered(1, 2, 3)` into the outcome and its grades."""
    if not (stated := re.fullmatch(r"(?s)(.+?)\s*:\s*(ordered\s*\(.*)", outcome)):
        return outcome, None
    findings = Findings()
    grades = check_model(f"gam g\nfeatures all\npredict outcome: {stated[2]}", findings).grades
    findings.raise_if_failed()
    return stated[1], grades


def outcome_names(outcome: str) -> list[str]:
    """The names that the header may be known by, before it is clear whether the outcome is a column."""
    outcome = with_grades(outcome)[0]
    try:
        return [outcome, *check_expression(outcome, Spec("", {})).columns()]
    except RiskError:
        return [outcome]


def typed_expression(table: Table, outcome: str) -> Expr:
    """A column's name needs no backticks here, so it comes first."""
    is_a_test = re.search(r"[<>=]| in | is ", outcome)
    names = outcome_names(outcome)[1:]
    if table.find(outcome) is None and (is_a_test or (names and all(map(table.find, names)))):
        expr = check_expression(outcome, Spec("", {}))
    elif table.find(outcome) is None and len(ends := outcome.split(" - ")) == 2 and all(map(table.find, ends)):
        expr = Expr("-", tuple(map(column, ends)))
    else:
        expr = column(table.find(outcome) or outcome)
    if not expr.columns():
        raise mistake("outcome", f"`{outcome}` reads no column")
    for name in expr.columns():
        require_column(table, name, [expr])
    return expr


def _shell_word(text: str) -> str:
    """Double quotes serve in every shell, where they can."""
    return shlex.quote(text) if re.search(r'["`$!\\]', text) else f'"{text}"'


def event_statements(draft: Draft, expr: Expr) -> tuple[list[str], Floats]:
    """The outcome under `time`, which every row may have had."""
    values = draft.values(expr)
    found = [values.scalar(number) for number in np.unique(values.numbers[~values.missing])]
    if set(found) <= {0}:
        raise mistake("outcome", f"no row has the event `{expr}`", hint="there is nothing to learn from that")
    if set(found) <= {0, 1} or set(found) == {-1, 1}:
        condition, comment = expr, ""
        if expr.op == "column" and is_named_for_censoring(str(expr.value)):
            ways = (f"--predict {_shell_word(f'{expr} {op} 1')}" for op in ("!=", "=="))
            hint = "if it marks the censored, write `{}`; if it marks the event, write `{}`".format(*ways)
            raise mistake("outcome", f"by its name, 1 in `{expr}` may mark the rows without the event", hint=hint)
    else:
        event = event_among(found)
        if event is None or (len(found) > 2 and not censoring_among(found)):
            raise which_event(expr, found, lambda condition: f"--predict {_shell_word(str(condition))}")
        condition = Expr("==", (expr, constant(event)))
        comment = " ".join(f"{spell(value)} counts as censored." for value in found if value != event)
        comment *= len(found) == 2 and not may_compete([value for value in found if value != event])
        values = draft.values(condition)
    lines = [*commented(comment), f"predict {condition}", *_competing(draft, condition, values)]
    return lines, np.where(values.missing, np.nan, values.numbers == 1)


def _competing(draft: Draft, condition: Expr, is_event: Values) -> list[str]:
    """Where the status column has several values beside the event's."""
    if len(names := condition.columns()) != 1:
        return []
    status = column(names[0])
    others = draft.values(status).take(is_event.numbers == 0).distinct()
    censored, competing = censoring_among(others), may_compete(others)
    if len(others) >= MOST_GRADES or not competing:
        return []
    if not censored and len(others) > 1:
        advice = f"Follow-up also ends in {listing(map(spell, others))}. Keep the one of these lines that is true:"
        choices = [competing_statement(status, [value]) for value in competing]
        return [*commented(advice), *(f"# {line}" for line in (*choices, "competing false"))]
    advice = f"{listing(map(spell, censored))} counts as censored. " if censored else ""
    advice += (
        f"{listing(map(spell, competing))} is taken for a competing event, after which this one cannot happen. "
        "If it is only a loss to follow-up, write `competing false`."
    )
    return [*commented(advice), competing_statement(status, competing)]


def _graded(draft: Draft, expr: Expr, kind: str | None) -> tuple[list[str], Floats, str] | None:
    """If the outcome is stated to be graded, or looks so."""
    values, grades, advice = draft.values(expr), draft.spec.grades, ""
    if grades is None:
        takes_amounts = kind == "gam" and values.levels is None
        levels = None if takes_amounts or kind in ("scorecard", "rule") else in_order(values.distinct())
        if levels is None:
            return None
        grades = Form("ordered", NOWHERE, tuple(levels))
        advice = f"{expr} looks like a graded outcome. Check that its grades run from the best to the worst."
        advice += f" For yes or no, run `init` with `--predict {_shell_word(str(likely_condition(expr, values)))}`."
        advice += " For a count or an amount, add `--kind gam`." if values.levels is None else ""
    y, known = np.full(len(values.numbers), np.nan), np.flatnonzero(~values.missing)
    y[known] = read_grades(draft.resolver, expr, grades, values.take(known), known)
    statement = f"predict {expr}: ordered({', '.join(map(spell, grades.values))})"
    return [*commented(advice), statement], y, kind or "score"


def outcome_statements(draft: Draft, expr: Expr, kind: str | None) -> tuple[list[str], Floats, str]:
    if graded := _graded(draft, expr, kind):
        return graded
    values = draft.values(expr)
    numbers, y = np.unique(values.numbers[~values.missing]), values.numbers
    found = [spell(values.scalar(number)) for number in numbers]
    if len(numbers) < 2:
        always = found[0] if found else "missing"
        if found and expr.op in CONDITIONS:
            always = "true" if numbers[0] else "false"
        raise mistake("outcome", f"`{expr}` is {always} in every row", hint="there is nothing to learn from that")
    condition = likely_condition(expr, values)
    if len(numbers) == 2:
        if values.levels is None and is_two_valued(numbers):
            return [f"predict {expr}"], y, kind or "score"
        event = str(condition.args[1])
        (other,) = set(found) - {event}
        why = "is the rarer value, so it " if event_among(values.distinct()) is None and numbers[0] != -1 else ""
        comment = commented(f"{event} {why}counts as yes. The other value is {other}.")
        y = draft.resolver.rows.values(draft.resolver.resolve(condition)).numbers
        return [*comment, f"predict {condition}"], y, kind or "score"
    flag = f"--predict {_shell_word(str(condition))}"
    if values.levels is not None or kind in ("score", "scorecard", "rule"):
        message = f"`{expr}` has {counted(len(numbers), 'value')}: {listing(found, 6)}"
        hint = f"a card needs yes or no, so predict a condition, such as `{flag}`"
        if len(numbers) <= MOST_GRADES and kind not in ("scorecard", "rule"):
            hint += f"; or list grades from best to worst: `--predict {_shell_word(as_grades(expr, values))}`"
        raise mistake("outcome", message, hint=hint if values.levels else f"{hint}; `--kind gam` takes amounts")
    offers_a_card = kind is None and condition.op == ">"
    comment = commented(f"This predicts an amount. For a card, run `init` with `{flag}`.") if offers_a_card else []
    return [*comment, f"predict {expr}"], y, "gam"


def length_statements(draft: Draft, expr: Expr, keyword: str, y: Floats) -> tuple[list[str], Floats]:
    """The statements for a follow-up or an exposure, and the outcome of the rows that have one."""
    if draft.values(expr).levels is not None:
        hint = f'of dates, write the last less the first, as in `--{keyword} "last_seen - diagnosed"`'
        raise mistake("type", f"`{expr}` is text, so it cannot be the {keyword}", hint=hint)
    is_sound = Expr(">=" if keyword == "time" else ">", (expr, constant(0)))
    known, lines = ~np.isnan(y), []
    sound = known & draft.values(is_sound).true
    if sound.any() and (lost := int((known & ~sound).sum())):
        flaw = "missing or negative" if keyword == "time" else "missing, 0 or negative"
        lines = [f"# This leaves out {counted(lost, 'row')} whose {keyword} is {flaw}.", f"rows where {is_sound}"]
        known, y = sound, np.where(sound, y, np.nan)
    values = lengths(draft.resolver.rows, draft.resolver.resolve(expr), keyword, known)
    if keyword == "exposure":
        return [f"exposure {expr}", "link log", *lines], y
    outcomes = Outcomes(y[known], np.ones(known.sum()), values[known])
    refuse_late_starts(Located(expr, None), Evidence(draft.resolver.rows.take(np.flatnonzero(known)), outcomes), True)
    (horizon,) = horizons(Spec("", {}, outcome=Located(expr, None)), Located(expr, None), outcomes, Findings())
    advice = "# Risks are given by this time, which is near the median follow-up."
    unit = '# To name its unit on the card, add a line such as `label time "days"`.'
    return [f"time {expr}", *lines, advice, f"horizon {spell(horizon)}", unit], y
