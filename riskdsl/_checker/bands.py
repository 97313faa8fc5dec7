"""Checks `bands`, by risk or by score."""

from dataclasses import replace
from fractions import Fraction

from riskdsl._checker.scope import Scope
from riskdsl._diagnostics import mistake
from riskdsl._ir import spec
from riskdsl._ir.expr import exact, spell
from riskdsl._syntax.tree import Node

_BY_RISK = '"low" < 30%, "medium" < 60%, "high"'
_BY_SCORE = '"decline" score < 500, "refer" score < 560, "approve"'


def check_bands(node: Node, scope: Scope) -> None:
    *limited, last = node.parts
    by_score = any(each.children[1] for each in node.parts)
    if by_score and scope.spec.header and not scope.spec.kind.is_card:
        raise mistake("wrong-kind", "a gam has no score to put in bands", node.span, 'state risks: `"low" < 30%`')
    tests = [each[2].value if each.children[2] and bool(each.children[1]) == by_score else "" for each in limited]
    falls = by_score and all(">" in test for test in tests)
    what, subject = ("score", "score ") if by_score else ("risk", "")
    example = f"such as `bands {_BY_SCORE if by_score else _BY_RISK}`"
    if not limited or last.parts[1:] or not (falls or all("<" in test for test in tests)):
        message = f"every band but the last needs `{subject}<` and the {what} that it ends at"
        raise mistake("bad-value", message, node.span, example)
    ends = [scope.number(each[3], f"the {what}", *(() if by_score else (0, 1))) for each in limited]
    if ends != sorted(set(ends), reverse=falls):
        raise mistake("bad-value", f"the bands' {what}s must {'fall' if falls else 'rise'}", node.span, example)
    for each in node.parts:
        if not each[0].value.strip():
            raise mistake("bad-value", "a band needs a name", each.span)
        scope.state_once(("band", each[0].value), f"the band {spell(each[0].value)}", each.span)
    starts = tuple(
        spec.ScoreStart(end, "=" in test)
        if by_score
        else spec.Decide(node.span, node.text, possible_risk(exact(end), each[3]), "=" in test)
        for each, test, end in zip(limited, tests, ends, strict=True)
    )
    bands = spec.Bands(node.span, node.text, tuple(each[0].value for each in node.parts), starts)
    is_from_riskiest = by_score and falls != (scope.spec.scaling is not None)
    scope.spec.bands = _turned_round(bands) if is_from_riskiest else bands


def _turned_round(bands: spec.Bands) -> spec.Bands:
    starts = (replace(each, strict=not each.strict) for each in reversed(bands.starts))
    return replace(bands, names=bands.names[::-1], starts=tuple(starts))


def possible_risk(value: Fraction, node: Node) -> Fraction:
    if not 1e-9 <= value <= 1 - 1e-9:
        raise mistake("bad-value", "a risk lies strictly between 0% and 100%", node.span)
    return value
