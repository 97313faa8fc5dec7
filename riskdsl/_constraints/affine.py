"""Rates and counts as affine functions of the weight that is predicted positive in each subgroup."""

from collections.abc import Mapping
from dataclasses import dataclass
from fractions import Fraction

from riskdsl._constraints.context import Evidence
from riskdsl._diagnostics import mistake
from riskdsl._ir.arrays import Mask
from riskdsl._ir.problem import YesBound
from riskdsl._ir.spec import Statement

# What one positive and one negative row add when predicted positive, and when negative; and whose weight divides.
_MEASURES = {
    "tp": (1, 0, 0, 0, None), "fp": (0, 1, 0, 0, None), "fn": (0, 0, 1, 0, None), "tn": (0, 0, 0, 1, None),
    "positives": (1, 1, 0, 0, None), "negatives": (0, 0, 1, 1, None),
    "tpr": (1, 0, 0, 0, "positive"), "fnr": (0, 0, 1, 0, "positive"),
    "fpr": (0, 1, 0, 0, "negative"), "tnr": (0, 0, 0, 1, "negative"),
    "error": (0, 1, 1, 0, "training"), "accuracy": (1, 0, 0, 1, "training"), "positive_rate": (1, 1, 0, 0, "training"),
    "negative_rate": (0, 0, 1, 1, "training"),
}  # fmt: skip


@dataclass(frozen=True)
class Affine:
    factors: tuple[Fraction, ...]
    offset: Fraction

    def __mul__(self, factor: Fraction | int) -> "Affine":
        return Affine(tuple(factor * own for own in self.factors), factor * self.offset)

    def __add__(self, other: "Affine") -> "Affine":
        pairs = zip(self.factors, other.factors, strict=True)
        return Affine(tuple(mine + theirs for mine, theirs in pairs), self.offset + other.offset)

    def at_most(self, limit: Fraction, origin: Statement, strict: bool = False) -> YesBound:
        return YesBound(origin, self.factors, limit - self.offset, strict)


def divisor(measure: str, subgroups: Evidence, among: Mask) -> Fraction:
    base = _MEASURES[measure][4]
    if base is None:
        return Fraction(1)
    return subgroups.total(among & {"positive": subgroups.positive, "negative": ~subgroups.positive}.get(base, among))


def affine(factors: Mapping[str, Fraction], subgroups: Evidence, among: Mask, whose: str = "") -> Affine:
    total = Affine((Fraction(0),) * len(among), Fraction(0))
    for measure, factor in factors.items():
        yes_positive, yes_negative, no_positive, no_negative, base = _MEASURES[measure]
        whole = divisor(measure, subgroups, among)
        if not whole:
            message = f"`{measure}` is undefined{whose}: there are no {base} rows"
            raise mistake("undefined-rate", message, hint="choose the rows with `when`, or merge small groups")
        gain = (yes_negative - no_negative, yes_positive - no_positive)
        slopes = tuple(
            Fraction(gain[int(y)] * int(inside)) for y, inside in zip(subgroups.positive, among, strict=True)
        )
        offset = no_positive * subgroups.total(among & subgroups.positive) + no_negative * subgroups.total(
            among & ~subgroups.positive
        )
        total += Affine(slopes, offset) * (factor / whole)
    return total
