"""An unpenalised regression in a model's own family, for the figures that describe the model."""

from dataclasses import dataclass

import numpy as np

from riskdsl._constraints.context import Evidence
from riskdsl._families import Family, family_of
from riskdsl._families.newton import descent
from riskdsl._ir.arrays import Floats, Mask
from riskdsl._ir.model import Model, Shape, Term
from riskdsl._ir.outcomes import Outcomes
from riskdsl._scoring.neutral import regressors
from riskdsl._scoring.predict import contributions

# A column follows from those before it if they leave less than this share of its variance.
_COLLINEAR = 1e-9
# Keeps the Hessian invertible where a coefficient is on its way to infinity.
_RIDGE = 1e-13


def _independent(covariance: Floats) -> Mask:
    left, kept = covariance.copy(), np.zeros(len(covariance), dtype=np.bool_)
    for column in range(len(left)):
        if left[column, column] > _COLLINEAR * covariance[column, column] > 0:
            kept[column] = True
            left -= np.outer(left[column], left[column]) / left[column, column]
    return kept


@dataclass(frozen=True, eq=False)
class Regression:
    """A column that is constant, or follows from those before it, has a coefficient and a variance of 0."""

    family: Family
    outcomes: Outcomes
    x: Floats  # by column and row
    coefficients: Floats
    inverse_hessian: Floats  # of the mean loss

    @staticmethod
    def of(family: Family, outcomes: Outcomes, x: Floats) -> "Regression":
        share = outcomes.weight / outcomes.weight.sum()
        centred = (x - (x @ share)[:, None]) * (np.ptp(x, axis=1, keepdims=True) > 0)
        covariance = (centred * share) @ centred.T
        kept, likelihood = _independent(covariance), family.likelihood(outcomes)
        coefficients, inverse = np.zeros(len(x)), np.zeros((len(x), len(x)))
        if count := int(kept.sum()):
            spread = np.sqrt(covariance.diagonal()[kept])
            start = np.append(np.zeros(count), likelihood.nuisance_start)
            ends = np.full(len(start), np.inf)
            *_, fit = descent(likelihood, likelihood.columns(centred[kept] / spread[:, None]), -ends, ends, start)
            coefficients[kept] = fit.at[:count] / spread
            of_slopes = np.linalg.inv(fit.hessian + _RIDGE * np.eye(len(start)))[:count, :count]
            inverse[np.ix_(kept, kept)] = of_slopes / np.outer(spread, spread)
        return Regression(family, outcomes, x, coefficients, inverse)

    @property
    def standard_errors(self) -> Floats:
        """Wald's, which take the weights for counts of independent rows."""
        return np.asarray(np.sqrt(np.abs(self.inverse_hessian.diagonal()) / self.outcomes.weight.sum()))

    def refitted(self, x: Floats, outcomes: Outcomes) -> Floats:
        """The coefficients for a resample of the rows, by one Newton step."""
        linear = self.coefficients @ x
        gradient = self.family.derivatives(outcomes, linear + self.family.intercept(outcomes, linear)).gradient
        return np.asarray(self.coefficients - self.inverse_hessian @ (x @ gradient) / outcomes.weight.sum())


def refitted_effects(model: Model, evidence: Evidence) -> list[tuple[str, Floats]]:
    """What each feature or pair adds to the linear predictor, had each term or shape its best real coefficient.

    Rounded or stated points leave residuals that would pass for a lack of proportionality.
    """
    parts, rows = list[Term | Shape]((*model.chosen_terms, *model.shapes)), evidence.rows
    if not parts:
        return []
    features = {feature.name: feature for feature in model.features}
    x = np.array(list(regressors(model.chosen_terms, features, rows) if model.terms else contributions(model, rows)))
    fit = Regression.of(family_of(model), evidence.outcomes.weighted(evidence.counts), x)
    effects: dict[str, Floats] = {}
    for part, coefficient, values in zip(parts, fit.coefficients, x, strict=True):
        label = features[part.feature].label if isinstance(part, Term) else model.label(part)
        effects[label] = effects.get(label, 0.0) + coefficient * values
    return sorted(effects.items(), key=lambda pair: pair[0])
