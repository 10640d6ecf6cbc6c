"""The `daq` program."""

import click

from daq import __version__
from daq.program import Program

main = click.version_option(__version__)(
    Program(
        "daq",
        "daq.cli.commands",
        "Record engines and motors on a test bench, and work with the runs.",
    )
)
