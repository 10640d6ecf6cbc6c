"""What a unit is asked to do in each start, and in what weather."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from daq.store.records import Floats

_RAMP_S = 2.0


@dataclass(frozen=True)
class Usage:
    """One way of using a unit. Throttles are in percent; `seeded_fault` names a failure mode."""

    name: str
    throttle: float
    swing: float
    hold_s: float
    ambient_c: float = 21.0
    weather_c: float = 2.0
    flies: bool = False
    repeats: bool = False
    seeded_fault: bool = False


class Mission(NamedTuple):
    """One start. The throttle runs straight between its corners, and the last is the stop."""

    corner_s: Floats
    corner_throttle: Floats
    ambient_c: float
    payload_kg: float

    def throttle_at(self, time_s: Floats) -> Floats:
        throttle = np.interp(time_s, self.corner_s, self.corner_throttle, left=0, right=0)
        return np.asarray(throttle, np.float32)


class Owner:
    """Draws the missions of one unit, around a load and a climate of its own."""

    def __init__(self, usage: Usage, start_s: float, idles: bool, rng: np.random.Generator) -> None:
        self.throttle = usage.throttle + rng.normal(0, 3)
        self._ambient_c = usage.ambient_c + rng.normal(0, usage.weather_c / 2)
        self._usage, self._start_s, self._idles, self._rng = usage, start_s, idles, rng

    def next_mission(self) -> Mission:
        usage, rng = self._usage, self._rng
        duration_s = self._start_s * (1 if usage.repeats else rng.uniform(0.6, 1.4))
        holds = max(4, round(duration_s / usage.hold_s))
        if usage.repeats:
            lengths, swings = np.ones(holds), np.resize([0.0, 1.2, 0.0, -1.2], holds)
        else:
            lengths, swings = rng.uniform(0.3, 1.7, holds), rng.normal(0, 1, holds)
            swings += rng.normal(0, 0.3)
        payload_kg = round(rng.uniform(0, 2), 1) if usage.flies else 0.0
        levels = np.clip(self.throttle + 4 * payload_kg + usage.swing * swings, 15, 100).round()
        if self._idles:  # an engine warms up and cools down
            levels[[0, -1]], lengths[[0, -1]] = 0, 0.5
        ends_s = duration_s * np.cumsum(lengths) / lengths.sum()
        begins_s = np.append(0, ends_s[:-1])
        settled_s = begins_s + np.minimum(_RAMP_S, (ends_s - begins_s) / 2)
        return Mission(
            corner_s=np.append(0, np.column_stack([settled_s, ends_s])),
            corner_throttle=np.append(0, np.repeat(levels, 2)),
            ambient_c=self._ambient_c + rng.normal(0, usage.weather_c),
            payload_kg=payload_kg,
        )


def flight_path(time_s: Floats, duration_s: float) -> dict[str, Floats]:
    """A circuit of 300 m radius and 60 m height, about an arbitrary point in the open sea."""
    share = np.clip(time_s / duration_s, 0, 1)
    radius_deg = 300 / 111_200
    return {
        "latitude": radius_deg * np.sin(2 * np.pi * share),
        "longitude": radius_deg * (1 - np.cos(2 * np.pi * share)),
        "altitude": 60 * np.minimum(1, 10 * np.minimum(share, 1 - share)),
    }
