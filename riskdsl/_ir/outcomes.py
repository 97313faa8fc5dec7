"""What was observed of each row, and the same rows ranked by a model's score."""

from collections.abc import Callable
from dataclasses import dataclass, fields, replace
from functools import cached_property
from typing import Any, TypeVar
from weakref import WeakKeyDictionary

import numpy as np

from riskdsl._ir.arrays import Array, Floats, Ints, Mask
from riskdsl._ir.weights import as_row_counts

# An undefined metric is `None`.
Metrics = dict[str, float | None]
_Derived = TypeVar("_Derived")


@dataclass(frozen=True, eq=False)
class FollowUp:
    """The distinct times, rising, and each row's index among them. A row is at risk up to and at its own."""

    times: Floats
    slot: Ints

    @cached_property
    def longest_first(self) -> Ints | slice:
        """An order of the rows in which those at risk at any time come first."""
        return slice(None) if (np.diff(self.slot) <= 0).all() else np.argsort(-self.slot, kind="stable")

    @cached_property
    def last_at_risk(self) -> Ints:
        """By time, a place in that order."""
        return np.asarray(np.bincount(self.slot)[::-1].cumsum()[::-1] - 1)

    def at_each(self, values: Floats) -> Floats:
        return np.bincount(self.slot, values, len(self.times)).astype(np.float64)

    def at_risk(self, values: Floats) -> Floats:
        return self.at_each(values)[::-1].cumsum()[::-1]

    def hazard(self, events: Floats, weight: Floats) -> Floats:
        """At each time, its events over the weight at risk."""
        return self.at_each(events) / np.maximum(self.at_risk(weight), np.finfo(float).tiny)


@dataclass(frozen=True, eq=False)
class Outcomes:
    """`time` is a row's follow-up, `exposure` what its count is in proportion to, `cluster` whom it belongs to.

    A `target` is what the loss is to match in place of `y`: a risk or, under `time`, an expected number of events.
    `competing` marks the rows whose follow-up ended in another event. Beside a `grade`, from 0, `y` marks the worst.
    The weights of an amount are a GLM's prior weights: they say how precise a row is, and it stays one row.
    """

    y: Floats
    weight: Floats
    time: Floats | None = None
    exposure: Floats | None = None
    cluster: Ints | None = None
    target: Floats | None = None
    competing: Mask | None = None
    grade: Ints | None = None
    is_amount: bool = False
    share: Floats | None = None  # of its person, where a row is one of several imputed copies

    def __len__(self) -> int:
        return len(self.y)

    @cached_property
    def counts(self) -> Floats:
        """The weights, in rows."""
        if self.share is None:
            return self.weight / self.weight.mean() if self.is_amount else as_row_counts(self.weight)
        whole = self.weight / self.share
        of_people = whole / np.average(whole, weights=self.share) if self.is_amount else as_row_counts(whole)
        return np.asarray(self.share * of_people)

    @property
    def by_row(self) -> dict[str, Array]:
        given = {field.name: getattr(self, field.name) for field in fields(self)}
        return {name: values for name, values in given.items() if isinstance(values, np.ndarray)}

    @cached_property
    def positive(self) -> Mask:
        return np.asarray(self.y == 1)

    @cached_property
    def censored(self) -> Mask:
        return ~self.positive if self.competing is None else ~self.positive & ~self.competing

    @property
    def severity(self) -> Floats:
        """The outcome as one number."""
        return self.y if self.grade is None else self.grade.astype(np.float64)

    @property
    def details(self) -> list[Array]:
        """All else in which two rows must agree for a loss to take them as one."""
        return [detail for detail in (self.time, self.exposure, self.competing, self.grade) if detail is not None]

    @property
    def aim(self) -> Floats:
        return self.y if self.target is None else self.target

    @cached_property
    def offset(self) -> Floats | float:
        """What the exposure adds to the linear predictor."""
        return 0.0 if self.exposure is None else np.log(self.exposure)

    @cached_property
    def follow_up(self) -> "FollowUp":
        assert self.time is not None, "only a model with `time` has a follow-up"
        return FollowUp(*np.unique(self.time, return_inverse=True))

    @cached_property
    def events_by_time(self) -> Floats:
        return self.follow_up.at_each(self.weight * self.y)

    @cached_property
    def excess(self) -> Floats:
        """The outcome, less what a row's follow-up or exposure alone would make of it."""
        if self.grade is not None:  # the share of rows with a better grade, less that with a worse one
            shares = np.bincount(self.grade, self.weight) / self.weight.sum()
            return np.asarray((2 * shares.cumsum() - shares - 1)[self.grade])
        if self.time is not None:
            # A row with a competing event is known to be without ours to the end.
            slot = self.follow_up.slot
            follow_up = replace(self.follow_up, slot=np.where(self.positive | self.censored, slot, slot.max()))
            hazard: Floats = follow_up.hazard(self.weight * self.y, self.weight).cumsum()
            return self.y - hazard.take(follow_up.slot)
        return (
            self.y if self.exposure is None else self.y - self.exposure * self.mean(self.y) / self.mean(self.exposure)
        )

    def mean(self, values: Floats) -> float:
        return float(self.weight @ values / self.weight.sum())

    def take(self, rows: Array | slice) -> "Outcomes":
        taken: dict[str, Any] = {name: values[rows] for name, values in self.by_row.items()}
        return replace(self, **taken)

    def weighted(self, weight: Floats) -> "Outcomes":
        reweighted = replace(self, weight=weight)
        if "follow_up" in vars(self):  # sorting the times anew would cost more than all that is done with them
            vars(reweighted)["follow_up"] = self.follow_up
        return reweighted


def remembered(derive: Callable[[Outcomes], _Derived]) -> Callable[[Outcomes], _Derived]:
    """What a loss derives from some outcomes is kept as long as they are, since it is asked for at every step."""
    known = WeakKeyDictionary[Outcomes, _Derived]()

    def recall(outcomes: Outcomes) -> _Derived:
        if outcomes not in known:
            known[outcomes] = derive(outcomes)
        return known[outcomes]

    return recall


@dataclass(frozen=True, eq=False)
class Ranked:
    """Rows in the order of their scores. `level` numbers the distinct scores."""

    outcomes: Outcomes
    score: Floats
    linear: Floats
    predicted: Floats
    level: Ints

    @staticmethod
    def of(outcomes: Outcomes, score: Floats, linear: Floats, predicted: Floats) -> "Ranked":
        order = np.argsort(score, kind="stable")
        level = np.concatenate([[0], np.cumsum(np.diff(score[order]) > 0)])
        return Ranked(outcomes.take(order), score[order], linear[order], predicted[order], level)

    def take(self, rows: Array) -> "Ranked":
        return Ranked.of(self.outcomes.take(rows), self.score[rows], self.linear[rows], self.predicted[rows])

    def weighted(self, weight: Floats) -> "Ranked":
        return replace(self, outcomes=self.outcomes.weighted(weight))

    def quantiles(self, count: int) -> Ints:
        """Each row's group, among `count` of equal weight that keep equal scores together."""
        mass = np.bincount(self.level, self.outcomes.weight)
        groups: Ints = np.minimum((np.cumsum(mass) - mass / 2) / mass.sum() * count, count - 1).astype(np.int64)
        return groups[self.level]
