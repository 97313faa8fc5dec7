"""Expressions as SQL."""

from collections.abc import Mapping

from sqlglot import exp

from riskdsl._export.sql import arithmetic
from riskdsl._export.sql.steps import Steps
from riskdsl._export.sql.syntax import Sql, among, call, case, double, literal, sql
from riskdsl._ir.expr import CONDITIONS, CONSTANTS, PREPARATIONS, Expr, constant
from riskdsl._scoring.evaluate import Rows

# A deeper tree gets a name. SQLite's parser holds 100 symbols, and SQL Server nests 10 CASEs.
_DEEPEST = 16


def _is_deep(tree: Sql) -> bool:
    return any(node.depth > _DEEPEST for node in tree.walk())


class Translator:
    """`known` are the expressions that have a name in `steps`: at first, the columns."""

    def __init__(self, steps: Steps, known: Mapping[Expr, Sql]) -> None:
        self._steps = steps
        self._known = dict(known)

    def value(self, expr: Expr) -> Sql:
        """A name or a constant, which may be written any number of times."""
        if expr not in self._known:
            self._known[expr] = self._steps.named(self._written_out(expr))
        return self._known[expr].copy()

    def number(self, expr: Expr) -> Sql:
        """The value as a double, so that no engine works in integers or decimals."""
        may_be_whole = expr.op in (*CONDITIONS, *PREPARATIONS, *CONSTANTS) or not expr.columns()
        return double(self.value(expr)) if may_be_whole else self.value(expr)

    def condition(self, expr: Expr) -> Sql:
        if expr.op not in CONDITIONS or expr.op == "true":
            return sql("x = 1", x=self.value(expr))
        return self._shallow(self._test(expr))

    def _shallow(self, test: Sql) -> Sql:
        return sql("x = 1", x=self._steps.named(_as_value(test))) if _is_deep(test) else test

    def _test(self, expr: Expr) -> Sql:
        op, args = expr.op, expr.args
        if op == "not":
            return sql("NOT a", a=self.condition(args[0]))
        if op in ("and", "or"):
            return self._joined(op, list(map(self.condition, _chained(expr))))
        first = self.value(args[0])
        if op == "between":
            return sql("x >= low AND x <= high", x=first, low=self.value(args[1]), high=self.value(args[2]))
        if op == "in":
            return among(first, (argument.value for argument in args[1:]))
        if op == "missing":
            return sql("x IS NULL", x=first)
        return sql(f"a {'=' if op == '==' else op} b", a=first, b=self.value(args[1]))

    def _joined(self, op: str, tests: list[Sql]) -> Sql:
        """By halves, which keeps a long chain shallow."""
        if len(tests) == 1:
            return tests[0]
        middle = len(tests) // 2
        return self._shallow(sql(f"a {op} b", a=self._joined(op, tests[:middle]), b=self._joined(op, tests[middle:])))

    def _once(self, expr: Expr) -> Sql:
        """The value for a place that writes it only once, where it needs no step of its own."""
        if expr in self._known:
            return self.value(expr)
        value = self._written_out(expr)
        if _is_deep(value):
            self._known[expr] = self._steps.named(value)
            return self.value(expr)
        return value

    def _written_out(self, expr: Expr) -> Sql:
        op, args, steps = expr.op, expr.args, self._steps
        if not expr.columns():  # PostgreSQL works out constants even in a branch that a guard rules out
            values = Rows(1).values(expr)
            return double(exp.Null()) if values.missing[0] else literal(values.scalar(values.numbers[0]))
        if op == "true":
            return sql("CASE WHEN x IN (0, 1) THEN x END", x=self.value(args[0]))
        if op in CONDITIONS:
            return _as_value(self._test(expr))
        if op == "fill":
            return exp.Coalesce(this=self._once(args[0]), expressions=[self._once(args[1])])
        if op == "unless":
            x = self.value(args[0])
            return case([(among(x, (argument.value for argument in args[1:])), exp.Null())], x)
        if op in ("neg", "abs", "sin", "cos"):
            x = double(self._once(args[0]))
            return exp.Neg(this=x) if op == "neg" else call(op.upper(), x)
        if op in ("+", "-"):
            rest: list[tuple[str, Sql]] = []
            while expr.op in ("+", "-") and expr not in self._known and expr.columns():
                rest.insert(0, (expr.op, self.number(expr.args[1])))
                expr = expr.args[0]
            return arithmetic.total(steps, self.number(expr), rest)
        if op == "round":
            unit = self.number(Expr("^", (constant(10), args[1]))) if args[1:] else None
            return arithmetic.rounded(steps, self.number(args[0]), unit)
        operands = list(map(self.number, args))
        if op in ("min", "max"):
            return arithmetic.extreme(steps, op, operands)
        if op == "^":
            return arithmetic.power(steps, *operands)
        if op in ("*", "/"):
            return (arithmetic.product if op == "*" else arithmetic.quotient)(*operands)
        return arithmetic.guarded_function(op, *operands)


def _as_value(test: Sql) -> Sql:
    return sql("CASE WHEN test THEN 1 WHEN NOT test THEN 0 END", test=test)


def _chained(expr: Expr) -> list[Expr]:
    """The operands of a chain of `and`, or of `or`."""
    return [part for argument in expr.args for part in (_chained(argument) if argument.op == expr.op else [argument])]
