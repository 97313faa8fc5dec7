"""Judges a fitted model on a table."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, cast

import msgspec
import numpy as np

from riskdsl._analysis import exact, metrics
from riskdsl._analysis.cutoffs import cutoffs
from riskdsl._analysis.metrics import Scored
from riskdsl._bind import follow_up, sample
from riskdsl._bind.resolve import Resolver
from riskdsl._checker import check_expression, check_model
from riskdsl._constraints import fairness, holds_on_rows
from riskdsl._constraints.context import Evidence
from riskdsl._data.table import Table
from riskdsl._diagnostics import Findings, counted, mistake
from riskdsl._ir.arrays import Array, Floats, Ints, Mask
from riskdsl._ir.expr import Expr, column
from riskdsl._ir.model import Model, Verdict
from riskdsl._ir.outcomes import Metrics, Outcomes
from riskdsl._ir.spec import CALIBRATION, COUNTS, Fair, FamilyPlan, Located, RateLimit, Spec
from riskdsl._scoring import predict
from riskdsl._scoring.amounts import RangeCheck
from riskdsl._scoring.evaluate import Rows
from riskdsl.results import BandRate, CalibrationBin, ConstraintResult, Evaluation
from riskdsl.results._evaluation import Measured, OfOneRisk

_USUAL_THRESHOLDS = (0.05, 0.1, 0.2, 0.3, 0.5)
_NO_GROUP = "(missing)"


@dataclass(frozen=True, eq=False)
class Trial:
    """A model's scores on the rows that count."""

    model: Model
    resolver: Resolver
    evidence: Evidence
    score: Floats
    picked: Ints  # where the rows are in the table
    unscored: int = 0  # the rows that were left out for want of a score

    @staticmethod
    def of(model: Model, table: Table, findings: Findings, where: str | None = None) -> "Trial":
        spec = check_model(model.source, Findings(), model.overrides)
        resolver = Resolver(spec, table, findings, model.columns)
        if not table.size:
            raise mistake("empty-data", f"{table.label} has no rows")
        if spec.outcome is None:
            raise mistake("incomplete", "the model names no outcome to evaluate against")
        if where is not None:
            spec.rows = Located(check_expression(where, spec), None)
        if spec.cluster and not all(map(table.find, spec.cluster.expr.columns())):
            findings.warn("no-cluster", f"{table.label} has no `{spec.cluster.expr}`, so its rows count as independent")
            spec.cluster = None
        named = [name for located in (*spec.observations, spec.rows) if located for name in located.expr.columns()]
        problems = Findings()
        for name in dict.fromkeys([*named, *model.needed_columns]):
            with problems.catching():
                resolver.column(name)
        problems.raise_if_failed()
        evidence, picked, _ = sample.select(resolver, model.family or FamilyPlan("binomial"))
        if model.result.is_published and spec.time:  # no training rows have settled what else ends a follow-up
            follow_up.refuse_other_endings(spec, evidence)
        model.outcome.warn_of_new_rows(evidence.outcomes, findings)
        codes, texts = predict.notes(model, evidence.rows)
        if noted := int(np.array(list(map(bool, texts)))[codes].sum()):
            findings.warn("noted-rows", f"{counted(noted, 'row')} had notes, such as: {max(texts, key=len)}")
        ranges = RangeCheck(model)
        ranges.add(evidence.rows)
        ranges.warn(findings)
        trial = Trial(model, resolver, evidence, predict.scores(model, evidence.rows), picked)
        return trial.without(np.isnan(trial.score), model.name)

    def without(self, is_unscored: Mask, name: str) -> "Trial":
        """Without the rows to which the model of this name gives no score."""
        if not (count := int(is_unscored.sum())):
            return self
        hint = "a card without training rows knows no typical value; state a `fill`, or the `points` of a missing value"
        if is_unscored.all():
            raise mistake("no-rows", f"`{name}` gives no row of {self.resolver.table.label} a score", hint=hint)
        message = f"left out {counted(count, 'row')} to which `{name}` gives no score"
        self.resolver.findings.warn("no-score", message, hint=hint)
        kept = np.flatnonzero(~is_unscored)
        evidence = Evidence(self.resolver.rows.take(self.picked[kept]), self.evidence.outcomes.take(kept))
        return Trial(self.model, self.resolver, evidence, self.score[kept], self.picked[kept], self.unscored + count)

    def training_rows_of(self, model: Model, score: Floats) -> int:
        """How many of these rows helped to fit or choose a model that gives them these scores."""
        spec, table, training = (
            check_model(model.source, Findings(), model.overrides),
            self.resolver.table,
            model.training,
        )
        is_fitted, origin = not model.result.is_published, model.result.origin
        fitted_on = [training.sha256] * is_fitted + ([origin.sha256] if origin and origin.rows else [])
        if table.sha256() in fitted_on or spec.was_chosen_on(table.sha256()):
            resolver = Resolver(spec, table, Findings(), model.columns)
            kept = resolver.rows.where(resolver.condition(spec.rows.expr)) if spec.rows else np.ones(table.size, bool)
            return int(kept[self.picked].sum())
        if is_fitted and len(score) == training.rows and training.metrics:  # the same rows, saved in another way
            found = metrics.measure(Scored.of(model, score, self.evidence.outcomes))
            pairs = [(found.get(name), value) for name, value in training.metrics.items() if value is not None]
            return len(score) * all(new is None or math.isclose(new, old, abs_tol=1e-9) for new, old in pairs)
        return 0

    def scored(self, rows: Array | slice = slice(None)) -> Scored:
        return Scored.of(self.model, self.score[rows], self.evidence.outcomes.take(rows))

    def expression(self, text: str) -> Expr:
        """A column's name needs no backticks here."""
        return self.resolver.resolve(
            column(text) if self.resolver.table.find(text) else check_expression(text, self.resolver.spec)
        )

    def groups(self, by: str) -> dict[str, Mask]:
        """The rows with each value of a column or an expression, and those without one."""
        across = self.expression(by)
        members = fairness.groups([across], self.evidence, self.evidence.where(None))
        members[_NO_GROUP] = self.evidence.rows.values(across).missing
        return {name: rows for name, rows in members.items() if rows.any()}

    @property
    def yes(self) -> Mask:
        return self.score >= (math.inf if self.model.cut is None else self.model.cut)

    @property
    def predicted(self) -> Floats:
        """Each row's risk or expected outcome, or a rule's decision."""
        if not self.model.family:
            return self.yes.astype(np.float64)
        return np.asarray(predict.expected(self.model, self.score) * np.exp(self.evidence.outcomes.offset))

    def statements_on_rows(self) -> list[RateLimit | Fair]:
        stated = (statement for statement in self.resolver.spec.constraints if isinstance(statement, RateLimit | Fair))
        return [cast(RateLimit | Fair, sample.resolve_constraint(statement, self.resolver)) for statement in stated]

    def verdicts(self) -> list[Verdict]:
        """Statements about rows are judged anew; those about the model itself stand."""
        found = {verdict.line: verdict for verdict in self.model.result.constraints}
        for statement in self.statements_on_rows():
            found[statement.span.line] = holds_on_rows(statement, self.evidence, self.yes, self.predicted)
        return list(found.values())


def plain(value: object) -> Any:
    """As JSON would give it back, with `None` for NaN."""
    return msgspec.json.decode(msgspec.json.encode(value))


def calibration_bins(model: Model, scored: Scored) -> list[CalibrationBin]:
    """By score, or in tenths."""
    bins: list[CalibrationBin] = plain(metrics.score_bins(scored, 10, strict=True))
    for group in bins:
        group["score"] = model.card_scale.shown(group["score"])
        if model.link == "log":
            group["actual"], group["expected"] = (
                group["weight"] * (mean or 0) for mean in (group["observed"], group["predicted"])
            )
        group["predicted"] = group["predicted"] if model.family else None
    return bins


def _by_band(model: Model, score: Floats, outcomes: Outcomes) -> list[BandRate]:
    band, size = predict.band_of(model, score), len(model.bands)
    counts = np.bincount(band, outcomes.weight, size).tolist()
    risks = np.bincount(band, outcomes.weight * predict.expected(model, score), size).tolist()
    observed = metrics.event_rates(model, outcomes, score, band, size)
    return [
        {"band": stated.name, "count": count, "predicted": risk / count if count else None, "observed": rate}
        for stated, count, rate, risk in zip(model.bands, counts, observed, risks, strict=True)
    ]


def thresholds_for(model: Model, spec: Spec, asked: Sequence[float] = ()) -> Sequence[float]:
    """The risks at which a net benefit is given."""
    if not all(0 < risk < 1 for risk in asked) or (asked and not model.gives_risk):
        raise mistake("bad-value", "thresholds lie strictly between 0% and 100%, and need a model that gives risks")
    own = [float(cut.risk) for cut in (spec.decide, *model.bands) if cut and cut.risk]
    return asked or sorted({*_USUAL_THRESHOLDS, *own} if model.gives_risk else ())


def _with_intervals(trial: Trial) -> list[ConstraintResult]:
    """The verdicts, with an interval for each value that is measured on the rows."""
    statements, yes, risk, evidence = trial.statements_on_rows(), trial.yes, trial.predicted, trial.evidence
    outcomes = evidence.outcomes.weighted(evidence.counts)
    unit = evidence.weight.sum() / outcomes.weight.sum()

    def statistic(some: Array) -> Callable[[Floats], Metrics]:
        # Rows that no statement tells apart are summed, so that a resample costs little.
        exprs = [expr for stated in statements for expr in (stated.when, *getattr(stated, "across", ())) if expr]
        values = {expr: evidence.rows.values(expr).take(some) for expr in exprs}
        keys = np.nan_to_num([yes[some], outcomes.y[some], *(value.numbers for value in values.values())], nan=np.inf)
        _, first, subgroup = np.unique(keys, axis=1, return_index=True, return_inverse=True)
        rows = Rows(len(first), {expr: found.take(first) for expr, found in values.items()})
        to_all = unit * outcomes.weight.sum() / outcomes.weight[some].sum()

        def judged(weight: Floats) -> Metrics:
            mass, risks = (np.bincount(subgroup.ravel(), amounts) for amounts in (weight, weight * risk[some]))
            subgroups = Evidence(rows, Outcomes(outcomes.y[some][first], to_all * mass))
            said = yes[some][first], risks / np.maximum(mass, np.finfo(float).tiny)
            return {str(stated.span.line): holds_on_rows(stated, subgroups, *said).value for stated in statements}

        return judged

    ends, verdicts = metrics.resampled(statistic, outcomes) if statements else {}, trial.verdicts()
    defined = {verdict.line for verdict in verdicts if verdict.value is not None}
    for statement in statements:
        if (line := statement.span.line) in defined:
            ends[str(line)] = _possible(statement, exact.of_statement(statement, evidence, yes, ends[str(line)]))
    return [plain(verdict) | {"interval": ends.get(str(verdict.line))} for verdict in verdicts]


def _possible(statement: RateLimit | Fair, ends: list[float] | None) -> list[float] | None:
    """The ends, held to the values that the statement can have."""
    if isinstance(statement, Fair):
        is_share = statement.by_ratio or not {*statement.measures} & {*COUNTS, CALIBRATION}
        low, high = 0.0, 1.0 if is_share else math.inf
    else:
        most = [float(factor) * (math.inf if name in COUNTS else 1) for name, factor in statement.factors.items()]
        low, high = sum(reach for reach in most if reach < 0), sum(reach for reach in most if reach > 0)
    return ends and [float(min(max(end, low), high)) for end in ends]


def _figures(model: Model, score: Floats, outcomes: Outcomes) -> OfOneRisk:
    found: OfOneRisk = {
        "metrics": metrics.measure(Scored.of(model, score, outcomes)),
        "intervals": metrics.intervals(Scored.in_rows(model, score, outcomes)),
    }
    return {**found, "bands": _by_band(model, score, outcomes)} if model.bands else found


def _measured(trial: Trial, rows: Mask, figures: Callable[[Model, Floats, Outcomes], OfOneRisk]) -> Measured:
    outcome, outcomes = trial.model.outcome, trial.evidence.outcomes.take(rows)
    of_views = [figures(model, trial.score[rows], seen) for model, seen in outcome.views(trial.model, outcomes)]
    return {**outcome.sizes(outcomes), **of_views[-1], **outcome.by_risk(of_views, outcomes)}


def evaluate(trial: Trial, by: str | None = None, thresholds: Sequence[float] = ()) -> Evaluation:
    """Its `diagnostics` are those of the trial so far."""
    members, thresholds = (
        {} if by is None else trial.groups(by),
        thresholds_for(trial.model, trial.resolver.spec, thresholds),
    )
    compared = {name: rows for name, rows in members.items() if name != _NO_GROUP}

    def with_tables(model: Model, score: Floats, outcomes: Outcomes) -> OfOneRisk:
        scored = Scored.of(model, score, outcomes)
        return {
            **_figures(model, score, outcomes),
            "calibration": calibration_bins(model, scored),
            "cutoffs": cutoffs(model, score, outcomes, compared),
            "net_benefit": metrics.net_benefits(scored, thresholds),
        }

    result: Evaluation = {
        "data": trial.resolver.table.label,
        **_measured(trial, trial.evidence.where(None), with_tables),  # type: ignore[typeddict-item]
        "constraints": _with_intervals(trial),
        "diagnostics": trial.resolver.findings.as_dicts(),
    }
    if seen := trial.training_rows_of(trial.model, trial.score):
        result["training_rows"] = seen
    if trial.unscored:
        result["unscored_rows"] = trial.unscored
    if by is not None:
        result["groups"] = [{"group": name, **_measured(trial, rows, _figures)} for name, rows in members.items()]
    return result
