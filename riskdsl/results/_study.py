"""Every number of a study. A part that has no meaning for the kind of model is absent."""

from typing import Literal, NotRequired, TypedDict

from riskdsl.results._evaluation import (
    Against,
    Cutoff,
    DiagnosticResult,
    Drift,
    Evaluation,
    GroupMetrics,
    Intervals,
    NetBenefit,
    Sizes,
)
from riskdsl.results._fit import FitResult, Metrics
from riskdsl.results._refits import Chosen, CrossValidation, RandomEffects, Validation

# Where figures come from: the test rows; the training rows, corrected by the `bootstrap`; out-of-fold predictions, with
# rows dealt into `folds` or with whole groups `left out`; or the `training` rows as they are.
Basis = Literal["test", "bootstrap", "folds", "left out", "training"]
RatioName = Literal["odds ratio", "hazard ratio", "subdistribution hazard ratio"]


class Headline(TypedDict):
    """The figures to quote. A corrected figure's interval is the apparent one's, moved by the optimism."""

    basis: Basis
    metrics: Metrics
    intervals: Intervals


class LeftOut(TypedDict):
    """The rows that a statement left out, of those that the statements before it kept."""

    line: int | None
    text: str
    reason: str
    rows: int


class SampleKeys(TypedDict, total=False):
    grades: dict[str, float]  # the weight of each, from the best
    exposure: float  # the total
    follow_up: dict[str, float | None]  # `total`, and the `median` by reverse Kaplan-Meier


class Sample(Sizes, SampleKeys):
    file: str
    sha256: str
    rows_in_file: int
    left_out: list[LeftOut]
    clusters: NotRequired[int]


class Summary(TypedDict):
    """A variable in some rows, before any `fill`. An amount has a mean and quartiles; others have `counts`."""

    missing: float
    codes: dict[str, float]  # the rows with each special code, which the other figures leave out
    counts: NotRequired[dict[str, float]]
    mean: NotRequired[float | None]
    sd: NotRequired[float | None]
    quartiles: NotRequired[list[float] | None]


class Variable(TypedDict):
    name: str
    label: str
    is_used: bool
    summaries: dict[str, Summary]  # by the keys of the table's `columns`


class Variables(TypedDict):
    """`columns` weighs `all` training rows, those with each outcome, and the `test` rows.

    The outcomes are `no event`, `event` and `competing event`, or for grades such as `grade II`.
    """

    columns: dict[str, float]
    rows: list[Variable]


class SampleSize(TypedDict):
    """Riley's least number of rows for so many candidate `parameters`: the greatest that any of the `criteria` asks.

    Those are an expected `shrinkage` of at most 10%, an `optimism` of at most 0.05 in R², and the `precision` of the
    mean prediction. `r_squared` is Cox and Snell's, as far as it holds for new rows. If it is not above 0, no number
    will do.
    """

    parameters: int
    r_squared: float
    criteria: dict[str, int | None]
    needed: int | None
    rows: float
    is_enough: bool
    events_per_parameter: float | None


class Line(TypedDict):
    """A term of a card, or a bin of a scorecard. Under `time`, the event rate is the risk by the last horizon.

    `ratio` is the odds or hazard ratio in a regression on all the lines, and `card_ratio` is what the points say. A
    term is set against the rows without it, and a bin against its variable's reference. A line whose rows all fare
    alike, or that follows from the others, has no ratio. The interval ignores that the same rows chose the lines.
    """

    feature: str
    label: str
    points: float
    is_per_unit: bool
    is_reference: bool
    count: float
    event_rate: float | None
    card_ratio: float | None
    ratio: float | None
    interval: list[float] | None


class FeatureStrength(TypedDict):
    """The information value is over the model's own bins. Correlations are between what features add to the score."""

    name: str
    label: str
    information_value: float | None
    correlations: dict[str, float | None]


class CurvePoint(TypedDict):
    predicted: float
    observed: float
    low: float
    high: float
    corrected: NotRequired[float]  # for optimism


class CalibrationCurve(TypedDict):
    """A spline's fit of the outcome to the prediction, with 95% bounds. The errors are the rows' distances from it."""

    points: list[CurvePoint]
    mean_error: float
    p90_error: float
    histogram: list[dict[str, float]]  # of the predictions: `low`, `high` and `weight`


class Forest(TypedDict):
    column: str
    basis: Basis
    groups: list[GroupMetrics]
    overall: GroupMetrics
    random_effects: NotRequired[dict[str, RandomEffects]]  # of centres, by metric


class SurvivalCurve(TypedDict):
    """Kaplan-Meier's `risks` at `times`, as far as the group is followed, and its rows at risk at `at_risk_times`."""

    name: str
    risks: list[float]
    at_risk: list[float]


class SurvivalCurves(TypedDict):
    basis: Basis
    times: list[float]
    at_risk_times: list[float]
    curves: list[SurvivalCurve]
    nonproportional: list[str]


class DecisionAnalysis(TypedDict):
    basis: Basis
    cutoffs: list[Cutoff]
    net_benefit: list[NetBenefit]  # at the usual thresholds and the model's own
    curve: list[NetBenefit]  # the same at many thresholds


class CompleteCases(TypedDict):
    """The model on the training rows that lack no value, and one that is fitted to those alone. Both are apparent."""

    rows: int
    metrics: Metrics
    intervals: Intervals
    refitted: Metrics | None
    refitted_terms: list[Chosen]


class Imputation(TypedDict):
    copies: int
    rows: int  # with an imputed value
    columns: dict[str, int]  # the values imputed in each
    complete_cases: CompleteCases | None


class Study(TypedDict):
    """A published card was fitted to none of these rows, so it has no `validation`, `cv` or `sample_size`."""

    kind: str
    name: str
    fit: FitResult
    headline: Headline
    warnings: list[DiagnosticResult]
    samples: dict[str, Sample]  # `training`, and `test`
    variables: Variables
    sample_size: NotRequired[SampleSize]
    ratio_name: NotRequired[RatioName]
    lines: NotRequired[list[Line]]
    features: list[FeatureStrength]
    apparent: Evaluation
    validation: NotRequired[Validation]
    corrected: NotRequired[Headline]
    calibration_curves: dict[str, CalibrationCurve]  # `training`, and `test`; a rule has none
    test: NotRequired[Evaluation]
    drift: NotRequired[Drift]
    cv: NotRequired[CrossValidation]  # with the baselines, where they apply
    forests: list[Forest]
    imputation: NotRequired[Imputation]
    against: NotRequired[Against]  # corrected by the bootstrap; `test` has its own
    survival: NotRequired[SurvivalCurves]
    decision: NotRequired[DecisionAnalysis]
