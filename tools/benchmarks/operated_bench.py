"""A daemon and a dashboard as real processes, for the operator's benchmarks and tests."""

import contextlib
import signal
import subprocess
import sys
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import TypeVar

from daq.errors import PropbenchError

Result = TypeVar("Result")

# For Playwright: the columns that the run chart has drawn, for each run, once there are any.
CHARTED_LINES = """() => {
    const element = document.querySelector(".run-chart canvas")?.closest(".run-chart");
    return element && getElement(element)?.chart.getOption().dataset?.map((set) => set.source);
}"""


def wait_for(condition: Callable[[], Result | None], patience_s: float = 60) -> Result:
    """The condition's first true value. A daemon that does not answer yet counts as false."""
    gives_up_s = time.monotonic() + patience_s
    while time.monotonic() < gives_up_s:
        with contextlib.suppress(PropbenchError):
            if result := condition():
                return result
        time.sleep(0.02)
    raise TimeoutError(f"waited {patience_s:g} s in vain")


@contextlib.contextmanager
def running_daq(folder: Path, *arguments: object) -> Iterator[subprocess.Popen[str]]:
    """Run a command in `folder`, with its store there, and end it as Ctrl-C would."""
    errors = folder / f"{arguments[0]}.stderr"
    command = [sys.executable, "-m", "daq", *map(str, arguments), "--store", "runs"]
    with (
        errors.open("w") as stderr,
        (folder / f"{arguments[0]}.stdout").open("w") as stdout,
        subprocess.Popen(command, cwd=folder, stdout=stdout, stderr=stderr, text=True) as process,
    ):
        try:
            yield process
        finally:
            process.send_signal(signal.SIGCONT)
            process.send_signal(signal.SIGINT)
            with contextlib.suppress(subprocess.TimeoutExpired):
                process.wait(60)
            process.kill()
    if "Traceback" in (printed := errors.read_text()):
        raise RuntimeError(printed)


@contextlib.contextmanager
def running_dashboard(folder: Path) -> Iterator[tuple[str, subprocess.Popen[str]]]:
    """Yields the page's address, and the process."""
    with running_daq(folder, "dashboard", "--port", 0) as process:
        yield wait_for(lambda: (folder / "dashboard.stdout").read_text().split())[-1], process
