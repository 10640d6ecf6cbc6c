import click

from daq.cli.daemon_options import bench_option, send


@click.command()
@click.argument("action", type=click.Choice(["start", "stop"]))
@bench_option
def command(action: str, bench: str | None) -> None:
    """Start or stop a run by hand, whether or not the unit turns."""
    send(bench, "record", start=action == "start")
