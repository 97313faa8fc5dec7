"""One record for each solver: what it accepts, which form of the model it gets, and how it is run."""

import importlib.util
import math
import shutil
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, Any

from riskdsl._diagnostics import Span, did_you_mean, listing, mistake
from riskdsl._ir.problem import Problem, ToolRow

if TYPE_CHECKING:
    from riskdsl._lower.informed import Form


@dataclass(frozen=True)
class Route:
    """`driver` names the module of `drivers` that runs the solver on this form of the model."""

    driver: str
    form: "Form" = "milp"


@dataclass(frozen=True)
class Solver:
    """A solver comes as a Python `module` or as a `program`. The built-in search alone has no `route`."""

    takes: str
    install: str = ""
    module: str | None = None
    program: str | None = None
    route: Route | None = Route("through_pyomo")
    fits_rules: bool = True
    lists_alternatives: bool = False
    degree: float = 1  # of the polynomials in a tool's rows that it proves its answers under, convex or not
    # What its library says, in lower case, when a model is too large for the free edition, and what that takes.
    too_large: tuple[str, ...] = ()
    free_edition: str = ""
    # For runs through Pyomo: its own names for time, gap, threads and seed, and its further settings.
    # "extra threads" is given only when there is more than one.
    options: Mapping[str, str] = field(default_factory=dict)
    always: Mapping[str, Any] = field(default_factory=dict)
    with_indicators: Mapping[str, Any] = field(default_factory=dict)  # where the model says who is predicted positive
    bound_at_limit: bool = False

    @property
    def has_module(self) -> bool:
        return bool(self.module and importlib.util.find_spec(self.module))


_SCIP = 'pip install "riskdsl[scip]"'
_LICENSED = "from its vendor, with a licence"
CATALOGUE = {
    "search": Solver("every card", module="numba", route=None, lists_alternatives=True),
    "lcpa": Solver("risk scores", _SCIP, module="pyscipopt", route=Route("lcpa", "lattice"), fits_rules=False),
    "highs": Solver("MILP", "pip install highspy", module="highspy", route=Route("highs")),
    "scip": Solver("MILP", _SCIP, module="pyscipopt", route=Route("scip"), degree=2),
    "cbc": Solver(
        "MILP",
        "apt install coinor-cbc",
        program="cbc",
        bound_at_limit=True,
        options={"time": "sec", "gap": "ratio", "extra threads": "threads", "seed": "randomCbcSeed"},
        # Its preprocessing loses optima of big-M models, and a start's value with them.
        always={"timeMode": "elapsed", "increment": 1e-7, "preprocess": "off"},
    ),
    "glpk": Solver(
        "MILP", "apt install glpk-utils", program="glpsol", options={"time": "tmlim", "gap": "mipgap", "seed": "seed"}
    ),
    "bonmin": Solver(
        "MINLP",
        "conda install -c conda-forge coin-or-bonmin",
        program="bonmin",
        route=Route("through_pyomo", "minlp"),
        options={
            "time": "bonmin.time_limit",
            "gap": "bonmin.allowable_fraction_gap",
            "seed": "bonmin.random_generator_seed",
        },
        # Outer approximation leaves the many indicators to a MILP solver. Without them the default is faster.
        with_indicators={"bonmin.algorithm": "B-OA"},
    ),
    "gurobi": Solver(
        "MILP",
        "pip install gurobipy",
        module="gurobipy",
        program="gurobi_cl",
        route=Route("gurobi", "lattice"),
        too_large=("size-limited license",),
        free_edition="2,000 variables and 2,000 rows",
        bound_at_limit=True,
        options={"time": "TimeLimit", "gap": "MIPGap", "threads": "Threads", "seed": "Seed"},
    ),
    "cplex": Solver(
        "MILP",
        "pip install cplex",
        module="cplex",
        program="cplex",
        route=Route("cplex", "lattice"),
        too_large=("error  1016", "community edition"),
        free_edition="1,000 variables and 1,000 rows",
        bound_at_limit=True,
        options={"time": "timelimit", "gap": "mip_tolerances_mipgap", "threads": "threads", "seed": "randomseed"},
    ),
    "xpress": Solver(
        "MILP",
        "pip install xpress",
        module="xpress",
        too_large=("too many rows and columns",),
        free_edition="5,000 variables and rows together",
        bound_at_limit=True,
        options={"time": "timelimit", "gap": "miprelstop", "threads": "threads", "seed": "randomseed"},
    ),
    "couenne": Solver(
        "MINLP", "from COIN-OR", program="couenne", route=Route("through_pyomo", "minlp"), degree=math.inf
    ),
    "baron": Solver(
        "MINLP",
        _LICENSED,
        program="baron",
        degree=math.inf,
        route=Route("through_pyomo", "minlp"),
        options={"time": "MaxTime", "gap": "EpsR", "threads": "threads"},
    ),
}
_CONTINUOUS_ONLY = ("ipopt", "ipopt_v2", "appsi_ipopt", "cyipopt", "conopt", "clp")


def solver_named(name: str) -> Solver:
    """The record by which a name is run. Without a driver of our own, or its module, that is through Pyomo."""
    solver = CATALOGUE.get(name) or CATALOGUE.get(name.removesuffix("_direct").removesuffix("_persistent"))
    if solver is None or (name not in CATALOGUE and not solver.options):
        return Solver("MILP")
    if solver.module and solver.options and not (name in CATALOGUE and solver.has_module):
        return replace(solver, route=Route("through_pyomo"))
    return solver


def is_installed(name: str) -> bool:
    solver = CATALOGUE[name]
    return solver.has_module or bool(solver.program and shutil.which(solver.program))


def require_solver(name: str, problem: Problem, span: Span | None, alternatives: int = 0) -> None:
    """Not installed and unable are different mistakes."""
    from riskdsl._solvers.process import can_load

    solver = solver_named(name)
    if name in _CONTINUOUS_ONLY:
        raise mistake("unfit-solver", f"`{name}` cannot keep points whole", span, "use `auto`, `highs` or `bonmin`")
    if problem.is_rule and not solver.fits_rules:
        hint = "a decision rule takes `search` or `highs`"
        raise mistake("unfit-solver", f"`{name}` fits risk scores only", span, hint)
    if name in CATALOGUE and not is_installed(name):
        raise mistake("no-solver", f"`{name}` is not installed", span, f"get it: {solver.install}")
    if name not in CATALOGUE and not (name.isidentifier() and can_load(name)):
        raise mistake("no-solver", f"Pyomo finds no solver `{name}`", span, did_you_mean(name, ["auto", *CATALOGUE]))
    if solver.route is None and any(row.reads_points for row in problem.each(ToolRow)):
        message = "`search` holds a tool's own variables and products only where they do not involve `points`"
        raise mistake("unfit-solver", message, span, "leave the solver to `auto`")
    if solver.route and problem.tool_degree > solver.degree:
        able = listing(f"`{other}`" for other, record in CATALOGUE.items() if record.degree >= problem.tool_degree)
        raise mistake(
            "unfit-solver",
            f"`{name}` cannot hold the nonlinear constraints that were added",
            span,
            f"these can: {able}",
        )
    if problem.tool_degree > 1 and solver.degree == 1 and not is_installed("scip"):
        raise mistake("no-solver", "the added constraints are not linear, which takes SCIP", span, f"get it: {_SCIP}")
    if alternatives and not solver.lists_alternatives:
        raise mistake("unfit-solver", f"`{name}` cannot list alternatives", span, "`search` can")
