import os
from collections import Counter
from pathlib import Path

import pytest
from browser import chromium, firefox, visit, visit_in_firefox  # noqa: F401
from click.testing import CliRunner
from hypothesis import HealthCheck, settings

from riskdsl._cli import main

settings.register_profile(
    "seeded",
    derandomize="RISKDSL_SEED" not in os.environ,
    deadline=None,
    database=None,
    suppress_health_check=list(HealthCheck),
)
settings.load_profile("seeded")


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    """Marks as slow the cases that `quick_every` passes over, and without it all that start a browser."""
    # One worker then compiles the GAMs' kernels while another compiles the cards'.
    items.sort(key=lambda item: item.path.parent.name != "gam")
    cases = Counter()
    for item in items:
        if every := item.get_closest_marker("quick_every"):
            is_slow = cases[item.function] % every.args[0]
            cases[item.function] += 1
        else:
            is_slow = {"chromium", "firefox"} & set(item.fixturenames)
        if is_slow:
            item.add_marker(pytest.mark.slow)


@pytest.fixture
def cli(tmp_path, monkeypatch):
    """Runs a command in an empty folder, and checks its exit status."""
    monkeypatch.chdir(tmp_path)

    def run(*arguments, status=0):
        result = CliRunner().invoke(
            main,
            [os.fspath(each) if isinstance(each, Path) else str(each) for each in arguments],
            catch_exceptions=False,
        )
        assert result.exit_code == status, result.output
        return result

    return run


@pytest.fixture
def few_resamples(monkeypatch):
    """For tests that show intervals, and do not judge their width."""
    monkeypatch.setattr("riskdsl._analysis.metrics._RESAMPLES", 20)
