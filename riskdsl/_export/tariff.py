"""A GAM's base rate and relativities, in CSV."""

import math
from collections.abc import Iterator
from itertools import product
from statistics import NormalDist
from typing import NamedTuple

import numpy as np

from riskdsl._analysis.reasons import JOINED
from riskdsl._analysis.tariff import base_slots, by_shape, log_relativities, unrated
from riskdsl._diagnostics import listing, mistake
from riskdsl._export.scorecard import csv_table
from riskdsl._ir.arrays import Floats
from riskdsl._ir.expr import spell_name
from riskdsl._ir.model import Axis, Model
from riskdsl._ir.values import Values
from riskdsl._report import wording
from riskdsl._scoring import predict
from riskdsl._scoring.bins import MISSING, UNSEEN, slot_bins
from riskdsl._scoring.evaluate import Rows

_HEADINGS = ("feature", "line", "exposure", "actual", "expected", "actual_over_expected", "relativity", "low", "high")
_ERRORS_IN_95_PERCENT = NormalDist().inv_cdf(0.975)


class _Line(NamedTuple):
    label: str
    slot: int
    has_totals: bool = True


def _require_tariff(model: Model) -> None:
    if model.kind.is_card:
        message = f"a {model.kind} has points, and no rates to make a tariff of"
        raise mistake("wrong-kind", message, hint="export it to `scorecard`, or fit a `gam` under `link log`")
    if model.outcome.risks:
        spec = wording.stated(model)
        asked = "`ordered` grades" if spec.grades else "`competing` events" if spec.competing else "`time`"
        message = f"a gam with {asked} gives risks, and no rates to make a tariff of"
        raise mistake("wrong-kind", message, hint="export it to `markdown` or `sql`, or fit a rate with `link log`")
    if model.link != "log":
        message = f"under `link {model.link}` the effects do not multiply, as a tariff's relativities do"
        raise mistake("wrong-kind", message, hint="fit it with `link log`")
    if features := unrated(model):
        kinds = listing(f"`{feature.name}` is `{feature.kind}`" for feature in features)
        hint = f"write `feature {spell_name(features[0].name)}: bins`, or list its cuts as in `bins(25, 40)`"
        raise mistake("inexpressible", f"a tariff needs bins or levels, and {kinds}", hint=hint)


def _lines(model: Model, axis: Axis) -> Iterator[_Line]:
    """A missing value that has a `fill` is counted in the fill's line, and has its relativity."""
    feature = model.feature(axis.feature)
    bins = slot_bins(axis, feature)
    for slot, part in enumerate(bins):
        if part == MISSING and feature.unfilled != feature.raw:
            blank = Rows(1, {feature.unfilled: Values(np.array([np.nan]))})
            filled = int(predict.locate(axis, feature, blank)[0][0])
            yield _Line(f"{part.label} (as {bins[filled].label})", filled, has_totals=False)
        elif part != UNSEEN or feature.levels:
            yield _Line(part.label, slot)


def _figures(model: Model) -> Floats:
    """The columns of numbers, for the base rate and then each cell. What the fit does not keep is NaN."""
    if model.training.tariff:
        kept = [(line.exposure, line.actual, line.expected, line.error) for line in model.training.tariff]
        exposure, actual, expected, error = np.array(kept, dtype=np.float64).T
        sizes = exposure
    else:
        sizes = np.concatenate([[1.0], *(shape.density for shape in model.shapes)])
        exposure = actual = expected = error = np.full(len(sizes), np.nan)
    logs = log_relativities(model, base_slots(model, by_shape(model, sizes)))
    with np.errstate(all="ignore"):
        ends = (np.exp(logs + side * _ERRORS_IN_95_PERCENT * error) for side in (-1, 1))
        return np.array([exposure, actual, expected, actual / expected, np.exp(logs), *ends])


def to_tariff(model: Model) -> str:
    _require_tariff(model)
    figures = _figures(model)
    rows = [("(base rate)", "everyone", *figures[:, 0].tolist())]
    for shape, places in zip(model.shapes, by_shape(model, np.arange(figures.shape[1])), strict=True):
        for lines in product(*(_lines(model, axis) for axis in shape.axes)):
            *totals, relativity, low, high = figures[:, places[tuple(line.slot for line in lines)]].tolist()
            totals = totals if all(line.has_totals for line in lines) else [math.nan] * len(totals)
            rows.append((shape.name, JOINED.join(line.label for line in lines), *totals, relativity, low, high))
    return csv_table(_HEADINGS, rows)
