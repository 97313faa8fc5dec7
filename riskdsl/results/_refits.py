"""Many fits of one model."""

from typing import Literal, NotRequired, TypedDict

from riskdsl.results._evaluation import Against, DiagnosticResult, GroupMetrics, Intervals
from riskdsl.results._fit import ConstraintResult, Metrics


class Chosen(TypedDict):
    name: str
    points: NotRequired[float]
    importance: NotRequired[float]


class StudiedFit(TypedDict):
    """One fold, or one row of a sweep. A fit that gave no model has an `error`, and no metrics."""

    status: str
    metrics: Metrics | None
    error: NotRequired[str]
    fold: NotRequired[int]
    value: NotRequired[float | str]
    limit: NotRequired[float]  # of the `fair` statement that a sweep varies
    fairness: NotRequired[ConstraintResult | None]  # that statement's verdict
    loss: NotRequired[float | None]
    objective: NotRequired[float | None]
    bound: NotRequired[float | None]
    gap: NotRequired[float | None]
    rows: NotRequired[int]
    weight: NotRequired[float]
    groups: NotRequired[list[str]]  # those that a fold tests
    terms: NotRequired[list[Chosen]]
    features: NotRequired[list[str]]
    constraints: NotRequired[list[ConstraintResult]]
    one_answer: NotRequired[bool]
    baselines: NotRequired[dict[str, Metrics]]
    reference: NotRequired[dict[str, float]]
    cv: NotRequired["CrossValidation"]


class Means(TypedDict):
    metrics: Metrics
    ranges: Intervals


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


class RandomEffects(TypedDict):
    """A metric's mean over the centres, and where a new centre's would lie. `tau` is on the scale that is pooled."""

    centres: int
    estimate: float
    interval: list[float]
    prediction_interval: list[float]
    tau: float


class CrossValidation(Means):
    """`metrics` are the folds' means, by their weights. `pooled` judges all out-of-fold predictions as one table."""

    pooled: Metrics
    fairness: NotRequired[ConstraintResult | None]  # in a frontier, of all folds' decisions together
    horizons: NotRequired[list[_PooledAtHorizon]]
    groups: NotRequired[list[GroupMetrics]]  # under `group`, each one by the model that did not see it
    random_effects: NotRequired[dict[str, RandomEffects]]  # of those groups, by metric
    against: NotRequired[Against]  # by the pooled predictions
    failed: int
    terms: list[_TermCount]
    features: list[_TermCount]
    constraints: list[_ConstraintCount]
    folds: list[StudiedFit]
    baselines: NotRequired[dict[str, Means]]
    reference: NotRequired[dict[str, float]]  # its `loss` and AUC or C-index, and the `card_loss`
    warnings: NotRequired[list[DiagnosticResult]]


class _ChosenTerm(TypedDict):
    name: str
    count: int
    share: float


class _ChosenCard(TypedDict):
    terms: list[Chosen]
    count: int
    share: float


class Spread(TypedDict):
    """Rows with about this prediction, and the percentiles of what the resamples' models predict for them."""

    predicted: float
    weight: float
    low: float  # 2.5%
    lower_quartile: float
    median: float
    upper_quartile: float
    high: float  # 97.5%
    changed: float | None  # the share of decisions that differ from the model's


class Validation(TypedDict):
    """Each metric has an `apparent`, an `optimism` and a `corrected` value.

    A row's instability is the mean distance of the resamples' predictions from the model's: its `mean` and `p95`.
    `changed` is the share of decisions that differ from the model's.
    """

    kind: str
    bootstrap: int
    failed: int
    metrics: dict[str, Metrics]
    terms: list[_ChosenTerm]
    features: list[_ChosenTerm]
    cards: list[_ChosenCard]
    instability: dict[str, float]
    spread: list[Spread]  # a rule has none
    against: NotRequired[Against]  # by the corrected figures
    warnings: NotRequired[list[DiagnosticResult]]


class Frontier(TypedDict, total=False):
    """Of a sweep over a `fair` limit. It is empty if the model has no fit even without that statement.

    Among the models `within` a share of the `best` objective, the fairest has `reached` this ratio or gap, and the next
    stricter limit is `not_reached`. That is `proved` if it is also the first limit to be `ruled_out`.
    """

    line: int
    across: str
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


class Side(TypedDict):
    """The best card found, and what no card beats. An `infeasible` side has neither, and an `unknown` one no card."""

    status: str
    bound: float | None
    terms: list[Chosen]


# `with` is a word of Python's, so these keys cannot stand in a class.
_Objectives = TypedDict("_Objectives", {"with": float | None, "without": float | None})


class FeatureWorth(_Objectives):
    """The best objective of a card `with` the feature, and of one `without` it.

    The verdict is `proved` if the bounds allow no other. `replaced_by` takes the place of a feature of the best card,
    and `replaces` gives way to one that is not on it.
    """

    on_card: bool
    verdict: Literal["needed", "replaceable", "no help", "unknown"]
    proved: bool
    with_fit: Side
    without_fit: Side
    replaced_by: list[str]
    replaces: list[str]


class Worth(TypedDict):
    """A card is as good as the `best` if its objective is within the `margin` of it."""

    kind: str
    name: str
    status: str
    best: float
    bound: float | None
    margin: float
    terms: list[Chosen]
    features: dict[str, FeatureWorth]
