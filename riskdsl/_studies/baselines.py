"""What scikit-learn's models reach on the same fold, from the same features."""

import warnings
from typing import Any

import numpy as np
from sklearn.ensemble import HistGradientBoostingClassifier, HistGradientBoostingRegressor
from sklearn.exceptions import ConvergenceWarning
from sklearn.linear_model import LogisticRegression, RidgeCV
from sklearn.model_selection import GridSearchCV

from riskdsl._analysis.metrics import Scored, measure
from riskdsl._bind.terms import offered_terms
from riskdsl._bind.training import Prepared
from riskdsl._blas import one_blas_thread
from riskdsl._constraints.context import Evidence
from riskdsl._families import family_for
from riskdsl._ir.arrays import Floats
from riskdsl._ir.decision import Decision
from riskdsl._ir.expr import Expr, constant
from riskdsl._ir.model import Model
from riskdsl._ir.outcomes import Metrics
from riskdsl._ir.spec import FamilyPlan
from riskdsl._scoring.neutral import regressors

_STRENGTHS = [0.01, 0.1, 1.0, 10.0]


def _linear(prepared: Prepared, evidence: Evidence) -> Floats:
    """A card's candidate terms; for a GAM's shapes, the value itself."""
    columns = list[Floats]()
    for learned in prepared.learned:
        feature = learned.feature
        columns += regressors(offered_terms(learned, prepared.fitted), {feature.name: feature}, evidence.rows)
        if feature.kind in ("trees", "spline"):
            known = prepared.evidence.rows.values(feature.expr)
            middle = float(np.nanmedian(known.numbers)) if not known.missing.all() else 0.0
            columns.append(evidence.rows.amounts(Expr("fill", (feature.expr, constant(middle)))))
    return np.array(columns).T


def _raw(prepared: Prepared, evidence: Evidence) -> Floats:
    columns = []
    for feature in (learned.feature for learned in prepared.learned):
        values = evidence.rows.values(feature.raw)
        if feature.kind == "categories":
            columns += [values.position(feature.levels) == place for place in range(len(feature.levels))]
        elif not prepared.evidence.rows.values(feature.raw).missing.all():
            columns.append(values.position(feature.levels) if feature.levels else values.numbers)
    return np.array(columns, dtype=np.float64).T


def baselines(prepared: Prepared, test: Evidence, model: Model) -> dict[str, Metrics]:
    train = prepared.evidence
    x, x_test = _linear(prepared, train), _linear(prepared, test)
    centre, spread = x.mean(axis=0), np.where(np.isin(x, (0, 1)).all(axis=0), 1.0, x.std(axis=0) + 1e-12)
    weight = train.counts
    boosting: Any = (HistGradientBoostingClassifier if model.outcome.is_event else HistGradientBoostingRegressor)(
        learning_rate=0.05,
        max_iter=1000,
        early_stopping=len(x) >= 100
        and min(np.mean(train.outcomes.y != 0), np.mean(train.outcomes.y != 1)) * len(x) >= 10,
        random_state=prepared.spec.seed,
    )

    # They learn the worst of any grades as a yes or no, and have a C-index over all.
    plain = FamilyPlan(model.outcome.families[0])
    cut = Decision.of(prepared.spec).logit if model.has_decision else None

    def judged(linear: Floats) -> Metrics:
        found = measure(Scored.of_linear(family_for(plain), linear, test.outcomes, cut))
        return found if plain == model.family or model.outcome.is_event else found | {"deviance": None}

    with one_blas_thread(), warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
        boosting.fit(_raw(prepared, train), train.outcomes.y, sample_weight=weight)
        if not model.outcome.is_event:
            ridge = RidgeCV().fit((x - centre) / spread, train.outcomes.y, sample_weight=weight)
            return {
                "ridge regression": judged(ridge.predict((x_test - centre) / spread)),
                "gradient boosting": judged(boosting.predict(_raw(prepared, test))),
            }
        logistic: Any = LogisticRegression(max_iter=500)
        if min(train.outcomes.y.sum(), (1 - train.outcomes.y).sum()) >= 3:
            logistic = GridSearchCV(logistic, {"C": _STRENGTHS}, scoring="neg_log_loss", cv=3)
        logistic = logistic.fit((x - centre) / spread, train.outcomes.y, sample_weight=weight)
        logistic = getattr(logistic, "best_estimator_", logistic)
        found = {"gradient boosting": judged(boosting.decision_function(_raw(prepared, test)))}
    real = logistic.coef_[0] / spread
    intercept, most = (
        logistic.intercept_[0] - real @ centre,
        max((size for _, size in model.result.domain_sizes), default=5),
    )
    stretch = max(most, 1) / (np.abs(real).max() + 1e-12)
    return {
        "logistic regression": judged(x_test @ real + intercept),
        "rounded": judged(x_test @ np.clip(real, -most, most).round() + round(intercept)),
        "rescaled and rounded": judged((x_test @ (stretch * real).round() + round(stretch * intercept)) / stretch),
        **found,
    }
