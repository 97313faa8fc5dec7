"""Bands and decisions as the pages show them: each with its colour, and its own range of risks and scores."""

from itertools import pairwise
from typing import NamedTuple

import numpy as np

from riskdsl._ir.expr import spell_number
from riskdsl._ir.model import Model
from riskdsl._report import wording
from riskdsl._report.wording import Edge

# From the lowest risk to the highest: teal, amber and crimson, which differ to a colour-blind reader too.
_RAMP = np.array([(0x0B, 0x72, 0x85), (0xB2, 0x6A, 0x00), (0xB0, 0x1E, 0x3C)])


class BandLine(NamedTuple):
    name: str
    tone: str
    risks: str  # bands that are stated by score have none
    scores: str  # a GAM has none


def tones(count: int) -> list[str]:
    """Colours for so many groups, in the order of their risks."""
    places, stops = np.linspace(0, 1, count), np.linspace(0, 1, len(_RAMP))
    channels = np.array([np.interp(places, stops, channel) for channel in _RAMP.T]).round().astype(int)
    return [f"#{red:02x}{green:02x}{blue:02x}" for red, green, blue in channels.T]


def _scores(model: Model, start: Edge | None, end: Edge | None) -> str:
    """Those from one edge up to the next, as displayed."""

    def shown(score: float) -> str:
        return spell_number(model.displayed(score))

    more, less = ("more", "less")[:: model.points_sign]
    over, under = ("over", "under")[:: model.points_sign]
    is_whole = not any(map(model.is_amount, model.terms))
    first = start and (shown(start.score) if start.is_inside else f"{over} {shown(start.score)}")
    last = end and (shown(end.score - is_whole) if is_whole or not end.is_inside else f"{under} {shown(end.score)}")
    if start and end and end.score - is_whole < start.score:
        return "none"
    if first and last:
        return " to ".join(dict.fromkeys((first, last)[:: model.points_sign]))
    side = first or last or "any"
    return side if side[0].isalpha() else f"{side} or {more if first else less}"


def decision_scores(model: Model) -> str:
    """The scores that say yes."""
    if model.kind.only_decides:
        return f"over {spell_number(-model.intercept)}"
    return _scores(model, wording.edge_at(model, model.cut or 0), None)


def band_lines(model: Model) -> list[BandLine]:
    """From the lowest risk up."""
    lines = []
    for (band, above), tone in zip(pairwise([*model.bands, None]), tones(len(model.bands)), strict=True):
        assert band is not None
        low, high = (each and each.risk and f"{100 * each.risk:g}%" for each in (band, above))
        start, end = (
            None if not each or each.cut is None else wording.edge_at(model, each.cut) for each in (band, above)
        )
        risks = f"{low} to {high}" if low and high else f"from {low}" if low else f"up to {high}" if high else ""
        lines.append(BandLine(band.name, tone, risks, _scores(model, start, end) if model.kind.is_card else ""))
    return lines
