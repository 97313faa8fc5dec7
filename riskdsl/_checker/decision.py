"""Checks `decide` and `bands`, and settles the decision of a model that states none."""

from dataclasses import replace
from fractions import Fraction

from riskdsl._checker.scope import Scope, word_of
from riskdsl._diagnostics import mistake
from riskdsl._ir import spec
from riskdsl._ir.expr import exact, spell, spell_number
from riskdsl._syntax.tree import Node

_BY_RISK = '"low" < 30%, "medium" < 60%, "high"'
_BY_SCORE = '"decline" score < 500, "refer" score < 560, "approve"'


def check_decide(node: Node, scope: Scope) -> None:
    test, stated = node[0], spec.Decide(node.span, node.text)
    subject, op = (word_of(test[0]), test[1].value) if test.kind == "compare" else (None, None)
    toward_risk = ("<=", "<") if scope.spec.scaling else (">=", ">")
    if test.kind == "top":
        if not 0 < (share := exact(scope.number(test[0], "the share", 0, 1))) < 1:
            raise mistake("bad-value", "the share lies strictly between 0% and 100%", test[0].span)
        stated = replace(stated, top=share)
    elif subject == "risk" and op in (">=", ">"):
        risk = possible_risk(exact(scope.number(test[2], "the risk", 0, 1)), test[2])
        stated = replace(stated, risk=risk, strict=op == ">")
    elif subject == "score" and op in toward_risk and scope.spec.kind.is_card:
        stated = replace(stated, score=scope.number(test[2], "the score"), strict=op == toward_risk[1])
    elif word_of(test) != "auto":
        by_score = f"`score {toward_risk[0]} ...`, " if scope.spec.kind.is_card else ""
        message = f"expected `risk >= ...`, {by_score}`top ...` or `auto`"
        raise mistake("bad-value", message, test.span, "try `decide risk >= 30%`")
    scope.spec.decide = stated


def check_bands(node: Node, scope: Scope) -> None:
    *limited, last = node.parts
    by_score = any(band.children[1] for band in node.parts)
    if by_score and scope.spec.header and not scope.spec.kind.is_card:
        raise mistake("wrong-kind", "a gam has no score to put in bands", node.span, 'state risks: `"low" < 30%`')
    tests = [band[2].value if band.children[2] and bool(band.children[1]) == by_score else "" for band in limited]
    falls = by_score and all(">" in test for test in tests)
    what, subject = ("score", "score ") if by_score else ("risk", "")
    example = f"such as `bands {_BY_SCORE if by_score else _BY_RISK}`"
    if not limited or last.parts[1:] or not (falls or all("<" in test for test in tests)):
        message = f"every band but the last needs `{subject}<` and the {what} that it ends at"
        raise mistake("bad-value", message, node.span, example)
    ends = [scope.number(band[3], f"the {what}", *(() if by_score else (0, 1))) for band in limited]
    if ends != sorted(set(ends), reverse=falls):
        raise mistake("bad-value", f"the bands' {what}s must {'fall' if falls else 'rise'}", node.span, example)
    for part in node.parts:
        if not part[0].value.strip():
            raise mistake("bad-value", "a band needs a name", part.span)
        scope.state_once(("band", part[0].value), f"the band {spell(part[0].value)}", part.span)
    starts = tuple(
        spec.Decide(node.span, node.text, strict="=" in test, score=end)
        if by_score
        else spec.Decide(node.span, node.text, possible_risk(exact(end), band[3]), "=" in test)
        for band, test, end in zip(limited, tests, ends, strict=True)
    )
    bands = spec.Bands(node.span, node.text, tuple(band[0].value for band in node.parts), starts)
    is_from_riskiest = by_score and falls != (scope.spec.scaling is not None)
    scope.spec.bands = _turned_round(bands) if is_from_riskiest else bands


def _turned_round(bands: spec.Bands) -> spec.Bands:
    starts = (replace(start, strict=not start.strict) for start in reversed(bands.starts))
    return replace(bands, names=bands.names[::-1], starts=tuple(starts))


def possible_risk(value: Fraction, node: Node) -> Fraction:
    if not 1e-9 <= value <= 1 - 1e-9:
        raise mistake("bad-value", "a risk lies strictly between 0% and 100%", node.span)
    return value


def implied_decision(model: spec.Spec) -> spec.Decide | None:
    """That of a model without `decide`, if anything in it asks for one."""
    limits = model.rate_limits
    if model.bands:
        if limits and len(model.bands.starts) > 1:
            choices = (
                f"`{_as_statement(start, model)}` for the start of {spell(name)}"
                for name, start in zip(model.bands.names[1:], model.bands.starts, strict=True)
            )
            message = f"with {len(model.bands.names)} bands, it is open which of their edges this limit is about"
            raise mistake("incomplete", message, limits[0].span, f"add {', or '.join(choices)}")
        return replace(model.bands.starts[-1], is_implied=True)
    if not limits:
        return None
    if model.risks:
        hint = "add a line such as `decide risk >= 10%`"
        raise mistake("incomplete", "beside `risks` no cut-off is fitted, and this needs one", limits[0].span, hint)
    if required := [statement for statement in limits if isinstance(statement, spec.RateLimit)]:
        return spec.Decide(required[0].span, "decide auto", is_implied=True)
    return spec.Decide(limits[0].span, "decide top", is_implied=True, at_event_rate=True)


def _as_statement(start: spec.Decide, model: spec.Spec) -> str:
    or_equal = "" if start.strict else "="
    if start.score is None:
        return f"decide risk >{or_equal} {spell_number(float(100 * (start.risk or 0)))}%"
    return f"decide score {'<' if model.scaling else '>'}{or_equal} {spell_number(start.score)}"
