"""The reference model, whose risks a card is fitted to in place of the outcomes."""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial

import msgspec
import numpy as np

from riskdsl._bind.card import LoweredCard
from riskdsl._bind.directions import settled
from riskdsl._bind.features import Learned
from riskdsl._bind.gam import build_plan
from riskdsl._bind.training import Prepared
from riskdsl._constraints.monotone import directed
from riskdsl._diagnostics import Findings, mistake
from riskdsl._families import family_for
from riskdsl._fitting.request import Reference, Request
from riskdsl._ir.arrays import Floats
from riskdsl._ir.expr import Expr
from riskdsl._ir.model import Model
from riskdsl._ir.model_kind import Kind
from riskdsl._ir.spec import Constraint, FamilyPlan, Form, Monotone, Points, PointsAcross, Shaped, Sign
from riskdsl._ir.watch import Watch
from riskdsl._scoring import predict
from riskdsl._scoring.evaluate import Rows

# A stated risk is held this far from 0 and 1, where its log odds are infinite.
_CERTAINTY = 1e-15
_AMOUNTS = ("thresholds", "bins", "number")
# The time of least squares grows with the cube of all knots, so many curves get fewer each.
_KNOTS_IN_ALL, _KNOTS = 200, (4, 16)


def _linear(source: Model | Expr, family: FamilyPlan, rows: Rows) -> Floats:
    """Of a GAM that was fitted here, or of an expression that holds another model's risks."""
    if isinstance(source, Model):
        return predict.linear_predictor(source, predict.scores(source, rows))
    risks, place = np.unique(rows.values(source).numbers.clip(_CERTAINTY, 1 - _CERTAINTY), return_inverse=True)
    return np.array(list(map(family_for(family).link.of_mean, risks.tolist())))[place]


def aimed_at_reference(prepared: Prepared, lowered: LoweredCard, watch: Watch) -> tuple[LoweredCard, Reference | None]:
    """The problem with the reference's risks as its target. A model without `reference` is left as it is."""
    if not (stated := prepared.spec.reference) or lowered.target is not None:
        return lowered, None
    with watch.paused("fitting the reference"):
        reference = partial(_linear, prepared.stated_reference or _fitted_gam(prepared, watch), prepared.family)
    family, evidence = family_for(prepared.family), prepared.fitted
    linear = reference(evidence.rows)
    if prepared.stated_reference and not np.ptp(linear):
        raise mistake("bad-value", f"`{stated.expr}` is the same risk in every training row", stated.span)
    return lowered.with_target(family.target(evidence.outcomes, linear), evidence.weight), reference


def _fitted_gam(prepared: Prepared, watch: Watch) -> Model:
    """By least squares, which is quick enough to fit anew in every fold and resample."""
    from riskdsl._fitting.gam import fit_gam

    stated = prepared.spec.reference
    assert stated
    constraints, learner = list(_directions(prepared)), Form("least_squares", stated.span)
    spec = replace(prepared.spec, kind=Kind.GAM, learner=learner, constraints=constraints, reference=None)
    spec = replace(spec, scale=1.0, scaling=None, penalty=0.0, decide=None, bands=None)
    amounts = sum(declared.feature.kind in _AMOUNTS for declared in prepared.learned)
    curve = Form("spline", stated.span, options={"knots": int(np.clip(_KNOTS_IN_ALL // (amounts or 1), *_KNOTS))})
    learned = [_for_a_gam(declared, curve) for declared in prepared.learned if not declared.is_shared_code]
    gam, findings = replace(prepared, spec=spec, learned=learned, constraints=constraints), Findings()
    with watch.inner(None) as inner:
        return fit_gam(gam, build_plan(gam, findings), Request(threads=1), inner, findings).model


def _for_a_gam(learned: Learned, curve: Form) -> Learned:
    """An amount gets a smooth curve, however the card cuts it, and a level is by itself, however the card pools it."""
    feature = msgspec.structs.replace(learned.feature, neutral=None, typical=None)
    if feature.groups:
        feature = msgspec.structs.replace(feature, kind="categories", groups=())
    if feature.kind not in _AMOUNTS:
        return Learned(feature, learned.kind, learned.span)
    return Learned(msgspec.structs.replace(feature, kind="spline", cuts=()), curve, learned.span)


def _with_points_left_free(prepared: Prepared) -> Iterator[Constraint]:
    """`monotone ... all` passes by a feature whose points are fixed, but fixing them must not move the reference."""
    unfixed: list[Constraint]
    unfixed = [statement for statement in prepared.spec.constraints if not isinstance(statement, Points | PointsAcross)]
    spec = replace(prepared.spec, constraints=unfixed)
    features = [learned.feature for learned in prepared.learned if not learned.is_shared_code]
    return (
        settled(statement, features, spec, prepared.fitted) if isinstance(statement, Monotone) else statement
        for statement in unfixed
    )


def _directions(prepared: Prepared) -> Iterator[Constraint]:
    """Each as a `sign`, which holds a GAM's curve by itself. On a card's bins and levels, a sign is no direction."""
    features = {learned.feature.name: learned.feature for learned in prepared.learned}
    for statement in _with_points_left_free(prepared):
        if isinstance(statement, Shaped):
            yield statement
        elif isinstance(statement, Sign | Monotone):
            yield from statement.turns if isinstance(statement, Monotone) else ()
            for name, direction in directed(statement):
                feature = features[name.value]
                is_directed = isinstance(statement, Monotone) or feature.kind not in ("bins", "categories")
                if is_directed and not feature.groups:
                    yield Sign(statement.span, statement.text, direction, (name,))


def warn_of_seen_rows(prepared: Prepared, findings: Findings) -> None:
    """For whatever judges a card on rows that did not choose it."""
    if (stated := prepared.spec.reference) and stated.expr:
        message = f"the model behind `{stated.expr}` may have seen the test rows, which would flatter the figures"
        hint = "it should have been fitted on other rows; `reference auto` is fitted anew each time"
        findings.warn("reference-saw-rows", message, stated.span, hint)
    if chosen := prepared.spec.was_chosen_on(prepared.table.sha256()):
        message = "these rows chose the stated points, which no figure here is corrected for, so all flatter the card"
        hint = "validate the model that the card was exported from, or judge the card on other rows"
        findings.warn("training-rows", message, chosen.span, hint)
