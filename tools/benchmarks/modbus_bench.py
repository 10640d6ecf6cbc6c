"""Recording from a simulated line with the real daemon, for the Modbus benchmarks and tests."""

import struct
import sys
import time
from collections.abc import Callable
from pathlib import Path

import numpy as np

from daq.service.client import Status
from daq.sim.box.plain import PlainDevice
from daq.sim.box.wire import Wire
from daq.store.records import Records
from firmware_protocol.rtu import Table
from tools.benchmarks.measure import run_process
from tools.benchmarks.operated_bench import wait_for
from tools.benchmarks.served import served

# A small bench, the paper's 40 registers, and ten times that.
CHANNELS = (2, 20, 200)


def record_until(
    folder: Path, bench_text: str, is_enough: Callable[[Status], bool], patience_s: float = 120
) -> tuple[list[Records], Status]:
    """The runs that the daemon stored, and its last status."""
    with served(folder, bench_text) as daemon:

        def enough() -> Status | None:
            time.sleep(0.2)
            status = daemon.client.status()
            return status if is_enough(status) else None

        daemon.start("--unit", "E1")
        status = wait_for(enough, patience_s)
        daemon.end()
    return [records for _, records in daemon.runs()], status


class FloatMap(PlainDevice):
    """A turning engine's consecutive floats, the first of which is rpm, on a `wire` of its own."""

    def __init__(self, folder: Path, channels: int, baudrate: int, seed: int) -> None:
        super().__init__()
        values = np.random.default_rng(seed).uniform(1000, 7000, channels)
        self.set("input", 0, values.astype(">f4").tobytes())
        self._channels, self._baudrate = channels, baudrate
        self.wire = Wire(folder / "port", baudrate)
        self.wire.devices[1] = self

    def bench_text(self, rate_hz: float) -> str:
        names = ["rpm", *(f"c{number}" for number in range(1, self._channels))]
        listed = ", ".join(
            f'{{name = "{name}", table = "input", address = {2 * at}, type = "f32"}}'
            for at, name in enumerate(names)
        )
        return f"""
            bench = {{kind = "engine", rate_hz = {rate_hz}}}
            [[modbus]]
            port = "{self.wire.link.path}"
            baudrate = {self._baudrate}
            channels = [{listed}]
        """

    def run_script(self, rate_hz: float, seconds: float) -> tuple[float, float]:
        """The plain script's records per second, and its milliseconds of CPU for each."""
        script = (sys.executable, "-m", "tools.benchmarks.plain_recorder", self.wire.link.path)
        printed = run_process(*script, self._baudrate, self._channels, rate_hz, seconds).stdout
        stored_hz, cpu_s = map(float, printed.split())
        return stored_hz, 1000 * cpu_s


class StampingDevice(PlainDevice):
    """Three blocks of one length. Each reply says which block it is, and when it was asked for."""

    BLOCKS = (0, 1000, 2000)
    LAYOUT = struct.Struct(">HHId")

    def __init__(self) -> None:
        super().__init__()
        self.reads = 0
        self.before_read = self._stamp
        for address in self.BLOCKS:
            self.set("input", address, bytes(self.LAYOUT.size))

    @classmethod
    def channels(cls) -> str:
        fields = (("block", 0, "u16"), ("read", 2, "u32"), ("asked", 4, "f64"))
        return ", ".join(
            f'{{name = "{name}_{block}", table = "input", address = {block + at}, type = "{type}"}}'
            for block in cls.BLOCKS
            for name, at, type in fields
        )

    def _stamp(self, table: Table, address: int, count: int) -> None:
        if address in self.BLOCKS and 2 * count == self.LAYOUT.size:
            self.reads += 1
            self.set(table, address, self.LAYOUT.pack(address, 0, self.reads, time.monotonic()))
