"""What a program's process does before its libraries load."""

import atexit
import gc
import importlib
import sys

from daq.interrupts import guard_interrupts

_OBJECTS_BETWEEN_COLLECTIONS = 20_000


def collect_seldom() -> None:
    # Libraries and listings make many objects that last. By default Python searches them for
    # cycles over and over, and again on leaving, which takes a sixth of a short command's time.
    gc.set_threshold(_OBJECTS_BETWEEN_COLLECTIONS)
    atexit.register(gc.freeze)


def launch(package: str) -> None:
    """Run the `main` of a package."""
    collect_seldom()
    try:
        guard_interrupts()
        importlib.import_module(package).main()
    except KeyboardInterrupt:  # before click is there to see it
        sys.exit("Aborted!")
