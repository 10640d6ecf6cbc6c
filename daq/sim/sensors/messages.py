"""Values between the daemon and its own simulator, over a private packet socket pair.

Each takes one system call, which keeps a simulated transfer about as cheap as a real one.
"""

import errno
import pickle
import socket
from typing import Any

_LARGEST_BYTES = 1 << 16


def send(line: socket.socket, value: object) -> None:
    line.send(pickle.dumps(value))


def receive(line: socket.socket) -> Any:
    if packet := line.recv(_LARGEST_BYTES):
        return pickle.loads(packet)
    raise OSError(errno.ENODEV, "the other process has ended")
