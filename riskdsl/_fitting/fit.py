"""Fits any compiled model, loading only the machinery that its kind needs."""

from dataclasses import replace

from riskdsl._diagnostics import Findings, mistake
from riskdsl._fitting.compiled import Compiled
from riskdsl._fitting.doubts import warn_of_doubts
from riskdsl._fitting.published import Published, checked
from riskdsl._fitting.request import Fitted, Request
from riskdsl._ir.plan import Plan
from riskdsl._ir.watch import LOADING, Watch

DEFAULT_CARD_SECONDS = 60.0


def watch_for(compiled: Compiled, request: Request) -> Watch:
    stated, limit = compiled.prepared.spec.solve, request.time_limit
    if limit is None and not isinstance(compiled.lowered, Plan):
        limit = stated.options.get("time", DEFAULT_CARD_SECONDS) if stated else DEFAULT_CARD_SECONDS
    return Watch(limit, request.progress)


def fit(compiled: Compiled, request: Request, watch: Watch, findings: Findings, explains: bool = True) -> Fitted:
    """`explains` looks for the clash in an impossible model."""
    spec = compiled.prepared.spec
    if not spec.promises:
        return _fit_on_all_rows(compiled, request, watch, findings, explains)
    if request.alternatives:
        message = "only one card can be certified, since trying several would spoil the test"
        raise mistake("conflicting-settings", message, spec.promises[0].span, "drop `--alternatives`")
    with watch.paused(LOADING):
        from riskdsl._fitting.promises import certified
        from riskdsl._fitting.reference import warn_of_seen_rows

    warn_of_seen_rows(compiled.prepared, findings)
    seed = request.seed_for(spec)
    return certified(compiled.prepared, seed, lambda half: _fit_on_all_rows(half, request, watch, findings, False))


def refit(
    compiled: Compiled, request: Request, findings: Findings, within: Watch | None = None, explains: bool = False
) -> Fitted:
    """One of the many fits of a study, or one `within` another fit. Ctrl-C ends them all."""
    if within:
        with within.inner(within.limit) as watch:
            return fit(compiled, request, watch, findings, explains)
    watch = watch_for(compiled, request)
    try:
        return fit(compiled, request, watch, findings, explains)
    finally:
        if watch.interrupted:
            raise KeyboardInterrupt


def _fit_on_all_rows(compiled: Compiled, request: Request, watch: Watch, findings: Findings, explains: bool) -> Fitted:
    spec = compiled.prepared.spec
    if isinstance(compiled.lowered, Published):
        if request.solver not in (None, "auto") or request.alternatives:
            raise mistake(
                "wrong-kind", "a published card is not fitted, so it has no solver or alternatives", spec.header
            )
        fitted = Fitted(checked(compiled.lowered, compiled.prepared), watch.seconds)
    elif isinstance(compiled.lowered, Plan):
        with watch.paused(LOADING):
            from riskdsl._fitting.gam import fit_gam

        fitted = fit_gam(compiled.prepared, compiled.lowered, request, watch, findings)
    else:
        with watch.paused(LOADING):
            from riskdsl._fitting.card import fit_card

        fitted = fit_card(compiled.prepared, compiled.lowered, request, watch, findings, explains)
    if spec.shrink:
        from riskdsl._fitting.shrinking import shrunk

        watch.stage, one_thread = "shrinking", Request(threads=1)
        fitted = shrunk(fitted, compiled, request, lambda fold: refit(fold, one_thread, Findings(), watch).model)
        fitted = replace(fitted, seconds=watch.seconds)
    if fitted.model.training.rows:
        warn_of_doubts(fitted.model, compiled.prepared, findings)
    return fitted
