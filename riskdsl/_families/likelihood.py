"""A family's loss on given outcomes, in the form that Newton's method and the search for cards need.

The loss is a convex function of one linear predictor for each **entry**, which is mostly a row. The predictor is the
row's score plus the loss's nuisance columns, such as an intercept.

The bound: at the predictors η, let the loss be L, with the gradient g and the Hessian H. Take a move u whose reach m
is at most 1. Then, by convex duality, the loss lies everywhere above the plane

    L - (1/2 + m/6 + m²/3) u'Hu + (g + Hu)·(η' - η).

For a loss made of log-sum-exps, m is the largest share of itself by which u lowers a probability, to first order.
"""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Sequence
from typing import Any, Protocol

import numpy as np

from riskdsl._ir.arrays import Floats, Ints


class Algebra(Protocol):
    """What a loss needs of a modelling language, to be written out for a solver."""

    def exp(self, value: Any) -> Any: ...
    def log(self, value: Any) -> Any: ...
    def weighted(self, factors: Iterable[float], values: Iterable[Any]) -> Any: ...
    def variable(self, start: float, least: float | None = None) -> Any: ...
    def require(self, relation: Any) -> None: ...


def plane_drop(reach: float) -> float:
    """The factor of u'Hu in the bound. It is at least the series of ((1 - m) log(1 - m) + m) / m²."""
    return 1 / 2 + reach / 6 + reach**2 / 3


class Likelihood(ABC):
    rows: Ints | slice  # each entry's
    nuisance: Floats  # by parameter and entry

    @property
    @abstractmethod
    def nuisance_start(self) -> Floats:
        """Their best values without any terms, or about that."""

    @property
    @abstractmethod
    def least(self) -> float:
        """What no value is below."""

    @abstractmethod
    def value(self, linear: Floats) -> Floats:
        """For each unit of weight."""

    @abstractmethod
    def gradient(self, linear: Floats) -> Floats:
        """By entry."""

    @abstractmethod
    def hessian(self, linear: Floats, x: Floats) -> Floats:
        """In the coefficients of x, which is by column and entry."""

    def profiled(self, score: Floats) -> Floats:
        """The entries' linear predictors for a score by row, with the nuisance parameters at their best.

        A loss that cards take must give this, `written` and, unless it is a plain log-sum-exp, `steepness`.
        """
        raise NotImplementedError

    def steepness(self, linear: Floats) -> tuple[float, Floats]:
        """A move's reach is at most the first times its range over the rows, or else the second times the nuisance
        parameters' own move.
        """
        return 1.0, np.zeros((0, len(self.nuisance)))

    def written(self, linears: Sequence[Any], algebra: Algebra) -> Any:
        """The value, as a convex expression in the entries' linear predictors."""
        raise NotImplementedError

    def columns(self, values: Floats) -> Floats:
        """By entry: these terms, which are by row, and then the nuisance columns."""
        return np.vstack([values[:, self.rows], self.nuisance])


def weighted_products(x: Floats, weight: Floats) -> Floats:
    """x diag(weight) x', for weights that are not negative."""
    scaled = x * np.sqrt(weight)[..., None, :]
    return np.asarray(scaled @ scaled.mT)
