"""The document around a card's characteristics: its header, its fields and its outputs."""

import re
from collections.abc import Iterator
from xml.etree.ElementTree import Element, indent, tostring

from riskdsl._analysis.reasons import USUAL_REASONS, reason_columns
from riskdsl._diagnostics import mistake
from riskdsl._export import caveats
from riskdsl._export.pmml.characteristics import characteristics
from riskdsl._export.pmml.fields import Fields, data_field
from riskdsl._export.pmml.syntax import Operand, apply, element, field, formula, operation, typed
from riskdsl._ir.model import Model
from riskdsl._report import wording
from riskdsl._scoring.predict import predictions_of

_NAMESPACE = "http://www.dmg.org/PMML-4_4"
# XML 1.0 has no way to write these.
_UNWRITABLE = re.compile("[\x00-\x08\x0b\x0c\x0e-\x1f\ufffe\uffff]")


def _band(model: Model, score: Element) -> Element:
    band: Operand = model.bands[0].name
    for higher in model.bands[1:]:
        band = apply("if", apply("greaterOrEqual", score, higher.cut or 0), higher.name, band)
    assert isinstance(band, Element), "there are at least two bands"
    return band


def _outputs(model: Model, reasons: list[str]) -> Iterator[Element]:
    yield element("OutputField", name="score", **typed(is_text=False), feature="predictedValue")
    score = (
        field("score")
        if model.card_scale.base_points is None
        else apply("-", model.card_scale.base_points, field("score"))
    )
    values = {name: formula(expr, score) for name, expr in predictions_of(model).items()}
    if model.cut is not None:
        values["decision"] = operation(">=", score, model.cut)
    if model.bands:
        values["band"] = _band(model, score)
    for name in (output for output in model.outputs if output != "score"):
        types = {"optype": "categorical", "dataType": "integer"} if name == "decision" else typed(name == "band")
        yield element("OutputField", values[name], name=name, **types, feature="transformedValue")
    for rank, name in enumerate(reasons, 1):
        yield element("OutputField", name=name, **typed(is_text=True), feature="reasonCode", rank=rank)


def _written(document: Element) -> str:
    for text in (text for part in document.iter() for text in (part.text or "", *part.attrib.values())):
        if found := _UNWRITABLE.search(text):
            message = f"{text!r} has the character U+{ord(found[0]):04X}, which XML cannot hold"
            raise mistake("inexpressible", message, hint="take it out of the name, label or level, and fit again")
    indent(document)
    # A parser would read a bare carriage return as a line feed.
    body = tostring(document, encoding="unicode").replace("\r", "&#13;")
    return f'<?xml version="1.0" encoding="UTF-8"?>\n{body}\n'


def to_pmml(model: Model, reasons: int) -> str:
    if not model.kind.is_card:
        raise mistake("wrong-kind", "a gam has no points to make a PMML scorecard of", hint="export it to `sql`")
    count = reasons or USUAL_REASONS
    ranked = reason_columns(count)[:count]
    for name in (name for name in model.needed_columns if name in (*model.outputs, *ranked)):
        message = f"the column `{name}` has the name of an output, which PMML cannot tell from it"
        raise mistake("inexpressible", message, hint="rename the column, and fit again")
    fields = Fields(model, [*model.outputs, *ranked])
    target, lines = fields.new_name("total points"), characteristics(model, fields)
    header = element(
        "Header",
        element("Application", name="riskdsl", version=model.riskdsl_version),
        *(element("Annotation", text=caveat) for caveat in caveats.of_typed_exports(model)),
        description=wording.title(model),
    )
    dictionary = [data_field(name, model.columns[name]) for name in model.needed_columns]
    dictionary.append(element("DataField", name=target, **typed(is_text=False)))
    inputs = (element("MiningField", name=name) for name in model.needed_columns)
    scorecard = element(
        "Scorecard",
        element("MiningSchema", *inputs, element("MiningField", name=target, usageType="target")),
        element("Output", *_outputs(model, ranked)),
        *[element("LocalTransformations", *fields.derived)] * bool(fields.derived),
        lines,
        modelName=model.name,
        functionName="regression",
        initialScore=model.card_scale.base_points or 0,
        useReasonCodes="true",
        reasonCodeAlgorithm="pointsAbove" if model.card_scale.sign == 1 else "pointsBelow",
        baselineMethod="min" if model.card_scale.sign == 1 else "max",
    )
    data = element("DataDictionary", *dictionary, numberOfFields=len(dictionary))
    return _written(element("PMML", header, data, scorecard, xmlns=_NAMESPACE, version="4.4"))
