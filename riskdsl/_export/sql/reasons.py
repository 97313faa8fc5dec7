"""The reasons for a score as SQL: each feature's loss, its rank among the others, and the first few by name."""

from collections.abc import Mapping, Sequence

from riskdsl._analysis.reasons import JOINED, NO_LOSS, Reason, named_cases, reason_columns, told_reasons
from riskdsl._export.sql.expressions import Translator
from riskdsl._export.sql.steps import Steps
from riskdsl._export.sql.syntax import Sql, case, literal, role_for, sql
from riskdsl._ir.model import Feature, Model


def _name(features: Sequence[Feature], translator: Translator, before: str = "") -> Sql:
    def named(name: str) -> Sql:
        return _name(features[1:], translator, before + name + JOINED) if features[1:] else literal(before + name)

    branches = [(translator.condition(case.when), named(case.label)) for case in named_cases(features[0])]
    return case(branches, named(features[0].label))


def _loss(reason: Reason, parts: Mapping[int, Sql], translator: Translator, steps: Steps) -> Sql:
    total = steps.added([parts[place].copy() for place in reason.parts if place in parts], "points")
    loss = sql("CASE WHEN x - lowest > least THEN x - lowest ELSE 0 END", x=total, lowest=reason.lowest, least=NO_LOSS)
    if reason.when:
        loss = sql("CASE WHEN applies = 1 THEN loss ELSE 0 END", applies=translator.value(reason.when), loss=loss)
    return steps.named(loss, role_for(reason.features[0].name, "lost"))


def _rank(place: int, losses: Sequence[Sql], steps: Steps, role: str) -> Sql:
    """Counted from 0. Of equal losses, the earlier comes first."""
    ahead = [
        sql(f"CASE WHEN other {'>=' if index < place else '>'} own THEN 1 ELSE 0 END", other=other, own=losses[place])
        for index, other in enumerate(losses)
        if index != place
    ]
    return steps.added(ahead, role)


def reason_outputs(
    model: Model, parts: Mapping[int, Sql], count: int, translator: Translator, steps: Steps
) -> dict[str, Sql]:
    """`parts` are what each term or shape adds to the score."""
    reasons = told_reasons(model)
    losses = [_loss(reason, parts, translator, steps) for reason in reasons]
    ranks = [
        _rank(place, losses, steps, role_for(reason.features[0].name, "rank")) for place, reason in enumerate(reasons)
    ]
    names = [
        steps.named(_name(reason.features, translator), role_for(reason.features[0].name, "reason"))
        for reason in reasons
    ]

    def at(rank: int, values: Sequence[Sql], otherwise: Sql) -> Sql:
        tests = (
            sql("own = wanted AND lost > 0", own=own, wanted=rank, lost=lost)
            for own, lost in zip(ranks, losses, strict=True)
        )
        return case(zip(tests, (value.copy() for value in values), strict=True), otherwise)

    found = [at(rank, values, literal(none)) for values, none in ((names, ""), (losses, 0.0)) for rank in range(count)]
    return dict(zip(reason_columns(count), found, strict=True))
