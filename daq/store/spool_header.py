"""A run's header among its spool's facts."""

from collections.abc import Sequence
from dataclasses import asdict
from pathlib import Path
from typing import Any

from daq.channels import Channel
from daq.errors import StoreError
from daq.store.header import FORMAT_VERSION, RunHeader


def header_facts(header: RunHeader, absent: Sequence[str]) -> dict[str, Any]:
    """The `absent` channels have their place in each row, and are left out when it is read."""
    # Plain lists, since these go to the writer with every batch, and are the quickest to send.
    stated = asdict(header) | {"channels": [list(channel) for channel in header.channels]}
    return {"format_version": FORMAT_VERSION, "header": stated, "absent": absent}


def stated_header(path: Path, facts: dict[str, Any], end_reason: str) -> RunHeader:
    """The run's header, with `end_reason` unless the run has ended for a reason of its own."""
    if facts["format_version"] > FORMAT_VERSION:
        raise StoreError(f"{path} is in spool format {facts['format_version']}. Upgrade Propbench.")
    stated = facts["header"] | {
        "channels": tuple(
            Channel(*channel)
            for channel in facts["header"]["channels"]
            if channel[0] not in facts["absent"]
        ),
        "end_reason": facts.get("end_reason", end_reason),
    }
    return RunHeader(**stated)
