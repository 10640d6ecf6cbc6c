"""Which limits a stored run would have tripped."""

from collections.abc import Iterable, Mapping

import numpy as np
from numpy.typing import NDArray

from daq.safety.limits import thresholds
from daq.safety.rules import Limit
from daq.store.header import Event
from daq.store.records import Records


def tripped_limits(
    limits: Iterable[Limit],
    records: Records,
    units: Mapping[str, str],
    running: NDArray[np.bool_],
) -> list[Event]:
    """An event of type `warn` or `cut` for each alarm, in time order.

    `running` has one entry per record. A limit on a channel that the run lacks is passed over.
    """
    events = []
    for threshold in thresholds(limits):
        channel = threshold.limit.channel
        if channel not in records.values:
            continue
        valid = np.flatnonzero(~np.isnan(records.values[channel]))
        values = records.values[channel][valid]
        beyond = threshold.sign * (values.astype(float) - threshold.bound) > 0
        if threshold.limit.active == "running":
            beyond &= running[valid]
        # Of the quiet records, only those next to an excursion can change the alarm.
        matters = beyond.copy()
        matters[1:] |= beyond[:-1]
        matters[:-1] |= beyond[1:]
        rows = valid[matters]
        for time_s, value, is_running in zip(
            records.time[rows].tolist(),
            values[matters].tolist(),
            running[rows].tolist(),
            strict=True,
        ):
            if threshold.update(time_s, value, is_running) and threshold.raised:
                text = threshold.describe(value, units.get(channel, ""))
                events.append(Event(time_s, threshold.level, text))
    return sorted(events, key=lambda event: event.time)
