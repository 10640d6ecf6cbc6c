from pathlib import Path

import click


@click.command()
@click.option(
    "--store",
    "store_path",
    type=click.Path(file_okay=False, path_type=Path),
    default="demo-runs",
    show_default=True,
    help="The demo's own folder of runs. Another demo adds to it.",
)
def command(store_path: Path) -> None:
    """Record a simulated engine through a serial port, and a simulated motor."""
    from daq.cli.recording_demo import run_demo

    run_demo(store_path)
