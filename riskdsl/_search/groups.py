"""Limits on how far groups differ in a measure that is not linear. They rule out cards, and tighten no bound.

ppv = tp / (tp + fp)        npv = tn / (tn + fn)        calibration = mean risk - observed rate
"""

import math

from riskdsl._ir.arrays import Floats, Record
from riskdsl._jit import inner_kernel
from riskdsl._search.task import CALIBRATION, PPV, Goal
from riskdsl._search.tolerances import GROUP_ROUNDING


@inner_kernel
def _is_within(limit: Record, lowest: float, highest: float) -> bool:
    excess = limit.limit * highest - lowest if limit.by_ratio else highest - lowest - limit.limit
    return bool(excess <= GROUP_ROUNDING)


@inner_kernel
def has_fair_predictive_values(goal: Goal, sums: Floats, predicted_yes: Floats) -> bool:
    """`predicted_yes` sums each channel over the cells predicted positive. Other limits keep each value defined."""
    for limit in goal.group_limits:
        lowest, highest = math.inf, -math.inf
        for group in range(0 if limit.measure == CALIBRATION else limit.groups):
            channel = limit.first_channel + 2 * group
            right, wrong = predicted_yes[channel], predicted_yes[channel + 1]
            if limit.measure != PPV:
                right, wrong = -wrong, -right
                for cell in range(sums.shape[1]):
                    right += sums[channel + 1, cell]
                    wrong += sums[channel, cell]
            lowest, highest = min(lowest, right / (right + wrong)), max(highest, right / (right + wrong))
        if limit.measure != CALIBRATION and not _is_within(limit, lowest, highest):
            return False
    return True


@inner_kernel
def has_fair_calibration(goal: Goal, sums: Floats, score: Floats, intercept: float, slope: float) -> bool:
    for limit in goal.group_limits:
        lowest, highest = math.inf, -math.inf
        for group in range(limit.groups if limit.measure == CALIBRATION else 0):
            channel, excess, size = limit.first_channel + 2 * group, 0.0, 0.0
            for cell in range(len(score)):
                weight = sums[channel, cell] + sums[channel + 1, cell]
                excess += weight / (1 + math.exp(-slope * (score[cell] + intercept))) - sums[channel, cell]
                size += weight
            lowest, highest = min(lowest, excess / size), max(highest, excess / size)
        if limit.measure == CALIBRATION and not _is_within(limit, lowest, highest):
            return False
    return True
