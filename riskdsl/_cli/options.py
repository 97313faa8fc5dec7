"""Arguments and options that several commands share."""

import re
from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar

import click

import riskdsl
from riskdsl._ir.expr import percentage, spell

_F = TypeVar("_F", bound=Callable[..., Any])
PATH = click.Path(path_type=Path, readable=False)


def _all_of(*decorators: Callable[[Any], Any]) -> Callable[[_F], _F]:
    def apply(command: _F) -> _F:
        for decorator in reversed(decorators):
            command = decorator(command)
        return command

    return apply


def split_assignment(text: str) -> tuple[str, str]:
    name, equals, value = text.partition("=")
    if not equals or not name.strip() or not value.strip():
        raise click.BadParameter(f"`{text}` is not NAME=VALUE")
    return name.strip(), value.strip()


def _constants(context: click.Context, parameter: click.Parameter, given: tuple[str, ...]) -> dict[str, str]:
    constants = dict(map(split_assignment, given))
    if len(constants) < len(given):
        raise click.BadParameter("a constant is set twice")
    return constants


def sizes(context: click.Context, parameter: click.Parameter, text: str | None) -> list[int] | None:
    if text is None:
        return None
    parts = [re.fullmatch(r"\s*([0-9]{1,3})(?:\.\.([0-9]{1,3}))?\s*", part) for part in text.split(",")]
    found = [size for part in parts if part for size in range(int(part[1]), int(part[2] or part[1]) + 1)]
    if not all(parts) or not found:
        raise click.BadParameter("write a range such as 1..8, or a list such as 3,5,8")
    return found


def shares(context: click.Context, parameter: click.Parameter, text: str | None) -> list[float]:
    parts = [part.strip() for part in text.split(",")] if text else []
    try:
        return [percentage(float(part[:-1])) if part.endswith("%") else float(part) for part in parts]
    except ValueError:
        raise click.BadParameter("write a list such as 10%,20%") from None


def read_options(flags: dict[str, Any]) -> dict[str, Any]:
    """The flags get the same checks as the `data` statement."""
    given = {name: value for name, value in flags.items() if value is not None}
    if not given:
        return given
    spelled = {name: spell(value) for name, value in given.items()}
    if "columns" in given:
        given["columns"] = tuple(given["columns"].split(","))
        spelled["columns"] = f"({', '.join(map(spell, given['columns']))},)"
    if "separator" in given:
        given["separator"] = given["separator"].replace("\\t", "\t")
    for diagnostic in riskdsl.check(f'data "" ({", ".join(f"{name} = {value}" for name, value in spelled.items())})'):
        if diagnostic.code != "header":
            raise click.UsageError(diagnostic.message + (f" ({diagnostic.hint})" if diagnostic.hint else ""))
    return given


as_json = click.option("--json", "as_json", is_flag=True, help="Print the result as JSON.")
fit_file = click.argument("fit_path", metavar="FIT", type=PATH)
model = _all_of(
    click.argument("model", type=PATH),
    click.option("--data", type=PATH, metavar="FILE", help="Use this table in place of the model's."),
    click.option(
        "--set",
        "constants",
        multiple=True,
        metavar="NAME=VALUE",
        callback=_constants,
        help="Override a `let` constant.",
    ),
)
solver = click.option("--solver", metavar="NAME", help="auto, search, lcpa, or a name that Pyomo knows.")
effort = _all_of(
    solver,
    click.option(
        "--time-limit",
        type=click.FloatRange(0),
        metavar="SECONDS",
        help="For each fit. Default: 60 for a card, none for a GAM.",
    ),
    click.option("--threads", type=click.IntRange(1, 1024), metavar="N", help="Default: all cores."),
    click.option("--seed", type=click.IntRange(0, 2**31 - 2), metavar="N", help="Fixes all randomness."),
)
scheduler = click.option("--scheduler", metavar="ADDRESS", help="Run the fits on this Dask scheduler.")
study = _all_of(click.option("--group", metavar="COLUMN", help="Keep rows with the same value in one fold."), scheduler)
bootstrap = click.option(
    "--bootstrap", type=click.IntRange(1, 100_000), default=200, metavar="N", help="Resamples. Default: 200."
)
READING = ("separator", "decimal", "thousands", "dates", "encoding", "skip", "sheet", "columns")
reading = _all_of(
    click.option("--separator", metavar="CHAR", help="The data's separator."),
    click.option("--decimal", metavar="CHAR", help="Its decimal mark."),
    click.option("--thousands", metavar="CHAR", help="Its thousands separator."),
    click.option("--dates", metavar="FORMAT", help="How it spells dates, such as %d/%m/%Y."),
    click.option("--encoding", metavar="NAME", help="Its encoding."),
    click.option("--skip", type=int, metavar="N", help="Lines above its header."),
    click.option("--sheet", metavar="NAME", help="The workbook's sheet."),
    click.option("--columns", metavar="A,B", help="The names, for a file without a header."),
)
by = click.option("--by", metavar="COLUMN", help="Also give the metrics for each group.")
selection = _all_of(click.option("--where", metavar="COND", help="Replace the model's row filter."), by)
keep = click.option("--keep", multiple=True, metavar="COLUMN", help="Copy this column to the output. May be repeated.")


def output(what: str, required: bool = False) -> Callable[[_F], _F]:
    return click.option("-o", "--output", type=PATH, metavar="FILE", required=required, help=what)
