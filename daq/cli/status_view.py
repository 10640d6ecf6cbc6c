"""`daq status --watch`: the bench's live state in a terminal."""

import contextlib
import time

from rich.columns import Columns
from rich.console import Console, Group
from rich.live import Live
from rich.text import Text

from daq.cli.status_text import drive_lines
from daq.errors import DeviceError
from daq.service import wording
from daq.service.client import Client, Status
from daq.text import number_text, printable

_REFRESH_S = 0.25
_STYLES = {"ok": "", "warn": "bold yellow", "cut": "bold white on red"}


def watch(client: Client) -> None:
    """Redraw until Ctrl-C. While the daemon does not answer, the last values are struck out."""
    status, heard_s = client.status(), time.monotonic()
    console = Console()
    with (
        contextlib.suppress(KeyboardInterrupt),
        Live(console=console, screen=console.is_terminal, auto_refresh=False) as live,
    ):
        while True:
            try:
                status, heard_s = client.status(), time.monotonic()
            except DeviceError:
                view = render(status, silent_s=time.monotonic() - heard_s)
            else:
                view = render(status, silent_s=None)
            if console.is_terminal:
                live.update(view, refresh=True)
            else:
                console.print(view)
            time.sleep(_REFRESH_S)


def render(status: Status, silent_s: float | None) -> Group:
    simulated = " (simulated)" if status["simulated"] else ""
    notices = [wording.Notice("cut", cut)] if (cut := wording.cut_text(status)) else []
    notices += wording.alarms(status)
    notices += [wording.Notice("ok", line) for line in drive_lines(status)]
    head = [Text(f"{status['bench']}{simulated} · {wording.state_text(status)}", "bold")]
    head += map(_line, notices)
    values, health = _values(status), list(map(_line, wording.health(status)))
    if silent_s is not None:
        for text in (*head, *values, *health):
            text.stylize("dim strike")
        silence = f"The daemon has not answered for {silent_s:.0f} s. These values are old."
        head.insert(0, Text(silence, _STYLES["cut"]))
    return Group(*head, Text(), Columns(values, padding=(0, 2), column_first=True), Text(), *health)


def _line(notice: wording.Notice) -> Text:
    return Text(printable(notice.text), _STYLES[notice.level])


def _values(status: Status) -> list[Text]:
    levels, width = wording.alarm_levels(status), max(map(len, status["channels"]), default=0)
    lines = []
    for name, channel in status["channels"].items():
        fault = wording.fault_text(channel)
        number = number_text(channel["value"], channel["units"])
        reading = f"{number:>9} {fault or channel['units']:<8}"
        style = "dim" if fault else _STYLES[levels.get(name, "ok")]
        lines.append(Text(f"{name:<{width}} {reading}", style))
    return lines
