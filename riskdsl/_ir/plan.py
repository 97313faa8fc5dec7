"""A GAM's plan: all that the runner needs beside the data, as plain data."""

from typing import Literal

import msgspec

from riskdsl._ir.model import Axis, Feature
from riskdsl._ir.spec import Curve, FamilyPlan, LinkName


class _Part(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    pass


class Method(_Part, frozen=True, omit_defaults=True):
    """How one shape is fitted. `levels` gives each slot its own value, and `line` is one coefficient."""

    kind: Literal["trees", "spline", "line", "levels"]
    leaves: int = 0
    bags: int = 0
    rounds: int = 0
    knots: int = 0
    penalty: float | None = None


class Side(_Part, frozen=True):
    """A feature's slots in its own shape and in pairs, and the ways in which the prediction may move with it."""

    feature: Feature
    axis: Axis
    pair_axis: Axis
    may_rise: bool = True
    may_fall: bool = True
    curve: Curve | None = None

    @property
    def is_free(self) -> bool:
        return self.may_rise and self.may_fall


class ShapePlan(_Part, frozen=True):
    features: tuple[str, ...]
    method: Method

    @property
    def name(self) -> str:
        return " × ".join(self.features)


class Learner(_Part, frozen=True):
    """Backfitting and least squares stop when they settle.

    Boosting stops once the held-out loss has not fallen for `patience` rounds and half as many again as
    it fell for. It keeps the round that is `overrun` times the best one.
    """

    name: Literal["boosting", "backfitting", "least_squares"]
    rounds: int
    rate: float = 1.0
    holdout: float = 0.0
    patience: int = 0
    overrun: float = 1.0
    bags: int = 1


class PairSearchPlan(_Part, frozen=True):
    count: int
    search: Literal["fast", "greedy"]
    method: Method


class RepairPlan(_Part, frozen=True):
    """Without a range, the feature is erased."""

    line: int
    text: str
    feature: str
    range: tuple[float, float] | None


class Plan(_Part, frozen=True):
    """`shapes` are in the order of fitting. With `blend`, least squares fits them too, with this in place of trees."""

    link: LinkName
    family: FamilyPlan
    seed: int
    learner: Learner
    sides: dict[str, Side]
    shapes: tuple[ShapePlan, ...]
    pairs: tuple[ShapePlan, ...]
    pair_search: PairSearchPlan | None
    repairs: tuple[RepairPlan, ...]
    blend: Method | None = None


MOST_PAIR_CELLS = 20_000
