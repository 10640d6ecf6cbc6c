from pathlib import Path
from typing import Any

import click

from daq.program import json_option, print_json, store_option


@click.command()
@click.option("--unit", help="Only this unit's runs.")
@click.option("--type", "unit_type", help="Only the runs of units of this type.")
@click.option("--kind", type=click.Choice(["engine", "motor"]))
@click.option("--origin", type=click.Choice(["recorded", "imported", "simulated", "replayed"]))
@click.option("--end-reason", help="Such as stopped, interrupted or running.")
@click.option("--since", metavar="DATE", help="Only runs that began on or after this date (UTC).")
@click.option("--until", metavar="DATE", help="Only runs that began on or before this date (UTC).")
@click.option("--all", "with_excluded", is_flag=True, help="Excluded runs too.")
@store_option
@json_option
def command(store_path: Path, as_json: bool, **filters: Any) -> None:
    """List the runs, each unit's in the order of its life."""
    from daq.cli.printing import print_table, say, utc_text, warn
    from daq.errors import StoreError
    from daq.store.lookup import RunFilter, list_runs
    from daq.store.store import Store
    from daq.text import duration_text

    store = Store(store_path)
    runs, damaged = list_runs(store, RunFilter(**filters))
    if damaged and not runs:
        raise StoreError(damaged[0])
    warn(damaged)
    if filters["unit"] and not store.folders(filters["unit"]):
        warn([store.no_such_unit(filters["unit"])])
    if as_json:
        print_json([listed.summary() for listed in runs])
    elif runs:
        rows = (
            [
                unit,
                str(start or standing),
                run.header.run_id,
                utc_text(run.header.started_at),
                duration_text(run.last_time) if run.header.time_units == "s" else "",
                f"{run.records:,}",
                run.header.origin,
                run.header.source_file or run.header.end_reason,
            ]
            for run, unit, standing, start in runs
        )
        headings = [
            "Unit",
            "Start",
            "Run",
            "Began (UTC)",
            "Length",
            "Records",
            "Origin",
            "End or log",
        ]
        print_table(headings, rows, right={"Start", "Length", "Records"})
    elif any(filters.values()):
        say(f"No run in {store_path} fits.")
    else:
        say(f"{store_path} holds no runs. Record some with `daq serve`, or use `daq import`.")
