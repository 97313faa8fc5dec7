"""A card whose every number is stated. Nothing is fitted, and any data only judge it."""

import math
from collections.abc import Iterator
from dataclasses import dataclass

from msgspec.structs import replace

from riskdsl._analysis.metrics import NAMES
from riskdsl._bind.card import offer_of
from riskdsl._bind.terms import offered_terms
from riskdsl._bind.training import Prepared
from riskdsl._constraints.context import Offer
from riskdsl._constraints.points import term_points
from riskdsl._diagnostics import NoModelError, diagnose, listing, mistake
from riskdsl._families import family_of
from riskdsl._fitting.card_model import reachable_scores, with_neutral_points
from riskdsl._fitting.finishing import with_decision
from riskdsl._fitting.verify import Claim, judged, verified
from riskdsl._ir.card_scale import Plain, ScoreRisk, Tabled
from riskdsl._ir.expr import PREPARATIONS, Expr, column, constant, spell_number
from riskdsl._ir.model import Model, Note, Result, Term
from riskdsl._ir.spec import PointsAcross, RiskLimit
from riskdsl._ir.stated_points import ruling_range
from riskdsl._scoring import predict
from riskdsl._scoring.bins import as_written

NO_SCORE = "there is no score"


@dataclass(frozen=True, eq=False)
class Published:
    """The model is yet to be held to the other statements."""

    model: Model
    offer: Offer


def _terms(prepared: Prepared) -> list[Term]:
    found = []
    for learned in prepared.learned:
        name = learned.feature.name
        terms = [term for term in offered_terms(learned, prepared.evidence) if term.role == "value"]
        across, ruling = prepared.spec.stated(PointsAcross, name), ruling_range(prepared.constraints, name)
        points = (
            term_points(across[0], learned.feature, terms) if across else ruling.values * len(terms) if ruling else ()
        )
        found += [replace(term, points=as_written(own)) for term, own in zip(terms, points, strict=True)]
    return found


def _suggests_a_sign(expr: Expr) -> bool:
    """Whether it has `abs`, a negation, or a number that is not above 0. Codes and fills say nothing of amounts."""
    if expr.op in ("abs", "neg") or (expr.op == "number" and float(expr.value) <= 0):
        return True
    return any(map(_suggests_a_sign, expr.args[:1] if expr.op in PREPARATIONS else expr.args))


def _notes_on_negatives(model: Model) -> Iterator[Note]:
    """Without data a column has no range, but a negative value is suspect where the card names none."""
    for name in (name for name in model.needed_columns if model.columns[name].type == "number"):
        readers = [feature for feature in model.features if name in feature.expr.columns()]
        exprs = [
            *(feature.expr for feature in readers),
            *(term.expr for feature in readers for term in model.block(feature)),
        ]
        if any(feature.levels for feature in readers) or any(map(_suggests_a_sign, exprs)):
            continue
        coded = (part for expr in exprs for part in expr.walk() if part.op == "unless" and part.bare == column(name))
        yield Note(Expr("<", (next(coded, column(name)), constant(0))), f"{name} is negative")


def as_published(prepared: Prepared) -> Published:
    spec, terms = prepared.spec, _terms(prepared)
    used = sorted((term for term in terms if term.points), key=lambda term: -term.points)
    offer = offer_of(
        prepared,
        terms,
        [statement.when for statement in prepared.constraints if isinstance(statement, RiskLimit) and statement.when],
    )
    model = prepared.model(
        {term.feature for term in used},
        Result("published", "none", domain_sizes=tuple((1, math.ceil(abs(term.points))) for term in terms)),
        terms=tuple(used),
        intercept=spec.fixed_intercept or 0.0,
        scale=spec.scale,
        card_scale=Tabled(tuple(ScoreRisk(float(score), risk) for score, risk in spec.risks.by_score.items()))
        if spec.risks
        else Plain(),
    )
    if spec.baseline:
        intercepts = [model.scale * family_of(model).link.of_mean(risk) for risk in spec.baseline.risks]
        model = replace(model, outcome=model.outcome.with_intercepts(intercepts), intercept=intercepts[-1])
    model = with_neutral_points(model, prepared, offer)
    if not model.training.rows:
        no_score = [Note(model.unscored, NO_SCORE)] if model.unscored else []
        model = replace(model, notes=(*model.notes, *_notes_on_negatives(model), *no_score))
    scores = reachable_scores(model, offer)
    if spec.risks:
        lacking = [spell_number(score) for score in scores if score not in spec.risks.by_score]
        if lacking and not any(map(model.is_amount, model.terms)):
            message = f"the card can score {listing(lacking)}, for which this gives no risk"
            raise mistake("unlisted-score", message, spec.risks.span, "several scores can share one, as in `3..5: 22%`")
        scores = tuple(row.score for row in model.card_scale.risks)
    return Published(with_decision(replace(model, scores=scores), spec, None), offer)


def checked(published: Published, prepared: Prepared) -> Model:
    """There is no other card, so one that breaks a statement proves the model infeasible."""
    model, offer = published.model, published.offer
    _, verdicts = judged(model, predict.scores(model, prepared.evidence.rows), prepared, offer)
    if broken := [pair for pair in zip(prepared.constraints, verdicts, strict=True) if not pair[1].holds]:
        found = [
            diagnose("error", "infeasible", f"the stated card breaks this: {verdict.shown}".rstrip(": "), stated.span)
            for stated, verdict in broken
        ]
        conflict = [{"line": verdict.line, "text": verdict.text, "nearest": None} for _, verdict in broken]
        result = {
            "kind": model.kind.value,
            "status": "infeasible",
            "terms": [],
            "constraints": [],
            "conflict": conflict,
        }
        raise NoModelError(found, model.source, result=result | dict.fromkeys(("loss", "objective", "bound", "gap")))
    if prepared.evidence.rows.size:
        return verified(Claim(model, math.nan), prepared, offer)
    training = replace(model.training, metrics=dict.fromkeys(NAMES))
    return replace(model, training=training, result=replace(model.result, constraints=verdicts))
