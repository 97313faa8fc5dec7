"""The rows as the tree's passes read them: one lookup for a whole group of yes/no terms, and sparse amounts.

Column 0 is the intercept's. Every array of coefficients or sums is `DOUBLE_LANES` fits wide.
"""

from typing import NamedTuple

import numpy as np

from riskdsl._convex.patterns import Patterns
from riskdsl._ir.arrays import Array, Floats, Ints
from riskdsl._ir.problem import Problem
from riskdsl._jit import inner_vector_kernel
from riskdsl._lanes import load, store
from riskdsl._lanes import same_double as same
from riskdsl._search.risk_pass import RiskRows

# Features share a group while its patterns are this few, so that all the lookups stay near the processor.
_MOST_PATTERNS = 200


class Sparse(NamedTuple):
    """Line i has `values[starts[i]:starts[i + 1]]` in those `columns`."""

    starts: Ints
    columns: Array
    values: Floats


class Design(NamedTuple):
    pattern_of: Array  # by group and row
    group_starts: Ints  # a group's first pattern
    group_of: Ints  # by column, or -1
    patterns: Sparse  # the columns that each turns on
    amounts: Sparse  # by row
    positive: Floats  # each row's share of all weight, by class
    negative: Floats
    risk_rows: RiskRows


def _sparse(matrices: list[tuple[Array, Ints]]) -> Sparse:
    """The lines of some matrices, one after another. Each comes with the numbers of its columns."""
    counts, columns, values = [np.zeros(1, dtype=np.int64)], [np.zeros(0, dtype=np.int64)], [np.zeros(0)]
    for matrix, numbers in matrices:
        lines, places = np.nonzero(matrix)
        counts.append(np.bincount(lines, minlength=len(matrix)))
        columns.append(numbers[places])
        values.append(matrix[lines, places])
    return Sparse(np.cumsum(np.concatenate(counts)), np.concatenate(columns).astype(np.uint32), np.concatenate(values))


def design_of(problem: Problem, terms: Ints, rows: Ints, risk_rows: RiskRows) -> Design:
    """Column c is `terms[c - 1]`, and the rows are in the order given."""
    column_of = np.zeros(len(problem.terms), dtype=np.int64)
    column_of[terms] = np.arange(1, len(terms) + 1)
    flags, amounts = terms[problem.slot[terms] < 0], terms[problem.slot[terms] >= 0]
    groups: list[Patterns] = []
    for feature in dict.fromkeys(problem.feature_of[flags].tolist()):
        own = Patterns.of(problem, flags[problem.feature_of[flags] == feature])
        if groups and (joined := groups[-1].joined(own)).count <= _MOST_PATTERNS:
            groups[-1] = joined
        else:
            groups.append(own)
    starts = np.cumsum([0, *(group.count for group in groups)])
    pattern_of, group_of = np.empty((len(groups), len(rows)), dtype=np.uint32), np.full(len(terms) + 1, -1)
    for index, group in enumerate(groups):
        pattern_of[index] = starts[index] + group.of_row[rows]
        group_of[column_of[group.terms]] = index
    share, aim = (problem.weight / problem.weight.sum())[rows], problem.outcomes.aim[rows]
    return Design(
        pattern_of,
        starts,
        group_of,
        _sparse([(group.flags(problem), column_of[group.terms]) for group in groups]),
        _sparse([(problem.values(amounts).T[rows], column_of[amounts])]),
        share * aim,
        share * (1 - aim),
        risk_rows,
    )


@inner_vector_kernel
def fill_lookup(design: Design, groups: Array, coefficients: Floats, lookup: Floats) -> None:
    """What each pattern of these groups adds to the linear predictor."""
    patterns = design.patterns
    for group in groups:
        for pattern in range(design.group_starts[group], design.group_starts[group + 1]):
            total = same(0)
            for column in patterns.columns[patterns.starts[pattern] : patterns.starts[pattern + 1]]:
                total = total + load(coefficients, column)
            store(lookup, pattern, total)


@inner_vector_kernel
def multiply(design: Design, groups: Array, coefficients: Floats, lookup: Floats, first: int, out: Floats) -> None:
    """X times the coefficients, for as many rows from `first` on as `out` has."""
    amounts, starts = design.amounts, design.amounts.starts[first:]
    for row in range(len(out)):
        total = load(coefficients, 0)
        for entry in range(np.uint64(starts[row]), np.uint64(starts[row + 1])):
            total = total + same(amounts.values[entry]) * load(coefficients, amounts.columns[entry])
        store(out, row, total)
    for group in groups:
        pattern_of = design.pattern_of[group][first:]
        for row in range(len(out)):
            store(out, row, load(out, row) + load(lookup, pattern_of[row]))


@inner_vector_kernel
def gather(design: Design, groups: Array, values: Floats, first: int, by_pattern: Floats, by_column: Floats) -> None:
    """Adds X' times the values of the rows from `first` on. The groups' part stays `by_pattern`."""
    amounts, starts = design.amounts, design.amounts.starts[first:]
    total = load(by_column, 0)
    for row in range(len(values)):
        value = load(values, row)
        total = total + value
        for entry in range(np.uint64(starts[row]), np.uint64(starts[row + 1])):
            column = amounts.columns[entry]
            store(by_column, column, load(by_column, column) + same(amounts.values[entry]) * value)
    store(by_column, 0, total)
    for group in groups:
        pattern_of = design.pattern_of[group][first:]
        for row in range(len(values)):
            store(by_pattern, pattern_of[row], load(by_pattern, pattern_of[row]) + load(values, row))


@inner_vector_kernel
def empty_patterns(design: Design, groups: Array, by_pattern: Floats, by_column: Floats) -> None:
    """Moves each pattern's sum to the columns that it turns on."""
    patterns = design.patterns
    for group in groups:
        for pattern in range(design.group_starts[group], design.group_starts[group + 1]):
            value = load(by_pattern, pattern)
            for column in patterns.columns[patterns.starts[pattern] : patterns.starts[pattern + 1]]:
                store(by_column, column, load(by_column, column) + value)
            store(by_pattern, pattern, same(0))
