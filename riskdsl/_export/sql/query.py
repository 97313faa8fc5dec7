"""One SELECT of `predict`'s columns. Its steps read the cells, work out the features and add up the score."""

from collections.abc import Sequence

from sqlglot import exp

from riskdsl._analysis.reasons import no_reasons, reason_columns
from riskdsl._diagnostics import mistake
from riskdsl._export.caveats import NO_EXPOSURE, NO_RISK
from riskdsl._export.sql.arithmetic import product
from riskdsl._export.sql.cells import CellReader
from riskdsl._export.sql.dialects import dialect_named
from riskdsl._export.sql.expressions import Translator
from riskdsl._export.sql.head import head
from riskdsl._export.sql.plain import TypedReader, laid_out, lines_of, prediction
from riskdsl._export.sql.reasons import reason_outputs
from riskdsl._export.sql.shapes import effect
from riskdsl._export.sql.steps import Steps
from riskdsl._export.sql.syntax import Sql, case, double, held, literal, role_for, sql
from riskdsl._ir import limits
from riskdsl._ir.card_scale import SCORE
from riskdsl._ir.expr import column
from riskdsl._ir.model import Model, Term
from riskdsl._scoring.evaluate import LARGEST_AMOUNT
from riskdsl._scoring.predict import predictions_of

_LONGEST_NOTES = 1_000_000
_FOR_CLEAN_COLUMNS = "-- For typed columns, with NULL where a value is missing, and levels spelled as on the card.\n"


def to_sql(model: Model, dialect_name: str, table: str, keep: Sequence[str], reasons: int, is_plain: bool) -> str:
    dialect = dialect_named(dialect_name)
    for clashing in ({*model.needed_columns, *keep}, [*keep, *model.outputs, *reason_columns(reasons), "notes"]):
        if len({name.lower() for name in clashing}) < len(clashing):
            raise mistake(
                "inexpressible",
                "two columns have the same name but for letter case, which SQL may not tell apart",
            )
    steps = Steps(dialect, table, is_plain)
    selected = {name: steps.named(steps.source(name), "kept") for name in keep}
    reader = (TypedReader if is_plain else CellReader)(steps, dialect)
    cells = {column(name): reader.read(name, model.columns[name]) for name in model.needed_columns}
    translator = Translator(steps, cells)

    if model.shapes:  # a shape is long, and would be written twice under reasons
        effects = (effect(model, shape, translator, steps) for shape in model.shapes)
        parts = dict(enumerate(steps.named(part, "effect") if reasons else part for part in effects))
    else:
        parts = _card_parts(model, translator, steps, is_plain)
    score = steps.added(list(parts.values()), "score")
    if model.card_scale.base_points is not None:  # its points count against the risk
        parts = {place: sql("-x", x=part) for place, part in parts.items()}
    given = reason_outputs(model, parts, reasons, translator, steps) if reasons else {}
    outputs = _outputs(model, score, steps, is_plain) | given
    noted = [] if is_plain else [(translator.condition(note.when), note.text) for note in model.notes]
    notes = _listed(steps, noted, "notes")
    kinds = {name: "date" if column.type == "date" else "number" for name, column in model.columns.items()}
    refusals = [(test, f"{name} is not a {kinds[name]}") for name, test in reader.refusals.items()]
    if model.outcome.exposure:
        exposure = translator.number(model.outcome.exposure)
        outputs["prediction"] = product(exposure, outputs["prediction"])
        refusals.append((sql("x IS NULL OR x <= 0 OR x >= most", x=exposure, most=limits.MAGNITUDE), NO_EXPOSURE))
    if model.unscored:
        blanks = no_reasons(reasons)
        is_unscored = sql("x = 1", x=translator.value(model.unscored))
        score = case([(is_unscored, exp.Null())], score)
        outputs = {
            name: case([(is_unscored.copy(), literal(blanks[name]) if name in blanks else exp.Null())], value)
            for name, value in outputs.items()
        }
    if model.card_scale.risks:
        refusals.append((exp.not_(score.isin(*(literal(row.score) for row in model.card_scale.risks))), NO_RISK))
    if refusals:
        refused = _listed(steps, refusals, "refused")
        outputs = {name: sql("CASE WHEN refused = '' THEN x END", refused=refused, x=x) for name, x in outputs.items()}
        notes = sql("CASE WHEN refused = '' THEN notes ELSE refused END", refused=refused, notes=notes)
    if is_plain:
        return (
            f"{_FOR_CLEAN_COLUMNS}{laid_out(dialect.with_own_strings(steps.query(selected | outputs)), dialect.name)}\n"
        )
    selected |= outputs | {"notes": dialect.substring(notes, len("; ") + 1, literal(_LONGEST_NOTES))}
    return f"{head(model, dialect)}{dialect.spelled(steps.query(selected), pretty=not model.shapes)}\n"


def _card_parts(model: Model, translator: Translator, steps: Steps, is_plain: bool) -> dict[int, Sql]:
    """Each term's points as the card shows them, by its place. In a plain query, a variable's first stands for all."""
    variables = {
        feature.name: steps.named(lines_of(model, feature, translator), role_for(feature.name, "points"))
        for feature in model.features
        if is_plain and feature.kind != "number" and model.block(feature)
    }
    parts = {}
    for place, term in enumerate(model.terms):
        if term.feature not in variables:
            parts[place] = _points(model, term, translator)
        elif all(earlier.feature != term.feature for earlier in model.terms[:place]):
            parts[place] = variables[term.feature]
    return parts


def _points(model: Model, term: Term, translator: Translator) -> Sql:
    points = model.card_scale.shown_points(term.points)
    if not model.is_amount(term):
        return case([(translator.condition(term.expr), literal(points))], literal(0))
    amount = held(translator.number(term.expr), -LARGEST_AMOUNT, LARGEST_AMOUNT)
    return sql("points * COALESCE(amount, 0)", points=points, amount=amount)


def _listed(steps: Steps, texts: Sequence[tuple[Sql, str]], role: str) -> Sql:
    """The texts whose test is true, each after `; `."""
    parts = [case([(test, literal(f"; {text}"))], literal("")) for test, text in texts]
    return steps.named(_concatenated(parts or [literal("")]), role)


def _concatenated(parts: Sequence[Sql]) -> Sql:
    """By halves, which keeps a long list shallow."""
    if len(parts) == 1:
        return parts[0]
    middle = len(parts) // 2
    return exp.Paren(this=exp.DPipe(this=_concatenated(parts[:middle]), expression=_concatenated(parts[middle:])))


def _outputs(model: Model, score: Sql, steps: Steps, is_plain: bool) -> dict[str, Sql]:
    base, told = model.card_scale.base_points, score
    if base is not None:
        told, score = steps.named(sql("base + points", base=base, points=score), "score"), sql("-x", x=score)

    def reaches(cut: float | None) -> Sql:
        if base is not None and is_plain:  # as the card words it
            return sql("score <= cut", score=told, cut=base - (cut or 0))
        return sql("score >= cut", score=score, cut=cut or 0)

    known = {"score": told, "decision": case([(reaches(model.cut), literal(1))], literal(0))}
    if model.bands:
        higher = ((reaches(band.cut), literal(band.name)) for band in model.bands[:0:-1])
        known["band"] = case(higher, literal(model.bands[0].name))
    if is_plain:
        known |= {name: prediction(model, expr, score) for name, expr in predictions_of(model).items()}
    elif model.family:
        translator = Translator(steps, {SCORE: steps.named(double(score))})
        known |= {name: translator.value(expr) for name, expr in predictions_of(model).items()}
    return {name: known[name] for name in model.outputs}
