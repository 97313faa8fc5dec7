"""What each solver takes, how it spells its limits, and whether it is installed."""

import importlib.util
import logging
import shutil
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any

from riskdsl._diagnostics import Span, did_you_mean, mistake


@dataclass(frozen=True)
class Entry:
    """`options` maps time, gap, threads and seed to the solver's own names."""

    takes: str
    install: str = ""
    module: str | None = None
    program: str | None = None
    options: Mapping[str, str] = field(default_factory=dict)
    always: Mapping[str, Any] = field(default_factory=dict)
    bound_at_limit: bool = False


_SCIP = 'pip install "riskdsl[scip]"'
_LICENSED = "from its vendor, with a licence"
CATALOGUE = {
    "search": Entry("every card", module="numba"),
    "lcpa": Entry("risk scores", _SCIP, module="pyscipopt"),
    "highs": Entry("MILP", "pip install highspy", module="highspy"),
    "scip": Entry("MINLP", _SCIP, module="pyscipopt"),
    "cbc": Entry(
        "MILP",
        "apt install coinor-cbc",
        program="cbc",
        bound_at_limit=True,
        options={"time": "sec", "gap": "ratio", "threads": "threads", "seed": "randomCbcSeed"},
        # Its preprocessing loses optima of big-M models, and a start's value with them.
        always={"timeMode": "elapsed", "increment": 1e-7, "preprocess": "off"},
    ),
    "glpk": Entry(
        "MILP", "apt install glpk-utils", program="glpsol", options={"time": "tmlim", "gap": "mipgap", "seed": "seed"}
    ),
    "bonmin": Entry(
        "MINLP",
        "conda install -c conda-forge coin-or-bonmin",
        program="bonmin",
        options={
            "time": "bonmin.time_limit",
            "gap": "bonmin.allowable_fraction_gap",
            "seed": "bonmin.random_generator_seed",
        },
    ),
    "gurobi": Entry(
        "MILP",
        _LICENSED,
        module="gurobipy",
        program="gurobi_cl",
        bound_at_limit=True,
        options={"time": "TimeLimit", "gap": "MIPGap", "threads": "Threads", "seed": "Seed"},
    ),
    "cplex": Entry(
        "MILP",
        _LICENSED,
        module="cplex",
        program="cplex",
        bound_at_limit=True,
        options={"time": "timelimit", "gap": "mip_tolerances_mipgap", "threads": "threads", "seed": "randomseed"},
    ),
    "xpress": Entry(
        "MILP",
        _LICENSED,
        module="xpress",
        bound_at_limit=True,
        options={"time": "timelimit", "gap": "miprelstop", "threads": "threads", "seed": "randomseed"},
    ),
    "couenne": Entry("MINLP", "from COIN-OR", program="couenne"),
    "baron": Entry(
        "MINLP", _LICENSED, program="baron", options={"time": "MaxTime", "gap": "EpsR", "threads": "threads"}
    ),
}
_CONTINUOUS_ONLY = ("ipopt", "ipopt_v2", "appsi_ipopt", "cyipopt", "conopt", "clp")


def entry_for(name: str) -> Entry:
    """Pyomo's `gurobi_direct` and the like share their solver's entry."""
    base = name.removesuffix("_direct").removesuffix("_persistent")
    return CATALOGUE[base] if base in CATALOGUE and (base == name or CATALOGUE[base].options) else Entry("MILP")


def is_installed(name: str) -> bool:
    entry = CATALOGUE[name]
    return bool(
        (entry.module and importlib.util.find_spec(entry.module)) or (entry.program and shutil.which(entry.program))
    )


@contextmanager
def _quiet_pyomo() -> Iterator[None]:
    logger = logging.getLogger("pyomo")
    level = logger.level
    logger.setLevel(logging.CRITICAL)
    try:
        yield
    finally:
        logger.setLevel(level)


def pyomo_solver(name: str) -> Any:
    """Pyomo's interface to the solver, or `None`."""
    import pyomo.environ as pyo

    with _quiet_pyomo():
        for spelling in (name, f"{name}_direct") if name in CATALOGUE else (name,):
            solver = pyo.SolverFactory(spelling)
            if solver.available(exception_flag=False):
                return solver
    return None


def require_solver(name: str, is_rule: bool, span: Span | None) -> None:
    """Not installed and unable are different mistakes."""
    if name in _CONTINUOUS_ONLY:
        raise mistake("unfit-solver", f"`{name}` cannot keep points whole", span, "use `auto`, `highs` or `bonmin`")
    if name == "lcpa" and is_rule:
        raise mistake("unfit-solver", "`lcpa` fits risk scores only", span, "a decision rule takes `search` or `highs`")
    if name in CATALOGUE and not is_installed(name):
        raise mistake("no-solver", f"`{name}` is not installed", span, f"get it: {CATALOGUE[name].install}")
    if name not in CATALOGUE and not (name.isidentifier() and pyomo_solver(name)):
        raise mistake("no-solver", f"Pyomo finds no solver `{name}`", span, did_you_mean(name, ["auto", *CATALOGUE]))
