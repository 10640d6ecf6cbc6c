"""What the commands that talk to the daemon share."""

import click

bench_option = click.option(
    "--bench", metavar="NAME", help="The bench's name, needed only where several daemons run."
)


def send(bench: str | None, verb: str, **arguments: object) -> None:
    """Send one command to the daemon, and print its answer."""
    from daq.service.client import Client

    click.echo(Client(bench).request(verb, **arguments)["message"])
