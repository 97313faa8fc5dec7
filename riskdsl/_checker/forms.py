"""Kinds, methods and solvers: `name` or `name(value, option = value)`."""

import codecs
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any

from riskdsl._checker.scope import Scope, members
from riskdsl._diagnostics import RiskError, did_you_mean, mistake
from riskdsl._ir import limits
from riskdsl._ir.dates import is_date_spelling
from riskdsl._ir.expr import Scalar, spell
from riskdsl._ir.spec import FAMILIES_OF, Form
from riskdsl._syntax.tree import Node

Reader = Callable[[Scope, Node, str], Any]


@dataclass(frozen=True)
class Signature:
    options: Mapping[str, Reader] = field(default_factory=dict)
    values: Reader | None = None


def _whole(low: int, high: int) -> Reader:
    return lambda scope, node, what: scope.whole(node, what, low, high)


def _number(low: float = -limits.MAGNITUDE, high: float = limits.MAGNITUDE) -> Reader:
    return lambda scope, node, what: scope.number(node, what, low, high)


def _text(scope: Scope, node: Node, what: str) -> str:
    value = scope.scalar(node)
    if not isinstance(value, str):
        raise mistake("type", f"{what} must be text in double quotes", node.span)
    return value


def _truth(scope: Scope, node: Node, what: str) -> bool:
    value = scope.constant(node)
    if value.op != "flag":
        raise mistake("type", f"{what} must be `true` or `false`", node.span)
    return bool(value.value)


def _one_of(*choices: str) -> Reader:
    def read(scope: Scope, node: Node, what: str) -> str:
        value = _text(scope, node, what)
        if value not in choices:
            raise mistake("bad-value", f"{what} must be one of {', '.join(map(spell, choices))}", node.span)
        return value

    return read


def _separator(scope: Scope, node: Node, what: str) -> str:
    value = _text(scope, node, what).replace("\\t", "\t")
    if len(value) != 1 or not value.isascii():
        raise mistake("bad-value", f"{what} must be one character", node.span, 'a tab is "\\t"')
    return value


def _encoding(scope: Scope, node: Node, what: str) -> str:
    value = _text(scope, node, what)
    try:
        codecs.lookup(value)
    except (LookupError, ValueError):
        hint = 'common ones are "utf-8", "windows-1252", "latin-1" and "utf-16"'
        raise mistake("bad-value", f"there is no encoding {spell(value)}", node.span, hint) from None
    return value


def _date_spelling(scope: Scope, node: Node, what: str) -> str:
    value = _text(scope, node, what)
    if not is_date_spelling(value):
        hint = 'write the codes of `strptime`, as in "%d/%m/%Y"'
        raise mistake("bad-value", f"{spell(value)} does not spell a day, a month and a year", node.span, hint)
    return value


def _texts(scope: Scope, node: Node, what: str) -> tuple[str, ...]:
    return tuple(_text(scope, member, what) for member in members(node))


def _tests(scope: Scope, node: Node, what: str) -> tuple[str, ...]:
    return tuple(_one_of(">=", ">", "<=", "<")(scope, member, what) for member in members(node))


def _level(scope: Scope, node: Node, what: str) -> Scalar:
    return scope.scalar(node)


def _levels(scope: Scope, node: Node, what: str) -> tuple[Scalar, ...]:
    return tuple(map(scope.scalar, members(node)))


DATA = Signature(
    {
        "separator": _separator,
        "decimal": _one_of(".", ","),
        "thousands": _one_of(",", ".", " ", "'"),
        "dates": _date_spelling,
        "encoding": _encoding,
        "skip": _whole(0, 10_000),
        "sheet": _text,
        "columns": _texts,
    }
)
SHAPE_KINDS = {
    "trees": Signature({"leaves": _whole(2, 64), "bags": _whole(1, 1_000), "rounds": _whole(1, 10_000)}),
    "spline": Signature({"knots": _whole(2, 200), "penalty": _number(0, 1e12)}),
}
_GROUP_LIMITS = {"max": _whole(2, limits.BINS), "least": _number(0, 0.5)}
KINDS = {
    "binary": Signature(),
    "categories": Signature(_GROUP_LIMITS, _level),
    "groups": Signature(values=_levels),
    "bins": Signature(_GROUP_LIMITS, _number()),
    "thresholds": Signature({"test": _tests, "max": _whole(1, limits.THRESHOLDS)}, _number()),
    "ordered": Signature(values=_level),
    "number": Signature(),
    **SHAPE_KINDS,
}
AUTO_SCALE = Signature({"shrink": _truth})
SOLVER = Signature({"time": _number(0), "gap": _number(0, 1), "threads": _whole(1, 1_024)})
LINKS: dict[str, Signature] = {name: Signature() for name in FAMILIES_OF if name != "cloglog"}
FAMILIES = {
    "gaussian": Signature(),
    "binomial": Signature(),
    "poisson": Signature(),
    "gamma": Signature(),
    "tweedie": Signature({"power": _number(1.001, 1.999)}),
}
LEARNERS = {
    "boosting": Signature({"rate": _number(1e-6, 1), "rounds": _whole(1, 1_000_000), "holdout": _number(0, 0.9)}),
    "backfitting": Signature({"rounds": _whole(1, 100_000)}),
    "least_squares": Signature(),
}
PAIR_SEARCHES = {"fast": Signature(), "greedy": Signature()}
REPAIRS = {"erase": Signature(), "flatten": Signature(values=_number())}


def read_form(scope: Scope, node: Node, signatures: Mapping[str, Signature], what: str) -> Form:
    name = node[0].value
    if name not in signatures:
        raise mistake("unknown-name", f"there is no {what} `{name}`", node[0].span, did_you_mean(name, signatures))
    return read_arguments(scope, name, node, signatures[name])


def read_arguments(scope: Scope, name: str, node: Node, signature: Signature) -> Form:
    """Reads the arguments that are the second part of `node`."""
    values: list[Any] = []
    options: dict[str, Any] = {}
    sound = 0
    arguments = node[1].parts if node.children[1] else []
    for argument in arguments:
        with scope.findings.catching():
            if argument.kind == "option":
                options[argument[0].value] = _option(scope, name, argument, signature, options)
            elif signature.values:
                values.append(signature.values(scope, argument, f"a value of `{name}`"))
            else:
                hint = f"name the option: {', '.join(signature.options)}" if signature.options else None
                raise mistake("bad-value", f"`{name}` takes no plain values", argument.span, hint)
            sound += 1
    if sound < len(arguments):
        raise RiskError([])
    return Form(name, node.span, tuple(values), options)


def _option(scope: Scope, form: str, node: Node, signature: Signature, stated: Mapping[str, Any]) -> Any:
    name = node[0].value
    if name not in signature.options:
        hint = did_you_mean(name, signature.options)
        raise mistake("unknown-option", f"`{form}` has no option `{name}`", node[0].span, hint)
    if name in stated:
        raise mistake("stated-twice", f"`{name}` is stated twice", node[0].span)
    return signature.options[name](scope, node[1], f"`{name}`")
