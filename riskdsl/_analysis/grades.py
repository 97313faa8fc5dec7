"""Whether the odds of a graded outcome are plainly not proportional."""

import numpy as np

from riskdsl._analysis.regression import refitted_effects
from riskdsl._analysis.survival import PLAIN_CHANCE, PLAIN_CHANGE, is_plainly_not_zero
from riskdsl._bind.outcomes.graded import Graded
from riskdsl._constraints.context import Evidence
from riskdsl._families import family_of
from riskdsl._ir.arrays import Floats
from riskdsl._ir.model import Model
from riskdsl._ir.outcomes import Outcomes

# A cut is tested where an effect rests on as much information as this many rarer outcomes give.
_FEWEST_OUTCOMES = 5


def _changes_with_grade(effect: Floats, risks: Floats, answers: Floats, outcomes: Outcomes) -> bool:
    """Brant's test, on one Newton step for the effect's factor at each cut. The others are by cut and row."""
    from scipy.special import chdtri  # here, since `predict` needs no SciPy

    weight, variance = outcomes.weight, risks * (1 - risks)
    x = effect - (variance @ (weight * effect) / (variance @ weight))[:, None]
    information = (variance * x**2) @ weight
    is_tested = information > _FEWEST_OUTCOMES * np.average(x**2, axis=1, weights=weight)
    if is_tested.sum() < 2 or not np.ptp(effect):
        return False
    levers, risks, answers = x[is_tested] / information[is_tested, None], risks[is_tested], answers[is_tested]
    by_row = levers * (answers - risks) * weight
    earlier_with_later = np.triu((levers * (1 - risks) * weight) @ (levers * risks).T)
    covariance = earlier_with_later + np.triu(earlier_with_later, 1).T
    factors, contrasts = by_row.sum(axis=1), np.diff(np.eye(len(levers)), axis=0)
    chi_square = np.diff(factors) @ np.linalg.lstsq(contrasts @ covariance @ contrasts.T, np.diff(factors))[0]
    is_plain = bool(chi_square > chdtri(len(contrasts), PLAIN_CHANCE) and np.ptp(factors) > PLAIN_CHANGE)
    if not is_plain or outcomes.cluster is None:
        return is_plain
    return is_plainly_not_zero(by_row[factors.argmax()] - by_row[factors.argmin()], outcomes.cluster)


def nonproportional(model: Model, evidence: Evidence) -> list[str]:
    """The features whose effect plainly differs between the cuts."""
    if not isinstance(model.outcome, Graded):
        return []
    from scipy.special import expit

    outcomes, effects = evidence.outcomes.weighted(evidence.counts), refitted_effects(model, evidence)
    family, places = family_of(model), np.array([risk.place for risk in model.outcome.risks])
    linear = sum((effect for _, effect in effects), np.zeros(len(outcomes)))
    risks = expit(linear + family.baselines(outcomes, linear, places)[:, None])
    answers = (outcomes.severity >= places[:, None]).astype(np.float64)
    varies = np.ptp(answers, axis=1) > 0
    return [label for label, effect in effects if _changes_with_grade(effect, risks[varies], answers[varies], outcomes)]
