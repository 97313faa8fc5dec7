"""Pools the centres' figures by random effects, as Debray and others advise for a prediction model (BMJ, 2017).

The variance between centres is by REML, the interval of the mean is Hartung and Knapp's, and the prediction interval
for a new centre has Student's t on two degrees of freedom fewer than there are centres.
"""

import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from scipy.optimize import minimize_scalar
from scipy.special import expit, logit, ndtri, stdtrit

from riskdsl._analysis import exact
from riskdsl._ir.arrays import Floats
from riskdsl.results import GroupMetrics
from riskdsl.results._refits import RandomEffects

_FEWEST_CENTRES = 3
# To the scale on which a figure is about normal between centres, and back.
_SCALES: dict[str, tuple[Callable[[Any], Any], Callable[[Any], Any]]] = {
    "auc": (logit, expit),
    "c_index": (logit, expit),
    "observed_expected": (np.log, np.exp),
    "calibration_slope": (np.positive, np.positive),
}


def pool(values: Floats, variances: Floats) -> tuple[float, float, float, float]:
    """The mean, the reach of its interval and of a new centre's, and the standard deviation between centres."""

    def at(between: float) -> tuple[Floats, float, float]:
        weight = 1 / (variances + between)
        mean = float(np.average(values, weights=weight))
        return weight, mean, float(weight @ (values - mean) ** 2)

    def deviance(between: float) -> float:
        weight, _, squares = at(between)
        return float(squares - np.log(weight).sum() + math.log(weight.sum()))

    most = float(np.ptp(values) ** 2 + variances.min())
    between = float(minimize_scalar(deviance, bounds=(0, most), method="bounded", options={"xatol": 1e-10 * most}).x)
    (weight, mean, squares), count = at(between), len(values)
    of_mean = max(squares / (count - 1), 1) / weight.sum()  # never narrower than if the weights were known
    reach = stdtrit(count - 1, 1 - exact.TAIL) * math.sqrt(of_mean)
    return mean, reach, stdtrit(count - 2, 1 - exact.TAIL) * math.sqrt(between + of_mean), math.sqrt(between)


def random_effects(groups: Sequence[GroupMetrics]) -> dict[str, RandomEffects]:
    """A centre's standard error is read from its interval. One without a finite one is left out."""
    found: dict[str, RandomEffects] = {}
    for name, (there, back) in _SCALES.items():
        rows = [[group["metrics"][name], *(group["intervals"].get(name) or (None, None))] for group in groups]
        with np.errstate(all="ignore"):
            values, low, high = there(np.array(rows, dtype=np.float64).reshape(-1, 3)).T
            errors = (high - low) / (2 * ndtri(1 - exact.TAIL))
        if (counts := np.isfinite(values + errors) & (errors > 0)).sum() >= _FEWEST_CENTRES:
            mean, reach, for_new, between = pool(values[counts], errors[counts] ** 2)
            found[name] = {
                "centres": int(counts.sum()),
                "estimate": float(back(mean)),
                "interval": back(mean + np.array([-reach, reach])).tolist(),
                "prediction_interval": back(mean + np.array([-for_new, for_new])).tolist(),
                "tau": between,
            }
    return found
