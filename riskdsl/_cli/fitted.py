"""Commands that use a fitted model."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import IO, Any, get_args

import click

import riskdsl
from riskdsl._cli import options
from riskdsl._cli.console import deliver, print_json, refuse_overwriting, show, tell
from riskdsl._diagnostics import diagnose
from riskdsl._files import replacing
from riskdsl.results import Export

_reasons = click.option(
    "--reasons",
    type=click.IntRange(0, 100),
    default=0,
    metavar="N",
    help="Name the features furthest from their lowest-risk value, with the points lost to each.",
)


def _load(path: Path) -> "riskdsl.Fit":
    fit = riskdsl.load(path)
    tell(fit.diagnostics)
    return fit


@contextmanager
def _sink(output: Path | None) -> Iterator[IO[bytes]]:
    if output is None:
        yield sys.stdout.buffer
        sys.stdout.buffer.flush()
    else:
        with replacing(output) as scratch, scratch.open("wb") as file:
            yield file


@click.command()
@options.fit_file
@click.argument("data", type=options.PATH)
@options.output("Write here in place of standard output.")
@options.keep
@_reasons
@click.option("--strict", is_flag=True, help="Exit 1 if any row has a note.")
@options.reading
@options.as_json
def predict(
    fit_path: Path,
    data: Path,
    output: Path | None,
    keep: tuple[str, ...],
    reasons: int,
    strict: bool,
    as_json: bool,
    **flags: Any,
) -> None:
    """Score every row of a table, as CSV."""
    refuse_overwriting(output, fit_path, data)
    fit, reading = _load(fit_path), options.read_options(flags)
    with _sink(output) as sink:
        warnings = fit.write_predictions(data, sink, as_json=as_json, keep=keep, reasons=reasons, **reading)
    found = [
        replace(diagnostic, severity="error") if strict and diagnostic.code == "noted-rows" else diagnostic
        for diagnostic in warnings
    ]
    tell(found)
    click.get_current_context().exit(int(any(diagnostic.severity == "error" for diagnostic in found)))


@click.command()
@options.fit_file
@click.argument("data", type=options.PATH)
@click.option("--row", type=click.IntRange(1), required=True, metavar="N", help="The first is 1.")
@options.reading
@options.as_json
def explain(fit_path: Path, data: Path, row: int, as_json: bool, **flags: Any) -> None:
    """Show how one case is scored."""
    from riskdsl._report import evaluation_blocks

    fit = _load(fit_path)
    result = fit.explain(data, row, **options.read_options(flags))
    show(result, evaluation_blocks.explanation(fit._model, result), as_json)


@click.command()
@options.fit_file
@click.argument("data", type=options.PATH)
@options.selection
@click.option("--against", metavar="EXPR", help="Set an existing score, or another fit's .json file, beside the model.")
@click.option("--thresholds", metavar="10%,20%", callback=options.shares, help="The risks for the net benefit.")
@click.option("--check", is_flag=True, help="Exit 1 if a constraint fails on this data.")
@options.reading
@options.as_json
def evaluate(
    fit_path: Path,
    data: Path,
    where: str | None,
    by: str | None,
    against: str | None,
    thresholds: list[float],
    check: bool,
    as_json: bool,
    **flags: Any,
) -> None:
    """Measure a fitted model on a table."""
    from riskdsl._report import evaluation_blocks

    fit = _load(fit_path)
    other = _load(Path(against)) if against and against.lower().endswith(".json") else against
    result = fit.evaluate(data, where=where, by=by, against=other, thresholds=thresholds, **options.read_options(flags))
    tell(
        diagnose("warning", diagnostic["code"], diagnostic["message"], hint=diagnostic["hint"])
        for diagnostic in result["diagnostics"]
    )
    show(result, evaluation_blocks.evaluation(fit._model, result, by or ""), as_json)
    click.get_current_context().exit(int(check and not all(statement["holds"] for statement in result["constraints"])))


@click.command()
@options.fit_file
@click.argument("data", type=options.PATH)
@options.output("Save the new fitted model as JSON.", required=True)
@click.option("--intercept-only", is_flag=True, help="Keep the scale.")
@click.option("--where", metavar="COND", help="Replace the model's row filter.")
@options.reading
@options.as_json
def recalibrate(
    fit_path: Path, data: Path, output: Path, intercept_only: bool, where: str | None, as_json: bool, **flags: Any
) -> None:
    """Give the same points risks for a new population."""
    refuse_overwriting(output, fit_path, data)
    fit = _load(fit_path).recalibrate(data, intercept_only=intercept_only, where=where, **options.read_options(flags))
    tell(fit.diagnostics)
    fit.save(output)
    print_json(fit.to_dict()) if as_json else click.echo(str(fit))


@click.command()
@options.fit_file
@click.argument("data", type=options.PATH)
@click.option("--where", metavar="EXPR", help="Compare only these rows.")
@options.reading
@options.as_json
def drift(fit_path: Path, data: Path, where: str | None, as_json: bool, **flags: Any) -> None:
    """Compare a table with the training rows. It needs no outcome."""
    from riskdsl._report import performance_blocks

    fit = _load(fit_path)
    result = fit.drift(data, where=where, **options.read_options(flags))
    show(result, performance_blocks.drift(fit._model, result), as_json)


@click.command()
@options.fit_file
@click.argument("data", type=options.PATH, required=False)
@options.output("The HTML file to write.", required=True)
@options.selection
@options.reading
def report(fit_path: Path, data: Path | None, output: Path, where: str | None, by: str | None, **flags: Any) -> None:
    """Write one self-contained page about a fitted model."""
    refuse_overwriting(output, fit_path, data)
    deliver(_load(fit_path).report(data, where=where, by=by, **options.read_options(flags)), output)
    click.echo(f"wrote {output}", err=True)


@click.command()
@options.fit_file
@click.option("--to", type=click.Choice(get_args(Export)), required=True)
@click.option("--dialect", metavar="NAME", help="Default: postgres, which also runs on SQLite and DuckDB.")
@click.option("--table", default="data", metavar="NAME", help="The table to select from. Default: data.")
@click.option("--plain", is_flag=True, help="Short SQL for typed, clean columns.")
@options.keep
@_reasons
@options.output("Write here in place of standard output.")
@options.as_json
def export(fit_path: Path, to: Export, output: Path | None, as_json: bool, **settings: Any) -> None:
    """Write a fitted model so that it runs without riskdsl."""
    refuse_overwriting(output, fit_path)
    text = _load(fit_path).export(to, **settings)
    if as_json:
        print_json({"to": to, "text": text})
    if output or not as_json:
        deliver(text, output)


COMMANDS = (predict, explain, evaluate, recalibrate, drift, report, export)
