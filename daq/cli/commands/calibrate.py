import click

from daq.cli.daemon_options import bench_option, send


@click.command()
@click.argument("channel", required=False)
@click.option("--clear", is_flag=True, help="Drop the channel's calibration and tare.")
@bench_option
def command(channel: str | None, clear: bool, bench: str | None) -> None:
    """Calibrate a channel against two known values, step by step."""
    from daq.cli.calibration_guide import choose_channel, guide_calibration
    from daq.service.client import Client

    client = Client(bench)
    channel = choose_channel(client, channel)
    gain, offset = (1.0, 0.0) if clear else guide_calibration(client, channel)
    send(bench, "calibrate", channel=channel, gain=gain, offset=offset)
