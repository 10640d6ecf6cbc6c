"""The time that a unit spent turning, which is what its age counts."""

import numpy as np

from daq.store.records import Floats, Records

TURNING_RPM = 30.0
# A few missed polls do not stop a shaft. A longer gap is unknown time, for the ledger.
HOLD_S = 10.0
PAUSE_S = 60.0


class OperatingClock:
    """Gives each record the seconds of turning since the one before, batch after batch."""

    def __init__(self, rate_hz: float) -> None:
        period_s = 1 / rate_hz if rate_hz > 0 else 0.0
        self._hold_s = max(HOLD_S, 2 * period_s)
        self._pause_s = max(PAUSE_S, 10 * period_s)
        self._last_time_s: float | None = None
        self._speed_time_s = -np.inf
        self._was_turning = False

    def advance(self, records: Records) -> Floats:
        time_s = records.time
        if not len(time_s):
            return np.zeros(0)
        before_s = time_s[0] if self._last_time_s is None else self._last_time_s
        self._last_time_s = float(time_s[-1])
        elapsed_s = np.diff(time_s, prepend=before_s)
        elapsed_s[(elapsed_s < 0) | (elapsed_s > self._pause_s)] = 0
        if "rpm" in records.values:
            elapsed_s[~self._turning(time_s, records.values["rpm"])] = 0
        return elapsed_s

    def _turning(self, time_s: Floats, rpm: Floats) -> np.ndarray:
        valid = ~np.isnan(rpm)
        speed_times_s = np.append(self._speed_time_s, time_s[valid])
        turning = np.append(self._was_turning, np.abs(rpm[valid]) >= TURNING_RPM)
        self._speed_time_s, self._was_turning = speed_times_s[-1], turning[-1]
        latest = np.cumsum(valid)
        return np.asarray(turning[latest] & (time_s - speed_times_s[latest] <= self._hold_s))


def operating_s_until(records: Records, rate_hz: float, time_s: float) -> float:
    """The seconds of turning in a whole run's `records`, up to `time_s`."""
    return float(OperatingClock(rate_hz).advance(records)[records.time <= time_s].sum())
