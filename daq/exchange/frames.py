"""A stored run as a DataFrame: some of its channels, a stretch of it, resampled or in SI units."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

from daq import units
from daq.channels import MAX_RATE_HZ, STANDARD
from daq.errors import InputError
from daq.store.header import StoredRun
from daq.store.lookup import chosen_channels, rows_between
from daq.store.records import Floats, Records
from daq.store.store import Store

_MOST_EMPTY_BINS = 10_000_000


@dataclass(frozen=True, kw_only=True)
class Selection:
    """Records from time `begin` to time `end`, both included.

    With `rate_hz`, each row is the mean of the valid readings from its time to the next row's,
    and blank where there is none: no value is interpolated.
    """

    channels: Sequence[str] = ()
    begin: float | None = None
    end: float | None = None
    rate_hz: float | None = None
    si: bool = False


EVERYTHING = Selection()


def read_frame(store: Store, run: StoredRun, selection: Selection = EVERYTHING) -> pd.DataFrame:
    """Indexed by `time`. `frame.attrs["units"]` has the units of the index and of each column."""
    channels = chosen_channels(run.header.channels, selection.channels)
    rows = rows_between(store, run, selection.begin, selection.end)
    records = store.records(run, [channel.name for channel in channels], rows, quality=False)
    if selection.rate_hz is not None:
        records = _resampled(records, selection.rate_hz)
    columns, stated = {}, {"time": str(run.header.time_units)}
    for name, own_units, *_ in channels:
        values = records.values[name]
        # Only a standard channel's name says whether its `g` is a gravity or a gram.
        is_clear = name in STANDARD or own_units not in ("g", "mg")
        wanted = units.si_units(own_units) if selection.si and is_clear else own_units
        if wanted != own_units:
            scale, offset = units.conversion(own_units, wanted)
            values = values.astype(np.float64) * scale + offset
        label = "Time" if name == "time" else name  # the index has that name
        columns[label], stated[label] = values, wanted
    frame = pd.DataFrame(columns, index=pd.Index(records.time, name="time"), copy=False)
    frame.attrs["units"] = stated
    return frame


def _resampled(records: Records, rate_hz: float) -> Records:
    if not 0 < rate_hz <= MAX_RATE_HZ:
        raise InputError(f"The rate must be above 0, and at most {MAX_RATE_HZ:.0f} Hz.")
    if not len(records.time):
        return records
    # A time that falls short of a bin's edge only by rounding belongs to that bin.
    bins = np.floor(records.time * rate_hz + 1e-6).astype(np.int64)
    first, count = bins.min(), int(np.ptp(bins)) + 1
    if count > len(bins) + _MOST_EMPTY_BINS:
        raise InputError(f"At {rate_hz:g} Hz it would be {count:,} rows, mostly blank. Lower it.")
    bins -= first

    def means(values: Floats) -> Floats:
        valid = ~np.isnan(values)
        counts = np.bincount(bins[valid], minlength=count)
        return np.bincount(bins[valid], values[valid], count) / np.where(counts, counts, np.nan)

    time = (first + np.arange(count)) / rate_hz
    return Records(time, {name: means(values) for name, values in records.values.items()})
