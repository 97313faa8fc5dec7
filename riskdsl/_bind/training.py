"""All that cards and GAMs alike learn from the training table."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from importlib.metadata import version
from typing import Any

import msgspec
import numpy as np
import pyarrow as pa

from riskdsl._bind import sample
from riskdsl._bind.binning import bin_limits
from riskdsl._bind.bounds import alike_beyond
from riskdsl._bind.directions import settled
from riskdsl._bind.features import Learned, learn_features
from riskdsl._bind.imputation import Copies, imputed
from riskdsl._bind.notes import empty_bin_notes, prediction_notes
from riskdsl._bind.outcomes import kind_of
from riskdsl._bind.resolve import Resolver
from riskdsl._bind.uses import conditions_and_amounts
from riskdsl._bind.warnings import warn_of_spoilers
from riskdsl._constraints.context import Evidence
from riskdsl._data.table import Cells, Table
from riskdsl._diagnostics import Findings, Span, mistake
from riskdsl._ir.arrays import Ints
from riskdsl._ir.expr import Expr, percent
from riskdsl._ir.kinds import is_automatic
from riskdsl._ir.model import FORMAT_VERSION, Column, Feature, Model, Result, Term, Training
from riskdsl._ir.outcome_kind import Outcome
from riskdsl._ir.outcomes import Outcomes
from riskdsl._ir.spec import BinLimits, Constraint, FamilyPlan, Monotone, Name, Spec
from riskdsl._scoring.amounts import column_ranges, whole_columns


@dataclass(frozen=True, eq=False)
class Prepared:
    """A checked model with its training rows, and what they say of its features."""

    spec: Spec
    table: Table
    columns: dict[str, Column]
    evidence: Evidence
    family: FamilyPlan
    picked: Ints
    learned: list[Learned]
    constraints: list[Constraint]
    outcome: Outcome
    stated_reference: Expr | None = None
    copies: Copies | None = None

    @cached_property
    def fitted(self) -> Evidence:
        """The rows that the model is fitted to, and its statements held to. `evidence` has each person once."""
        return self.copies.with_outcomes(self.evidence.outcomes) if self.copies else self.evidence

    def model(self, used: set[str], result: Result, **parts: Any) -> Model:
        """A fitted model that reads the features in `used`."""
        spec, table = self.spec, self.table
        features = [learned.feature for learned in self.learned if learned.feature.name in used]
        weight = float(self.evidence.weight.sum())
        by_name = {feature.name: feature for feature in sorted(features, key=lambda own: own.name)}
        notes = prediction_notes(list(by_name.values()), self.evidence)
        for (axis,) in (shape.axes for shape in parts.get("shapes", ()) if len(shape.axes) == 1):
            notes += tuple(empty_bin_notes(by_name[axis.feature], axis, self.evidence))
        family = None if spec.kind.only_decides else self.family
        ranges = column_ranges(features, self.columns, self.evidence.rows)
        whole = whole_columns(ranges, features, self.evidence.rows)
        offered = [learned.feature.name for learned in self.learned]
        return Model(
            format_version=FORMAT_VERSION,
            riskdsl_version=version("riskdsl"),
            kind=spec.kind,
            name=spec.name,
            title=spec.own_label("model", offered),
            outcome=self.outcome,
            source=spec.source,
            overrides=spec.overrides,
            training=Training(
                table.label,
                table.sha256(),
                table.options,
                len(self.picked),
                weight,
                ranges=ranges,
                whole_columns=whole,
                imputed={name: int(rows.sum()) for name, rows in self.copies.gaps.items()} if self.copies else {},
            ),
            columns={name: self._stored(name, features, parts.get("terms", ())) for name in sorted(self.columns)},
            features=tuple(features),
            notes=notes,
            family=family,
            result=result,
            **parts,
        )

    def _stored(self, name: str, features: list[Feature], terms: Sequence[Term]) -> Column:
        """A card's bounds need only settle its own cuts. Levels that nothing tests may be people's identifiers."""
        spec, read = self.spec, self.columns[name]
        stated = conditions_and_amounts(replace(spec, cluster=None))
        if not any(name in expr.columns() for expr in (*stated, *(feature.expr for feature in features))):
            read = msgspec.structs.replace(read, levels=())
        if read.type == "number" and spec.kind.is_card:
            alike = alike_beyond(name, [*stated, *(term.expr for term in terms if term.role == "value")])
            read = msgspec.structs.replace(read, alike_beyond=alike)
        return read


def _bin_limits(learned: list[Learned]) -> Iterator[BinLimits]:
    """One for each place that asks for automatic bins."""
    by_place: dict[Span, list[Learned]] = defaultdict(list)
    for declared in learned:
        if declared.kind.name == "bins" and not declared.kind.values:
            by_place[declared.kind.span].append(declared)
    for span, features in by_place.items():
        most, least_share = bin_limits(features[0].kind)
        names = tuple(Name(feature.feature.name, span) for feature in features)
        yield BinLimits(span, f"bins(max = {most}, least = {100 * least_share:g}%)", names, most, least_share)


def _resolved(statement: Constraint, resolver: Resolver, learned: list[Learned], evidence: Evidence) -> Constraint:
    if isinstance(statement, Monotone):
        return settled(statement, [declared.feature for declared in learned], resolver.spec, evidence)
    return sample.resolve_constraint(statement, resolver)


def bind_without_data(spec: Spec, findings: Findings) -> Prepared:
    """For a card whose every number is stated: its features, on a table of no rows."""
    table = Table.of("no data", 0, ((use.value, Cells.of(pa.nulls(0))) for use in spec.column_uses))
    resolver, learned, constraints = Resolver(spec, table, findings), [], []
    evidence = Evidence(resolver.rows, Outcomes(np.zeros(0), np.zeros(0)))
    with findings.catching():
        learned = learn_features(resolver, evidence)
        constraints = [_resolved(statement, resolver, learned, evidence) for statement in spec.constraints]
    for declared in (own for own in learned if is_automatic(own.kind)):
        parts = "levels" if declared.kind.name == "categories" else "cuts"
        message = f"without data, the {parts} of `{declared.feature.name}` must be listed"
        findings.error(
            "wrong-feature-kind", message, declared.span, 'write `ordered("a", "b")`, `bins(10, 20)` or a condition'
        )
    findings.raise_if_failed()
    stated = spec.stated_family
    assert stated, "a card has one"
    family = FamilyPlan(stated.name, {"horizon": spec.horizons.times[-1]} if spec.horizons else {})
    outcome = kind_of(family).stated(resolver, evidence, family, [part.feature.name for part in learned])
    return Prepared(
        spec, table, resolver.columns, evidence, family, np.zeros(0, np.int64), learned, constraints, outcome
    )


def bind(spec: Spec, table: Table, findings: Findings, known: Mapping[str, Column] | None = None) -> Prepared:
    """Raises with everything in `findings` if there is a mistake. Columns in `known` keep their types."""
    resolver = Resolver(spec, table, findings, known)
    with findings.catching(spec.data.span if spec.data else None):
        sample.check_names(resolver)
    findings.raise_if_failed()
    if spec.outcome is None:
        raise mistake("incomplete", "the model has no outcome", spec.header, "add `predict COLUMN`")
    with findings.catching():
        evidence, picked, kind = sample.select(resolver, spec.stated_family)
        family = kind.family_for(spec, evidence.outcomes, findings)
        reference = sample.reference_risks(resolver, picked)
    findings.raise_if_failed()
    if spec.decide and spec.decide.at_event_rate:
        rate = evidence.total(evidence.positive) / evidence.total(evidence.where(None))
        spec = replace(spec, decide=replace(spec.decide, top=rate, text=f"decide top {percent(float(rate))}"))
    learned, constraints = [], []
    with findings.catching(spec.all_features.span if spec.all_features else None):
        learned = learn_features(resolver, evidence)
    with findings.catching():
        outcome = kind.stated(resolver, evidence, family, [declared.feature.name for declared in learned])
    copies, fitted = None, evidence
    if not findings.failed and (copies := imputed(resolver, picked, evidence, learned, outcome)):
        fitted, had_missing = (
            copies.with_outcomes(evidence.outcomes),
            {part.feature.name for part in learned if part.feature.had_missing},
        )
        learned = [
            replace(part, feature=msgspec.structs.replace(part.feature, had_missing=part.feature.name in had_missing))
            for part in learn_features(resolver, fitted)
        ]
    for statement in spec.constraints:
        with findings.catching(statement.span):
            constraints.append(_resolved(statement, resolver, learned, fitted))
    findings.raise_if_failed()
    if spec.kind.is_card:
        constraints = sorted([*constraints, *_bin_limits(learned)], key=lambda stated: stated.span.line)
    warn_of_spoilers(spec, learned, evidence, findings)
    return Prepared(
        spec, table, resolver.columns, evidence, family, picked, learned, constraints, outcome, reference, copies
    )
