"""How a card shows its score, and how the score gives a risk. Inside riskdsl, every score rises with the risk."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, ClassVar, TypeVar

import msgspec

from riskdsl._ir.arrays import Floats
from riskdsl._ir.expr import Expr, column, constant, joined

SCORE = column("score")

_Scores = TypeVar("_Scores", float, Floats)
_Item = TypeVar("_Item")


class ScoreRisk(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    score: float
    risk: float


class CardScale:
    """Scores are shown as they are, and the intercept and the scale give their risks. So it is for a GAM too."""

    sign: ClassVar[int] = 1
    base_points: int | None = None
    risks: tuple[ScoreRisk, ...] = ()

    def shown(self, score: _Scores) -> _Scores:
        return score

    def shown_points(self, points: float) -> float:
        """The same way round, shown points give those inside."""
        return self.sign * points

    def as_shown(self, by_rising_risk: Sequence[_Item]) -> Sequence[_Item]:
        """In the order of the shown scores."""
        return by_rising_risk[:: self.sign]

    def line(self, intercept: float, scale: float) -> tuple[float, float] | None:
        """The linear predictor is (shown score + the first) / the second."""
        return intercept, scale

    def prediction(self, by_the_line: Expr) -> Expr:
        """The way from `SCORE` to the risk."""
        return by_the_line

    @property
    def is_listed(self) -> Expr | None:
        """True of a `SCORE` that has a risk, where not all have one."""
        return None

    @property
    def stored(self) -> dict[str, Any]:
        """Its fields in a model's file and in `--json`."""
        return {}


@dataclass(frozen=True)
class Plain(CardScale):
    pass


@dataclass(frozen=True)
class Scorecard(CardScale):
    """A higher score is safer: it is the base points less the score inside."""

    sign = -1
    base_points: int

    def shown(self, score: _Scores) -> _Scores:
        return self.base_points - score

    def line(self, intercept: float, scale: float) -> tuple[float, float]:
        return -intercept - self.base_points, -scale

    @property
    def stored(self) -> dict[str, Any]:
        return {"base_points": self.base_points}


@dataclass(frozen=True)
class Tabled(CardScale):
    """A published table takes the place of the intercept and the scale."""

    risks: tuple[ScoreRisk, ...]

    def line(self, intercept: float, scale: float) -> None:
        return None

    def prediction(self, by_the_line: Expr) -> Expr:
        """The divisor makes it missing for a score that the table lacks."""
        products = [Expr("*", (Expr("==", (SCORE, constant(row.score))), constant(row.risk))) for row in self.risks]
        return Expr("/", (joined("+", products), self.is_listed))

    @property
    def is_listed(self) -> Expr:
        return Expr("in", (SCORE, *(constant(row.score) for row in self.risks)))

    @property
    def stored(self) -> dict[str, Any]:
        return {"risks": self.risks}
