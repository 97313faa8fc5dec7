"""What `predict` says of a row that is unlike any training row."""

from collections.abc import Iterator

import numpy as np

from riskdsl._constraints.context import Evidence
from riskdsl._ir import limits
from riskdsl._ir.expr import Comparison, Expr, Scalar, constant, joined, spell
from riskdsl._ir.model import Axis, Feature, Note, sharing
from riskdsl._scoring.predict import locate


def prediction_notes(features: list[Feature], evidence: Evidence) -> tuple[Note, ...]:
    """What to report of rows that are unlike any training row."""
    notes: dict[Expr, str] = {}
    lines = {code.line for code in sharing(features)}
    for feature in (feature for feature in features if feature.name not in lines):
        if not feature.had_missing:
            notes.setdefault(Expr("missing", (feature.raw.without_truth,)), f"{feature.name} is missing")
        for code in feature.specials:
            is_code = feature.has_code(code)
            if evidence.rows.size and not evidence.rows.occurring(is_code).true.any():
                notes.setdefault(is_code, f"{feature.name} has the code {spell(code)}, which training never saw")
        if feature.levels:
            notes.setdefault(_outside(feature.expr, feature.levels), f"{feature.name} has an unseen level")
            continue
        for part in feature.expr.walk():
            if part.op == "true":
                notes.setdefault(_outside(part.args[0], (0.0, 1.0)), f"{part.args[0].bare.value} is neither yes nor no")
            elif part.op == "column":
                values = evidence.rows.occurring(part)
                if values.levels is not None and len(levels := values.distinct()) <= limits.LEVELS and levels:
                    notes.setdefault(_outside(part, tuple(levels)), f"{part.value} has an unseen level")
    notes |= _partly_shared_codes(features)
    return tuple(Note(when, text) for when, text in notes.items())


def _partly_shared_codes(features: list[Feature]) -> dict[Expr, str]:
    notes = {}
    for shared, members in sharing(features).items():
        read = (
            part
            for feature in features
            if feature.name == shared.line
            for part in feature.expr.walk()
            if part.op == "=="
        )
        tests = list(dict.fromkeys([*(feature.has_code(shared.code) for feature in members), *read]))
        if len(tests) > 1:
            lacks = [Expr("or", (Expr("missing", test.args[:1]), Expr("not", (test,)))) for test in tests]
            text = f"the code {spell(shared.code)} is in only some of the columns that share it"
            notes[Expr("and", (joined("or", tests), joined("or", lacks)))] = text
    return notes


def empty_bin_notes(feature: Feature, axis: Axis, evidence: Evidence) -> Iterator[Note]:
    """For the stated bins and levels of a GAM's shape that hold no training row."""
    if feature.kind in ("number", "trees", "spline") or not (axis.edges or feature.levels):
        return
    regular = axis.size - feature.extra_slots
    rows_in = np.bincount(locate(axis, feature, evidence.rows)[0], minlength=regular)[:regular]
    for slot in np.flatnonzero(rows_in == 0).tolist():
        yield Note(_in_slot(feature, axis, slot), f"{feature.name} is in a bin that training never saw")


def _in_slot(feature: Feature, axis: Axis, slot: int) -> Expr:
    if axis.form == "levels":
        return Expr("in", (feature.expr, *map(constant, feature.level_groups[slot])))
    ops: tuple[Comparison, ...] = (">=", "<") if axis.form == "steps" else (">", "<=")
    ends = zip(ops, (slot - 1, slot), strict=True)
    tests = [Expr(op, (feature.expr, constant(axis.edges[at]))) for op, at in ends if 0 <= at < len(axis.edges)]
    return tests[0] if len(tests) == 1 else Expr("and", tuple(tests))


def _outside(expr: Expr, levels: tuple[Scalar, ...]) -> Expr:
    return Expr("not", (Expr("in", (expr, *map(constant, levels))),))
