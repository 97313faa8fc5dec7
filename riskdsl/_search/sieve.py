"""Goes through all ways to add three yes/no terms to a set, and keeps those whose table could rival the best.

No score on some terms has a lower loss than their table's entropy, and no rule costs less than each
cell's cheaper answer. Rows are bits, sorted by cell and class. A row is entered once for each binary
digit of its weight, which is rounded down, so the bounds stay valid.
"""

import math
from typing import NamedTuple

import numpy as np

from riskdsl._ir.arrays import Array, Floats, Ints
from riskdsl._jit import inner_kernel, inner_vector_kernel, kernel
from riskdsl._search.logistic import relax
from riskdsl._search.popcount import LANES, count_shared
from riskdsl._search.scores import LEADING, SLACK, box_for
from riskdsl._search.structure import may_hold, open_points
from riskdsl._search.table import cells_of
from riskdsl._search.task import NEGATIVE, POSITIVE, Task


class Entries(NamedTuple):
    """Each row once for each binary digit of its weight, sorted by digit."""

    flags: Array  # by row, then by term in the order of the walk
    row: Ints
    digit: Ints
    side: Ints  # POSITIVE or NEGATIVE


class Bits(NamedTuple):
    """Words of 64 entries. Stretch 2 * cell + class is the words from `starts[stretch]` on.

    The columns are one of ones, one of zeros, and the candidate terms.
    """

    words: Ints
    shifts: Ints
    starts: Ints
    x: Floats


ONES, ZEROS, FIRST_TERM = range(3)


@kernel
def pack(task: Task, entries: Entries, prefix: Ints, start: int) -> Bits:
    """The candidates from `start` on, split by the cells of the prefix."""
    cell_of, x = cells_of(task.rows, prefix)
    stretches, terms, digits = 2 * x.shape[1], entries.flags.shape[1] - start, entries.digit[-1] + 1
    places = np.zeros((stretches, digits), dtype=np.int64)
    for entry in range(len(entries.row)):
        places[2 * cell_of[entries.row[entry]] + entries.side[entry], entries.digit[entry]] += 1
    starts, total = np.zeros(stretches + 1, dtype=np.int64), 0
    for stretch in range(stretches):
        for digit in range(digits):
            places[stretch, digit], total = 64 * total, total + (places[stretch, digit] + 63) // 64
        starts[stretch + 1] = total
    words, shifts = (
        np.zeros((total, FIRST_TERM + terms + LANES), dtype=np.int64),
        np.zeros(total, dtype=np.int64),
    )
    for entry in range(len(entries.row)):
        row, digit = entries.row[entry], entries.digit[entry]
        stretch = 2 * cell_of[row] + entries.side[entry]
        word, bit = places[stretch, digit] >> 6, places[stretch, digit] & 63
        places[stretch, digit] += 1
        shifts[word] = digit
        words[word, ONES] |= 1 << bit
        target, flags = words[word][FIRST_TERM:], entries.flags[row][start:]
        for term in range(terms):
            target[term] |= np.int64(flags[term]) << bit
    return Bits(words, shifts, starts, x)


@inner_kernel
def _split(bits: Bits, column: int, into: Bits) -> int:
    """Splits each cell by a column, leaves out what is empty, and returns the number of cells."""
    cells, total, last = 0, 0, len(into.x) - 1
    for cell in range(bits.x.shape[1]):
        for value in range(2):
            for side in range(2):
                for word in range(bits.starts[2 * cell + side], bits.starts[2 * cell + side + 1]):
                    mask = bits.words[word, ONES] & (bits.words[word, column] ^ (value - 1))
                    if mask:
                        source, target = bits.words[word][column:], into.words[total][column:]
                        for term in range(len(source)):
                            target[term] = source[term] & mask
                        into.words[total, ONES], into.shifts[total] = mask, bits.shifts[word]
                        total += 1
                into.starts[2 * cells + side + 1] = total
            if total > into.starts[2 * cells]:
                for term in range(last):
                    into.x[term, cells] = bits.x[term, cell]
                into.x[last, cells] = value
                cells += 1
    return cells


@inner_kernel
def _count(bits: Bits, cells: int, column: int, first: int, out: Floats) -> None:
    """The weight in each stretch that this column shares with each column from `first` on."""
    for stretch in range(2 * cells):
        counts = out[stretch]
        for lane in range(first, bits.words.shape[1] - LANES, LANES):
            count_shared(bits.words, bits.shifts, bits.starts[stretch], bits.starts[stretch + 1], column, lane, counts)


@inner_kernel
def _entropy(positive: float, negative: float) -> float:
    if positive == 0 or negative == 0:
        return 0.0
    return -positive * math.log(positive / (positive + negative)) - negative * math.log(
        negative / (positive + negative)
    )


@inner_vector_kernel
def _rough_bounds(
    is_rule: bool,
    costs: Floats,
    totals: Floats,
    singles: Floats,
    both: Floats,
    cells: int,
    second: int,
    out: Floats,
) -> None:
    """A bound for each last term. For a score: the entropy without it, less a chi-squared bound on its gain."""
    entropy = 0.0
    for last in range(len(out)):
        out[last] = 0.0
    no_positive, no_negative, yes_positive, yes_negative = costs[0], costs[1], costs[2], costs[3]
    for cell in range(cells):
        all_p, all_n = singles[2 * cell + POSITIVE][second + 1 :], singles[2 * cell + NEGATIVE][second + 1 :]
        both_p, both_n = both[2 * cell + POSITIVE][second + 1 :], both[2 * cell + NEGATIVE][second + 1 :]
        on_p, on_n = singles[2 * cell + POSITIVE, second], singles[2 * cell + NEGATIVE, second]
        for value in range(2):
            p, n = (on_p, on_n) if value else (totals[2 * cell + POSITIVE] - on_p, totals[2 * cell + NEGATIVE] - on_n)
            with_all, with_both = 1.0 - value, 2.0 * value - 1
            if is_rule:
                for last in range(len(out)):
                    a, b = (
                        with_all * all_p[last] + with_both * both_p[last],
                        with_all * all_n[last] + with_both * both_n[last],
                    )
                    no, yes = no_positive * a + no_negative * b, yes_positive * a + yes_negative * b
                    rest_no, rest_yes = (
                        no_positive * p + no_negative * n - no,
                        yes_positive * p + yes_negative * n - yes,
                    )
                    out[last] += (no if no < yes else yes) + (rest_no if rest_no < rest_yes else rest_yes)
            elif p and n:
                entropy += _entropy(p, n)
                factor = (p + n) / (p * n)
                for last in range(len(out)):
                    a, b = (
                        with_all * all_p[last] + with_both * both_p[last],
                        with_all * all_n[last] + with_both * both_n[last],
                    )
                    out[last] -= factor * (a * n - b * p) ** 2 / ((a + b) * (p + n - a - b) + 1e-30)
    for last in range(0 if is_rule else len(out)):
        out[last] = (out[last] + entropy) * costs[0] - 1e-12


@kernel
def _score_may_rival(
    task: Task,
    bits: Bits,
    cells: int,
    counts: Floats,
    second: int,
    last: int,
    support: Ints,
    unit: float,
    ceiling: float,
) -> bool:
    """By the table's entropy, then by the best real coefficients. `counts` has totals, singles and pairs."""
    weights, entropy = np.empty((2, 4 * cells)), 0.0
    for stretch in range(2 * cells):
        one, other, both = counts[1, stretch, second], counts[1, stretch, last], counts[2, stretch, last]
        target = weights[stretch % 2][stretch // 2 * 4 :]
        target[0], target[1] = (counts[0, stretch, 0] - one - other + both) * unit, (one - both) * unit
        target[2], target[3] = (other - both) * unit, both * unit
    for cell in range(4 * cells):
        entropy += _entropy(weights[POSITIVE, cell], weights[NEGATIVE, cell])
    if entropy * (1 - 1e-12) >= ceiling:
        return False
    known = len(support) - 2
    x = np.zeros((LEADING + len(support), 4 * cells))
    for cell in range(4 * cells):
        x[0, cell], x[LEADING + known, cell], x[LEADING + known + 1, cell] = 1.0, cell & 1, cell >> 1 & 1
        for term in range(known):
            x[LEADING + term, cell] = bits.x[term, cell // 4]
    box, theta = box_for(task, support), np.zeros(len(x))
    return bool(
        relax(x, weights[POSITIVE], weights[NEGATIVE], box, theta, ceiling, 1e3 * SLACK, task.stop)[0] < ceiling
    )


@kernel
def sift(
    task: Task, bits: Bits, terms: Ints, prefix: Ints, first: int, costs: Floats, ceiling: float, kept: Ints
) -> tuple[int, int]:
    """Writes the sets that may stay under the ceiling, and returns their number and the column to go on from.

    `terms` names the columns. With `first` at ZEROS, the sets have two new terms instead of three.
    `costs` are those of one unit of weight: no by class, then yes by class; for a score, its share.
    """
    (total, width), cells = bits.words.shape, 2 * bits.x.shape[1]
    part = Bits(
        np.empty((2 * total, width), dtype=np.int64), np.empty(2 * total, dtype=np.int64),
        np.zeros(2 * cells + 3, dtype=np.int64), np.empty((len(prefix) + 1, cells)),
    )  # fmt: skip
    counts, totals, rough = np.zeros((3, 2 * cells, width + LANES)), np.empty(2 * cells), np.empty(width)
    support = np.empty(kept.shape[1], dtype=np.int64)
    for place in range(len(prefix)):
        support[place] = prefix[place]
    points, found, end = open_points(len(support)), 0, len(terms)
    for column in range(first, FIRST_TERM if first == ZEROS else end - 2):
        if found and found + (end - column) ** 2 // 2 > len(kept) // 2:
            return found, column
        cells = _split(bits, column, part)
        for stretch in range(2 * cells):
            count_shared(
                part.words,
                part.shifts,
                part.starts[stretch],
                part.starts[stretch + 1],
                ONES,
                ONES,
                counts[0, stretch],
            )
            totals[stretch] = counts[0, stretch, ONES]
        _count(part, cells, ONES, column + 1, counts[1])
        support[len(prefix)] = terms[column]
        for second in range(column + 1, end - 1):
            if task.stop[0]:
                return found, end
            _count(part, cells, second, second + 1, counts[2])
            _rough_bounds(
                task.goal.is_rule,
                costs,
                totals,
                counts[1],
                counts[2],
                cells,
                second,
                rough[: end - second - 1],
            )
            for last in range(second + 1, end):
                if rough[last - second - 1] >= ceiling:
                    continue
                support[-2], support[-1] = terms[second], terms[last]
                if may_hold(task.choices, support, points, False) and (
                    task.goal.is_rule
                    or _score_may_rival(task, part, cells, counts, second, last, support, costs[0], ceiling)
                ):
                    for place in range(len(support)):
                        kept[found, place] = support[place]
                    found += 1
    return found, end
