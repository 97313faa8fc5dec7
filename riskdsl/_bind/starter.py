"""Writes a first model for a table."""

import math
import re
import shlex
import textwrap
from collections import defaultdict
from collections.abc import Iterable

import numpy as np

from riskdsl._bind import endings
from riskdsl._bind.cuts import DEFAULT_MOST
from riskdsl._bind.events import censoring_among, event_among, is_named_for_censoring, which_event
from riskdsl._bind.grade_order import MOST_GRADES, in_order
from riskdsl._bind.identifiers import is_named_as_a_code, unfit_reason
from riskdsl._bind.leaks import gives_away
from riskdsl._bind.resolve import Resolver
from riskdsl._bind.sample import as_grades, horizons, is_two_valued, likely_condition, require_column
from riskdsl._checker import check_expression, check_model
from riskdsl._data.table import Table
from riskdsl._diagnostics import Findings, RiskError, Span, counted, listing, mistake, printable
from riskdsl._ir.arrays import Floats
from riskdsl._ir.expr import CONDITIONS, Expr, Scalar, column, constant, percent, spell, spell_name
from riskdsl._ir.outcomes import Outcomes
from riskdsl._ir.spec import Form, Located, Name, ReadOptions, Spec
from riskdsl._ir.values import Values
from riskdsl._scoring.amounts import lengths
from riskdsl._syntax.formatter import format_model

_HEADERS = {"score": "risk score", "scorecard": "risk score", "rule": "decision rule", "gam": "gam"}
_MISSING_MARKS = ("?", ".", "-", "--", "#N/A", "None", "unknown", "Unknown", "missing")
_CODES = (-9999, -999, -99, -9, -8, -7, -1, 99, 888, 999, 9999, 99999)
_MOST_LEVELS = 60
_NOWHERE = Span(1, 1, 1, 1)
# More candidate terms than this put a proof out of a minute's reach.
_TERMS_IN_REACH = 150
# Beyond this share of blanks, a filled column would be mostly its fill.
_MOST_FILLED = 0.5
# Over the rows: a cut that gains less than this in the loss changes next to nothing.
_LEAST_GAIN = 0.1
# The odds of the event, as multiples of the training rows', at which a first scorecard refers and declines.
_BAND_ODDS = (1.0, 3.0)
_REFERENCE = [
    "",
    "# The card is fitted to a smooth model's risks, which are less noisy than the outcomes.",
    "reference auto",
]


def _comment(text: str) -> list[str]:
    return [f"# {line}" for line in textwrap.wrap(printable(" ".join(text.split())), 98)]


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


def _with_grades(outcome: str) -> tuple[str, Form | None]:
    """Parts `stage: ordered(1, 2, 3)` into the outcome and its grades."""
    if not (stated := re.fullmatch(r"(?s)(.+?)\s*:\s*(ordered\s*\(.*)", outcome)):
        return outcome, None
    findings = Findings()
    grades = check_model(f"gam g\nfeatures all\npredict outcome: {stated[2]}", findings).grades
    findings.raise_if_failed()
    return stated[1], grades


def outcome_names(outcome: str) -> list[str]:
    """The names that the header may be known by, before it is clear whether the outcome is a column."""
    outcome = _with_grades(outcome)[0]
    try:
        return [outcome, *check_expression(outcome, Spec("", {})).columns()]
    except RiskError:
        return [outcome]


def _outcome_expression(table: Table, outcome: str) -> Expr:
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


class _Starter:
    def __init__(self, table: Table, outcome: Expr, grades: Form | None, length: Expr | None) -> None:
        self.table = table
        stated = Located(outcome, None) if grades or outcome.op != "column" else None
        time = Located(length, None) if length and length.op != "column" else None
        self.spec = Spec("", {}, outcome=stated, grades=grades, time=time)
        self.resolver = Resolver(self.spec, table, Findings())
        self.marks: dict[tuple[Scalar, ...], list[str]] = defaultdict(list)

    def read(self, name: str) -> Values:
        """Takes marks such as `?` among numbers for missing values."""
        try:
            self.resolver.column(name)
        except RiskError:
            marks = tuple(sorted(set(_MISSING_MARKS) & set(self.table.cells(name).distinct.texts())))
            if not marks:
                raise
            self.spec.missing.append((marks, (Name(name, _NOWHERE),)))
            self.resolver.columns.pop(name, None)
            self.resolver.column(name)
            self.marks[marks].append(name)
        self.resolver.refuse_lookalikes(column(name), "group them")
        return self.resolver.rows.column(name)

    def values(self, expr: Expr) -> Values:
        for name in expr.columns():
            self.read(name)
        return self.resolver.rows.values(self.resolver.resolve(expr))

    def event(self, expr: Expr) -> tuple[list[str], Floats]:
        """The outcome under `time`, which every row may have had."""
        values = self.values(expr)
        found = [values.scalar(each) for each in np.unique(values.numbers[~values.missing])]
        if set(found) <= {0}:
            raise mistake("outcome", f"no row has the event `{expr}`", hint="there is nothing to learn from that")
        if set(found) <= {0, 1} or set(found) == {-1, 1}:
            condition, comment = expr, ""
            if expr.op == "column" and is_named_for_censoring(str(expr.value)):
                comment = (
                    f"Warning: by its name, {expr} may mark the rows that did not have the event. "
                    f"If so, every risk would run the wrong way: write `predict {expr} != 1`."
                )
        else:
            event = event_among(found)
            if event is None or (len(found) > 2 and not censoring_among(found)):
                raise which_event(expr, found, lambda condition: f"--predict {_shell_word(str(condition))}")
            condition = Expr("==", (expr, constant(event)))
            comment = " ".join(f"{spell(each)} counts as censored." for each in found if each != event)
            comment *= len(found) == 2
            values = self.values(condition)
        lines = [*_comment(comment), f"predict {condition}", *self._competing(condition, values)]
        return lines, np.where(values.missing, np.nan, values.numbers == 1)

    def _competing(self, condition: Expr, is_event: Values) -> list[str]:
        """Where the status column has several values beside the event's."""
        if len(names := condition.columns()) != 1:
            return []
        status = column(names[0])
        others = self.values(status).take(is_event.numbers == 0).distinct()
        censored = censoring_among(others)
        competing = [each for each in others if each not in censored]
        if not 1 < len(others) < MOST_GRADES or not competing:
            return []
        named = tuple(map(constant, competing if censored else competing[-1:]))
        statement = f"competing {Expr('in' if named[1:] else '==', (status, *named))}"
        if not censored:
            advice = f"{listing(map(spell, others))} count as censored. If one is a competing event, name it:"
            return [*_comment(advice), f"# {statement}"]
        advice = (
            f"{listing(map(spell, censored))} counts as censored. The rest is taken for a competing event, after "
            "which this one cannot happen. If it is only a loss to follow-up, delete the next line."
        )
        return [*_comment(advice), statement]

    def graded(self, expr: Expr, kind: str | None) -> tuple[list[str], Floats, str] | None:
        """If the outcome is stated to be graded, or looks so."""
        values, grades, advice = self.values(expr), self.spec.grades, ""
        if grades is None:
            takes_amounts = kind == "gam" and values.levels is None
            levels = None if takes_amounts or kind in ("scorecard", "rule") else in_order(values.distinct())
            if levels is None:
                return None
            grades = Form("ordered", _NOWHERE, tuple(levels))
            advice = f"{expr} looks like a graded outcome. Check that its grades run from the best to the worst."
            advice += f" For yes or no, run `init` with `--predict {_shell_word(str(likely_condition(expr, values)))}`."
            advice += " For a count or an amount, add `--kind gam`." * (values.levels is None)
        y, known = np.full(len(values.numbers), np.nan), np.flatnonzero(~values.missing)
        y[known] = endings.grades(self.resolver, expr, grades, values.take(known), known)
        statement = f"predict {expr}: ordered({', '.join(map(spell, grades.values))})"
        return [*_comment(advice), statement], y, kind or "score"

    def outcome(self, expr: Expr, kind: str | None) -> tuple[list[str], Floats, str]:
        if graded := self.graded(expr, kind):
            return graded
        values = self.values(expr)
        numbers, y = np.unique(values.numbers[~values.missing]), values.numbers
        found = [spell(values.scalar(each)) for each in numbers]
        if len(numbers) < 2:
            always = found[0] if found else "missing"
            if found and expr.op in CONDITIONS:
                always = "true" if numbers[0] else "false"
            raise mistake("outcome", f"`{expr}` is {always} in every row", hint="there is nothing to learn from that")
        condition = likely_condition(expr, values)
        if len(numbers) == 2:
            if values.levels is None and is_two_valued(numbers):
                return [f"predict {expr}"], y, kind or "score"
            rarer = str(condition.args[1])
            (other,) = set(found) - {rarer}
            comment = _comment(f"{rarer} is the rarer value, so it counts as yes. The other is {other}.")
            y = self.resolver.rows.values(self.resolver.resolve(condition)).numbers
            return [*comment, f"predict {condition}"], y, kind or "score"
        flag = f"--predict {_shell_word(str(condition))}"
        if values.levels is not None or kind in ("score", "scorecard", "rule"):
            message = f"`{expr}` has {counted(len(numbers), 'value')}: {listing(found, 6)}"
            hint = f"a card needs yes or no, so predict a condition, such as `{flag}`"
            if len(numbers) <= MOST_GRADES and kind not in ("scorecard", "rule"):
                hint += f"; or list grades from best to worst: `--predict {_shell_word(as_grades(expr, values))}`"
            raise mistake("outcome", message, hint=hint if values.levels else f"{hint}; `--kind gam` takes amounts")
        offers_a_card = kind is None and condition.op == ">"
        comment = _comment(f"This predicts an amount. For a card, run `init` with `{flag}`.") if offers_a_card else []
        return [*comment, f"predict {expr}"], y, "gam"

    def length(self, expr: Expr, keyword: str, y: Floats) -> tuple[list[str], Floats]:
        """The statements for a follow-up or an exposure, and the outcome of the rows that have one."""
        if self.values(expr).levels is not None:
            hint = f'of dates, write the last less the first, as in `--{keyword} "last_seen - diagnosed"`'
            raise mistake("type", f"`{expr}` is text, so it cannot be the {keyword}", hint=hint)
        is_sound = Expr(">=" if keyword == "time" else ">", (expr, constant(0)))
        known, lines = ~np.isnan(y), []
        sound = known & self.values(is_sound).true
        if sound.any() and (lost := int((known & ~sound).sum())):
            flaw = "missing or negative" if keyword == "time" else "missing, 0 or negative"
            lines = [f"# This leaves out {counted(lost, 'row')} whose {keyword} is {flaw}.", f"rows where {is_sound}"]
            known, y = sound, np.where(sound, y, np.nan)
        values = lengths(self.resolver.rows, self.resolver.resolve(expr), keyword, known)
        if keyword == "exposure":
            return [f"exposure {expr}", "link log", *lines], y
        outcomes = Outcomes(y[known], np.ones(known.sum()), values[known])
        (horizon,) = horizons(Spec("", {}, time=Located(expr, None)), outcomes, Findings())
        advice = "# Risks are given by this time, which is near the median follow-up."
        return [f"time {expr}", *lines, advice, f"horizon {spell(horizon)}"], y

    def reason_to_leave_out(self, name: str, y: Floats, would_fill: bool) -> str | None:
        try:
            if reason := unfit_reason(name, self.resolver):
                return f"it looks like {reason.looks_like}"
        except RiskError:
            pass  # the reading below reports it, or mends it
        try:
            values = self.read(name).take(~np.isnan(y))
        except RiskError as error:
            if any('data "' in (each.hint or "") for each in error.diagnostics):
                raise  # the whole file needs an option
            return error.diagnostics[0].message
        if values.levels is not None and len(values.levels) > _MOST_LEVELS:
            return f"it has {len(values.levels):,} levels"
        if values.levels is None and is_named_as_a_code(name) and len(np.unique(values.numbers[~values.missing])) > 2:
            return "it looks like a code, not an amount; to keep it, make it a feature of the kind `categories`"
        if len(np.unique(values.numbers)) < 2:
            return "it is constant"
        known = y[~np.isnan(y)]
        if gives_away(values, known, np.ones(len(known))):
            return "it all but equals the outcome, which suggests a leak"
        if would_fill and self.resolver.column(name).type == "number" and values.missing.mean() > _MOST_FILLED:
            return f"it is missing in {percent(values.missing.mean())} of rows"
        return None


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
    outcome, grades = _with_grades(outcome)
    if grades and (time or exposure or kind in ("rule", "scorecard")):
        raise mistake("wrong-kind", "a graded outcome goes with a score or a GAM that has no `time` or `exposure`")
    expr = _outcome_expression(table, outcome)
    length = _outcome_expression(table, text) if (text := time or exposure) else None
    draft = _Starter(table, expr, grades, length)
    if time:
        (predict, y), kind = draft.event(expr), kind or "score"
    else:
        predict, y, kind = draft.outcome(expr, "gam" if exposure else kind)
    outcome_columns = [table.find(name) or name for name in (*expr.columns(), *(length.columns() if length else ()))]
    if length:
        statements, y = draft.length(length, "time" if time else "exposure", y)
        predict += statements
    others = (name for name in table.columns if name not in outcome_columns)
    reasons = {name: draft.reason_to_leave_out(name, y, would_fill=kind in ("score", "rule")) for name in others}
    left_out = {name: reason for name, reason in reasons.items() if reason}
    kept = {name: draft.resolver.rows.column(name) for name in reasons if name not in left_out}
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
    notes += [line for name, reason in left_out.items() for line in _comment(f"Left out {name}: {reason}.")]
    features = "features all" + f" except {_names(left_out)}" * bool(left_out)
    if kind == "scorecard":
        lines += _comment("These look like codes, not amounts. Each gets a bin of its own.") * bool(codes)
        lines += [*_naming_codes("special", codes), *notes, *_scorecard(features, kept, y[~np.isnan(y)])]
        return format_model("\n".join(lines))
    lines += _comment(
        "These look like codes for a missing value. If they are, remove the `#`; `special` gives each a term."
    ) * bool(codes)
    lines += [f"# {line}" for statement in _naming_codes("missing", codes) for line in statement.splitlines()]
    if kind == "gam":
        advice = "# `pairs 5` adds the strongest interactions, and `monotone increasing NAME` holds a direction."
        return format_model("\n".join([*lines, *notes, features, "", advice]))
    if gaps := [name for name in amounts if kept[name].missing.any()]:
        shares = ", ".join(f"{name} {percent(kept[name].missing.mean())}" for name in gaps)
        lines += [
            *_comment(f"Missing: {shares}."),
            "# Without this, a missing value would score like the lowest value.",
            f"fill median for {_names(gaps)}",
        ]
    level_terms = sum(len(values.levels or "1") for name, values in kept.items() if name not in amounts)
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
    texts = [name for name, values in kept.items() if len(values.levels or ()) > 2]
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
