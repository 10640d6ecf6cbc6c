"""Is the daemon's memory, over all its processes, small and flat through a very long run?

No serial line carries millions of records in minutes, so a flood stands in for the box. The
sampler with its Modbus driver loaded, the writer and the sealing are the real ones.
"""

import contextlib
import time
from collections import Counter

import click
import numpy as np
import psutil

from tools.benchmarks.measure import Figure, memory_mb, report, scratch_folder
from tools.benchmarks.served import BOX_BENCH, Served, served

PAPER_RECORDS = 294_107


def _physical_mb(daemon: Served) -> float:
    """Each process's own pages, and of each mapped file the most that any of them has resident."""
    own, files = 0, Counter[str]()
    for member in daemon.family():
        with contextlib.suppress(psutil.Error):
            for mapping in member.memory_maps():
                own += mapping.anonymous
                files[mapping.path] = max(files[mapping.path], mapping.rss - mapping.anonymous)
    return (own + files.total()) / 1e6


@click.command(help=__doc__)
@click.option("--records", default=PAPER_RECORDS, show_default=True)
def main(records: int) -> None:
    with (
        scratch_folder() as folder,
        served(folder, BOX_BENCH.format(rate_hz=1, port="unused")) as daemon,
    ):
        daemon.start("--unit", "E1", "--flood", records, program="tools.benchmarks.rigged_daemon")
        assert daemon.process
        recording_mb, sealing_mb, physical_mb = [], [], []
        while daemon.records_so_far():
            recording_mb.append(memory_mb(daemon.process))
            time.sleep(0.25)
        ended_s = time.monotonic()
        while "sealed:" not in daemon.output:
            if "cannot be sealed" in daemon.output:
                raise SystemExit(daemon.output)
            sealing_mb.append(memory_mb(daemon.process))
            physical_mb.append(_physical_mb(daemon))
            time.sleep(0.02)
        sealing_s = time.monotonic() - ended_s
        daemon.end()
        [(run, stored)] = daemon.runs()
    tenths = [float(np.median(tenth)) for tenth in np.array_split(recording_mb, 10)]
    report(
        Figure("records stored", int(np.isfinite(stored.values["rpm"]).sum()), at_least=records),
        Figure("memory while recording, peak", max(recording_mb[:-4]), "MB", at_most=100),
        Figure("growth from the second tenth to the last", tenths[-1] - tenths[1], "MB", at_most=1),
        Figure("memory while sealing, peak", max(sealing_mb), "MB", at_most=100),
        Figure("  with each shared page counted once", max(physical_mb), "MB", at_most=100),
        Figure(f"sealing {run.records} records", sealing_s, "s"),
    )


if __name__ == "__main__":
    main()
