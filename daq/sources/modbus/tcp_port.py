"""Modbus TCP."""

import errno
import select
import socket
import time
from collections.abc import Sequence

from daq.errors import DeviceError
from daq.sources.modbus.framing import take_tcp_frame, tcp_frame
from daq.sources.modbus.port import Port
from daq.sources.modbus.requests import Request

_CONNECT_S = 1.0
# A peer that has rebooted, or a pulled cable, does not close the connection.
_SILENCE_S = 3.0


class TcpPort(Port):
    def __init__(self, host: str, port: int) -> None:
        super().__init__()
        self._address = (host, port)
        self._transaction = 0
        self._received = b""
        self._waiting_since_s: float | None = None

    def open(self) -> None:
        try:
            self._socket = socket.create_connection(self._address, _CONNECT_S)
        except (OSError, UnicodeError) as error:
            host, port = self._address
            raise DeviceError(
                f"{host}:{port}: cannot connect ({getattr(error, 'strerror', None) or error}). "
                "Check the host, the port and the network cable."
            ) from error
        self._socket.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        self._socket.setblocking(False)
        self._poller.register(self._socket, select.POLLIN)
        self.is_open, self._received, self._waiting_since_s = True, b"", None

    def close(self) -> None:
        if self.is_open:
            self.is_open = False
            self._poller.unregister(self._socket)
            self._socket.close()

    def wire_s(self, request: Request) -> float:
        return 0.0

    def send(self, request: Request) -> None:
        frame, self._transaction = tcp_frame(request.message, self._transaction)
        if self._waiting_since_s is None:
            self._waiting_since_s = time.monotonic()
        self._socket.sendall(frame)

    def receive(self, due_s: float, deadline_s: float) -> Sequence[bytes]:
        while self._await_bytes(due_s, deadline_s):
            chunk = self._socket.recv(4096)
            if not chunk:
                raise OSError(errno.ECONNRESET, "the device closed the connection")
            self._received += chunk
            self._waiting_since_s = None
            if replies := self._take_replies():
                return replies
            if time.monotonic() > deadline_s:
                break
        if self._waiting_since_s and time.monotonic() - self._waiting_since_s > _SILENCE_S:
            raise OSError(errno.ETIMEDOUT, "nothing answers on the connection")
        return ()

    def _take_replies(self) -> list[bytes]:
        """A reply is judged by its form as well, since a gateway may number a late one wrongly."""
        replies = []
        while self._received:
            used, transaction, message = take_tcp_frame(self._received)
            if not used:
                break
            if len(message) < 3:
                raise OSError(errno.EPROTO, "the replies are not Modbus TCP")
            self._received = self._received[used:]
            if transaction == self._transaction:
                replies.append(message)
        return replies
