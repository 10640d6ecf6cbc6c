from pathlib import Path
from typing import Any

import click

from daq.cli.desk_options import RUN_HELP, channel_option, from_option, output_option, to_option
from daq.program import store_option


@click.command(epilog=RUN_HELP)
@click.argument("run")
@output_option(".csv, .csv.gz or .parquet", required=True)
@channel_option
@from_option
@to_option
@click.option("--rate", "rate_hz", type=float, metavar="HZ", help="Resample, by means.")
@click.option("--si", is_flag=True, help="Convert to SI units: N, N.m, K, rad/s and so on.")
@store_option
def command(run: str, output: Path, store_path: Path, **selection: Any) -> None:
    """Write a run as a table, with its units and notes."""
    from daq.cli.printing import say
    from daq.exchange.export import export_run
    from daq.exchange.frames import Selection
    from daq.store.lookup import find_run
    from daq.store.store import Store

    store = Store(store_path)
    rows = export_run(store, find_run(store, run).run, output, Selection(**selection))
    say(f"Wrote {rows:,} rows to {output}.")
