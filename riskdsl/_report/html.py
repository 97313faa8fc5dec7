"""Sets a model and its blocks as HTML that needs no network: the form, the pages, and a notebook's view."""

from collections.abc import Iterable, Mapping
from typing import Any, NamedTuple

import jinja2

from riskdsl._analysis.card_table import base_line, card_table
from riskdsl._ir.model import Model
from riskdsl._report import bands, drawing, figures, footnotes, glossary, model_blocks, shape_blocks, wording
from riskdsl._report.blocks import Block, filled
from riskdsl._report.calculator import calculator, reasons_given, results
from riskdsl._report.questions import questions
from riskdsl._report.risk_table import risk_table


class Section(NamedTuple):
    title: str
    anchor: str
    blocks: list[Block]


def sections(parts: Mapping[str, Iterable[Block]]) -> list[Section]:
    """By their titles, without what is empty."""
    found = (Section(title, "-".join(title.lower().split()), filled(blocks)) for title, blocks in parts.items())
    return [section for section in found if section.blocks]


def render(template: str, model: Model, **parts: Any) -> str:
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("riskdsl._report"),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.globals |= {"wording": wording, "figures": figures, "bands": bands, "footnotes": footnotes}
    environment.globals |= {"inline": drawing.inline, "explained": glossary.explained, "risk_table": risk_table}
    environment.filters["kind"] = lambda block: type(block).__name__
    of_model = {"results": results(model), "reasons": reasons_given(model), "decision": bands.decision(model)}
    card = {"base": base_line(model), "variables": card_table(model)}
    return environment.get_template(template).render(model=model, **of_model, **card, **parts)


def form(model: Model, template: str = "form.html", **parts: Any) -> str:
    """The calculator and the paper form, or a template that extends them."""
    asked = questions(model)
    return render(template, model, questions=asked, calculator=calculator(model, asked), **parts)


def fragment(model: Model) -> str:
    return render("notebook.html", model, blocks=filled(model_blocks.document(model, shape_blocks.plots(model))))
