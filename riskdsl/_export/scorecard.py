"""A card's table of bins, in CSV."""

import math
from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import pyarrow as pa

from riskdsl._analysis.card_table import base_line, card_table
from riskdsl._analysis.predictions import Columns, Texts, as_csv
from riskdsl._diagnostics import mistake
from riskdsl._ir.model import Model
from riskdsl._scoring.bins import MISSING, UNSEEN

_HEADINGS = ("feature", "bin", "count", "event_rate", "woe", "points")


def to_scorecard(model: Model) -> str:
    if not model.kind.is_card:
        raise mistake("wrong-kind", "a gam has no points to make a scorecard of", hint="export it to `markdown`")
    named = [("(base points)", base)] if (base := base_line(model)) else []
    for variable in card_table(model):
        # Rows that were filled are counted in their value's line.
        is_filled = variable.feature.unfilled != variable.feature.raw
        lines = (
            replace(line, weight=math.nan) if is_filled and line.bin == MISSING else line for line in variable.listed
        )
        named += [(variable.feature.name, line) for line in lines if line.bin != UNSEEN]
    rows = [
        (
            name,
            f"{line.bin.label} (neutral)" if line.bin.is_neutral else line.bin.label,
            line.weight,
            line.event_rate,
            line.woe,
            math.nan if line.bin.is_unscored else line.points,
        )
        for name, line in named
    ]
    return csv_table(_HEADINGS, rows)


def csv_table(headings: Sequence[str], rows: Sequence[Sequence[str | float]]) -> str:
    """Two columns of text, and then numbers."""
    cells = [[row[place] for row in rows] for place in range(len(headings))]
    columns: Columns = {
        name: Texts(np.arange(len(rows)), pa.array(values, pa.string() if name in headings[:2] else pa.float64()))
        for name, values in zip(headings, cells, strict=True)
    }
    return b"".join(as_csv([columns])).decode()
