from pathlib import Path
from typing import Any, TextIO

import click

from daq.cli import simulate_fleet
from daq.cli.box_options import fault_option, seed_option
from firmware_protocol.registers import DEFAULT_BAUDRATE, DEFAULT_DEVICE_ID


@click.group("simulate", commands=[simulate_fleet.command])
def command() -> None:
    """Simulate a control box on a serial port, or the lives of a fleet."""


@command.command()
@click.option("--link", type=click.Path(path_type=Path), required=True, help="The port to make.")
@click.option("--speed", type=float, default=1.0, help="Simulated seconds per second.")
@seed_option
@click.option("--scenario", type=click.Path(path_type=Path), help="Timed starts, stops and faults.")
@fault_option
@click.option(
    "--at-rest", is_flag=True, help="Leave the engine off until a host opens the throttle."
)
@click.option("--wait-for-host", is_flag=True, help="Start the clock at the host's first read.")
@click.option(
    "--baudrate", type=click.IntRange(min=300), default=DEFAULT_BAUDRATE, show_default=True
)
@click.option(
    "--device-id", type=click.IntRange(1, 247), default=DEFAULT_DEVICE_ID, show_default=True
)
@click.option(
    "--history", type=click.File("w"), help="Write each record and command as a JSON line."
)
@click.option("--until-stdin-closes", is_flag=True, help="End with the program that launched it.")
def box(
    link: Path,
    scenario: Path | None,
    at_rest: bool,
    history: TextIO | None,
    until_stdin_closes: bool,
    **options: Any,
) -> None:
    """Serve a control box and its engine on a pseudo-terminal.

    Prints one line when it is ready. Without a scenario, the engine is started every two minutes,
    until a host takes the throttle or cuts.
    """
    import os
    import threading

    from daq.sim.box.engine_box import EngineBox
    from daq.sim.box.rig import BoxOptions
    from daq.sim.box.scenario import Scenario
    from daq.toml_file import load_toml

    steps = load_toml(scenario, Scenario) if scenario else Scenario() if at_rest else None
    rig = EngineBox(link, BoxOptions(**options), steps)
    if history:
        rig.write_history(history)

    def close_after_stdin() -> None:
        while os.read(0, 4096):
            pass
        rig.close()

    if until_stdin_closes:
        threading.Thread(target=close_after_stdin, daemon=True).start()
    rig.run(lambda: click.echo(rig.ready_line))
