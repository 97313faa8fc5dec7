"""Counts a fitted model's right and wrong answers, in fractions, so that 20 of 100 is exactly 20%."""

from dataclasses import dataclass
from fractions import Fraction

import numpy as np

from riskdsl._constraints.context import COMPARE, Evidence
from riskdsl._ir.arrays import Mask
from riskdsl._ir.expr import percent
from riskdsl._ir.spec import COUNTS


@dataclass(frozen=True)
class Tally:
    tp: Fraction
    fp: Fraction
    tn: Fraction
    fn: Fraction

    @staticmethod
    def of(evidence: Evidence, yes: Mask, among: Mask) -> "Tally":
        positive = evidence.positive
        cells = (yes & positive, yes & ~positive, ~yes & ~positive, ~yes & positive)
        return Tally(*(evidence.total(cell & among) for cell in cells))

    @property
    def size(self) -> Fraction:
        return self.tp + self.fp + self.tn + self.fn

    def measure(self, name: str) -> Fraction | None:
        tp, fp, tn, fn = self.tp, self.fp, self.tn, self.fn
        counts = {"tp": tp, "fp": fp, "tn": tn, "fn": fn, "positives": tp + fp}
        if name in counts:
            return counts[name]
        part, whole = self.parts(name)
        return part / whole if whole else None

    def parts(self, rate: str) -> tuple[Fraction, Fraction]:
        """A rate's numerator and denominator."""
        tp, fp, tn, fn = self.tp, self.fp, self.tn, self.fn
        return {
            "tpr": (tp, tp + fn), "fnr": (fn, tp + fn), "fpr": (fp, fp + tn), "tnr": (tn, fp + tn),
            "ppv": (tp, tp + fp), "npv": (tn, tn + fn),
            "error": (fp + fn, self.size), "accuracy": (tp + tn, self.size), "positive_rate": (tp + fp, self.size),
            "negative_rate": (tn + fn, self.size),
        }[rate]  # fmt: skip


def meets(value: Fraction, op: str, limit: Fraction, evidence: Evidence, is_count: bool) -> bool:
    """Exact for whole weights. Otherwise a difference within rounding error is none."""
    noise = 1e-11 * (evidence.weight.sum() if is_count else 1)
    if abs(value - limit) <= noise and (evidence.weight != np.round(evidence.weight)).any():
        value = limit
    return COMPARE[op](value, limit)


def show(measure: str, value: Fraction | float | None) -> str:
    if value is None:
        return "undefined"
    return f"{float(value):,.10g}" if measure in COUNTS else percent(float(value))
