from pathlib import Path

import click

from daq.cli.daemon_options import bench_option
from daq.program import json_option


@click.command()
@click.argument("file", required=False, type=click.Path(dir_okay=False, path_type=Path))
@click.option("--dry-run", is_flag=True, help="Check FILE and show its steps. Nothing moves.")
@click.option("--resume", is_flag=True, help="Go on from where the last profile stopped.")
@click.option("--abort", is_flag=True, help="Stop the running profile and close the throttle.")
@click.option("--detach", is_flag=True, help="Return at once, and leave the profile running.")
@bench_option
@json_option
def command(
    file: Path | None,
    dry_run: bool,
    resume: bool,
    abort: bool,
    detach: bool,
    bench: str | None,
    as_json: bool,
) -> None:
    """Run a throttle profile, and print the settled means of each step.

    Ctrl-C aborts it, and a closed terminal does not. With no FILE, show the latest profile.
    """
    if dry_run + resume + abort > 1:
        raise click.UsageError("Give only one of --dry-run, --resume and --abort.")
    if dry_run and file is None:
        raise click.UsageError("--dry-run needs a FILE.")

    from daq.cli import profile_view
    from daq.service.client import Client

    client = Client(bench)
    if abort:
        client.request("abort")
        profile_view.show_result(client, as_json)
    elif file and dry_run:
        profile_view.show_plan(client, file, as_json)
    elif file or resume:
        profile_view.run(client, file, resume=resume, detach=detach, as_json=as_json)
    else:
        profile_view.show_result(client, as_json)
