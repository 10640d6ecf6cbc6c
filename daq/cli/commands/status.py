import click

from daq.cli.daemon_options import bench_option
from daq.program import json_option, print_json


@click.command()
@click.option("--watch", is_flag=True, help="Keep the view up to date until Ctrl-C.")
@bench_option
@json_option
def command(watch: bool, bench: str | None, as_json: bool) -> None:
    """Show the unit, live values, alarms, link health and the hours of disk left."""
    from daq.service.client import Client

    if watch and as_json:
        raise click.UsageError("--json prints one value, so it cannot go with --watch.")
    if watch:
        from daq.cli import status_view

        status_view.watch(Client(bench, timeout_s=1))
    elif as_json:
        print_json(Client(bench).status())
    else:
        from daq.cli.status_text import status_lines

        click.echo("\n".join(status_lines(Client(bench).status())))
