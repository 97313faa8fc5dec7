"""What a fit is asked for, and what it gives."""

import math
from collections.abc import Callable
from dataclasses import dataclass, field

from riskdsl._diagnostics import mistake
from riskdsl._ir.arrays import Floats
from riskdsl._ir.model import Model
from riskdsl._ir.solving import Known
from riskdsl._ir.spec import Spec
from riskdsl._ir.watch import ProgressCallback
from riskdsl._scoring.evaluate import Rows

# A reference model: it gives some rows' linear predictors.
Reference = Callable[[Rows], Floats]


@dataclass(frozen=True)
class Request:
    """`None` leaves a setting to the model's statements, and then to the default."""

    solver: str | None = None
    time_limit: float | None = None
    threads: int | None = None
    seed: int | None = None
    alternatives: int = 0
    progress: ProgressCallback | None = None
    known: Known = field(default_factory=Known)
    patience: float = 5.0  # a longer proof hardly ever finds a better card of many lines

    def __post_init__(self) -> None:
        for name, low, high in (
            ("time_limit", 0, math.inf),
            ("threads", 1, 1024),
            ("seed", 0, 2**31 - 2),
            ("alternatives", 0, 1000),
        ):
            if (value := getattr(self, name)) is not None and not low <= value <= high:
                raise mistake("bad-value", f"`{name}` must lie between {low} and {high}, and is {value}")

    def seed_for(self, spec: Spec) -> int:
        return spec.seed if self.seed is None else self.seed


@dataclass(frozen=True)
class Fitted:
    model: Model
    seconds: float
    alternatives: list[Model] = field(default_factory=list)
    reference: Reference | None = None
