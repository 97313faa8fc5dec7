"""Printing, progress and exit statuses."""

import io
import json
import os
import sys
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from riskdsl import Diagnostic, NoModelError, Progress, RiskError
from riskdsl._diagnostics import mistake, render
from riskdsl._files import read_text, write_text
from riskdsl._ir import limits

if TYPE_CHECKING:
    from rich.console import RenderableType

    from riskdsl._report.blocks import Block

_BAR_WIDTH = 24
_COLOURS = {"error": "red", "warning": "yellow", "note": "cyan"}


class Commands(click.Group):
    def invoke(self, ctx: click.Context) -> Any:
        for stream in (sys.stdout, sys.stderr):
            if isinstance(stream, io.TextIOWrapper):
                stream.reconfigure(encoding="utf-8", errors="replace")
        try:
            return super().invoke(ctx)
        except RiskError as error:
            tell(error.diagnostics, error.source, error.filename)
            ctx.exit({"infeasible": 3, "unknown": 4}[error.status] if isinstance(error, NoModelError) else 1)
        except KeyboardInterrupt:
            click.echo("interrupted", err=True)
            ctx.exit(130)
        except MemoryError:
            tell(mistake("limit", "there is not enough memory for this", hint="use fewer rows or terms").diagnostics)
            ctx.exit(1)
        except BrokenPipeError:
            raise  # Click ends quietly
        except OSError as error:
            tell(mistake("unwritable", f"the system refused: {error}").diagnostics)
            os.dup2(os.open(os.devnull, os.O_WRONLY), 1)  # or the last flush would fail again
            ctx.exit(1)


def tell(diagnostics: Iterable[Diagnostic], source: str = "", filename: str = "") -> None:
    for diagnostic in diagnostics:
        heading, _, rest = render(diagnostic, source, filename).partition(":")
        click.echo(f"{click.style(heading, _COLOURS[diagnostic.severity], bold=True)}:{rest}\n", err=True)


def model_text(path: Path) -> str:
    return read_text(path, limits.SOURCE_BYTES)


def print_json(result: object) -> None:
    click.echo(json.dumps(result, indent=2, ensure_ascii=False, allow_nan=False))


def show(result: object, blocks: "Iterable[Block]", as_json: bool) -> None:
    from riskdsl._report.terminal import render as as_text

    print_json(result) if as_json else click.echo(as_text(blocks))


def deliver(text: str, output: Path | None) -> None:
    if output:
        write_text(output, text)
    else:
        click.echo(text, nl=False, color=True)  # `color` keeps Click from editing the text


def refuse_overwriting(output: Path | None, *inputs: Path | None) -> None:
    """Before any work is done."""
    if output is None:
        return
    if output.exists() and any(path and path.exists() and output.samefile(path) for path in inputs):
        raise mistake("unwritable", f"{output} is one of the inputs, so it is not written", hint="choose another name")
    if not output.parent.is_dir() or output.is_dir():
        raise mistake("unwritable", f"{output} cannot be written: it is a folder, or its folder does not exist")


def _line(progress: Progress) -> str:
    figures = [
        f"{name} {value:.7g}"
        for name, value in (("best", progress.best), ("bound", progress.bound))
        if value is not None
    ]
    figures += [f"gap {progress.gap:.1%}"] if progress.gap is not None else []
    return "  ".join([progress.stage, *figures, *([f"{progress.seconds:.0f} s"] if progress.seconds else [])])


def _with_bar(progress: Progress) -> "RenderableType":
    from rich.progress_bar import ProgressBar
    from rich.table import Table
    from rich.text import Text

    if not progress.total:
        return Text(_line(progress))
    row = Table.grid(padding=(0, 2))
    row.add_row(ProgressBar(progress.total, progress.done or 0, _BAR_WIDTH), Text(_line(progress)))
    return row


@contextmanager
def progress_line() -> Iterator[Callable[[Progress], object]]:
    """A live line on a terminal. Elsewhere, only the reason for a first run's wait is given."""
    if sys.stderr.isatty():
        from rich.console import Console

        with Console(stderr=True).status("starting") as status:
            yield lambda progress: status.update(_with_bar(progress))
        return
    said: set[str] = set()

    def once(progress: Progress) -> None:
        if progress.stage.startswith("compiling") and not said:
            said.add(progress.stage)
            click.echo(progress.stage, err=True)

    yield once
