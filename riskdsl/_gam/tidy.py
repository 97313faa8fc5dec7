"""Makes fitted shapes readable one at a time, and repairs them. Tidying changes no prediction on common values."""

from collections.abc import Callable

import msgspec
import numpy as np

from riskdsl._gam.rare import rarity
from riskdsl._gam.sample import Fitted, Part, Sample
from riskdsl._gam.tolerances import RANK_CUTOFF
from riskdsl._ir.arrays import Floats, Mask
from riskdsl._ir.model import Axis
from riskdsl._ir.plan import Side
from riskdsl._ir.weights import rare_below
from riskdsl._scoring.predict import representatives, slot_weights

# Up to this share of the rows, rare levels are a tail. Beyond it they are the feature, and a prior tempers them.
_FEW_RARE_LEVELS = 0.1


def _along(stack: Floats, axis: int, change: Callable[[Floats], Floats]) -> Floats:
    """`change` sees the axis last."""
    return np.moveaxis(change(np.moveaxis(stack, axis + 1, -1)), -1, axis + 1)


def enforce_directions(fit: Fitted) -> Fitted:
    """Removes what rounding and inexact solves leave. Each axis's envelope keeps the other axis's order."""
    stack = fit.stack.copy()
    for axis, (side, regular) in enumerate(zip(fit.part.sides, fit.part.regular, strict=True)):
        lines = np.moveaxis(stack[0], axis, -1)[..., :regular]
        if not side.may_rise and not side.may_fall:
            lines[:] = lines.mean(axis=-1, keepdims=True)
        elif not side.is_free:
            lines = lines if side.may_rise else lines[..., ::-1]
            lines[:] = (np.maximum.accumulate(lines, -1) + np.minimum.accumulate(lines[..., ::-1], -1)[..., ::-1]) / 2
    return Fitted(fit.part, stack)


def _resampling(side: Side, old: Axis, points: Floats) -> Floats:
    """The matrix from a table on `old` to its values at these points, with the other slots as they are."""
    extra = side.feature.extra_slots
    matrix = np.zeros((len(points) + extra, old.size))
    matrix[: len(points), : old.size - extra] = slot_weights(old, old.size - extra, points)
    matrix[len(points) :, old.size - extra :] = np.eye(extra)
    return matrix


def _neutral_slots(part: Part, axis: int, sample: Sample) -> Mask:
    """The codes, missing value and levels that have too few rows. Rare levels that fill a table keep their effects."""
    rows, prior = (
        np.moveaxis(by_cell, axis, 0).reshape(part.sizes[axis], -1).sum(axis=1)
        for by_cell in (part.mass(sample.weight), rarity(part, sample).reshape(part.sizes))
    )
    is_rare = (rows == 0) | ((rows < rare_below(sample.weight)) & (prior > 0))
    levels = slice(part.regular[axis])
    are_few = rows[levels] @ is_rare[levels] <= _FEW_RARE_LEVELS * rows.sum()
    is_rare[levels] &= part.sides[axis].feature.kind == "categories" and are_few
    return np.asarray(is_rare)


def fill_empty_bins(fit: Fitted, sample: Sample) -> Fitted:
    """A bin or ordered level without training rows takes the nearest value below it, or else above it."""
    mass, stack = fit.part.mass(sample.weight), fit.stack
    for axis, (side, regular) in enumerate(zip(fit.part.sides, fit.part.regular, strict=True)):
        totals = mass.sum(axis=1 - axis) if mass.ndim == 2 else mass
        filled = np.flatnonzero(totals[:regular])
        if len(filled) and not fit.part.axes[axis].interpolates and side.feature.kind != "categories":
            source = np.arange(len(totals))
            source[:regular] = filled[np.maximum(np.searchsorted(filled, source[:regular], side="right") - 1, 0)]
            stack = np.take(stack, source, axis=axis + 1)
    return Fitted(fit.part, stack)


def _single_effects(fit: Fitted, sample: Sample, mass: Floats) -> list[Floats]:
    """The two functions of one feature each whose sum is nearest to the pair."""
    part, (rows, columns) = fit.part, fit.part.sizes
    movable = [side.axis.form != "line" for side in part.sides]
    if not all(side.is_free for side in part.sides):
        # Averaging every line with the same weights keeps each single shape monotone too.
        shares = [mass.sum(axis=0) / mass.sum(), mass.sum(axis=1) / mass.sum()]
        first = fit.stack @ shares[0] * movable[0]
        return [first, (shares[1] @ fit.stack - (first @ shares[1])[:, None]) * movable[1]]
    from scipy import sparse

    spread = sparse.hstack([
        sparse.kron(sparse.eye(rows), np.ones((columns, 1))) * movable[0],
        sparse.kron(np.ones((rows, 1)), sparse.eye(columns)) * movable[1],
    ]).tocsr()  # fmt: skip
    weighted = spread.T @ (part.design.T @ part.design.multiply(sample.weight[:, None]))
    effects = np.linalg.lstsq(
        (weighted @ spread).toarray(), weighted @ fit.stack.reshape(len(fit.stack), -1).T, rcond=RANK_CUTOFF
    )[0].T
    return [effects[:, :rows], effects[:, rows:]]


def purify(fits: list[Fitted], sample: Sample) -> list[Fitted]:
    """Moves all that single shapes can express out of the pairs, and centres every shape."""
    stacks = {fit.part.name: fit.stack.copy() for fit in fits}
    for fit in (fit for fit in fits if len(fit.part.sides) == 2):
        first, second = _single_effects(fit, sample, fit.part.mass(sample.weight))
        stacks[fit.part.name] -= first[:, :, None] + second[:, None, :]
        for side, axis, effect in zip(fit.part.sides, fit.part.axes, (first, second), strict=True):
            if side.axis != axis:
                effect = effect @ _resampling(side, axis, representatives(side.axis)).T
            stacks[side.feature.name] += effect
    return [centred(Fitted(fit.part, stacks[fit.part.name]), sample, neutralises=True) for fit in fits]


def centred(fit: Fitted, sample: Sample, neutralises: bool = False) -> Fitted:
    """If it `neutralises`, a value that training saw seldom or never gets the mean of the others."""
    mass, stack = fit.part.mass(sample.weight), fit.stack.copy()
    for axis in range(mass.ndim if neutralises else 0):
        is_neutral = _neutral_slots(fit.part, axis, sample)
        shares = (mass.sum(axis=1 - axis) if mass.ndim == 2 else mass) * ~is_neutral
        lines = np.moveaxis(stack, axis + 1, -1)
        lines[..., is_neutral] = (lines @ shares / (shares.sum() or 1))[..., None]
    means = stack.reshape(len(stack), -1) @ mass.ravel() / mass.sum()
    stack -= means.reshape(-1, *[1] * mass.ndim)
    if neutralises and mass.ndim == 1:
        stack[:, is_neutral] = 0  # and not its rounding error
    return Fitted(fit.part, stack)


def flattened(fit: Fitted, sample: Sample, feature: str, low: float, high: float) -> Fitted:
    part = fit.part
    index = [side.feature.name for side in part.sides].index(feature)
    side, old = part.sides[index], part.axes[index]
    past, before = float(np.nextafter(high, np.inf)), float(np.nextafter(low, -np.inf))
    marks = {"steps": [low, past], "steps_below": [before, high]}.get(old.form, [low, high, past])
    if old.form == "line":
        marks += [low - max(1, abs(low)), high + max(1, abs(high))]
    edges = np.union1d([edge for edge in old.edges if not low < edge < high], marks)
    new = msgspec.structs.replace(old, edges=tuple(edges.tolist()), size=old.size + len(edges) - len(old.edges))
    points = representatives(new)
    matrix = _resampling(side, old, np.where((points >= low) & (points <= high), low, points))
    moved = sample.part(part.shape, (*part.axes[:index], new, *part.axes[index + 1 :]))
    return centred(Fitted(moved, _along(fit.stack, index, lambda lines: lines @ matrix.T)), sample)
