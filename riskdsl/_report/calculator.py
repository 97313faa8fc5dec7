"""A model as the page's calculator reads it. `templates/scoring.js` works it out, and `calculator.js` shows it."""

from typing import Any

import msgspec

from riskdsl._analysis.card_table import Variable, variable
from riskdsl._analysis.reasons import NO_LOSS, USUAL_REASONS, Reason, named_cases, told_reasons
from riskdsl._ir import limits
from riskdsl._ir.expr import spell_number
from riskdsl._ir.model import Axis, Feature, Model, Note, Shape
from riskdsl._report import wording
from riskdsl._report.bands import tones
from riskdsl._report.questions import Question
from riskdsl._report.readers import is_for_lenders
from riskdsl._scoring.bins import MISSING, levels_bin
from riskdsl._scoring.evaluate import LARGEST_AMOUNT
from riskdsl._scoring.predict import predictions_of, span


def results(model: Model) -> list[tuple[str, str]]:
    """The columns of `predict` that the calculator shows, with their headings."""
    headings = {"score": "Score"}
    *earlier, (_, last) = wording.risk_columns(model).items()
    headings |= dict(earlier, risk=last) if model.gives_risk else {"prediction": "Prediction"}
    headings |= {"band": "Band"}
    headings |= {"decision": f"Decision: {wording.event(model)}?"} if model.has_decision else {}
    return [(name, heading) for name, heading in headings.items() if name in model.outputs]


def _has_learned_missing(model: Model, feature: Feature, lines: Variable | None) -> bool:
    """Whether training gave a missing value points, or an effect, of its own."""
    if model.result.is_published or not feature.had_missing:
        return False
    if lines:
        return not any(line.bin.is_neutral for line in lines.lines if line.bin.unmarked == MISSING)
    return any(shape.effect_if_missing for shape in model.shapes if [at.feature for at in shape.axes] == [feature.name])


def _feature(model: Model, feature: Feature) -> dict[str, Any]:
    """`names` are those of its levels and codes, and `points` the fewest and the most that a value shows."""
    named = [(level, levels_bin(feature, (level,)).label) for level in feature.levels]
    named += [(0.0, "no"), (1.0, "yes")] if feature.kind == "binary" else []
    named += [(code, feature.label_of(code) or f"code {spell_number(code)}") for code in feature.specials]
    is_worked_out = feature.expr.bare.op != "column" and feature.kind != "binary" and not feature.levels
    lines = variable(model, feature) if model.kind.is_card else None
    points = [line.points for line in lines.values] if lines and feature.kind != "number" else []
    return {
        "label": feature.label,
        "raw": feature.raw,
        "unscored": feature.unscored,
        "names": named,
        "hasLevels": bool(feature.levels),
        "points": (min(points), max(points)) if points else None,
        "range": (feature.low, feature.high) if is_worked_out and feature.low < feature.high else None,
        "hasLearnedMissing": _has_learned_missing(model, feature, lines),
    }


def reasons_given(model: Model) -> int:
    """A lender must tell a declined applicant why."""
    return min(USUAL_REASONS, len(model.features)) if is_for_lenders(model) else 0


def _reason(reason: Reason) -> dict[str, Any]:
    (feature,) = reason.features
    cases = [(case.when, case.label) for case in named_cases(feature)]
    return {"parts": reason.parts, "lowest": reason.lowest, "when": reason.when, "cases": cases, "label": feature.label}


def _notes(model: Model, asked: list[Question]) -> list[Note]:
    """Each starts with the name of what it is about, for which a page has a label."""
    labels = {question.column: question.label for question in asked} | {
        part.name: part.label for part in model.features
    }

    def labelled(text: str) -> str:
        name = max((name for name in labels if text.startswith(f"{name} ")), key=len, default="")
        return labels.get(name, "") + text.removeprefix(name)

    return [Note(note.when, labelled(note.text)) for note in model.notes]


def _axis(model: Model, shape: Shape, axis: Axis) -> dict[str, Any]:
    feature = model.feature(axis.feature)
    return {
        "feature": model.features.index(feature),
        "form": axis.form,
        "size": axis.size,
        "edges": axis.edges,
        "groups": feature.level_groups,
        "specials": feature.specials,
        "span": span(shape, axis) if axis.interpolates else None,
    }


def calculator(model: Model, asked: list[Question]) -> Any:
    """Lists stand in for maps, since a user's name is no safe key of a JavaScript object."""
    place = {feature.name: index for index, feature in enumerate(model.features)}
    return msgspec.to_builtins(
        {
            "questions": asked,
            "features": [_feature(model, feature) for feature in model.features],
            "terms": [
                {"feature": place[term.feature], "expr": term.expr, "points": term.points} for term in model.terms
            ],
            "shapes": [
                {"axes": [_axis(model, shape, axis) for axis in shape.axes], "values": shape.values}
                for shape in model.shapes
            ],
            "isGam": not model.kind.is_card,
            "intercept": model.intercept,
            "basePoints": model.card_scale.base_points,
            "predictions": list(predictions_of(model).items()),
            "statedRisks": [(row.score, wording.stated_risk(row.risk)) for row in model.card_scale.risks],
            "exposure": model.outcome.exposure,
            "cut": model.cut,
            "bands": model.bands,
            "tones": tones(len(model.bands)),
            "notes": _notes(model, asked),
            "reasons": list(map(_reason, told_reasons(model))) if reasons_given(model) else [],
            "reasonsGiven": reasons_given(model),
            "noLoss": NO_LOSS,
            "hasTraining": bool(model.training.rows),
            "largestAmount": LARGEST_AMOUNT,
            "largestExposure": limits.MAGNITUDE,
        }
    )
