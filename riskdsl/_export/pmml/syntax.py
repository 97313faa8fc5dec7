"""PMML's elements, and its functions for the language's operators."""

from copy import deepcopy
from xml.etree.ElementTree import Element

from riskdsl._ir.expr import COMPARISONS, CONSTANTS, Expr, Op, Scalar, spell_number

# An element, or a constant.
Operand = Element | Scalar

# Engines read a number without a decimal point as an integer of 32 bits, and subtract such numbers.
_LARGEST_INTEGER = 2**29
_FUNCTIONS: dict[Op, str] = {
    "+": "+", "-": "-", "*": "*", "/": "/", "^": "pow", "log": "ln", "exp": "exp", "sqrt": "sqrt", "abs": "abs",
    "sin": "sin", "cos": "cos", "min": "min", "max": "max", "==": "equal", "!=": "notEqual", "<": "lessThan",
    "<=": "lessOrEqual", ">": "greaterThan", ">=": "greaterOrEqual", "in": "isIn", "missing": "isMissing",
}  # fmt: skip


def spelled(value: Scalar) -> str:
    if isinstance(value, str):
        return value
    return spell_number(value) if abs(value) <= _LARGEST_INTEGER else repr(float(value))


def element(tag: str, *children: Element, text: str | None = None, **attributes: Scalar) -> Element:
    made = Element(tag, {name: spelled(value) for name, value in attributes.items()})
    made.text = text
    made.extend(children)
    return made


def typed(is_text: bool) -> dict[str, str]:
    return (
        {"optype": "categorical", "dataType": "string"} if is_text else {"optype": "continuous", "dataType": "double"}
    )


def _operand(value: Operand) -> Element:
    if isinstance(value, Element):
        return deepcopy(value)  # an element in two places could not be indented
    return element("Constant", text=spelled(value), dataType=typed(isinstance(value, str))["dataType"])


def field(name: str) -> Element:
    return element("FieldRef", field=name)


def apply(function: str, *arguments: Operand) -> Element:
    return element("Apply", *map(_operand, arguments), function=function)


def joined(function: str, tests: list[Element]) -> Element:
    return apply(function, *tests) if len(tests) > 1 else tests[0]


def _rounded(x: Operand, decimals: Operand = 0.0) -> Element:
    """PMML's own `round` takes halves upward, and its `floor` gives an integer, which may overflow."""
    unit = apply("pow", 10.0, decimals)
    raised = apply("+", apply("*", apply("abs", x), unit), 0.5)
    sign = apply("if", apply("lessThan", x, 0.0), -1.0, 1.0)
    return apply("/", apply("*", sign, apply("-", raised, apply("modulo", raised, 1.0))), unit)


def operation(op: Op, *arguments: Operand) -> Element:
    """On arguments for which it is defined. A condition gives 1 or 0."""
    if op == "neg":
        return apply("*", -1.0, *arguments)
    if op == "not":
        return apply("-", 1.0, *arguments)
    if op == "round":
        return _rounded(*arguments)
    result = apply(_FUNCTIONS[op], *arguments)
    return apply("if", result, 1.0, 0.0) if op in (*COMPARISONS, "in", "missing") else result


def formula(expr: Expr, column: Element) -> Element:
    """An expression of one column, which is never missing."""
    if expr.op == "column":
        return column
    if expr.op in CONSTANTS:
        return _operand(expr.value)
    return operation(expr.op, *(formula(argument, column) for argument in expr.args))
