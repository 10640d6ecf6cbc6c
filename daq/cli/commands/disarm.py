import click

from daq.cli.daemon_options import bench_option, send


@click.command()
@bench_option
def command(bench: str | None) -> None:
    """Stop recording starts, and end the open run."""
    send(bench, "disarm")
