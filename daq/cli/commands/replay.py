import math
from pathlib import Path
from typing import Any

import click

from daq.cli.box_options import fault_option, seed_option
from daq.cli.desk_options import RUN_HELP, from_option, to_option
from daq.program import json_option, print_json, store_option


@click.command(epilog=RUN_HELP)
@click.argument("run")
@click.option("--speed", type=float, default=1.0, metavar="X", help="Times real time.")
@from_option
@to_option
@click.option(
    "--link",
    type=click.Path(path_type=Path),
    help="Serve the run as a control box, on a serial port at this path.",
)
@fault_option
@seed_option
@click.option(
    "--bench",
    "bench_path",
    type=click.Path(dir_okay=False, path_type=Path),
    metavar="BENCH.toml",
    help="List at once the limits of this bench file that the run would have tripped.",
)
@store_option
@json_option
def command(
    run: str,
    speed: float,
    begin: float | None,
    end: float | None,
    link: Path | None,
    bench_path: Path | None,
    store_path: Path,
    as_json: bool,
    **box: Any,
) -> None:
    """Play a run in the terminal, as a control box, or through a bench file's limits.

    In the terminal: space pauses, the left and right arrows seek, + and - change the speed, 0 to 9
    jump through the run, and q ends. A replay never adds starts or hours to a unit.
    """
    if not 0 < speed < math.inf:
        raise click.BadParameter("It must be above 0.", param_hint="--speed")
    if (box["faults"] and not link) or (as_json and (link or not bench_path)):
        raise click.UsageError("--fault needs --link, and --json needs --bench alone.")

    from daq.cli.printing import say
    from daq.store.lookup import find_run, rows_between
    from daq.store.store import Store

    store = Store(store_path)
    listed = find_run(store, run)
    rows = rows_between(store, listed.run, begin, end)
    if bench_path:
        from daq.bench.model import load_bench
        from daq.bench.review import review_run
        from daq.cli.run_text import print_review

        review = review_run(load_bench(bench_path), store, listed.run, rows)
        if as_json:
            print_json({**review._asdict(), "tripped": [each._asdict() for each in review.tripped]})
        else:
            print_review(listed.run, review)
    if link:
        from daq.sim.box.replay import replay_box

        records = store.records(listed.run, rows=rows)
        replay_box(listed.run.header, records, link, speed=speed, on_ready=say, **box)
    elif not bench_path:
        from daq.cli.replay_view import play

        play(store, listed, rows, speed)
