"""A snapshot of the daemon, for `daq status` and the dashboard."""

import os
import time
from collections.abc import Sequence
from pathlib import Path

from daq.channels import Quality
from daq.service.bus import Bus
from daq.service.client import ChannelStatus, DiskStatus, LinkStatus, Status
from daq.service.sampler import Sampler


def snapshot(
    sampler: Sampler, buses: Sequence[Bus], root: Path, disk: DiskStatus, began_s: float
) -> Status:
    bench = sampler.bench
    with sampler.lock:
        sampler.catch_up()
        unit, run, safety = sampler.runs.unit, sampler.runs.status(), sampler.supervisor.status()
        alarms, cut_confirmed = list(sampler.alarms.values()), sampler.cut_confirmed
    return Status(
        bench=bench.name,
        kind=bench.kind,
        rate_hz=bench.rate_hz,
        simulated=bench.simulation is not None,
        store=str(root),
        pid=os.getpid(),
        uptime_s=time.monotonic() - began_s,
        state="recording" if run else "armed" if unit else "disarmed",
        unit=unit,
        run=run,
        channels=live_channels(sampler),
        links=[
            LinkStatus(
                name=link.name, polls=link.polls, faults={**link.faults}, problem=link.problem
            )
            for bus in buses
            for link in bus.source.links
        ],
        disk=disk,
        alarms=alarms,
        safety=safety,
        cut_confirmed=cut_confirmed,
        calibration=sampler.calibration.lines,
        late_polls=sum(bus.late_polls for bus in buses) / max(sum(bus.polls for bus in buses), 1),
    )


def live_channels(sampler: Sampler) -> dict[str, ChannelStatus]:
    with sampler.lock:
        groups, now_s = list(sampler.live.items()), time.monotonic()
        absent = sampler.runs.absent or ()
    channels = {
        name: ChannelStatus(
            value=None, uncalibrated=None, units=units, role=role, flags=Quality.MISSED, age_s=None
        )
        for name, units, role, _ in sampler.bench.channels
    }
    for names, live in groups:
        for at, name in enumerate(names):
            channel = channels[name]
            channel["age_s"] = now_s - live.arrived_s
            channel["flags"] = live.flags[at] if live.flags else 0
            if not channel["flags"]:
                channel["value"], channel["uncalibrated"] = live.values[at], live.uncalibrated[at]
    return {name: each for name, each in channels.items() if name not in absent}
