"""`prognostics demo`."""

import itertools
import shlex
from pathlib import Path

import click

_FAILED_UNITS = 15
_SEEN_SHARES = (0.35, 0.65, 0.85)
_MISSION_H = 1.0


@click.command("demo")
@click.option(
    "--store",
    "store_path",
    type=click.Path(file_okay=False, path_type=Path),
    default="demo-fleet",
    show_default=True,
    help="The demo's own store, which also gets the model and the report.",
)
def command(store_path: Path) -> None:
    """Simulate a fleet, train on it, and predict engines that the model never saw."""
    from daq.errors import RefusedError
    from daq.extras import require
    from daq.sim.fleet.fleet import simulate_fleet, write_fleet
    from daq.store.store import Store
    from prognostics.cli.fleet_table import print_fleet
    from prognostics.cli.progress import showing_progress
    from prognostics.decision.recipe import Recipe
    from prognostics.decision.scoring import score_store
    from prognostics.decision.summary import against_baseline
    from prognostics.decision.training import train
    from prognostics.lives.fleet import read_fleet
    from prognostics.report.fleet_page import write_report

    require("torch")
    lives = simulate_fleet("engine", _FAILED_UNITS + len(_SEEN_SHARES), unfailed=0, prefix="DEMO-")
    unseen = [
        life.until(share * life.life_h, "running")
        for life, share in zip(lives[_FAILED_UNITS:], _SEEN_SHARES, strict=True)
    ]
    lives, store = [*lives[:_FAILED_UNITS], *unseen], Store(store_path)
    if not store.units():
        written = itertools.count(1)
        with showing_progress("Simulating engine lives") as progress:
            write_fleet(store_path, lives, lambda life: progress(next(written) / len(lives)))
    elif store.units() != [life.unit for life in lives]:
        raise RefusedError(f"{store_path} holds other units. Give the demo a --store of its own.")

    known = read_fleet(store, exclude=[life.unit for life in unseen])
    with showing_progress("Training the Transformer and RULEN-X") as progress:
        predictor = train(known, Recipe(), store_path / "demo.model", progress)
    click.echo("\n".join(["", *against_baseline(predictor), ""]))
    answers = score_store(predictor, store, mission=_MISSION_H)
    print_fleet(predictor, answers, _MISSION_H, {life.unit: life.remaining_h for life in unseen})

    report = store_path / "report.html"
    write_report(store, predictor, report, _MISSION_H)
    click.echo(f"\nOpen the report in a browser:  {report.resolve().as_uri()}")
    click.echo(
        f"Open the dashboard:            daq dashboard --store {shlex.quote(str(store_path))}"
    )
