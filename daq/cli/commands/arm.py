import click

from daq.cli.daemon_options import bench_option, send


@click.command()
@click.argument("unit", metavar="ID")
@bench_option
def command(unit: str, bench: str | None) -> None:
    """Name the unit on the bench, so that its starts are recorded."""
    send(bench, "arm", unit=unit)
