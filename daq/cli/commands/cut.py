import click

from daq.cli.daemon_options import bench_option, send


@click.command()
@bench_option
def command(bench: str | None) -> None:
    """Stop the unit now. The cut stays latched until `daq reset`."""
    send(bench, "cut")
