"""A checked model: what the user asked for, before any data is read."""

import math
from collections.abc import Collection
from dataclasses import dataclass, field
from fractions import Fraction
from typing import Any, Literal, TypeVar, cast

from riskdsl._diagnostics import Span
from riskdsl._ir.expr import Expr, Scalar
from riskdsl._ir.model_kind import Kind

FeatureKind = Literal["binary", "categories", "ordered", "thresholds", "bins", "number", "trees", "spline"]
Curve = Literal["valley", "peak", "convex", "concave"]
LinkName = Literal["identity", "logit", "log", "cloglog"]
FamilyName = Literal[
    "gaussian", "binomial", "poisson", "gamma", "tweedie", "ordinal", "cox", "fine_gray", "grouped_time"
]
# Each link's families. The first is its default.
FAMILIES_OF: dict[LinkName, tuple[FamilyName, ...]] = {
    "identity": ("gaussian",),
    "logit": ("binomial", "ordinal"),
    "log": ("poisson", "gamma", "tweedie"),
    "cloglog": ("cox", "fine_gray", "grouped_time"),  # `time` alone asks for these
}
DEFAULT_POINTS = tuple(range(-5, 6))
# In log odds. A bin with a larger effect holds next to no events, or nothing else.
_LARGEST_EFFECT = 8

RATES = ("tpr", "tnr", "fpr", "fnr", "error", "accuracy", "positive_rate", "negative_rate")
COUNTS = ("tp", "fp", "tn", "fn", "positives")
PREDICTIVE_VALUES = ("ppv", "npv")
CALIBRATION = "calibration"  # the mean risk less the observed rate
SYNONYMS = {"sensitivity": "tpr", "specificity": "tnr"}


@dataclass(frozen=True)
class Statement:
    """Where a statement stands, and its text on one line."""

    span: Span
    text: str


@dataclass(frozen=True)
class Name:
    value: str
    span: Span


@dataclass(frozen=True)
class Located:
    expr: Expr
    span: Span | None


@dataclass(frozen=True)
class Form:
    """`name(value, option = value)`, with the options that were stated."""

    name: str
    span: Span
    values: tuple[Scalar, ...] = ()
    options: dict[str, Any] = field(default_factory=dict)


@dataclass(frozen=True)
class FamilyPlan:
    """An outcome family as plain data."""

    name: FamilyName
    options: dict[str, float] = field(default_factory=dict)

    @property
    def gives_risk(self) -> bool:
        """The prediction is the risk of an event, by which a model can say yes or no."""
        return self.link in ("logit", "cloglog")

    @property
    def link(self) -> LinkName:
        return next(link for link, families in FAMILIES_OF.items() if self.name in families)


@dataclass(frozen=True)
class ReadOptions:
    """What a reader cannot tell from a file alone."""

    separator: str | None = None
    decimal: str | None = None
    thousands: str | None = None
    dates: str | None = None
    encoding: str | None = None
    skip: int | None = None
    sheet: str | None = None
    columns: tuple[str, ...] | None = None


@dataclass(frozen=True)
class DeclaredFeature:
    name: Name
    expr: Expr
    kind: Form | None


@dataclass(frozen=True)
class AllFeatures:
    span: Span
    excepted: tuple[Name, ...]
    kind: Form | None


@dataclass(frozen=True)
class Points(Statement):
    """`features` is empty for the general range. Only a published card's one value may have a fraction."""

    values: tuple[int, ...]
    features: tuple[Name, ...]


@dataclass(frozen=True)
class PointsAcross(Statement):
    """The points of each listed bin, level or group, in order."""

    values: tuple[int, ...]
    features: tuple[Name, ...]


@dataclass(frozen=True)
class PointsFrom(Statement):
    """The points of each variable's lowest line. The card is moved there once it is fitted."""

    lowest: int


@dataclass(frozen=True)
class LinePoints(Statement):
    """The points of single lines: for each feature, a condition in which its name stands for its value."""

    values: tuple[int, ...]
    features: tuple[Name, ...]
    conditions: tuple[Expr, ...]


@dataclass(frozen=True)
class BinLimits(Statement):
    """What a kind such as `bins(max = 6, least = 5%)` asks of a card. Binding states it."""

    features: tuple[Name, ...]
    most: int
    least_share: float


@dataclass(frozen=True)
class Intercept(Statement):
    """A range is of whole numbers. A risk score's one value may be any."""

    low: float
    high: float


@dataclass(frozen=True)
class Size(Statement):
    """`features` is empty for the whole card."""

    op: str
    limit: Fraction
    unit: Literal["term", "feature"]
    features: tuple[Name, ...]


@dataclass(frozen=True)
class Use(Statement):
    features: tuple[Name, ...]
    triggers: tuple[Name, ...]


@dataclass(frozen=True)
class Sign(Statement):
    direction: int
    features: tuple[Name, ...]

    def directions_of(self, feature: str) -> tuple[int, ...]:
        return (self.direction,)


@dataclass(frozen=True)
class Monotone(Statement):
    """Binding lists the features of `all`, and puts in `found` the directions of `auto`, whose own is 0.

    Under `shape auto`, a feature may instead be among the `turns`, or be flat, which is to go both ways.
    """

    direction: int
    features: tuple[Name, ...]
    may_turn: bool = False
    found: dict[str, tuple[int, ...]] = field(default_factory=dict, hash=False)
    turns: tuple["Shaped", ...] = ()

    def directions_of(self, feature: str) -> tuple[int, ...]:
        return (self.direction,) if self.direction else self.found.get(feature, ())


@dataclass(frozen=True)
class Shaped(Statement):
    curve: Curve
    features: tuple[Name, ...]

    @property
    def side(self) -> int:
        """1 where the slope goes from falling to rising, and -1 for the reverse."""
        return 1 if self.curve in ("valley", "convex") else -1

    @property
    def bends_throughout(self) -> bool:
        return self.curve in ("convex", "concave")


@dataclass(frozen=True)
class PointsRelation(Statement):
    """The sum of `factors` times each feature's points, compared with `limit`."""

    features: tuple[Name, ...]
    factors: tuple[Fraction, ...]
    op: str
    limit: Fraction


@dataclass(frozen=True)
class RateLimit(Statement):
    """The sum of `factors` times each rate or count, compared with `limit`."""

    factors: dict[str, Fraction]
    op: str
    limit: Fraction
    when: Expr | None
    confidence: float | None = None


@dataclass(frozen=True)
class Fair(Statement):
    measures: tuple[str, ...]
    across: tuple[Expr, ...]
    by_ratio: bool
    limit: Fraction
    when: Expr | None
    confidence: float | None = None


@dataclass(frozen=True)
class RiskLimit(Statement):
    op: str
    limit: Fraction
    when: Expr | None


Constraint = (
    Points | PointsAcross | LinePoints | BinLimits | Intercept | Size | Use | Sign | Monotone | Shaped
    | PointsRelation | RateLimit | Fair | RiskLimit
)  # fmt: skip


@dataclass(frozen=True)
class Goal(Statement):
    factors: dict[str, Fraction]
    offset: Fraction
    maximize: bool


@dataclass(frozen=True)
class Decide(Statement):
    """Yes from this risk or displayed score on, or past it if `strict`; else for the `top` share, or by the fit."""

    risk: Fraction | None = None
    strict: bool = False
    top: Fraction | None = None
    score: float | None = None
    is_implied: bool = False  # by the statement at its span
    at_event_rate: bool = False  # binding makes that `top`

    @property
    def is_free(self) -> bool:
        """Whether the training rows settle the cut."""
        return self.risk is None and self.score is None


@dataclass(frozen=True)
class StatedReference(Statement):
    """`expr` holds the reference's risks. Without it, a GAM is fitted for them."""

    expr: Expr | None


@dataclass(frozen=True)
class Risks(Statement):
    by_score: dict[int, float]


@dataclass(frozen=True)
class Baseline(Statement):
    risks: tuple[float, ...]  # at a score of 0, by each horizon


@dataclass(frozen=True)
class Impute(Statement):
    copies: int


@dataclass(frozen=True)
class Horizons(Statement):
    times: tuple[float, ...]


@dataclass(frozen=True)
class Bands(Statement):
    """By rising risk. Each band but the first starts where a decision would."""

    names: tuple[str, ...]
    starts: tuple[Decide, ...]


@dataclass(frozen=True)
class Scaling:
    """A scorecard's: `score` stands for these odds against the event, which `doubling` more points double.

    Inside riskdsl a score always rises with the risk. The displayed one is the base points less that.
    """

    score: float
    odds: float
    doubling: float

    @property
    def factor(self) -> float:
        return self.doubling / math.log(2)

    @property
    def even_odds(self) -> float:
        """The displayed score at a risk of 50%, which is the intercept plus the base points."""
        return self.score - self.factor * math.log(self.odds)

    @property
    def points(self) -> tuple[int, ...]:
        reach = math.ceil(_LARGEST_EFFECT * self.factor)
        return tuple(range(-reach, reach + 1))


@dataclass(frozen=True)
class Pair(Statement):
    features: tuple[Name, Name]
    kind: Form | None


@dataclass(frozen=True)
class PairSearch(Statement):
    count: int
    greedy: bool


@dataclass(frozen=True)
class Repair(Statement):
    feature: Name
    action: Form


_Stated = TypeVar("_Stated", Points, PointsAcross, Shaped)


@dataclass
class Spec:
    source: str
    overrides: dict[str, str]
    kind: Kind = Kind.RISK_SCORE
    name: str = ""
    header: Span | None = None
    data: Name | None = None
    read_options: ReadOptions = field(default_factory=ReadOptions)
    rows: Located | None = None
    outcome: Located | None = None
    grades: Form | None = None
    weight: Located | None = None
    cluster: Located | None = None
    time: Located | None = None
    competing: Located | None = None
    nothing_competes: Statement | None = None
    horizons: Horizons | None = None
    exposure: Located | None = None
    missing: list[tuple[tuple[Scalar, ...], tuple[Name, ...]]] = field(default_factory=list)
    fills: dict[Name, Expr | None] = field(default_factory=dict)  # None is the median
    impute: Impute | None = None
    specials: dict[Name, tuple[float, ...]] = field(default_factory=dict)
    general_specials: tuple[float, ...] = ()  # `for all`
    labels: dict[Name, str] = field(default_factory=dict)
    value_labels: dict[tuple[Name, Scalar], str] = field(default_factory=dict)
    line_labels: dict[tuple[Name, Expr], str] = field(default_factory=dict)
    outcome_label: Name | None = None
    features: list[DeclaredFeature] = field(default_factory=list)
    all_features: AllFeatures | None = None
    constraints: list[Constraint] = field(default_factory=list)
    points_from: PointsFrom | None = None
    penalty: float = 0.0
    reference: StatedReference | None = None
    scale: float | None = 1.0  # None is `scale auto`
    shrink: Statement | None = None
    scaling: Scaling | None = None
    risks: Risks | None = None
    baseline: Baseline | None = None
    bands: Bands | None = None
    goal: Goal | None = None
    decide: Decide | None = None
    solve: Form | None = None
    seed: int = 0
    chosen_on: list[Name] = field(default_factory=list)
    link: Form | None = None
    family: Form | None = None
    learner: Form | None = None
    pairs: list[Pair] = field(default_factory=list)
    pair_search: PairSearch | None = None
    repairs: list[Repair] = field(default_factory=list)
    # Left for binding, which knows the columns.
    definitions: dict[Name, Expr] = field(default_factory=dict)
    column_uses: list[Name] = field(default_factory=list)
    feature_uses: list[Name] = field(default_factory=list)

    @property
    def predicted(self) -> Located:
        """For what runs only on a model that has an outcome."""
        assert self.outcome
        return self.outcome

    @property
    def outcome_name(self) -> str:
        if self.outcome_label:
            return self.outcome_label.value
        return str(self.outcome.expr) if self.outcome else "the event"

    def needs_no_feature(self, use: Name) -> bool:
        """A label may also name a column that a feature reads, the model, or the unit of its `time`."""
        is_own = use.value == "model" or (use.value == "time" and self.time is not None)
        return use in self.labels and (is_own or self.is_read_by_a_feature(use.value))

    def was_chosen_on(self, sha256: str) -> Name | None:
        return next((name for name in self.chosen_on if sha256.startswith(name.value)), None)

    def label_of(self, name: str) -> str | None:
        return next((text for key, text in self.labels.items() if key.value == name), None)

    def own_label(self, word: Literal["model", "time"], features: Collection[str]) -> str | None:
        """The model's title or its unit of time, unless a feature or a column that one reads has that name."""
        return None if word in features or self.is_read_by_a_feature(word) else self.label_of(word)

    def is_read_by_a_feature(self, column: str) -> bool:
        return any(column in feature.expr.columns() for feature in self.features)

    @property
    def kept_from_all(self) -> list[str]:
        """The names that `features all` does not offer."""
        excepted = self.all_features.excepted if self.all_features else ()
        taken = [name.value for name in (*excepted, *(feature.name for feature in self.features))]
        taken += [name for located in self.observations for name in located.expr.columns()]
        if self.reference and self.reference.expr and len(risks := self.reference.expr.columns()) == 1:
            taken += risks  # a formula in several columns is a model of them, and they stay features
        return taken

    @property
    def rate_limits(self) -> list[RateLimit | Fair]:
        """The statements that judge the decision."""
        stated = (statement for statement in self.constraints if isinstance(statement, RateLimit | Fair))
        return [
            statement
            for statement in stated
            if isinstance(statement, RateLimit) or statement.measures != (CALIBRATION,)
        ]

    @property
    def moves_intercept(self) -> bool:
        """Whether the intercept may leave its best value to meet a limit on a rate."""
        return self.kind.only_decides or any(isinstance(statement, Intercept) for statement in self.constraints)

    @property
    def promises(self) -> list[RateLimit | Fair]:
        """The statements that must hold in the population."""
        return [
            statement
            for statement in self.constraints
            if isinstance(statement, RateLimit | Fair) and statement.confidence
        ]

    @property
    def fixed_intercept(self) -> float | None:
        stated = (statement for statement in self.constraints if isinstance(statement, Intercept))
        return next((statement.low for statement in stated if statement.low == statement.high), None)

    @property
    def with_fractions(self) -> list[Points | PointsAcross]:
        """The statements that give a published equation's coefficients."""
        stated = (part for part in self.constraints if isinstance(part, Points | PointsAcross))
        return [part for part in stated if any(points % 1 for points in part.values)]

    @property
    def is_published(self) -> bool:
        """Whether it states what no fit could give, so that any data only judge it."""
        return bool(self.risks or self.baseline or self.with_fractions)

    @property
    def intercept_shift(self) -> float:
        """What the intercept has beyond a whole number, at a fixed scale."""
        return float(self.scaling.even_odds if self.scaling else self.fixed_intercept or 0) % 1

    @property
    def default_points(self) -> tuple[int, ...]:
        return self.scaling.points if self.scaling else DEFAULT_POINTS

    def stated(self, kind: type[_Stated], feature: str) -> list[_Stated]:
        """The statements of this kind that name the feature."""
        found = (statement for statement in self.constraints if isinstance(statement, kind))
        return [statement for statement in found if any(name.value == feature for name in statement.features)]

    def takes_its_shape_from_rows(self, feature: str) -> bool:
        """Whether `shape auto` names it, or is for `all` and nothing else gives it a direction."""
        directed = [part for part in self.constraints if isinstance(part, Sign | Monotone | Shaped)]
        naming = [part for part in directed if feature in [name.value for name in part.features]]
        ruling = naming or [part for part in directed if not part.features]
        return any(isinstance(part, Monotone) and part.may_turn for part in ruling)

    @property
    def stated_family(self) -> FamilyPlan | None:
        """`None` leaves a GAM's family to its outcome."""
        if self.time:
            return FamilyPlan("fine_gray" if self.competing else "cox")
        if self.grades:
            return FamilyPlan("ordinal")
        if self.kind.is_card:
            return FamilyPlan("binomial")
        if self.family:
            return FamilyPlan(cast(FamilyName, self.family.name), self.family.options)
        if self.link:
            return FamilyPlan(FAMILIES_OF[cast(LinkName, self.link.name)][0])
        return FamilyPlan("poisson") if self.exposure else None

    @property
    def observations(self) -> list[Located]:
        """What is read of a row beside its features."""
        return list(filter(None, (self.outcome, self.weight, self.time, self.competing, self.exposure, self.cluster)))
