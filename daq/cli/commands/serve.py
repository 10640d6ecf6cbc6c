from pathlib import Path

import click

from daq.program import store_option


@click.command()
@click.argument("bench_path", metavar="BENCH.toml", type=click.Path(path_type=Path))
@click.option("--unit", metavar="ID", help="Arm this unit. Otherwise the last one stays armed.")
@click.option("--duration", "duration_s", metavar="S", type=float, help="Stop after S seconds.")
@store_option
def command(bench_path: Path, unit: str | None, duration_s: float | None, store_path: Path) -> None:
    """Run the daemon, which records each start and guards the limits.

    Ctrl-C and SIGTERM seal the open run. SIGHUP leaves it for the next launch to resume.
    """
    from daq.cli.serving import serve_bench

    if duration_s is not None and not duration_s > 0:
        raise click.BadParameter("give more than 0 seconds.", param_hint="--duration")
    serve_bench(bench_path, store_path, unit, duration_s)
