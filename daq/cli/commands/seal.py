from pathlib import Path

import click

from daq.program import store_option


@click.command()
@store_option
def command(store_path: Path) -> None:
    """Seal the runs that a dead daemon left in the spool, instead of resuming them."""
    from daq.service.abandoned import seal_abandoned

    count = 0
    for path in seal_abandoned(store_path):
        click.echo(path)
        count += 1
    click.echo(f"Sealed {count} run{'' if count == 1 else 's'}.")
