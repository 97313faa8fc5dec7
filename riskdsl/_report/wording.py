"""What the terminal, the page and Markdown all say about a model."""

import math
import re

from riskdsl._analysis.metrics import NAMES
from riskdsl._checker import check_model
from riskdsl._diagnostics import Findings, counted
from riskdsl._families import family_of
from riskdsl._ir.expr import CONDITIONS, percent, spell
from riskdsl._ir.in_words import in_words
from riskdsl._ir.model import Model
from riskdsl._ir.model_kind import Kind
from riskdsl._ir.outcome_kind import Outcome
from riskdsl._ir.spec import Spec
from riskdsl._report import figures
from riskdsl._report.blocks import sentences
from riskdsl._series import EXPONENT_LIMIT

# Past this, a rule's gap reflects a weak bound more than a poor rule.
_TELLING_GAP = 0.1


def stated(model: Model) -> Spec:
    return check_model(model.source, Findings(), model.overrides)


def outcome(model: Model) -> str:
    return model.outcome.name if stated(model).outcome_label else in_words(model.outcome.name)


def purpose(model: Model) -> str:
    spec = stated(model)
    is_clause = not spec.outcome_label and spec.outcome and spec.outcome.expr.without_truth.op in CONDITIONS
    if model.kind.only_decides:
        return f"predicts whether {outcome(model)}" if is_clause else f"predicts {outcome(model)}"
    return model.outcome.purpose(outcome(model), bool(is_clause))


def kind(model: Model) -> str:
    return "GAM" if model.kind is Kind.GAM else model.kind.capitalize()


def title(model: Model) -> str:
    return f"{model.title or f'{kind(model)} {model.name}'}: {purpose(model)}"


def risk_columns(model: Model) -> dict[str, str]:
    """The headings of a model's risks, by their columns in `predict`. The last is the risk that decides."""
    return {risk.column: f"Risk {risk.words}" for risk in model.outcome.risks} or {"risk": "Risk"}


def of_each_risk(outcome: Outcome) -> list[str]:
    """What follows a figure's name, where the model has several risks."""
    return [f" ({risk.words.removeprefix('of ')})" for risk in outcome.risks] or [""]


def for_its_risk(model: Model) -> str:
    """What ends the caption of figures that all speak of the risk that decides."""
    return "".join(f", for the risk {risk.words}" for risk in model.outcome.risks[-1:])


def metric_name(outcome: Outcome, name: str) -> str:
    return NAMES[name] if name in outcome.overall_metrics else NAMES[name] + of_each_risk(outcome)[-1]


def group_name(model: Model, by: str, value: str) -> str:
    """A code, or a yes or no, says nothing without what it is of."""
    spec = stated(model)
    labels = {spell(code): label for (name, code), label in spec.value_labels.items() if name.value == by}
    subject = in_words(by, spec.label_of)
    if value in ("true", "false"):
        return f"{subject}: {'yes' if value == 'true' else 'no'}"
    return labels.get(value) or (f"{subject} = {value}" if re.fullmatch(r"-?[\d.]+", value) else value)


def event(model: Model) -> str:
    return model.outcome.event(outcome(model))


def sum_of_effects(model: Model) -> str:
    link = family_of(model).link
    return link.sum_is if model.outcome.is_censored else link.sum_is + of_each_risk(model.outcome)[-1]


def formula(model: Model) -> str:
    if not (line := model.card_scale.line(round(model.intercept, 9), model.scale)):
        return "The table alone gives the risk"
    if risks := model.outcome.risks:
        factor, formula = (
            math.exp(min(1 / model.scale, EXPONENT_LIMIT)),
            model.outcome.formula(f"(SCORE + B) / {model.scale:.7g}"),
        )
        values = ", ".join(f"{risk.intercept:.7g} for the risk {risk.words}" for risk in risks)
        effect = f"Each point multiplies the {model.outcome.multiplied} by {factor:.4g}"
        return f"{effect}. risk = {formula}, where B is {values}"
    intercept, scale = line
    # Rounded onto a score, the intercept would put that score on the wrong side of 50%.
    digits = 10 if scale < 0 or abs(intercept - round(intercept, 2)) < 1e-5 else 7
    linear = f"(SCORE {'-' if intercept < 0 else '+'} {abs(intercept):.{digits}g})"
    linear += "" if scale == 1 else f" / {abs(scale):.{10 if scale < 0 else 7}g}"
    return f"risk = 1 / (1 + exp({'' if scale < 0 else '-'}{linear}))"


def stated_risk(risk: float) -> str:
    return f"{100 * risk:.{1 if round(risk, 3) == risk else 2}f}%" if round(risk, 4) == risk else figures.risk(risk)


def objective_name(model: Model) -> str:
    goal = model.result.goal
    name = family_of(model).loss_name if model.family else "error"
    if model.result.reference:
        name = "cross-entropy to the reference"
    elif goal:
        verb, _, what = goal.text.partition(" ")
        name = what if verb == "minimize" else f"shortfall of {what}"
    return f"{name} + penalty" if model.result.penalty else name


def proof(model: Model) -> str:
    result, name = model.result, objective_name(model)
    match result.status:
        case "edited":
            return "Edited after it was fitted: nothing is proved of this model, and its statements are not verified."
        case "published":
            return "Nothing was fitted: the points and risks are those that the model states."
        case "recalibrated":
            origin = result.origin
            assert origin
            source = f"first fitted on {counted(origin.rows, 'row')} of {origin.file}" if origin.rows else "published"
            where = f"{model.training.file} in the intercept alone" if origin.intercept_only else model.training.file
            return (
                f"Recalibrated on {where}, with a {name} of {figures.number(result.loss, 6)}. It was {source}, "
                "and nothing that was proved there of its risks or decisions is claimed here."
            )
        case "fitted":
            learner = result.solver.replace("_", " ")
            return f"Fitted by {learner}, with a training {name} of {figures.number(result.loss, 6)}."
    return sentences(_reach(model, name), _scope_of_proof(model))


def _scope_of_proof(model: Model) -> str:
    result, said = model.result, []
    if result.reference:
        source = "a GAM on the same features" if result.reference == "auto" else result.reference
        said.append(f"The best card is the one whose risks are nearest to those of the reference, {source}.")
    if result.tested_rows:
        said.append(
            f"The training rows are the {model.training.rows:,} that chose the card, under tightened limits; "
            f"the statements with confidence were then certified on {result.tested_rows:,} others."
        )
    if result.shrinkage:
        said.append(
            f"The effects were then shrunk by {result.shrinkage:.3f}, the cross-validated calibration slope, which "
            f"makes the training loss {figures.number(result.loss, 7)}."
        )
    return " ".join(said)


def _rivals(model: Model) -> str:
    if (count := model.result.rival_choices) is None:
        return ""
    if not count:
        return " No other choice of variables could do better."
    return f" {counted(count, 'other choice')} of variables {'is' if count == 1 else 'are'} not ruled out."


def _reach_in_plain_words(model: Model, gap: float) -> str:
    """The objective under a reference says nothing to a reader, so it is left to the JSON."""
    if model.result.status == "optimal":
        return "Optimal (gap 0%): it is proved that this card is the best within the statements, on any variables."
    near = f"{100 * gap:.3g}%"
    return (
        f"Feasible (gap {near}): it meets every statement, and it is proved that no card is more than {near} "
        f"better.{_rivals(model)}"
    )


def _reach(model: Model, name: str) -> str:
    result = model.result
    reached = f"{name} {figures.number(result.objective, 7)}"
    if result.reference and result.gap is not None:
        return _reach_in_plain_words(model, result.gap)
    if result.status == "optimal":
        return (
            f"Optimal (gap 0%): {reached}. It is proved that no card within "
            "the statements does better on the training rows."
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
            f"and so far rules out only what is below {figures.number(result.bound, 7)}."
        )
    return (
        f"Feasible (gap {100 * result.gap:.3g}%): {reached}. It meets every statement, "
        "but is not proved to be the best: "
        f"a better card, if there is one, has at least {figures.number(result.bound, 7)}.{_rivals(model)}"
    )


def way_to_a_proof(model: Model, seconds: float | None) -> str:
    share = model.result.searched
    if share is None or model.result.status != "feasible":
        return ""
    if model.result.rival_choices is not None:
        return "A longer `--time-limit` narrows the gap."
    advice = "Fewer terms on the card, fewer features or `thresholds(max = ...)` shorten the search the most."
    if any(feature.kind == "bins" for feature in model.features) and len(model.chosen_terms) > 8:
        advice = "Fewer terms shorten the search the most, as with `use at most 8 terms`."
    if not seconds or not 0 < share < 1:
        return advice
    needed = seconds / share
    when = (
        f"about {needed:,.0f} s (`--time-limit`)"
        if needed < 7200
        else f"about {figures.number(needed / 3600, 2)} hours"
    )
    return f"At this pace, a proof would take {when}. {advice}"


def training_summary(model: Model) -> str:
    found, result = model.training.metrics, model.result
    if result.status == "edited" or not model.training.rows:
        return ""
    parts = [counted(model.training.rows, "row")]
    if imputed := model.training.imputed:
        parts[0] += f" ({counted(sum(imputed.values()), 'missing value')} imputed)"
    if model.kind.only_decides:
        parts += [
            counted(result.errors or 0, "error"),
            f"TPR {percent(found['tpr'] or 0)}",
            f"FPR {percent(found['fpr'] or 0)}",
        ]
    else:
        names = [name for name in (model.outcome.leading[0], "cal") if name == "rmse" or model.gives_risk]
        parts += [f"{NAMES[name]} {figures.metric(name, found[name])}" for name in names]
    return f"{'On the data' if result.status == 'published' else 'Training'}: {', '.join(parts)}."
