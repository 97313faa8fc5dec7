"""A query as a chain of steps, each of which names values for the later ones.

A value that is used twice is written once, so the text grows in step with the model and never nests deeply.
"""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from functools import reduce

from sqlglot import exp

from riskdsl._export.sql.dialects import Dialect
from riskdsl._export.sql.syntax import Sql, literal

_SOURCE = "source"
# Under every engine's limit on the columns of a query.
_SAFE_WIDTH = 1000
# Parsers take a chain of operators as a tree as deep as it is long, and SQLite and DuckDB stop at 1,000.
_LONGEST_CHAIN = 100


class Steps:
    def __init__(self, dialect: Dialect, table: str, is_plain: bool) -> None:
        self._is_plain = is_plain
        self._dialect = dialect
        self._table = table
        self._values: dict[int, dict[str, Sql]] = defaultdict(dict)
        self._step_of: dict[str, int] = {}
        self._last_use: dict[str, int] = {}

    def source(self, name: str) -> Sql:
        """A column of the table. Only the first step sees it, so it cannot be mixed with named values."""
        return exp.Column(this=self._dialect.identifier(name), table=exp.to_identifier(_SOURCE, quoted=True))

    def named(self, value: Sql, role: str = "value") -> Sql:
        """What stands for the value from here on. It is worked out in the earliest step that can."""
        is_plain_constant = not value.find(exp.Column, exp.Case)
        if is_plain_constant or (isinstance(value, exp.Column) and not value.table):
            return value.copy()
        step = 1 + max((self._step_of[name] for name in _names_in(value)), default=0)
        is_distinct = "_" in role and role not in self._step_of
        name = role if is_distinct else f"{role}_{len(self._step_of) + 1}"
        self._values[step][name] = value.copy()
        self._step_of[name] = step
        self._note_uses(value, step)
        return exp.column(name)

    def added(self, parts: Sequence[Sql], role: str) -> Sql:
        """From left to right, as `predict` adds: another order would round differently."""
        so_far: list[Sql] = []
        for start in range(0, len(parts), _LONGEST_CHAIN):
            run = [*so_far, *parts[start : start + _LONGEST_CHAIN]]
            so_far = [self.named(reduce(lambda a, b: exp.Add(this=a, expression=b), run), role)]
        return so_far[0] if so_far else literal(0)

    def query(self, outputs: Mapping[str, Sql]) -> Sql:
        count = max(self._values, default=1)
        self._dialect.check_steps(count)
        for value in outputs.values():
            self._note_uses(value, count + 1)
        previous = self._dialect.table(self._table).as_(_SOURCE, quoted=True)
        steps, present = [], list[str]()
        for step in range(1, count + 1):
            needed = [name for name in present if self._last_use.get(name, 0) > step]
            # Listing the needed columns in every step would make the text quadratic, and never listing them
            # would pass an engine's limit on columns. So they are listed when half are spent, or near the limit.
            is_mostly_needed = 2 * len(needed) > len(present) or (self._is_plain and step > 1)
            if is_mostly_needed and len(present) + len(self._values[step]) <= _SAFE_WIDTH:
                items: list[Sql] = [exp.Star()]
            else:
                items = list(map(exp.column, needed))
                present = needed
            items += [exp.alias_(value, name, copy=False) for name, value in self._values[step].items()]
            present += self._values[step]
            select = exp.Select(expressions=items or [literal(1).as_("one")]).from_(previous, copy=False)
            previous = exp.table_(f"riskdsl_step_{step}")
            steps.append((previous.name, self._dialect.fenced(select)))
        items = [exp.alias_(value, name, quoted=True) for name, value in outputs.items()]
        query = exp.Select(expressions=items).from_(previous, copy=False)
        for name, select in steps:
            query.with_(name, as_=select, copy=False)
        return query

    def _note_uses(self, value: Sql, step: int) -> None:
        for name in _names_in(value):
            self._last_use[name] = max(step, self._last_use.get(name, 0))


def _names_in(value: Sql) -> set[str]:
    return {column.name for column in value.find_all(exp.Column) if not column.table}
