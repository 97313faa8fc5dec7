"""What each statement is for, as hints and editors show it."""

from typing import NamedTuple


class Help(NamedTuple):
    example: str
    meaning: str


STATEMENTS = {
    "decision": Help("decision rule apnea", "A card that says yes when the score passes a threshold."),
    "risk": Help("risk score mortality", "A card with a table from score to risk."),
    "gam": Help("gam strength", "An additive model with one shape function a feature."),
    "data": Help('data "cohort.csv" (separator = ";")', "The training table, relative to this file."),
    "rows": Help("rows where age >= 18", "Train and evaluate only on the rows where this is true."),
    "predict": Help('predict status == "dead"', "The outcome. A graded one lists its levels: `: ordered(0, 1, 2)`."),
    "time": Help("time days", "The follow-up, which ended in the event where `predict` is true."),
    "competing": Help("competing status == 2", "Another event, after which ours cannot happen, or `false`."),
    "horizon": Help("horizon 730, 1826", "The times by which risks are given."),
    "exposure": Help("exposure years", "What a GAM's expected count is in proportion to."),
    "weight": Help("weight w", "Row weights: a weight of 2 equals the row twice."),
    "cluster": Help("cluster patient_id", "Rows with one value stay together in folds, resamples and intervals."),
    "chosen": Help('chosen on "9f86d081"', "The checksum of a table whose rows chose the points that are stated."),
    "let": Help("let ratio = debt / income", "Names an expression, or a constant that --set can change."),
    "missing": Help('missing -9, "?" for bun', "Values that mean 'not measured'."),
    "fill": Help("fill median for bun", "Score a missing value as this one."),
    "impute": Help("impute 10", "Draw each missing value this many times, and fit one model to all the copies."),
    "special": Help("special -7, -8 for months", "Codes that are not amounts, in some columns or `for all`."),
    "label": Help(
        'label albumin "Albumin (g/dL)"',
        "Names a feature, a code, the outcome, the `model` or the unit of `time`. `label x < 75` names a reason.",
    ),
    "feature": Help(
        "feature age, bmi: thresholds", "Offers columns or an expression, as `bins`, `groups` or another kind."
    ),
    "features": Help("features all except id", "Offers every other column to the model."),
    "points": Help(
        "points -5..5",
        "The points that a term or bin may have. `3, 0, 2 across x` fixes each bin's, and `from 0` each lowest line's.",
    ),
    "intercept": Help("intercept -20..20", "The whole numbers that the intercept may be, or its one value."),
    "use": Help("use at most 5 terms", "Limits the size, or forces features in."),
    "penalty": Help("penalty 0.002", "The price of one term, in the objective's units."),
    "sign": Help("sign positive diabetes", "Fixes the sign of these features' points."),
    "monotone": Help(
        "monotone increasing age", "The prediction never moves against this feature. `auto` finds which way."
    ),
    "shape": Help(
        "shape valley age", "Falls then rises (`valley`), the reverse (`peak`), `convex`, `concave` or `auto`."
    ),
    "reference": Help(
        "reference auto", "Fits the card to the risks of a GAM, or of a column, and not to the outcomes."
    ),
    "scale": Help(
        "scale 600 at odds 50, double every 20",
        "A scorecard's scale; or the points that add one to the log odds, which `auto` fits.",
    ),
    "risks": Help("risks 0: 0.7%, 1: 3.2%, 2..3: 13%", "A published score's own table of risks."),
    "baseline": Help("baseline 2.5%, 6.1%", "A published survival formula's risk at a score of 0, by each horizon."),
    "bands": Help(
        'bands "low" < 30%, "medium" < 60%, "high"',
        'Names ranges of the risk, or of the score: `"decline" score < 500`.',
    ),
    "minimize": Help("minimize 5 * fn + fp", "A decision rule's objective."),
    "maximize": Help("maximize tpr", "A decision rule's objective."),
    "decide": Help(
        "decide risk >= 30%", "When the model says yes: from a risk or a score, for the `top 15%`, or by `auto`."
    ),
    "require": Help("require fpr <= 20%", "A limit on a rate, a count, the risk or the points."),
    "fair": Help(
        "fair fpr across sex within 5%", "Holds a rate or the calibration alike across groups, which may be crossed."
    ),
    "solve": Help("solve highs(time = 120)", "The solver and its limits."),
    "seed": Help("seed 7", "Fixes all randomness."),
    "link": Help("link logit", "The scale on which a GAM's shapes add up: identity, logit or log."),
    "family": Help("family tweedie(power = 1.5)", "The distribution of a GAM's outcome, which sets its loss."),
    "learn": Help("learn boosting(rate = 0.02)", "How a GAM is fitted."),
    "pair": Help("pair age, cancer", "A shape of two features."),
    "pairs": Help("pairs 10", "Finds the strongest pairs."),
    "repair": Help("repair asthma: erase", "Edits a shape after training."),
}
