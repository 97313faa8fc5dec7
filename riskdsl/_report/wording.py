"""What the terminal, the page and Markdown all say about a model."""

import math
import re
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from riskdsl._checker import check_model
from riskdsl._diagnostics import Findings, counted
from riskdsl._families import family_of
from riskdsl._ir.expr import CONDITIONS, percent, spell_number
from riskdsl._ir.model import SCORE_TOLERANCE, Grade, Horizon, Model
from riskdsl._ir.model_kind import Kind
from riskdsl._ir.spec import Spec
from riskdsl._report import layout
from riskdsl._scoring.predict import expected
from riskdsl._series import EXPONENT_LIMIT

# Past this, a rule's gap reflects a weak bound more than a poor rule.
_TELLING_GAP = 0.1
# Decimals of an edge at a scale of 1. Rounding to these moves a risk by under 3% of itself.
_EDGE_DIGITS = 2
_TOKEN = re.compile(r'"(?:\\.|[^"\\])*"|`(?:``|[^`])*`|[=!<>]=|\*|\b[^\W\d]\w*')
_OPERATORS = {"==": "is", "!=": "is not", ">=": "≥", "<=": "≤", "*": "×"}
_PLURAL_UNITS = ("minutes", "hours", "days", "weeks", "months", "quarters", "years")


def stated(model: Model) -> Spec:
    return check_model(model.source, Findings(), model.overrides)


def in_words(expression: str, label_of: Callable[[str], str | None] = lambda _: None) -> str:
    """An expression for a reader who does not program: `status == "bad"` is `status is “bad”`."""

    def word(token: re.Match[str]) -> str:
        text = token[0]
        if text[0] == '"':
            return "“" + re.sub(r"\\(.)", r"\1", text[1:-1]) + "”"
        name = text[1:-1].replace("``", "`") if text[0] == "`" else text
        return _OPERATORS.get(text) or label_of(name) or name

    return _TOKEN.sub(word, expression)


def outcome(model: Model) -> str:
    return model.outcome if stated(model).outcome_label else in_words(model.outcome)


def purpose(model: Model) -> str:
    """What the model gives. A condition reads as a clause, and a name or a label as a noun."""
    spec = stated(model)
    is_clause = not spec.outcome_label and spec.outcome and spec.outcome.expr.without_truth.op in CONDITIONS
    if model.kind.only_decides:
        return f"predicts {'whether ' if is_clause else ''}{outcome(model)}"
    if model.grades:
        return f"the risk of each grade of {outcome(model)}"
    if not model.gives_risk:
        return f"the expected {outcome(model)}"
    return f"the risk {'that' if is_clause else 'of'} {outcome(model)}"


def kind(model: Model) -> str:
    return "GAM" if model.kind is Kind.GAM else model.kind.capitalize()


def title(model: Model) -> str:
    return f"{model.title or f'{kind(model)} {model.name}'}: {purpose(model)}"


def duration(model: Model, time: float) -> str:
    unit = model.time_unit or ""
    return f"{spell_number(time)} {unit.removesuffix('s') if time == 1 and unit in _PLURAL_UNITS else unit}".strip()


def which_risk(model: Model, risk: Horizon | Grade) -> str:
    """What follows the word "risk"."""
    if isinstance(risk, Horizon):
        return f"by {duration(model, risk.time)}"
    return f"of {'grade ' * (not isinstance(risk.level, str))}{risk.name}{' or worse' * (risk != model.grades[-1])}"


def risk_columns(model: Model) -> dict[str, str]:
    """The headings of a model's risks, by their columns in `predict`. The last is the risk that decides."""
    return {each.column: f"Risk {which_risk(model, each)}" for each in model.risk_columns} or {"risk": "Risk"}


def estimator(model: Model) -> str:
    """What estimates an observed risk under `time`."""
    return "Aalen-Johansen" if model.competing else "Kaplan-Meier"


def hazard(model: Model) -> str:
    return "subdistribution hazard" if model.competing else "hazard"


def event(model: Model) -> str:
    """What a yes predicts."""
    return f"{outcome(model)} is {model.grades[-1].name}" if model.grades else outcome(model)


def sum_of_effects(model: Model) -> str:
    said = family_of(model).link.sum_is
    return f"{said} of the worst grade" if model.grades else said


def decision(model: Model) -> str | None:
    """The test that says yes, if the model asks for a decision."""
    if model.cut is None or not model.has_decision:
        return None
    if not model.kind.is_card:
        return f"risk ≥ {100 * float(expected(model, np.array(model.cut))):.6g}%"
    if model.kind.only_decides:
        return f"SCORE > {spell_number(-model.intercept)}"
    return _from_score(model, model.cut)


def risk_at_decision(model: Model) -> str | None:
    """That of the safest score that is predicted positive."""
    if not model.kind.has_risk_table or model.cut is None or model.risks:
        return None
    cut = math.ceil(model.cut) if model.has_whole_scores else model.cut
    return percent(float(expected(model, np.array(float(cut)))))


class Edge(NamedTuple):
    """Where a band or a yes starts, as it is printed. One that `is_rounded` has a footnote with all its digits."""

    score: float
    is_inside: bool
    is_rounded: bool = False


def edge_at(model: Model, cut: float) -> Edge:
    for score, is_inside in ((cut, True), (cut + SCORE_TOLERANCE, True), (cut - SCORE_TOLERANCE, False)):
        if abs(round(score, 6) - score) < 1e-11:
            return Edge(round(score, 6), is_inside)
    digits = 0 if model.has_whole_scores else max(0, _EDGE_DIGITS - math.floor(math.log10(model.scale)))
    return Edge(math.ceil(cut * 10**digits) / 10**digits, is_inside=True, is_rounded=True)


def _from_score(model: Model, cut: float) -> str:
    """The test for this score, or one of a higher risk."""
    edge = edge_at(model, cut)
    at_least, above = ("≥", ">") if model.base_points is None else ("≤", "<")
    return f"SCORE {at_least if edge.is_inside else above} {spell_number(model.displayed(edge.score))}"


def band_table(model: Model) -> list[list[str]]:
    """From the highest risk down: a case is in the first band whose test it meets."""
    if not model.bands:
        return []
    rows = [
        [
            band.name,
            f"risk from {100 * band.risk:g}%" if band.risk else "",
            f"if {_from_score(model, band.cut)}" if model.kind.is_card else "",
        ]
        for band in reversed(model.bands)
        if band.cut is not None
    ]
    rows.append([model.bands[0].name, "any lower risk", "otherwise"])
    for row in rows[1:-1]:
        row[2] = f"else {row[2]}"
    shown = [0, *[1] * bool(model.bands[-1].risk), *[2] * model.kind.is_card]
    return [[row[place] for place in shown] for row in [["Band", "Risk", "Score"], *rows]]


def _formula_of_each_risk(model: Model) -> str:
    factor, linear = math.exp(min(1 / model.scale, EXPONENT_LIMIT)), f"(SCORE + B) / {model.scale:.7g}"
    what = "odds of a worse grade" if model.grades else hazard(model)
    risk, lead = (f"1 / (1 + exp(-{linear}))", "for the risk ") if model.grades else (f"1 - exp(-exp({linear}))", "")
    each_risk = (f"{each.intercept:.7g} {lead}{which_risk(model, each)}" for each in model.risk_columns)
    return f"Each point multiplies the {what} by {factor:.4g}. risk = {risk}, where B is {', '.join(each_risk)}"


def formula(model: Model) -> str:
    if model.risks:
        return "The table alone gives the risk"
    if model.risk_columns:
        return _formula_of_each_risk(model)
    if model.base_points is not None:
        even_odds = f"{'+' if model.displayed_intercept > 0 else '-'} {abs(model.displayed_intercept):.10g}"
        return f"risk = 1 / (1 + exp((SCORE {even_odds}) / {model.scale:.10g}))"
    intercept = round(model.intercept, 9)
    # Rounded onto a score, the intercept would put that score on the wrong side of 50%.
    digits = 10 if abs(intercept - round(intercept, 2)) < 1e-5 else 7
    inner = f"SCORE {'-' if intercept < 0 else '+'} {abs(intercept):.{digits}g}"
    return f"risk = 1 / (1 + exp(-({inner}){'' if model.scale == 1 else f' / {model.scale:.7g}'}))"


def stated_risk(risk: float) -> str:
    return f"{100 * risk:.{1 if round(risk, 3) == risk else 2}f}%" if round(risk, 4) == risk else layout.risk(risk)


def objective_name(model: Model) -> str:
    goal = model.result.goal
    name = family_of(model).loss_name if model.family else "error"
    if model.result.reference:
        name = "cross-entropy to the reference"
    elif goal:
        verb, _, what = goal.text.partition(" ")
        name = what if verb == "minimize" else f"shortfall of {what}"
    return name + " + penalty" * bool(model.result.penalty)


def proof(model: Model) -> str:
    result, name = model.result, objective_name(model)
    if result.status == "edited":
        return "Edited after it was fitted: nothing is proved of this model, and its statements are not verified."
    if result.status == "published":
        return "Nothing was fitted: the points and risks are those that the model states."
    if origin := result.origin:
        source = f"first fitted on {counted(origin.rows, 'row')} of {origin.file}" if origin.rows else "published"
        return (
            f"Recalibrated on {model.training.file}{' in the intercept alone' * origin.intercept_only}, "
            f"with a {name} of "
            f"{layout.number(result.loss, 6)}. It was {source}, "
            "and nothing that was proved there of its risks or decisions is claimed here."
        )
    return " ".join(filter(None, [_reach(model, name), _scope_of_proof(model)]))


def _scope_of_proof(model: Model) -> str:
    result, sentences = model.result, []
    if result.reference:
        source = "a GAM on the same features" if result.reference == "auto" else result.reference
        sentences.append(
            f"The card was fitted to the risks of this reference, {source}, and not to the outcomes. "
            f"Against those, its {family_of(model).loss_name} is {layout.number(result.loss, 7)}."
        )
    if result.tested_rows:
        sentences.append(
            f"The training rows are the {model.training.rows:,} that chose the card, under tightened limits; "
            f"the statements with confidence were then certified on {result.tested_rows:,} others."
        )
    if result.shrinkage:
        sentences.append(
            f"The effects were then shrunk by {result.shrinkage:.3f}, the cross-validated calibration slope, which "
            f"makes the training loss {layout.number(result.loss, 7)}."
        )
    return " ".join(sentences)


def _reach(model: Model, name: str) -> str:
    result = model.result
    if result.status == "fitted":
        return (
            f"Fitted by {result.solver.replace('_', ' ')}, with a training {name} of {layout.number(result.loss, 6)}."
        )
    reached = f"{name} {layout.number(result.objective, 7)}"
    if result.status == "optimal":
        return (
            f"Optimal (gap 0%): {reached}. It is proved that no card within "
            f"the statements {'is nearer to its risks' if result.reference else 'does better'} on the training rows."
        )
    if result.bound is None or result.gap is None:
        return (
            f"Feasible: {reached}. It meets every statement, but the solver gave no bound, so a better card may exist."
        )
    if not model.family and result.gap > _TELLING_GAP:
        searched = (
            f"About {percent(result.searched)} of the sets of terms were gone through, and none does better. "
            if result.searched
            else ""
        )
        return (
            f"Feasible: {reached}. It meets every statement, and is the best rule found. {searched}"
            "Whether a better rule exists is not known: a rule's bound says little until the search is all but done, "
            f"and so far rules out only what is below {layout.number(result.bound, 7)}."
        )
    return (
        f"Feasible (gap {100 * result.gap:.3g}%): {reached}. It meets every statement, "
        "but is not proved to be the best: "
        f"a better card, if there is one, has at least {layout.number(result.bound, 7)}."
    )


def way_to_a_proof(model: Model, seconds: float | None) -> str:
    share = model.result.searched
    if share is None or model.result.status != "feasible":
        return ""
    advice = "Fewer terms on the card, fewer features or `thresholds(max = ...)` shorten the search the most."
    if any(feature.kind == "bins" for feature in model.features):
        advice = "Fewer terms shorten the search the most, as with `use at most 8 terms`."
    if not seconds or not 0 < share < 1:
        return advice
    needed = seconds / share
    when = (
        f"about {needed:,.0f} s (`--time-limit`)" if needed < 7200 else f"about {layout.number(needed / 3600, 2)} hours"
    )
    return f"At this pace, a proof would take {when}. {advice}"


def training_summary(model: Model) -> str:
    found, result = model.training.metrics, model.result
    if result.status == "edited" or not model.training.rows:
        return ""
    parts = [counted(model.training.rows, "row")]
    if model.kind.only_decides:
        parts += [
            counted(result.errors or 0, "error"),
            f"TPR {percent(found['tpr'] or 0)}",
            f"FPR {percent(found['fpr'] or 0)}",
        ]
    elif model.risk_columns:
        parts += [f"C-index {layout.metric('c_index', found['c_index'])}", f"CAL {layout.metric('cal', found['cal'])}"]
    elif model.is_classifier:
        parts += [f"AUC {layout.metric('auc', found['auc'])}", f"CAL {layout.metric('cal', found['cal'])}"]
    else:
        parts.append(f"RMSE {layout.number(found['rmse'])}")
    return f"{'On the data' if result.status == 'published' else 'Training'}: {', '.join(parts)}."
