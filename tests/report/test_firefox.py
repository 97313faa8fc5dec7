"""The calculator, the paper form and the saving of tables and plots, in Firefox. The data are simulated."""

import time

import pandas as pd
import pytest
from browser import printed
from calculating import as_answers, assert_as_predicted
from exported import fitted, table
from lxml import etree
from support import EXAMPLES

import riskdsl


@pytest.mark.parametrize("name", ["score", "scorecard", "survival", "splines"])
def test_random_people_get_what_predict_gives(visit_in_firefox, name):
    fit, frame = fitted(name), table(3, 40)
    answers = as_answers(frame, flag={"Yes": "yes", "TRUE": "yes"})
    assert_as_predicted(visit_in_firefox(fit.export("form")), fit, frame, answers)


@pytest.mark.parametrize("size", ["A4", "Letter"])
def test_a_long_card_prints_on_one_page(visit_in_firefox, size):
    names = ", ".join(f"variable_number_{each}" for each in range(20))
    text = (
        f"risk score s\npredict y\nfeature {names}: bins(10, 20, 30, 40, 50)\n"
        f"points 0, 3, 7, 12, 20, 31 across {names}\nscale 30\nintercept -300"
    )
    (sheet,) = printed(visit_in_firefox(riskdsl.compile(text).fit().export("form")), size)
    assert sheet.count("31 points") == 20


def test_a_table_and_a_plot_are_saved(visit_in_firefox, firefox):
    def saved(name):
        page.click(f'[data-save="{name}"]')
        path, deadline = firefox[1] / name, time.monotonic() + 60
        while not (path.exists() and path.stat().st_size) and time.monotonic() < deadline:
            time.sleep(0.05)
        return path

    fit = riskdsl.compile_file(EXAMPLES / "chads2.risk").fit()
    page = visit_in_firefox(fit.report())
    assert etree.parse(saved("figure-1.svg")).getroot().tag == "{http://www.w3.org/2000/svg}svg"
    rows = pd.read_csv(saved("table-1.csv")).groupby("variable").rows.sum()
    assert rows.tolist() == [len(pd.read_csv(EXAMPLES / "data" / "simulated_stroke.csv"))] * 5
