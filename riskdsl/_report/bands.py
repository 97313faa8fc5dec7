"""Bands and the decision in words: each band with its colour, and its own range of risks and scores."""

import math
from collections.abc import Iterator
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from riskdsl._ir.expr import percent, spell_number
from riskdsl._ir.model import SCORE_TOLERANCE, Model
from riskdsl._scoring.predict import expected

# From the lowest risk to the highest: slate, blue and indigo. None says good or bad, since the event may be either.
_RAMP = np.array([(0x66, 0x75, 0x80), (0x0F, 0x6F, 0xC0), (0x2E, 0x12, 0x6B)])
# Decimals of an edge at a scale of 1. Rounding to these moves a risk by under 3% of itself.
_EDGE_DIGITS = 2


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


def _scores(model: Model, start: Edge | None, end: Edge | None) -> str:
    """Those from one edge up to the next, as displayed."""

    def shown(score: float) -> str:
        return spell_number(model.card_scale.shown(score))

    more, less = model.card_scale.as_shown(("more", "less"))
    over, under = model.card_scale.as_shown(("over", "under"))
    is_whole = model.is_always_whole
    first = start and (shown(start.score) if start.is_inside else f"{over} {shown(start.score)}")
    last = end and (shown(end.score - is_whole) if is_whole or not end.is_inside else f"{under} {shown(end.score)}")
    if start and end and end.score - is_whole < start.score:
        return "none"
    if first and last:
        return " to ".join(dict.fromkeys(model.card_scale.as_shown((first, last))))
    side = first or last or "any"
    return side if side[0].isalpha() else f"{side} or {more if first else less}"


def decision_scores(model: Model) -> str:
    """The scores that say yes."""
    if model.kind.only_decides:
        return f"over {spell_number(-model.intercept)}"
    return _scores(model, edge_at(model, model.cut or 0), None)


def band_lines(model: Model) -> list[BandLine]:
    """From the lowest risk up."""
    lines = []
    for (band, above), tone in zip(pairwise([*model.bands, None]), tones(len(model.bands)), strict=True):
        assert band is not None
        low, high = (stated and stated.risk and f"{100 * stated.risk:g}%" for stated in (band, above))
        start, end = (
            None if not stated or stated.cut is None else edge_at(model, stated.cut) for stated in (band, above)
        )
        risks = f"{low} to {high}" if low and high else f"from {low}" if low else f"up to {high}" if high else ""
        lines.append(BandLine(band.name, tone, risks, _scores(model, start, end) if model.kind.is_card else ""))
    return lines


def decision(model: Model) -> str | None:
    """The test that says yes, if the model asks for a decision."""
    if (cut := model.reported_cut) is None:
        return None
    if not model.kind.is_card:
        return f"risk ≥ {100 * float(expected(model, np.array(cut))):.6g}%"
    if model.kind.only_decides:
        return f"SCORE > {spell_number(-model.intercept)}"
    return _from_score(model, cut)


def _from_score(model: Model, cut: float) -> str:
    """The test for this score, or one of a higher risk."""
    edge = edge_at(model, cut)
    _, toward_risk = model.card_scale.as_shown("≤≥" if edge.is_inside else "<>")
    return f"SCORE {toward_risk} {spell_number(model.card_scale.shown(edge.score))}"


def band_tests(model: Model) -> Iterator[dict[str, str]]:
    """From the highest risk down: a case is in the first band whose test it meets."""
    for band in reversed(model.bands):
        lead = "if" if band is model.bands[-1] else "else if"
        test = "otherwise" if band.cut is None else f"{lead} {_from_score(model, band.cut)}"
        risk = f"risk from {100 * band.risk:g}%" if band.risk else "any lower risk" if model.bands[-1].risk else ""
        yield {"Band": band.name, "Risk": risk, "Score": test if model.kind.is_card else ""}


def risk_at_decision(model: Model) -> str | None:
    """That of the safest score that is predicted positive."""
    if not model.kind.has_risk_table or model.cut is None or model.card_scale.risks:
        return None
    return percent(
        float(expected(model, np.array(float(math.ceil(model.cut)) if model.has_whole_scores else model.cut)))
    )
