"""What the `daq` and `prognostics` programs share: command lookup, errors and common options."""

import importlib
import json
import math
import pkgutil
from collections.abc import Collection
from pathlib import Path
from typing import Any

import click

from daq.errors import PropbenchError
from daq.extras import EXTRA_OF_MODULE, install_advice

store_option = click.option(
    "--store",
    "store_path",
    type=click.Path(file_okay=False, path_type=Path),
    default="runs",
    envvar="PROPBENCH_STORE",
    help="The folder of runs. Defaults to PROPBENCH_STORE, then ./runs.",
)
json_option = click.option("--json", "as_json", is_flag=True, help="Print one JSON value.")


class Program(click.Group):
    """A program whose commands are the modules of a package, each with a `command`.

    A command imports its libraries inside its function, which keeps `--help` quick.
    `training` names the commands that the `predict` extra is not enough for.
    """

    def __init__(self, name: str, package: str, help: str, training: Collection[str] = ()) -> None:
        super().__init__(name, help=help, context_settings={"help_option_names": ["-h", "--help"]})
        self._package = package
        self._training = training

    def _modules(self) -> dict[str, str]:
        found = pkgutil.iter_modules(importlib.import_module(self._package).__path__)
        # `import` is a keyword, so its module is `import_`.
        return {module.name.rstrip("_"): f"{self._package}.{module.name}" for module in found}

    def list_commands(self, ctx: click.Context) -> list[str]:
        return sorted(self._modules())

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        module = self._modules().get(cmd_name)
        command: click.Command | None = importlib.import_module(module).command if module else None
        return command

    def resolve_command(
        self, ctx: click.Context, args: list[str]
    ) -> tuple[str | None, click.Command | None, list[str]]:
        if args[0] not in self._modules():  # click suggests only among the commands that it holds
            self.commands = {name: click.Command(name) for name in self._modules()}
        return super().resolve_command(ctx, args)

    def invoke(self, ctx: click.Context) -> Any:
        try:
            return super().invoke(ctx)
        except PropbenchError as error:
            raise click.ClickException(str(error)) from error
        except ModuleNotFoundError as error:
            extra = EXTRA_OF_MODULE.get((error.name or "").partition(".")[0])
            if extra is None:
                raise
            if extra == "predict" and ctx.invoked_subcommand in self._training:
                extra = "train"
            raise click.ClickException(install_advice(str(error.name), extra)) from error
        except BrokenPipeError:
            raise  # click ends quietly when a pager closes
        except OSError as error:
            place = f"{error.filename}: " if error.filename else ""
            raise click.ClickException(f"{place}{error.strerror or error}") from error


def print_json(value: object) -> None:
    """Print strict JSON, where a number that is not finite is null."""
    click.echo(json.dumps(_finite(value), default=str))


def _finite(value: object) -> object:
    if isinstance(value, float) and not math.isfinite(value):
        return None
    if isinstance(value, dict):
        return {key: _finite(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_finite(item) for item in value]
    return value
