"""What a serial port and a TCP connection have in common."""

import select
import time
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence

from daq.sources.modbus.requests import Request

# A prompt reply has begun this long after its wire time, so a cut need not fear to meet one.
_OVERDUE_S = 0.025


class Port(ABC):
    """Carries messages: a device ID and a PDU. Once open, it raises OSError when it is lost."""

    def __init__(self) -> None:
        self.is_open = self.echoes = False
        # Whether anything that was not a frame has come since the last request.
        self.garbled = False
        self.cut_waits: Callable[[], bool] = lambda: False
        self._poller = select.poll()

    @abstractmethod
    def open(self) -> None:
        """Raises DeviceError where it cannot, and RefusedError where another program has it."""

    @abstractmethod
    def close(self) -> None: ...

    @abstractmethod
    def wire_s(self, request: Request) -> float:
        """How long a request, its reply and their frame gaps occupy the line."""

    def wait_until_free(self) -> Sequence[bytes]:
        """Return once a request may be sent, with any replies that came too late."""
        return ()

    @abstractmethod
    def send(self, request: Request) -> None: ...

    @abstractmethod
    def receive(self, due_s: float, deadline_s: float) -> Sequence[bytes]:
        """The next intact replies. None at all means that it is no use waiting longer.

        An instant device would have answered by `due_s`. Soon after, the wait gives way to a cut.
        """

    def _await_bytes(self, due_s: float, deadline_s: float) -> bool:
        while True:
            now_s = time.monotonic()
            until_s = min(max(due_s, now_s) + _OVERDUE_S, deadline_s)
            if self._poller.poll(max(until_s - now_s, 0) * 1000):
                return True
            if until_s == deadline_s or self.cut_waits():
                return False
