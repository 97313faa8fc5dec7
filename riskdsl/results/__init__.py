"""The types of the dicts that riskdsl gives. Each is what the command of that name prints with `--json`."""

from riskdsl.results._evaluation import (
    Against,
    BandRate,
    CalibrationBin,
    Cutoff,
    Drift,
    Evaluation,
    ExplainedTerm,
    Explanation,
    FeatureDrift,
    GroupMetrics,
    Swaps,
)
from riskdsl.results._fit import (
    BinRow,
    ConstraintResult,
    FitResult,
    GroupValue,
    Lowering,
    Metrics,
    ShapeResult,
    SolverInfo,
    TermResult,
)
from riskdsl.results._refits import (
    CrossValidation,
    FeatureWorth,
    Frontier,
    Spread,
    StudiedFit,
    Sweep,
    Validation,
    Worth,
)
from riskdsl.results._study import (
    CalibrationCurve,
    CurvePoint,
    DecisionAnalysis,
    FeatureStrength,
    Forest,
    Headline,
    LeftOut,
    Line,
    Sample,
    SampleSize,
    Study,
    Summary,
    SurvivalCurve,
    SurvivalCurves,
    Variable,
    Variables,
)

__all__ = [
    "Against", "BandRate", "BinRow", "CalibrationBin", "CalibrationCurve", "ConstraintResult", "CrossValidation",
    "CurvePoint", "Cutoff", "DecisionAnalysis", "Drift", "Evaluation", "ExplainedTerm", "Explanation", "FeatureDrift",
    "FeatureStrength", "FeatureWorth", "FitResult", "Forest", "Frontier", "GroupMetrics", "GroupValue", "Headline",
    "LeftOut", "Line", "Lowering", "Metrics", "Sample", "SampleSize", "ShapeResult", "SolverInfo", "Spread",
    "StudiedFit", "Study", "Summary", "SurvivalCurve", "SurvivalCurves", "Swaps", "Sweep", "TermResult", "Validation",
    "Variable", "Variables", "Worth",
]  # fmt: skip
