"""Users' text stays text in what is handed over. The data are simulated."""

import csv
import io
import re

import pytest
from exported import MODELS, fitted, table
from support import EXAMPLES


@pytest.fixture(scope="module", params=MODELS)
def fit(request):
    return fitted(request.param)


@pytest.mark.quick_every(8)
def test_users_text_stays_text_in_markdown_the_page_and_a_notebook(fit, few_resamples):
    assert "<script" not in fit.export("markdown") + fit._repr_html_()
    page = fit.report(table(1, 200, unseen=True), by="a;--")
    assert page.count("</script>") == fit.export("form").count("</script>") == 2
    assert not re.findall(r"https?://", page)


def test_a_formula_stays_text_in_the_csv(cli, tmp_path):
    (tmp_path / "d.csv").write_text(
        'id,age,sex,bmi,hypertension\n=1+1,50,F,30,1\n007,50,F,30,1\n-3,50,F,30,1\n"a,""b",50,F,30,1\n'
    )
    cli("fit", EXAMPLES / "sleep_apnea.risk", "-o", "fit.json")
    rows = csv.DictReader(io.StringIO(cli("predict", "fit.json", "d.csv", "--keep", "id").stdout))
    assert [row["id"] for row in rows] == ["'=1+1", "007", "-3", 'a,"b']
