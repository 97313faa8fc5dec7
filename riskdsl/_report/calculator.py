"""A model as the page's calculator reads it. `templates/scoring.js` works it out, and `calculator.js` shows it."""

from typing import Any

import msgspec

from riskdsl._ir import limits
from riskdsl._ir.expr import spell_number
from riskdsl._ir.model import Axis, Feature, Model, Shape
from riskdsl._report import wording
from riskdsl._report.bands import tones
from riskdsl._report.questions import Question
from riskdsl._scoring.bins import levels_bin, value_bins
from riskdsl._scoring.evaluate import LARGEST_AMOUNT
from riskdsl._scoring.predict import predictions_of, span


def results(model: Model) -> list[tuple[str, str]]:
    """The columns of `predict` that the calculator shows, with their headings."""
    headings = {"score": "Score"}
    *earlier, (_, last) = wording.risk_columns(model).items()
    headings |= dict(earlier, risk=last) if model.gives_risk else {"prediction": "Prediction"}
    headings |= {"band": "Band"}
    headings |= {"decision": f"Decision: {wording.event(model)}?"} if wording.decision(model) else {}
    return [(name, heading) for name, heading in headings.items() if name in model.outputs]


def _feature(model: Model, feature: Feature) -> dict[str, Any]:
    """`names` are those of its levels and codes, and `points` the fewest and the most that a value can get."""
    named = [(level, levels_bin(feature, (level,)).label) for level in feature.levels]
    named += [(0.0, "no"), (1.0, "yes")] if feature.kind == "binary" else []
    named += [(code, feature.label_of(code) or f"code {spell_number(code)}") for code in feature.specials]
    has_lines = model.kind.is_card and feature.kind != "number"
    points = [each for _, each in value_bins(model, feature)] if has_lines else []
    return {
        "label": feature.label,
        "raw": feature.raw,
        "unscored": feature.unscored,
        "names": named,
        "hasLevels": bool(feature.levels),
        "points": (min(points), max(points)) if points else None,
        "hasLearnedMissing": feature.had_missing and model.result.status != "published",
    }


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
            "features": [_feature(model, each) for each in model.features],
            "terms": [
                {"feature": place[each.feature], "expr": each.expr, "points": each.points} for each in model.terms
            ],
            "shapes": [
                {"axes": [_axis(model, each, axis) for axis in each.axes], "values": each.values}
                for each in model.shapes
            ],
            "isGam": not model.kind.is_card,
            "intercept": model.intercept,
            "basePoints": model.base_points,
            "predictions": list(predictions_of(model).items()),
            "statedRisks": [(each.score, wording.stated_risk(each.risk)) for each in model.risks],
            "exposure": model.exposure,
            "cut": model.cut,
            "bands": model.bands,
            "tones": tones(len(model.bands)),
            "notes": model.notes,
            "hasTraining": bool(model.training.rows),
            "largestAmount": LARGEST_AMOUNT,
            "largestExposure": limits.MAGNITUDE,
        }
    )
