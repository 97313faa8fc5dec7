"""Learns each feature from the training rows: its kind, levels, range and fill."""

from dataclasses import dataclass
from itertools import islice
from typing import cast

import numpy as np
from msgspec.structs import replace

from riskdsl._bind.binning import pooled_levels
from riskdsl._bind.identifiers import unfit_reason
from riskdsl._bind.lines import check_stated_lines, layout_of, line_labels, value_labels
from riskdsl._bind.neutral import with_neutral_lines
from riskdsl._bind.preparations import Preparations, refuse_unfit_fills
from riskdsl._bind.resolve import Resolver, as_condition
from riskdsl._bind.shared_codes import shared_lines, with_shared_codes
from riskdsl._constraints.context import Evidence
from riskdsl._diagnostics import Span, did_you_mean, listing, mistake
from riskdsl._ir import limits
from riskdsl._ir.expr import Expr, Scalar, column, spell, spell_name
from riskdsl._ir.kinds import hint_for_unknown_feature, refuse_misfits
from riskdsl._ir.lines import stated_lines, value_lines
from riskdsl._ir.model import Feature, Layout
from riskdsl._ir.spec import DeclaredFeature, FeatureKind, Form, Name, Points, Shaped, Spec
from riskdsl._ir.stated_points import has_fixed_points, may_name_a_shared_line, must_score
from riskdsl._ir.values import Values
from riskdsl._ir.weights import rare_below


@dataclass(frozen=True, eq=False)
class Learned:
    feature: Feature
    kind: Form
    span: Span
    layout: Layout = "each"
    unestimated: tuple[Expr, ...] = ()  # the tests of lines that get no term
    is_shared_code: bool = False

    @property
    def rare_levels(self) -> list[Expr]:
        return [level for test in self.unestimated if test.op == "in" for level in test.args[1:]]


def learn_features(resolver: Resolver, evidence: Evidence) -> list[Learned]:
    spec, findings = resolver.spec, resolver.findings
    declared = {feature.name.value: feature for feature in spec.features}
    inferred = _remaining_columns(resolver)
    for use in [*spec.feature_uses, *spec.specials]:
        if use.value not in declared and use.value not in inferred and not spec.needs_no_feature(use):
            hint = hint_for_unknown_feature(use, [*declared, *inferred], spec)
            findings.error("unknown-feature", f"`{use.value}` is not a feature", use.span, hint)
    everything = sorted([*inferred.values(), *declared.values()], key=lambda declared: declared.name.span.line)
    preparations = Preparations(resolver)
    preparations.learn_fills(evidence, [declared.expr for declared in everything])
    learned = []
    for stated in everything:
        with findings.catching(stated.name.span):
            learned.append(_learn(stated, stated.name.value in inferred, preparations, resolver, evidence))
    refuse_misfits(spec, {declared.feature.name: declared.kind for declared in learned}, findings)
    features = with_shared_codes([declared.feature for declared in learned], spec, evidence)
    learned = [
        _with_neutral(declared, feature, spec, evidence) for declared, feature in zip(learned, features, strict=True)
    ]
    for line in shared_lines(features) if spec.kind.is_card else ():
        span = next(
            declared.span for declared in learned if any(code.line == line.name for code in declared.feature.shared)
        )
        learned.append(Learned(line, Form("binary", span), span, is_shared_code=True))
    offered = [*declared, *inferred, *(declared.feature.name for declared in learned if declared.is_shared_code)]
    for name in (
        name for statement in spec.constraints if isinstance(statement, Points) for name in statement.features
    ):
        if may_name_a_shared_line(name.value) and name.value not in offered:
            hint = did_you_mean(name.value, filter(may_name_a_shared_line, offered))
            findings.error("unknown-feature", f"the columns share no `{name.value}`", name.span, hint)
    return learned


def _with_neutral(learned: Learned, feature: Feature, spec: Spec, evidence: Evidence) -> Learned:
    feature, termless = with_neutral_lines(feature, spec, evidence) if spec.kind.is_card else (feature, ())
    return Learned(feature, learned.kind, learned.span, learned.layout, termless)


def _remaining_columns(resolver: Resolver) -> dict[str, DeclaredFeature]:
    spec, table = resolver.spec, resolver.table
    if not spec.all_features:
        return {}
    left_out = {table.find(name) for name in spec.kept_from_all}
    spelled = {table.find(use.value): use.value for use in (*spec.feature_uses, *spec.column_uses)}
    names = [spelled.get(header, header) for header in table.columns if header not in left_out]
    unfit = {name: reason for name in names if (reason := unfit_reason(name, resolver))}
    refused = [name for name, reason in unfit.items() if reason.is_plain]
    span = spec.all_features.span
    if unfit:
        excepted = ", ".join(map(spell_name, [*(name.value for name in spec.all_features.excepted), *unfit]))
        message = "; ".join(f"`{name}` looks like {reason.looks_like}" for name, reason in unfit.items())
        hint = f"write `features all except {excepted}`, or name it in a `feature` statement to keep it"
        if refused:
            resolver.findings.error("identifier", message, span, hint)
        else:
            resolver.findings.warn("identifier", message, span, hint)
    return {name: DeclaredFeature(Name(name, span), column(name), None) for name in names if name not in refused}


def _learn(
    declared: DeclaredFeature, under_all: bool, preparations: Preparations, resolver: Resolver, evidence: Evidence
) -> Learned:
    spec, name, span = resolver.spec, declared.name.value, declared.name.span
    expr = preparations.wrap(resolver.resolve(declared.expr, span))
    type_, values = resolver.type(expr), evidence.rows.occurring(expr)
    known = values.numbers[~values.missing]
    low, high = (float(known.min()), float(known.max())) if len(known) else (0.0, 0.0)
    specials = tuple(float(argument.value) for argument in expr.args[1:]) if expr.op == "unless" else ()
    if (
        type_ == "number"
        and not specials
        and len(known)
        and ((known == 0) | (known == 1)).all()
        and expr.bare.op == "column"
    ):
        type_ = "flag"
    kind = declared.kind
    if under_all and spec.all_features and (general := spec.all_features.kind):
        has_many_values = bool(((known != low) & (known != high)).any()) or (general.name == "bins" and bool(specials))
        kind = (
            general
            if (type_ == "number" and has_many_values) or (type_, general.name) == ("text", "categories")
            else None
        )
    kind = kind or Form(_inferred_kind(resolver, name, "number" if specials and type_ == "flag" else type_), span)
    _refuse_wrong_type(name, kind, type_)
    if max(-low, high) > limits.MAGNITUDE:
        raise mistake("limit", f"`{name}` has values too large to fit")
    levels: tuple[Scalar, ...] = ()
    if kind.name == "binary":
        expr = as_condition(expr)
    elif kind.name == "categories":
        if not declared.kind:
            resolver.refuse_lookalikes(expr.bare, f"write `feature {spell_name(name)}: categories` to keep them apart")
        resolver.warn_of_merged_codes(expr.bare, span)
        levels = _listed_levels(name, expr, kind, values, resolver) if kind.values else _levels(name, values)
    elif kind.name == "ordered":
        levels = _listed_levels(name, expr, kind, values, resolver)
    refuse_unfit_fills(expr)
    if evidence.rows.size and not len(known) and not specials and must_score(spec.constraints, name):
        hint = f"write `fill VALUE for {spell_name(name)}`, or take the feature out"
        raise mistake("no-rows", f"`{name}` has points, and is missing in every training row", hint=hint)
    label = name if (stated := spec.label_of(name)) is None else stated
    had_missing = bool(evidence.rows.occurring(expr.args[0] if specials else expr).missing.any())
    whole = bool((known == np.round(known)).all()) and bool(evidence.rows.size)
    specials = specials if expr.op == "unless" else ()
    feature = Feature(name, label, cast(FeatureKind, kind.name), expr, levels, specials, had_missing, low, high, whole)
    if spec.scaling and kind.name == "number" and not whole:
        message = f"a scorecard's score is whole, and `{name}` has fractions"
        raise mistake("wrong-feature-kind", message, hint="give it the kind `bins`, or `round` it")
    feature = _binned(feature, kind, evidence)
    is_free = spec.kind.is_card and not has_fixed_points(spec.constraints, name)
    if kind.name == "categories" and is_free and spec.takes_its_shape_from_rows(name):
        feature, kind = _by_event_rate(feature, kind, evidence), Form("ordered", kind.span)
    check_stated_lines(feature, kind, spec)
    feature = replace(feature, value_labels=tuple(value_labels(feature, resolver)))
    feature = replace(feature, line_labels=tuple(line_labels(feature, kind, spec)))
    if feature.is_missing in stated_lines(spec.constraints, feature):
        feature = replace(feature, had_missing=True)
    return Learned(feature, kind, span, layout_of(feature, kind, spec, evidence))


def _binned(feature: Feature, kind: Form, evidence: Evidence) -> Feature:
    if kind.name == "bins":
        return replace(feature, cuts=tuple(map(float, kind.values)))
    if "groups" in kind.options:
        levels = iter(feature.levels)
        return replace(feature, groups=tuple(tuple(islice(levels, len(group))) for group in kind.options["groups"]))
    if kind.name == "categories" and kind.options:
        return replace(feature, groups=pooled_levels(feature, kind, evidence))
    return feature


def _by_event_rate(feature: Feature, kind: Form, evidence: Evidence) -> Feature:
    """Its levels as the grades of an `ordered` feature. Rare ones join their neighbours, unless groups are stated."""
    least = {"least": rare_below(evidence.counts) / evidence.counts.sum()}
    groups = feature.groups or pooled_levels(feature, Form(kind.name, kind.span, options=least), evidence)
    if "groups" in kind.options:
        tests = dict(zip(groups, map(evidence.where, value_lines(feature)), strict=True))
        rates = {group: evidence.outcomes.excess[rows].sum() / max(rows.sum(), 1) for group, rows in tests.items()}
        groups = tuple(sorted(groups, key=rates.__getitem__))
    return replace(feature, kind="ordered", groups=groups, levels=tuple(level for group in groups for level in group))


def _inferred_kind(resolver: Resolver, name: str, type_: str | None) -> FeatureKind:
    if type_ != "number":
        return "binary" if type_ == "flag" else "categories"
    if resolver.spec.kind.is_card:
        return "bins" if resolver.spec.scaling else "thresholds"
    if any(statement.bends_throughout for statement in resolver.spec.stated(Shaped, name)):
        return "spline"
    return "spline" if resolver.spec.learner and resolver.spec.learner.name == "least_squares" else "trees"


def _refuse_wrong_type(name: str, kind: Form, type_: str | None) -> None:
    if kind.name == "binary" and type_ != "flag":
        hint = f"define a condition, such as `feature yes_{name} = {spell_name(name)} == ...`"
        raise mistake("wrong-feature-kind", f"`{name}` is not yes or no, so it cannot be `binary`", hint=hint)
    if kind.name not in ("binary", "categories", "ordered") and type_ == "text":
        hint = "use `categories` or `ordered`"
        raise mistake("wrong-feature-kind", f"`{name}` is text, so it cannot be `{kind.name}`", hint=hint)


def _levels(name: str, values: Values) -> tuple[Scalar, ...]:
    count = len(np.unique(values.numbers[~values.missing]))
    if count > limits.LEVELS:
        message = f"`{name}` has {count:,} levels, and a feature may have at most {limits.LEVELS:,}"
        raise mistake("limit", message, hint="group the levels with `in (...)`, or leave the column out")
    return tuple(values.distinct())


def _listed_levels(name: str, expr: Expr, kind: Form, values: Values, resolver: Resolver) -> tuple[Scalar, ...]:
    listed, present = tuple(resolver.matching(expr, value).value for value in kind.values), _levels(name, values)
    if repeated := [level for level in listed if listed.count(level) > 1]:
        raise mistake("stated-twice", f"{spell(repeated[0])} is listed twice", kind.span)
    if unlisted := [level for level in present if level not in listed]:
        hint = f"add them to `{'groups' if 'groups' in kind.options else kind.name}`, or mark them with `missing`"
        raise mistake("unlisted-level", f"`{name}` also has {listing(map(spell, unlisted), 6)}", hint=hint)
    if kind.name == "categories" and present and (absent := [level for level in listed if level not in present]):
        resolver.findings.warn("absent-level", f"`{name}` is never {listing(map(spell, absent), 6)}", kind.span)
    return listed
