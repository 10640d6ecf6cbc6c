"""`prognostics benchmark`."""

import tempfile
from pathlib import Path

import click

from daq.program import json_option, print_json
from prognostics.cli.options import model_option, rul_cap_option, seed_option


@click.command("benchmark")
@click.argument("data_set", type=click.Choice(["cmapss", "femto"]))
@click.argument(
    "folder", metavar="DIR", type=click.Path(exists=True, file_okay=False, path_type=Path)
)
@click.option(
    "--subset",
    "subsets",
    metavar="NAME",
    multiple=True,
    help="A C-MAPSS subset, such as FD001. The default is all in DIR.",
)
@model_option
@rul_cap_option
@seed_option
@click.option("--seeds", type=click.IntRange(1, 100), default=1, help="How many seeds to average.")
@json_option
def command(
    data_set: str,
    folder: Path,
    subsets: tuple[str, ...],
    model: str,
    rul_cap: float | None,
    seed: int,
    seeds: int,
    as_json: bool,
) -> None:
    """Import, train and predict on a public data set, and give its published scores.

    The published protocol of C-MAPSS caps labels at 125 cycles, so that is its default here.
    """
    from prognostics.cli.progress import showing_progress
    from prognostics.cli.protocols.cmapss import run_cmapss
    from prognostics.cli.protocols.femto import run_femto
    from prognostics.cli.result_tables import table_lines
    from prognostics.evaluation.design import Design

    if subsets and data_set != "cmapss":
        raise click.UsageError("Only cmapss has subsets.")
    design = Design((model,), seeds=tuple(range(seed, seed + seeds)), rul_cap=rul_cap)
    with (
        tempfile.TemporaryDirectory(prefix="propbench-") as scratch,
        showing_progress("Training and scoring") as progress,
    ):
        if data_set == "cmapss":
            tables = run_cmapss(folder, subsets, design, Path(scratch), progress)
        else:
            tables = run_femto(folder, design, Path(scratch), progress)
    if as_json:
        print_json({table.key: table.as_json() for table in tables})
    else:
        click.echo("\n".join(line for table in tables for line in table_lines(table)))
