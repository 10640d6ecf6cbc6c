import click

from daq.cli.daemon_options import bench_option, send


@click.command()
@click.argument("percent", type=float)
@bench_option
def command(percent: float, bench: str | None) -> None:
    """Move the throttle of an armed bench to PERCENT, at the bench's slew rate."""
    send(bench, "throttle", percent=percent)
