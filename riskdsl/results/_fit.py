"""A fitted model, and what it was lowered to."""

from collections.abc import Sequence
from typing import Literal, NotRequired, TypedDict

# An undefined metric is `None`.
Metrics = dict[str, float | None]
Export = Literal["sql", "python", "markdown", "scorecard", "form", "risk", "tariff", "pmml"]


class DataOptions(TypedDict, total=False):
    """The options of the `data` statement, as keywords."""

    separator: str | None
    decimal: str | None
    thousands: str | None
    dates: str | None
    encoding: str | None
    skip: int | None
    sheet: str | None
    columns: Sequence[str] | None


class TermResult(TypedDict):
    """A row of a card."""

    name: str
    feature: str
    points: float  # a whole number, but in a published equation


class ShapeResult(TypedDict):
    """A GAM's function of one feature or two. Its importance is its mean absolute effect."""

    name: str
    features: list[str]
    importance: float


class BinRow(TypedDict):
    """One bin of a feature, or one cell of a pair, whose other feature's bin is in the `second_` keys.

    `closed` says which bounds are inside the bin. A card has `points`. A GAM has an `effect`, with a `band` of
    two standard errors each way.
    """

    feature: str
    label: str
    low: float | None
    high: float | None
    closed: Literal["low", "high", "both", "neither"] | None
    level: float | str | None
    points: float | None
    effect: float | None
    band: float | None
    levels: NotRequired[list[float | str]]  # where several are pooled
    second_low: NotRequired[float | None]
    second_high: NotRequired[float | None]
    second_level: NotRequired[float | str | None]


class GroupValue(TypedDict):
    name: str
    measure: str
    value: float | None
    size: float


class ConstraintResult(TypedDict):
    line: int
    text: str
    holds: bool
    value: float | None
    shown: str
    groups: list[GroupValue]
    on_rows: bool
    certified: float | None  # under `with confidence`, the limit that the tested rows support
    interval: NotRequired[list[float] | None]


class _Repair(TypedDict):
    line: int
    text: str
    loss_before: float
    loss_after: float


class _TermOrShape(TypedDict):
    """The keys of a `TermResult`, or those of a `ShapeResult`."""

    name: str
    feature: NotRequired[str]
    points: NotRequired[float]
    features: NotRequired[list[str]]
    importance: NotRequired[float]


class _Horizon(TypedDict):
    time: float
    column: str
    intercept: float


class _Grade(TypedDict):
    grade: str
    column: str
    intercept: float


class OutcomeKeys(TypedDict, total=False):
    horizons: list[_Horizon]
    competing: str
    grades: list[_Grade]


class FitResult(OutcomeKeys):
    kind: str
    name: str
    status: str
    solver: str
    seconds: float | None
    loss: float | None
    objective: float | None
    bound: float | None
    gap: float | None
    errors: float | None
    intercept: float | None  # a table of `risks` has neither
    scale: float | None
    terms: list[_TermOrShape]
    constraints: list[ConstraintResult]
    metrics: Metrics
    cut: NotRequired[float]
    base_points: NotRequired[int]
    neutral: NotRequired[dict[str, float]]  # by feature, the points of its neutral line
    risks: NotRequired[list[dict[str, float]]]
    tested_rows: NotRequired[int]
    rival_choices: NotRequired[int]  # of variables, which an unfinished proof has not ruled out
    shrinkage: NotRequired[float]
    reference: NotRequired[str]  # `auto`, or the expression whose risks `objective`, `bound` and `gap` speak of
    recalibrated_from: NotRequired[dict[str, str | int | bool]]
    link: NotRequired[str | None]
    family: NotRequired[str]
    repairs: NotRequired[list[_Repair]]
    alternatives: NotRequired[list["FitResult"]]
    distance: NotRequired[float]


class _Candidate(TypedDict):
    name: str
    feature: str


class _StatementRows(TypedDict):
    line: int
    text: str
    rows: int


class Lowering(TypedDict):
    """What `riskdsl compile` says of a card."""

    kind: str
    name: str
    rows: int
    distinct_rows: int
    terms: list[_Candidate]
    form: str
    relaxation: bool
    variables: int
    integer_variables: int
    constraints: int
    statements: list[_StatementRows]
    objective_unit: float
    solver: str
    solver_reason: str


class SolverInfo(TypedDict):
    name: str
    installed: bool
    takes: str
    install: str
