"""A card's table of bins, in CSV."""

from collections.abc import Sequence

import numpy as np
import pyarrow as pa

from riskdsl._analysis.predictions import Columns, Texts, as_csv
from riskdsl._diagnostics import mistake
from riskdsl._ir.model import Model
from riskdsl._report.scorecard import scorecard_rows

_HEADINGS = ("feature", "bin", "count", "event_rate", "woe", "points")


def to_scorecard(model: Model) -> str:
    if not model.kind.is_card:
        raise mistake("wrong-kind", "a gam has no points to make a scorecard of", hint="export it to `markdown`")
    return csv_table(_HEADINGS, scorecard_rows(model))


def csv_table(headings: Sequence[str], rows: Sequence[Sequence[str | float]]) -> str:
    """Two columns of text, and then numbers."""
    cells = [[row[place] for row in rows] for place in range(len(headings))]
    columns: Columns = {
        name: Texts(np.arange(len(rows)), pa.array(values, pa.string() if name in headings[:2] else pa.float64()))
        for name, values in zip(headings, cells, strict=True)
    }
    return b"".join(as_csv([columns])).decode()
