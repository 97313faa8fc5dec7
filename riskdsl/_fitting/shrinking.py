"""`scale auto(shrink = true)`: the slope that a card's scores have on rows that did not choose it."""

import math
from dataclasses import replace

import msgspec
import numpy as np

from riskdsl._bind.card import LoweredCard
from riskdsl._bind.folds import assign_folds
from riskdsl._bind.training import Prepared
from riskdsl._diagnostics import Findings, RiskError, mistake
from riskdsl._families import family_for
from riskdsl._fitting.card import fit_card
from riskdsl._fitting.compiled import Compiled, Fitted, Request
from riskdsl._fitting.recalibration import calibration_slope, rescaled
from riskdsl._fitting.verify import Claim, verified
from riskdsl._ir.model import Model
from riskdsl._ir.spec import Form, Statement
from riskdsl._ir.watch import Watch
from riskdsl._scoring import predict

_FOLDS = 10


def _held_out_slope(prepared: Prepared, statement: Statement, seed: int, watch: Watch) -> float:
    """Each fold gets the search's first card, which is mostly the best and needs no proof."""
    evidence = prepared.evidence
    units = evidence.rows.size if evidence.outcomes.cluster is None else int(evidence.outcomes.cluster.max()) + 1
    spec = replace(prepared.spec, solve=Form("search", statement.span, options={"gap": 1.0}))
    fold_of, linear = assign_folds(prepared, min(_FOLDS, units), None, seed), np.zeros(evidence.rows.size)
    for fold in range(fold_of.max() + 1):
        inner = Watch(watch.limit, lambda _: watch.goes_on() or not watch.cancelled)
        try:
            compiled = Compiled.of(
                spec, prepared.table.take(prepared.picked[fold_of != fold]), Findings(), prepared.columns
            ).keeping_together(evidence.outcomes.take(fold_of != fold).cluster)
            assert isinstance(compiled.lowered, LoweredCard)
            model = fit_card(compiled.prepared, compiled.lowered, Request(threads=1), inner, Findings(), False).model
        except RiskError as error:
            cause = next(each.message for each in error.diagnostics if each.severity == "error")
            raise mistake("no-rows", f"a fold for shrinking could not be fitted: {cause}", statement.span) from None
        finally:
            watch.cancelled |= inner.cancelled
            watch.interrupted |= inner.interrupted
        linear[fold_of == fold] = predict.linear_predictor(model, predict.scores(model, evidence.rows))[fold_of == fold]
    slope = calibration_slope(family_for(prepared.family), evidence.outcomes, linear)
    # Overfitting falls in proportion to the rows, of which each fold's card lacked a share.
    return 1 - (1 - slope) * (1 - 1 / (int(fold_of.max()) + 1))


def shrunk(fitted: Fitted, compiled: Compiled, statement: Statement, seed: int, watch: Watch) -> Fitted:
    assert isinstance(compiled.lowered, LoweredCard)
    prepared, offer = compiled.prepared, compiled.lowered.expansion.offer
    watch.stage = "shrinking"
    slope = min(_held_out_slope(prepared, statement, seed, watch), 1.0)

    def shrink(model: Model) -> Model:
        """The objective stays the one that the solver reached, which its bound and status speak of."""
        drawn_in = rescaled(model, slope, prepared.spec, prepared.evidence)
        found = verified(Claim(drawn_in, math.nan, model.cut), prepared, offer)
        result = msgspec.structs.replace(found.result, objective=model.result.objective, shrinkage=slope)
        return msgspec.structs.replace(found, result=result)

    return Fitted(shrink(fitted.model), watch.seconds, list(map(shrink, fitted.alternatives)), fitted.reference)
