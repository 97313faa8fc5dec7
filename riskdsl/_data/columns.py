"""Gives cells a meaning: numbers, yes or no, text, missing. A doubtful cell is an error, never a guess."""

import re
from collections import Counter
from collections.abc import Collection
from itertools import compress
from typing import Literal

import numpy as np
import pyarrow.compute as pc

from riskdsl._data.date_spellings import LIKE_A_DATE, fitting_spellings, flaw_of, settled_spelling
from riskdsl._data.numerals import PERCENT, Marks, matching, read_numerals
from riskdsl._data.table import Cells, Table, to_numpy
from riskdsl._diagnostics import RiskError, counted, listing, mistake
from riskdsl._ir import limits
from riskdsl._ir.arrays import Floats, Mask
from riskdsl._ir.dates import ISO, days_of, spell_date
from riskdsl._ir.expr import Scalar, Type, spell, spell_name
from riskdsl._ir.model import Column
from riskdsl._ir.values import FLAG_WORDS, JUST_BEYOND, MISSING_WORDS, NUMERAL, Values, aliases

# What a model does with a column: names its levels, reckons with it, takes it for yes or no, or does what can be
# done with a date.
Use = Literal["levels", "amount", "condition", "date"]

_NUMBER = f"^{NUMERAL}$"
_NUMBER_LIKE = r"^[<>≤≥~=(]* ?[-+−]?[$€£¥]? ?[0-9][0-9.,' \x{a0}\x{202f}]*[%$€£)-]?$"
_BOUND = r"^([<>]=?|[≤≥]) *"
# A level that may stand among small whole numbers: 3A, 3+, 4-9 or >10.
_GRADE = r"^([0-9][A-Da-d][0-9]?|[0-9]+ ?\+|[0-9]+ ?[-–] ?[0-9]+|[<>≤≥]=? ?[0-9]+)$"
# Larger numbers are measurements, and `<5` among them is a limit of detection.
_HIGHEST_GRADE = 10
_CELLS_LOOKED_AT = 200
_MOST_SPELLINGS = 2 * limits.LEVELS
_PLAIN = (Marks(), Marks("."))
_INFINITE = r"(?i)^[+-]?inf(inity)?$"
_PADDED = re.compile(r"(-?[0-9]+)\.0+|([0-9]{4}-[0-9]{2}-[0-9]{2}) 00:00:00")
_LEADING_ZERO = r"^[+-]?0[0-9]"
# Spellings that an option resolves: the pattern, the cause, and the options to write.
_SPELLINGS = (
    (r"[1-9]\d{0,2},\d{3}", "a decimal comma or a thousands separator", ('decimal = ","', 'thousands = ","')),
    (
        r"[1-9]\d{0,2}\.\d{3}",
        "a decimal point or a thousands separator",
        ('decimal = "."', 'decimal = ",", thousands = "."'),
    ),
    (r"\d*,\d+([eE][+-]?\d+)?", "a decimal comma", ('decimal = ","',)),
    (r"\d{1,3}(,\d{3})+(\.\d+)?", "a thousands separator", ('thousands = ","',)),
    (r"\d{1,3}(\.\d{3})+(,\d+)?", "a thousands separator", ('decimal = ",", thousands = "."',)),
    (r"\d{1,3}(\s\d{3})+,\d+", "a thousands separator", ('decimal = ",", thousands = " "',)),
    (r"\d{1,3}(\s\d{3})+(\.\d+)?", "a thousands separator", ('thousands = " "',)),
    (r"\d{1,3}('\d{3})+(\.\d+)?", "a thousands separator", ('thousands = "\'"',)),
)


class _Reading:
    """What each distinct cell of a column could be. `marks` are training's, or `None` in training."""

    def __init__(self, table: Table, name: str, missing: tuple[Scalar, ...], marks: Marks | None = None) -> None:
        self.table, self.name = table, name
        self.cells: Cells = table.cells(name)
        distinct, words = self.cells.distinct, [code for code in missing if isinstance(code, str)]
        self.occurs: Mask = np.zeros(len(distinct.raw), dtype=np.bool_)
        self.occurs[self.cells.codes] = True
        if distinct.is_numeric:
            numbers: Floats = to_numpy(distinct.raw)
            self.absent: Mask = np.isnan(numbers)
            self.marks, is_bound = Marks(), self.matching(_BOUND)
        else:
            self.absent = self.matching(f"(?i)^({'|'.join(MISSING_WORDS)})$")
            if words:
                self.absent = self.absent | np.array([_is_listed(text, words) for text in distinct.texts()], np.bool_)
            is_bound = self.matching(_BOUND)
            bare = pc.replace_substring_regex(distinct.trimmed, _BOUND, "") if is_bound.any() else distinct.trimmed
            numbers, self.marks = read_numerals(bare, self.occurs & ~self.absent, table, marks)
        self.numbers: Floats = np.where(is_bound, np.nan, numbers)
        self.bounds: Floats = np.where(is_bound & np.isfinite(numbers), numbers, np.nan)
        codes = [float(code) for code in missing if not isinstance(code, str) or re.match(_NUMBER, code)]
        self.absent = self.absent | np.isin(self.numbers, codes)
        self.labels: list[str] = self.cells.labels.texts() if self.cells.labels else []
        if self.labels:
            self.absent |= [bool(label) and (label in words or label.lower() in MISSING_WORDS) for label in self.labels]
        self.present: Mask = self.occurs & ~self.absent

    def matching(self, pattern: str) -> Mask:
        distinct = self.cells.distinct
        if distinct.is_numeric:
            return np.zeros(len(distinct.raw), dtype=np.bool_)
        return matching(distinct.trimmed, pattern)

    def beyond_bounds(self, is_whole: bool) -> tuple[Floats, Mask]:
        """The value just beyond each cell's bound, and whether that is below it."""
        is_below, bounds = self.matching("^[<≤]"), self.bounds
        step = np.where(is_whole & (bounds % 1 == 0), 1, JUST_BEYOND * (np.abs(bounds) + JUST_BEYOND))
        return bounds + np.where(is_below, -step, step) * ~self.matching("^([<>]=|[≤≥])"), is_below

    def with_flag_words(self) -> Floats:
        numbers = self.numbers
        if (self.present & np.isnan(numbers)).any():
            for word, value in FLAG_WORDS.items():
                numbers = np.where(self.matching(f"(?i)^{word}$"), value, numbers)
        if self.labels:
            answers = self.labelled_answers()
            numbers = np.where(np.isnan(answers), numbers, answers)
        return numbers

    def labelled_answers(self) -> Floats:
        """1 or 0 where the label is a word for yes or no, whatever its code."""
        return np.array([FLAG_WORDS.get(label.lower(), np.nan) for label in self.labels], dtype=np.float64)

    def levels(self) -> list[str]:
        """What each distinct cell is called in a column of text."""
        texts = self.cells.distinct.texts()
        if self.labels:
            texts = [label or code for label, code in zip(self.labels, texts, strict=True)]
        return [_level(text) for text in texts]

    def spellings_of_one_number(self) -> list[list[str]]:
        """Groups of cells that are the same number, and differ by more than 2 and 2.0 do."""
        places = np.flatnonzero(self.present & np.isfinite(self.numbers))
        numbers, counts = np.unique(self.numbers[places], return_counts=True)
        places = places[np.isin(self.numbers[places], numbers[counts > 1])]
        groups: dict[float, dict[str, None]] = {}
        for number, text in zip(self.numbers[places].tolist(), self.cells.distinct.take(places).texts(), strict=True):
            groups.setdefault(number, {})[_level(text.replace(self.marks.decimal or ".", "."))] = None
        return [list(group) for group in groups.values() if len(group) > 1]


def _is_listed(text: str, words: Collection[str]) -> bool:
    """A day stands for all its times."""
    return text in words or (text[:10] in words and bool(ISO.fullmatch(text)))


def infer_column(
    table: Table,
    name: str,
    missing: tuple[Scalar, ...],
    uses: Collection[Use],
    named: Collection[str],
    may_be_text: bool,
) -> Column:
    """The column's type. Mostly numbers with some text is an error, unless the model treats it as text.

    `named` are the levels that the model compares it with.
    """
    reading = _Reading(table, name, missing)
    present, is_text = reading.present, np.isnan(reading.numbers)
    if "date" in uses and _holds_dates(reading):
        return _of_dates(reading, missing)
    found: Type = "text"
    is_stated = table.options.decimal or table.options.thousands
    if reading.labels and (labelled := _type_by_labels(reading, uses)):
        found = labelled
    elif _holds_codes(reading, uses, named) or (may_be_text and not is_stated and reading.marks not in _PLAIN):
        found = "text"
    elif np.isin(reading.with_flag_words()[present], (0, 1)).all():
        found = "flag"
    elif not is_text[present].any():
        found = "number"
    elif not may_be_text and _holds_spoiled_numbers(reading, uses):
        if (bad := present & is_text & np.isnan(reading.bounds)).any():
            raise _bad_cells(reading, bad, training=True)
        found = "number"
    if found == "text":
        return Column(found, missing, levels=_levels(reading, named))
    _refuse_mixed_percentages(reading)
    is_whole = found == "number" and not (np.fmax(reading.numbers, reading.bounds)[present] % 1).any()
    return Column(found, missing, *reading.marks, whole=is_whole)


def _levels(reading: _Reading, named: Collection[str]) -> tuple[str, ...]:
    """Those that the model names, and the commonest spelling of each other one. Identifiers are too many to keep."""
    if reading.present.sum() > _MOST_SPELLINGS:
        return tuple(sorted(named))
    rows, spellings = np.bincount(reading.cells.codes, minlength=len(reading.present)), Counter[str]()
    for text, count in zip(reading.levels(), (rows * reading.present).tolist(), strict=True):
        spellings[text] += count
    commonest = {text.lower(): text for text in sorted(+spellings, key=lambda text: (spellings[text], text))}
    for level in named:
        commonest.pop(level.lower(), None)
    return tuple(sorted({*named, *commonest.values()}))


def as_text(table: Table, name: str) -> Column:
    return Column("text", levels=_levels(_Reading(table, name, ()), ()))


def _holds_dates(reading: _Reading) -> bool:
    """In any spelling."""
    head = reading.cells.distinct.take(np.flatnonzero(reading.present)[:_CELLS_LOOKED_AT]).texts()
    if head and (stated := reading.table.options.dates) and not any(np.isnan(days_of(text, stated)) for text in head):
        return True
    places = np.flatnonzero(reading.present & np.isnan(reading.numbers))[:_CELLS_LOOKED_AT]
    return 2 * sum(bool(LIKE_A_DATE.match(text)) for text in reading.cells.distinct.take(places).texts()) > len(places)


def _not_iso(reading: _Reading) -> list[str]:
    return [text for text in compress(reading.cells.distinct.texts(), reading.present) if not ISO.fullmatch(text)]


def _of_dates(reading: _Reading, missing: tuple[Scalar, ...]) -> Column:
    """A missing code in the file's own spelling is kept in ISO's too, which later files may have."""
    fitting = fitting_spellings([text for text in _not_iso(reading) if LIKE_A_DATE.match(text)])
    spelling = reading.table.options.dates or (fitting[0] if len(fitting) == 1 else None)
    days = (days_of(str(code), spelling) for code in missing)
    codes = (*missing, *(spell_date(day) for day in days if not np.isnan(day)))
    return Column("date", tuple(dict.fromkeys(codes)), dates=spelling)


def _days(reading: _Reading, column: Column) -> Floats:
    others, table = _not_iso(reading), reading.table
    spelling = table.options.dates or settled_spelling(
        [other for other in others if LIKE_A_DATE.match(other)], column.dates
    )
    texts = reading.cells.distinct.texts()
    days = np.array([days_of(text, spelling) for text in texts], dtype=np.float64)
    if (bad := reading.present & np.isnan(days)).any():
        place, text = _first(reading, bad)
        flaw, choices = flaw_of(text, others, spelling)
        hint = f"correct the file, or write `missing {spell(text)} for {spell_name(reading.name)}`"
        if choices or bad.sum() > 1:
            hint = _options_hint(table, tuple(f"dates = {spell(choice)}" for choice in choices or ["%d/%m/%Y"]))
        raise mistake("bad-cell", f"{place}, which {flaw}", hint=hint)
    codes = [days_of(str(code)) for code in column.missing]
    return np.where(np.isin(np.floor(days), codes) & np.isin(texts, others), np.nan, days) if others else days


def _holds_spoiled_numbers(reading: _Reading, uses: Collection[Use]) -> bool:
    """Whether a column with text is mostly numbers. Bands such as `<65`, and grades such as `3A`, are levels."""
    present, is_text = reading.present, np.isnan(reading.numbers)
    alike = present & (~is_text | reading.matching(f"{_NUMBER_LIKE}|{_INFINITE}"))
    rows = np.bincount(reading.cells.codes, minlength=len(present))
    if "amount" not in uses and "condition" not in uses:
        are_bands = reading.matching(_BOUND)[alike].all()
        is_grade = reading.matching(_GRADE) | np.isin(reading.numbers, np.arange(_HIGHEST_GRADE + 1))
        # One such cell alone may be a slip of the hand.
        if are_bands or (is_grade[present].all() and rows[present & is_text].sum() > 1):
            return False
    return bool(2 * alike.sum() > present.sum() or 2 * rows[alike].sum() > rows[present].sum())


def _type_by_labels(reading: _Reading, uses: Collection[Use]) -> Type | None:
    """Value labels are the levels, unless the model reckons with the codes or only some codes have one."""
    present = reading.present
    answers, codes = reading.labelled_answers()[present], reading.numbers[present]
    has_label = np.array([bool(label) for label in reading.labels])[present]
    if "amount" not in uses and has_label.any():
        if not np.isnan(answers).any():
            return "flag"
        if "levels" in uses or (has_label.all() and "condition" not in uses):
            return "text"
    # As a flag, `smoker == 1` would be about the label "Yes", which may have another code.
    return "number" if (~np.isnan(answers) & (answers != codes)).any() else None


def _holds_codes(reading: _Reading, uses: Collection[Use], named: Collection[str]) -> bool:
    """Whether cells that read as numbers would lose something as numbers, as the postal code 01 would."""
    if reading.cells.distinct.is_numeric or "amount" in uses or "condition" in uses:
        return False
    if np.isnan(reading.numbers[reading.present]).any():
        return False
    has_zeros = (reading.present & reading.matching(_LEADING_ZERO)).any()
    if "levels" in uses:
        has_percentages = (reading.present & reading.matching(PERCENT)).any()
        names_zeros = any(re.match(_LEADING_ZERO, level) for level in named)
        return bool(has_zeros or has_percentages or names_zeros or reading.spellings_of_one_number())
    groups = reading.spellings_of_one_number() if has_zeros else []
    return any(re.match(_LEADING_ZERO, text) for group in groups for text in group)


def _refuse_mixed_percentages(reading: _Reading) -> None:
    """Beside 8.9%, a bare 8.9 may have lost its sign. Zero is zero either way."""
    signed = reading.present & reading.matching(PERCENT)
    bare = reading.present & ~signed & (reading.numbers != 0)
    if signed.any() and bare.any():
        (place, text), (_, other) = _first(reading, bare), _first(reading, signed)
        message = f"{place}, among percentages such as {spell(other)}: it may mean {text} or {text}%"
        statement = f"missing {spell(text)} for {spell_name(reading.name)}"
        raise mistake("bad-cell", message, hint=f"write % in every cell or in none; for a code, write `{statement}`")


def read_column(table: Table, name: str, column: Column) -> tuple[Cells, Values]:
    """The column's cells, and the value of each distinct one."""
    reading = _Reading(table, name, column.missing, Marks(column.decimal, column.thousands))
    if column.type == "text":
        known, meant = set(column.levels), aliases(column.levels)
        texts = [text if text in known else meant.get(text.lower(), text) for text in reading.levels()]
        levels = tuple(sorted(set(compress(texts, reading.present))))
        index = {level: place for place, level in enumerate(levels)}
        codes = np.array([index.get(text, np.nan) for text in texts], dtype=np.float64)
        return reading.cells, Values(np.where(reading.present, codes, np.nan), levels)
    if column.type == "date":
        return reading.cells, Values(np.where(reading.present, _days(reading, column), np.nan))
    numbers = reading.with_flag_words() if column.type == "flag" else reading.numbers
    if column.type == "number" and (is_bound := reading.present & ~np.isnan(reading.bounds)).any():
        numbers = np.where(is_bound, _bounded(reading, column, is_bound), numbers)
    if (bad := reading.present & ~np.isfinite(numbers)).any():
        raise _bad_cells(reading, bad, training=False)
    return reading.cells, Values(np.where(reading.present, numbers + 0.0, np.nan))


def _bounded(reading: _Reading, column: Column, is_bound: Mask) -> Floats:
    values, is_below = reading.beyond_bounds(column.whole)
    low, high = column.alike_beyond or (-np.inf, np.inf)
    if (matters := is_bound & np.where(is_below, values > low, values < high)).any():
        place, text = _first(reading, matters)
        cause = "a cut lies beyond that bound" if column.alike_beyond else "the model uses it as an amount"
        hint = (
            f"give `{reading.name}` only cuts that its bounds settle, "
            f"or write `missing {spell(text)} for {spell_name(reading.name)}`"
        )
        raise mistake("bad-cell", f"{place}, and its exact value matters: {cause}", hint=hint)
    return values


def settled_cuts(table: Table, name: str, column: Column) -> tuple[float, float]:
    """The range of the cuts that every bound in the column, such as <0.01 or >89, is on one side of."""
    if table.cells(name).distinct.is_numeric:
        return -np.inf, np.inf
    reading = _Reading(table, name, column.missing, Marks(column.decimal, column.thousands))
    (values, is_below), is_bound = reading.beyond_bounds(column.whole), reading.present & ~np.isnan(reading.bounds)
    low = np.fmax(reading.bounds, np.nextafter(values, np.inf))[is_bound & is_below].max(initial=-np.inf)
    return float(low), float((values if column.whole else reading.bounds)[is_bound & ~is_below].min(initial=np.inf))


def _level(text: str) -> str:
    """Without the zeros that one format adds to a whole number or a date, and another does not."""
    return padded[1] or padded[2] if (padded := _PADDED.fullmatch(text)) else text


def spellings_of_one_number(table: Table, name: str) -> list[str]:
    """Cells that are the same number, and differ by more than 2 and 2.0 do, if there are any."""
    return next(iter(_Reading(table, name, ()).spellings_of_one_number()), [])


def _first(reading: _Reading, chosen: Mask) -> tuple[str, str]:
    row = int(chosen[reading.cells.codes].argmax())
    text = str(reading.cells.distinct.raw[int(reading.cells.codes[row])].as_py()).strip()
    table = reading.table
    return f"{table.place(row)} of {table.label} has {spell(text[:40])} for `{reading.name}`", text


def _options_hint(table: Table, choices: tuple[str, ...]) -> str:
    lines = " or ".join(f'`data "{table.label}" ({choice})`' for choice in choices)
    return f"write {lines}; commands that read a fitted model take the same as flags"


def _bad_cells(reading: _Reading, bad: Mask, training: bool) -> RiskError:
    place, text = _first(reading, bad)
    count = int(bad[reading.cells.codes].sum())
    others = f" (as do {counted(count - 1, 'more row')})" if count > 2 else ""
    for pattern, cause, choices in _SPELLINGS:
        if re.fullmatch(rf"[-+−]?{pattern}\s?%?", text):
            return mistake("bad-cell", f"{place}, which has {cause}", hint=_options_hint(reading.table, choices))
    if reading.marks.decimal == "," and re.match(_NUMBER, text.rstrip("% ")):
        hint = _options_hint(reading.table, ('decimal = "."',))
        return mistake("bad-cell", f"{place}, but its decimal mark is taken to be a comma", hint=hint)
    cause = "is infinite" if re.match(_INFINITE, text) or re.match(_NUMBER, text) else "is not a number"
    cells = [text for text, is_bad in zip(reading.cells.distinct.texts(), bad, strict=True) if is_bad]
    name = spell_name(reading.name)
    hint = "correct the file"
    if len(cells) <= 8:
        hint += f", or write `missing {listing(map(spell, cells))} for {name}` if that means 'not measured'"
    else:
        hint += ", so that the column holds plain numbers without units or signs"
    if training and reading.present.sum() <= 30:
        hint += f"; if the values are levels, write `feature {name}: categories`"
    return mistake("bad-cell", f"{place}, which {cause}{others.replace('as do', 'like')}", hint=hint)
