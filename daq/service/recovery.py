"""What the last daemon of a bench left behind, and how to go on from there."""

import json
import time
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple

from daq.bench.model import Bench
from daq.errors import StoreError
from daq.recorder.calibration import Lines
from daq.recorder.rows import Row, missed
from daq.recorder.runs import RESUME_GAP_S, Checkpoint
from daq.service.journal import CURSOR, STATE, Journal
from daq.service.wall_clock import WallClock
from daq.sources.base import BoxStamp, Cursor
from daq.store.header import FORMAT_VERSION
from daq.store.spool import spool_paths, stated_facts


class Unfinished(NamedTuple):
    run_id: str
    facts: dict[str, Any]
    checkpoint: Checkpoint


@dataclass
class Leftovers:
    """`unit` is the one to arm. `run` may go on, and the spools in `to_seal` will not.

    A `pause` is a `daq record stop` that may still hold.
    The `rescaled` channels have lost their calibration to a change of the bench file.
    """

    state: dict[str, Any]
    unit: str | None
    last_run_id: str = ""
    cursor: Cursor | None = None
    pause: Checkpoint | None = None
    run: Unfinished | None = None
    calibration: Lines = field(default_factory=dict)
    rescaled: list[str] = field(default_factory=list)
    to_seal: list[Path] = field(default_factory=list)


def checkpoint_fact(point: Checkpoint, clock: WallClock) -> list[Any]:
    last = point.last
    place = [last.tick, last.clock_s, last.host_s, last.box]
    return [*place, point.slow_since_s, point.manual, clock.boot_id, clock.at(last.host_s)]


def find_leftovers(root: Path, bench: Bench, unit: str | None, clock: WallClock) -> Leftovers:
    """Only reads. Without a `unit`, the one that was armed is armed again."""
    journal = Journal(root, bench.name)
    state, saved = journal.load(STATE), journal.load(CURSOR)
    found = Leftovers(state, unit or state.get("unit"))
    for name, line in state.get("calibration", {}).items():
        if json.loads(state["scaling"][name] or "0") == json.loads(bench.scaling(name) or "0"):
            found.calibration[name] = line
        else:
            found.rescaled.append(name)
    spools = _own_spools(root, bench.name, found)
    if _same_unit(saved.get("unit"), found.unit):
        found.last_run_id = saved["after"]
        # A run's end is stored just before the cursor, so an ended spool can be the later word.
        ended = {
            facts["header"]["previous_run_id"]: facts
            for facts in spools.values()
            if "end_reason" in facts and _same_unit(facts["header"]["recorded_unit"], found.unit)
        }
        while later := ended.pop(found.last_run_id, None):
            found.last_run_id, saved = later["header"]["run_id"], later
        found.cursor = Cursor(*saved["cursor"]) if saved["cursor"] else None
        if saved.get("pause") and unit is None:  # to name the unit is to arm it afresh
            found.pause = restore_checkpoint({"checkpoint": saved["pause"]}, 0, clock)
    for path, facts in spools.items():
        header = facts["header"]
        if "end_reason" not in facts and _same_unit(header["recorded_unit"], found.unit):
            point = restore_checkpoint(facts, len(bench.channels), clock)
            box, found.pause = point.last.box, None
            found.cursor = Cursor(box.boot_id, box.sequence) if box else None
            if found.run is None and _is_unchanged(header, bench):
                found.run = Unfinished(header["run_id"], facts, point)
                continue
        found.to_seal.append(path)
    return found


def _own_spools(root: Path, bench: str, found: Leftovers) -> dict[Path, dict[str, Any]]:
    """The spools of other benches are theirs to resume."""
    spools = {}
    for path in spool_paths(root):
        try:
            facts = stated_facts(path)
        except StoreError:
            found.to_seal.append(path)  # which fails, says why, and leaves it in place
            continue
        if facts.get("bench") == bench and facts["format_version"] == FORMAT_VERSION:
            spools[path] = facts
    return spools


def _same_unit(one: str | None, other: str | None) -> bool:
    return bool(one and other and one.lower() == other.lower())


def _is_unchanged(header: dict[str, Any], bench: Bench) -> bool:
    # An upgrade can give the same file other channels.
    names = [channel[0] for channel in header["channels"]]
    return header["bench_file"] == bench.text and names == [each.name for each in bench.channels]


def restore_checkpoint(facts: dict[str, Any], width: int, clock: WallClock) -> Checkpoint:
    tick, clock_s, host_s, box, slow_since_s, manual, boot_id, wall_s = facts["checkpoint"]
    stood_in_s = facts.get("stood_in_s", 0.0)
    if boot_id != clock.boot_id:
        now_s = time.monotonic()
        gap_s = clock.at(now_s) - wall_s
        # The gap spans at least this boot. A clock that says less has not been set yet.
        if gap_s - stood_in_s < now_s:
            gap_s = stood_in_s + now_s + RESUME_GAP_S
        host_s = now_s - gap_s
    last = Row(tick, clock_s, host_s, *missed(width), BoxStamp(*box) if box else None)
    return Checkpoint(last, slow_since_s, manual, stood_in_s)
