"""The kinds of model, and the questions whose answers tell them apart."""

from enum import StrEnum
from typing import assert_never


class Kind(StrEnum):
    """A value is the header's word, which JSON and saved files hold too."""

    RISK_SCORE = "risk score"
    DECISION_RULE = "decision rule"
    GAM = "gam"

    @property
    def is_card(self) -> bool:
        """Whether it has terms whose points a solver finds, or else shapes that a learner fits."""
        match self:
            case Kind.RISK_SCORE | Kind.DECISION_RULE:
                return True
            case Kind.GAM:
                return False
        assert_never(self)

    @property
    def only_decides(self) -> bool:
        """Whether it says yes or no and nothing more, or else has a family and predicts a risk or an amount."""
        match self:
            case Kind.DECISION_RULE:
                return True
            case Kind.RISK_SCORE | Kind.GAM:
                return False
        assert_never(self)

    @property
    def has_risk_table(self) -> bool:
        """Whether each total of points stands for a risk."""
        return self.is_card and not self.only_decides
