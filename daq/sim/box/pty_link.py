"""A pseudo-terminal behind a symbolic link, which comes and goes as a USB adapter does."""

import contextlib
import fcntl
import os
import tty
from pathlib import Path

from daq.errors import InputError, RefusedError

_PTY_PREFIXES = ("/dev/pts/", "/dev/ttys")


class PtyLink:
    """Claims `path` until it is closed. `master` is None while it is unplugged."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self.master: int | None = None
        is_old_link = path.is_symlink() and str(path.readlink()).startswith(_PTY_PREFIXES)
        if os.path.lexists(path) and not is_old_link:
            raise InputError(f"{path} already exists. Choose another path for the link.")
        if not path.parent.is_dir():
            raise InputError(f"{path.parent} is not a folder. Choose another path for the link.")
        self._lock_path = path.with_name(f".{path.name}.lock")
        self._lock = os.open(self._lock_path, os.O_CREAT | os.O_RDWR | os.O_NOFOLLOW, 0o600)
        try:
            fcntl.flock(self._lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError as error:
            os.close(self._lock)
            raise RefusedError(f"Another simulator is on {path}. Choose another path.") from error
        self.plug()

    def plug(self) -> None:
        if self.master is None:
            # With our own end of the terminal open, it outlives each host that closes it.
            self.master, self._terminal = os.openpty()
            tty.setraw(self._terminal)
            os.set_blocking(self.master, False)
            self.path.unlink(missing_ok=True)
            self.path.symlink_to(os.ttyname(self._terminal))

    def unplug(self) -> None:
        if self.master is not None:
            self.path.unlink(missing_ok=True)
            os.close(self.master)
            os.close(self._terminal)
            self.master = None

    def write(self, data: bytes) -> None:
        if self.master is not None:
            with contextlib.suppress(BlockingIOError):  # the host has stopped reading
                os.write(self.master, data)

    def close(self) -> None:
        self.unplug()
        self._lock_path.unlink(missing_ok=True)
        os.close(self._lock)
