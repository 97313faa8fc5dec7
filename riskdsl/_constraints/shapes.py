"""`sign`, `monotone` and `shape` on a fitted GAM: the whole prediction, whatever the other features are."""

import numpy as np

from riskdsl._constraints.context import Judgement
from riskdsl._constraints.monotone import directed, falls_then_rises, verdict_on_directions
from riskdsl._ir.model import Model, Verdict
from riskdsl._ir.spec import Monotone, Shaped, Sign
from riskdsl._scoring.predict import representatives, slot_weights

_NOISE = 1e-9


def holds(statement: Sign | Monotone, context: Judgement) -> Verdict:
    met = all(_never_turns(name.value, direction, context.model) for name, direction in directed(statement))
    if isinstance(statement, Monotone):
        met &= all(curve_holds(turn, context).holds for turn in statement.turns)
    return verdict_on_directions(statement, met, context.model)


def curve_holds(statement: Shaped, context: Judgement) -> Verdict:
    met = all(_has_curve(name.value, statement, context.model) for name in statement.features)
    return Verdict(statement.span.line, statement.text, met)


def _has_curve(name: str, statement: Shaped, model: Model) -> bool:
    """A curve's slopes are judged over the training range, beyond which it is level."""
    found = [shape for shape in model.shapes if any(axis.feature == name for axis in shape.axes)]
    if not found:
        return True
    shape, axis = found[0], found[0].axes[0]
    if len(found) > 1 or len(shape.axes) > 1:
        return False
    steps = statement.side * np.diff(shape.values[: axis.size - model.feature(name).extra_slots])
    noise = _NOISE * np.abs(shape.values).max()
    if not statement.bends_throughout:
        return falls_then_rises(steps, noise)
    widths = np.diff(axis.edges)
    return bool((np.diff(steps / widths) * np.minimum(widths[1:], widths[:-1]) >= -noise).all())


def _never_turns(name: str, direction: int, model: Model) -> bool:
    """Between any two neighbouring points, takes each pair at its least favourable other value."""
    found = [(shape, index) for shape in model.shapes for index, axis in enumerate(shape.axes) if axis.feature == name]
    if not found:
        return True
    extra = model.feature(name).extra_slots
    points = np.unique(np.concatenate([representatives(shape.axes[index]) for shape, index in found]))
    least = 0.0
    for shape, index in found:
        axis = shape.axes[index]
        table = np.moveaxis(np.reshape(shape.values, [side.size for side in shape.axes]), index, 0)
        lines = table.reshape(axis.size, -1)[: axis.size - extra]
        lines = lines if axis.form == "levels" else slot_weights(axis, len(lines), points) @ lines
        least = least + (direction * np.diff(lines, axis=0)).min(axis=1)
    # Shapes that are held flat hold only the rounding noise of the others.
    size = abs(model.intercept) + sum(np.abs(shape.values).max() for shape in model.shapes)
    return bool(np.all(least >= -_NOISE * size))
