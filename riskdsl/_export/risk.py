"""A fitted card as the text of a model, with its cuts, groups and points written out.

The model's own text is edited in place, so that its comments stay, and its statements hold for a freed variable.
"""

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator

from riskdsl._checker import check_model
from riskdsl._diagnostics import LINE_BREAK, Findings, mistake
from riskdsl._ir.expr import Comparison, Expr, Scalar, spell, spell_name
from riskdsl._ir.kinds import from_the_lowest, is_automatic, listed_thresholds
from riskdsl._ir.lines import cut_of, other_lines, spell_line, value_lines
from riskdsl._ir.model import Feature, Model, sharing
from riskdsl._ir.spec import Constraint, Form, Intercept, LinePoints, Points, PointsAcross, PointsRelation, Size, Spec
from riskdsl._scoring.bins import are_neutral, card_bins, in_line, line_points, lists_missing
from riskdsl._scoring.lifts import unlifted
from riskdsl._syntax.formatter import format_model
from riskdsl._syntax.parser import parse_model
from riskdsl._syntax.source import Source
from riskdsl._syntax.tree import Node

# A list goes on in a new line after about this many characters.
_LIST_WIDTH = 90
_CHECKSUM_DIGITS = 16
_REST_OF_LINE = re.compile(r"[^#\r\n]*(?P<comment>#[^\r\n]*)?\r?\n?")


def _listed(items: Iterable[str]) -> str:
    lines: list[list[str]] = []
    for item in items:
        if not lines or len(", ".join([*lines[-1], item])) > _LIST_WIDTH:
            lines.append([])
        lines[-1].append(item)
    return ",\n".join(map(", ".join, lines))


def _values(values: Iterable[Scalar]) -> str:
    return _listed(map(spell, values))


def _kind_and_lines(feature: Feature, stated: Form | None, model: Model) -> tuple[str, list[Expr]]:
    """The kind that lists the feature's cuts or levels, and the tests of the lines that these make."""
    if feature.groups:
        return f"groups({_listed(f'({_values(group)})' for group in feature.groups)})", value_lines(feature)
    if feature.levels:
        return f"{feature.kind}({_values(feature.levels)})", value_lines(feature)
    if feature.kind not in ("bins", "thresholds"):
        return feature.kind, []
    cuts: list[tuple[Comparison, float]]
    if feature.cuts:
        cuts = [(">=", cut) for cut in feature.cuts]
    elif stated and not is_automatic(stated):
        cuts = listed_thresholds(stated)
    else:
        chosen = (cut_of(term.expr) for term in model.block(feature) if term.role == "value")
        cuts = from_the_lowest(chosen) or [(">=", feature.high)]  # only a listed cut lets all values share points
    ops, option = [op for op, _ in cuts], ""
    if set(ops) != {">="}:
        option = f", test = ({_values(ops)})" if len(set(ops)) > 1 else f", test = {spell(ops[0])}"
    return f"{feature.kind}({_values(cut for _, cut in cuts)}{option})", value_lines(feature, cuts)


def _refuse_unlistable(feature: Feature) -> None:
    if any(LINE_BREAK.search(str(level)) for level in feature.levels):
        raise mistake("inexpressible", f"a level of `{feature.name}` has a line break, which a model cannot spell")
    if feature.levels and feature.specials:  # only `features all: categories` gives both
        hint = f"add `feature {spell_name(feature.name)}: categories`, which makes its codes levels, and fit again"
        raise mistake("inexpressible", f"`{feature.name}` has special codes, which listed levels cannot", hint=hint)


class _Writer:
    def __init__(self, model: Model, spec: Spec) -> None:
        self.model, self.spec = model, spec
        self.used = {feature.name: feature for feature in model.features}
        self.shared_lines = sorted({code.line for code in sharing(model.features)} | self._with_role("shared"))
        self.declared = {feature.name.value: feature.kind for feature in spec.features}
        self.inferred = self._under_all()
        self.keeps_all = any(name not in self.used for name in self.inferred)

    def _with_role(self, role: str) -> set[str]:
        return {term.feature for term in self.model.terms if term.role == role}

    def _under_all(self) -> list[str]:
        """The columns that `features all` offered: those on the card, in its order, and then the others."""
        if not self.spec.all_features:
            return []
        names = dict.fromkeys([*self.used, *self.model.columns])
        return [name for name in names if name not in {*self.spec.kept_from_all, *self.shared_lines}]

    def _block(self, head: str, feature: Feature) -> str:
        """A variable's `feature` statement, and its points."""
        model, name = self.model, spell_name(feature.name)
        kind, lines = _kind_and_lines(feature, self.declared.get(feature.name), model)
        _refuse_unlistable(feature)
        if lines:
            points = (
                f"{_values(model.card_scale.shown_points(line_points(model, feature, test)) for test in lines)} across"
            )
        else:
            own = (term.points for term in model.block(feature) if term.role == "value")
            points = f"{model.card_scale.shown_points(next(own, 0))} for"
        kind = "" if kind == "binary" and not self.declared.get(feature.name) else f": {kind}"
        return "\n".join([f"feature {head}{kind}", f"points {points} {name}", *self._other_points(feature)])

    def _other_points(self, feature: Feature) -> Iterator[str]:
        """Of its codes and its missing value. A neutral line is left to follow the others, where it will."""
        is_refitted = bool(self.spec.scaling or self.keeps_all or feature.groups or feature.shared)
        follows, by_points = is_refitted == (feature.typical is None), defaultdict(list)
        for test in (line for line in other_lines(feature) if line != feature.is_missing or lists_missing(feature)):
            points = self.model.card_scale.shown_points(line_points(self.model, feature, test))
            if are_neutral(self.model, feature, in_line(feature, test))[0] and (follows or points % 1):
                continue
            if points % 1:
                message = f"`{spell_line(test, feature)}` scores {points:g}, and `points` states only whole numbers"
                raise mistake("inexpressible", message, hint=f"`round` the feature, or give `{feature.name}` cuts")
            by_points[points].append(spell_line(test, feature))
        return (f"points {points} for {_listed(lines)}" for points, lines in by_points.items())

    def _features(self, names: list[str], offer: str) -> str:
        """`offer` is the statement for those that the card does not use."""
        blocks = [self._block(spell_name(name), self.used[name]) for name in names if name in self.used]
        if unused := [name for name in names if name not in self.used]:
            blocks.append(f"{offer}\npoints 0 for {_listed(map(spell_name, unused))}")
        return "\n\n".join(blocks)

    def _counts_other_terms(self, statement: Size | PointsRelation) -> bool:
        """Stated points give each line a term, where the fit may have had steps or a neutral line."""
        stepped = ("bins", "ordered", "categories") if self.spec.scaling else ("bins", "ordered")
        names = [name.value for name in statement.features] or self.used
        is_on_terms = isinstance(statement, PointsRelation) or statement.unit == "term"
        features = [self.used[name] for name in names if name in self.used]
        return is_on_terms and any(feature.kind in stepped or any(self._other_points(feature)) for feature in features)

    def _constraint(self, statement: Constraint, written: str) -> str:
        if isinstance(statement, PointsAcross):
            return ""
        if isinstance(statement, Points | LinePoints) and statement.features:
            return f"# {statement.text}" if statement.values[1:] else ""
        if isinstance(statement, Size | PointsRelation) and self._counts_other_terms(statement):
            return f"# {statement.text}  (listed lines are other terms)"
        return written

    def rewritten(self, node: Node, written: str) -> str:
        model, spec = self.model, self.spec
        match node.kind:
            case "let" if node[0].value in model.overrides:
                return f"let {spell_name(node[0].value)} = {model.overrides[node[0].value]}"
            case "feature":
                names = [part.value for part in node[0].parts]
                unused = _listed(spell_name(name) for name in names if name not in self.used)
                kind = f": {_text_of(node[1], model)}" if node.children[1] else ""
                return self._features(names, f"feature {unused}{kind}")
            case "defined_feature" if node[0].value in self.used:
                return self._block(
                    f"{spell_name(node[0].value)} = {_text_of(node[1], model)}", self.used[node[0].value]
                )
            case "defined_feature":
                return self._features([node[0].value], written)
            case "all_features":
                return self._features(self.inferred, written)
            case "intercept" if model.kind.only_decides:
                return f"intercept {spell(model.intercept)}"
            case "scale" if spec.shrink:  # fixed points leave no overfitting to find
                intercept = "" if model.outcome.risks else f"\nintercept {spell(model.intercept)}"
                return f"scale {spell(model.scale)}  # shrunk{intercept}"
        stated = next((statement for statement in spec.constraints if statement.span == node.span), None)
        return self._constraint(stated, written) if stated else written

    def ending(self) -> Iterator[str]:
        # Several cut-offs may make as few errors, so a rule's is stated too.
        if self.model.kind.only_decides and not any(
            isinstance(statement, Intercept) for statement in self.spec.constraints
        ):
            yield f"intercept {spell(self.model.intercept)}\n"
        on_terms = [part for part in self.spec.constraints if isinstance(part, Size) and part.unit == "term"]
        if on_terms and not self.spec.penalty and all(map(self._counts_other_terms, on_terms)):
            lines = sum(len(card_bins(self.model, feature)) for feature in self.model.features)
            yield f"# This leaves room for every line, and keeps what is neutral the same.\nuse at most {lines} terms\n"
        for line in self.shared_lines:
            points = sum(term.points for term in self.model.terms if term.feature == line)
            yield f"points {self.model.card_scale.shown_points(points)} for {spell_name(line)}\n"
        if not self.spec.was_chosen_on(sha256 := self.model.training.sha256):
            yield "\n# The table with this checksum chose the points, so its rows cannot test them.\n"
            yield f"chosen on {spell(sha256[:_CHECKSUM_DIGITS])}\n"


def _text_of(node: Node, model: Model) -> str:
    source = Source(model.source)
    return source.one_line(*source.offsets(node.span))


def to_risk(model: Model) -> str:
    if not model.kind.is_card:
        raise mistake("wrong-kind", "a gam has no points to write out", hint="its text is the fit's `source`")
    if model.result.origin:
        message = "a recalibrated card has its points from some rows and its risks from others, which no one model says"
        raise mistake("inexpressible", message, hint="export the fit that it came from")
    source = Source(model.source)
    writer = _Writer(unlifted(model), check_model(model.source, Findings(), model.overrides, False))
    is_published, pieces, done = model.result.is_published, [], 0
    for (start, end), node in zip(source.statements(), parse_model(model.source, Findings()).parts, strict=True):
        if is_published and node.kind != "let":
            continue
        text, rest = writer.rewritten(node, source.text[start:end]), _REST_OF_LINE.match(source.text, end)
        assert rest
        comment = rest["comment"] or ""
        # A variable's statements are a paragraph, under its comment.
        lines = [comment, f"{text}\n"] if "feature" in node.kind else [f"{text}  {comment}".strip()]
        pieces += [source.text[done:start], *(f"{line}\n" for line in lines if line)]
        done = rest.end()
    return format_model("".join([*pieces, source.text[done:], "\n\n", *([] if is_published else writer.ending())]))
