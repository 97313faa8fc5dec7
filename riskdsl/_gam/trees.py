"""Trees on histograms of gradients, one for each lane, and the projection onto monotone tables."""

import numpy as np

from riskdsl._gam.lanes import LANES, if_above, load, same, store
from riskdsl._ir.arrays import Array, Floats, Ints
from riskdsl._jit import kernel

# Rows of `layout`, which has a column for each axis: its slots, those that trees cut, and those in an order.
SLOTS, CUT, ORDERED, DIRECTION = range(4)
FLAT = 2
# Entries of `settings`.
LEAVES, ROUNDS, RATE, REFIT, LEAST_LEAF, SHRINKAGE, OWN_SHRINKAGE, LONGEST_STEP = range(8)


@kernel
def _tree(
    gradient: Array,
    weight: Array,
    cut: int,
    leaves: int,
    settings: Floats,
    noise: Array,
    work: Array,
    out: Array,
) -> None:
    """Best-first cuts among the first `cut` slots. Each other slot gets a value of its own.

    Gains are multiplied by `noise`, so that bags and rounds cut in different places and their sum is smooth.
    """
    zero, one, least, shrink = same(0), same(1), same(settings[LEAST_LEAF]), same(settings[SHRINKAGE])
    joined, left_g, left_h = work[0], work[1], work[2]
    for slot in range(cut, len(out)):
        store(out, slot, load(gradient, slot) / (load(weight, slot) + same(settings[OWN_SHRINKAGE])))
    for slot in range(cut):
        store(joined, slot, one)  # to the slot before
    for leaf in range(1, leaves + 1 if cut else 0):
        g, h = zero, zero
        for slot in range(cut):
            g, h = g * load(joined, slot) + load(gradient, slot), h * load(joined, slot) + load(weight, slot)
            store(left_g, slot, g)
            store(left_h, slot, h)
        if leaf == leaves:
            break
        g, h, best, place = zero, zero, zero, zero
        for slot in range(cut - 1, 0, -1):
            g, h = g + load(gradient, slot), h + load(weight, slot)
            below_g, below_h, uncut = (
                load(left_g, slot - 1),
                load(left_h, slot - 1) + shrink,
                load(joined, slot),
            )
            above_h = h + shrink
            apart = below_g * above_h - g * below_h
            gain = apart * (apart / (below_h * above_h * (below_h + above_h))) * uncut * load(noise, slot)
            gain = if_above(if_above(h, below_h - shrink, below_h - shrink, h), least, gain, zero)
            place, best = if_above(gain, best, same(slot), place), if_above(gain, best, gain, best)
            g, h = g * uncut, h * uncut
        store(work[3], 0, place)
        for lane in range(LANES):
            joined[int(work[3, 0, lane]), lane] = 0
    value, stays = zero, zero
    for slot in range(cut - 1, -1, -1):
        value = if_above(stays, zero, value, load(left_g, slot) / (load(left_h, slot) + shrink))
        stays = load(joined, slot)
        store(out, slot, value)


@kernel
def _pair_tree(
    gradient: Array,
    weight: Array,
    layout: Ints,
    first: int,
    sides: Array,
    settings: Floats,
    noise: Array,
    work: Array,
    out: Array,
) -> None:
    """Splits the `first` axis by `sides`, and grows a tree along the other axis on each half.

    Leaves in `sides` the split of that other axis at which the halves differ most.
    """
    zero, one, outer, inner = same(0), same(1), layout[SLOTS, first], layout[SLOTS, 1 - first]
    outer_step, inner_step = (inner, 1) if first == 0 else (1, outer)
    low_g, low_h, high_g, high_h, low, high = (
        work[4],
        work[5],
        work[6],
        work[7],
        work[8][:inner],
        work[9][:inner],
    )
    for slot in range(inner):
        g, h, other_g, other_h = zero, zero, zero, zero
        for line in range(outer):
            cell, side = line * outer_step + slot * inner_step, load(sides, line)
            g, h = g + side * load(gradient, cell), h + side * load(weight, cell)
            other_g, other_h = (
                other_g + (one - side) * load(gradient, cell),
                other_h + (one - side) * load(weight, cell),
            )
        store(high_g, slot, g)
        store(high_h, slot, h)
        store(low_g, slot, other_g)
        store(low_h, slot, other_h)
    leaves = int(settings[LEAVES])
    _tree(low_g, low_h, layout[CUT, 1 - first], leaves // 2, settings, noise, work, low)
    _tree(high_g, high_h, layout[CUT, 1 - first], leaves - leaves // 2, settings, noise[inner:], work, high)
    mean = zero
    for slot in range(inner):
        below, above = load(low, slot), load(high, slot)
        mean = mean + (above - below) / same(inner)
        for line in range(outer):
            store(out, line * outer_step + slot * inner_step, if_above(load(sides, line), zero, above, below))
    for slot in range(inner):
        store(sides, slot, if_above(load(high, slot) - load(low, slot), mean, one, zero))


@kernel
def project(table: Array, weight: Array, layout: Ints) -> None:
    """Pools adjacent violators along each axis that has a direction."""
    if not layout[DIRECTION, 0] and not layout[DIRECTION, 1]:
        return
    pools = np.empty((3, len(table) + 1))
    sums, masses, ends = pools[0], pools[1], pools[2]
    for axis in range(2):
        direction, lines = layout[DIRECTION, axis], layout[SLOTS, 1 - axis]
        step, line_step = (lines, 1) if axis == 0 else (1, layout[SLOTS, 1])
        for line in range(lines if direction else 0):
            for lane in range(LANES):
                count = 0
                for slot in range(layout[ORDERED, axis]):
                    cell = line * line_step + slot * step
                    masses[count], ends[count] = weight[cell, lane] + 1e-4, slot + 1
                    sums[count] = masses[count] * table[cell, lane]
                    while count and (
                        direction == FLAT
                        or direction * (sums[count - 1] * masses[count] - sums[count] * masses[count - 1]) > 0
                    ):
                        count -= 1
                        sums[count], masses[count] = (
                            sums[count] + sums[count + 1],
                            masses[count] + masses[count + 1],
                        )
                        ends[count] = slot + 1
                    count += 1
                for pool in range(count):
                    for slot in range(int(ends[pool - 1]) if pool else 0, int(ends[pool])):
                        table[line * line_step + slot * step, lane] = sums[pool] / masses[pool]


@kernel
def grow(
    histograms: Array, table: Array, layout: Ints, settings: Floats, random: Array, turn: int, work: Array
) -> None:
    """One shape's step. `histograms` holds its gradients and weights, and gets the table's change.

    `random` holds uniform numbers, and then the noise for gains.
    """
    gradient, weight, change, fitted = histograms[0], histograms[1], histograms[2], histograms[3]
    rate, longest, refit, sides = (
        same(settings[RATE]),
        same(settings[LONGEST_STEP]),
        same(settings[REFIT]),
        work[10],
    )
    for cell in range(len(table)):
        store(gradient, cell, load(gradient, cell) + refit * load(weight, cell) * load(table, cell))
        store(change, cell, same(0) - refit * load(table, cell))
    for count in range(turn * int(settings[ROUNDS]), (turn + 1) * int(settings[ROUNDS])):
        start = count * 2654435761 % (random.shape[1] // 2)
        uniform, noise = random[0][start:], random[1][start:]
        if layout[SLOTS, 1] == 1:
            _tree(gradient, weight, layout[CUT, 0], int(settings[LEAVES]), settings, noise, work, fitted)
        else:
            first = count % 2
            # Every third split is drawn afresh; the others follow the tree before.
            for slot in range(layout[SLOTS, first] if count % 3 == 0 else 0):
                if slot < layout[CUT, first]:
                    side = if_above(same(slot), load(uniform, 0) * same(layout[CUT, first] - 1), same(1), same(0))
                else:
                    side = if_above(load(uniform, slot + 1), same(0.5), same(1), same(0))
                store(sides, slot, side)
            _pair_tree(gradient, weight, layout, first, sides, settings, noise, work, fitted)
        for cell in range(len(table)):
            step = load(fitted, cell)
            step = rate * if_above(step, longest, longest, if_above(same(0) - longest, step, same(0) - longest, step))
            store(change, cell, load(change, cell) + step)
            store(gradient, cell, load(gradient, cell) - load(weight, cell) * step)
    for cell in range(len(table)):
        store(fitted, cell, load(table, cell) + load(change, cell))
    project(fitted, weight, layout)
    for cell in range(len(table)):
        store(change, cell, load(fitted, cell) - load(table, cell))
        store(table, cell, load(fitted, cell))
