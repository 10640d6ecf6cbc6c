"""Tare and calibration: a straight line for a channel, applied after the bench file's scaling."""

from collections.abc import Mapping, Sequence

Lines = dict[str, dict[str, float]]


class Calibration:
    """stored = uncalibrated * gain + offset"""

    def __init__(self, lines: Mapping[str, Mapping[str, float]]) -> None:
        self.lines: Lines = {name: dict(line) for name, line in lines.items()}

    def set_line(self, name: str, gain: float, offset: float) -> None:
        # A new dict, since the old one may be on its way to the disk.
        self.lines = {other: line for other, line in self.lines.items() if other != name}
        if (gain, offset) != (1, 0):
            self.lines[name] = {"gain": gain, "offset": offset}

    def tare(self, name: str, uncalibrated: float) -> None:
        """Make that reading zero, and keep the gain."""
        gain = self.lines[name]["gain"] if name in self.lines else 1.0
        self.set_line(name, gain, -gain * uncalibrated)

    def describe(self, name: str) -> str:
        if (line := self.lines.get(name)) is None:
            return f"{name} = reading"
        return f"{name} = reading * {line['gain']:.6g} {line['offset']:+.6g}"

    def apply(self, names: Sequence[str], values: Sequence[float]) -> Sequence[float]:
        if not self.lines:
            return values
        calibrated = list(values)
        for name, line in self.lines.items():
            if name in names:
                at = names.index(name)
                calibrated[at] = values[at] * line["gain"] + line["offset"]
        return calibrated
