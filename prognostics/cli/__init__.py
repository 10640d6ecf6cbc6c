"""The `prognostics` program."""

import click

from daq import __version__
from daq.program import Program

main = click.version_option(__version__)(
    Program(
        "prognostics",
        "prognostics.cli.commands",
        "Turn stored runs into health and remaining life.",
        training=("benchmark", "demo", "evaluate", "train"),
    )
)
