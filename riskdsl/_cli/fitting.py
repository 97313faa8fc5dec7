"""Commands that compile or fit a model."""

import json
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

import click

import riskdsl
from riskdsl._cli import options
from riskdsl._cli.console import model_text, print_json, progress_line, refuse_overwriting, show, tell
from riskdsl._files import replacing, write_text

_against = click.option(
    "--against", type=options.PATH, metavar="MODEL", help="Fit this model alike, and show what the first adds to it."
)


def _stated_data(model: Path) -> Path | None:
    with suppress(riskdsl.RiskError):  # compiling reports it, with all else
        for node in riskdsl.parse(model_text(model)).parts:
            if node.kind == "data":
                return model.parent / node[0].value
    return None


def _program(
    model: Path, data: Path | None, constants: dict[str, str], output: Path | None = None
) -> "riskdsl.Program":
    if output:
        refuse_overwriting(output, model, data, _stated_data(model))
    program = riskdsl.compile_file(model, data, constants=constants)
    tell(program.diagnostics, model_text(model), str(model))
    return program


def _fit_until_interrupted(program: "riskdsl.Program", **settings: Any) -> "riskdsl.Fit":
    """Ctrl-C ends the fit as its time limit would."""
    try:
        return program.fit(**settings)
    except riskdsl.Interrupted as interrupt:
        if interrupt.fit is None:
            raise (interrupt.__cause__ or interrupt) from None
        return interrupt.fit


@contextmanager
def _saying_why_none(as_json: bool) -> Iterator[None]:
    try:
        yield
    except riskdsl.NoModelError as error:
        if as_json:
            print_json(error.result)
        raise


def _require_suffix(output: Path | None, *suffixes: str) -> None:
    if output and output.suffix.lower() not in suffixes:
        raise click.UsageError(f"for this model, the output's name must end in {' or '.join(suffixes)}")


@click.command("compile")
@options.model
@options.solver
@options.output("Write .lp, .mps or .nl, with a map from variables to terms; for a GAM, the plan as .json.")
@options.as_json
def compile_(
    model: Path,
    data: Path | None,
    constants: dict[str, str],
    solver: str | None,
    output: Path | None,
    as_json: bool,
) -> None:
    """Show what a model lowers to."""
    from riskdsl._ir.problem import ONLY_A_RELAXATION
    from riskdsl._report import lowering_blocks

    program = _program(model, data, constants, output)
    if plan := program.plan:
        _require_suffix(output, ".json")
        if output:
            write_text(output, json.dumps(plan, ensure_ascii=False) + "\n")
        return show(plan, lowering_blocks.plan(program.name, plan), as_json)
    _require_suffix(output, ".lp", ".mps", ".nl")
    result = program.lower(solver, to=output)
    if output:
        click.echo(f"wrote {output} and {output}.map.json", err=True)
    if result["relaxation"]:
        click.echo(ONLY_A_RELAXATION, err=as_json)
    return show(result, lowering_blocks.card(result), as_json)


@click.command()
@options.model
@options.output("Save the fitted model as JSON.")
@options.effort
@click.option(
    "--alternatives",
    type=click.IntRange(0, 1000),
    default=0,
    metavar="N",
    help="Also show the next best cards on other terms.",
)
@options.as_json
def fit(
    model: Path,
    data: Path | None,
    constants: dict[str, str],
    output: Path | None,
    as_json: bool,
    **effort: Any,
) -> None:
    """Fit a model, verify it and print it. Ctrl-C keeps the best card so far."""
    program, text = _program(model, data, constants, output), model_text(model)
    with _saying_why_none(as_json), progress_line() as progress:
        fitted = _fit_until_interrupted(program, progress=progress, **effort)
    tell(fitted.diagnostics, text, str(model))
    try:
        if output:
            fitted.save(output)
    finally:  # a long search is not lost with the disk
        print_json(fitted.to_dict()) if as_json else click.echo(str(fitted))


def _tell_warnings(result: Mapping[str, Any], model: Path) -> None:
    tell((riskdsl.Diagnostic(**warning) for warning in result.get("warnings", ())), model_text(model), str(model))


def _exit_by(statuses: list[str]) -> None:
    """For a study in which no fit gave a model."""
    if not {"optimal", "feasible", "fitted", "published"} & set(statuses):
        click.get_current_context().exit(1 if "failed" in statuses else 4 if "unknown" in statuses else 3)


@click.command()
@options.model
@click.option("--folds", type=click.IntRange(2), metavar="N", help="Default: 5, or one for each of fewer groups.")
@click.option("--baselines", is_flag=True, help="Also fit scikit-learn's models on the same folds.")
@options.output("Write each row's out-of-fold prediction as CSV.")
@options.keep
@_against
@options.study
@options.effort
@options.as_json
def cv(
    model: Path, data: Path | None, constants: dict[str, str], output: Path | None, as_json: bool, **settings: Any
) -> None:
    """Cross-validate a model, refitting everything in each fold."""
    from riskdsl._report import refit_blocks

    refuse_overwriting(output, settings["against"])
    program = _program(model, data, constants, output)
    with progress_line() as progress:
        result = program.cv(**settings, to=output, progress=progress)
    _tell_warnings(result, model)
    show(result, refit_blocks.cross_validation(program._outcome, result), as_json)
    _exit_by([fold["status"] for fold in result["folds"]])


@click.command()
@options.model
@options.bootstrap
@_against
@options.scheduler
@options.effort
@options.as_json
def validate(model: Path, data: Path | None, constants: dict[str, str], as_json: bool, **settings: Any) -> None:
    """Repeat the whole fit on resamples, and correct its metrics for optimism."""
    from riskdsl._report import refit_blocks

    program = _program(model, data, constants)
    with progress_line() as progress:
        result = program.validate(**settings, progress=progress)
    _tell_warnings(result, model)
    show(result, refit_blocks.validation(program._outcome, result), as_json)


@click.command()
@options.model
@options.output("The HTML file to write. Needed unless there is --json.")
@click.option("--test", type=options.PATH, metavar="FILE", help="Also judge the model on this table.")
@click.option("--where", metavar="COND", help="Replace the model's row filter in the test table.")
@options.by
@click.option("--group", metavar="COLUMN", help="Cross-validate by leaving out each of these centres in turn.")
@options.bootstrap
@_against
@click.option("--folds", type=click.IntRange(2), metavar="N", help="Default: 5, or one for each centre, up to 20.")
@click.option("--save", type=options.PATH, metavar="FILE", help="Save the fitted model as JSON.")
@options.scheduler
@options.effort
@options.reading
@options.as_json
def study(
    model: Path, data: Path | None, constants: dict[str, str], output: Path | None, as_json: bool, **settings: Any
) -> None:
    """Fit and validate a model, and write the whole study as one page."""
    from riskdsl._report.study import summary

    if not (output or as_json):
        raise click.UsageError("name the page with -o, or ask for --json")
    if output and settings["save"] and output.resolve() == settings["save"].resolve():
        raise click.UsageError("the page and the fitted model need a file each")
    for written in (output, settings["save"]):
        refuse_overwriting(written, model, data, _stated_data(model), settings["test"], settings["against"])
    reading = options.read_options({name: settings.pop(name) for name in options.READING})
    program = _program(model, data, constants)
    with _saying_why_none(as_json), progress_line() as progress:
        result = program.study(**settings, **reading, to=output, progress=progress)
    warnings = (riskdsl.Diagnostic(**warning) for warning in result["warnings"])
    tell(
        (diagnostic for diagnostic in warnings if diagnostic not in program.diagnostics), model_text(model), str(model)
    )
    show(result, summary.in_brief(program._outcome, result), as_json)
    if output:
        click.echo(f"wrote {output}", err=True)


@click.command()
@options.model
@click.option("--terms", metavar="1..8", callback=options.sizes, help="One fit for each limit on the number of terms.")
@click.option("--features", metavar="1..8", callback=options.sizes, help="One fit for each limit on the features.")
@click.option("--vary", metavar="NAME=A,B", help="One fit for each value of a `let` constant.")
@click.option("--folds", type=click.IntRange(2), metavar="N", help="Also cross-validate each.")
@options.output("Draw the sweep as .svg, .png or .pdf.")
@options.study
@options.effort
@options.as_json
def sweep(
    model: Path,
    data: Path | None,
    constants: dict[str, str],
    vary: str | None,
    output: Path | None,
    as_json: bool,
    **settings: Any,
) -> None:
    """Fit a model at several sizes, or at several values of a constant."""
    from riskdsl._report import sweep_blocks

    if sum(given is not None for given in (settings["terms"], settings["features"], vary)) != 1:
        raise click.UsageError("give one of --terms, --features and --vary")
    _require_suffix(output, ".svg", ".png", ".pdf")
    values = {
        name: [value.strip() for value in listed.split(",")]
        for name, listed in map(options.split_assignment, [vary] if vary else [])
    }
    program = _program(model, data, constants, output)
    with progress_line() as progress:
        result = program.sweep(vary=values, **settings, progress=progress)
    show(result, sweep_blocks.sweep(result), as_json)
    if output:
        from riskdsl._report import drawing, sweep_plots
        from riskdsl._report.blocks import Figure

        figure = Figure("", sweep_plots.frontier if result.get("frontier") else sweep_plots.sweep, [result], panels=2)
        with replacing(output) as scratch:
            scratch.write_bytes(drawing.drawn(figure, output.suffix.lower()[1:])[0])


@click.command()
@options.model
@options.effort
@options.as_json
def worth(model: Path, data: Path | None, constants: dict[str, str], as_json: bool, **settings: Any) -> None:
    """Find the best card with each feature, and the best without it."""
    from riskdsl._report import sweep_blocks

    program = _program(model, data, constants)
    with _saying_why_none(as_json), progress_line() as progress:
        result = program.worth(**settings, progress=progress)
    show(result, sweep_blocks.worth(result), as_json)


@click.command()
@options.as_json
def solvers(as_json: bool) -> None:
    """List the solvers, and how to install those that are absent."""
    from riskdsl._report.blocks import Table, Text

    listed = riskdsl.solvers()
    rows = (
        [
            solver["name"],
            "yes" if solver["installed"] else "no",
            solver["takes"],
            "" if solver["installed"] else solver["install"],
        ]
        for solver in listed
    )
    table = Table("", [["solver", "installed", "takes", "to install"], *rows], range(4))
    rest = (
        "MILP and MINLP solvers take every card and statement. Any other name that Pyomo knows is run as a MILP solver."
    )
    show({"solvers": listed}, [table, Text(rest)], as_json)


COMMANDS = (compile_, fit, cv, validate, study, sweep, worth, solvers)
