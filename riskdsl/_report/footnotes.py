"""What a reader needs beside a card, to score any row as `predict` does."""

from collections.abc import Iterator
from typing import NamedTuple

from riskdsl._analysis.card_table import variable
from riskdsl._ir.expr import Expr, spell, spell_number
from riskdsl._ir.in_words import in_words
from riskdsl._ir.model import Feature, Model
from riskdsl._report.bands import edge_at
from riskdsl._report.wording import stated
from riskdsl._scoring.bins import levels_bin


class Note(NamedTuple):
    """A form has it beside the boxes of its `feature`, in the `brief` words if there are any."""

    text: str
    feature: Feature | None = None
    brief: str = ""


def footnotes(model: Model) -> list[str]:
    return [note.text for note in notes(model)]


def notes(model: Model) -> list[Note]:
    labels = {str(feature.unfilled): feature.label for feature in model.features}
    label_of = stated(model).label_of
    parts = (part for feature in model.features for part in feature.expr.walk())
    fills = {str(part.args[0]): spell(part.args[1].value) for part in parts if part.op == "fill"}
    found = [*map(Note, _on_the_result(model)), *(note for part in model.features for note in _on_feature(model, part))]
    for name in model.needed_columns:
        if codes := ", ".join(map(spell, model.columns[name].missing)):
            found.append(Note(f"{label_of(name) or name}: {codes} means missing.", _only_reader(model, name)))
    for name, value in fills.items():
        text = f"A missing {labels.get(name) or label_of(name) or name} is taken as {value}."
        found.append(
            Note(text, _only_reader(model, name), f"If missing, it is taken as {value}." if name in labels else "")
        )
    return [*found, *map(Note, _on_neutral_lines(model))]


def _only_reader(model: Model, column: str) -> Feature | None:
    readers = [feature for feature in model.features if column.strip("`") in feature.expr.columns()]
    return readers[0] if len(readers) == 1 else None


def _on_the_result(model: Model) -> Iterator[str]:
    yield from model.outcome.footnotes()
    for last in model.outcome.risks[-1:]:
        if model.has_decision:
            yield f"The decision is for the risk {last.words}."
        if model.bands:
            yield f"The bands are for the risk {last.words}."
    for risk in model.outcome.risks[:-1] if model.shapes else ():
        yield f"For the risk {risk.words}, the intercept is {risk.intercept:.9g}."
    if model.kind.has_risk_table:
        cuts = [*((band.name, band.cut) for band in model.bands), ("yes", model.reported_cut)]
        rounded = ((name, cut) for name, cut in cuts if cut is not None and edge_at(model, cut).is_rounded)
        if exact := ", ".join(f"{name} starts at {model.card_scale.shown(cut):.10g}" for name, cut in rounded):
            yield f"Edges are rounded. To be exact, {exact}."


def _on_feature(model: Model, feature: Feature) -> Iterator[Note]:
    label = feature.label
    if (defined := str(feature.expr)).strip("`") != feature.name:
        can_fail = feature.had_missing and any(part.op in ("/", "^", "log", "sqrt") for part in feature.expr.walk())
        tail = ", or missing where that is undefined." if can_fail else "."
        yield Note(f"{label} is {defined}{tail}", feature, in_words(defined, stated(model).label_of) + tail)
    if feature.specials and not (model.terms and feature.kind == "bins"):
        said = f"{_codes(feature.expr)}."
        yield Note(f"{label}: {said}", feature, said)
    for part in dict.fromkeys(part for part in feature.raw.walk() if part.op == "unless"):
        yield Note(f"{part}: {_codes(part)}, which {label} takes as missing.", feature)
    if feature.kind == "number" and model.kind.is_card and feature.low < feature.high:
        said = (
            f"ran from {feature.low:.7g} to {feature.high:.7g} in training; risks and their limits are for that range."
        )
        yield Note(f"{label} {said}", feature, f"It {said}")
    if feature.groups and not model.kind.is_card:
        pooled = "; ".join(levels_bin(feature, group).label for group in feature.groups)
        yield Note(f"{label} has these groups of levels: {pooled}.", feature)
    if feature.kind == "ordered" and not feature.groups:
        levels = [level if isinstance(level, str) else spell_number(level) for level in feature.levels]
        yield Note(f"{label} runs {' < '.join(levels)}.", feature, f"In rising order: {', '.join(levels)}.")
    if model.terms and variable(model, feature).is_count:
        yield Note(
            f"{label} is counted from {feature.low:g}, and a fraction is rounded down.",
            feature,
            "Round a fraction down.",
        )


def _on_neutral_lines(model: Model) -> Iterator[str]:
    if model.shapes:
        singles = (shape for shape in model.shapes if len(shape.axes) == 1)
        effects = {model.label(shape): shape.effect_if_missing for shape in singles}
        own = "; ".join(f"{label} {effect:+.4g}" for label, effect in effects.items() if effect)
        others = f"has these effects: {own}. In any other feature, it " if own else ""
        yield f"Unless it is filled, a missing value {others}is neutral: its effect is 0, the mean."
    neutral = [feature for feature in model.features if feature.neutral]
    meanings = {
        "its variable's mean points": any(feature.typical is None for feature in neutral),
        "the points of the median, or of the commonest level": any(feature.typical is not None for feature in neutral),
    }
    if said := " or ".join(meaning for meaning, applies in meanings.items() if applies):
        yield f"A neutral line has no estimate of its own, and gets {said}."


def _codes(unless: Expr) -> str:
    codes = ", ".join(map(str, unless.args[1:]))
    return f"{codes} is a code, not an amount" if len(unless.args) == 2 else f"{codes} are codes, not amounts"
