"""What the terminal, the page and Markdown all say about a model."""

import math
import re
from typing import assert_never

import numpy as np

from riskdsl._checker import check_model
from riskdsl._diagnostics import Findings, counted
from riskdsl._families import family_of
from riskdsl._ir.expr import Expr, percent, spell, spell_number
from riskdsl._ir.model import SCORE_TOLERANCE, Model
from riskdsl._ir.model_kind import Kind
from riskdsl._ir.spec import CALIBRATION, Fair, RateLimit
from riskdsl._report import layout
from riskdsl._scoring.bins import levels_bin
from riskdsl._scoring.predict import expected
from riskdsl._series import EXPONENT_LIMIT

# Past this, a rule's gap reflects a weak bound more than a poor rule.
_TELLING_GAP = 0.1


def outcome(model: Model) -> str:
    """A column's name needs no backticks where it stands alone."""
    return re.sub(r"^`([^`]*)`$", r"\1", model.outcome)


def title(model: Model) -> str:
    match model.kind:
        case Kind.DECISION_RULE:
            return f"Decision rule {model.name}: predicts {outcome(model)}"
        case Kind.RISK_SCORE:
            return f"Risk score {model.name}: the risk of {outcome(model)}"
        case Kind.GAM:
            return f"GAM {model.name}: {'the expected' if model.cut is None else 'the risk of'} {outcome(model)}"
        case _:
            assert_never(model.kind)


def sum_of_effects(model: Model) -> str:
    return family_of(model).link.sum_is


def _asks_for_a_decision(model: Model) -> bool:
    """A limit on the rates of a decision asks for one too: it holds of nothing else."""
    spec = check_model(model.source, Findings(), model.overrides)
    limits_rates = any(
        isinstance(each, RateLimit) or (isinstance(each, Fair) and each.measures != (CALIBRATION,))
        for each in spec.constraints
    )
    return model.kind.only_decides or spec.decide is not None or limits_rates


def decision(model: Model) -> str | None:
    """The test that says yes, to the last digit, if the model asks for a decision."""
    if model.cut is None or not _asks_for_a_decision(model):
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


def _from_score(model: Model, cut: float) -> str:
    """The test for this score, or one of a higher risk."""
    at_least, above = ("≥", ">") if model.base_points is None else ("≤", "<")
    for sign, edge in ((at_least, cut), (at_least, cut + SCORE_TOLERANCE), (above, cut - SCORE_TOLERANCE)):
        if abs(round(edge, 6) - edge) < 1e-11:
            return f"SCORE {sign} {spell_number(model.displayed(round(edge, 6)))}"
    return f"SCORE {at_least} {model.displayed(cut):.10g}"


def band_table(model: Model) -> list[list[str]]:
    """From the highest risk down: a case is in the first band whose test it meets."""
    if not model.bands:
        return []
    rows = [
        [
            band.name,
            f"risk from {100 * band.risk:g}%",
            f"if {_from_score(model, band.cut)}" if model.kind.is_card else "",
        ]
        for band in reversed(model.bands)
        if band.risk is not None and band.cut is not None
    ]
    rows.append([model.bands[0].name, "any lower risk", "otherwise"])
    for row in rows[1:-1]:
        row[2] = f"else {row[2]}"
    return [row[: 3 if model.kind.is_card else 2] for row in [["Band", "Risk", "Score"], *rows]]


def formula(model: Model) -> str:
    if model.risks:
        return "The table alone gives the risk"
    if model.horizons:
        each_time = (f"{each.intercept:.7g} by {spell_number(each.time)}" for each in model.horizons)
        return (
            f"Each point multiplies the hazard by {math.exp(min(1 / model.scale, EXPONENT_LIMIT)):.4g}. "
            f"risk = 1 - exp(-exp((SCORE + B) / {model.scale:.7g})), where B is {', '.join(each_time)}"
        )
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


def footnotes(model: Model) -> list[str]:
    """What a reader needs to score any row as `predict` does."""
    notes, fills = [], dict[str, str]()
    if model.horizons:
        last = spell_number(model.horizons[-1].time)
        notes.append(f"Times are in the unit of {model.time}.")
        notes += [f"The decision is for the risk by {last}."] * bool(decision(model))
        notes += [f"The bands are for the risk by {last}."] * bool(model.bands)
    if not model.kind.is_card:
        notes += [
            f"For the risk by {spell_number(each.time)}, the intercept is {each.intercept:.9g}."
            for each in model.horizons[:-1]
        ]
    if model.exposure:
        notes.append(f"The effects give the outcome for each unit of {model.exposure}, by which it is then multiplied.")
    for feature in model.features:
        if (defined := str(feature.expr)).strip("`") != feature.name:
            can_fail = feature.had_missing and any(part.op in ("/", "^", "log", "sqrt") for part in feature.expr.walk())
            notes.append(f"{feature.label} is {defined}{', or missing where that is undefined' * can_fail}.")
        fills |= {str(part.args[0]): spell(part.args[1].value) for part in feature.expr.walk() if part.op == "fill"}
        if feature.specials and not (model.terms and feature.kind == "bins"):
            notes.append(f"{feature.label}: {_codes(feature.expr)}, which no other term of it counts.")
        for part in dict.fromkeys(part for part in feature.raw.walk() if part.op == "unless"):
            notes.append(f"{part}: {_codes(part)}, which {feature.label} takes as missing.")
        if feature.kind == "number" and model.kind.is_card and feature.low < feature.high:
            notes.append(
                f"{feature.label} ran from {feature.low:.7g} to {feature.high:.7g} "
                "in training; risks and their limits are for that range."
            )
        if feature.groups and not model.kind.is_card:
            pooled = "; ".join(levels_bin(feature, group).label for group in feature.groups)
            notes.append(f"{feature.label} has these groups of levels: {pooled}.")
        if feature.kind == "ordered":
            notes.append(
                f"{feature.label} runs "
                f"{' < '.join(each if isinstance(each, str) else spell_number(each) for each in feature.levels)}."
            )
    for name in model.needed_columns:
        if codes := model.columns[name].missing:
            notes.append(f"{name}: {', '.join(map(spell, codes))} means missing.")
    labels = {str(feature.unfilled): feature.label for feature in model.features}
    notes += [f"A missing {labels.get(name, name)} is taken as {value}." for name, value in fills.items()]
    if any(feature.neutral for feature in model.features):
        notes.append(
            "A neutral line had too few training rows of its own to estimate, and gets its variable's mean points."
        )
    if model.terms and not all(each.neutral or (each.kind == "bins" and each.had_missing) for each in model.features):
        listed = any(term.role == "missing" for term in model.terms) or any(each.neutral for each in model.features)
        if {"and", "or", "missing"} & {part.op for each in model.features for part in each.expr.walk()}:
            notes.append("A term that a missing value leaves undecided scores 0 points.")
        else:
            notes.append(f"{'Any other' if fills or listed else 'A'} missing value scores 0 points.")
    return notes


def _codes(unless: Expr) -> str:
    codes = ", ".join(map(str, unless.args[1:]))
    return f"{codes} is a code, not an amount" if len(unless.args) == 2 else f"{codes} are codes, not amounts"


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
    if result.has_fitted_scale and any(
        group.measure == CALIBRATION for each in result.constraints for group in each.groups
    ):
        sentences.append("Under `scale auto`, only cards with their best-fitting scale and intercept count.")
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
    elif model.horizons:
        parts += [f"C-index {layout.metric('c_index', found['c_index'])}", f"CAL {layout.metric('cal', found['cal'])}"]
    elif model.is_classifier:
        parts += [f"AUC {layout.metric('auc', found['auc'])}", f"CAL {layout.metric('cal', found['cal'])}"]
    else:
        parts.append(f"RMSE {layout.number(found['rmse'])}")
    return f"{'On the data' if result.status == 'published' else 'Training'}: {', '.join(parts)}."
