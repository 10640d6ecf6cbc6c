"""What every sensor does alike: deliver its channels, report its faults, and keep raw samples."""

import math
from collections.abc import Sequence
from typing import ClassVar

import numpy as np

from daq.channels import STANDARD, Channel, Quality
from daq.sources.base import Cursor, Link, Sink, Source
from daq.sources.sensors.settings import RawSettings, RawStream

# A number, or the reason that there is none.
Measured = float | Quality


class SensorError(Exception):
    """A chip answers, but not as it should. `kind` is what `daq status` counts it under."""

    def __init__(self, kind: str, text: str) -> None:
        super().__init__(text)
        self.kind = kind


class Sensor(Source):
    """One sensor on a thread of its own, so that its faults and waits hold up no other."""

    stream: ClassVar[RawStream | None] = None
    _sink: Sink

    def __init__(
        self, name: str, channels: Sequence[str | Channel], raw: RawSettings | None = None
    ) -> None:
        self.name = name
        self.channels = [STANDARD[each] if isinstance(each, str) else each for each in channels]
        self.link = Link(name)
        self.links = [self.link]
        self._names = tuple(channel.name for channel in self.channels)
        self._raw = raw if raw and self.stream in raw.streams else None

    def open(self, sink: Sink, resume: Cursor | None) -> None:
        self._sink = sink

    def close(self) -> None:
        pass

    def _deliver(self, due_s: float, measured: Sequence[Measured]) -> None:
        self.link.polls += 1
        flags = bytes(value if isinstance(value, Quality) else 0 for value in measured)
        if any(flags):
            values = [math.nan if isinstance(value, Quality) else value for value in measured]
            self._sink.reading(self._names, due_s, values, flags)
        else:
            self._sink.reading(self._names, due_s, measured)

    def _fail(self, kind: str, problem: str) -> None:
        """Count a fault, and log it unless the sensor was in trouble already."""
        self.link.faults[kind] = self.link.faults.get(kind, 0) + 1
        if not self.link.problem:
            self._sink.event("link", f"{self.name}: {problem}", alarm=True)
        self.link.problem = problem

    def _recover(self) -> None:
        if self.link.problem:
            self.link.problem = ""
            self._sink.event("link", f"{self.name}: working again")

    def _keep_raw(self, **columns: np.ndarray) -> None:
        """Bursts are timed on the host's clock, so those of all streams coincide."""
        assert self._raw and self.stream
        samples = np.empty(len(columns["time"]), [(key, row.dtype) for key, row in columns.items()])
        for key, row in columns.items():
            samples[key] = row
        if self._raw.every_s:
            samples = samples[samples["time"] % self._raw.every_s < self._raw.burst_s]
        if len(samples):
            self._sink.raw(self.stream, samples)
