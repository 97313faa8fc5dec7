"""scikit-learn estimators. Needs the `sklearn` extra.

The `y` given to `fit` is the outcome, so the source needs no `predict` or `data`. Without a source, the model is the
one that `init` writes. The columns of an array without names are `x0`, `x1` and so on.
"""

import warnings
from collections.abc import Mapping
from typing import Any, Literal, Self

import numpy as np
from numpy.typing import NDArray
from sklearn.base import BaseEstimator, ClassifierMixin, RegressorMixin
from sklearn.utils import _safe_indexing
from sklearn.utils.metaestimators import available_if
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import (
    _check_sample_weight,
    check_array,
    check_consistent_length,
    check_is_fitted,
    column_or_1d,
    validate_data,
)

import riskdsl

__all__ = ["RiskClassifier", "RiskRegressor"]

Array = NDArray[Any]
Floats = NDArray[np.float64]
# Larger weights count people in a population, and not rows of a sample.
_MOST_REPEATED_ROWS = 2_000_000


class _RiskEstimator(BaseEstimator):  # type: ignore[misc]
    def __init__(
        self, source: str | None = None, *, constants: Mapping[str, float | str] | None = None,
        solver: str | None = None, time_limit: float | None = None, threads: int | None = None, seed: int | None = None,
    ) -> None:  # fmt: skip
        self.source, self.constants, self.solver = source, constants, solver
        self.time_limit, self.threads, self.seed = time_limit, threads, seed

    def set_params(self, **params: Any) -> Self:
        """A `let` constant is set by its own name, or as `constants__NAME`."""
        own = {name: params.pop(name) for name in list(params) if name in self._get_param_names()}
        super().set_params(**own)
        lets = {node[0].value for node in self._statements("let")} if params else set()
        for key, value in params.items():
            if (name := key.removeprefix("constants__")) not in lets:
                raise ValueError(
                    f"Invalid parameter {key!r}: it is neither the estimator's nor a `let` constant of its source"
                )
            self.constants = {**(self.constants or {}), name: value}
        return self

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = tags.input_tags.string = tags.input_tags.categorical = True
        return tags

    def _statements(self, *kinds: str) -> list[riskdsl.Node]:
        return [node for node in riskdsl.parse(self.source or "").parts if node.kind in kinds]

    def _kind(self) -> str | None:
        return next((header[0].value for header in self._statements("header")), None)

    def _is_graded(self) -> bool:
        return any(len(node.parts) > 1 and node[1] is not None for node in self._statements("predict"))

    def _refusal(self, message: str) -> riskdsl.RiskError:
        at = self._statements("header")[0].span
        found = riskdsl.Diagnostic("error", "wrong-kind", message, at.line, at.column, at.end_line, at.end_column)
        return riskdsl.RiskError([found], self.source or "")

    def _columns(self, X: Any, reset: bool) -> dict[str, Any]:
        names = getattr(X, "column_names", getattr(X, "columns", None))
        if (
            names is not None
            and all(isinstance(name, str) for name in names)
            and (reset or hasattr(self, "feature_names_in_"))
        ):
            if reset:
                self.feature_names_in_, self.n_features_in_ = np.array(list(names), dtype=object), len(names)
            return {name: X[name] for name in names}
        array = check_array(X, dtype=None, ensure_all_finite="allow-nan", ensure_min_samples=1 + reset, estimator=self)
        validate_data(self, array, reset=reset, skip_check_array=True)
        names = getattr(self, "feature_names_in_", [f"x{index}" for index in range(array.shape[1])])
        return dict(zip(names, array.T, strict=True))

    def _text(self, columns: dict[str, Any], y: Array, kind: Literal["score", "gam"]) -> str:
        """The source, or else `init`'s for these rows."""
        if self.source is not None:
            return self.source
        check_consistent_length(next(iter(columns.values())), y)
        name = next(name for name in ("y", "outcome", "the outcome") if name not in map(str.lower, columns))
        return riskdsl.init({**columns, name: y}, name, kind)

    def _repr_mimebundle_(self, **options: Any) -> dict[str, str]:
        if not hasattr(self, "fit_"):
            return dict(super()._repr_mimebundle_(**options))
        return {"text/plain": repr(self), "text/html": self._repr_html_()}

    @property
    def _repr_html_(self) -> Any:
        """A notebook shows a fitted estimator's card or shapes."""
        return self.fit_._repr_html_ if hasattr(self, "fit_") else super()._repr_html_

    def _fit(self, source: str, columns: dict[str, Any], y: Array, sample_weight: Any) -> riskdsl.Program:
        check_consistent_length(next(iter(columns.values())), y)
        weight = None if sample_weight is None else _check_sample_weight(sample_weight, np.zeros(len(y)))
        program = riskdsl.compile(source, columns, constants=self.constants, outcome=y, weight=weight)
        self.source_ = source
        self.fit_ = program.fit(self.solver, self.time_limit, threads=self.threads, seed=self.seed)
        return program

    def _predicted(self, X: Any) -> dict[str, Array]:
        check_is_fitted(self)
        found: list[riskdsl.Diagnostic] = []
        predicted = dict(self.fit_.predict(self._columns(X, reset=False), on_warning=found.append))
        for diagnostic in found:
            warnings.warn(diagnostic.message, stacklevel=3)
        return predicted


def _outcome(y: Any, estimator: _RiskEstimator) -> Array:
    if y is None:
        raise ValueError(f"{type(estimator).__name__} requires y to be passed, but the target y is None")
    return np.asarray(column_or_1d(check_array(y, dtype=None, ensure_2d=False, input_name="y"), warn=True))


class RiskClassifier(ClassifierMixin, _RiskEstimator):  # type: ignore[misc]
    """A risk score, a decision rule or a logit GAM, for two classes or for the grades that its source lists.

    After `fit`, `fit_` is the `riskdsl.Fit`, and `source_` its text.
    """

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """The model says yes to the class that its `predict` condition names, or else to the one that `init` would."""
        columns, given, y = self._columns(X, reset=True), y, _outcome(y, self)
        check_classification_targets(y)
        self.classes_, codes = np.unique(y, return_inverse=True)
        if len(self.classes_) > 2 and not self._is_graded():
            raise ValueError(f"Only binary classification is supported. The target has {len(self.classes_)} classes.")
        if len(np.unique(codes[_check_sample_weight(sample_weight, codes) > 0])) < 2:
            raise ValueError("The rows with a weight have only one class.")
        if self._kind() and any(
            node[0][0].value not in ("logit", "binomial") for node in self._statements("link", "family")
        ):
            raise self._refusal("a classifier needs `link logit`")
        if self._kind() and self._statements("exposure"):
            raise self._refusal("a model with `exposure` predicts a count, so it goes in `RiskRegressor`")
        event = self._fit(
            self._text(columns, y, "score"), columns, given if hasattr(given, "name") else y, sample_weight
        ).event
        self._yes = int(event == self.classes_[1])
        return self

    def _chances_of_grades(self, X: Any) -> Floats:
        """By class. The best grade is the one that has no column of risks."""
        predicted, grades = self._predicted(X), self.fit_.to_dict()["grades"]
        or_worse = np.column_stack([predicted[grade["column"]] for grade in grades])
        places = {grade["grade"]: place for place, grade in enumerate(grades, 1)}
        chances = -np.diff(or_worse, axis=1, prepend=1, append=0)
        return np.asarray(chances[:, [places.get(str(label).removesuffix(".0"), 0) for label in self.classes_]])

    def predict(self, X: Any) -> Array:
        """The model's own decision, which follows `decide`, or else the most likely grade."""
        if self._is_graded():
            likeliest = self._chances_of_grades(X).argmax(axis=1)
            return np.asarray(self.classes_[likeliest])
        decisions = self._predicted(X)["decision"]
        return np.asarray(self.classes_[np.where(decisions, self._yes, 1 - self._yes)])

    @available_if(lambda self: self._kind() != "decision rule")  # type: ignore[untyped-decorator]
    def predict_proba(self, X: Any) -> Floats:
        """Each class's risk. A decision rule has none."""
        if self._is_graded():
            return self._chances_of_grades(X)
        risk = self._predicted(X)["risk"]
        return np.column_stack([1 - risk, risk] if self._yes else [risk, 1 - risk])

    @available_if(lambda self: not self._is_graded())  # type: ignore[untyped-decorator]
    def decision_function(self, X: Any) -> Floats:
        """Moves with the score, and is positive where the model picks the second class."""
        predicted, fit = self._predicted(X), self.fit_
        if "score" in predicted:
            score = predicted["score"]
        else:
            risk = np.clip(predicted["risk"], 1e-300, 1 - 1e-16)
            score = np.log(risk) - np.log1p(-risk) - fit.intercept
        margin = (score - (fit.cut or 0.0)) / fit.scale
        margin = margin if self._yes else -margin
        is_second = predicted["decision"] == self._yes
        return np.asarray(np.where(is_second, np.maximum(margin, 1e-12), np.minimum(margin, 0)))

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.classifier_tags.multi_class = False
        return tags


class RiskRegressor(RegressorMixin, _RiskEstimator):  # type: ignore[misc]
    """A GAM. After `fit`, `fit_` is the `riskdsl.Fit`, and `source_` its text.

    Its link is `identity` by default, and `log` where it has an `exposure`.
    """

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Fits the source's GAM to `y`. A whole `sample_weight` repeats its row, as scikit-learn defines it."""
        columns, y, kind = self._columns(X, reset=True), _outcome(y, self), self._kind()
        if kind not in (None, "gam"):
            raise self._refusal(f"a regressor needs a `gam`; a {kind} goes in `RiskClassifier`")
        if kind and self._is_graded():
            raise self._refusal("a regressor predicts an amount; a graded outcome goes in `RiskClassifier`")
        if kind and self._statements("time"):
            raise self._refusal("a regressor predicts an amount; fit a model with `time` through `riskdsl.compile`")
        source = self._text(columns, y.astype(np.float64), "gam")
        source += "" if self._statements("link", "family", "exposure") else "\nlink identity"
        if sample_weight is not None:
            weight = _check_sample_weight(sample_weight, np.zeros(len(y)))
            if (weight == np.abs(weight.round())).all() and 0 < weight.sum() <= _MOST_REPEATED_ROWS:
                check_consistent_length(next(iter(columns.values())), y)
                rows, sample_weight = np.arange(len(y)).repeat(weight.astype(np.int64)), None
                columns, y = {name: _safe_indexing(cells, rows) for name, cells in columns.items()}, y[rows]
        self._fit(source, columns, y.astype(np.float64), sample_weight)
        return self

    def predict(self, X: Any) -> Array:
        """The expected outcome."""
        return self._predicted(X)["prediction"]
