"""A small ext4 disk of a benchmark's own, to fill or to cut the power of. Mounting needs root."""

import contextlib
import subprocess
from collections.abc import Iterator
from pathlib import Path


def make_image(path: Path, megabytes: int) -> Path:
    with path.open("wb") as file:
        file.truncate(megabytes << 20)
    # Fully made now, so that the kernel writes nothing of its own to it later.
    options = "lazy_itable_init=0,lazy_journal_init=0"
    subprocess.run(["mkfs.ext4", "-q", "-m", "0", "-b", "4096", "-E", options, path], check=True)
    return path


@contextlib.contextmanager
def mounted(image: Path, place: Path) -> Iterator[Path]:
    place.mkdir(exist_ok=True)
    if subprocess.run(["mount", "-o", "loop", image, place]).returncode:
        raise SystemExit("This needs the right to mount a loop device: run it as root.")
    try:
        yield place
    finally:
        subprocess.run(["umount", "--lazy", place], check=True)
