"""`prognostics health`."""

from functools import partial
from pathlib import Path
from typing import get_args

import click

from daq.program import json_option, store_option
from prognostics.cli.options import (
    every_option,
    exclude_option,
    follow_option,
    type_option,
    unit_option,
)
from prognostics.health.settings import (
    DEFAULTS,
    HealthSettings,
    LinkName,
    ScoreName,
    read_limit,
    read_threshold,
)


@click.command("health")
@unit_option
@type_option
@exclude_option
@click.option(
    "--limit",
    "limits",
    metavar="CHANNEL=CHANGE",
    multiple=True,
    help="The change at which a unit is worn out, as in temperature=+15 or efficiency=-10%.",
)
@click.option(
    "--score",
    type=click.Choice(get_args(ScoreName)),
    default=DEFAULTS.score,
    show_default=True,
    help="How signals become one score: weighted sum, distance or reconstruction error.",
)
@click.option(
    "--link",
    type=click.Choice(get_args(LinkName)),
    default=DEFAULTS.link,
    show_default=True,
    help="How the score becomes an index between 0 and 1.",
)
@click.option(
    "--threshold",
    default=DEFAULTS.threshold,
    show_default=True,
    metavar="RULE|INDEX",
    help="Where to warn: engineering, log-rank, brier, or an index such as 0.6.",
)
@click.option("--history", is_flag=True, help="Give every step of each life, as CSV or in JSON.")
@follow_option
@every_option
@store_option
@json_option
def command(
    units: tuple[str, ...],
    unit_type: str | None,
    exclude: tuple[str, ...],
    limits: tuple[str, ...],
    score: ScoreName,
    link: LinkName,
    threshold: str,
    history: bool,
    following: bool,
    every_s: float,
    store_path: Path,
    as_json: bool,
) -> None:
    """Show each unit's health and the channels behind a decline. No model or failure is needed."""
    settings = HealthSettings(score, link, read_threshold(threshold), dict(map(read_limit, limits)))

    from daq.store.store import Store
    from prognostics.cli.following import show_changes
    from prognostics.cli.health_table import print_readings
    from prognostics.health.monitor import HealthMonitor

    monitor = HealthMonitor(
        Store(store_path), units, settings, unit_type=unit_type, exclude=exclude
    )
    show = partial(print_readings, history=history, as_json=as_json)
    show_changes(monitor.look, show, every_s if following else None)
