"""The command line: the only part that prints and exits. Each command loads only what it needs."""

import atexit
import gc

import click

from riskdsl._cli import editing, fitted, fitting
from riskdsl._cli.console import Commands


@click.group(cls=Commands, context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 110})
@click.version_option(package_name="riskdsl")
def main() -> None:
    """Prediction models that a person can read and audit.

    MODEL is a .risk file, and FIT is a fitted model saved as JSON. Start with `riskdsl init`.
    """


for _command in (*editing.COMMANDS, *fitting.COMMANDS, *fitted.COMMANDS):
    main.add_command(_command)


def run() -> None:
    """The whole process. Loading and compiling make many lasting objects, which the collector need not revisit."""
    gc.set_threshold(200_000)
    atexit.register(gc.freeze)
    main()
