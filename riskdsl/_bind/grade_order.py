"""Tells the order of grades from the best to the worst, where their names say it."""

import re
from collections.abc import Callable, Iterable, Sequence
from typing import Any

from riskdsl._bind.identifiers import words_of
from riskdsl._ir.expr import Scalar

# An outcome with more values than this is an amount.
MOST_GRADES = 10
_NUMERALS = ("0", "i", "ii", "iii", "iv", "v", "vi", "vii", "viii", "ix", "x")
# Each scale from its best grade to its worst. A bar parts the names of one grade.
_SCALES = (
    (
        "none|no|normal|absent", "minimal|trace", "mild|minor|slight", "moderate", "moderately severe",
        "severe|major|serious", "very severe|critical|extreme|life threatening", "fatal|death|dead|died",
    ),
    ("none", "very low", "low", "medium|mid|middle|intermediate|moderate", "high", "very high"),
    ("excellent", "very good", "good", "fair", "poor|bad", "very poor|very bad"),
    ("never", "rarely|seldom", "sometimes|occasionally", "often|frequently", "always"),
)  # fmt: skip
_RANKS = [{name: rank for rank, names in enumerate(scale) for name in names.split("|")} for scale in _SCALES]
_NUMBERED = re.compile(r"(?:(?:stage|grade|class|level|nyha|who|asa) ?)?(\d+|[ivx]+)([a-d]?)( .*)?")


def _numbered_rank(words: str) -> tuple[int, str] | None:
    """Of a name such as "Stage IIb" or "2 - moderate"."""
    if not (found := _NUMBERED.fullmatch(words)) or not (found[1].isdigit() or found[1] in _NUMERALS):
        return None
    return int(found[1]) if found[1].isdigit() else _NUMERALS.index(found[1]), found[2]


def _lettered_rank(words: str) -> str | None:
    """Of a name such as "B" or "C4"."""
    return words if re.fullmatch(r"[a-k] ?\d?", words) else None


def _amount_rank(name: str) -> tuple[float, int] | None:
    """Of a name such as "20-50", "<=20" or "10+ years"."""
    if not (amount := re.search(r"\d+(\.\d+)?", name.replace(",", ""))):
        return None
    is_below = re.match(r"\D*(<|≤|under|below|less|up to|lt_)", name.lower())
    return float(amount[0]), -1 if is_below else int(bool(re.search(r"[>≥+]|over|above|more", name.lower())))


def _ranked(values: Sequence[Scalar], rankings: Iterable[Callable[[str], Any]]) -> list[Scalar] | None:
    for ranks in ([ranking(str(value)) for value in values] for ranking in rankings):
        if len(values) > 2 and None not in ranks and len(set(ranks)) == len(ranks):
            return [value for _, value in sorted(zip(ranks, values, strict=True))]
    return None


def _in_words(ranking: Callable[[str], Any]) -> Callable[[str], Any]:
    return lambda name: ranking(words_of(name.lower()))


def in_order(values: Sequence[Scalar]) -> list[Scalar] | None:
    """`None` unless these look like grades."""
    if not 2 < len(values) <= MOST_GRADES:
        return None
    if all(isinstance(value, float) and value.is_integer() for value in values):
        return sorted(values, key=float)
    return _ranked(values, [_in_words(_numbered_rank), *(_in_words(scale.get) for scale in _RANKS)])


def in_possible_order(values: Sequence[Scalar]) -> list[Scalar] | None:
    """By their letters or their amounts, which may also be mere names, as those of wards are."""
    return _ranked(values, [_in_words(_lettered_rank), _amount_rank])
