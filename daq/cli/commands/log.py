from pathlib import Path

import click

from daq.cli.daemon_options import bench_option
from daq.program import json_option, print_json, store_option


@click.command()
@click.option("-n", "--count", type=click.IntRange(1), default=50, help="How many entries.")
@bench_option
@store_option
@json_option
def command(count: int, bench: str | None, store_path: Path, as_json: bool) -> None:
    """Show the latest notes and events. With no daemon running, they are read from the store."""
    from daq.cli.serving import print_entries
    from daq.service.log import read_log

    entries = read_log(bench, store_path, count)
    if as_json:
        print_json(entries)
    else:
        print_entries(entries)
