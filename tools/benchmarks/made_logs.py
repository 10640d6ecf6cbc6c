"""Engine logs of random numbers, saved in the ways that people save them."""

import gzip
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from daq.channels import ENGINE, MAX_CHANNELS

# Text is slow to make, so a long log repeats this many values under new times.
_DISTINCT_VALUES = 1_700_000
_RATE_HZ = 20


class Way(NamedTuple):
    """`respell` changes whole lines. `read_csv` has the options that pandas needs for the file."""

    respell: Callable[[str], str] = str
    read_csv: dict[str, Any] = {}  # noqa: RUF012 (a tuple's default is never changed)
    decimals: int | None = 2
    channels: int = len(ENGINE)
    suffix: str = ".csv"


WAYS = {
    "17 digits": Way(decimals=None),
    "quoted": Way(lambda text: '"' + text.replace(",", '","').replace("\n", '"\n"')[:-1]),
    "decimal commas": Way(
        lambda text: text.replace(",", ";").replace(".", ","), {"sep": ";", "decimal": ","}
    ),
    "day-first dates": Way(read_csv={"parse_dates": [0], "date_format": "%d/%m/%Y %H:%M:%S.%f"}),
    "UTF-16": Way(lambda text: text.replace("\n", "\r\n"), {"encoding": "utf-16"}),
    "gzip": Way(suffix=".csv.gz"),
    f"{MAX_CHANNELS} channels": Way(channels=MAX_CHANNELS),
}


def write_log(path: Path, rows: int, way: Way, rng: np.random.Generator) -> np.ndarray:
    """Returns the distinct rows, without their times."""
    shape = (min(rows, _DISTINCT_VALUES // way.channels), way.channels)
    values = rng.normal(rng.uniform(50, 5000, way.channels), 10, shape)
    values = values if way.decimals is None else values.round(way.decimals)
    lines = [",".join(map(repr, row)) for row in values.tolist()]
    labels = [f"{channel.name} ({channel.units})" for channel in ENGINE.values()]
    labels += [f"probe_{number}" for number in range(len(labels), way.channels)]
    text: dict[str, Any] = {"encoding": way.read_csv.get("encoding", "utf-8"), "newline": ""}
    is_packed = path.suffix == ".gz"
    with gzip.open(path, "wt", 1, **text) if is_packed else path.open("w", **text) as file:
        file.write(way.respell(",".join(["time", *labels]) + "\n"))
        for first in range(0, rows, len(lines)):
            times = np.arange(first, min(rows, first + len(lines))) / _RATE_HZ
            if form := way.read_csv.get("date_format"):
                times = pd.to_datetime(times, unit="s", origin="2026-03-14").strftime(form)
            file.write(way.respell("".join(map("{},{}\n".format, times.tolist(), lines))))
    return values
