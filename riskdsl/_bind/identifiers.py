"""Tells the columns that name a case, or date it, from those that describe it."""

import re
from typing import NamedTuple

import numpy as np

from riskdsl._bind.resolve import Resolver
from riskdsl._data.date_spellings import LIKE_A_DATE
from riskdsl._diagnostics import RiskError
from riskdsl._ir.arrays import Floats

_PHONE = re.compile(r"[+(]*(\d[-.() /]*){7,15}$")
_CASES = "patient|pat|pt|u?subj|subject|participant|person|respondent|customer|client|member|user|account|loan|record"
# These are matched against a name's words, in lower case and with spaces between them.
_NAMES_A_CASE = re.compile(rf"^id$|\b(mrn|ssn|seqn|uuid|guid|({_CASES}) ?(id|no|nr|nbr|number|key))$")
_NAMES_A_PHONE = re.compile(r"phone|\b(tel|mobile|cell|fax|contact)\b")
# Words such as `lipid` end in "id" too.
_WORDS_IN_ID = "o|ac|lip|flu|qu|cov|a|val|sol|eyel|rap|orb|gr|hybr|grav|hum|rig|carot|res|am|pept|glycer"
_NAMES_A_CODE = re.compile(rf"\b(id|key|rownames?|imp|imputation|(?!\w*({_WORDS_IN_ID})id$)\w{{2,}}id)$")
# Measurements end so too: `copy_number`, `shock_index`.
_MAY_NAME_A_CODE = re.compile(r"\b(no|nr|number|index)$")

_CELLS_LOOKED_AT = 200
_MOST_CELLS = 0.8
# Fewer distinct values than this are levels or amounts, unless the name leaves no doubt.
_FEWEST_IDENTIFIERS = 20
# A design may have some dozens of doses or days, each equally often.
_FEWEST_COPIED = 100
# Amounts seldom all have the same number of digits, if that is this many.
_DIGITS_OF_A_NAMED_CODE = 5
_DIGITS_OF_ANY_CODE = 9


class Unfit(NamedTuple):
    """What a column looks like. Unless that is plain, a model that takes the column is only warned."""

    looks_like: str
    is_plain: bool


IDENTIFIER = "an identifier"


def unfit_reason(name: str, resolver: Resolver) -> Unfit | None:
    """Why a column is no predictor."""
    if resolver.table.find(name) in resolver.table.ambiguous:
        return None
    cells, rows = resolver.table.cells(name), resolver.table.size
    occurring = np.flatnonzero(
        (np.bincount(cells.codes, minlength=len(cells.distinct.raw)) > 0) & ~cells.distinct.blank
    )
    head, count = cells.distinct.take(occurring[:_CELLS_LOOKED_AT]).texts(), len(occurring)
    if _mostly(LIKE_A_DATE, head):
        return Unfit("a date", is_plain=True)
    words = words_of(name)
    names_a_case = _NAMES_A_CASE.search(words)
    is_named, may_be_named = _NAMES_A_CODE.search(words), _MAY_NAME_A_CODE.search(words)
    are_many = count >= max(_FEWEST_IDENTIFIERS, (0.2 if is_named or may_be_named else 0.5) * rows)
    if count > 2 and names_a_case:
        return Unfit(IDENTIFIER, are_many)
    if count > 2 and _NAMES_A_PHONE.search(words) and _mostly(_PHONE, head) and _are_about_as_long(head):
        return Unfit("a phone number", are_many and resolver.column(name).type == "text")
    if count >= _FEWEST_IDENTIFIERS and _counts_cases_off(name, resolver):
        return Unfit(IDENTIFIER, is_plain=True)
    if not are_many:
        return None
    if is_named or resolver.column(name).type == "text":
        return Unfit(IDENTIFIER, is_plain=True)
    numbers = resolver.rows.distinct(name)[1].numbers[occurring]
    return _serial_numbers(numbers[~np.isnan(numbers)], rows, bool(may_be_named))


def _counts_cases_off(name: str, resolver: Resolver) -> bool:
    """Whether its whole numbers come in order, and each once or, as in stacked copies, equally often."""
    try:
        if not resolver.column(name).whole or (values := resolver.rows.column(name)).missing.any():
            return False
    except RiskError:  # the feature reports it
        return False
    _, firsts, counts = np.unique(values.numbers, return_index=True, return_counts=True)
    is_in_order = len(np.unique(np.sign(np.diff(firsts)))) == 1
    return is_in_order and not np.ptp(counts) and (counts[0] == 1 or len(counts) >= _FEWEST_COPIED)


def is_named_as_a_code(name: str) -> bool:
    """Such as `ward_id`, which may be a fair predictor, but not as an amount."""
    return bool(_NAMES_A_CODE.search(words_of(name)))


def words_of(name: str) -> str:
    return " ".join(re.findall(r"[^\W_]+", re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name))).lower()


def _mostly(pattern: re.Pattern[str], texts: list[str]) -> bool:
    return sum(bool(pattern.match(text)) for text in texts) > _MOST_CELLS * len(texts)


def _are_about_as_long(texts: list[str]) -> bool:
    """Phone numbers differ by a country code at most. A bill or a count of cells has decimals, or any length."""
    digits = [len(re.findall(r"\d", text)) for text in texts if _PHONE.match(text) and text.count(".") != 1]
    return len(digits) > _MOST_CELLS * len(texts) and max(digits) - min(digits) <= 3


def _serial_numbers(numbers: Floats, rows: int, may_be_named: bool) -> Unfit | None:
    if not len(numbers) or (numbers != np.round(numbers)).any():
        return None
    if len(numbers) >= 0.98 * rows and np.ptp(numbers) < 1.5 * rows:
        return Unfit(IDENTIFIER, is_plain=True)
    shortest, longest = (len(f"{end:.0f}") for end in (numbers.min(), numbers.max()))
    fewest_digits = _DIGITS_OF_A_NAMED_CODE if may_be_named else _DIGITS_OF_ANY_CODE
    return Unfit(IDENTIFIER, may_be_named) if numbers.min() > 0 and shortest == longest >= fewest_digits else None
