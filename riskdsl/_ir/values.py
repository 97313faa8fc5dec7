"""The values of a column or an expression over some rows."""

import re
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np

from riskdsl._ir.arrays import Array, Floats, Mask
from riskdsl._ir.expr import Scalar, spell_number

# Compared without regard to letter case.
MISSING_WORDS = ("", "na", "n/a", "nan", "null")
FLAG_WORDS = {"true": 1.0, "yes": 1.0, "false": 0.0, "no": 0.0}
NUMERAL = r"[+-]?([0-9]+\.?[0-9]*|\.[0-9]+)([eE][+-]?[0-9]+)?"
# A cell such as <0.01 lies this share of its bound beyond it, unless its column is whole.
JUST_BEYOND = 1e-9


def aliases(levels: Iterable[str]) -> dict[str, str]:
    """By a cell in small letters, the one level that it can mean: `male` for "Male", and `1` for "01"."""
    meant = defaultdict(set)
    for level in levels:
        meant[level.lower()].add(level)
        if re.fullmatch(r"[0-9]{1,15}(\.[0-9]+)?", level):
            meant[spell_number(float(level))].add(level)
    return {alias: found.pop() for alias, found in meant.items() if len(found) == 1}


@dataclass(frozen=True, eq=False)
class Values:
    """Numbers, or for text the index of each row's level. NaN is missing."""

    numbers: Floats
    levels: tuple[str, ...] | None = None

    @property
    def missing(self) -> Mask:
        return np.isnan(self.numbers)

    @property
    def true(self) -> Mask:
        return np.asarray(self.numbers == 1)

    def take(self, rows: Array) -> "Values":
        return Values(self.numbers[rows], self.levels)

    def scalar(self, number: float) -> Scalar:
        return float(number) if self.levels is None else self.levels[int(number)]

    def distinct(self) -> list[Scalar]:
        """The values that occur, sorted."""
        return sorted(self.scalar(number) for number in np.unique(self.numbers[~self.missing]))

    def position(self, choices: tuple[Scalar, ...]) -> Floats:
        """Each row's index among `choices`: -1 where it is none of them, NaN where it is missing."""
        index = {choice: float(place) for place, choice in enumerate(choices)}
        if self.levels is not None:
            found = np.array([*(index.get(level, -1.0) for level in self.levels), np.nan])
            return found[np.nan_to_num(self.numbers, nan=-1).astype(np.int64)]
        keys = np.array([*sorted(choice for choice in index if not isinstance(choice, str)), np.inf])
        places = np.minimum(np.searchsorted(keys, self.numbers), len(keys) - 1)
        found = np.array([index.get(key, -1.0) for key in keys])[places]
        return np.where(self.missing, np.nan, np.where(keys[places] == self.numbers, found, -1.0))
