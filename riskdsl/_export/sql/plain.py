"""The parts of a query for typed, clean columns, which a reviewer can read beside the card."""

import numpy as np
from sqlglot import exp

from riskdsl._analysis.card_table import variable
from riskdsl._export.sql.cells import CellReader, missing_codes, missing_words
from riskdsl._export.sql.expressions import Translator
from riskdsl._export.sql.syntax import Sql, among, case, double, literal, role_for, sql
from riskdsl._ir.card_scale import SCORE
from riskdsl._ir.expr import Expr, Scalar
from riskdsl._ir.model import Column, Feature, Model
from riskdsl._ir.values import FLAG_WORDS
from riskdsl._scoring.evaluate import LARGEST_AMOUNT
from riskdsl._scoring.predict import from_scores
from riskdsl._series import EXPONENT_LIMIT


class TypedReader(CellReader):
    """Only what `missing` names, and a yes or no in words, is interpreted."""

    def read(self, name: str, column: Column) -> Sql:
        if column.type == "date":
            return super().read(name, column)
        cell = self._steps.source(name)
        if column.type == "flag":
            text = sql("LOWER(text)", text=self._dialect.flag_text(cell))
            words = FLAG_WORDS | {"1": 1, "0": 0, "1.0": 1, "0.0": 0}
            value = case(
                (among(text, [word for word in words if words[word] == flag]), literal(flag)) for flag in (1, 0)
            )
        else:
            value = double(cell) if column.type == "number" else self._dialect.text(cell)
            words_and_codes = [*missing_words(column), *(f"{code:g}" for code in missing_codes(column))]
            for absent in missing_codes(column) if column.type == "number" else words_and_codes:
                value = exp.Nullif(this=value, expression=literal(absent))
        return self._steps.named(value, role_for(name, "value"))


def lines_of(model: Model, feature: Feature, translator: Translator) -> Sql:
    """A branch for each line of the variable, with the points that the card shows."""
    x, on_card = translator.value(feature.unfilled.without_truth), variable(model, feature)
    scored, first_code = [(line.bin, line.points + 0.0) for line in on_card.lines], len(on_card.values)
    missing_place = first_code + len(feature.specials)
    branches = [(sql("x IS NULL", x=x), scored[missing_place][1])]
    branches += [
        (among(x, [code]), points) for code, (_, points) in zip(feature.specials, scored[first_code:], strict=False)
    ]
    otherwise, by_points = scored[-1][1], dict[float, list[Scalar]]()
    for line, points in scored[:first_code]:
        if line.high is not None:
            branches.append(
                (sql(f"x {'<=' if line.closed in ('high', 'both') else '<'} end_", x=x, end_=line.high), points)
            )
        elif line.closed:
            otherwise = points
        else:
            by_points.setdefault(points, []).extend(line.levels or [line.level or 0])
    branches += [(among(x, levels), points) for points, levels in by_points.items()]
    lines = case(((test, literal(points)) for test, points in branches), literal(otherwise))
    lines.meta["has_lines"] = True
    return lines


def prediction(model: Model, expr: Expr, score: Sql) -> Sql:
    """From the score, with only those guards that some score needs."""
    if model.card_scale.risks:
        return case((among(score, [row.score]), literal(row.risk)) for row in model.card_scale.risks)
    is_bounded = model.terms and not any(map(model.is_amount, model.terms))
    reach = sum(abs(term.points) for term in model.terms) if is_bounded else LARGEST_AMOUNT
    ends = np.array([-reach, reach])

    def written(part: Expr) -> Sql:
        if not part.args:
            return double(score) if part == SCORE else literal(part.value)
        x, other, before = written(part.args[0]), written(part.args[-1]), from_scores(part.args[0], ends)
        match part.op:
            case "min" | "max" if (from_scores(part, ends) == before).all():
                return x
            case "min" | "max":
                return sql(f"CASE WHEN x {'<' if part.op == 'min' else '>'} y THEN x ELSE y END", x=x, y=other)
            case "exp" if before.min() < -EXPONENT_LIMIT:  # PostgreSQL stops at an underflow
                return sql("CASE WHEN x < least THEN 0 ELSE EXP(x) END", x=x, least=-EXPONENT_LIMIT)
        return sql({"exp": "EXP(x)", "neg": "-x"}.get(part.op, f"x {part.op} y"), x=x, y=other)

    return written(expr)


def laid_out(select: Sql, dialect: str) -> str:
    """A line for each value, and for each line of the card."""

    def item(value: Sql) -> str:
        if not value.unalias().meta.get("has_lines"):
            return str(value.sql(dialect))
        branches = [
            f"WHEN {branch.this.sql(dialect)} THEN {branch.args['true'].sql(dialect)}"
            for branch in value.this.args["ifs"]
        ]
        last = f"ELSE {value.this.args['default'].sql(dialect)} END AS {value.alias}"
        return "CASE " + "\n       ".join([*branches, last])

    steps = ", ".join(f"{step.alias} AS (\n{laid_out(step.this, dialect)}\n)" for step in select.ctes)
    items = ",\n  ".join(map(item, select.expressions))
    frame = select.select("*", append=False)
    for defined in list(frame.find_all(exp.With)):
        defined.pop()
    start, _, end = frame.sql(dialect).partition(" * ")
    own = f"{start} {items}\n{end}" if items.startswith("*") else f"{start}\n  {items}\n{end}"
    return f"WITH {steps}\n{own}" if steps else own
