"""Which rows a study rests on, and what they are like."""

import math
from collections import Counter
from collections.abc import Iterator
from contextlib import suppress

import numpy as np

from riskdsl._analysis.calibration import quantiles
from riskdsl._analysis.evaluation import Trial
from riskdsl._bind.training import Prepared
from riskdsl._diagnostics import LINE_BREAK, RiskError
from riskdsl._ir.arrays import Floats, Mask
from riskdsl._ir.expr import Scalar, spell_number
from riskdsl._ir.model import Feature
from riskdsl._ir.spec import Located
from riskdsl._ir.values import Values
from riskdsl._scoring.bins import levels_bin
from riskdsl._scoring.evaluate import TableRows
from riskdsl.results import LeftOut, Sample, Summary, Variable, Variables

_MOST_LEVELS = 20
_OTHER_LEVELS = "any other level"


def _left_out(trial: Trial) -> Iterator[LeftOut]:
    """In the order in which `sample.select` applies the statements."""
    resolver, spec = trial.resolver, trial.resolver.spec
    kept: Mask = np.ones(resolver.table.size, dtype=np.bool_)
    steps: list[tuple[Located, str, Mask]] = []
    if spec.rows:
        steps.append(
            (spec.rows, "do not meet the condition", resolver.rows.values(resolver.condition(spec.rows.expr)).true)
        )
    if spec.outcome:
        steps.append(
            (spec.outcome, "have no outcome", ~resolver.rows.values(resolver.resolve(spec.outcome.expr)).missing)
        )
    if spec.weight:
        steps.append(
            (spec.weight, "have a weight of 0", resolver.rows.values(resolver.resolve(spec.weight.expr)).numbers > 0)
        )
    for stated, reason, passes in steps:
        span, source = stated.span, LINE_BREAK.split(spec.source)
        text = " ".join(map(str.strip, source[span.line - 1 : span.end_line])) if span else f"rows where {stated.expr}"
        yield {"line": span.line if span else None, "text": text, "reason": reason, "rows": int((kept & ~passes).sum())}
        kept = kept & passes


def sample(trial: Trial) -> Sample:
    table, outcome, outcomes = trial.resolver.table, trial.model.outcome, trial.evidence.outcomes
    found: Sample = {
        "file": table.label,
        "sha256": table.sha256(),
        "rows_in_file": table.size,
        "left_out": list(_left_out(trial)),
        **outcome.sizes(outcomes),
        **outcome.described(outcomes),  # type: ignore[typeddict-item]
    }
    return found if outcomes.cluster is None else {**found, "clusters": int(outcomes.cluster.max()) + 1}


def _levels(feature: Feature, values: Values, weight: Floats) -> dict[Scalar, str]:
    """Those that get a row of the table, with their labels. An amount has none."""
    if feature.kind == "binary":
        return {0.0: "no", 1.0: "yes"}
    place = np.nan_to_num(values.position(feature.levels), nan=-1).astype(np.int64)
    counts = np.bincount(place + 1, weight, len(feature.levels) + 1)[1:]
    shown = (feature.levels[place] for place in np.sort(np.argsort(-counts, kind="stable")[:_MOST_LEVELS]))
    return {level: levels_bin(feature, (level,)).label for level in shown}


def _summary(feature: Feature, levels: dict[Scalar, str], values: Values, weight: Floats, counts: Floats) -> Summary:
    codes = {feature.label_of(code) or f"code {spell_number(code)}": code for code in feature.specials}
    found: Summary = {
        "missing": float(weight @ values.missing),
        "codes": {label: float(weight @ (values.numbers == code)) for label, code in codes.items()},
    }
    known = ~values.missing & ~np.isin(values.numbers, feature.specials)
    if levels:
        place, by_label = values.position(tuple(levels)), Counter[str]()
        for index, label in enumerate(levels.values()):
            by_label[label] += weight @ (place == index)
        others = float(weight @ (known & (place < 0)))
        weights = {label: float(total) for label, total in by_label.items()}
        return {**found, "counts": weights | ({_OTHER_LEVELS: others} if others else {})}
    if not known.any():
        return {**found, "mean": None, "sd": None, "quartiles": None}
    x, counts = values.numbers[known], counts[known]
    mean = float(np.average(x, weights=counts))
    sd = math.sqrt(counts @ (x - mean) ** 2 / (counts.sum() - 1)) if counts.sum() > 1 else None
    # Where a quartile falls between two values it is their middle, as a median usually is.
    below, above = (
        quantiles(side * x, counts, shares) for side, shares in ((1, (0.25, 0.5, 0.75)), (-1, (0.75, 0.5, 0.25)))
    )
    return {**found, "mean": mean, "sd": sd, "quartiles": (below / 2 - above / 2).tolist()}


def variables(prepared: Prepared, training: Trial, test: Trial | None) -> Variables:
    """Every candidate feature. The test table need not have those that the model does not use."""
    evidence, used = training.evidence, {feature.name for feature in training.model.features}
    parts = {"all": evidence.where(None)} | training.model.outcome.classes(evidence.outcomes)
    columns, rows = {name: float(evidence.weight @ part) for name, part in parts.items()}, list[Variable]()
    if test:
        columns["test"] = float(test.evidence.weight.sum())
        test_rows = TableRows(test.resolver.table.take(test.picked), prepared.columns)
    for feature in (learned.feature for learned in prepared.learned if not learned.is_shared_code):
        values = prepared.evidence.rows.values(feature.unfilled)
        levels = _levels(feature, values, evidence.weight)
        summaries = {
            name: _summary(feature, levels, values.take(part), evidence.weight[part], evidence.counts[part])
            for name, part in parts.items()
        }
        if test:
            with suppress(RiskError):
                values = test_rows.values(feature.unfilled)
                summaries["test"] = _summary(feature, levels, values, test.evidence.weight, test.evidence.counts)
        rows.append(
            {"name": feature.name, "label": feature.label, "is_used": feature.name in used, "summaries": summaries}
        )
    return {"columns": columns, "rows": rows}
