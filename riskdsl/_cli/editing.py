"""Commands for writing a model."""

from pathlib import Path
from typing import Any

import click

import riskdsl
from riskdsl._cli import options
from riskdsl._cli.console import deliver, model_text, print_json, refuse_overwriting, tell
from riskdsl._diagnostics import RiskError, counted, mistake, needing_extra
from riskdsl._files import write_text


@click.command()
@click.argument("data", type=options.PATH)
@click.option(
    "--predict", "outcome", required=True, metavar="OUTCOME", help='A column, or a condition such as "num > 0".'
)
@click.option(
    "--kind",
    type=click.Choice(["score", "scorecard", "rule", "gam"]),
    help="Default: a score for two values or a few grades, else a GAM.",
)
@click.option("--time", metavar="COLUMN", help='The follow-up to an event: a column, or "last_seen - diagnosed".')
@click.option("--exposure", metavar="COLUMN", help="What a count is in proportion to.")
@click.option("--group", multiple=True, metavar="COLUMN", help="A protected column, which stays off the card.")
@options.output("Write the model to this new file.")
@options.reading
@options.as_json
def init(
    data: Path,
    outcome: str,
    kind: Any,
    time: str | None,
    exposure: str | None,
    group: tuple[str, ...],
    output: Path | None,
    as_json: bool,
    **flags: Any,
) -> None:
    """Print a first model for a table."""
    refuse_overwriting(output, data)
    if output and output.is_file():
        raise mistake(
            "unwritable", f"{output} exists, and may hold your edits", hint="choose another name, or delete it"
        )
    text = riskdsl.init(
        data,
        outcome,
        kind,
        time=time,
        exposure=exposure,
        group=group,
        folder=output.parent if output else None,
        **options.read_options(flags),
    )
    if as_json:
        print_json({"source": text})
    if output or not as_json:
        deliver(text, output)
    if output and not as_json:
        click.echo(f"wrote {output}. Read it before you fit it:\n\n{text}", err=True, nl=False)


@click.command()
@options.model
@options.as_json
def check(model: Path, data: Path | None, constants: dict[str, str], as_json: bool) -> None:
    """Report every mistake in a model."""
    found = riskdsl.check_file(model, data, constants=constants)
    errors = sum(diagnostic.severity == "error" for diagnostic in found)
    if as_json:
        print_json({"diagnostics": [diagnostic.to_dict() for diagnostic in found]})
    else:
        tell(found, model_text(model) if any(diagnostic.line for diagnostic in found) else "", str(model))
        click.echo(f"{model}: {counted(errors, 'error') if errors else 'no errors'}", err=bool(errors))
    click.get_current_context().exit(min(errors, 1))


@click.command()
@click.argument("files", nargs=-1, required=True, type=options.PATH)
@click.option("--check", "only_check", is_flag=True, help="Change nothing; exit 1 if a file would change.")
@options.as_json
def fmt(files: tuple[Path, ...], only_check: bool, as_json: bool) -> None:
    """Lay models out in the standard way."""
    changed, failed = [], []
    for path in files:
        try:
            text = model_text(path)
            if (formatted := riskdsl.format(text)) != text:
                if not only_check:
                    write_text(path, formatted)
                changed.append(str(path))
        except RiskError as error:
            tell(error.diagnostics, error.source, str(path))
            failed.append(str(path))
    if as_json:
        print_json({"changed": changed, "failed": failed})
    for name in () if as_json else changed:
        click.echo(f"{'would format' if only_check else 'formatted'} {name}")
    click.get_current_context().exit(int(bool(failed or (only_check and changed))))


@click.command()
@click.option("--stdio", is_flag=True, expose_value=False, hidden=True)  # some editors always pass it
def lsp() -> None:
    """Run the language server on standard I/O."""
    with needing_extra("lsp"):
        from riskdsl._lsp import serve
    serve()


COMMANDS = (init, check, fmt, lsp)
