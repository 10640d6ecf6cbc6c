"""A short-lived process for the daemon's work on HDF5 files.

The library is large, and can crash on a full disk, so it stays out of the resident processes.
"""

import json
import os
import sys
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any

from daq.errors import PropbenchError, RefusedError


def _admit(root: str, unit: str, kind: str, simulated: bool | None) -> Any:
    from daq.store.admission import admit

    return admit(Path(root), unit, kind, simulated)


def _seal(path: str) -> tuple[str, str]:
    """The run's file, if it had records, and why it does not fit its unit, if it does not."""
    os.nice(10)
    from daq.store.admission import check_recorded
    from daq.store.run_reader import read_header
    from daq.store.spool_sealer import seal

    if (sealed := seal(Path(path))) is None:
        return "", ""
    header = read_header(sealed).header
    try:
        check_recorded(sealed.parent.parent, header)
    except RefusedError as error:
        return str(sealed), str(error)
    return str(sealed), ""


def main() -> None:
    # Nothing here multiplies matrices, and each of the library's threads costs time and memory.
    os.environ["OPENBLAS_NUM_THREADS"] = "1"
    tasks: dict[str, Callable[..., Any]] = {"admit": _admit, "seal": _seal}
    try:
        reply = {"result": tasks[sys.argv[1]](*json.loads(sys.argv[2]))}
    except PropbenchError as error:
        reply = {"error": type(error).__name__, "message": str(error)}
    except (OSError, RuntimeError) as error:
        code = getattr(error, "errno", None)
        place = f"{error.filename}: " if isinstance(error, OSError) and error.filename else ""
        reason = os.strerror(code) if code else str(error)
        reply = {"error": "StoreError", "message": f"{place}{reason}."}
    with suppress(BrokenPipeError):
        os.write(sys.stdout.fileno(), json.dumps(reply).encode())
    os._exit(0)  # after a failed write, HDF5 can crash while it tidies up


if __name__ == "__main__":
    main()
