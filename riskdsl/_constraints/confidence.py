"""`with confidence`: tighter limits for the rows that choose a model, and an exact test on the others.

The test passes only if Clopper-Pearson bounds meet the limit. A `fair` statement that is false is so for some two
groups, and passes only if one of their two bounds errs. So each bound has half the chance, however many groups.
"""

import math
from fractions import Fraction
from itertools import permutations

from scipy.special import betaincinv, ndtri

from riskdsl._constraints.context import Evidence
from riskdsl._constraints.fairness import groups
from riskdsl._constraints.tally import Tally
from riskdsl._ir.arrays import Mask
from riskdsl._ir.spec import Fair, RateLimit

# In standard errors of the difference between the two parts of the rows. About nine in ten models then pass.
_LUCK = 1.5
# Where the margin would leave less of a limit's room than this share, the test is tried all the same.
_LEAST_ROOM = 0.2
# Before there is a model, a group's rate is taken to be this, at which it is least certain.
_UNKNOWN_RATE = 0.5
_DIGITS = 10_000


def is_upper(statement: RateLimit | Fair) -> bool:
    return not statement.by_ratio if isinstance(statement, Fair) else statement.op in ("<", "<=")


def _tallies(statement: RateLimit | Fair, evidence: Evidence, yes: Mask) -> dict[str, Tally]:
    among = evidence.where(statement.when)
    members = groups(statement.across, evidence, among) if isinstance(statement, Fair) else {"": among}
    return {name: Tally.of(evidence, yes, rows) for name, rows in members.items()}


def _measures(statement: RateLimit | Fair) -> list[str]:
    return list(statement.measures if isinstance(statement, Fair) else statement.factors)


def _chance(statement: RateLimit | Fair) -> float:
    return (1 - (statement.confidence or 0)) / (2 if isinstance(statement, Fair) else 1)


def margin(statement: RateLimit | Fair, evidence: Evidence) -> float:
    """For a test on about as many rows as these."""
    tallies, limit = _tallies(statement, evidence, evidence.positive).values(), float(statement.limit)
    rate = _UNKNOWN_RATE if isinstance(statement, Fair) else limit

    def of_measure(measure: str) -> float:
        sizes = sorted(max(float(tally.parts(measure)[1]), 1) for tally in tallies)[:2]
        errors = [math.sqrt(rate * (1 - rate) / size) + 1 / (2 * size) for size in sizes]
        return float(-ndtri(_chance(statement)) * sum(errors) + _LUCK * math.sqrt(2) * math.hypot(*errors))

    return max(map(of_measure, _measures(statement))) / (
        rate if isinstance(statement, Fair) and statement.by_ratio else 1
    )


def room(statement: RateLimit | Fair) -> float:
    return float(statement.limit if is_upper(statement) else 1 - statement.limit)


def tightened(statement: RateLimit | Fair, evidence: Evidence) -> Fraction:
    left = max(room(statement) - margin(statement, evidence), _LEAST_ROOM * room(statement))
    left_exactly = Fraction(math.floor(left * _DIGITS), _DIGITS)
    return left_exactly if is_upper(statement) else 1 - left_exactly


def _ends(tally: Tally, measure: str, chance: float) -> tuple[float, float]:
    part, whole = map(float, tally.parts(measure))
    low = betaincinv(part, whole - part + 1, chance) if part else 0.0
    return float(low), float(betaincinv(part + 1, whole - part, 1 - chance)) if part < whole else 1.0


def certifiable(statement: RateLimit | Fair, test: Evidence, yes: Mask, known_groups: set[str]) -> float:
    """The strictest limit that these rows support. A group without rows here may have any rate."""
    nobody = Tally(*[Fraction(0)] * 4)
    tallies = dict.fromkeys(known_groups, nobody) | _tallies(statement, test, yes)
    ends = [
        [_ends(tally, measure, _chance(statement)) for tally in tallies.values()] for measure in _measures(statement)
    ]
    if isinstance(statement, RateLimit):
        return ends[0][0][is_upper(statement)]
    pairs = [(low, high) for by_group in ends for (low, _), (_, high) in permutations(by_group, 2)]
    return min(low / high for low, high in pairs) if statement.by_ratio else max(high - low for low, high in pairs)
