import click

from daq.channels import Kind


@click.command()
@click.argument("kind", type=click.Choice(["engine", "motor"]))
@click.option("--simulated", is_flag=True, help="A bench that needs no hardware.")
def command(kind: Kind, simulated: bool) -> None:
    """Print a commented bench file to start from."""
    from daq.bench.template import bench_template

    click.echo(bench_template(kind, simulated), nl=False)
