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
    if any(isinstance(each, RiskLimit) for each in spec.constraints):  # it goes through all mixes of a line's columns
        return features
    if not evidence.rows.size:
        return features
    by_code: dict[float, list[Feature]] = defaultdict(list)
    for feature in sorted(features, key=lambda each: each.name):
        if feature.raw.bare.op == "column":
            for code in feature.specials:
                by_code[code].append(feature)
    shared = defaultdict(list)
    for code, holders in sorted(by_code.items()):
        for line, members in _lines_of(code, holders, spec, evidence):
            for each in members:
                shared[each.name].append(SharedCode(code, line))
    return [replace(each, shared=tuple(shared[each.name])) for each in features]


def _lines_of(
    code: float, holders: list[Feature], spec: Spec, evidence: Evidence
) -> Iterator[tuple[str, list[Feature]]]:
    """A feature in which statements give the code its points takes no part, unless `points` names the line."""
    named = {line for each in holders if spec.stated(Points, line := shared_line_name(code, each.name))}
    for members in _on_the_same_rows(holders, code, evidence) if named else ():
        if lines := named & {shared_line_name(code, each.name) for each in members}:
            yield min(lines), members
            holders = [each for each in holders if each not in members]
    free = [each for each in holders if not scores_only_its_values(spec, each.name, bool(each.groups))]
    free = [each for each in free if each.has_code(code) not in stated_lines(spec.constraints, each)]
    for members in _on_the_same_rows(free, code, evidence):
        yield shared_line_name(code, members[0].name), members


def _on_the_same_rows(features: list[Feature], code: float, evidence: Evidence) -> Iterator[list[Feature]]:
    rows_of = {each.name: evidence.where(each.has_code(code)) for each in features}
    counts, fewest = evidence.counts, rare_below(evidence.counts)

    def are_alike(rows: Mask, others: Mask) -> bool:
        strays, common = counts[rows ^ others].sum(), counts[rows & others].sum()
        return bool(common >= fewest and strays < min(fewest, _STRAY_SHARE * common))

    left = sorted(features, key=lambda each: counts[rows_of[each.name]].sum())
    while left:
        first, *left = left
        members = [first, *(each for each in left if are_alike(rows_of[first.name], rows_of[each.name]))]
        left = [each for each in left if each not in members]
        if len({each.raw.bare for each in members}) > 1:
            yield members


def shared_lines(features: list[Feature]) -> list[Feature]:
    """For each shared code, a yes/no feature that is on where all its columns have it."""
    return [shared.as_feature(members, members, features) for shared, members in sharing(features).items()]


def narrowed_lines(features: list[Feature], used: Set[str], evidence: Evidence) -> dict[str, Feature]:
    """The lines on a card, reading its own variables and as few others as leave them on in the same training rows."""
    lines, variables = {}, [each for each in features if each.name in used]
    for shared, members in sharing(features).items():
        if shared.line in used:
            rows_of = {each.name: evidence.where(each.has_code(shared.code)) for each in members}
            read = [each for each in members if each.name in used]
            for other in sorted(members, key=lambda each: rows_of[each.name].sum()):
                if not read or (np.all([rows_of[each.name] for each in read], axis=0) & ~rows_of[other.name]).any():
                    read.append(other)
            lines[shared.line] = shared.as_feature(read, members, variables)
    return lines
