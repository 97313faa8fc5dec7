"""The table in which a card's score is looked up, as the terminal, the page and Markdown all show it."""

import math
from collections.abc import Iterator
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from riskdsl._ir.arrays import Floats
from riskdsl._ir.expr import spell_number
from riskdsl._ir.model import Model
from riskdsl._report import figures, wording
from riskdsl._scoring.predict import band_of, from_scores, prediction_of, predictions_of
from riskdsl._scoring.ranges import every_score

# More scores than this are put in ranges.
_MOST_LISTED = 60
# The risks of a range are this far apart at most, so their middle, as it is printed, is within 1% of each.
_WIDEST_SPREAD = 0.018
# Small risks matter in proportion, down to the last digit that is printed.
_RELATIVE_SPREAD, _NARROWEST_SPREAD = 0.5, 0.0009
# Past this linear predictor, a risk is within 0.04% of 0 or 1.
_FAR_ENOUGH = 8
# With this many steps to a unit of the linear predictor, one step moves a risk by under 0.8%.
_STEPS_A_UNIT = 50
_ROWS_A_PART, _CHARACTERS_A_PAGE, _PADDING = 4, 75, 2
_RANGES_NOTE = "The risk of a range is within one percentage point of that of each score in it."


class _Steps(NamedTuple):
    """Rising scores that the table never divides. Each step runs from its `low` to its `high`."""

    low: Floats
    high: Floats
    has_open_ends: bool = False
    is_whole: bool = True  # otherwise each `high` is the next `low`


class RiskTable(NamedTuple):
    rows: list[tuple[str, ...]]  # the headings, then a score or a range of them with each of its risks
    note: str
    bands: list[int | None]  # of each score or range, if it lies in one

    @property
    def width(self) -> int:
        """Of one of the `parts`, in characters. A heading may break between its words."""
        headings, *rows = self.rows
        columns = ([*heading.split(), *cells] for heading, *cells in zip(headings, *rows, strict=True))
        return sum(max(map(len, column)) + _PADDING for column in columns)

    @property
    def parts(self) -> list[list[tuple[tuple[str, ...], int | None]]]:
        """The rows with their bands, as short tables that a page sets side by side."""
        rows = list(zip(self.rows[1:], self.bands, strict=True))
        count = min(math.ceil(len(rows) / _ROWS_A_PART), max(1, _CHARACTERS_A_PAGE // self.width))
        length = math.ceil(len(rows) / count)
        return [rows[start : start + length] for start in range(0, len(rows), length)]


def risk_table(model: Model) -> RiskTable:
    headings = ("Score", *wording.risk_columns(model).values())
    if model.card_scale.risks:
        stated = ((spell_number(row.score), wording.stated_risk(row.risk)) for row in model.card_scale.risks)
        return RiskTable(
            [headings, *stated], "", _bands(model, [(row.score, row.score) for row in model.card_scale.risks])
        )
    steps = _steps(model)
    lows, highs = _risks(model, steps.low), _risks(model, steps.high)
    starts = _starts_of_a_list(lows)
    is_listed = len(starts) <= _MOST_LISTED and (steps.low == steps.high).all()
    starts = starts if is_listed else list(_starts_of_ranges(model, steps, lows, highs))
    spans = model.card_scale.as_shown([(first, end - 1) for first, end in pairwise([*starts, len(lows)])])
    rows = [
        (_label(model, steps, first, last), *map(figures.risk, (lows[first] + highs[last]) / 2))
        for first, last in spans
    ]
    bands = _bands(model, [(steps.low[first], steps.high[last]) for first, last in spans])
    return RiskTable([headings, *rows], "" if is_listed else _RANGES_NOTE, bands)


def _bands(model: Model, spans: list[tuple[float, float]]) -> list[int | None]:
    lows, highs = (band_of(model, np.array(scores)).tolist() for scores in zip(*spans, strict=True))
    return [low if low == high and model.bands else None for low, high in zip(lows, highs, strict=True)]


def _risks(model: Model, scores: Floats) -> Floats:
    """A row for each score, and a column for each horizon or grade."""
    by_name = predictions_of(model)
    exprs = [by_name[risk.column] for risk in model.outcome.risks] or [prediction_of(model)]
    return np.column_stack([from_scores(expr, scores) for expr in exprs])


def _steps(model: Model) -> _Steps:
    if model.is_always_whole:
        scores = every_score(model)
        return _Steps(scores, scores)
    # An amount may take the score anywhere, so the steps cover every risk.
    is_whole = model.has_whole_scores
    step = max(10.0 ** math.floor(math.log10(model.scale / _STEPS_A_UNIT)), float(is_whole))
    intercepts, reach = [risk.intercept for risk in model.outcome.risks] or [model.intercept], _FAR_ENOUGH * model.scale
    origin = model.card_scale.shown(0.0)  # it is the displayed scores that are round
    first, last = (-reach - max(intercepts) - origin) / step, (reach - min(intercepts) - origin) / step
    edges = origin + step * np.arange(math.floor(first) - 1, math.ceil(last) + 2)
    return _Steps(edges[:-1], edges[1:] - is_whole, has_open_ends=True, is_whole=is_whole)


def _starts_of_a_list(risks: Floats) -> list[int]:
    """Each score stands alone, but for the tails that all print alike."""
    shown = [tuple(map(figures.risk, row)) for row in risks]
    return [
        place
        for place, row in enumerate(shown)
        if not place or row != shown[place - 1] or any(cell[0] not in "<>" for cell in row)
    ]


def _starts_of_ranges(model: Model, steps: _Steps, lows: Floats, highs: Floats) -> Iterator[int]:
    """Each range is as long as its risks allow, and ends where a band or the decision changes."""
    cut = model.reported_cut
    verdict = band_of(model, steps.low) + (0 if cut is None else steps.low >= cut)
    start = 0
    while start < len(lows):
        yield start
        allowed = lows[start] + np.clip(_RELATIVE_SPREAD * lows[start], _NARROWEST_SPREAD, _WIDEST_SPREAD)
        fits = (highs[start:] <= allowed).all(axis=1) & (verdict[start:] == verdict[start])
        start += max(1, int(fits.sum()))


def _label(model: Model, steps: _Steps, first: int, last: int) -> str:
    low, high = (
        spell_number(float(f"{model.card_scale.shown(end):.14g}")) for end in (steps.low[first], steps.high[last])
    )
    safer, riskier = model.card_scale.as_shown(("≤", "≥"))
    if low == high and not (steps.has_open_ends and (first == 0 or last == len(steps.low) - 1)):
        return low
    if first == 0:
        return f"{safer if steps.is_whole else '<'}{high}"
    if last == len(steps.low) - 1:
        return f"{riskier}{low}"
    if not steps.is_whole:
        return f"{low} to <{high}"
    return (" to " if "-" in low + high else "–").join(model.card_scale.as_shown((low, high)))
