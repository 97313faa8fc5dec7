"""`scale auto(shrink = true)`: the slope that a card's scores have on rows that did not choose it."""

import math
from collections.abc import Callable
from dataclasses import replace

import msgspec
import numpy as np

from riskdsl._bind.card import LoweredCard
from riskdsl._bind.folds import assign_folds
from riskdsl._bind.training import Prepared
from riskdsl._diagnostics import RiskError, mistake
from riskdsl._families import family_for
from riskdsl._fitting.compiled import Compiled
from riskdsl._fitting.recalibration import calibration_slope, rescaled
from riskdsl._fitting.request import Fitted, Request
from riskdsl._fitting.verify import Claim, verified
from riskdsl._ir.model import Model
from riskdsl._ir.spec import Form, Statement
from riskdsl._scoring import predict

_FOLDS = 10


def _held_out_slope(prepared: Prepared, statement: Statement, seed: int, refit: Callable[[Compiled], Model]) -> float:
    """Each fold gets the search's first card, which is mostly the best and needs no proof."""
    evidence = prepared.evidence
    units = evidence.rows.size if evidence.outcomes.cluster is None else int(evidence.outcomes.cluster.max()) + 1
    spec = replace(prepared.spec, solve=Form("search", statement.span, options={"gap": 1.0}), shrink=None)
    fold_of, linear = assign_folds(prepared, min(_FOLDS, units), None, seed), np.zeros(evidence.rows.size)
    for fold in range(fold_of.max() + 1):
        table, cluster = (
            prepared.table.take(prepared.picked[fold_of != fold]),
            evidence.outcomes.take(fold_of != fold).cluster,
        )
        try:
            model = refit(Compiled.again(spec, table, prepared.columns, cluster))
        except RiskError as error:
            cause = next(diagnostic.message for diagnostic in error.diagnostics if diagnostic.severity == "error")
            raise mistake("no-rows", f"a fold for shrinking could not be fitted: {cause}", statement.span) from None
        linear[fold_of == fold] = predict.linear_predictor(model, predict.scores(model, evidence.rows))[fold_of == fold]
    slope = calibration_slope(family_for(prepared.family), evidence.outcomes, linear)
    # Overfitting falls in proportion to the rows, of which each fold's card lacked a share.
    return 1 - (1 - slope) * (1 - 1 / (int(fold_of.max()) + 1))


def shrunk(fitted: Fitted, compiled: Compiled, request: Request, refit: Callable[[Compiled], Model]) -> Fitted:
    assert isinstance(compiled.lowered, LoweredCard) and compiled.prepared.spec.shrink
    prepared, offer, statement = compiled.prepared, compiled.lowered.expansion.offer, compiled.prepared.spec.shrink
    slope = min(_held_out_slope(prepared, statement, request.seed_for(prepared.spec), refit), 1.0)

    def shrink(model: Model) -> Model:
        """The objective stays the one that the solver reached, which its bound and status speak of."""
        drawn_in = rescaled(model, slope, prepared.spec, prepared.fitted)
        found = verified(Claim(drawn_in, math.nan, model.cut), prepared, offer)
        result = msgspec.structs.replace(found.result, objective=model.result.objective, shrinkage=slope)
        return msgspec.structs.replace(found, result=result)

    return replace(fitted, model=shrink(fitted.model), alternatives=list(map(shrink, fitted.alternatives)))
