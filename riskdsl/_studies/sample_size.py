"""The least number of rows for developing a model, by Riley and others (Statistics in Medicine, 2019, parts I and II).

With p candidate parameters and Cox and Snell's R², a risk model's expected shrinkage is S on

    n = p / ((S - 1) log(1 - R² / S))

rows. The first criterion has S = 0.9, and the second the S at which Nagelkerke's R² is flattered by 0.05.
"""

import math
from statistics import NormalDist

import numpy as np

from riskdsl._analysis import exact
from riskdsl._analysis.evaluation import Trial
from riskdsl._bind.training import Prepared
from riskdsl._families import family_of
from riskdsl._ir.model import Feature, Model
from riskdsl._ir.outcomes import Outcomes
from riskdsl._scoring import predict
from riskdsl.results import SampleSize

_SHRINKAGE, _OPTIMISM, _MARGIN = 0.9, 0.05, 0.05
_MARGIN_OF_A_MEAN = 0.1
_Z = NormalDist().inv_cdf(1 - exact.TAIL)
# So many degrees of freedom give the residuals' standard deviation to within 10%.
_FOR_A_STANDARD_DEVIATION = 234
# A GAM's curve, or a pair, counts as a spline with five knots.
_PARAMETERS_OF_A_SHAPE = 4


def _of_feature(feature: Feature) -> int:
    is_curve = feature.kind in ("trees", "spline", "thresholds", "bins")
    own = (
        max(len(feature.level_groups) - 1, 0)
        if feature.levels
        else len(feature.cuts) or (_PARAMETERS_OF_A_SHAPE if is_curve else 1)
    )
    return own + len(feature.specials) + feature.had_missing


def _parameters(prepared: Prepared, model: Model) -> int:
    if model.kind.is_card:
        return sum(values > 0 for values, _ in model.result.domain_sizes)
    pairs = sum(len(shape.axes) > 1 for shape in model.shapes)
    return sum(_of_feature(learned.feature) for learned in prepared.learned) + _PARAMETERS_OF_A_SHAPE * pairs


def for_risks(parameters: int, r_squared: float, log_likelihood: float, variance: float) -> dict[str, float]:
    """The last two are from `Outcome.without_predictors`. The third criterion gives the overall risk to 5 points."""

    def rows_for(shrinkage: float) -> float:
        if not 0 < r_squared < shrinkage:
            return 0.0 if r_squared > 0 else math.inf
        return parameters / ((shrinkage - 1) * math.log1p(-r_squared / shrinkage))

    greatest = -math.expm1(2 * log_likelihood)
    return {
        "shrinkage": rows_for(_SHRINKAGE),
        "optimism": rows_for(r_squared / (r_squared + _OPTIMISM * greatest)),
        "precision": (_Z / _MARGIN) ** 2 * variance,
    }


def _for_a_mean(parameters: int, residual_variance: float, mean: float) -> float:
    """The least n at which Student's interval of the mean outcome is within a share of it."""
    from scipy.special import stdtrit

    if not mean:
        return math.inf
    unit = residual_variance / (_MARGIN_OF_A_MEAN * mean) ** 2
    rows = max(parameters + 2, math.floor(_Z**2 * unit))
    while stdtrit(rows - parameters - 1, 1 - exact.TAIL) ** 2 * unit > rows * (1 + 1e-12):
        rows += 1
    return rows


def for_amounts(parameters: int, r_squared: float, mean: float, variance: float) -> dict[str, float]:
    """The expected shrinkage is Copas's, 1 + (p - 2) / (n log(1 - apparent R²)), and rises with n."""
    from scipy.optimize import brentq

    def shortfall(rows: float) -> float:
        unexplained = max(1 - r_squared, np.finfo(float).tiny) * (rows - parameters - 1) / (rows - 1)
        return (1 - _SHRINKAGE) * rows * math.log(unexplained) + parameters - 2

    rows: float = parameters + 2
    if r_squared <= 0:
        rows = math.inf
    elif shortfall(rows) > 0:
        rows = brentq(shortfall, rows, rows + parameters / ((1 - _SHRINKAGE) * r_squared))
    return {
        "shrinkage": rows,
        "optimism": 1 + parameters * (1 - r_squared) / _OPTIMISM,
        "residual_sd": _FOR_A_STANDARD_DEVIATION + parameters,
        "precision": _for_a_mean(parameters, variance * (1 - r_squared), mean),
    }


def _design_effect(outcomes: Outcomes) -> float:
    """The rows that are worth one independent row. It is 5 where each cluster is five copies of a person."""
    if outcomes.cluster is None:
        return 1.0
    residual = outcomes.excess - outcomes.mean(outcomes.excess)
    together = (np.bincount(outcomes.cluster, outcomes.weight * residual) ** 2).sum()
    return max(float(together / (outcomes.weight @ residual**2)), 1.0)


def sample_size(prepared: Prepared, trial: Trial, slope: float | None) -> SampleSize | None:
    """The apparent R² is shrunk by the corrected calibration `slope`. Riley has no criteria for rules or log links."""
    model, outcomes = trial.model, trial.evidence.outcomes.weighted(trial.evidence.counts)
    if not model.family or model.link == "log" or not (parameters := _parameters(prepared, model)):
        return None
    family, effect = family_of(model), _design_effect(outcomes)
    rows = round(float(outcomes.weight.sum()) / effect, 6)
    linear = predict.linear_predictor(model, trial.score)
    loss, without = family.loss(outcomes, linear), family.loss_without_predictors(outcomes)
    apparent = 1 - loss / without if family.is_quadratic else -math.expm1(2 * (loss - without))
    r_squared, events = max(apparent, 0.0) * min(max(1.0 if slope is None else slope, 0.0), 1.0), None
    if model.gives_risk:
        asked = for_risks(parameters, r_squared, *model.outcome.without_predictors(outcomes))
        events = model.outcome.effective_events(outcomes) / effect
    else:
        mean = outcomes.mean(outcomes.y)
        asked = for_amounts(parameters, r_squared, mean, outcomes.mean((outcomes.y - mean) ** 2))
    criteria = {name: math.ceil(rows) if rows < math.inf else None for name, rows in asked.items()}
    return {
        "parameters": parameters,
        "r_squared": r_squared,
        "criteria": criteria,
        "needed": criteria[max(asked, key=asked.__getitem__)],
        "rows": rows,
        "is_enough": rows >= max(asked.values()),
        "events_per_parameter": events and events / parameters,
    }
