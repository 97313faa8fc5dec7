"""Fitted models' files: of earlier versions, edited and damaged."""

import copy
import json
import os
import random
import unicodedata
from itertools import product

import pandas as pd
import pytest
from support import EXAMPLES, ROOT

import riskdsl
from riskdsl._ir.model import FORMAT_VERSION

SAVED = ROOT / "tests" / "saved"
KINDS = ("score", "rule", "gam")
VERSIONS = range(1, FORMAT_VERSION + 1)


def content_of(kind, version):
    return json.loads((SAVED / f"{kind}.v{version}.json").read_text(encoding="utf-8"))


def opened(content, folder):
    (folder / "fit.json").write_text(json.dumps(content), encoding="utf-8")
    return riskdsl.load(folder / "fit.json")


@pytest.mark.quick_every(5)
@pytest.mark.parametrize(
    ("kind", "version"),
    [
        *product(KINDS, VERSIONS),
        *product(("scorecard", "survival", "published"), VERSIONS[1:]),
        *product(("competing", "graded", "tariff"), VERSIONS[2:]),
        *product(("first",), VERSIONS[3:]),  # what `init` writes, with `impute` and `points from`
    ],
)
def test_every_format_still_opens_whole(tmp_path, kind, version):
    fit = riskdsl.load(SAVED / f"{kind}.v{version}.json")
    expected = pd.read_csv(SAVED / f"{kind}.v{version}.csv", keep_default_na=False)
    pd.testing.assert_frame_equal(fit.predict(expected), expected[fit.predict(expected).columns], check_dtype=False)
    assert (fit.status, fit.diagnostics) == (content_of(kind, version)["result"]["status"], [])
    fit.save(tmp_path / "again.json")
    assert str(riskdsl.load(tmp_path / "again.json")) == str(fit)
    assert "Provenance" in fit.report()


def more_points(content, points):
    if content["terms"]:
        content["terms"][-1]["points"] += points
    else:
        content["shapes"][0]["values"] = [each + points for each in content["shapes"][0]["values"]]


@pytest.mark.quick_every(5)
@pytest.mark.parametrize("points", [49, -1])
@pytest.mark.parametrize("version", VERSIONS)
@pytest.mark.parametrize("kind", KINDS)
def test_an_edited_model_opens_without_its_claims(cli, tmp_path, kind, version, points):
    content = content_of(kind, version)
    more_points(content, points)
    fit = opened(content, tmp_path)
    assert (fit.status, [each.code for each in fit.diagnostics]) == ("edited", ["edited-fit"])
    for text in (str(fit), fit.export("markdown"), *[fit.report()] * (points > 0 and version == 1)):
        assert not any(claim in text for claim in ("Optimal", "  holds ", "| holds", ">holds<", "AUC"))
    assert fit.to_dict()["bound"] is None
    fit.save(tmp_path / "again.json")
    assert "[edited-fit]" in cli("predict", "again.json", SAVED / f"{kind}.v{version}.csv").stderr


def test_an_edited_cards_table_follows_its_points(tmp_path):
    content = content_of("score", FORMAT_VERSION)
    more_points(content, 49)
    fit = opened(content, tmp_path)
    assert set(fit.predict(EXAMPLES / "data" / "biopsy.csv")["score"]) <= set(fit._model.scores)


def test_layout_labels_and_unicode_forms_are_no_edit(tmp_path):
    text = "risk score s\npredict y\nfeature âge\npoints 1 for âge"
    riskdsl.compile(text, {"âge": ["é", "é", "e", "e"], "y": [1, 0, 0, 0]}).fit().save(tmp_path / "a.json")
    content = json.loads((tmp_path / "a.json").read_text(encoding="utf-8").replace(": 1.0,", ": 1,"))
    content["terms"][0]["label"] = "Age"
    again = unicodedata.normalize("NFD", json.dumps(content, ensure_ascii=False, sort_keys=True))
    (tmp_path / "b.json").write_text(again, encoding="utf-8")
    fit = riskdsl.load(tmp_path / "b.json")
    assert (fit.status, fit.predict({"âge": ["é"]})["notes"].tolist()) == ("optimal", [""])


@pytest.mark.parametrize("version", VERSIONS)
def test_a_fit_without_bins_is_damaged(cli, tmp_path, version):
    content = content_of("score", version)
    content["training"]["bins"] = []
    (tmp_path / "fit.json").write_text(json.dumps(content))
    assert "[damaged-fit]" in cli("report", "fit.json", "-o", "page.html", status=1).stderr


def places(part):
    """Every container with one of its keys. A long list gives its first two."""
    for key in part if isinstance(part, dict) else range(min(len(part), 2)):
        yield part, key
        if isinstance(part[key], dict | list):
            yield from places(part[key])


@pytest.mark.slow
@pytest.mark.parametrize("kind", KINDS)
def test_any_damage_is_named_or_harmless(tmp_path, monkeypatch, kind):
    thorough = "RISKDSL_SEED" in os.environ
    if not thorough:  # drawing takes most of the time
        monkeypatch.setattr("matplotlib.figure.Figure.savefig", lambda _, buffer, **__: buffer.write(b"<svg/>"))
    chance, whole = random.Random(os.environ.get("RISKDSL_SEED", 0)), content_of(kind, 1)
    rows, refused = pd.read_csv(SAVED / f"{kind}.v1.csv"), 0
    for _ in range(600 if thorough else 60):
        content = copy.deepcopy(whole)
        part, key = chance.choice(list(places(content)))
        spoiled = {str: ["", "in", "text"], list: [[], part[key] and [part[key]]], dict: [{}]}
        part[key] = chance.choice([None, *spoiled.get(type(part[key]), [0, -1, 10**9, 1e308])])
        try:
            fit = opened(content, tmp_path)
            str(fit), fit.report(), fit.export("sql"), fit.export("python"), fit.export("markdown")
            fit.predict(rows, reasons=2), fit.explain(rows)
        except riskdsl.RiskError as error:
            refused += error.diagnostics[0].code == "damaged-fit"
    assert refused > 20
