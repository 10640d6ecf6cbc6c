"""Telling systemd how the daemon is, and writing out the files that install it."""

import os
import socket
import sys
from contextlib import suppress
from pathlib import Path

import daq
from daq.files import atomic_path

# The interpreter that the shipped unit file names.
_PACKAGED_PYTHON = "/opt/propbench/bin/python"


def notify(message: str) -> None:
    """The sd_notify protocol: one datagram, where systemd has asked for it."""
    if address := os.environ.get("NOTIFY_SOCKET"):
        with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as link, suppress(OSError):
            address = "\0" + address[1:] if address.startswith("@") else address
            link.sendto(message.encode(), socket.MSG_DONTWAIT, address)


def write_files(folder: Path) -> list[Path]:
    """Write the unit, the udev rule and the service's user, made to run this installation."""
    package = Path(daq.__file__).parent
    shipped = package / "systemd" if (package / "systemd").is_dir() else package.parent / "systemd"
    python = '"' + sys.executable.replace("%", "%%") + '"'
    folder.mkdir(parents=True, exist_ok=True)
    written = []
    for source in sorted(shipped.iterdir()):
        with atomic_path(folder / source.name) as scratch:
            scratch.write_text(source.read_text().replace(_PACKAGED_PYTHON, python))
        written.append(folder / source.name)
    return written
