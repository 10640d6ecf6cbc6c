from pathlib import Path

import click

from daq.cli.desk_options import RUN_HELP
from daq.program import json_option, print_json, store_option


@click.command(epilog=RUN_HELP)
@click.argument("run")
@store_option
@json_option
def command(run: str, store_path: Path, as_json: bool) -> None:
    """Show one run: its facts, each channel's statistics and quality, and its events."""
    from dataclasses import asdict

    from daq.cli.run_text import print_run
    from daq.store.lookup import find_run
    from daq.store.statistics import run_statistics
    from daq.store.store import Store

    store = Store(store_path)
    listed = find_run(store, run)
    statistics, events = run_statistics(store, listed.run), store.events(listed.run)
    if as_json:
        facts = {**asdict(listed.run.header), **listed.summary(), **asdict(statistics)}
        print_json({**facts, "events": [event._asdict() for event in events]})
    else:
        print_run(listed, statistics, events)
