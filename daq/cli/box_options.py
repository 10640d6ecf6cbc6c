"""What the commands that serve a box on a pseudo-terminal share."""

import click

from daq.sim.box.faults import FAULT_NAMES, parse_fault

fault_option = click.option(
    "--fault",
    "faults",
    multiple=True,
    metavar="NAME[:AMOUNT]",
    callback=lambda context, parameter, texts: [parse_fault(text) for text in texts],
    help=f"A fault to have, such as drop:0.1. Repeat for several. {', '.join(FAULT_NAMES)}.",
)
seed_option = click.option(
    "--seed", type=click.IntRange(min=0), default=0, help="The same seed gives the same faults."
)
