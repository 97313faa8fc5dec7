"""The types of the dicts that riskdsl gives. Each is what the command of that name prints with `--json`."""

from typing import Literal, NotRequired, TypedDict

__all__ = [
    "Against", "BandRate", "BinRow", "CalibrationBin", "ConstraintResult", "CrossValidation", "Drift", "Evaluation",
    "ExplainedTerm", "Explanation", "FeatureDrift", "FitResult", "GroupMetrics", "GroupValue", "Lowering", "Metrics",
    "ShapeResult", "SolverInfo", "StudiedFit", "Sweep", "TermResult", "Validation",
]  # fmt: skip

# An undefined metric is `None`.
Metrics = dict[str, float | None]
_Intervals = dict[str, list[float] | None]


class TermResult(TypedDict):
    """A row of a card."""

    name: str
    feature: str
    points: int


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
    points: int | None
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
    points: NotRequired[int]
    features: NotRequired[list[str]]
    importance: NotRequired[float]


class _Horizon(TypedDict):
    time: float
    column: str
    intercept: float


class FitResult(TypedDict):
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
    neutral: NotRequired[dict[str, int]]  # by feature, the points of what was too rare to estimate
    horizons: NotRequired[list[_Horizon]]
    risks: NotRequired[list[dict[str, float]]]
    tested_rows: NotRequired[int]
    shrinkage: NotRequired[float]
    reference: NotRequired[str]  # `auto`, or the expression whose risks `objective`, `bound` and `gap` speak of
    recalibrated_from: NotRequired[dict[str, str | int | bool]]
    link: NotRequired[str | None]
    family: NotRequired[str]
    repairs: NotRequired[list[_Repair]]
    alternatives: NotRequired[list["FitResult"]]
    distance: NotRequired[float]


class CalibrationBin(TypedDict):
    score: float
    weight: float
    predicted: float | None
    observed: float | None  # under `time`, Kaplan-Meier's, or none if the follow-up is too short
    actual: NotRequired[float]  # totals, under `link log`
    expected: NotRequired[float]


class BandRate(TypedDict):
    """An empty band has no rates."""

    band: str
    count: float
    predicted: float | None
    observed: float | None


class _AtHorizon(TypedDict):
    """A group has no `calibration` or `net_benefit`."""

    time: float
    metrics: Metrics
    intervals: _Intervals
    bands: NotRequired[list[BandRate]]
    calibration: NotRequired[list[CalibrationBin]]
    net_benefit: NotRequired[list[dict[str, float | None]]]


class GroupMetrics(TypedDict):
    group: str
    rows: int
    weight: float
    events: float | None
    metrics: Metrics
    intervals: _Intervals
    bands: NotRequired[list[BandRate]]
    horizons: NotRequired[list[_AtHorizon]]


class Against(TypedDict):
    """Beside an `expression`, the other score's figure is under the metric's name.

    Beside another fit, there are its `name` and `metrics`, and the intervals are those of the `differences`.
    """

    rows: int
    intervals: _Intervals
    expression: NotRequired[str]
    reversed: NotRequired[bool]  # a higher value is safer, so the figure is that of its negative
    metric: NotRequired[Literal["auc", "c_index", "rmse"]]
    auc: NotRequired[float | None]
    c_index: NotRequired[float | None]
    rmse: NotRequired[float | None]
    model: NotRequired[float | None]
    difference: NotRequired[float | None]
    name: NotRequired[str]
    metrics: NotRequired[Metrics]
    differences: NotRequired[Metrics]


class _Warning(TypedDict):
    severity: str
    code: str
    message: str
    line: int | None
    column: int | None
    end_line: int | None
    end_column: int | None
    hint: str | None


class Evaluation(TypedDict):
    data: str
    rows: int
    weight: float
    metrics: Metrics
    intervals: _Intervals
    calibration: list[CalibrationBin]
    constraints: list[ConstraintResult]
    bands: NotRequired[list[BandRate]]
    groups: NotRequired[list[GroupMetrics]]
    events: float | None
    net_benefit: list[dict[str, float | None]]  # each with `threshold`, `model` and `treat_all`
    horizons: NotRequired[list[_AtHorizon]]  # the figures above are the last one's
    against: NotRequired[Against]
    diagnostics: list[_Warning]


class FeatureDrift(TypedDict):
    """`unseen` is the share of rows with a level, code or bin that no training row had."""

    psi: float
    missing: float
    training_missing: float
    unseen: float


class Drift(TypedDict):
    """Population stability indices against the training rows: `psi` is the score's."""

    data: str
    rows: int
    psi: float
    features: dict[str, FeatureDrift]


class ExplainedTerm(TypedDict):
    name: str
    label: str
    values: dict[str, float | str | None]
    contribution: float


class Explanation(TypedDict):
    row: int
    score: NotRequired[float]
    prediction: NotRequired[float]
    risk: NotRequired[float]
    decision: NotRequired[int]
    band: NotRequired[str]
    base_points: NotRequired[int]
    notes: str
    intercept: float | None
    terms: list[ExplainedTerm]


class _Chosen(TypedDict):
    name: str
    points: NotRequired[int]
    importance: NotRequired[float]


class StudiedFit(TypedDict):
    """One fold, or one row of a sweep. A fit that gave no model has an `error`, and no metrics."""

    status: str
    metrics: Metrics | None
    error: NotRequired[str]
    fold: NotRequired[int]
    value: NotRequired[float | str]
    limit: NotRequired[float]  # of the `fair` statement that a sweep varies
    fairness: NotRequired[ConstraintResult]  # that statement's verdict
    loss: NotRequired[float | None]
    objective: NotRequired[float | None]
    bound: NotRequired[float | None]
    gap: NotRequired[float | None]
    rows: NotRequired[int]
    weight: NotRequired[float]
    groups: NotRequired[list[str]]  # those that a fold tests
    terms: NotRequired[list[_Chosen]]
    constraints: NotRequired[list[ConstraintResult]]
    one_answer: NotRequired[bool]
    baselines: NotRequired[dict[str, Metrics]]
    reference: NotRequired[dict[str, float]]
    cv: NotRequired["CrossValidation"]


class _Means(TypedDict):
    metrics: Metrics
    ranges: _Intervals


class _TermCount(TypedDict):
    name: str
    folds: int


class _ConstraintCount(TypedDict):
    line: int
    text: str
    on_rows: bool
    holds_in: int
    shown: list[str]


class _PooledAtHorizon(TypedDict):
    time: float
    pooled: Metrics


class CrossValidation(_Means):
    """`metrics` are the folds' means, by their weights. `pooled` judges all out-of-fold predictions as one table."""

    pooled: Metrics
    fairness: NotRequired[ConstraintResult | None]  # in a frontier, of all folds' decisions together
    horizons: NotRequired[list[_PooledAtHorizon]]
    failed: int
    terms: list[_TermCount]
    constraints: list[_ConstraintCount]
    folds: list[StudiedFit]
    baselines: NotRequired[dict[str, _Means]]
    reference: NotRequired[dict[str, float]]  # its `loss` on the test rows, and the `card_loss`
    warnings: NotRequired[list[dict[str, str | int | None]]]


class _ChosenTerm(TypedDict):
    name: str
    count: int
    share: float


class _ChosenCard(TypedDict):
    terms: list[_Chosen]
    count: int
    share: float


class Validation(TypedDict):
    """Each metric has an `apparent`, an `optimism` and a `corrected` value.

    A row's instability is the mean distance of the resamples' predictions from the model's: its `mean` and `p95`.
    """

    kind: str
    bootstrap: int
    failed: int
    metrics: dict[str, Metrics]
    terms: list[_ChosenTerm]
    cards: list[_ChosenCard]
    instability: dict[str, float]
    warnings: NotRequired[list[dict[str, str | int | None]]]


class Frontier(TypedDict, total=False):
    """Of a sweep over a `fair` limit. It is empty if the model has no fit even without that statement.

    Among the models `within` a share of the `best` objective, the fairest has `reached` this ratio or gap, and the next
    stricter limit is `not_reached`. That is `proved` if it is also the first limit to be `ruled_out`.
    """

    line: int
    by_ratio: bool
    best: float
    within: float
    unlimited: StudiedFit
    reached: float | None
    not_reached: float | None
    ruled_out: float | None
    proved: bool
    sentence: str


class Sweep(TypedDict):
    kind: str
    parameter: str
    rows: list[StudiedFit]
    frontier: NotRequired[Frontier]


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
