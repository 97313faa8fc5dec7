"""The smooth calibration curve: the outcome's regression on a restricted cubic spline of the linear predictor."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from riskdsl._analysis import metrics
from riskdsl._analysis.metrics import Scored
from riskdsl._analysis.regression import Regression
from riskdsl._families import Family
from riskdsl._families.binomial import Binomial
from riskdsl._ir.arrays import Array, Floats
from riskdsl._ir.outcomes import Metrics
from riskdsl._scoring import predict
from riskdsl.results import CalibrationCurve, CurvePoint

# Harrell's places for four knots, as shares of the rows.
_KNOTS = (0.05, 0.35, 0.65, 0.95)
# The curve is drawn where the rows are, and not for the few beyond these shares.
_DRAWN = (0.01, 0.99)
_POINTS = 41
_BARS = 20


def quantiles(values: Floats, weight: Floats, shares: tuple[float, ...]) -> Floats:
    return np.asarray(np.quantile(values, shares, weights=weight, method="inverted_cdf"))


def _spline(x: Floats, knots: Floats) -> Floats:
    """By column. It is straight beyond the outer knots, and throughout if there are fewer than three."""

    def bend(knot: float) -> Floats:
        return np.asarray((np.maximum(x - knot, 0) ** 3 - np.maximum(x - knots[-1], 0) ** 3) / (knots[-1] - knot))

    return np.array([x, *(bend(knot) - bend(knots[-2]) for knot in knots[:-2])])


def _prediction(family: Family, linear: Floats) -> Floats:
    return predict.from_scores(family.link.prediction(0.0, 1.0), linear)


@dataclass(frozen=True, eq=False)
class Curve:
    knots: Floats
    regression: Regression

    @staticmethod
    def of(scored: Scored) -> "Curve | None":
        """A rule has none, nor have rows that are all alike in prediction or outcome, or followed too briefly."""
        rows, family = scored.rows, scored.family
        if not family or not family.is_observed(rows.outcomes) or not rows.outcomes.y.any():
            return None
        if not np.ptp(rows.linear) or (rows.outcomes.time is None and not np.ptp(rows.outcomes.y)):
            return None
        outcomes = replace(rows.outcomes, grade=None)
        if rows.outcomes.grade is not None:  # the worst grade's curve must not lean on the odds being proportional
            family = Binomial()
        knots = np.unique(quantiles(rows.linear, rows.outcomes.weight, _KNOTS))
        return Curve(knots, Regression.of(family, outcomes, _spline(rows.linear, knots)))

    def at(self, linear: Floats) -> Floats:
        fit = self.regression
        baseline = fit.family.baseline(fit.outcomes, fit.coefficients @ fit.x)
        return _prediction(fit.family, fit.coefficients @ _spline(linear, self.knots) + baseline)

    def bounds(self, linear: Floats) -> list[list[float]]:
        """From resamples. They are taken on the link's scale, so that they stay within the outcome's range."""
        fit, columns = self.regression, _spline(linear, self.knots)

        def statistic(some: Array) -> Callable[[Floats], Metrics]:
            x, outcomes = fit.x[:, some], fit.outcomes.take(some)

            def fitted(weight: Floats) -> Metrics:
                if not weight @ outcomes.y or (outcomes.time is None and not np.ptp(outcomes.y[weight > 0])):
                    return dict.fromkeys(map(str, range(len(linear))))
                coefficients = fit.refitted(x, drawn := outcomes.weighted(weight))
                values = coefficients @ columns + fit.family.baseline(drawn, coefficients @ x)
                return {str(place): value for place, value in enumerate(values.tolist())}

            return fitted

        found = metrics.resampled(statistic, fit.outcomes).values()
        return [_prediction(fit.family, np.array(ends)).tolist() if ends else [np.nan, np.nan] for ends in found]


def drawn_at(scored: Scored) -> Floats:
    """The linear predictors of the curve's points."""
    low, high = quantiles(scored.rows.linear, scored.rows.outcomes.weight, _DRAWN).tolist()
    return np.unique(np.linspace(low, high, _POINTS))


def calibration_curve(scored: Scored, optimism: Floats | None = None) -> CalibrationCurve | None:
    """The weights must be in rows. Under `exposure`, all figures are rates."""
    if not (curve := Curve.of(scored)):
        return None
    family, linear, outcomes, grid = curve.regression.family, scored.rows.linear, scored.rows.outcomes, drawn_at(scored)
    predicted, observed = _prediction(family, linear), curve.at(grid)
    points: list[CurvePoint] = [
        {"predicted": at, "observed": seen, "low": low, "high": high}
        for at, seen, (low, high) in zip(
            _prediction(family, grid).tolist(), observed.tolist(), curve.bounds(grid), strict=True
        )
    ]
    if optimism is not None:
        possible = _prediction(family, np.array([-reach, reach])) if (reach := family.link.reach) else (None, None)
        for point, corrected in zip(points, np.clip(observed - optimism, *possible).tolist(), strict=True):
            point["corrected"] = corrected
    errors, drawn = np.abs(curve.at(linear) - predicted), (points[0]["predicted"], points[-1]["predicted"])
    weights, edges = np.histogram(predicted.clip(*drawn), _BARS, weights=outcomes.weight)
    return {
        "points": points,
        "mean_error": outcomes.mean(errors),
        "p90_error": float(quantiles(errors, outcomes.weight, (0.9,))[0]),
        "histogram": [
            {"low": low, "high": high, "weight": weight}
            for low, high, weight in np.array([edges[:-1], edges[1:], weights]).T.tolist()
        ],
    }
