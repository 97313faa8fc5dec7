"""A card's table of bins, in CSV."""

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
    rows = scorecard_rows(model)
    cells = [[row[place] for row in rows] for place in range(len(_HEADINGS))]
    columns: Columns = {
        name: Texts(np.arange(len(rows)), pa.array(values, pa.string() if name in _HEADINGS[:2] else pa.float64()))
        for name, values in zip(_HEADINGS, cells, strict=True)
    }
    return b"".join(as_csv([columns])).decode()
