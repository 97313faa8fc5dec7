"""Answers a page's calculator for many people, and sets its results against `predict`."""

import re

import pandas as pd
import pytest

# Answers as a person would, but inside the page, since a round trip for each key would take minutes.
ANSWER = """people => people.map(person => {
  document.getElementById("next").click();
  for (const field of document.querySelectorAll("[data-column]")) {
    const answer = person[field.dataset.column], box = field.querySelector("input[type=text]");
    const choices = [...field.querySelectorAll("label, option")];
    const named = name => choices.find(each => each.textContent === name);
    const choice = named(answer) ?? (box ? null : named("any other"));
    if (!choice) box.value = answer;
    else if (choice.control) choice.control.checked = true;
    else choice.selected = true;
    (choice?.control ?? box ?? choice.parentElement).dispatchEvent(new Event("input", { bubbles: true }));
  }
  const outputs = [...document.querySelectorAll("output")];
  return {
    values: Object.fromEntries(outputs.map(each => [each.id, each.dataset.value])),
    shown: Object.fromEntries(outputs.map(each => [each.id, each.textContent])),
    obstacle: document.getElementById("obstacle").textContent,
    notes: document.getElementById("notes").textContent,
    adds: [...document.querySelectorAll("#contributions td:last-child")].map(each => Number(each.textContent)),
  };
})"""


def assert_as_predicted(page, fit, frame, answers):
    assert page.title() != "broken"
    expected = pd.DataFrame(fit.predict(frame)).to_dict("records")
    for said, person, found in zip(expected, answers, page.evaluate(ANSWER, answers), strict=True):
        if found["obstacle"] == "No result: nothing was measured.":
            assert {person[name] for name in fit._model.needed_columns} <= {"not measured", "", "-9.0"}
            continue
        assert {"score", "prediction", "risk"} & set(found["values"])
        assert set(said) & {"score", "risk", "band"} <= set(found["values"])
        assert set([name for name in said if name.startswith("risk_")][:-1]) <= set(found["values"])
        assert ("decision" in found["values"]) == bool(
            re.search(r"(?m)^(decide|bands|decision rule) ", fit._model.source)
        )
        for name, value in found["values"].items():
            if name == "band":
                assert found["shown"][name] == said[name]
            else:
                assert float(value) == pytest.approx(said[name], rel=1e-9, abs=1e-12)
            if name.startswith("risk") and 0.001 < said[name] < 0.999:
                assert found["shown"][name] == f"{said[name]:.1%}"
        assert all(note in found["notes"] for note in said["notes"].split("; "))
        if "score" in said:
            assert sum(found["adds"]) == pytest.approx(said["score"], abs=1e-5 * sum(map(abs, found["adds"])) + 1e-12)


def as_answers(frame, **names):
    def answer(column, cell):
        return "not measured" if pd.isna(cell) else names.get(column, {}).get(cell, str(cell))

    return [{column: answer(column, cell) for column, cell in row.items()} for row in frame.to_dict("records")]
