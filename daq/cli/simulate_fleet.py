"""`daq simulate fleet`."""

import sys
from pathlib import Path

import click

from daq.channels import Kind
from daq.program import json_option, print_json, store_option


@click.command("fleet")
@click.argument("kind", type=click.Choice(["engine", "motor"]))
@click.option("--units", type=click.IntRange(1, 10_000), default=12, show_default=True)
@click.option("--seed", type=click.IntRange(min=0), default=0, show_default=True)
@click.option(
    "--life-hours",
    "life_h",
    type=float,
    help="The typical life. Defaults to 8 for engines and 2 for motors.",
)
@click.option(
    "--unfailed",
    default=0.25,
    show_default=True,
    help="The share of units that are still running or were retired.",
)
@click.option("--prefix", help="What the unit IDs begin with. Defaults to E or M.")
@click.option("--load-change", default=0.0, help="Throttle points to add in mid-life, such as 15.")
@store_option
@json_option
def command(
    kind: Kind,
    units: int,
    seed: int,
    life_h: float | None,
    unfailed: float,
    prefix: str | None,
    load_change: float,
    store_path: Path,
    as_json: bool,
) -> None:
    """Write whole simulated lives to a store.

    Prints each unit's true life. The store does not hold it for units that have not failed.
    """
    from daq.sim.fleet.fleet import simulate_fleet, write_fleet

    lives = simulate_fleet(
        kind,
        units,
        seed=seed,
        life_h=life_h,
        unfailed=unfailed,
        prefix=prefix,
        load_change=load_change,
    )
    with click.progressbar(
        lives, label="Simulating", file=sys.stderr, hidden=not sys.stderr.isatty()
    ) as bar:
        write_fleet(store_path, lives, lambda life: bar.update(1))
    if as_json:
        facts = ("unit", "outcome", "cause", "age_h", "life_h", "remaining_h", "load_changed_h")
        print_json(
            [
                {fact: getattr(life, fact) for fact in facts}
                | {"usage": life.usage.name, "starts": len(life.starts)}
                for life in lives
            ]
        )
        return
    width = max(4, len(lives[-1].unit))
    click.echo(f"{'unit':<{width}}  usage         starts    age h  true life h  outcome")
    for life in lives:
        cause = f": {life.cause}" if life.outcome == "failed" else ""
        click.echo(
            f"{life.unit:<{width}}  {life.usage.name:<13} {len(life.starts):6} {life.age_h:8.2f} "
            f"{life.life_h:12.2f}  {life.outcome}{cause}"
        )
    click.echo(f"Wrote {units} simulated {kind}{'s' * (units > 1)} to {store_path}.")
