"""Outcome families: one module for each, with its loss, its link and its metrics."""

from riskdsl._families.binomial import Binomial
from riskdsl._families.cox import Cox
from riskdsl._families.family import Family
from riskdsl._families.fine_gray import FineGray
from riskdsl._families.gamma import Gamma
from riskdsl._families.gaussian import Gaussian
from riskdsl._families.grouped_time import GroupedTime
from riskdsl._families.ordinal import Ordinal
from riskdsl._families.poisson import Poisson
from riskdsl._families.tweedie import Tweedie
from riskdsl._ir.model import Model
from riskdsl._ir.spec import FamilyName, FamilyPlan

__all__ = ["Family", "family_for", "family_of"]

_FAMILIES: dict[FamilyName, type[Family]] = {
    "gaussian": Gaussian,
    "binomial": Binomial,
    "poisson": Poisson,
    "gamma": Gamma,
    "tweedie": Tweedie,
    "ordinal": Ordinal,
    "cox": Cox,
    "fine_gray": FineGray,
    "grouped_time": GroupedTime,
}


def family_for(plan: FamilyPlan) -> Family:
    return _FAMILIES[plan.name](**plan.options)


def family_of(model: Model) -> Family:
    """Of a risk score or a GAM."""
    assert model.family, "a decision rule has no family"
    return family_for(model.family)
