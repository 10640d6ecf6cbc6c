"""What every device on a line has: its channels, its health, and a poll."""

import math
import time
from abc import ABC, abstractmethod
from collections.abc import Sequence

from daq.channels import Quality
from daq.sources.base import Cursor, Link, Names, Sink
from daq.sources.modbus.faults import LineError
from daq.sources.modbus.line import Peer
from daq.sources.modbus.requests import Request

LOST_AFTER_POLLS = 3
# A shorter loss is flagged in the records, and is not worth waking anybody.
_LOST_AFTER_S = 1.0


class Station(ABC):
    def __init__(self, peer: Peer, names: Names) -> None:
        self.peer, self.names = peer, names
        self.link = Link(peer.device.name)
        self.failures = 0
        self._failing_since_s = 0.0
        self.last_error: LineError | None = None
        self._all_missed = ((math.nan,) * len(names), bytes([Quality.MISSED]) * len(names))

    @property
    @abstractmethod
    def reads(self) -> Sequence[Request]:
        """The requests of one poll."""

    def open(self, sink: Sink, resume: Cursor | None) -> None:
        self._sink = sink
        self.peer.greet(self.reads)

    @abstractmethod
    def poll(self, due_s: float) -> None:
        """Read and deliver, flagging whatever fails."""

    @abstractmethod
    def skip(self, due_s: float) -> None:
        """Deliver a missed reading without using the line."""

    def count(self, error: LineError) -> None:
        self.last_error = error
        self.link.faults[error.kind] = self.link.faults.get(error.kind, 0) + 1

    def _failed(self, error: LineError, subject: str = "") -> None:
        now_s = time.monotonic()
        if not self.failures:
            self._failing_since_s = now_s
        self.failures += 1
        if self.failures >= LOST_AFTER_POLLS and now_s - self._failing_since_s >= _LOST_AFTER_S:
            seen, remedy = error.explain(self.peer.device)
            is_news = not self.link.problem
            self.link.problem = f"{subject}{seen}. {remedy}".rstrip()
            if is_news:
                self._sink.event("link_lost", f"{self.link.name}: {self.link.problem}", alarm=True)

    def _answered(self) -> None:
        self.failures = 0
        if not self.peer.answers_probes:
            self.peer.find_probe()
        if self.link.problem:
            self.link.problem = ""
            self._sink.event("link_restored", f"{self.link.name} answers again")
