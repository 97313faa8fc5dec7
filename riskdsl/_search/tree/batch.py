"""The nodes that are on trial together, and the room for their passes over the rows."""

from typing import NamedTuple

import numpy as np

from riskdsl._ir.arrays import Array, Floats, Ints
from riskdsl._lanes import DOUBLE_LANES, aligned_zeros
from riskdsl._search.tree.design import Design

# So many rows' linear predictors stay in the first cache between the steps of a pass.
ROWS_AT_ONCE = 128
NO_FIT = -1
TRIAL = np.dtype(
    [
        ("fit", np.int64),
        ("rounds", np.int64),
        ("loss", np.float64),  # at the coefficients that were tried
        ("loss_before", np.float64),
        ("bound", np.float64),
        ("misfit", np.float64),  # the factor by which the reference misjudged the curvature along the step
    ]
)


class Batch(NamedTuple):
    """The nodes on trial, one a lane. Arrays are by column, pattern or row, and then by lane."""

    trials: Array
    coefficients: Floats
    gradient: Floats
    step: Floats
    lookup: Floats
    by_pattern: Floats
    risk: Floats
    linear: Floats  # of some rows at a time, as is the next
    loss_if_no: Floats
    by_row: Floats  # for risk sets alone, as is the next
    by_time: Floats
    loss: Floats  # one line, as are the next three
    divergence: Floats
    assumed_bend: Floats  # along the step, by the reference's curvatures
    true_bend: Floats
    groups: Array  # of the design, which some lane reads
    is_read: Ints
    spread: Floats  # one lane's values by column
    own: Floats  # the same by place in its fit


def batch_for(design: Design) -> Batch:
    columns, patterns, groups = len(design.group_of), design.group_starts[-1], len(design.pattern_of)
    lines = (columns, columns, columns, patterns, patterns, len(design.positive), ROWS_AT_ONCE, ROWS_AT_ONCE)
    of_risk_sets = len(design.risk_rows.weight), len(design.risk_rows.ends)
    trials = np.zeros(DOUBLE_LANES, dtype=TRIAL)
    trials["fit"] = NO_FIT
    by_lane = (aligned_zeros(count, dtype=np.float64) for count in (*lines, *of_risk_sets, 1, 1, 1, 1))
    others = np.zeros(groups, dtype=np.uint32), np.zeros(groups, dtype=np.int64), np.zeros(columns), np.zeros(columns)
    return Batch._make([trials, *by_lane, *others])
