"""Every possible case, as far as a card can tell cases apart.

A card sees a row only through tests of a few quantities against constants. So it is enough to try
each quantity at every constant, just beside it, and at each level. Quantities that share no column
vary freely of each other, which splits the cases into small independent blocks.
"""

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field

import numpy as np

from riskdsl._diagnostics import mistake
from riskdsl._ir import limits
from riskdsl._ir.expr import COMPARISONS, CONSTANTS, PREPARATIONS, Expr, Scalar, column
from riskdsl._ir.model import Column, Feature, Term
from riskdsl._ir.values import Values
from riskdsl._scoring.evaluate import Rows

_TESTS = (*COMPARISONS, "in", "between", *PREPARATIONS)
_CONNECTIVES = ("and", "or", "not", "true", "missing")


@dataclass(frozen=True)
class Observed:
    """What training saw of a quantity. `levels` is `None` for an amount."""

    levels: tuple[Scalar, ...] | None
    had_missing: bool
    whole: bool


@dataclass(frozen=True, eq=False)
class Block:
    """All mixes of the probes of some quantities: row i is the i-th cell of a grid of `shape`."""

    rows: Rows
    quantities: list[Expr]
    shape: tuple[int, ...]
    columns: set[str]

    def reads(self, expr: Expr) -> bool:
        return expr.reads_any(self.columns)


@dataclass
class _Probes:
    constants: set[Scalar] = field(default_factory=set)
    range: tuple[float, float] | None = None


def quantities(expr: Expr, constants: tuple[Scalar, ...] = ()) -> Iterator[tuple[Expr, tuple[Scalar, ...]]]:
    """The parts of `expr` that vary, each with the constants that it is tested against."""
    varying = [argument for argument in expr.args if argument.op not in CONSTANTS]
    if expr.op in _CONNECTIVES or (expr.op in _TESTS and len(varying) == 1):
        constants += tuple(argument.value for argument in expr.args if argument.op in CONSTANTS)
        for varied in varying:
            yield from quantities(varied, constants)
    elif expr.op not in CONSTANTS:
        yield expr, constants


def observe(exprs: Sequence[Expr], rows: Rows, columns: Mapping[str, Column]) -> dict[Expr, Observed]:
    seen = {}
    flags = {part.args[0].bare for expr in exprs for part in expr.walk() if part.op == "true"}
    flags |= {column(name) for name, read in columns.items() if read.type == "flag"}
    tested = [pair for expr in exprs for pair in quantities(expr)]
    for quantity in dict.fromkeys(part for part, _ in tested):
        values = rows.values(quantity)
        is_flag = quantity in flags or quantity.op in _TESTS
        levels = (0.0, 1.0) if is_flag else tuple(values.distinct()) if values.levels is not None else None
        whole = (values.missing | (values.numbers == np.round(values.numbers))).all()
        if not rows.size and not is_flag:  # without data, any number is possible, and any text
            named = (constant for part, constants in tested if part == quantity for constant in constants)
            levels, whole = None if levels is None else (*sorted(set(map(str, named))), ""), np.False_
        seen[quantity] = Observed(levels, bool(values.missing.any()), bool(whole))
    return seen


def possible_cases(
    terms: Sequence[Term],
    features: Mapping[str, Feature],
    observed: Mapping[Expr, Observed],
    conditions: Sequence[Expr] = (),
    any_input: bool = False,
) -> list[Block]:
    """The blocks of cases. With `any_input`, a number may be any at all, and anything may be missing."""
    probes: dict[Expr, _Probes] = {}
    exprs = [*(term.expr for term in terms), *conditions]
    for expr in exprs:
        for quantity, constants in quantities(expr):
            probes.setdefault(quantity, _Probes()).constants.update(constants)
    levels = {}
    for feature in (features[name] for name in {term.feature for term in terms}):
        for quantity, _ in quantities(feature.expr):
            if quantity == feature.expr.bare and feature.kind in ("categories", "ordered"):
                levels[quantity] = feature.levels
            elif quantity == feature.expr.bare and feature.kind == "number":
                probes[quantity].constants.update((feature.low, feature.high, *feature.specials))
                probes[quantity].range = None if any_input else (feature.low, feature.high)
    specials = {feature.expr.bare: feature.specials for feature in features.values()}
    blocks = []
    for columns in _connected([set(expr.columns()) for expr in exprs]):
        inside = [quantity for quantity in probes if quantity.reads_any(columns)]
        _refuse_entangled(inside)
        axes = [
            _axis(probes[expr], levels.get(expr, observed[expr].levels), specials.get(expr, ()),
                  any_input or observed[expr].had_missing, observed[expr].whole and not any_input)
            for expr in inside
        ]  # fmt: skip
        shape = tuple(len(axis.numbers) for axis in axes)
        if math.prod(shape) > limits.CASES:
            message = f"the features that read {', '.join(sorted(columns))} have too many cases to go through"
            raise mistake("entangled", message, hint="prepare some of them as columns")
        grid = np.indices(shape).reshape(len(shape), -1)
        given = {expr: axis.take(index) for expr, axis, index in zip(inside, axes, grid, strict=True)}
        blocks.append(Block(Rows(grid.shape[1], given), inside, shape, columns))
    return blocks


def _connected(column_sets: list[set[str]]) -> list[set[str]]:
    groups: list[set[str]] = []
    for columns in filter(None, column_sets):
        touching = [group for group in groups if group & columns]
        groups = [group for group in groups if not group & columns] + [columns.union(*touching)]
    return groups


def _refuse_entangled(inside: list[Expr]) -> None:
    reader: dict[str, Expr] = {}
    for quantity in inside:
        for name in quantity.columns():
            if (other := reader.setdefault(name, quantity)) != quantity:
                message = f"`{other}` and `{quantity}` both read `{name}`, so their cases cannot be gone through"
                raise mistake("entangled", message, hint="keep one of the two, or compare the column with constants")


def _axis(
    probes: _Probes, levels: tuple[Scalar, ...] | None, specials: tuple[float, ...], missing: bool, whole: bool
) -> Values:
    """The values to try, in rising order, and last the missing one."""
    last = [np.nan] * missing
    if levels is not None and any(isinstance(level, str) for level in levels):
        return Values(np.array([*range(len(levels)), *last], dtype=np.float64), tuple(map(str, levels)))
    if levels is not None:
        return Values(np.array([*levels, *last], dtype=np.float64))
    marks = np.array([constant for constant in probes.constants if not isinstance(constant, str)] or [0.0])
    below, above = np.nextafter(marks, -np.inf), np.nextafter(marks, np.inf)
    beside = [np.floor(below), np.ceil(above)] if whole else [below, above]
    points = np.unique(np.concatenate([marks, *beside, [marks.min() - 1, marks.max() + 1]]))
    if probes.range:
        points = points[((points >= probes.range[0]) & (points <= probes.range[1])) | np.isin(points, specials)]
    return Values(np.concatenate([points, last]))
