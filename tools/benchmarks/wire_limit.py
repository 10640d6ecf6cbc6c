"""How near the wire's limit does the daemon record, flat out, beside a plain script?"""

import time
from pathlib import Path

import click
import h5py
import numpy as np
from pymodbus.client import ModbusSerialClient
from pymodbus.exceptions import ModbusException

from daq.sim.box.plain import PlainDevice, serving
from daq.sim.box.wire import Wire
from firmware_protocol import rtu
from tools.benchmarks.measure import Figure, fresh_seed, report, scratch_folder
from tools.benchmarks.modbus_bench import record_until

_BAUDRATE, _REGISTERS = 115200, 40
_CHARACTERS = 8 + 5 + 2 * _REGISTERS
LIMIT_HZ = 1 / (_CHARACTERS * rtu.character_s(_BAUDRATE) + 2 * rtu.frame_gap_s(_BAUDRATE))


def daemon_hz(folder: Path, seconds: float) -> float:
    """Valid records stored per second, when far more are asked for than the line can carry."""
    channels = ", ".join(
        f'{{name = "c{at}", table = "input", address = {at}, type = "f32"}}'
        for at in range(0, _REGISTERS, 2)
    )
    text = f"""
        bench = {{kind = "engine", rate_hz = 200}}
        modbus = [{{port = "{folder / "port"}", baudrate = {_BAUDRATE}, channels = [{channels}]}}]
    """
    [run], _ = record_until(folder, text, lambda status: status["uptime_s"] > seconds, seconds + 60)
    times_s = run.time[~np.isnan(run.values["c0"])]
    return float((len(times_s) - 1) / (times_s[-1] - times_s[0]))


def script_hz(folder: Path, seconds: float) -> float:
    """pymodbus's client, with an h5py append and flush, and the frame gap that it leaves out."""
    with (
        ModbusSerialClient(str(folder / "port"), baudrate=_BAUDRATE, timeout=0.1) as client,
        h5py.File(folder / "script.h5", "w") as file,
    ):
        table = file.create_dataset("values", (0, _REGISTERS), "u2", maxshape=(None, _REGISTERS))
        began_s = free_s = time.monotonic()
        while time.monotonic() - began_s < seconds:
            time.sleep(max(free_s - time.monotonic(), 0))
            try:
                registers = client.read_input_registers(0, count=_REGISTERS).registers
            except ModbusException:
                continue
            free_s = time.monotonic() + rtu.frame_gap_s(_BAUDRATE)
            table.resize(len(table) + 1, axis=0)
            table[-1] = registers
            file.flush()
        return len(table) / (time.monotonic() - began_s)


@click.command(help=__doc__)
@click.option("--seconds", default=10.0, show_default=True)
def main(seconds: float) -> None:
    device = PlainDevice()
    values = np.random.default_rng(fresh_seed()).normal(size=_REGISTERS // 2)
    device.set("input", 0, values.astype(">f4").tobytes())
    with scratch_folder() as folder, serving(Wire(folder / "port", _BAUDRATE)) as wire:
        wire.devices[1] = device
        ours = daemon_hz(folder, seconds)
        too_soon = wire.counts["too_soon"]
        plain = script_hz(folder, seconds)
    report(
        Figure(f"wire limit for {_REGISTERS} registers at {_BAUDRATE} baud", LIMIT_HZ, "reads/s"),
        Figure("daemon, flat out: share of the limit", 100 * ours / LIMIT_HZ, "%", at_least=90),
        Figure("daemon: requests inside a frame gap", too_soon, at_most=0),
        Figure("plain script: share of the limit", 100 * plain / LIMIT_HZ, "%"),
    )


if __name__ == "__main__":
    main()
