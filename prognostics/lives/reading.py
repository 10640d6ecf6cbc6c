"""Reading a store into lives."""

import functools
from collections import deque
from collections.abc import Iterable, Sequence

import numpy as np

from daq.channels import Channel
from daq.errors import InputError
from daq.store.history import LifeRecord, Stint, UnitHistory
from daq.store.records import Floats
from daq.store.store import Store
from prognostics.lives.blocks import BlockTables
from prognostics.lives.condenser import FIRST_CHANNEL, SPAN, TIME
from prognostics.lives.derived import with_derived
from prognostics.lives.life import Life


def read_lives(store: Store, units: Iterable[str] | None = None) -> list[Life]:
    """Every life of the given units, or of all units, oldest first within a unit."""
    wanted = [(history, record) for history in store.histories(units) for record in history.lives]
    return lives_of(BlockTables(store), wanted)


def read_life(tables: BlockTables, history: UnitHistory, record: LifeRecord) -> Life:
    return lives_of(tables, [(history, record)])[0]


def lives_of(tables: BlockTables, wanted: Sequence[tuple[UnitHistory, LifeRecord]]) -> list[Life]:
    """Many at once, so that their runs can be shared among the cores."""
    waiting = deque(tables.of([stint.run for _, record in wanted for stint in record.stints]))
    return [
        _life(history, record, [waiting.popleft() for _ in record.stints])
        for history, record in wanted
    ]


def _life(history: UnitHistory, record: LifeRecord, tables: list[Floats]) -> Life:
    channels = _channels(history, record.stints)
    used = {name: channel for name, channel in channels.items() if channel.role != "info"}
    stints = zip(record.stints, tables, strict=True)
    parts = [_stint_blocks(stint, table, tuple(used)) for stint, table in stints]
    blocks = np.concatenate([np.empty((0, 4 + len(used))), *parts])
    # A history in cycles may have been imported again when it had grown.
    blocks = blocks[np.unique(blocks[:, 0], return_index=True)[1]]
    age, span, start, run_time, *values = np.ascontiguousarray(blocks.T)
    life = Life(
        unit=history.unit,
        kind=history.kind,
        unit_type=history.unit_type,
        life_unit=history.life_unit,
        simulated=history.simulated,
        age=age,
        span=span,
        start=start.astype(int),
        run_time_s=run_time,
        values=dict(zip(used, values, strict=True)),
        channels=used,
        service_ages=tuple(record.service_ages),
        end_age=record.age,
        outcome=record.outcome,
        left_out=tuple(name for name in channels if name not in used),
        stints=tuple(record.stints),
        conflicts=tuple(history.conflicts),
        damaged=tuple(history.damaged),
    )
    return with_derived(life)


def _channels(history: UnitHistory, stints: list[Stint]) -> dict[str, Channel]:
    found: dict[str, Channel] = {}
    rank = ("info", "response", "condition").index
    for channel in dict.fromkeys(c for stint in stints for c in stint.run.header.channels):
        channel = channel._replace(role=history.roles.get(channel.name, channel.role))
        known = found.setdefault(channel.name, channel)
        if known.units != channel.units and "info" not in (known.role, channel.role):
            raise InputError(
                f"{history.unit} has {channel.name} in both {known.units!r} and "
                f"{channel.units!r}. Exclude the odd runs with `daq unit exclude`."
            )
        found[channel.name] = max(known, channel, key=lambda each: rank(each.role))
    return found


def _stint_blocks(stint: Stint, table: Floats, names: tuple[str, ...]) -> Floats:
    """One row per block: age, span, start, time in the run, then the named channels."""
    header = stint.run.header
    table = table[(table[:, TIME] > stint.begin) & (table[:, TIME] <= stint.end)]
    blocks = np.full((len(table), 4 + len(names)), np.nan)
    if header.time_units == "cycle":
        blocks[:, 0], blocks[:, 1] = stint.age + table[:, TIME], 1
    else:
        blocks[:, 1] = table[:, SPAN] / 3600
        blocks[:, 0] = stint.age + np.cumsum(blocks[:, 1])
    blocks[:, 2], blocks[:, 3] = stint.start, table[:, TIME]
    in_blocks, in_table = _columns(header.channels, names)
    blocks[:, in_blocks] = table[:, in_table]
    return blocks


@functools.lru_cache
def _columns(channels: tuple[Channel, ...], names: tuple[str, ...]) -> np.ndarray:
    """Where each of `names` that a run has is among a stint's blocks, and in the run's table."""
    column = {channel.name: FIRST_CHANNEL + i for i, channel in enumerate(channels)}
    pairs = [(4 + i, column[name]) for i, name in enumerate(names) if name in column]
    return np.array(pairs, int).reshape(-1, 2).T
