"""`prognostics predict`."""

from dataclasses import asdict
from functools import partial
from pathlib import Path

import click

from daq.program import json_option, print_json, store_option
from prognostics.cli.options import (
    POSITIVE,
    every_option,
    follow_option,
    mission_option,
    type_option,
    unit_option,
)

SHORT_STATUS = 3


@click.command("predict")
@click.argument("model", type=click.Path(path_type=Path))
@unit_option
@type_option
@mission_option
@click.option(
    "--fail-below",
    type=POSITIVE,
    metavar="HOURS",
    help=f"Exit with status {SHORT_STATUS} if a lower bound is below this, or is withheld.",
)
@follow_option
@every_option
@store_option
@json_option
def command(
    model: Path,
    units: tuple[str, ...],
    unit_type: str | None,
    mission: float | None,
    fail_below: float | None,
    following: bool,
    every_s: float,
    store_path: Path,
    as_json: bool,
) -> None:
    """Give each unit's remaining life, most urgent first."""
    from daq.store.store import Store
    from daq.store.watched import WatchedStore
    from prognostics.cli.fleet_table import print_fleet
    from prognostics.cli.following import show_changes
    from prognostics.decision.answers import Answer
    from prognostics.decision.predictor import Predictor
    from prognostics.decision.scoring import score_store
    from prognostics.lives.blocks import BlockTables
    from prognostics.models.catalog import without_sklearn

    def show(answers: list[Answer]) -> None:
        if as_json:
            print_json([asdict(answer) for answer in answers])
        else:
            print_fleet(predictor, answers, mission)
        if fail_below and (short := [a.unit for a in answers if a.falls_short_of(fail_below)]):
            click.echo(f"Not sure to last {fail_below:g}: {', '.join(short)}.", err=True)
            raise SystemExit(SHORT_STATUS)

    with without_sklearn():
        predictor = Predictor.load(model)
    store = (WatchedStore if following else Store)(store_path)
    score = partial(score_store, predictor, store, units, mission, unit_type, BlockTables(store))
    show_changes(score, show, every_s if following else None)
