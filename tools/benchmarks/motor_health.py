"""A streamed 20 Hz health index, and RULEN-X trained on 100 motor-hours. All simulated."""

import time
from contextlib import closing
from dataclasses import replace
from pathlib import Path

import click
import numpy as np
import pandas as pd

from daq.channels import DEFAULT_RATE_HZ
from daq.sim.fleet.fleet import simulate_fleet, write_fleet
from daq.store.records import Records
from daq.store.spool import RunPart, row_format, spool_path
from daq.store.spool_header import header_facts
from daq.store.spool_writer import SpoolWriter
from daq.store.store import Store
from prognostics.health.monitor import HealthMonitor
from tools.benchmarks.measure import Figure, fresh_seed, report, run_program, scratch_folder

_LIFE_H = 4.0
_LOOK_EVERY_S = 10
_RATE_HZ = int(DEFAULT_RATE_HZ["motor"])


def stream(root: Path, unit: str) -> list[Figure]:
    """The unit's last whole start comes again, through a spool as the daemon would write it."""
    store = Store(root)
    *_, whole, last = store.runs(unit)
    records = store.records(whole)
    header = replace(last.header, run_id="live", previous_run_id=last.header.run_id)
    names = [channel.name for channel in header.channels]
    packed, flags = row_format(len(names)), bytes(len(names))
    table = np.column_stack([records.time, *(records.values[name] for name in names)])
    monitor, spent_s, size = HealthMonitor(store, [unit]), 0.0, _LOOK_EVERY_S * _RATE_HZ
    [before] = monitor.look()
    with closing(SpoolWriter(spool_path(root, header.run_id), len(names))) as writer:
        for first in range(0, len(table), size):
            part = RunPart(header.run_id, header_facts(header, absent=[]))
            rows = b"".join(packed.pack(*row, flags) for row in table[first : first + size])
            part.blocks.append((first, bytearray(rows)))
            writer.write(part)
            began_s = time.process_time()
            [after] = monitor.look()
            spent_s += time.process_time() - began_s
    if after.summary.age - before.summary.age < 0.9 * whole.operating_s / 3600:
        raise SystemExit("The monitor did not follow the stream.")
    share = 100 * spent_s / records.time[-1]
    plain = 100 * _plain_stream_s(records) / records.time[-1]
    return [
        Figure("health --follow on a 20 Hz motor", share, "% core", at_most=1),
        Figure("plain pandas filters and distance, in 0.5 s windows", plain, "% core"),
    ]


def _plain_stream_s(records: Records) -> float:
    """The paper's online steps as one would first write them, with no store and no correction."""
    frame = pd.DataFrame(records.values)
    centre, precision = frame.median(), np.linalg.pinv(frame.cov())
    began_s = time.process_time()
    for end in range(2 * _RATE_HZ, len(frame), _RATE_HZ // 2):
        window = frame.iloc[end - 2 * _RATE_HZ : end].rolling(5).median().rolling(10).mean()
        moved = (window.iloc[-1] - centre).to_numpy()
        np.exp(-np.sqrt(np.abs(moved @ precision @ moved)))
    return time.process_time() - began_s


@click.command()
@click.option("--hours", default=100.0, help="Recorded hours of failed motors, at least.")
def main(hours: float) -> None:
    seed = fresh_seed()
    lives = simulate_fleet("motor", int(hours) + 3, seed=seed, life_h=_LIFE_H, unfailed=0)
    count = int(np.searchsorted(np.cumsum([life.age_h for life in lives]), hours)) + 1
    running = lives[-1].until(0.7 * lives[-1].age_h, "running")
    with scratch_folder() as folder:
        write_fleet(folder / "runs", [*lives[:count], running])
        store = ("--store", folder / "runs")
        name = f"{sum(life.age_h for life in lives[:count]):.0f} motor-hours at 20 Hz"
        model = ("--model", "rulen-x", "-o", folder / "model")
        trained = run_program("prognostics", "train", *model, *store)
        health = run_program("prognostics", "health", *store)
        report(
            Figure(f"{name}: train rulen-x, nothing cached", trained.seconds, "s", at_most=180),
            Figure(f"{name}: peak memory", trained.peak_mb, "MB", at_most=2000),
            Figure(f"{name}: health of every unit", health.seconds, "s"),
            *stream(folder / "runs", running.unit),
        )


if __name__ == "__main__":
    main()
