"""`--follow`: looking again and again, and showing what has changed."""

import contextlib
import time
from collections.abc import Callable
from typing import TypeVar

Seen = TypeVar("Seen")


def show_changes(
    look: Callable[[], Seen], show: Callable[[Seen], None], every_s: float | None
) -> None:
    """Show what `look` gives. With `every_s`, go on to show each change, until Ctrl-C."""
    if every_s is None:
        show(look())
        return
    shown = None
    with contextlib.suppress(KeyboardInterrupt):
        while True:
            if (seen := look()) != shown:
                show(shown := seen)
            time.sleep(every_s)
