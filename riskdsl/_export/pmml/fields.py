"""The columns as PMML's data fields, and each expression of them as a derived field.

Engines differ on what a function makes of a missing argument or an undefined result, so none is given one.
"""

import re
import sys
from collections.abc import Iterable, Iterator
from itertools import count
from xml.etree.ElementTree import Element

from riskdsl._export.pmml.syntax import Operand, apply, element, field, joined, operation, spelled, typed
from riskdsl._ir.expr import CONSTANTS, Expr, Op, spell_number
from riskdsl._ir.model import Column, Model
from riskdsl._ir.types import type_of
from riskdsl._ir.values import FLAG_WORDS, MISSING_WORDS, aliases

_MAY_OVERFLOW = ("+", "-", "*", "/", "^", "exp", "round")
# What a typed column adds to a level when it is turned into text, with the levels that it can happen to.
_ENDINGS = {r"\.0+": "-?[0-9]+", " 00:00:00": "[0-9]{4}-[0-9]{2}-[0-9]{2}"}
# A date is held as its days since the start of this year.
_EPOCH_YEAR = element("Constant", text="1970", dataType="integer")
# A derived field is named by its expression, up to this length.
_LONGEST_NAME = 60


def _spellings(words: Iterable[str]) -> list[str]:
    return list(dict.fromkeys(spelling for word in words for spelling in (word, word.capitalize(), word.upper())))


_FLAGS = {spelling: value for word, value in FLAG_WORDS.items() for spelling in _spellings([word])}


def _missing_codes(column: Column) -> list[str]:
    codes = [code if isinstance(code, str) else spell_number(code) for code in column.missing]
    return codes + [f"{code}.0" for code in codes if re.fullmatch("-?[0-9]+", code)]


def data_field(name: str, column: Column) -> Element:
    """A yes/no column is text, since it may hold words as well as any number."""
    absent = [*_spellings(MISSING_WORDS), "NaN", *_missing_codes(column)]
    missing = (element("Value", value=code, property="missing") for code in absent)
    types = {"optype": "ordinal", "dataType": "date"} if column.type == "date" else typed(column.type != "number")
    return element("DataField", *missing, name=name, **types)


def _is_finite(value: Element) -> Element:
    return apply("lessOrEqual", apply("abs", value), sys.float_info.max)


def _domain(op: Op, x: list[Operand]) -> Iterator[Element]:
    """The tests under which an operation has a result. Each may rely on those before it."""
    match op:
        case "log":
            yield apply("greaterThan", x[0], 0.0)
        case "sqrt":
            yield apply("greaterOrEqual", x[0], 0.0)
        case "/":
            yield apply("notEqual", x[1], 0.0)
        case "^":
            yield apply("or", apply("greaterOrEqual", x[0], 0.0), apply("equal", apply("modulo", x[1], 1.0), 0.0))
        case "round" if len(x) == 2:
            unit = apply("pow", 10.0, x[1])
            yield from (_is_finite(unit), apply("greaterThan", unit, 0.0), _is_finite(apply("*", x[0], unit)))


def _if_known(arguments: list[Operand], result: Element) -> Element:
    known = [apply("isNotMissing", argument) for argument in arguments if isinstance(argument, Element)]
    return apply("if", joined("and", known), result) if known else result


def _strict(op: Op, x: list[Operand]) -> Element:
    result = operation(op, *x)
    if op in _MAY_OVERFLOW:
        result = apply("if", _is_finite(result), result)
    for test in reversed(list(_domain(op, x))):
        result = apply("if", test, result)
    return _if_known(x, result)


def _logic(decisive: float, sides: list[Operand]) -> Element:
    """One side with the decisive value settles it, even if the other is missing."""
    settled = (apply("if", apply("isMissing", side), 0.0, operation("==", side, decisive)) for side in sides)
    otherwise = _if_known(sides, operation("not", decisive))
    return apply("if", apply("greaterThan", apply("+", *settled), 0.0), decisive, otherwise)


class Fields:
    """`derived` grows as expressions are asked for. A value that is used twice is written once."""

    def __init__(self, model: Model, reserved: Iterable[str]) -> None:
        self.derived: list[Element] = []
        self._model = model
        self._types = {name: column.type for name, column in model.columns.items()}
        self._taken = {*model.needed_columns, *reserved}
        self._names: dict[Expr, str] = {}

    def new_name(self, wanted: str) -> str:
        options = (wanted if number == 1 else f"{wanted} ({number})" for number in count(1))
        name = next(option for option in options if option not in self._taken)
        self._taken.add(name)
        return name

    def name_of(self, expr: Expr, wanted: str | None = None) -> str:
        """Of the field that holds the expression. A new field gets the `wanted` name, if that is free."""
        column = self._model.columns[str(expr.value)] if expr.op == "column" else None
        if column and column.type == "number":
            return str(expr.value)
        if expr not in self._names:
            value = self._cell(str(expr.value), column) if column else self._value(expr)
            name = f"{expr.value} as read" if column else wanted or str(expr)[:_LONGEST_NAME]
            self._names[expr] = self.new_name(name)
            is_text = type_of(expr.bare, self._types) == "text"
            self.derived.append(element("DerivedField", value, name=self._names[expr], **typed(is_text)))
        return self._names[expr]

    def _cell(self, name: str, column: Column) -> Element:
        cell = field(name)
        if column.type == "flag":
            numeral = cell  # which the derived field casts
            for value in (0, 1):
                words = (word for word, meant in _FLAGS.items() if meant == value)
                digit = element("Constant", text=str(value), dataType="string")
                numeral = apply("if", apply("isIn", cell, *words), digit, numeral)
            return _if_known([cell], numeral)
        if column.type == "date":
            return _if_known([cell], apply("dateDaysSinceYear", cell, _EPOCH_YEAR))
        text = level = apply("trimBlanks", cell)
        meant = aliases(column.levels)
        for ending, start in _ENDINGS.items():
            if any(re.fullmatch(start, text) for text in (*column.levels, *meant)):
                level = apply("replace", level, f"^({start}){ending}$", "$1")
        if meant:
            small = self.new_name(f"{name} in small letters")
            self.derived.append(
                element("DerivedField", _if_known([cell], apply("lowercase", level)), name=small, **typed(True))
            )
            rows = (
                element("row", element("cell", text=alias), element("level", text=level))
                for alias, level in meant.items()
            )
            pair, table = element("FieldColumnPair", field=small, column="cell"), element("InlineTable", *rows)
            found = element("MapValues", pair, table, outputColumn="level", dataType="string")
            level = apply("if", apply("isIn", field(small), *meant), found, level)
        tests = [apply("greaterThan", apply("stringLength", text), 0.0)]
        tests.append(apply("isNotIn", apply("lowercase", text), *filter(None, MISSING_WORDS)))
        tests += [apply("isNotIn", text, *codes)] if (codes := _missing_codes(column)) else []
        return _if_known([cell], apply("if", joined("and", tests), level))

    def _operand(self, expr: Expr) -> Operand:
        return expr.value if expr.op in CONSTANTS else field(self.name_of(expr))

    def _value(self, expr: Expr) -> Element:
        if expr.op in CONSTANTS:
            return element("Constant", text=spelled(expr.value))
        if expr.op == "between":
            return self._value(Expr("and", (Expr(">=", expr.args[:2]), Expr("<=", expr.args[::2]))))
        x = list(map(self._operand, expr.args))
        match expr.op:
            case "missing":
                return operation("missing", *x)
            case "fill":
                return apply("if", apply("isMissing", x[0]), x[1], x[0])
            case "unless":
                return _if_known(x, apply("if", apply("isNotIn", *x), x[0]))
            case "true":
                return _if_known(x, apply("if", apply("isIn", x[0], 0.0, 1.0), x[0]))
            case "and" | "or":
                return _logic(float(expr.op == "or"), x)
            case _:
                return _strict(expr.op, x)
