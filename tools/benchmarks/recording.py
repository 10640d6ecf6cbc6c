"""The daemon at 20 Hz on a 115200 baud line: CPU beside a plain script, punctuality and launch."""

import sys
import time
from pathlib import Path

import click
import numpy as np

from daq.sim.box.fixture import SimulatedBox
from daq.sim.box.plain import PlainDevice, serving
from daq.sim.box.rig import BoxOptions
from daq.sim.box.scenario import Scenario
from daq.sim.box.wire import Wire
from tools.benchmarks.measure import (
    Figure,
    fresh_seed,
    memory_mb,
    report,
    run_process,
    run_program,
    scratch_folder,
)
from tools.benchmarks.plain_recorder import RATE_HZ, REGISTERS
from tools.benchmarks.served import BOX_BENCH, Served, served


def _cpu_s(daemon: Served) -> float:
    """The scheduler's own count for every thread, which is finer than psutil's 10 ms."""
    files = (
        file
        for each in daemon.family()
        for file in Path(f"/proc/{each.pid}/task").glob("*/schedstat")
    )
    return sum(int(file.read_text().split()[0]) for file in files) / 1e9


def _cpu_per_record_ms(daemon: Served, seconds: float) -> float:
    daemon.await_records(RATE_HZ)
    records = daemon.records_so_far()
    time.sleep(0.05)  # until the thread that answered has gone
    cpu_s = _cpu_s(daemon)
    time.sleep(seconds)
    return 1000 * (_cpu_s(daemon) - cpu_s) / (daemon.records_so_far() - records - 1)


def _register_map(folder: Path, seconds: float, seed: int) -> tuple[float, float]:
    """The daemon's and the script's milliseconds of CPU per record."""
    device, asked_s = PlainDevice(), []
    values = np.random.default_rng(seed).uniform(1000, 7000, REGISTERS // 2)
    device.set("input", 0, values.astype(">f4").tobytes())
    device.before_read = lambda table, address, count: asked_s.append(time.monotonic())
    channels = ", ".join(
        f'{{name = "{f"c{at}" if at else "rpm"}", table = "input", address = {at}, type = "f32"}}'
        for at in range(0, REGISTERS, 2)
    )
    text = f"""
        bench = {{kind = "engine", rate_hz = {RATE_HZ}}}
        modbus = [{{port = "{folder / "port"}", channels = [{channels}]}}]
    """
    with serving(Wire(folder / "port")) as wire, served(folder, text) as daemon:
        wire.devices[1] = device
        launched_s = time.monotonic()
        daemon.start("--unit", "E1")
        ours_ms = _cpu_per_record_ms(daemon, seconds)
        assert daemon.process
        late, resident_mb = daemon.client.status()["late_polls"], memory_mb(daemon.process)
        status_s = min(run_program("daq", "status").seconds for _ in range(5))
        daemon.end()
        first_s = asked_s[0] - launched_s
        script = "tools.benchmarks.plain_recorder"
        cost = run_process(
            sys.executable, "-m", script, folder / "port", folder / "plain.h5", seconds
        )
    report(
        Figure("first record after launch", first_s, "s", at_most=1),
        Figure("daq status", status_s, "s", at_most=0.2),
        Figure(
            "polls that start within 2 ms of their deadline", 100 - 100 * late, "%", at_least=99
        ),
        Figure("memory of all the daemon's processes", resident_mb, "MB", at_most=100),
    )
    return ours_ms, 1000 * float(cost.stdout)


def _our_box(folder: Path, seconds: float, seed: int) -> float:
    box = SimulatedBox(folder / "box", BoxOptions(seed=seed), Scenario())
    with box.running(), served(folder, BOX_BENCH.format(rate_hz=RATE_HZ, port=box.port)) as daemon:
        box.start(50)
        daemon.start("--unit", "E1")
        return _cpu_per_record_ms(daemon, seconds)


@click.command(help=__doc__)
@click.option("--seconds", default=15.0, show_default=True, help="For each of the three.")
def main(seconds: float) -> None:
    seed = fresh_seed()
    with scratch_folder() as folder:
        map_ms, script_ms = _register_map(folder, seconds, seed)
    with scratch_folder() as folder:
        box_ms = _our_box(folder, seconds, seed)
    report(Figure("CPU per record: plain script", script_ms, "ms"))
    for name, ours_ms in (("a register map", map_ms), ("our box", box_ms)):
        report(
            Figure(f"CPU per record: daemon, {name}", ours_ms, "ms"),
            Figure("  as a share of the script's", ours_ms / script_ms, at_most=0.5),
        )


if __name__ == "__main__":
    main()
