from pathlib import Path

import click

from daq.cli.desk_options import RUN_HELP, channel_option, from_option, output_option, to_option
from daq.program import store_option


@click.command(epilog=RUN_HELP)
@click.argument("runs", nargs=-1, metavar="[RUN]...")
@click.option("--unit", help="Plot this unit's whole life, with its services and failures.")
@output_option(".png, .pdf or .svg", default="plot.png", show_default=True)
@channel_option
@from_option
@to_option
@store_option
def command(
    runs: tuple[str, ...],
    unit: str | None,
    output: Path,
    channels: list[str],
    begin: float | None,
    end: float | None,
    store_path: Path,
) -> None:
    """Plot one run, several overlaid, or a unit's whole life."""
    if bool(runs) == bool(unit) or (unit and (begin, end) != (None, None)):
        raise click.UsageError("Give either runs, with any --from and --to, or --unit.")

    from daq.cli.printing import say, warn
    from daq.exchange.plot import plot_life, plot_runs
    from daq.store.lookup import find_run
    from daq.store.store import Store

    store = Store(store_path)
    if len(runs) == 1 and store.folders(runs[0]) and (begin, end) == (None, None):
        unit = runs[0]
    if unit:
        history = store.history(store.known_unit(unit))
        warn(history.conflicts)
        plot_life(store, history, output, channels)
    else:
        plot_runs(store, [find_run(store, run) for run in runs], output, channels, begin, end)
    say(f"Wrote {output}.")
