"""`prognostics forecast`."""

from dataclasses import asdict
from pathlib import Path

import click

from daq.errors import InputError
from daq.program import json_option, print_json, store_option
from daq.text import printable

_ROWS = 10


def _condition(text: str) -> tuple[str, float]:
    name, _, value = text.partition("=")
    try:
        return name.strip(), float(value)
    except ValueError as error:
        raise InputError(f"{text!r} is not a load. Write it as in throttle=70.") from error


@click.command("forecast")
@click.argument("model", type=click.Path(path_type=Path))
@click.option("--unit", required=True, metavar="ID", help="The unit to forecast.")
@click.option(
    "--load",
    "loads",
    metavar="CONDITION=MEAN",
    multiple=True,
    help="Its use from now on, as in throttle=70. By default its own use goes on.",
)
@store_option
@json_option
def command(
    model: Path, unit: str, loads: tuple[str, ...], store_path: Path, as_json: bool
) -> None:
    """Forecast one unit's remaining life under a stated load."""
    from daq.store.store import Store
    from prognostics.decision.predictor import Predictor
    from prognostics.decision.scoring import present_lives
    from prognostics.models.catalog import without_sklearn

    load = dict(map(_condition, loads))
    [life] = present_lives(Store(store_path), [unit])
    with without_sklearn():
        from prognostics.decision.outlook import outlook_of

        outlook = outlook_of(Predictor.load(model), life, load)
    if as_json:
        print_json(asdict(outlook))
        return
    rows = list(zip(outlook.ahead, outlook.rul, outlook.countdown, strict=True))
    click.echo(f"{'ahead':>9}  {'life left':>9}  estimate less time elapsed")
    for ahead, rul, countdown in rows[:: -(-len(rows) // _ROWS)]:
        click.echo(f"{ahead:9.4g}  {rul:9.3g}  {countdown:9.3g}")
    origin = " The data are simulated." * outlook.simulated
    click.echo(f"\nIn {outlook.life_unit}, should {outlook.unit} still be running then.{origin}")
    click.echo("Both columns are from RULEN-X alone, so an ensemble's estimate may differ.")
    click.echo("A forecast has no interval: plan by the lower bound from `prognostics predict`.")
    for note in outlook.notes:
        click.echo(printable(note))
