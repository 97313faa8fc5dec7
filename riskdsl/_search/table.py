"""Collapses the rows to the cells that a few terms can tell apart."""

from typing import NamedTuple

import numpy as np

from riskdsl._ir.arrays import Floats, Ints
from riskdsl._jit import inner_kernel, kernel
from riskdsl._search.task import NEGATIVE, POSITIVE, Rows

# So many yes/no terms are coded as the bits of one number. More, or amounts, go through a hash table.
MOST_DIRECT_TERMS = 12
# Odd constants with well-mixed bits, from the xorshift and PCG generators.
_CODE_MIXER = 0x2545F4914F6CDD1D
_PLACE_MIXER = 0x5851F42D4C957F2D


class Table(NamedTuple):
    x: Floats  # by term and cell
    sums: Floats  # by channel and cell


@inner_kernel
def copy_term(rows: Rows, term: int, out: Floats) -> None:
    if rows.slot[term] < 0:
        flags = rows.flags[term]
        for row in range(len(out)):
            out[row] = flags[row]
    else:
        amounts = rows.amounts[rows.slot[term]]
        for row in range(len(out)):
            out[row] = amounts[row]


@kernel
def _codes(rows: Rows, support: Ints) -> tuple[Ints, int]:
    """A code for each row, which only rows with the same values share, and the range of the codes."""
    size = len(rows.weight)
    codes, direct = np.zeros(size, dtype=np.int64), len(support) <= MOST_DIRECT_TERMS
    for term in support:
        direct &= rows.slot[term] < 0
    if direct:
        for place in range(len(support)):
            flags = rows.flags[support[place]]
            for row in range(size):
                codes[row] |= np.int64(flags[row]) << place
        return codes, 1 << len(support)
    bits, count = 2, 1
    while 1 << bits < 2 * size:
        bits += 1
    values, code_at = np.empty(size), np.empty(1 << bits, dtype=np.int64)
    # A new code stands for an old code and a value of the next term.
    old_code_of, value_of = np.empty(size, dtype=np.int64), np.empty(size)
    for term in support:
        copy_term(rows, term, values)
        for place in range(len(code_at)):
            code_at[place] = -1
        count, raw = 0, values.view(np.int64)
        for row in range(size):
            mixed = (raw[row] ^ (raw[row] >> 29)) + codes[row] * _CODE_MIXER
            place = ((mixed * _PLACE_MIXER) >> (64 - bits)) & (len(code_at) - 1)
            code = code_at[place]
            while code >= 0 and (old_code_of[code] != codes[row] or value_of[code] != values[row]):
                place = (place + 1) & (len(code_at) - 1)
                code = code_at[place]
            if code < 0:
                code = code_at[place] = count
                old_code_of[code] = codes[row]
                value_of[code] = values[row]
                count += 1
            codes[row] = code
    return codes, count


@kernel
def cells_of(rows: Rows, support: Ints) -> tuple[Ints, Floats]:
    """Each row's cell, and the terms' values in each cell."""
    codes, span = _codes(rows, support)
    example, cell_of, count = np.zeros(span, dtype=np.int64), np.zeros(span, dtype=np.int64), 0
    for row in range(len(codes)):
        example[codes[row]] = row + 1
    for code in range(span):
        if example[code]:
            example[count] = example[code] - 1
            cell_of[code] = count
            count += 1
    for row in range(len(codes) if count < span else 0):
        codes[row] = cell_of[codes[row]]
    x = np.empty((len(support), count))
    for place in range(len(support)):
        term = support[place]
        slot = rows.slot[term]
        for cell in range(count):
            x[place, cell] = rows.flags[term, example[cell]] if slot < 0 else rows.amounts[slot, example[cell]]
    return codes, x


@kernel
def tabulate(rows: Rows, support: Ints) -> Table:
    cells, x = cells_of(rows, support)
    subgroups, channels = rows.channels.shape
    weight, sums = np.zeros((subgroups, x.shape[1])), np.zeros((channels, x.shape[1]))
    for row in range(len(cells)):
        weight[rows.subgroup[row], cells[row]] += rows.weight[row]
        sums[POSITIVE, cells[row]] += rows.positive[row]
        sums[NEGATIVE, cells[row]] += rows.negative[row]
    for subgroup in range(subgroups):
        for channel in range(channels):
            factor = rows.channels[subgroup, channel]
            for cell in range(x.shape[1] if factor else 0):
                sums[channel, cell] += factor * weight[subgroup, cell]
    return Table(x, sums)


@inner_kernel
def sort_by(keys: Floats, order: Ints, first: int, last: int) -> None:
    """Shell sort of a stretch of `order`: quick on short and on nearly sorted stretches."""
    gap = 1
    while gap * 12 < last - first:
        gap = 3 * gap + 1
    while gap:
        for index in range(first + gap, last):
            item, place = order[index], index
            while place >= first + gap and keys[order[place - gap]] > keys[item]:
                order[place] = order[place - gap]
                place -= gap
            order[place] = item
        gap //= 3


@kernel
def counting(size: int) -> Ints:
    numbers = np.empty(size, dtype=np.int64)
    for index in range(size):
        numbers[index] = index
    return numbers
