"""Fits a GAM and verifies it."""

import math
from collections.abc import Callable
from functools import partial

import msgspec

from riskdsl._bind.training import Prepared
from riskdsl._constraints.context import Offer
from riskdsl._constraints.size import excess_features, without_feature
from riskdsl._diagnostics import Findings, NoModelError, diagnose, mistake
from riskdsl._fitting.request import Fitted, Request
from riskdsl._fitting.steering import steered
from riskdsl._fitting.verify import Claim, verified
from riskdsl._gam import Learned, run_plan
from riskdsl._gam.sparse import within_limits
from riskdsl._ir.decision import Decision
from riskdsl._ir.model import Model, Result
from riskdsl._ir.outcomes import Outcomes
from riskdsl._ir.plan import Plan
from riskdsl._ir.spec import Fair, RateLimit
from riskdsl._ir.watch import Watch, all_cores


def fit_gam(prepared: Prepared, plan: Plan, request: Request, watch: Watch, findings: Findings) -> Fitted:
    if request.solver not in (None, "auto") or request.alternatives:
        what = "alternatives" if request.alternatives else "solver"
        raise mistake("wrong-kind", f"a gam has no {what}", prepared.spec.header, "`learn` chooses how it is fitted")
    spec, evidence = prepared.spec, prepared.fitted
    plan = plan if request.seed is None else msgspec.structs.replace(plan, seed=request.seed)
    threads = request.threads or all_cores()

    def learn(outcomes: Outcomes) -> Learned:
        return within_limits(
            plan,
            lambda smaller: run_plan(smaller, evidence.rows, outcomes, threads, watch),
            partial(without_feature, prepared.constraints),
            partial(excess_features, prepared.constraints),
        )

    learned = learn(evidence.outcomes)
    claim = Claim(_as_model(learned, prepared, plan), learned.loss)
    chooses_a_cut = spec.decide and spec.decide.is_free and not spec.decide.top
    if chooses_a_cut or any(isinstance(statement, RateLimit | Fair) for statement in prepared.constraints):
        claim = _within_rates(claim.model, prepared, lambda outcomes: _as_model(learn(outcomes), prepared, plan), watch)
    if learned.cut_short or not watch.left:
        findings.warn("cut-short", "the fit was stopped early, so shapes may be rough and pairs absent", spec.header)
    offer = Offer((), {feature.name: feature for feature in claim.model.features}, prepared.constraints, dict)
    return Fitted(verified(claim, prepared, offer), watch.seconds)


def _as_model(learned: Learned, prepared: Prepared, plan: Plan) -> Model:
    declared = [declared.feature.name for declared in prepared.learned]
    ordered = sorted(
        learned.shapes,
        key=lambda shape: (len(shape.axes), [declared.index(axis.feature) for axis in shape.axes]),
    )
    result = Result("fitted", plan.learner.name, repairs=tuple(learned.repairs))
    used = {axis.feature for shape in ordered for axis in shape.axes}
    return prepared.model(used, result, shapes=tuple(ordered), intercept=learned.intercept)


def _within_rates(first: Model, prepared: Prepared, refit: Callable[[Outcomes], Model], watch: Watch) -> Claim:
    spec = prepared.spec
    if (found := steered(first, prepared, refit, watch)) is None:
        message = "no GAM that meets every statement was found, though there may be one"
        hint = "loosen a limit" if Decision.of(spec).is_free else "loosen a limit, or write `decide auto`"
        errors = [diagnose("error", "no-card-in-time", message, spec.header, hint)]
        raise NoModelError(errors, spec.source, result={"kind": spec.kind, "status": "unknown"})
    return Claim(found.model, math.nan, found.cut)
