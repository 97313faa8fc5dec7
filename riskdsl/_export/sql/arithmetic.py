"""Arithmetic that gives NULL where `predict` gives a missing value.

Engines differ on `log(0)`, `x / 0` and overflow: some give infinity, some stop, and PostgreSQL stops at an
underflow too. So each result is tested before it is worked out. The tests scale by powers of two, which is exact,
and cannot overflow themselves. Operands are doubles, and are written more than once, so they must be short.
"""

from collections.abc import Sequence

from sqlglot import exp

from riskdsl._export.sql.steps import Steps
from riskdsl._export.sql.syntax import Sql, case, sql

# A result is infinite from 2^1024 on, and zero up to 2^-1075. These are the logarithms of the last ones between.
_LARGEST_LOG = 709.782712893384
_SMALLEST_LOG = -745.1332191019411
# Each partial sum has its own test, so a long sum is taken in runs. A power of two, to divide by exactly.
_RUN = 16

_ONE_OPERAND = {
    "log": "CASE WHEN x > 0 THEN LN(x) END",
    "sqrt": "CASE WHEN x >= 0 THEN SQRT(x) END",
    "exp": "CASE WHEN x < smallest THEN 0 WHEN x <= largest THEN EXP(x) END",
}


def guarded_function(name: str, x: Sql) -> Sql:
    return sql(_ONE_OPERAND[name], x=x, smallest=_SMALLEST_LOG, largest=_LARGEST_LOG)


def _at_least(x: Sql, size: float) -> Sql:
    return sql("CASE WHEN ABS(x) < size THEN size ELSE ABS(x) END", x=x, size=size)


def _at_most(x: Sql, size: float) -> Sql:
    return sql("CASE WHEN ABS(x) > size THEN size ELSE ABS(x) END", x=x, size=size)


def total(steps: Steps, first: Sql, rest: Sequence[tuple[str, Sql]]) -> Sql:
    """`first` with each of the rest added or subtracted, from left to right."""
    result = first
    for start in range(0, len(rest), _RUN - 1):
        run = rest[start : start + _RUN - 1]
        result = steps.named(result)
        # An operand under 1 cannot tip a sum over, and dividing it might underflow.
        parts = [
            sql("CASE WHEN ABS(x) < 1 THEN 0 ELSE x / run END", x=x, run=_RUN) for x in (result, *(x for _, x in run))
        ]
        scaled, *scaled_rest = [steps.named(part, "scaled") for part in parts] if len(run) > 1 else parts
        fits = []
        for (sign, x), scaled_x in zip(run, scaled_rest, strict=True):
            operator = exp.Add if sign == "+" else exp.Sub
            result = operator(this=result, expression=x.copy())
            scaled = operator(this=scaled, expression=scaled_x)
            fits.append(sql("ABS(scaled) < bound", scaled=scaled, bound=2**1024 / _RUN))
        result = case([(exp.and_(*fits, wrap=False), result)])
    return result


def product(a: Sql, b: Sql) -> Sql:
    return sql(
        "CASE WHEN (large_a * down) * (large_b * down) >= 1 THEN NULL "
        "WHEN small_a * up <= least / NULLIF(small_b, 0) THEN 0 ELSE a * b END",
        a=a, large_a=_at_least(a, 1), small_a=_at_most(a, 1),
        b=b, large_b=_at_least(b, 1), small_b=_at_most(b, 1),
        down=2.0**-512, up=2.0**1000, least=2.0**-75,
    )  # fmt: skip


def quotient(a: Sql, b: Sql) -> Sql:
    return sql(
        "CASE WHEN large_a * down >= small_b * up THEN NULL "
        "WHEN small_a * up <= large_b * least THEN 0 ELSE a / NULLIF(b, 0) END",
        a=a, large_a=_at_least(a, 2.0**-100), small_a=_at_most(a, 1),
        b=b, large_b=_at_least(b, 1), small_b=_at_most(b, 1),
        down=2.0**-24, up=2.0**1000, least=2.0**-75,
    )  # fmt: skip


def power(steps: Steps, x: Sql, y: Sql) -> Sql:
    """The result's logarithm tells the clear cases, and its square root those at the edge of overflow."""
    moderate_y = sql("SIGN(y) * size", y=y, size=_at_most(_at_least(y, 1e-100), 1e100))
    logarithm = steps.named(sql("y * LN(NULLIF(ABS(x), 0))", x=x, y=moderate_y), "logarithm")
    return sql(
        "CASE WHEN (x < 0 AND y <> FLOOR(y)) OR (x = 0 AND y < 0) OR logarithm > 710 THEN NULL "
        "WHEN logarithm <= smallest THEN 0 WHEN logarithm IS NULL OR logarithm < 709 THEN POWER(x, y) "
        "WHEN POWER(ABS(x), y / 2) < root THEN POWER(x, y) END",
        x=x, y=y, logarithm=logarithm, smallest=_SMALLEST_LOG, root=2.0**512,
    )  # fmt: skip


def rounded(steps: Steps, x: Sql, unit: Sql | None) -> Sql:
    """Halves go away from zero. `unit` is 10 to the number of decimals."""
    scaled = x if unit is None else steps.named(product(x, unit))
    whole = sql("SIGN(x) * FLOOR(ABS(x) + half)", x=scaled, half=0.5)
    return whole if unit is None else quotient(steps.named(whole), unit)


def extreme(steps: Steps, name: str, operands: Sequence[Sql]) -> Sql:
    """`min` or `max`, by halves. LEAST and GREATEST would skip a NULL in some engines, and others lack them."""
    if len(operands) == 1:
        return operands[0]
    middle = len(operands) // 2
    a, b = (steps.named(extreme(steps, name, half)) for half in (operands[:middle], operands[middle:]))
    if name == "min":
        return sql("CASE WHEN a <= b THEN a WHEN a > b THEN b END", a=a, b=b)
    return sql("CASE WHEN a >= b THEN a WHEN a < b THEN b END", a=a, b=b)
