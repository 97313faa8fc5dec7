"""What needs only a model's text."""

from riskdsl._checker import check_model
from riskdsl._diagnostics import Diagnostic, Findings, located_in
from riskdsl._syntax.formatter import format_model
from riskdsl._syntax.parser import parse_model
from riskdsl._syntax.tree import Node


def parse(text: str) -> Node:
    """The syntax tree of a model. Raises `RiskError` with every syntax error. Opens no file."""
    findings = Findings()
    with located_in(text, "<model>"):
        tree = parse_model(text, findings)
        findings.raise_if_failed()
    return tree


def check(text: str) -> list[Diagnostic]:
    """Every error and warning that can be found without the data. Opens no file."""
    findings = Findings()
    check_model(text, findings)
    return findings.sorted()


def format(text: str) -> str:
    """The model in the standard layout, with its comments. Raises `RiskError` on a syntax error."""
    with located_in(text, "<model>"):
        return format_model(text)
