"""scikit-learn estimators. Needs the `sklearn` extra.

The `y` given to `fit` is the outcome, so the source needs no `predict` or `data`. The columns of an
array without names are `x0`, `x1` and so on.
"""

from collections.abc import Mapping
from typing import Any, Self

import msgspec
import numpy as np
from sklearn.base import BaseEstimator, ClassifierMixin, RegressorMixin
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

from riskdsl._api.program import compile
from riskdsl._bind.resolve import Resolver
from riskdsl._checker import check_model
from riskdsl._data.read import read_table
from riskdsl._diagnostics import LINE_BREAK, Findings, RiskError, mistake
from riskdsl._ir.arrays import Array, Floats
from riskdsl._ir.spec import Spec
from riskdsl._scoring.predict import linear_predictor
from riskdsl._syntax.parser import parse_model

__all__ = ["RiskClassifier", "RiskRegressor"]

_OUTCOME, _WEIGHT = "__outcome__", "__weight__"


class _RiskEstimator(BaseEstimator):  # type: ignore[misc]
    def __init__(
        self, source: str, *, constants: Mapping[str, float | str] | None = None, solver: str | None = None,
        time_limit: float | None = None, threads: int | None = None, seed: int | None = None,
    ) -> None:  # fmt: skip
        self.source, self.constants, self.solver = source, constants, solver
        self.time_limit, self.threads, self.seed = time_limit, threads, seed

    def set_params(self, **params: Any) -> Self:
        """A `let` constant is set by its own name, or as `constants__NAME`."""
        own = {name: params.pop(name) for name in list(params) if name in self._get_param_names()}
        super().set_params(**own)
        lets = (
            {node[0].value for node in parse_model(self.source, Findings()).parts if node.kind == "let"}
            if params
            else set()
        )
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

    def _spec(self) -> Spec:
        return check_model(self.source, Findings(), needs_outcome=False)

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

    def _fit(self, columns: dict[str, Any], y: Floats, sample_weight: Any, extra: str = "") -> Self:
        check_consistent_length(next(iter(columns.values())), y)
        lines, spec = LINE_BREAK.split(self.source), self._spec()
        for node in parse_model(self.source, Findings()).parts:
            if node.kind == "predict":
                lines[node.span.line - 1 : node.span.end_line] = [""] * (node.span.end_line - node.span.line + 1)
        # Under `features all`, the column that a replaced `predict` names is still no feature.
        left_out = spec.outcome.expr.columns() if spec.outcome else []
        columns = {name: values for name, values in columns.items() if name not in left_out} | {_OUTCOME: y}
        lines += [f"predict {_OUTCOME}", extra]
        if sample_weight is not None:
            columns[_WEIGHT] = _check_sample_weight(sample_weight, y)
            lines.append(f"weight {_WEIGHT}")
        program = compile("\n".join(lines), columns, constants=self.constants)
        self.fit_ = program.fit(self.solver, self.time_limit, threads=self.threads, seed=self.seed)
        if spec.outcome:  # a saved fit then names its outcome, and can be evaluated on the source's own table
            self.fit_._model = msgspec.structs.replace(
                self.fit_._model, source=self.source, outcome=str(spec.outcome.expr)
            )
        return self

    def _predicted(self, X: Any) -> dict[str, Array]:
        check_is_fitted(self)
        return dict(self.fit_.predict(self._columns(X, reset=False)))


def _outcome(y: Any, estimator: _RiskEstimator) -> Array:
    if y is None:
        raise ValueError(f"{type(estimator).__name__} requires y to be passed, but the target y is None")
    return np.asarray(column_or_1d(check_array(y, dtype=None, ensure_2d=False, input_name="y"), warn=True))


def _refuse_kind(spec: Spec, message: str) -> RiskError:
    return RiskError(mistake("wrong-kind", message, spec.header).diagnostics, spec.source)


def _yes_class(spec: Spec, classes: Array) -> int:
    """Which of the two classes the source's `predict` condition is true of, or else the second."""
    if not spec.outcome or spec.outcome.expr.op == "column" or classes.dtype == np.bool_:
        return 1
    condition, truths = spec.outcome.expr, []
    with Findings().catching():
        table = read_table(dict.fromkeys(condition.columns(), classes), spec.read_options)
        resolver = Resolver(spec, table, Findings())
        truths = resolver.rows.values(resolver.condition(condition)).numbers.tolist()
    # Zeros and ones may be the column itself, or the condition already worked out.
    may_be_truths = set(classes.tolist()) == {0, 1}
    if truths == [1, 0] and not may_be_truths:
        return 0
    if truths == [0, 1] or (may_be_truths and truths != [1, 0]):
        return 1
    message = f"`{condition}` leaves it open which of y's classes, {classes[0]} and {classes[1]}, is yes"
    error = mistake("outcome", message, spec.outcome.span, "pass y as booleans")
    raise RiskError(error.diagnostics, spec.source)


class RiskClassifier(ClassifierMixin, _RiskEstimator):  # type: ignore[misc]
    """A risk score, a decision rule or a logit GAM, for two classes. After `fit`, `fit_` is the `riskdsl.Fit`."""

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """The model says yes to the class that its `predict` condition names, or else to the second."""
        columns, y, spec = self._columns(X, reset=True), _outcome(y, self), self._spec()
        check_classification_targets(y)
        self.classes_, codes = np.unique(y, return_inverse=True)
        if len(self.classes_) > 2:
            raise ValueError(f"Only binary classification is supported. The target has {len(self.classes_)} classes.")
        if len(np.unique(codes[_check_sample_weight(sample_weight, codes) > 0])) < 2:
            raise ValueError("The rows with a weight have only one class.")
        if spec.link and spec.link.name != "logit":
            raise _refuse_kind(spec, "a classifier needs `link logit`")
        self._yes = _yes_class(spec, self.classes_)
        return self._fit(columns, (codes == self._yes).astype(np.float64), sample_weight)

    def predict(self, X: Any) -> Array:
        """The model's own decision, which follows `decide`."""
        decisions = self._predicted(X)["decision"]
        return np.asarray(self.classes_[np.where(decisions, self._yes, 1 - self._yes)])

    @available_if(lambda self: self._spec().kind != "decision rule")  # type: ignore[untyped-decorator]
    def predict_proba(self, X: Any) -> Floats:
        """Each class's risk. A decision rule has none."""
        risk = self._predicted(X)["risk"]
        return np.column_stack([1 - risk, risk] if self._yes else [risk, 1 - risk])

    def decision_function(self, X: Any) -> Floats:
        """Moves with the score, and is positive where the model picks the second class."""
        predicted, model = self._predicted(X), self.fit_._model
        if "score" in predicted:
            margin = (predicted["score"] - model.cut) / model.scale
        else:
            risk = np.clip(predicted["risk"], 1e-300, 1 - 1e-16)
            margin = np.log(risk) - np.log1p(-risk) - linear_predictor(model, np.array(model.cut))
        margin = margin if self._yes else -margin
        is_second = predicted["decision"] == self._yes
        return np.asarray(np.where(is_second, np.maximum(margin, 1e-12), np.minimum(margin, 0)))

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.classifier_tags.multi_class = False
        return tags


class RiskRegressor(RegressorMixin, _RiskEstimator):  # type: ignore[misc]
    """A GAM, by default under `link identity`. After `fit`, `fit_` is the `riskdsl.Fit`."""

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Fits the source's GAM to `y`."""
        columns, y, spec = self._columns(X, reset=True), _outcome(y, self), self._spec()
        if spec.header and spec.kind != "gam":
            raise _refuse_kind(spec, f"a regressor needs a `gam`; a {spec.kind} goes in `RiskClassifier`")
        return self._fit(columns, y.astype(np.float64), sample_weight, "" if spec.link else "link identity")

    def predict(self, X: Any) -> Array:
        """The expected outcome."""
        return self._predicted(X)["prediction"]
