import click

from daq.cli.daemon_options import bench_option, send


@click.command()
@click.argument("channels", metavar="[CHANNEL]...", nargs=-1)
@bench_option
def command(channels: tuple[str, ...], bench: str | None) -> None:
    """Zero thrust and torque, or the named channels, with the unit at rest."""
    send(bench, "tare", channels=channels)
