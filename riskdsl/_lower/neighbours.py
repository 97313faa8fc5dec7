"""Good points near a known card. They are where a solver will look, so they are where planes help."""

import heapq
from collections.abc import Iterator

import numpy as np

from riskdsl._convex.cells import Cells
from riskdsl._convex.ranges import Ranges
from riskdsl._ir.arrays import Floats
from riskdsl._ir.problem import Card

Points = tuple[int, ...]
_OFFSET_STEPS = 3
# In log odds. Newton's step overshoots where the loss is nearly straight.
_LONGEST_STEP = 2.0


def neighbours(cells: Cells, ranges: Ranges, known: Card) -> Iterator[Floats]:
    """The coefficients of other points at the card's scale, moving outward from the best so far."""
    middle = np.average(cells.x, axis=0, weights=cells.curvatures(cells.linear(known.coefficients)) + 1e-300)
    frontier, seen = [(known.objective, known.points, known.intercept / known.scale)], {known.points}
    while frontier:
        _, points, offset = heapq.heappop(frontier)
        for moved in _moves(points, ranges):
            if moved not in seen:
                seen.add(moved)
                coefficients = np.array(moved) / known.scale
                start = offset - middle @ (coefficients - np.array(points) / known.scale)
                loss, best = _best_offset(cells, cells.x @ coefficients, float(start))
                heapq.heappush(frontier, (loss + cells.problem.penalty * np.count_nonzero(moved), moved, best))
                yield np.append(coefficients, best)


def _moves(points: Points, ranges: Ranges) -> Iterator[Points]:
    """One term's points go up or down a step. On a full card, a new term takes another's place."""
    used = [term for term, value in enumerate(points) if value]
    for term, domain in enumerate(ranges.domains):
        below = max((value for value in domain if value < points[term]), default=None)
        above = min((value for value in domain if value > points[term]), default=None)
        for value in (nearest for nearest in (below, above) if nearest is not None):
            moved = (*points[:term], value, *points[term + 1 :])
            if points[term] or len(used) < ranges.most_terms:
                yield moved
            else:
                yield from ((*moved[:old], 0, *moved[old + 1 :]) for old in used if 0 in ranges.domains[old])


def _best_offset(cells: Cells, linear: Floats, offset: float) -> tuple[float, float]:
    """Roughly the least loss with these log odds, and the offset that gives it."""
    for _ in range(_OFFSET_STEPS):
        losses, slopes = cells.losses(linear + offset)
        curvature = float(cells.curvatures(linear + offset).sum())
        slope = float(slopes.sum())
        offset -= slope / max(curvature, abs(slope) / _LONGEST_STEP) if slope else 0.0
    return float(losses.sum()), offset
