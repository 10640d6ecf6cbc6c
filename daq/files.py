"""Writing a file so that a crash leaves either all of it or none."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from daq.errors import InputError

PARTIAL_SUFFIX = ".partial"


@contextmanager
def atomic_path(target: Path, *, durable: bool = True) -> Iterator[Path]:
    """Yield a scratch path that becomes `target` if the block succeeds.

    A cache can be rebuilt, so it may skip the wait for the disk with `durable=False`.
    """
    scratch = target.with_name(f".{target.name}.{os.urandom(4).hex()}{PARTIAL_SUFFIX}")
    try:
        yield scratch
        if durable:
            with scratch.open("r+b") as file:
                os.fsync(file.fileno())
        scratch.replace(target)
        if durable:
            sync_folder(target.parent)
    finally:
        scratch.unlink(missing_ok=True)


def check_folder_of(path: Path) -> None:
    """Refuse a user's output path before any work is done for it."""
    if not path.parent.is_dir():
        raise InputError(f"There is no folder {path.parent} to write {path.name} in.")


def make_folder(folder: Path) -> None:
    """Create `folder` and its parents so that they outlast a power cut."""
    if not folder.is_dir():
        make_folder(folder.parent)
        folder.mkdir(exist_ok=True)
        sync_folder(folder.parent)


def sync_folder(folder: Path) -> None:
    if os.name != "posix":  # Windows cannot open a folder
        return
    descriptor = os.open(folder, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)
