"""A model in HTML that needs no network: the form, a notebook's view, and what the report shares with them."""

from typing import TYPE_CHECKING, Any

import jinja2

from riskdsl._ir.model import Model, Shape
from riskdsl._report import bands, footnotes, layout, wording
from riskdsl._report.calculator import calculator, results
from riskdsl._report.card_lines import variables
from riskdsl._report.questions import questions
from riskdsl._report.risk_table import risk_table

if TYPE_CHECKING:
    from riskdsl._report.drawing import Plot


def render(template: str, model: Model, **parts: Any) -> str:
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("riskdsl._report"),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    helpers = {
        "wording": wording,
        "layout": layout,
        "bands": bands,
        "footnotes": footnotes,
        "results": results(model),
        "variables": variables,
        "risk_table": risk_table,
        "decision": wording.decision(model),
    }
    return environment.get_template(template).render(model=model, **helpers, **parts)


def form(model: Model, template: str = "form.html", **parts: Any) -> str:
    """The calculator and the paper form, or a template that extends them."""
    asked = questions(model)
    return render(template, model, questions=asked, calculator=calculator(model, asked), **parts)


def plotted_shapes(model: Model) -> list[tuple[Shape, "Plot"]]:
    """Without those that are 0 throughout."""
    from riskdsl._report.shape_plots import plot_of  # Matplotlib is slow to load, and the form needs none

    return [(shape, plot_of(shape, model)) for shape in model.shapes if any(shape.values)]


def fragment(model: Model) -> str:
    """The card or the shapes alone, for a notebook."""
    return render("notebook.html", model, shapes=plotted_shapes(model))
