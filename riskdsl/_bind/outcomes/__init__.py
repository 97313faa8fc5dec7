"""The kinds of outcome: one module for each, with its reading, its yes/no views and its words."""

import numpy as np

from riskdsl._bind.outcomes.amount import Amount
from riskdsl._bind.outcomes.graded import Graded
from riskdsl._bind.outcomes.time_to_event import TimeToEvent
from riskdsl._bind.outcomes.yes_no import YesNo
from riskdsl._ir.outcome_kind import Outcome
from riskdsl._ir.spec import FamilyPlan
from riskdsl._ir.values import Values

__all__ = ["TimeToEvent", "kind_of", "kind_of_values"]

_KINDS: tuple[type[Outcome], ...] = (YesNo, Amount, TimeToEvent, Graded)


def kind_of(family: FamilyPlan | None) -> type[Outcome]:
    """A rule has no family, and its outcome is yes or no."""
    return next(kind for kind in _KINDS if family is None or family.name in kind.families)


def kind_of_values(values: Values) -> type[Outcome]:
    """For a GAM that leaves it to its rows."""
    numbers = np.unique(values.numbers)
    is_two_valued = len(numbers) == 2 or (len(numbers) == 1 and numbers[0] in (-1, 0, 1))
    return YesNo if values.levels is not None or is_two_valued else Amount
