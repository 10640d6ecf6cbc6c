"""What a serial port and a TCP connection have in common."""

from abc import ABC, abstractmethod
from collections.abc import Sequence

from daq.sources.modbus.requests import Request


class Port(ABC):
    """Carries messages: a device ID and a PDU. Once open, it raises OSError when it is lost."""

    is_open = False
    # Whether anything that was not a frame has come since the last request.
    garbled = False
    echoes = False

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
    def receive(self, deadline_s: float) -> Sequence[bytes]:
        """The next intact replies. None at all means that it is no use waiting longer."""
