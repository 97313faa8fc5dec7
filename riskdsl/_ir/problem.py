"""The optimisation problem behind a card, in terms that every solver shares.

Statements expand to a few primitives. A solver knows only these, never the statements.
"""

import math
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass, field, replace
from fractions import Fraction
from functools import cached_property
from typing import Any, Literal, TypeVar

import numpy as np

from riskdsl._ir.arrays import Array, Floats, Ints, Mask
from riskdsl._ir.model import Term
from riskdsl._ir.outcomes import Outcomes
from riskdsl._ir.spec import FamilyPlan, Statement

# With `scale auto`, the slope is 1 / scale.
SLOPE_RANGE = (1e-9, 10.0)
# Beyond this many terms, the sets of them are too many to go through.
SMALL_CARD = 12
# With `scale auto`, how far in log odds a score is kept from a risk that a statement names.
LOGIT_CLEARANCE = 1e-7
_MOST_DECIMALS = 4
# Beyond this, a risk is 0 or 1 to the last digit, so that no intercept changes a group's calibration any more.
_CERTAIN_LOGIT = 40.0
ONLY_A_RELAXATION = (
    "This is only a relaxation of the model: its optimum is a bound, and its solution may break a statement."
)
Nonlinear = Literal["ppv", "npv", "calibration"]


@dataclass(frozen=True)
class Block:
    """A feature's terms: first those of its values, in their order, then its codes and `is missing`."""

    feature: str
    terms: range


@dataclass(frozen=True)
class Domain:
    """The points that some terms may have, and those they may have were the statement not there."""

    origin: Statement
    terms: tuple[int, ...]
    values: tuple[int, ...]
    otherwise: tuple[int, ...]


@dataclass(frozen=True)
class InterceptRange:
    origin: Statement
    low: int
    high: int


@dataclass(frozen=True)
class LinearRow:
    """A sum over points, terms' used-flags and features' used-flags is at most `limit`.

    A row without an origin is part of what a kind of feature means, and holds under any statements.
    """

    origin: Statement | None
    limit: float
    points: dict[int, float] = field(default_factory=dict)
    used: dict[int, float] = field(default_factory=dict)
    features: dict[int, float] = field(default_factory=dict)


@dataclass(frozen=True, kw_only=True)
class SizeLimit(LinearRow):
    """At most `limit` terms, or features, among some blocks. It is also the row that says so."""

    unit: Literal["term", "feature"]
    blocks: frozenset[int]


@dataclass(frozen=True)
class Turn:
    """No step is above 0 before one that is below 0. A step is a sum over points, with whole factors."""

    origin: Statement
    steps: tuple[dict[int, float], ...]

    def holds(self, points: Floats) -> bool:
        steps = np.array([sum(factor * points[term] for term, factor in step.items()) for step in self.steps])
        return not (np.maximum.accumulate(steps > 0) & (steps < 0)).any()


@dataclass(frozen=True)
class YesBound:
    """The sum over subgroups of a factor times the weight that is predicted positive is at most `limit`."""

    origin: Statement
    factors: tuple[Fraction, ...]
    limit: Fraction
    strict: bool = False


class TopShare(YesBound):
    """At least a share of the weight is predicted positive, and only the highest cut that gives that counts."""


@dataclass(frozen=True, eq=False)
class GroupLimit:
    """No two groups of subgroups differ by more than `limit`, or have a ratio below it, in a nonlinear measure."""

    origin: Statement
    measure: Nonlinear
    members: tuple[Mask, ...]
    by_ratio: bool
    limit: float


@dataclass(frozen=True, eq=False)
class ScoreBound:
    """side * (score + intercept - scale * logit) >= margin, for every case.

    A case takes one row of term values from each block. `subgroups` marks the training rows that are cases.
    """

    origin: Statement
    blocks: tuple[Floats, ...]
    side: int
    logit: float
    margin: float
    subgroups: Mask


CardPart = Literal["points", "used", "features"]


class ToolConstraint(Statement):
    """What a tool added to the Pyomo model. Its text is its name there, and it stands on line 0."""


@dataclass(frozen=True, eq=False)
class ToolRow:
    """A tool's constraint that is none of the above: `low <= body <= high`, in Pyomo's algebra.

    Its variables belong to no model. Each stands for a part of the card, by term or block, or is the tool's `own`.
    """

    origin: Statement
    low: float | None
    body: Any
    high: float | None
    stand_ins: tuple[tuple[Any, CardPart, int], ...]
    own: tuple[Any, ...]

    @property
    def reads_points(self) -> bool:
        return any(part == "points" for _, part, _ in self.stand_ins)


Primitive = Domain | InterceptRange | LinearRow | Turn | YesBound | GroupLimit | ScoreBound | ToolRow
_P = TypeVar("_P", bound=Primitive)


@dataclass(frozen=True)
class Card:
    """A solver's answer. A score of `cut` or more says yes."""

    points: tuple[int, ...]
    intercept: float
    scale: float
    cut: float
    objective: float

    @property
    def coefficients(self) -> Floats:
        """In log odds: the terms', and then the intercept's."""
        return np.array([*self.points, self.intercept], dtype=np.float64) / self.scale


@dataclass(frozen=True, eq=False)
class Problem:
    """Identical rows are merged. A subgroup is a set of rows that no statement tells apart.

    A yes/no term's values are `flags[term]`; any other's are `amounts[slot[term]]`. Unless the cut is
    free, a row is predicted positive when score + intercept >= scale * decision_logit + decision_margin.
    At a fixed scale, the intercept is a whole number plus `intercept_shift`.
    """

    family: FamilyPlan | None  # whose loss is minimised; a rule has none
    outcomes: Outcomes
    terms: tuple[Term, ...]
    blocks: tuple[Block, ...]
    default_domains: tuple[tuple[int, ...], ...]
    flags: Array
    amounts: Floats
    slot: Ints
    subgroup: Ints
    positive: Mask
    primitives: tuple[Primitive, ...]
    yes_cost: Floats
    base_cost: float
    penalty: float
    scale: float | None
    intercept_shift: float
    free_cut: bool
    stated_cut: float | None  # the only free cut that is allowed
    moves_intercept: bool  # else a risk score has the best one for its points that its limits on the risk leave
    decision_logit: float
    decision_margin: float
    is_scorecard: bool  # its points rise with the risk here too, and are displayed with the opposite sign

    @property
    def is_rule(self) -> bool:
        return self.family is None

    @property
    def has_intercept(self) -> bool:
        """Whether the card's own intercept sets its risks. Other losses fit a baseline beside the points."""
        return self.family is None or self.family.name == "binomial"

    @property
    def limits_predictions(self) -> bool:
        """Whether a statement limits what the card says, and not only its points."""
        return any(isinstance(primitive, YesBound | GroupLimit | ScoreBound) for primitive in self.primitives)

    @property
    def tool_degree(self) -> float:
        """The highest of a tool's rows, as polynomials."""
        degrees = [row.body.polynomial_degree() for row in self.each(ToolRow)]
        return math.inf if None in degrees else float(max(degrees, default=0))

    @property
    def top_share(self) -> float | None:
        """It is the first of the bounds on predicted positives, if there is one."""
        return next((-float(share.limit) for share in self.each(TopShare)), None)

    @property
    def weight(self) -> Floats:
        return self.outcomes.weight

    def each(self, kind: type[_P]) -> list[_P]:
        return [primitive for primitive in self.primitives if isinstance(primitive, kind)]

    def values(self, terms: Iterable[int]) -> Floats:
        """These terms' values, a term a row."""
        rows = [self.flags[term] if self.slot[term] < 0 else self.amounts[self.slot[term]] for term in terms]
        return np.array(rows, dtype=np.float64).reshape(len(rows), len(self.weight))

    @cached_property
    def feature_of(self) -> Ints:
        """Each term's block."""
        return np.repeat(np.arange(len(self.blocks), dtype=np.int64), [len(block.terms) for block in self.blocks])

    @property
    def statements(self) -> list[Statement]:
        return list(
            {id(primitive.origin): primitive.origin for primitive in self.primitives if primitive.origin}.values()
        )

    @cached_property
    def subgroup_weight(self) -> Floats:
        return np.bincount(self.subgroup, self.weight, len(self.positive)).astype(np.float64)

    @cached_property
    def least_cost(self) -> float:
        """A rule's loss if every row got its cheaper answer."""
        return self.base_cost + float(np.minimum(self.yes_cost, 0) @ self.subgroup_weight)

    @property
    def whole_scores(self) -> bool:
        return bool((self.amounts == np.round(self.amounts)).all())

    @cached_property
    def domains(self) -> list[tuple[int, ...]]:
        """Each term's points, less those that a row about it alone rules out. One may be empty."""
        domains = list(self.default_domains)
        for domain in self.each(Domain):
            for index in domain.terms:
                domains[index] = domain.values
        for row in self.each(LinearRow):
            if (term := _only_term(row)) is not None:
                slope, step = row.points.get(term, 0.0), row.used.get(term, 0.0)
                domains[term] = tuple(v for v in domains[term] if slope * v + step * (v != 0) <= row.limit + 1e-9)
        return domains

    def allows(self, points: Iterable[float]) -> bool:
        """Whether each is in its term's domain."""
        return all(value in domain for value, domain in zip(points, self.domains, strict=True))

    @property
    def joint_rows(self) -> list[LinearRow]:
        """The rows that `domains` does not already hold."""
        return [row for row in self.each(LinearRow) if _only_term(row) is None]

    @cached_property
    def most_terms(self) -> int:
        """The largest card that the limits on size allow, or more. It is negative if they allow none."""
        room = np.array([len(block.terms) for block in self.blocks])
        limits = [(size.unit, sorted(size.blocks), math.floor(size.limit)) for size in self.each(SizeLimit)]
        for unit, blocks, most in limits:
            if unit == "term":
                room[blocks] = np.minimum(room[blocks], most)
        sizes = [int(room.sum())]
        for unit, blocks, most in limits:
            inside = most if unit == "term" else np.sort(room[blocks])[::-1][: max(most, 0)].sum()
            sizes.append(int(room.sum() - room[blocks].sum() + inside))
        return min(sizes)

    @property
    def has_many_lines(self) -> bool:
        """It is a scorecard or is limited by its variables, so that many cards are all but as good as the best."""
        is_by_variables = any(limit.unit == "feature" for limit in self.each(SizeLimit))
        is_long = (is_by_variables or self.is_scorecard) and self.most_terms > SMALL_CARD and not self.is_rule
        return is_long or (self.is_scorecard and bool(self.each(YesBound)))  # no bound feels a rate, on so fine a scale

    def intercept_range(self) -> tuple[float, float]:
        """Finite ends of its whole part: past them every decision is alike and the loss only grows."""
        if not self.has_intercept:
            return 0.0, 0.0
        reach = np.array([max(map(abs, domain), default=0) for domain in self.domains], dtype=np.float64)
        largest = np.ones(len(self.terms))
        largest[self.slot >= 0] = np.abs(self.amounts).max(axis=1, initial=1)
        rate = self.outcomes.mean(self.outcomes.aim)
        logits = [math.log(rate / (1 - rate)), self.decision_logit]
        logits += [bound.logit for bound in self.each(ScoreBound)]
        logits += [_CERTAIN_LOGIT for limit in self.each(GroupLimit) if limit.measure == "calibration"]
        score = np.sort(reach * largest)[::-1][: self.most_terms].sum()
        end = float(math.ceil(score + (self.scale or 1) * max(map(abs, logits))) + 2)
        if not (stated := self.each(InterceptRange)):
            return -end, end
        low, high = max(ends.low for ends in stated), min(ends.high for ends in stated)
        return (low, high) if low > high else (min(max(low, -end), high), max(min(high, end), low))

    def whole_intercept(self, card: Card) -> int:
        return round(card.intercept - self.intercept_shift)

    @cached_property
    def weight_step(self) -> Fraction | None:
        """The step that all weights are multiples of, if they have few decimals."""
        return decimal_step(self.weight)

    def whole_row(self, bound: YesBound) -> tuple[Floats, float] | None:
        """The bound scaled so that its left side is a whole number, and so that it is not strict."""
        if self.weight_step is None:
            return None
        step = common_step(bound.factors) * self.weight_step
        limit = math.ceil(bound.limit / step) - 1 if bound.strict else math.floor(bound.limit / step)
        return np.array([float(factor / step) for factor in bound.factors]), float(limit)

    def unit_row(self, bound: YesBound) -> tuple[Floats, float]:
        """The bound scaled so that its left side spans about 1, with a limit that rounding cannot cross."""
        whole = self.whole_row(bound)
        if whole and (span := float(np.abs(whole[0]) @ self.subgroup_weight) or 1.0) < 1e13:
            return whole[0] / span, (whole[1] + 0.25) / span
        factors = np.array([float(factor) for factor in bound.factors])
        span = float(np.abs(factors) @ self.subgroup_weight) or 1.0
        return factors / span, float(bound.limit) / span + (-1e-10 if bound.strict else 1e-13)

    def value_of(self, part: CardPart, index: int, points: Sequence[float]) -> int:
        """What a card with these points gives to a variable of the Pyomo model."""
        if part == "points":
            return round(points[index])
        return int(any(points[term] for term in (self.blocks[index].terms if part == "features" else [index])))

    def adding(self, primitives: Iterable[Primitive]) -> "Problem":
        return replace(self, primitives=(*self.primitives, *primitives))

    def within(self, allowed: Collection[int], forced: Iterable[int]) -> "Problem":
        """The problem among the cards on these terms. The others lose their values, so that more rows are alike."""
        is_allowed = np.isin(np.arange(len(self.terms)), list(allowed))
        rows = [LinearRow(None, 0, used={term: 1.0}) for term in np.flatnonzero(~is_allowed).tolist()]
        rows += [LinearRow(None, -1, used={term: -1.0}) for term in forced]
        flags, amounts = self.flags * is_allowed[:, None], self.amounts * is_allowed[self.slot >= 0, None]
        return replace(self.adding(rows), flags=flags, amounts=amounts)

    def keeping(self, statements: Collection[Statement]) -> "Problem":
        """The problem under these statements alone."""
        primitives: list[Primitive] = []
        for primitive in self.primitives:
            if primitive.origin is None or any(primitive.origin is statement for statement in statements):
                primitives.append(primitive)
            elif isinstance(primitive, Domain):
                primitives.append(replace(primitive, values=primitive.otherwise))
        return replace(self, primitives=tuple(primitives))


def _only_term(row: LinearRow) -> int | None:
    terms = {*row.points, *row.used}
    return terms.pop() if len(terms) == 1 and not row.features else None


def common_step(numbers: Iterable[Fraction]) -> Fraction:
    """The largest fraction that all the numbers are whole multiples of."""
    given = [number for number in numbers if number] or [Fraction(1)]
    return Fraction(
        math.gcd(*(number.numerator for number in given)), math.lcm(*(number.denominator for number in given))
    )


def decimal_step(values: Floats) -> Fraction | None:
    for decimals in range(_MOST_DECIMALS + 1):
        scaled = values * 10**decimals
        if np.allclose(scaled, np.round(scaled), rtol=1e-13, atol=0):
            return Fraction(1, 10**decimals)
    return None
