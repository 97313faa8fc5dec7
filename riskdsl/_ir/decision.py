"""When a model says yes, for every kind of model."""

import math
from dataclasses import dataclass
from fractions import Fraction

from riskdsl._ir.model import SCORE_TOLERANCE
from riskdsl._ir.spec import Decide, Spec


@dataclass(frozen=True)
class Decision:
    """Yes when score + intercept >= scale * logit + margin, unless the cut is free of the risks.

    The fit then chooses it, or it is `stated_cut`. Under `time`, `logit` is the log of the cumulative hazard.
    """

    logit: float
    margin: float
    is_free: bool
    stated_cut: float | None = None

    @staticmethod
    def of(spec: Spec, band_start: Decide | None = None) -> "Decision":
        stated = band_start or spec.decide
        risk = stated.risk if stated and stated.risk else Fraction(1, 2)
        is_strict = spec.kind.only_decides or bool(stated and stated.strict)
        # A card's scores are sums of decimals, which may stand exactly on the cut. A GAM's are not.
        tolerance = SCORE_TOLERANCE if spec.kind.is_card else 0.0
        logit = math.log(-math.log(1 - risk) if spec.time else risk / (1 - risk))
        margin = max(tolerance, math.ulp(logit)) if is_strict else -tolerance
        if not stated or stated.score is None:
            return Decision(logit, margin, is_free=bool(stated and stated.is_free))
        if spec.scaling:  # each of a scorecard's scores stands for one risk
            return Decision((spec.scaling.even_odds - stated.score) / spec.scaling.factor, margin, is_free=False)
        return Decision(logit, margin, is_free=True, stated_cut=stated.score + margin)

    def cut(self, intercept: float, scale: float) -> float:
        """The least score that is predicted positive."""
        return scale * self.logit + self.margin - intercept
