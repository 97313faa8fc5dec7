"""What the page's abbreviations and figures mean, to be said where they stand."""

import re

from riskdsl._analysis.metrics import NAMES

_OF_METRICS = {
    "c_index": "the chance that, of two people, the one with the higher risk fares worse",
    "auc": "area under the ROC curve: the chance that someone with the event ranks above someone without it",
    "cal": "calibration error: the typical gap between predicted and observed risk",
    "log_loss": "the mean of -log(the chance given to what happened); lower is better",
    "brier": "the mean squared gap between the risk and the outcome; lower is better",
    "calibration_slope": "1 is ideal; below 1, the risks are too extreme",
    "calibration_intercept": "0 is ideal; above 0, the risks are too low",
    "observed_expected": "1 is ideal; above 1, the predictions are too low",
    "rmse": "root mean squared error, in the outcome's units",
    "deviance": "twice the log likelihood lost against a perfect fit, for each row",
    "gini": "how well the predictions rank the outcomes; 0 is chance",
    "ks": "Kolmogorov-Smirnov: the widest gap between TPR and FPR at any cut",
    "error": "the share of wrong decisions",
    "tpr": "true positive rate, or sensitivity: the share predicted positive among those with the event",
    "fpr": "false positive rate, or 1 - specificity: the share predicted positive among those without the event",
    "ppv": "positive predictive value: the share with the event among those predicted positive",
    "npv": "negative predictive value: the share without the event among those predicted negative",
    "positive_rate": "the share predicted positive",
}
MEANINGS = {NAMES[name]: meaning for name, meaning in _OF_METRICS.items()} | {
    "TNR": "true negative rate, or specificity: the share predicted negative among those without the event",
    "FNR": "false negative rate: the share predicted negative among those with the event",
    "TP": "the number of true positives",
    "FP": "the number of false positives",
    "TN": "the number of true negatives",
    "FN": "the number of false negatives",
    "PSI": "population stability index: by custom, 0.1 is some shift and 0.25 is a large one",
    "WoE": "weight of evidence: the log of a bin's share of all non-events over its share of all events",
}
_ABBREVIATIONS = [name for name in MEANINGS if name.isupper() or name in ("C-index", "WoE")]


def explained(*texts: str) -> str:
    """A note on the abbreviations that these texts use, in any letter case."""
    words = set(re.findall(r"[\w-]+", " ".join(texts).lower()))
    return " ".join(f"{name}: {MEANINGS[name]}." for name in _ABBREVIATIONS if name.lower() in words)
