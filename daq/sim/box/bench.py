"""Putting a simulated box in the place of a bench's own."""

import contextlib
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path

from daq.bench.model import Bench
from daq.errors import InputError


@contextlib.contextmanager
def simulated_ports(bench: Bench) -> Iterator[Bench]:
    """Yield the bench with its control box simulated, by a process that ends with this one."""
    if bench.simulation is None or not bench.modbus:
        yield bench
        return
    device, simulation = bench.modbus[0], bench.simulation
    if len(bench.modbus) > 1 or not device.map or bench.cut or bench.throttle:
        raise InputError(
            'Of Modbus devices, only map = "control-box" can be simulated. '
            "Remove the others, or the [simulation] table."
        )
    with tempfile.TemporaryDirectory(prefix="propbench-") as folder:
        link = Path(folder) / "box"
        command = [sys.executable, "-m", "daq", "simulate", "box", "--link", str(link)]
        command += ["--speed", str(simulation.speed), "--seed", str(simulation.seed)]
        command += ["--baudrate", str(device.baudrate), "--device-id", str(device.device_id)]
        command += ["--wait-for-host", "--until-stdin-closes"]
        if simulation.scenario:
            command += ["--scenario", str(simulation.scenario)]
        elif not simulation.self_start:
            command += ["--at-rest"]
        pipe = subprocess.PIPE
        # In a session of its own, it outlasts a Ctrl-C for as long as the daemon needs it.
        with subprocess.Popen(
            command, stdin=pipe, stdout=pipe, stderr=pipe, text=True, start_new_session=True
        ) as box:
            assert box.stdout and box.stderr
            if not box.stdout.readline():
                raise InputError(box.stderr.read().removeprefix("Error: ").strip())
            place = {"port": str(link), "host": None, "parity": "N"}
            yield bench.model_copy(update={"modbus": (device.model_copy(update=place),)})
