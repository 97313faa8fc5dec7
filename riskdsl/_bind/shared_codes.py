"""A code that several columns have on the same rows, such as "no record": one fact, and so one line of a card."""

from collections import defaultdict
from collections.abc import Iterator, Set

import numpy as np
from msgspec.structs import replace

from riskdsl._constraints.context import Evidence
from riskdsl._ir.arrays import Mask
from riskdsl._ir.lines import stated_lines
from riskdsl._ir.model import Feature, SharedCode, sharing
from riskdsl._ir.spec import Points, RiskLimit, Spec
from riskdsl._ir.stated_points import scores_only_its_values, shared_line_name
from riskdsl._ir.weights import rare_below

# Columns still share a code if it is in only some of them on rare rows, which are at most this share of its own.
_STRAY_SHARE = 0.05


def with_shared_codes(features: list[Feature], spec: Spec, evidence: Evidence) -> list[Feature]:
    """The same features, each with the codes that it shares."""
    if any(
        isinstance(statement, RiskLimit) for statement in spec.constraints
    ):  # it goes through all mixes of a line's columns
        return features
    if not evidence.rows.size:
        return features
    by_code: dict[float, list[Feature]] = defaultdict(list)
    for feature in sorted(features, key=lambda feature: feature.name):
        if feature.raw.bare.op == "column":
            for code in feature.specials:
                by_code[code].append(feature)
    shared = defaultdict(list)
    for code, holders in sorted(by_code.items()):
        for line, members in _lines_of(code, holders, spec, evidence):
            for member in members:
                shared[member.name].append(SharedCode(code, line))
    return [replace(feature, shared=tuple(shared[feature.name])) for feature in features]


def _lines_of(
    code: float, holders: list[Feature], spec: Spec, evidence: Evidence
) -> Iterator[tuple[str, list[Feature]]]:
    """A feature in which statements give the code its points takes no part, unless `points` names the line."""
    named = {line for feature in holders if spec.stated(Points, line := shared_line_name(code, feature.name))}
    for members in _on_the_same_rows(holders, code, evidence) if named else ():
        if lines := named & {shared_line_name(code, feature.name) for feature in members}:
            yield min(lines), members
            holders = [feature for feature in holders if feature not in members]
    free = [feature for feature in holders if not scores_only_its_values(spec, feature.name, bool(feature.groups))]
    free = [feature for feature in free if feature.has_code(code) not in stated_lines(spec.constraints, feature)]
    for members in _on_the_same_rows(free, code, evidence):
        yield shared_line_name(code, members[0].name), members


def _on_the_same_rows(features: list[Feature], code: float, evidence: Evidence) -> Iterator[list[Feature]]:
    rows_of = {feature.name: evidence.where(feature.has_code(code)) for feature in features}
    counts, fewest = evidence.counts, rare_below(evidence.counts)

    def are_alike(rows: Mask, others: Mask) -> bool:
        strays, common = counts[rows ^ others].sum(), counts[rows & others].sum()
        return bool(common >= fewest and strays < min(fewest, _STRAY_SHARE * common))

    left = sorted(features, key=lambda feature: counts[rows_of[feature.name]].sum())
    while left:
        first, *left = left
        members = [first, *(feature for feature in left if are_alike(rows_of[first.name], rows_of[feature.name]))]
        left = [feature for feature in left if feature not in members]
        if len({feature.raw.bare for feature in members}) > 1:
            yield members


def shared_lines(features: list[Feature]) -> list[Feature]:
    """For each shared code, a yes/no feature that is on where all its columns have it."""
    return [shared.as_feature(members, members, features) for shared, members in sharing(features).items()]


def narrowed_lines(features: list[Feature], used: Set[str], evidence: Evidence) -> dict[str, Feature]:
    """The lines on a card, reading its own variables and as few others as leave them on in the same training rows."""
    lines, variables = {}, [feature for feature in features if feature.name in used]
    for shared, members in sharing(features).items():
        if shared.line in used:
            rows_of = {feature.name: evidence.where(feature.has_code(shared.code)) for feature in members}
            read = [feature for feature in members if feature.name in used]
            for other in sorted(members, key=lambda feature: rows_of[feature.name].sum()):
                if (
                    not read
                    or (np.all([rows_of[feature.name] for feature in read], axis=0) & ~rows_of[other.name]).any()
                ):
                    read.append(other)
            lines[shared.line] = shared.as_feature(read, members, variables)
    return lines
