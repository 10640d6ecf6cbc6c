import click

from daq.cli.daemon_options import bench_option, send


@click.command()
@bench_option
def command(bench: str | None) -> None:
    """Release a latched cut. Nothing moves until it is told to."""
    send(bench, "reset")
