"""A fitted model on a table."""

from typing import Literal, NotRequired, TypedDict

from riskdsl.results._fit import ConstraintResult, Metrics

Intervals = dict[str, list[float] | None]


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


class Cutoff(TypedDict):
    """Saying yes from this `risk` on, which on a card is from this `score` on, or on a scorecard up to it.

    A rule has no risks, and a GAM no scores. `groups` has each group's positive rate, `ratio` the least of them over
    the greatest, and `negative_ratio` the same for the shares that are told no, such as a lender's approvals.
    """

    risk: float | None
    score: float | None
    is_decision: bool  # the model's own cut
    band: NotRequired[str]  # the one that starts here
    positive_rate: float
    event_rate_positive: float | None
    event_rate_negative: float | None
    tpr: float | None
    fpr: float | None
    groups: NotRequired[dict[str, float]]
    ratio: NotRequired[float | None]
    negative_ratio: NotRequired[float | None]


class NetBenefit(TypedDict):
    threshold: float
    model: float | None
    treat_all: float | None


class OfOneRisk(TypedDict):
    """A group has no `calibration`, `cutoffs` or `net_benefit`. Cutoffs are from the lowest risk up."""

    metrics: Metrics
    intervals: Intervals
    bands: NotRequired[list[BandRate]]
    calibration: NotRequired[list[CalibrationBin]]
    cutoffs: NotRequired[list[Cutoff]]
    net_benefit: NotRequired[list[NetBenefit]]


class Sizes(TypedDict):
    rows: int
    weight: float
    events: float | None  # of a graded outcome, the worst grade's
    competing_events: NotRequired[float]


class _AtHorizon(OfOneRisk):
    time: float


class _AtGrade(Sizes, OfOneRisk):
    """This grade or a worse one, as a yes or no. The decision and the bands stay at their scores."""

    grade: str


class ByRisk(TypedDict, total=False):
    """The figures beside these are those of the last horizon, or of the worst grade but for the C-index."""

    horizons: list[_AtHorizon]
    grades: list[_AtGrade]


class Measured(Sizes, OfOneRisk, ByRisk):
    pass


class GroupMetrics(Measured):
    group: str


class SwapSet(TypedDict):
    count: float
    share: float
    event_rate: float | None


class Swaps(TypedDict):
    """The rows by who says yes to them. Another fit makes its own decisions.

    An expression says yes from `cut` on, or up to it if it is reversed, which is to about as many rows as the model.
    """

    both: SwapSet
    only_model: SwapSet
    only_other: SwapSet
    neither: SwapSet
    cut: NotRequired[float]


class BenefitGained(TypedDict):
    threshold: float
    model: float | None
    other: float | None
    difference: float | None
    interval: list[float] | None


class Against(TypedDict):
    """Beside an `expression`, the other score's figure is under the metric's name.

    Beside another model, there are its `name` and `metrics`, and the intervals are those of the `differences`.
    A difference has no interval on rows that helped to fit either model.
    """

    rows: int
    intervals: Intervals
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
    model_metrics: NotRequired[Metrics]  # this model's, found in the same way
    differences: NotRequired[Metrics]
    net_benefit: NotRequired[list[BenefitGained]]
    swaps: NotRequired[Swaps]


class DiagnosticResult(TypedDict):
    severity: Literal["error", "warning", "note"]
    code: str
    message: str
    line: int | None
    column: int | None
    end_line: int | None
    end_column: int | None
    hint: str | None


class Evaluation(Measured):
    data: str
    constraints: list[ConstraintResult]
    groups: NotRequired[list[GroupMetrics]]
    against: NotRequired[Against]
    training_rows: NotRequired[int]  # those of the rows that helped to fit the model
    unscored_rows: NotRequired[int]  # those that were left out, as the model gives them no score
    diagnostics: list[DiagnosticResult]


class LineDrift(TypedDict):
    """`moved` is what the change in a line's share of the rows adds to the mean score."""

    label: str
    points: float
    training_share: float
    share: float
    moved: float


class FeatureDrift(TypedDict):
    """`unseen` is the share of rows with a level, code or bin that no training row had."""

    psi: float
    missing: float
    training_missing: float
    unseen: float
    lines: NotRequired[list[LineDrift]]  # of a card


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
    score: NotRequired[float | None]
    prediction: NotRequired[float]
    risk: NotRequired[float | None]
    decision: NotRequired[int | None]
    band: NotRequired[str | None]
    base_points: NotRequired[int]
    notes: str
    intercept: float | None
    terms: list[ExplainedTerm]
