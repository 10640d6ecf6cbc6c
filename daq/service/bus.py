"""The thread that polls one source on its deadlines."""

import threading
import time
from collections.abc import Sequence
from typing import TYPE_CHECKING

from daq.recorder.pacing import Pacer, poll_period_s
from daq.service.bell import Bell
from daq.service.sampler import Sampler
from daq.sources.base import Latched, Names, Source

if TYPE_CHECKING:
    import numpy as np

LATE_S = 0.002
_STOP_WAIT_S = 3.0


class Bus:
    """Also the source's `Sink`."""

    def __init__(self, source: Source, sampler: Sampler) -> None:
        self.source, self._sampler = source, sampler
        self.period_s = (
            1 / source.poll_hz if source.poll_hz else poll_period_s(sampler.bench.rate_hz)
        )
        self.polls = self.late_polls = 0
        self.polled_s = time.monotonic()
        self._bell = Bell()
        self.wake = self._bell.ring
        self._stopping = False
        self._thread = threading.Thread(target=self._run, name=source.name, daemon=True)

    def start(self) -> None:
        self._thread.start()

    def stop(self) -> None:
        self._stopping = True
        self.wake()
        self._thread.join(_STOP_WAIT_S)

    def reading(
        self, names: Names, time_s: float, values: Sequence[float], flags: bytes | None = None
    ) -> None:
        self._sampler.reading(self.source, names, time_s, values, flags)

    def live(self, names: Names, values: Sequence[float], flags: bytes | None = None) -> None:
        self._sampler.reading(self.source, names, None, values, flags)

    def latched(self, names: Names, record: Latched, *, backfilled: bool = False) -> None:
        self._sampler.latched(self.source, names, record, backfilled)

    def raw(self, stream: str, samples: "np.ndarray") -> None:
        self._sampler.raw(stream, samples)

    def event(self, type: str, text: str, *, alarm: bool = False) -> None:
        self._sampler.notify(type, text, alarm)

    def _run(self) -> None:
        source, sampler = self.source, self._sampler
        assembly, period_s = sampler.assembly, self.period_s
        pacer = Pacer(
            assembly.origin_s, period_s, assembly.period_s, time.monotonic(), source.catches_up
        )
        while not self._stopping:
            try:
                self._step(pacer, period_s)
            except Exception as error:
                # A fault in one driver must not end the other buses' weeks of recording.
                sampler.set_alarm(source.name, f"{source.name} failed: {error!r}")
                self._bell.wait(period_s)

    def _step(self, pacer: Pacer, period_s: float) -> None:
        source, sampler = self.source, self._sampler
        due_s = pacer.due_s
        if self._bell.wait(max(due_s - time.monotonic(), 0)):
            source.attend()
        began_s = time.monotonic()
        if began_s < due_s or self._stopping:
            return
        self.polls += 1
        if began_s - due_s > LATE_S:
            self.late_polls += 1
            pacer.skip_missed(began_s)
            due_s = pacer.due_s
        source.poll(due_s, due_s + period_s)
        self.polled_s = now_s = time.monotonic()
        pacer.advance(now_s, now_s - began_s)
        with sampler.lock:
            sampler.assembly.polled(source, pacer.due_s, now_s)
        sampler.set_alarm(source.name, False)
