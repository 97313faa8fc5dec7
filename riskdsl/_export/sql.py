"""One SELECT of `predict`'s columns: inner queries clean the columns, work out the features and add the score."""

from collections.abc import Callable, Sequence
from functools import reduce

import numpy as np
import sqlglot
from sqlglot import exp

from riskdsl._diagnostics import did_you_mean, mistake
from riskdsl._export.sql_expressions import (
    Sql,
    Translator,
    case,
    checked,
    cleaned,
    combine,
    compare,
    double,
    is_null,
    literal,
)
from riskdsl._ir.arrays import Floats
from riskdsl._ir.expr import Expr, column
from riskdsl._ir.model import Axis, Feature, Model, Shape
from riskdsl._scoring.predict import EXPONENT_LIMIT

DIALECTS = (
    "postgres",
    "sqlite",
    "duckdb",
    "mysql",
    "tsql",
    "bigquery",
    "snowflake",
    "redshift",
    "databricks",
    "spark",
    "trino",
)
# PostgreSQL's spelling also runs on the next two.
_PORTABLE = DIALECTS[:3]
_WIDEST_CASE = 40


def _named(name: str, source: str | None = None) -> Sql:
    return exp.column(checked(name), source, quoted=True)


def _piecewise(x: Sql, op: str, edges: Sequence[float], pieces: list[Sql]) -> Sql:
    """The first piece whose edge `x` is under. A long list is searched in two steps."""
    if len(pieces) <= _WIDEST_CASE:
        return case(((compare(x, op, edge), piece) for edge, piece in zip(edges, pieces, strict=False)), pieces[-1])
    starts = range(0, len(pieces), _WIDEST_CASE)
    blocks = [
        _piecewise(x, op, edges[start : start + _WIDEST_CASE - 1], pieces[start : start + _WIDEST_CASE])
        for start in starts
    ]
    return _piecewise(x, op, [edges[start - 1] for start in starts[1:]], blocks)


def _lookup(x: Sql, axis: Axis, feature: Feature, table: Floats, entry: Callable[[Floats], Sql]) -> Sql:
    regular, edges = axis.size - len(feature.specials) - 2, axis.edges
    branches = [(is_null(x), entry(table[-2]))]
    branches += [(compare(x, "==", code), entry(table[regular + index])) for index, code in enumerate(feature.specials)]
    if axis.form == "levels":
        return case(
            [
                *branches,
                *((compare(x, "==", level), entry(row)) for level, row in zip(feature.levels, table, strict=False)),
            ],
            entry(table[-1]),
        )
    if not axis.interpolates:
        changes = [slot for slot in range(1, regular) if not np.array_equal(table[slot], table[slot - 1])]
        pieces = [entry(table[slot]) for slot in (0, *changes)]
        return case(
            branches,
            _piecewise(x, "<" if axis.form == "steps" else "<=", [edges[slot - 1] for slot in changes], pieces),
        )
    pieces = []
    for slot in range(regular - 1):
        fraction = combine(combine(double(x), "-", literal(edges[slot])), "/", literal(edges[slot + 1] - edges[slot]))
        pieces.append(combine(entry(table[slot]), "+", combine(fraction, "*", entry(table[slot + 1] - table[slot]))))
    if axis.form == "line":
        return case(branches, _piecewise(x, "<", edges[1:-1], pieces))
    return case(branches, _piecewise(x, "<", edges, [entry(table[0]), *pieces, entry(table[regular - 1])]))


def _effect(model: Model, shape: Shape, translator: Translator) -> Sql:
    def along(index: int, table: Floats) -> Sql:
        if index == len(shape.axes):
            return literal(float(table))
        feature = model.feature(shape.axes[index].feature)
        return _lookup(
            translator.value(feature.raw),
            shape.axes[index],
            feature,
            table,
            lambda rest: along(index + 1, rest),
        )

    return along(0, np.reshape(shape.values, [axis.size for axis in shape.axes]))


def _outputs(model: Model, dialect: str) -> dict[str, Sql]:
    score, notes = _named("score", "scored"), _named("notes", "scored")
    linear = combine(combine(double(score), "+", literal(model.intercept)), "/", literal(model.scale))
    if model.link != "identity":
        linear = case(
            [(compare(linear, op, end), literal(end)) for op, end in (("<", -EXPONENT_LIMIT), (">", EXPONENT_LIMIT))],
            linear,
        )
    risk = combine(literal(1), "/", combine(literal(1), "+", exp.Exp(this=combine(literal(0), "-", linear.copy()))))
    expected: Sql = {"logit": risk, "log": exp.Exp(this=linear.copy())}.get(model.link or "", linear)
    decision = case([(compare(score, ">=", model.cut or 0), literal(1))], literal(0))
    known = {"score": score, "prediction": expected, "risk": expected.copy(), "decision": decision}
    without_lead = exp.Anonymous(
        this="SUBSTR" if dialect in _PORTABLE else "SUBSTRING",
        expressions=[notes, literal(3), literal(1_000_000)],
    )
    return {name: known[name] for name in model.outputs} | {"notes": without_lead}


def to_sql(model: Model, dialect: str, table: str, keep: Sequence[str]) -> str:
    dialect = {"postgresql": "postgres"}.get(dialect.lower(), dialect.lower())
    if dialect not in DIALECTS:
        raise mistake("inexpressible", f"there is no SQL dialect `{dialect}`", hint=did_you_mean(dialect, DIALECTS))
    names, outputs = model.needed_columns, _outputs(model, dialect)
    for clashing in ({*names, *keep}, [*keep, *outputs]):
        if len({name.lower() for name in clashing}) < len(clashing):
            raise mistake(
                "inexpressible",
                "two columns have the same name but for letter case, which SQL may not tell apart",
            )
    tested = [
        *(each.expr for each in model.features),
        *(each.expr for each in model.terms),
        *(note.when for note in model.notes),
    ]
    levels = sorted({str(part.value) for expr in tested for part in expr.walk() if part.op == "text"})
    query: Sql = exp.Table(
        **dict(
            zip(
                ("this", "db", "catalog"),
                (exp.to_identifier(checked(part), quoted=True) for part in reversed(table.split(".", 2))),
                strict=False,
            )
        )
    )
    query = query.as_("source", quoted=True)
    kept = {f"kept_{index}": _named(name, "source") for index, name in enumerate(keep)}

    def layer(alias: str, selected: dict[str, Sql]) -> None:
        nonlocal query, kept
        items = [
            exp.Alias(this=value, alias=exp.to_identifier(name, quoted=True))
            for name, value in ((kept | selected) or {"one": literal(1)}).items()
        ]
        query = exp.Subquery(
            this=exp.Select(expressions=items).from_(query, copy=False),
            alias=exp.TableAlias(this=exp.to_identifier(alias, quoted=True)),
        )
        kept = {name: _named(name, alias) for name in kept}

    def worked_out(alias: str, values: dict[Expr, Sql]) -> Translator:
        layer(alias, {f"{alias}_{index}": value for index, value in enumerate(values.values(), 1)})
        return Translator({expr: _named(f"{alias}_{index}", alias) for index, expr in enumerate(values, 1)})

    translator = worked_out(
        "cell", {column(name): cleaned(_named(name, "source"), model.columns[name], levels) for name in names}
    )
    if derived := [feature.raw for feature in model.features if feature.raw.op != "column"]:
        translator = worked_out("feature", {expr: translator.value(expr) for expr in (*translator.known, *derived)})
    parts = [
        combine(
            literal(term.points), "*", exp.Coalesce(this=double(translator.value(term.expr)), expressions=[literal(0)])
        )
        if model.is_amount(term)
        else case([(translator.condition(term.expr), literal(term.points))], literal(0))
        for term in model.terms
    ] + [double(_effect(model, shape, translator)) for shape in model.shapes]
    notes = [case([(translator.condition(note.when), literal(f"; {note.text}"))], literal("")) for note in model.notes]
    layer("scored", {
        "score": reduce(lambda a, b: exp.Add(this=a, expression=b), parts or [literal(0)]),
        "notes": reduce(lambda a, b: exp.DPipe(this=a, expression=b), notes or [literal("")]),
    })  # fmt: skip
    selected, kept = dict(zip(keep, kept.values(), strict=True)) | outputs, {}
    layer("result", selected)
    try:
        return (
            str(
                query.this.sql(dialect, pretty=not model.shapes, copy=False, unsupported_level=sqlglot.ErrorLevel.RAISE)
            )
            + "\n"
        )
    except sqlglot.errors.SqlglotError as error:
        raise mistake("inexpressible", f"{dialect} cannot express this model: {error}") from None
